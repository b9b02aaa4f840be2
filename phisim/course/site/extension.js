// What `phisim lab` has its server do, for a site that has no server.
// It is not a module, so the block keeps its names to itself.

{
  const WIDGET = "application/vnd.jupyter.widget-view+json";
  const STILL_KEY = "phisim/still";

  // As in stills.py: a saved output must not refer to a widget, which ends with its kernel.
  function saved(output) {
    const hint = output.metadata?.[STILL_KEY];
    if (!hint || !output.data[WIDGET]) return [output];
    const data = { ...output.data };
    delete data[WIDGET];
    const note = { output_type: "display_data", metadata: {}, data: { "text/plain": hint } };
    return [{ ...output, data }, note];
  }

  function withoutWidgets(notebook) {
    const cells = notebook.cells.map((cell) =>
      cell.outputs ? { ...cell, outputs: cell.outputs.flatMap(saved) } : cell,
    );
    return { ...notebook, cells };
  }

  function activate({ serviceManager: { contents }, commands, shell, restored }) {
    const save = contents.save.bind(contents);
    contents.save = (path, model) =>
      save(
        path,
        model?.content?.cells ? { ...model, content: withoutWidgets(model.content) } : model,
      );

    // Lab skips a cell that is run before its kernel has been asked for, and says nothing.
    const execute = commands.execute.bind(commands);
    commands.execute = (name, ...rest) => {
      const session = name.startsWith("notebook:run-") && shell.currentWidget?.sessionContext;
      const run = () => execute(name, ...rest);
      return session && !session.isReady ? session.ready.then(run) : run();
    };

    // A link may name a notebook, and someone who comes back finds theirs open. Others get the tour.
    const isLinked = new URLSearchParams(location.search).has("path");
    restored.then(() => {
      const hasDocument = [...shell.widgets("main")].some((widget) => widget.context);
      if (!isLinked && !hasDocument) commands.execute("docmanager:open", { path: "00_tour.ipynb" });
    });
  }

  // JupyterLab asks each extension's script for this much, so no bundler is needed.
  const extension = { __esModule: true, default: { id: "phisim:site", autoStart: true, activate } };
  (window._JUPYTERLAB ??= {}).phisim = { init() {}, get: async () => () => extension };
}
