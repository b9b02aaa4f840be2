"""What `check` says about each kind of mistake, and that it always comes back."""

import gc
import itertools
import subprocess
import sys
import textwrap
import time
import tracemalloc

import pytest

import phisim as ps
from phisim.course import check
from phisim.course.checking import limits, search
from tests.course.solutions import define, solution


def answer(body, signature="round_up(nbytes, alignment)", above=""):
    source = f"def {signature}:\n{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n{above}"
    return define(signature.partition("(")[0], source)


def message_for(name, old, new):
    return check(solution(name, old, new)).message


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(search, "MOST_STEPS", 20_000)


ENDLESS = {
    "a loop": "while True:\n    nbytes += 1",
    "a loop on one line": "while True: pass",
    "except Exception": """
        while True:
            try:
                nbytes += 1
            except Exception:
                pass
    """,
    "a bare except": """
        errors = []
        while True:
            try:
                while True:
                    try:
                        while True:
                            nbytes += 1
                    except BaseException as error:
                        errors.append(error)
            except:
                pass
    """,
    "suppress": """
        import contextlib
        while True:
            with contextlib.suppress(BaseException):
                while True:
                    nbytes += 1
    """,
    "a handler that returns the right answer": """
        try:
            while True:
                pass
        except:
            return -(-nbytes // alignment) * alignment
    """,
    "a generator": "while True:\n    yield nbytes",
    "a generator that a built-in drains": "return sum(nbytes for _ in iter(int, 1))",
    "recursion": "return round_up(nbytes + 1, alignment)",
    "recursion that retries": """
        while True:
            try:
                return round_up(nbytes, alignment)
            except:
                pass
    """,
    "a list that doubles": "items = [0]\nwhile True:\n    items += items",
    "a list of large things": "items = []\nwhile True:\n    items.append(bytearray(10**6))",
    "list(count())": "import itertools\nreturn list(itertools.count())",
    "a count from the cell": "return max(count())",
    "sum(range(huge))": "return sum(range(10**18))",
    "an endless result": "return iter(int, 1)",
}


@pytest.mark.parametrize("body", ENDLESS.values(), ids=ENDLESS)
def test_what_never_ends_is_stopped(body, few_steps):
    message = check(answer(body, above="from itertools import count")).message
    assert "round_up(nbytes=" in message
    assert "yours: stopped, because" in message
    assert "It was stopped at line" in message


def test_a_bare_except_is_escaped_though_a_finalizer_keeps_the_checkers_frames(few_steps):
    frames, went_on = [], []

    def stubborn():
        try:
            while True:
                pass
        except BaseException:
            went_on.append(True)

    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda *_: frames.append(sys._getframe(1)))
    gc.set_threshold(1)
    try:
        run = limits.run_within_limits(stubborn, globals(), 100)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert (type(run.error), went_on) == (limits.Stopped, [])


def test_a_loop_of_slow_steps_is_stopped_by_the_clock(monkeypatch):
    monkeypatch.setattr(limits, "_MOST_SECONDS", 0.1)
    waiting = answer("import time\nwhile True:\n    time.sleep(0.01)")
    assert "still running after 0.1 seconds" in check(waiting).message


def test_one_slow_line_is_no_loop(monkeypatch):
    monkeypatch.setattr(limits, "_MOST_SECONDS", 0.5)
    pauses = [0.6]

    def round_up(nbytes, alignment):
        time.sleep(pauses.pop() if pauses else 0)
        return nbytes + -nbytes % alignment

    assert check(round_up)


