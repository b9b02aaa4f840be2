"""A student who gets things wrong: random public calls, in any order, on every back end.

After each call, every byte that can be seen is compared with what it was before. Only the call's
destination may differ, and it must hold what NumPy gives. `--steps N` sets how long a run is.
"""

import contextlib
import copy
import ctypes
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import phisim as ps
from phisim.memory.device import current_gpu_queue

SLOTS, GUARD, STEPS_A_RUN = 6, 64, 60
slots = st.integers(0, SLOTS - 1)
shapes = st.sampled_from(
    [(6,), (2, 3), (3, 2), (2, 3), (), (0, 3), (1, 6), (4, 2, 3), (64,), (65,), (48, 50)]
)
dtypes = st.sampled_from(["float32", "float32", "float32", "float16", "float64", "uint8"])
small = st.integers(-3, 9)
INDICES = [
    0,
    -1,
    7,
    None,
    np.s_[1:],
    np.s_[:-1],
    np.s_[::-1],
    np.s_[::2],
    np.s_[..., 1:],
    np.s_[2:2],
]
SHARING = [
    *("share_buffer_with", "share_data_with", "share_data_no_check_with"),
    *("share_data_type_with", "share_inplace_version_counter_with"),
]


@ps.functor
def add(x, y):
    return {"y": x + y}


def read(place, address, size):
    if place.kind == "gpu":
        return current_gpu_queue(place.name).download(address, size)
    return np.frombuffer(ctypes.string_at(address, size), np.uint8)


def bytes_of(x):
    """The address of every byte of every element."""
    indices = np.indices(x.shape).reshape(len(x.shape), x.numel).T
    elements = indices @ np.array(x.strides, np.int64) * x.dtype.itemsize
    return (x.address + elements[:, None] + np.arange(x.dtype.itemsize)).ravel()


def values_of(x):
    """The elements, read without any of phisim's kernels; None if there are none to read."""
    try:
        x.region()
    except ps.Error:
        return None
    memory, positions = (
        read(x.place, x.holder.address, x.holder.size),
        bytes_of(x) - x.holder.address,
    )
    assert ((positions >= 0) & (positions < x.holder.size)).all()
    return memory[positions].view(x.dtype).reshape(x.shape)


