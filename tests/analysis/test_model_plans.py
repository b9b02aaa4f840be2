import itertools
import json
import math
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import phisim as ps
from phisim.analysis.presets import PRESETS
from phisim.formats.literals import LARGEST_PYTHON
from phisim.mechanisms.multi_tensor_apply import fill_tables
from tests.checkpoints import llama_70b, write_header

SHAPES = {"wéight": [300, 500], "bias": [7], "scale": []}


def lengths_of(plan):
    return [tensor.numel for group in plan.groups.values() for tensor in group]


def launches_by_hand(lengths, max_tensors, max_chunks):
    """PyTorch's rule, a chunk at a time."""
    launches, slots, blocks = 0, 0, 0
    for length in filter(None, lengths):
        slots += 1
        for remaining in reversed(range(math.ceil(length / 65536))):
            blocks += 1
            if blocks == max_chunks or (slots == max_tensors and not remaining):
                launches, slots, blocks = launches + 1, int(remaining > 0), 0
    return launches + (blocks > 0)


@pytest.mark.parametrize("model", ["resnet50", "gpt2", [1, 0, 70_000] * 900])
def test_launches_blocks_and_padding_match_a_count_by_hand(model):
    plan = ps.plan_model(model)
    lengths = lengths_of(plan)
    blocks = sum(math.ceil(length / 65536) for length in lengths)
    for preset in PRESETS:
        result = plan.presets[preset.name]
        assert (result.blocks, result.block_use) == (blocks, sum(lengths) / blocks / 65536)
        if all(lengths) or not preset.has_paddles_loop:
            assert result.launches == launches_by_hand(lengths, *preset[1:3])
    assert plan.packings["float32"].padding_bytes == sum(-4 * length % 256 for length in lengths)


@given(st.lists(st.lists(st.integers(0, 6), max_size=3), min_size=1, max_size=5), st.integers(1, 7))
def test_shares_are_those_of_slicing_real_arrays(shapes, shards):
    owner = np.repeat(np.arange(len(shapes)), [math.prod(shape) for shape in shapes])
    size = math.ceil(len(owner) / shards)
    for rank in range(shards):
        expected = {
            "flat": np.bincount(
                owner[rank * size : (rank + 1) * size], minlength=len(shapes)
            ).tolist(),
            "rows": [
                array[rank * (rows := math.ceil(len(array) / shards)) : (rank + 1) * rows].size
                for array in (np.atleast_1d(np.empty(shape)) for shape in shapes)
            ],
        }
        for sharding, lengths in expected.items():
            plan = ps.plan_model(shapes, shards, sharding=sharding, presets="paddle-adam")
            audit = plan.audit("paddle-adam", rank)
            assert list(audit.plan.lengths) == lengths
            assert audit.problems == ps.audit_launches(lengths, 65536, 60, 320, flat=False).problems
            assert (rank in plan.presets["paddle-adam"].ranks_with_problems) == bool(audit.problems)


def test_the_exit_status_can_gate_ci(phisim, tmp_path):
    assert phisim("plan", "resnet50")[0] == 0
    status, printed = phisim(
        "plan", "resnet50", "--shards", "2", "--preset", "all", "-o", "page.html"
    )
    assert (status, "rank 0: the last" in printed, (tmp_path / "page.html").exists()) == (
        1,
        True,
        True,
    )
    assert phisim("plan", "resnet50", "--shards", "2", "--preset", "pytorch")[0] == 0
    status, printed = phisim("plan", "[[6], [3], [0]]", "--json", "--preset", "apex-4")
    ((finding,),) = [preset["findings"] for preset in json.loads(printed)["presets"]]
    assert (status, finding["kind"], finding["tensor"]) == (1, "dropped_work", "tensor 2")


def test_by_default_each_family_has_one_row_and_nothing_is_gated(phisim):
    status, printed = phisim("plan", "gpt2", "--shards", "8")
    rows = [line.split()[0] for line in printed.splitlines() if " problems" in line]
    assert (status, rows) == (0, ["paddle-adam", "apex-4", "pytorch-4", "pytorch-cuda13-4"])
    assert "Work would be lost" in printed
    assert "paddle-lamb would lose work" in phisim("plan", f"[{2**30}, {2**30}, 1]")[1]
    assert len(json.loads(phisim("plan", "gpt2", "--json")[1])["presets"]) == len(PRESETS)


def test_only_the_planners_that_are_looked_at_follow_every_block(monkeypatch):
    limits = []

    def noted(lengths, chunk_size, *given):
        limits.append(given)
        return fill_tables(lengths, chunk_size, *given)

    monkeypatch.setattr("phisim.analysis.model.fill_tables", noted)
    monkeypatch.setattr("phisim.plans.launches.fill_tables", noted)
    plan = ps.plan_model([2**30, 2**30, 1])
    assert "paddle-lamb would lose work" in repr(plan)
    assert sorted(limits) == [(36, 320), (60, 320), (252, 2240)]
    assert plan.presets["paddle-lamb"].launches == math.ceil((2 * 2**14 + 1) / 780)

    limits.clear()
    one = ps.plan_launches([5, 9], chunk_size=4, max_chunks=3)
    assert (repr(one)[-11:], len(one.launches), len(one.blocks)) == ("2 launches>", 2, 5)
    assert limits == [(160, 3)]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="its files would not be sparse there")
