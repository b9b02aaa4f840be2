"""Every solution passes its check, and each of two plausible slips in it fails."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest

import phisim as ps
from phisim.course import Spirals, check
from phisim.course.exercises import EXERCISES

ROOT = Path(__file__).parents[2]

# For each exercise: (what the solution says, what a student might write instead).
SLIPS = {
    "bytes_needed": [
        ("math.prod(shape)", "sum(shape)"),
        ("* itemsize", "* itemsize if shape else 0"),
    ],
    "reallocates": [("offset + nbytes", "nbytes"), (">", ">="), ("not same_place or", "")],
    "holder_sizes": [("accumulate(requests, max)", "requests"), (", max", "")],
    "row_major_strides": [("axis + 1 :", ":axis"), ("axis + 1 :", "axis + 1 : axis + 2")],
    "address_of": [("offset + elements", "(offset + elements)"), ("i * stride", "i * abs(stride)")],
    "chunk_lengths": [("math.ceil", "math.floor"), ("min(size, length - start)", "size")],
    "overlaps": [(", stride))", "))"), ("length * stride", "length * stride + 1")],
    "offsets_of": [("0, ", ""), ("accumulate(lengths)", "lengths")],
    "sequence_sums": [
        ("start:end", "start : end + 1"),
        ("(offsets)]", "(offsets) if end > start]"),
    ],
    "group_rows": [
        ("sequences[groups[group]]", "groups[group]"),
        ("groups[group + 1]", "groups[group] + 1"),
    ],
    "row_starts": [
        ("for start in starts for i in range(size)", "for i in range(size) for start in starts"),
        ("strides[:-1]", "shape[1:]"),
    ],
    "run_length": [("break", "continue"), ("stride != run", "stride != 1")],
    "copy_box": [
        ("row * dst_stride", "row * columns"),
        ("+ columns", "+ min(src_stride, dst_stride)"),
    ],
    "tile_order": [
        ("min(top + side, rows)", "top + side"),
        ("range(0, columns, side)", "range(0, columns - side + 1, side)"),
    ],
    "round_up": [
        ("math.ceil(nbytes / alignment)", "(nbytes // alignment + 1)"),
        ("math.ceil", "round"),
    ],
    "best_fit": [
        ("min(fitting)", "fitting[0]"),
        (">=", ">"),
        (" + length - size", ""),
        ("min(fitting)", "min(fitting[::-1], key=lambda hole: hole[0])"),
    ],
    "free_block": [("sorted(", "("), ("== address", "== address and (address, size) == block")],
    "slot_offsets": [
        ("length * itemsize, alignment)", "length, alignment) * itemsize"),
        ("lengths[:-1]", "lengths[1:]"),
    ],
    "first_gap": [
        ("!=", ">"),
        ("round_up(sizes[i - 1], alignment)", "sizes[i - 1]"),
        ("sizes[i - 1]", "sizes[i]"),
    ],
    "list_blocks": [
        ("math.ceil(length / chunk_size)", "length // chunk_size + 1"),
        ("math.ceil(length / chunk_size)", "max(1, math.ceil(length / chunk_size))"),
    ],
    "block_range": [("offsets[tensor_id + 1]", "offsets[-1]"), ("offsets[tensor_id] + ", "")],
    "launch_sizes": [
        ("< max_chunks", "<= max_chunks"),
        ("{*tables[-1], tensor_id}) <=", "{*tables[-1]}) <"),
    ],
    "signum": [("np.sign(average)", "np.sign(v)"), ("(1 - beta) * g", "g")],
    "clip_factor": [("math.hypot(*norms)", "sum(norms)"), ("total > max_norm", "total")],
    "highest_backend": [("bit_length()", "bit_length() - 1"), ("bit_length", "bit_count")],
    "parse_key": [
        ("all(votes)", "any(votes)"),
        ("arguments[-1]", "arguments[0]"),
        ("all(votes)", "all(each[1] for each in arguments)"),
    ],
    "select_backend": [
        ("[ladder.index(backend) :]", ""),
        ("(rung, dtype) in registered", "rung in dict(registered)"),
    ],
    "shard_lengths": [("math.ceil", "math.floor"), ("max(0, ", "abs(")],
    "segment_size": [
        ("size <= MIB", "size < MIB"),
        ("size < 10", "nbytes < 10"),
        ("< 10", "<= 10"),
    ],
    "pinned_bytes": [(" if blocks", ""), ("size - sum(blocks)", "size")],
    "as_int32": [
        ("(size + 2**31) % 2**32 - 2**31", "size % 2**32"),
        ("(size + 2**31) % 2**32 - 2**31", "size if size < 2**31 else size - 2**32"),
    ],
}


def solution(name, old="", new=""):
    for path in (ROOT / "solutions").glob("*.py"):
        source = path.read_text(encoding="utf-8")
        for node in ast.parse(source).body:
            if getattr(node, "name", None) == name:
                function = ast.get_source_segment(source, node)
                assert old in function
                namespace = {}
                exec(source + "\n" + function.replace(old, new), namespace)
                return namespace[name]
    raise LookupError(name)


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes(name):
    assert check(solution(name), raises=True).passed


@pytest.mark.slow
@pytest.mark.parametrize("name", EXERCISES)
def test_plausible_slips_fail(name):
    assert len(SLIPS[name]) >= 2
    for old, new in SLIPS[name]:
        verdict = check(solution(name, old, new))
        assert verdict.message.startswith("Not yet"), (old, new)
        assert "NameError" not in verdict.message


def test_each_exercise_is_set_in_one_lesson_and_left_unanswered():
    cells = [
        "".join(cell["source"])
        for path in (ROOT / "notebooks").glob("*.ipynb")
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]
    ]
    for name in EXERCISES:
        (cell,) = [cell for cell in cells if f"check({name})" in cell]
        namespace = {"check": lambda answer: None}
        exec(cell, namespace)
        assert check(namespace[name]).message == f"{name} is not answered yet."
        with pytest.raises(AssertionError, match="not answered"):
            check(namespace[name], raises=True)
        call, has_example, result = namespace[name].__doc__.rstrip(".").partition(") is ")
        if has_example:
            assert eval(f"{call})", {name: solution(name)}) == ast.literal_eval(result)


def test_a_stray_write_is_drawn_beside_the_right_answer():
    verdict = check(solution("copy_box", *SLIPS["copy_box"][1]))
    assert "box=(1, 1)" in verdict.message
    assert "Yours" in str(ps.show(verdict.difference).picture(kind="svg"))


def test_an_equal_float_and_a_renamed_parameter_are_right():
    def row_major_strides(dims):
        return [np.prod(dims[axis + 1 :]) for axis in range(len(dims))]

    assert check(row_major_strides)


def test_a_crash_is_reported_and_prints_appear_once(capsys):
    def round_up(nbytes, alignment):
        print("here")
        return alignment // nbytes

    assert "yours: ZeroDivisionError" in check(round_up).message
    assert capsys.readouterr().out == "here\n"


def test_an_answer_that_remembers_earlier_calls_fails():
    calls = []

    def highest_backend(bits):
        calls.append(bits)
        return bits.bit_length() + (len(calls) == 5)

    assert not check(highest_backend)


def test_what_is_not_an_exercise_is_refused():
    with pytest.raises(ps.InvalidArgument, match="function itself"):
        check(64)
    with pytest.raises(ps.InvalidArgument, match="round_up"):
        check(lambda: 0)


def test_the_spirals_gradients_match_finite_differences():
    task = Spirals()
    weights = task.initial_weights()
    loss, gradients = task.loss_and_gradients(weights)
    for name, weight in weights.items():
        direction = np.random.default_rng(1).normal(size=weight.shape)
        moved, _ = task.loss_and_gradients({**weights, name: weight + 1e-7 * direction})
        assert (moved - loss) / 1e-7 == pytest.approx((gradients[name] * direction).sum(), abs=1e-5)