@pytest.mark.slow
def test_with_the_real_limits_a_printing_loop_stops_in_seconds():
    program = """
from phisim.course import check
def round_up(nbytes, alignment):
    for turn in __import__("itertools").count():
        print("turn", turn)
print(check(round_up))
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=30
    )
    prints = "".join(f"\n  turn {turn}" for turn in range(5))
    assert run.stdout.endswith(f"Its first prints:{prints}\n")


def test_an_answer_that_counts_passes_with_a_remark_on_huge_inputs():
    verdict = check(answer("size = 0\nwhile size < nbytes:\n    size += alignment\nreturn size"))
    assert verdict.passed
    assert "too much time or memory for huge ones" in verdict.message


@pytest.mark.slow
def test_the_real_step_limit_allows_counting_bytes_up_to_two_mebibytes(monkeypatch):
    monkeypatch.setattr(limits, "_MOST_SECONDS", 60)  # Whatever else the machine is doing.

    def round_up(nbytes, alignment):
        while nbytes % alignment:
            nbytes += 1
        return nbytes

    run = limits.run_within_limits(lambda: round_up(1, 2**21), globals(), search.MOST_STEPS)
    assert (run.result, run.error) == (2**21, None)


def test_a_loop_that_is_endless_only_past_a_limit_of_the_exercise_fails(few_steps):
    stuck = answer("while size >= 2**31:\n    size - 2**32\nreturn size", "as_int32(size)")
    assert "stopped" in check(stuck).message


def test_a_slow_answer_is_spared_drawn_inputs_but_no_edge(monkeypatch):
    monkeypatch.setattr(search, "SECONDS_FOR_A_GROUP", -1)
    assert check(solution("round_up"))
    assert not check(solution("round_up", "return", "return 0 if nbytes == 4097 else"))


def test_a_check_leaves_the_interpreter_as_it_was(few_steps):
    def debugger(*_):
        return None

    before = sys.gettrace(), itertools.count, tracemalloc.is_tracing(), sys.stdout
    endless = answer(ENDLESS["a bare except"], above="from itertools import count")
    sys.settrace(debugger)
    try:
        check(endless)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before[0])
    assert (itertools.count, tracemalloc.is_tracing(), sys.stdout) == before[1:]
    assert "range" not in endless.__globals__
    assert endless.__globals__["count"] is before[1]


def test_ctrl_c_stops_the_check_and_exit_does_not():
    with pytest.raises(KeyboardInterrupt):
        check(answer("raise KeyboardInterrupt"))
    assert "yours: SystemExit" in check(answer("raise SystemExit")).message


def test_a_crash_names_the_students_line_and_shows_prints_once(capsys):
    crashing = answer("import statistics\nprint('here')\nreturn statistics.mean([])")
    message = check(crashing).message
    assert "yours: StatisticsError" in message
    assert "It failed at line 4: return statistics.mean([])\nIt printed:\n  here\nHint" in message
    assert capsys.readouterr().out == ""


def test_a_stub_is_told_from_an_answer_that_falls_through_to_its_raise():
    assert check(answer("raise NotImplementedError")).message == "round_up is not answered yet."
    partial = answer(
        "if nbytes:\n    return nbytes + -nbytes % alignment\nraise NotImplementedError"
    )
    message = check(partial).message
    assert "round_up(nbytes=0, alignment=64)" in message
    assert "line 4: raise NotImplementedError\nThis input reaches" in message


def test_code_below_the_raise_and_an_unanswered_helper_are_pointed_out():
    assert (
        "Delete the `raise` on line 2"
        in check(answer("raise NotImplementedError\nreturn 0")).message
    )
    caller = answer("return helper()", above="def helper():\n    raise NotImplementedError")
    assert "line 4, in helper: raise" in check(caller).message


FEEDBACK = [
    ("overlaps", "bool(", "len(", "should be True or False"),
    ("round_up", "return math.ceil(nbytes / alignment) * alignment", "return '64'", "is a string"),
    ("round_up", "return", "", "Is a `return` missing"),
    (
        "round_up",
        "math.ceil(nbytes / alignment) * alignment",
        "nbytes / alignment",
        "need to be //",
    ),
    ("round_up", "* alignment", "* alignment - 1", "It is too small by 1."),
    (
        "offsets_of",
        "0, ",
        "",
        "Yours has 2 items, and should have 3. The first difference is at [0].",
    ),
    ("offsets_of", "[0, *accumulate(lengths)]", "{0, *accumulate(lengths)}", "Yours is a set"),
    ("list_blocks", "(tensor_id, chunk_id)", "tensor_id", "At [0], yours is a number"),
    (
        "list_blocks",
        "(tensor_id, chunk_id)",
        "(tensor_id, 0)",
        "first difference is at [2][1]: 0 should be 1.",
    ),
    ("bytes_needed", " * itemsize", "", "too small by a factor of itemsize"),
    (
        "slot_offsets",
        "return offsets",
        "return [x * itemsize for x in offsets]",
        "too large by a factor",
    ),
    ("row_starts", "return starts", "return starts[::-1]", "their order is not"),
    ("free_block", "return merged", "holes[:] = merged", "It also changed holes"),
    (
        "copy_box",
        "rows, columns = box",
        "rows, columns = box; dst = dst.copy()",
        "dst has not changed",
    ),
    ("copy_box", "read + columns]", "read + columns]; src[read : read + 1] = 0", "It changed src"),
    ("signum", '"v": average', '"velocity": average', "has the keys ['w', 'velocity']"),
    ("signum", "np.sign(average)", "np.array([*map(np.sign, average)])", "ps.functor cannot make"),
    ("pack_table", "return packed", "return packed[:-1]", "bytes, and should have"),
]


@pytest.mark.parametrize(("name", "old", "new", "expected"), FEEDBACK)
def test_the_feedback_is_about_the_mistake_that_was_made(name, old, new, expected):
    assert expected in message_for(name, old, new).partition("Hint:")[0]


def test_a_factor_that_only_happens_to_be_the_itemsize_is_not_blamed_on_it():
    message = message_for("sent_bytes", "2 * (ranks - 1)", "(ranks - 1)")
    assert "itemsize=2" in message
    assert "factor of itemsize" not in message


def test_one_for_true_gets_no_hint_about_the_mechanism():
    message = message_for("overlaps", "bool(elements(*a) & elements(*b))", "1")
    assert message.endswith("is the number 1, and should be True or False. Try bool(...).")


def test_an_ordinary_counterexample_comes_before_an_empty_one():
    assert "shape=[2, 3]" in message_for("bytes_needed", "math.prod", "sum").replace("3, 2", "2, 3")
    assert "shape=[]" in message_for("bytes_needed", "* itemsize", "* itemsize * bool(shape)")


ODD_RESULTS = [
    "10**5000",
    "float('nan')",
    "object()",
    "np.zeros((3, 0))",
    "{1: {2}}",
    "[[], 1]",
    "1j",
]


@pytest.mark.parametrize("result", ODD_RESULTS)
def test_an_odd_result_is_only_wrong(result):
    for name in ("clip_factor", "list_blocks", "fill_tables", "apply_overrides"):
        verdict = check(answer(f"return {result}", f"{name}(*arguments)"))
        assert verdict.message.startswith("Not yet")
        assert verdict.view is None or verdict.view.picture(kind="svg")


def test_a_wrong_plan_is_drawn_in_its_own_view():
    verdict = check(solution("list_blocks", "math.ceil", "math.floor"))
    assert repr(verdict.view).startswith("<Launches view")
    assert check(solution("list_blocks")).view is None


def test_other_wrong_tables_are_drawn_side_by_side():
    verdict = check(solution("holder_sizes", ", max", ""))
    assert "Yours" in str(verdict.view.picture(kind="svg"))
    assert "Yours" in str(ps.show(verdict.difference).picture(kind="svg"))


def test_a_notebook_gets_the_message_and_then_the_picture(monkeypatch, capsys):
    shown = []
    monkeypatch.setattr("IPython.display.display", shown.append)
    verdict = check(solution("list_blocks", "math.ceil", "math.floor"))
    verdict._ipython_display_()
    assert (capsys.readouterr().out, shown) == (verdict.message + "\n", [verdict.view])


def test_a_result_that_holds_itself_is_named_as_such():
    def offsets_of(lengths):
        lengths.append(lengths)
        return lengths

    assert "yours: stopped, because its result holds itself" in check(offsets_of).message


def test_an_answer_that_remembers_earlier_calls_fails():
    calls = []

    def highest_backend(bits):
        calls.append(bits)
        return bits.bit_length() + (len(calls) == 5)

    assert not check(highest_backend)


def test_an_answer_cannot_spoil_the_inputs_of_a_later_check():
    check(answer("lengths.clear()", "offsets_of(lengths)")).counterexample.right.clear()
    assert check(solution("offsets_of"))


def test_exercise_fixes_what_is_graded_whatever_the_function_is_called():
    assert check(lambda bits: bits.bit_length(), exercise="highest_backend")
    assert not check(solution("round_up"), exercise="bytes_needed")
    assert check(ps.functor(solution("signum")))


def test_raises_may_be_given_by_position():
    assert check(solution("round_up"), True)
    with pytest.raises(AssertionError, match="not answered"):
        check(answer("raise NotImplementedError"), True)


def test_what_is_not_an_exercise_is_refused():
    with pytest.raises(ps.InvalidArgument, match="function itself"):
        check(64)
    with pytest.raises(ps.InvalidArgument, match="best_fit"):
        check(lambda: 0)
    with pytest.raises(ps.InvalidArgument, match="Did you mean 'best_fit'"):
        check(lambda: 0, exercise="bestfit")
    with pytest.raises(ps.InvalidArgument, match="by keyword"):
        check(solution("round_up"), "round_up")