def test_70_billion_parameters_are_planned_from_headers_alone(tmp_path):
    index = llama_70b(tmp_path)
    tracemalloc.start()
    plan = ps.plan_model(index)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (plan.elements, plan.tensors, peak < 50e6) == (70_553_706_496, 723, True)
    failing = {
        name: result.findings[0].kind for name, result in plan.presets.items() if result.problems
    }
    assert failing == {"paddle-lamb": "int32_overflow"}
    assert ps.plan_model(tmp_path).as_dict() == plan.as_dict()


def test_a_checkpoints_buffers_are_left_out_and_its_dtypes_kept_apart(tmp_path):
    arrays = {
        "a.weight": np.ones((2, 3), "float16"),
        "a.attn.bias": np.ones(3, "float32"),
        "b.attn.bias": np.ones((1, 1, 2, 2), "float32"),
        "bn.running_mean": np.ones(3, "float32"),
        "steps": np.ones((), "int64"),
    }
    save_file(arrays, tmp_path / "mon modèle.SAFETENSORS")
    plan = ps.plan_model(tmp_path / "mon modèle.SAFETENSORS")
    assert sorted(plan.left_out) == ["b.attn.bias", "bn.running_mean", "steps"]
    assert (sorted(plan.groups), plan.presets["pytorch-1"].launches) == (["float16", "float32"], 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        SHAPES,
        list(SHAPES.values()),
        [150_000, 7, 1],
        [[300.0, 500.0], [7.0], []],
        [{"name": name, "shape": shape, "dtype": "F32"} for name, shape in SHAPES.items()],
    ],
)
def test_json_as_people_save_it(tmp_path, encoding, content):
    text = "\n" + json.dumps(content, indent=2, ensure_ascii=False) + "\n\n"
    (tmp_path / "mes formes é.JSON").write_text(text, encoding, newline="\r\n")
    assert lengths_of(ps.plan_model(tmp_path / "mes formes é.JSON")) == [150_000, 7, 1]


@pytest.mark.parametrize(
    "text",
    [
        "[(768, 3), (768,)]",
        "  [[768, 3], [768],]",
        '[["w", [768, 3]], ["b", [768]]]',
        "[('w', (768, 3), torch.float32), ('b', (768,), 'F32')]",
        "# My model\n[(768, 3),  # The weight\n (768,)]",
        "// My model\n[[768, 3], [768]]",
        "[torch.Size([768, 3]), torch.Size([768])]",
        "{'w': torch.Size([768, 3]), 'b': paddle.Size([768])}",
        "OrderedDict([('w', (768, 3)), ('b', (768,))])",
        "dict_values([(768, 3), (768,)])",
        "shapes = [(768, 3), (768,)]",
        "(768, 3), (768,)",
        "(768, 3),\n(768,),\n",
        "[768, 3]\n[768]",
        "torch.Size([768, 3])\n\ntorch.Size([768])",
        "layers.0.weight torch.Size([768, 3])\nlayers.0.bias torch.Size([768])",
        "0.weight: (768, 3)\n0.bias: [768]",
        "w = (768, 3)\nb = (768,)",
        '[{"shape": [768, 3], "frozen": false}, {"shape": [768], "note": null}]',
    ],
)
def test_shapes_as_python_prints_them_and_people_type_them(tmp_path, text):
    (tmp_path / "shapes.txt").write_text(text, "utf-8-sig", newline="\r\n")
    for source in (text, tmp_path / "shapes.txt"):
        assert [t.shape for t in ps.plan_model(source).groups["float32"]] == [(768, 3), (768,)]


@pytest.mark.parametrize("text", ["torch.Size([4, 3])", "w = (4, 3)", "w [4, 3]", "(4, 3),"])
def test_one_shape_is_not_taken_for_two_lengths(text):
    assert lengths_of(ps.plan_model(text)) == [12]


def test_json_means_the_same_at_any_size():
    text = r'{"a\/b \ud83d\ude00": [3.0, 1e1]}'
    for padding in ("", " " * LARGEST_PYTHON):
        assert ps.plan_model(text + padding).groups["float32"][0][:2] == ("a/b 😀", (3, 10))
    with pytest.raises(ps.InvalidArgument, match="over 2 MiB must be strict JSON"):
        ps.plan_model("[(3, 4)]" + padding)


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_size": 768, "num_layers": 12},
        {"d_model": 512, "n_heads": 8},
        {"dim": 4096, "multiple_of": 256},
        {"width": 768, "depth": 12},
        {"channels": [64, 128], "dropout": 0.1},
        {"channels": [64, 128], "bias": True},
        {"text_config": {"hidden_size": 8}},
        {"architectures": ["Bert"]},
    ],
    ids=str,
)
def test_a_configuration_is_not_a_model(settings):
    lines = "".join(f"{key}: {value}\n" for key, value in settings.items())
    for source in (settings, json.dumps(settings), lines):
        with pytest.raises(ps.InvalidArgument, match="is a configuration"):
            ps.plan_model(source)


