"""Lesson 12's kernels: right answers pass, and wrong or wasteful ones are told what is at fault."""

import inspect

import pytest

import phisim as ps
from phisim.course import check, notebooks
from phisim.course.checking import search
from phisim.course.exercises.threads import KERNEL_EXERCISES
from phisim.simt import blockDim, blockIdx, gridDim, shared, syncthreads, threadIdx
from tests.course.mutants import mutants
from tests.course.solutions import define, solution, source_of
from tests.sampling import every_fourth

# For each: what the solution says, what a student might write instead, and what they are told.
SLIPS = {
    "add_scaled": [
        ("gridDim.x * blockDim.x", "blockDim.x", "Two blocks race."),
        (
            "gridDim.x * blockDim.x",
            "99",
            "y[6] is 106.0, and should be 127.0.\nNo thread wrote it.",
        ),
        ("+= a", "= a", "It was written by thread 0 of block 0, on line 4: y[i] = a * x[i]"),
        ("+ threadIdx.x", "+ threadIdx", "Did you mean threadIdx.x?"),
        ("a * x", "b * x", "NameError: name 'b' is not defined\nIt failed at line 4"),
        ("y[i] += a * x[i]", "while True: pass", "It was stopped at line 4"),
        ("y[i] += a * x[i]", "while i == 2: pass", "In thread 2 of block 0."),
        (
            "range(first, len(y), gridDim.x * blockDim.x)",
            "range(len(y))[first * 7 : first * 7 + 7]",
            "moves 448 sectors where 64 would do, because a warp's threads are not side by side",
        ),
    ],
    "reverse_rows": [
        ("syncthreads()", "pass", "syncthreads() belongs between line 2 and line 4"),
        ("- 1 ", "", "reaches x[0, 4], outside the shape (1, 4)"),
        ("blockDim.x - 1 -", "-1 -", "a negative index does not count from the end"),
    ],
    "transpose_tiles": [
        ("side + 1", "side", "Reading tile has 992 bank conflicts"),
        ("syncthreads()", "pass", "A barrier is missing"),
        ("tile[x, y]", "tile[y, x]", "written by thread (1, 0) of block (0, 0), on line 12"),
        ("tile[x, y]", "src[top + x, left + y]", "Reading src moves 1,152 sectors where 128"),
        ("    tile =", "    if left + x >= columns: return\n    tile =", "never reach a barrier"),
    ],
    "row_maxima": [
        ("-math.inf", "0", "maxima[0] is 0.0, and should be -8.0"),
        (
            "found[t] = largest",
            "if t < x.shape[1]: found[t] = largest",
            "before anyone has written",
        ),
        (
            "largest = max(largest, x[blockIdx.x, column])",
            "if x[blockIdx.x, column] > largest: largest = x[blockIdx.x, column]",
            "it goes back to the same elements",
        ),
        ("if t == 0:", "if t < 2:", "race"),
        ("t, x.shape[1], blockDim.x", "0 if t else x.shape[1]", "only one element at a time"),
    ],
    "momentum_step": [
        ("if slot == 0:", "if True:", "No thread wrote it."),
        ("table.start_tensor_id + slot", "slot", "Table(start_tensor_id=2, start_chunk_id=3,"),
        (
            "rate * velocity",
            "rate * velocities[tensor][i]",
            "Reading velocities moves 88 sectors where 44 would do, because it goes back",
        ),
    ],
}


def add_scaled(out, values, factor):
    i = threadIdx.x + blockDim.x * blockIdx.x
    while i < out.size:
        out[i] = out[i] + float(values[i]) * factor
        i += blockDim.x * gridDim.x


def reverse_rows(x):
    row, t, n = x[blockIdx.x], threadIdx.x, x.shape[1]
    if t < n // 2:
        row[t], row[n - 1 - t] = row[n - 1 - t], row[t]


def transpose_tiles(dst, src):
    n = blockDim.x
    tile = shared(n * n, "float32")

    def cells(matrix, down, across):
        for y in range(threadIdx.y, n, blockDim.y):
            row, column = down * n + y, across * n + threadIdx.x
            if row < matrix.shape[0] and column < matrix.shape[1]:
                yield y, row, column

    for y, row, column in cells(src, blockIdx.y, blockIdx.x):
        tile[y * n + (threadIdx.x ^ y)] = src[row][column]
    syncthreads()
    for y, row, column in cells(dst, blockIdx.x, blockIdx.y):
        dst[row][column] = tile[threadIdx.x * n + (threadIdx.x ^ y)]