class Student(RuleBasedStateMachine):
    def __init__(self, place, tally, path):
        super().__init__()
        self.path, self.recording, self.whole_run = path, contextlib.ExitStack(), None
        self.dev = ps.device(place, 2**17, 0 if place == "cpu" else 4096)
        self.tally, self.rng = tally, np.random.default_rng(0)
        self.xs, self.exported, self.guarded = [], [], []
        self.optimizer = self.params = None

    @initialize(records=st.booleans(), shape=shapes)
    def start(self, records, shape):
        self.records = records
        if records:
            self.whole_run = self.recording.enter_context(ps.record())
        self.xs = [ps.tensor(self.random(shape, "float32"), self.dev) for _ in range(SLOTS)]

    def random(self, shape, dtype):
        return self.rng.integers(0, 100, shape).astype(dtype)

    def holders(self):
        tensors = [*self.xs, *(self.params or ())]
        held = [x.holder for x in tensors if x.holder] + [holder for _, holder in self.exported]
        return {holder.address: holder for holder in held if holder.size}

    def call(self, action, writes=(), into=None):
        """Make the call, and check what it did to memory. Returns whether it was accepted."""
        stretches = {(h.place, h.address, h.size) for h in self.holders().values()}
        if self.records and self.optimizer is None and self.dev.kind != "cpu":
            stretches |= {(self.dev, chunk.address, chunk.size) for chunk in self.dev.pool.chunks}
        before = {stretch: read(*stretch) for stretch in stretches}
        metas = [(x.info()._replace(version=0), x.version) for x in self.xs]
        with ps.record() if self.records else contextlib.nullcontext() as trace:
            try:
                result, accepted = action(), True
            except ps.Error:
                result, accepted = None, False
        self.tally["accepted" if accepted else "refused"] += 1
        if not accepted:
            assert [(x.info()._replace(version=0), x.version) for x in self.xs] == metas

        allowed = [bytes_of(x) for x in writes if accepted]
        for event in trace.of(ps.events.Allocate) if trace else ():
            allowed.append(np.arange(event.address, event.address + event.block.size))
        alive = {(h.place, h.address, h.size) for h in self.holders().values()}
        alive |= {(self.dev, chunk.address, chunk.size) for chunk in self.dev.pool.chunks}
        for stretch in stretches & alive:
            changed = stretch[1] + np.flatnonzero(read(*stretch) != before[stretch])
            assert not len(changed) or np.isin(changed, np.concatenate([[], *allowed])).all()
        if accepted and into is not None:
            self.xs[into] = result
        return accepted

    def expect(self, x, expected):
        np.testing.assert_array_equal(values_of(x), expected, strict=True)
        self.tally["compared"] += 1

    # Making and dropping.

    @rule(a=slots, shape=shapes, dtype=dtypes)
    def make(self, a, shape, dtype):
        array = self.random(shape, dtype)
        if self.call(lambda: ps.tensor(array, self.dev), into=a):
            self.expect(self.xs[a], array)

    @rule(a=slots, like=slots)
    def make_alike(self, a, like):
        x = self.xs[like]
        self.call(lambda: ps.empty(x.shape, x.dtype, self.dev), into=a)

    @rule(a=slots, shape=shapes, dtype=dtypes, is_read_only=st.booleans())
    def wrap(self, a, shape, dtype, is_read_only):
        content = self.random(shape, dtype)
        buffer = bytearray(b"\xaa" * GUARD + content.tobytes() + b"\xaa" * GUARD)
        array = np.frombuffer(buffer, dtype, content.size, GUARD).reshape(shape)
        array.flags.writeable = not is_read_only
        self.guarded = [*self.guarded[-20:], buffer]
        self.call(lambda: ps.wrap(array.T), into=a)

    @rule(a=slots, on_another_thread=st.booleans())
    def drop(self, a, on_another_thread):
        last = [self.xs[a]]
        self.xs[a] = ps.DenseTensor(shape=(2, 3))
        if on_another_thread:
            thread = threading.Thread(target=last.clear)
            thread.start()
            thread.join()

    @rule(a=slots)
    def export(self, a):
        x, arrays = self.xs[a], []
        if self.call(lambda: arrays.append(x.numpy())):
            np.testing.assert_array_equal(arrays[0], values_of(x), strict=True)
            if x.place == "cpu" and x.numel:
                self.exported = [*self.exported[-1:], (arrays[0], x.holder)]

    @rule(a=slots, action=st.sampled_from(["use", "synchronize", "release"]))
    def streams(self, a, action):
        holder = self.xs[a].holder
        if action == "use" and holder:
            self.call(lambda: holder.record_stream(self.dev.stream()))
        else:
            self.call(self.dev.pool.release if action == "release" else self.dev.synchronize)

    # Metadata and sharing.

    @rule(a=slots, b=slots, member=st.sampled_from(SHARING))
    def share(self, a, b, member):
        self.call(lambda: getattr(self.xs[a], member)(self.xs[b]))

    @rule(a=slots, b=slots, how=st.sampled_from(["reset", "move", "clear", "fresh"]))
    def reset(self, a, b, how):
        x, y = self.xs[a], self.xs[b]
        actions = {
            "reset": lambda: x.reset_holder(y.holder),
            "move": x.move_memory_holder,
            "clear": x.clear,
            "fresh": lambda: x.reset_holder(self.dev.allocate(40)),
        }
        self.call(actions[how])

    @rule(a=slots, shape=shapes | st.just((-1, 3)) | st.just((2**20,)), allocates=st.booleans())
    def resize(self, a, shape, allocates):
        x = self.xs[a]
        self.call(lambda: x.mutable_data(self.dev, shape=shape) if allocates else x.resize(shape))

    @rule(
        a=slots, n=small, dtype=dtypes, what=st.sampled_from(["offset", "strides", "type", "data"])
    )
    def set(self, a, n, dtype, what):
        x = self.xs[a]
        actions = {
            "offset": lambda: x.set_offset(
                2 * n if n % 3 else max(x.memory_size - x.nbytes + n, 0)
            ),
            "strides": lambda: x.set_strides([n, 1, 2][: len(x.shape or ())]),
            "type": lambda: x.set_type(dtype),
            "data": lambda: x.mutable_data(self.dev, dtype),
        }
        self.call(actions[what])

    @rule(a=slots, b=slots, index=st.sampled_from(INDICES))
    def index(self, a, b, index):
        old = values_of(self.xs[b])
        if self.call(lambda: self.xs[b][index], into=a):
            self.expect(self.xs[a], old[index])

    @rule(
        a=slots, b=slots, m=small, n=small, how=st.sampled_from(["T", "strided", "slice", "twin"])
    )
    def view(self, a, b, m, n, how):
        x = self.xs[b]
        actions = {
            "T": lambda: x.T,
            "strided": lambda: x.as_strided((2, 3), (m, n), 4 * abs(m)),
            "slice": lambda: x.slice(m // 3, n // 2),
            "twin": lambda: copy.copy(x),
        }
        self.call(actions[how], into=a)

    # Kernels.

    @rule(a=slots, b=slots, strategy=st.sampled_from(["auto", "rows", "merged", "tiled"]))
    def copy(self, a, b, strategy):
        dst, src = self.xs[a], self.xs[b]
        expected = values_of(src)
        if self.call(lambda: ps.copy(dst, src, strategy), [dst]):
            self.expect(dst, expected)

    @rule(a=slots, step=st.sampled_from([1, -1]))
    def shift(self, a, step):
        x = self.xs[a]
        expected = values_of(x)
        if self.call(lambda: ps.copy(x[1:][::step], x[:-1], "rows"), [x]):
            self.expect(x[1:][::step], expected[:-1])

    @rule(a=slots, value=st.sampled_from([0, 7, 300, "x"]))
    def fill(self, a, value):
        x = self.xs[a]
        if self.call(lambda: ps.fill(x, value), [x]):
            self.expect(x, np.full(x.shape, value, x.dtype))

    @rule(a=slots, b=slots, m=small, n=small)
    def strided_memcpy(self, a, b, m, n):
        dst, src = self.xs[a], self.xs[b]
        expected, source = values_of(dst), values_of(src)
        box = np.indices((2, 2)).reshape(2, -1).T
        if self.call(lambda: ps.strided_memcpy(dst, src, (2, 2), (m, 1), (n, 1), 1, 2), [dst]):
            expected.flat[2 + box @ (n, 1)] = source.flat[1 + box @ (m, 1)]
            self.expect(dst, expected)

    @rule(a=slots, b=slots, c=slots, how=st.sampled_from(["concat", "contiguous", "flat"]))
    def join(self, a, b, c, how):
        pair = [self.xs[b], self.xs[c]]
        old = list(map(values_of, pair))
        if how == "flat":
            self.call(lambda: ps.check_memory_continue(pair), into=a)
        elif how == "concat" and self.call(lambda: ps.concat(pair), into=a):
            self.expect(self.xs[a], np.concatenate(old))
        elif how == "contiguous" and self.call(lambda: ps.contiguous(pair[0]), into=a):
            self.expect(self.xs[a], old[0])

    @rule(a=slots, b=slots, c=slots)
    def coalesce(self, a, b, c):
        pair = [self.xs[b], self.xs[c]]
        old = list(map(values_of, pair))
        if self.call(lambda: ps.coalesce(pair, rebind=True)[0], into=a):
            for x, expected in zip(pair, old, strict=True):
                self.expect(x, expected)

    @rule(a=slots, b=slots, c=slots, count=st.integers(1, 2))
    def apply(self, a, b, c, count):
        xs, ys = [self.xs[a], self.xs[c]][:count], [self.xs[b], self.xs[c]][:count]
        old = [(values_of(x), values_of(y)) for x, y in zip(xs, ys, strict=True)]
        if self.call(lambda: ps.multi_tensor_apply(add, xs, ys, chunk_size=1000, max_chunks=2), ys):
            for y, (first, second) in zip(ys, old, strict=True):
                self.expect(y, (first + second).astype(y.dtype))

    @rule(a=slots, b=slots, count=st.integers(0, 2))
    def make_optimizer(self, a, b, count):
        params, made = [self.xs[a], self.xs[b]][:count], []
        self.optimizer = self.params = None
        if self.call(lambda: made.append(ps.optim.SGD(params, lr=0.5))):
            self.optimizer, self.params = made[0], params

    @rule(a=slots, b=slots, is_fresh=st.booleans())
    def step(self, a, b, is_fresh):
        """With the optimizer from earlier, whatever has happened to its parameters since."""
        if is_fresh or self.optimizer is None:
            self.make_optimizer(a, a, count=1)
        params, optimizer = self.params, self.optimizer
        if optimizer is None:
            return
        weight, gradient = values_of(params[0]), values_of(self.xs[b])
        stepped = self.call(lambda: optimizer.step([self.xs[b], None][: len(params)]), params[:1])
        # A float16 has a master copy, which has more digits than can be seen here.
        if stepped and weight.dtype != "float16":
            self.expect(params[0], weight - 0.5 * gradient)

    @rule(a=slots, b=slots)
    def look(self, a, b):
        pair = [self.xs[a], self.xs[b]]
        self.call(lambda: (repr(pair), ps.show(pair[0]).caption(0), repr(ps.explain_arrays(pair))))

    @invariant()
    def nothing_is_written_outside_a_wrapped_array(self):
        assert all(each[:GUARD] == each[-GUARD:] == b"\xaa" * GUARD for each in self.guarded)

    @invariant()
    def the_pool_holds_just_what_is_in_use(self):
        self.tally["steps"] += 1
        if self.optimizer is None:
            in_use = sum(h.size for h in self.holders().values() if h.place is self.dev)
            assert self.dev.stats.allocated == in_use

    def teardown(self):
        self.xs = self.exported = self.optimizer = self.params = None
        self.dev.synchronize()
        self.dev.pool.release()
        self.tally["leaked"] += self.dev.stats.reserved
        self.recording.close()
        if self.whole_run:
            self.whole_run.save(self.path)
            assert ps.load(self.path).events == self.whole_run.events


@pytest.mark.slow
def test_any_sequence_of_calls(target, request, tmp_path):
    tally = Counter()
    runs = max(request.config.getoption("--steps") // STEPS_A_RUN, 1)
    with np.errstate(all="ignore"):
        run_state_machine_as_test(
            lambda: Student(target.name, tally, tmp_path / "run"),
            settings=settings(max_examples=runs, stateful_step_count=STEPS_A_RUN),
        )
    print(dict(tally))
    assert tally["leaked"] == 0
    assert min(tally["accepted"], tally["refused"], tally["compared"]) > runs