def test_lengths_by_name_are_a_model():
    assert ps.plan_model('{"w": 6, "encoder.patch_size": 3, "size": [2]}').elements == 11


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"[]", "no parameter"),
        (b"// shapes", "only comments"),
        (b"[[3, 4],\n[5,,]]", "line 2: invalid syntax"),
        (b"[" * 100_000, "nested"),
        (b"(768, 3)", "one shape or several lengths"),
        (b"[(3, exit(4))]", "exit(4) is not plain data"),
        (b"\xe9\xe9\xe9", "not text"),
        (b"GGUF", "a GGUF checkpoint"),
        (b"[[3, -4]]", "entry 0"),
        (b"[[3, 4.5]]", "4.5"),
        (b'[["n/a", 3]]', "must be an integer, not 'n/a'"),
        (b'{"w": [NaN, 3]}', "must be an integer, not 'NaN'"),
        (b"[[true]]", "true or false"),
        (b'["3x4"]', "list of integers"),
        (b'{"w": [1], "w": [2]}', "given twice"),
        (b'[{"shape": [1], "dtype": "real"}]', "not a dtype"),
        (b'{"model_type": "llama", "hidden_size": 8}', "configuration"),
        (b"[[1000000000, 1000000]]", "limit"),
        (b"PK\x03\x04", "torch.save"),
        (b"\x80\x04N.", "phisim memory"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"\x40\0\0\0\0\0\0\0{", "truncated"),
        (b'{"weight_map": {"w": "gone.safetensors"}}', "gone.safetensors"),
        (b'{"weight_map": {"w": "../up.safetensors"}}', "outside its folder"),
        (b'{"weight_map": {"other": "shard"}}', "it is not there"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_gets_one_line_that_names_the_cause(phisim, tmp_path, content, cause):
    write_header(tmp_path / "shard", {"w": [2]})
    (tmp_path / "file").write_bytes(content)
    status, printed = phisim("plan", "file")
    assert (status, len(printed.splitlines()), cause in printed) == (2, 1, True), printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["resnet-50"], "Did you mean 'resnet50'"),
        (["."], "no .safetensors"),
        (["gpt2", "--shards", "0"], "at least 1"),
        (["gpt2", "--preset", "jax"], "not a preset"),
    ],
)
def test_wrong_arguments(phisim, arguments, cause):
    status, printed = phisim("plan", *arguments)
    assert (status, cause in printed) == (2, True), printed


def test_a_pytorch_model(torch, tmp_path):
    from safetensors.torch import save_model

    def build():
        layers = [torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 8)]
        layers[2].weight = layers[0].weight
        return torch.nn.Sequential(*layers).bfloat16()

    model = build()
    save_model(model, str(tmp_path / "m.safetensors"))
    with torch.device("meta"):
        unallocated = build()
    for source in (model, unallocated, model.parameters(), model.named_parameters(), tmp_path):
        plan = ps.plan_model(source)
        assert (sorted(lengths_of(plan)), list(plan.groups)) == ([8, 8, 8, 8, 64], ["bfloat16"])
    model[0].bias.requires_grad = False
    assert ps.plan_model(model).left_out == ["0.bias"]
    with pytest.raises(ps.InvalidArgument, match="Run the model once"):
        ps.plan_model(torch.nn.LazyLinear(3))


def test_a_paddle_model(paddle):
    model = paddle.nn.Sequential(paddle.nn.Linear(8, 4), paddle.nn.BatchNorm1D(4))
    plan = ps.plan_model(model)
    assert (lengths_of(plan), plan.left_out) == ([32, 4, 4, 4], ["1._mean", "1._variance"])
    model[0].bias.stop_gradient = True
    assert "0.bias" in ps.plan_model(model).left_out


def test_a_row_of_the_view_opens_its_launches():
    view = ps.show(
        ps.plan_model({"w": [6], "b": [3]}, 2, presets=["paddle-adam", "pytorch-cuda13-1"])
    )
    assert view.caption(0).endswith("never run. Tensor 1 is b.")
    tabs = ["Planners", *["Launches"] * 4, "Coalescing", "Ranks"]
    assert [scene.view for scene in view.scenes] == tabs


def test_the_order_of_an_index_changes_nothing(tmp_path):
    shards = {"m-2.safetensors": {"z": [1], "b": [2]}, "m-10.safetensors": {"y": [3], "a": [4]}}
    for name, shapes in shards.items():
        write_header(tmp_path / name, {**shapes, "unlisted": [9]})
    entries = [(tensor, name) for name, shapes in shards.items() for tensor in shapes]
    for order in itertools.permutations(entries):
        (tmp_path / "index.json").write_text(json.dumps({"weight_map": dict(order)}), "utf-8")
        plan = ps.plan_model(tmp_path / "index.json", presets="paddle-adam")
        assert list(plan.audit("paddle-adam").plan.lengths) == [1, 2, 3, 4]
