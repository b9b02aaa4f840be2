"""Ctrl-C, at moments that a timer picks."""

import contextlib
import gc
import itertools
import random
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import phisim as ps
from phisim._support.interrupts import uninterrupted
from tests.snapshots import random_run

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no interval timer"),
    # An interrupt between open() and `with` leaves the file for its finalizer to close.
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
]


@pytest.fixture
def interrupt(monkeypatch):
    """Calls a function over and over, until Ctrl-C arrives a moment later."""
    chance, fired, dropped = random.Random(0), [], set()

    def press(*_):
        fired.append(True)
        signal.raise_signal(signal.SIGINT)

    def repeat(action):
        # Not inside the `try`: Python 3.13 lets an interrupt at a loop's end slip past it.
        while not fired:
            action()

    def run(action, seconds=3e-4):
        fired.clear()
        try:
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, seconds))
            repeat(action)
        except KeyboardInterrupt:
            pass

    # Python reports and drops an interrupt that lands in a finalizer.
    monkeypatch.setattr(sys, "unraisablehook", lambda report: dropped.add(report.exc_type))
    before = (
        signal.signal(signal.SIGALRM, press),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    yield run
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before[0])
    assert signal.signal(signal.SIGINT, before[1]) is signal.default_int_handler
    assert dropped <= {KeyboardInterrupt}


@pytest.mark.parametrize("place", ["cpu", "sim"])
def test_a_pool_stays_sound_and_loses_nothing(interrupt, place):
    dev, chance = ps.device(place, chunk_size=4096 * (place == "sim")), random.Random(0)
    live = [None] * 8

    def churn():
        live[chance.randrange(8)] = ps.empty(chance.randrange(1, 400), place=dev)

    for _ in range(1500):
        interrupt(churn)
        dev.pool.release()
        assert dev.stats.allocated == sum(x.holder.size for x in live if x)
        assert sum(block.size for block in dev.pool.blocks) == dev.stats.reserved


@pytest.mark.parametrize("call", ["allocate", "step", "state_dict", "load_state_dict"])
def test_no_lock_stays_taken(interrupt, call):
    dev, optimizer = ps.device("sim"), ps.optim.SGD([np.zeros(1)], lr=1)
    grads, saved = [np.ones(1)], optimizer.state_dict()
    action = {
        "allocate": lambda: dev.pool.free(dev.pool.allocate(1)),
        "step": lambda: optimizer.step(grads),
        "state_dict": optimizer.state_dict,
        "load_state_dict": lambda: optimizer.load_state_dict(saved),
    }[call]
    action()
    for _ in range(1000):
        interrupt(action)
        other = threading.Thread(target=action, daemon=True)
        other.start()
        other.join(30)
        assert not other.is_alive()


def test_tensors_are_all_rebound_or_none(interrupt):
    for _ in range(300):
        xs = [ps.tensor([float(k)], "sim") for k in range(6)]
        interrupt(lambda: ps.coalesce(xs, rebind=True))  # noqa: B023
        assert len({x.holder.id for x in xs}) in (1, 6)
        assert [x.numpy().item() for x in xs] == list(range(6))


def test_a_tensor_that_was_written_has_a_new_version(interrupt):
    x = ps.tensor(np.zeros((40, 50)))
    for value in range(1, 500):
        version = x.version
        interrupt(lambda: ps.fill(x.T, value), 1e-4)  # noqa: B023
        assert x.version > version or value not in x.numpy()


def test_a_long_threaded_copy_is_over_when_the_interrupt_arrives(interrupt):
    src, dst = np.ones((2000, 2000), "float32"), np.zeros((2000, 2000), "float32")
    ps.copy(dst, src.T)
    for _ in range(20):
        interrupt(lambda: ps.copy(dst, src.T), 3e-3)
        dst[...] = 0
        assert not dst.any()


@pytest.mark.parametrize("backend", ["stepwise", "cpu"])
def test_a_functor_is_applied_to_all_tensors_or_none_and_never_unseen(interrupt, backend):
    xs, kernel = [ps.tensor(np.zeros(3)) for _ in range(4)], ps.functor(lambda x: {"x": x + 1})
    with ps.use_backend(backend):
        ps.multi_tensor_apply(kernel, xs)
        for _ in range(300):
            interrupt(lambda: ps.multi_tensor_apply(kernel, xs))
            (count,) = set(np.concatenate([x.numpy() for x in xs]).tolist())
            assert min(x.version for x in xs) >= count


def test_an_optimizer_takes_whole_steps(interrupt):
    params = [np.zeros(3), np.zeros(2, "float32")]
    optimizer = ps.optim.SGD(params, lr=1, max_tensors=1)
    grads = [-np.ones_like(param) for param in params]
    for _ in range(200):
        interrupt(lambda: optimizer.step(grads), 1e-3)
        steps = [each["step"] for each in optimizer.state_dict()["state"]]
        assert len({*steps, *np.concatenate(params).tolist()}) == 1


def test_an_interrupted_replay_spoils_no_other(interrupt, tmp_path):
    ps.save_snapshot(random_run(0)[0], tmp_path / "run")
    snapshot = ps.load_snapshot(tmp_path / "run")
    results = []

    def replay():
        results.append(snapshot.replay(capacity="1GiB").as_dict())

    for seconds in [1e-4, 4e-3] * 150:
        interrupt(replay, seconds)
        replay()
    assert all(result == results[0] for result in results)
    assert gc.isenabled()
    with ps.record() as trace:
        ps.empty(1)
    assert trace.events[-1].source.code == "ps.empty(1)"


