"""phisim lab"""

import os
import secrets
from pathlib import Path
from typing import Annotated

import typer

from phisim._support import words
from phisim.course import notebooks
from phisim.errors import Unavailable


def lab(
    folder: Annotated[
        Path | None,
        typer.Argument(help="Where to keep your copy of the course.", show_default="phisim-course"),
    ] = None,
    port: Annotated[int, typer.Option(help="The first port to try.", min=0, max=65535)] = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
) -> None:
    """Open the course in JupyterLab. Notebooks that you have already are never overwritten."""
    if folder is None and notebooks.is_checkout():
        folder = notebooks.source_folder()
    else:
        folder = Path(os.path.expanduser(folder or "phisim-course"))
        copied, kept = notebooks.copy_missing(folder)
        print(
            f"Copied {words.count(copied, 'notebook')} into {folder}, and kept your {kept}.",
            flush=True,
        )

    from jupyter_core.paths import jupyter_runtime_dir
    from jupyter_server.auth import IdentityProvider
    from jupyterlab.labapp import LabApp

    IdentityProvider.token_generated = True  # Or the link that Jupyter prints has "..." for it.
    try:
        # Jupyter would log a traceback for each extension before it gave up on this folder.
        os.makedirs(jupyter_runtime_dir(), mode=0o700, exist_ok=True)
        LabApp.launch_instance(_arguments(folder, port, browser))  # type: ignore[no-untyped-call]
    except OSError as error:
        raise Unavailable(f"JupyterLab cannot start: {error}.") from None


def _arguments(folder: Path, port: int, browser: bool) -> list[str]:
    # The server is a shell for whoever reaches it. So it listens on loopback only, and has a token
    # even if the user's own Jupyter settings turn tokens off. These are not process arguments, so
    # other users cannot see the token.
    return [
        "--ip=127.0.0.1",
        f"--port={port}",
        f"--IdentityProvider.token=t{secrets.token_hex(24)}",
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.open_browser={browser}",
        "--LabApp.default_url=/lab/tree/00_tour.ipynb",
        *["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