def row_maxima(maxima, x):
    row, each = x[blockIdx.x], shared(blockDim.x)
    each[threadIdx.x] = max([row[0], *(row[i] for i in range(threadIdx.x, len(row), blockDim.x))])
    syncthreads()
    if threadIdx.x == blockDim.x - 1:
        maxima[blockIdx.x] = max(each)


def momentum_step(table, chunk_size, weights, grads, velocities, rate, momentum):
    k, chunk, _, size = ps.mechanisms.multi_tensor_apply.decode(table, blockIdx.x, chunk_size)
    for j in range(threadIdx.x, size, blockDim.x):
        i = chunk * chunk_size + j
        velocities[k][i] = v = grads[k][i] + velocities[k][i] * momentum
        weights[k][i] = weights[k][i] - v * rate


@pytest.mark.parametrize("name", KERNEL_EXERCISES)
def test_the_solution_passes_and_so_does_an_answer_that_is_written_differently(name):
    assert check(solution(name), raises=True)
    assert check(ps.kernel(globals()[name]), raises=True)


@pytest.mark.parametrize(
    ("name", "old", "new", "told"), [(name, *slip) for name in SLIPS for slip in SLIPS[name]]
)
def test_a_slip_fails_and_is_explained(name, old, new, told, monkeypatch):
    monkeypatch.setattr(search, "MOST_STEPS", 200_000)
    verdict = check(solution(name, old, new))
    assert not verdict
    assert told in verdict.message


def test_waste_comes_with_its_figures_its_line_and_its_picture():
    verdict = check(solution("transpose_tiles", "side + 1", "side"))
    assert verdict.message.splitlines()[:6] == [
        "Not yet. Every result is right, but this launch wastes traffic, as modelled:",
        "  transpose_tiles[(1, 1), (32, 4)](dst=float32[32, 32], src=float32[32, 32])",
        "  yours: 256 sectors, 992 bank conflicts",
        "  enough: 256 sectors, 0 bank conflicts",
        "Reading tile has 992 bank conflicts, because a warp asks one bank for several words:",
        "  line 12: dst[left + y, top + x] = tile[x, y]",
    ]
    assert "31 extra turns" in verdict.view.caption(0)


def test_a_wrong_result_is_drawn_beside_the_right_one():
    verdict = check(solution("reverse_rows", "= mine", "= 1"))
    assert verdict.picture.values[:2] == (["1.0"] * 4, ["4.0", "3.0", "2.0", "1.0"])
    assert "Your x is on the left" in verdict.view.caption(0)


@pytest.mark.parametrize("name", KERNEL_EXERCISES)
def test_the_lesson_sets_it_with_the_right_parameters_and_no_answer(name):
    cells = notebooks.clean_notebooks()["12_inside_a_block.ipynb"].cells
    (cell,) = [cell.source for cell in cells if f"check({name})" in cell.source]
    exec(cell, namespace := {"ps": ps, "check": lambda answer: None})
    truth = inspect.signature(KERNEL_EXERCISES[name].truth)
    assert list(inspect.signature(namespace[name]).parameters) == list(truth.parameters)
    assert check(namespace[name]).message == f"{name} is not answered yet."
    assert len(SLIPS[name]) >= 2


# For each exercise: a part of the changed line, and why no allowed launch can tell the difference.
EQUIVALENT = {
    "add_scaled": {"len(x)": "Both have one length."},
    "row_maxima": {"if t <= 0:": "No thread's number is negative."},
    "momentum_step": {
        "if slot <= 0:": "No slot is negative.",
        "len(grads[tensor])": "All three have one length.",
        "len(velocities[tensor])": "All three have one length.",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", every_fourth(KERNEL_EXERCISES))
def test_only_equivalent_mutants_pass(name, monkeypatch):
    monkeypatch.setattr(search, "MOST_STEPS", 200_000)  # Some mutants never end.
    survivors = [line for line, source in mutants(source_of(name)) if check(define(name, source))]
    for excused in EQUIVALENT.get(name, {}):
        matching = [line for line in survivors if excused in line]
        assert len(matching) == 1, f"{excused!r} must excuse one survivor, not {matching}"
        survivors.remove(matching[0])
    assert survivors == []