def test_a_save_leaves_a_whole_file_and_no_litter(interrupt, tmp_path):
    with ps.record() as trace:
        ps.empty(3)
    trace.save(tmp_path / "run")
    for _ in range(200):
        interrupt(lambda: trace.save(tmp_path / "run"), 1e-3)
        assert ps.load(tmp_path / "run").events == trace.events
        assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("backend", ["stepwise", "cpu"])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1", "SIGINT"])
def test_a_signal_handler_saves_a_whole_checkpoint(name, backend):
    params = [np.zeros(3), np.zeros(2, "float32")]
    optimizer = ps.optim.SGD(params, lr=1, max_tensors=1)
    grads, seen, number = [-np.ones_like(param) for param in params], [], getattr(signal, name)

    def save(*_):
        weights = np.concatenate(params).tolist()
        seen.append({*weights, *(each["step"] for each in optimizer.state_dict()["state"])})

    before = signal.signal(number, save)
    alarm = signal.signal(signal.SIGALRM, save)
    try:
        with ps.use_backend(backend):
            for count in range(1, 200):
                threading.Timer(1e-4, signal.pthread_kill, [threading.get_ident(), number]).start()
                signal.setitimer(signal.ITIMER_REAL, 1e-6 * count)
                while len(seen) < 2 * count:
                    optimizer.step(grads)
        assert signal.getsignal(number) is signal.getsignal(signal.SIGALRM) is save
    finally:
        signal.signal(number, before)
        signal.signal(signal.SIGALRM, alarm)
    assert {len(numbers) for numbers in seen} == {1}


def test_every_signal_that_was_held_back_arrives_even_if_one_raises():
    seen = []
    before = {
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: sys.exit(3)),
        signal.SIGUSR1: signal.signal(signal.SIGUSR1, lambda *_: seen.append("handled")),
    }

    def work():
        with uninterrupted(), uninterrupted():
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGUSR1)
            seen.append("finished")

    try:
        with pytest.raises(SystemExit):
            work()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    assert seen == ["finished", "handled"]


def test_an_optimizer_that_is_used_from_inside_its_own_step_says_so():
    optimizer = ps.optim.SGD([np.zeros(1)])
    with pytest.raises(ps.PreconditionNotMet, match="in the middle of a call"):
        optimizer.step(optimizer.state_dict() for _ in "a")


@pytest.mark.parametrize("chain", [False, True])
def test_faulthandler_keeps_its_signal(chain):
    script = f"""
import faulthandler, signal, numpy, phisim as ps
signal.signal(signal.SIGINT, lambda *_: print("handled"))
faulthandler.register(signal.SIGINT, chain={chain})
ps.optim.SGD([ps.empty(1)]).step([numpy.ones(1, "float32")])
signal.raise_signal(signal.SIGINT)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=60
    )
    assert (done.stderr.count("most recent call first"), done.stdout) == (1, "handled\n" * chain)


@pytest.mark.parametrize("place", ["cpu", "sim"])
def test_a_pool_mends_itself_whichever_line_is_interrupted(place, tmp_path):
    """Ctrl-C is raised at each line of the pool's code in turn, while a trace is open."""

    def work(dev, kept):
        kept += [dev.allocate(300), dev.allocate(1)]
        if place == "sim":
            kept[0].record_stream(dev.stream())
        del kept[0]
        kept.append(dev.allocate(5000))
        del kept[0]
        dev.synchronize()
        dev.pool.release()

    for stop in itertools.count(1):
        dev, kept, lines = ps.device(place, chunk_size=1024 * (place == "sim")), [], [0]

        def press(frame, event, _, lines=lines, stop=stop):
            # Python looks for signals only round calls, so never in the `finally` of `alone`.
            is_pool = frame.f_code.co_filename.endswith(("pool.py", "best_fit.py", "holder.py"))
            lines[0] += event == "line" and is_pool and frame.f_code.co_name != "alone"
            if lines[0] == stop:
                lines[0] += 1
                raise KeyboardInterrupt
            return press

        with ps.record() as trace, pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(sys, "unraisablehook", lambda report: None)
            with contextlib.suppress(KeyboardInterrupt):
                sys.settrace(press)
                work(dev, kept)
            sys.settrace(None)
            assert dev.stats.allocated == sum(holder.size for holder in kept)
            assert sum(block.size for block in dev.pool.blocks) == dev.stats.reserved
            work(dev, kept)
            kept.clear()
            dev.synchronize()
            dev.pool.release()
        assert dev.stats[:2] == (0, 0)
        if stop % 7 == 0:
            trace.save(tmp_path / "run")  # It refuses a trace that is not sound.
        if lines[0] < stop:
            break
    assert stop > 300


def test_a_handler_that_lands_inside_the_pool_can_still_make_tensors(monkeypatch):
    dev, made = ps.device("sim"), []
    reserve = dev.pool.source.reserve

    def handler_lands(*arguments):
        made.append(ps.tensor([1.0, 2.0], dev).numpy().tolist())
        return reserve(*arguments)

    monkeypatch.setattr(dev.pool.source, "reserve", handler_lands)
    assert ps.empty(4, place=dev).holder.size == dev.stats.peak_allocated == 256
    assert made == [[1, 2]]


def test_a_pool_call_touches_no_signal_handler(monkeypatch):
    monkeypatch.setattr(uninterrupted, "__enter__", None)
    assert ps.tensor([1], ps.device("sim")).place.stats.peak_allocated == 256
