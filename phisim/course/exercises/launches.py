"""Lessons 7, 8 and 10: multi-tensor apply, optimizers, and what goes wrong with them."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

import phisim as ps
from phisim.course.exercises.base import Case, exercise, ints
from phisim.dtypes import Array

_CHUNK_SIZES = st.integers(2, 4)


@exercise(
    "A part of a chunk needs a whole block. An empty tensor needs none.",
    lengths=ints(0, 9),
    chunk_size=_CHUNK_SIZES,
)
def list_blocks(lengths: list[int], chunk_size: int) -> list[list[int]]:
    launches = ps.plan_launches(lengths, chunk_size).launches
    return [block[:2] for launch in launches for block in launch.blocks.tolist()]


@st.composite
def _blocks(draw: st.DrawFn) -> Case:
    lengths, chunk_size = draw(ints(1, 9, 1)), draw(_CHUNK_SIZES)
    tensor_id, chunk_id = draw(st.sampled_from(list_blocks(lengths, chunk_size)))
    (offsets,) = ps.lod_from_lengths([lengths])
    return {
        "offsets": offsets,
        "tensor_id": tensor_id,
        "chunk_id": chunk_id,
        "chunk_size": chunk_size,
    }


@exercise("Count from the tensor's own start, and never run past its end.", _blocks())
def block_range(offsets: list[int], tensor_id: int, chunk_id: int, chunk_size: int) -> list[int]:
    (launch,) = ps.plan_launches(np.diff(offsets), chunk_size).launches
    blocks: list[list[int]] = launch.blocks.tolist()
    return next(block[2:] for block in blocks if block[:2] == [tensor_id, chunk_id])


@exercise(
    "A tensor that is cut off takes a slot of the next table too. Never launch an empty table.",
    lengths=ints(1, 9, 0, 6),
    chunk_size=_CHUNK_SIZES,
    max_tensors=st.integers(1, 3),
    max_chunks=st.integers(1, 5),
)
def launch_sizes(
    lengths: list[int], chunk_size: int, max_tensors: int, max_chunks: int
) -> list[int]:
    plan = ps.plan_launches(lengths, chunk_size, max_tensors, max_chunks)
    return [launch.grid for launch in plan.launches]


_ELEMENTS = ints(-5, 5, 2, 2).map(lambda values: np.array(values, float))


@exercise(
    "The weight moves by the sign of the new v. Store v itself, not its sign.",
    w=_ELEMENTS,
    g=_ELEMENTS,
    v=_ELEMENTS,
    lr=st.sampled_from([0.5, 0.125]),
    beta=st.sampled_from([0.75, 0.25]),
)
def signum(w: Array, g: Array, v: Array, *, lr: float, beta: float) -> dict[str, Any]:
    average = np.average([v, g], axis=0, weights=[beta, 1 - beta])
    return {"w": w - lr * np.sign(average), "v": average}


@exercise(
    "Norms add as squares. Clipping never makes gradients larger, and all of them may be 0.",
    norms=ints(0, 6, 1),
    max_norm=st.integers(1, 9),
)
def clip_factor(norms: list[int], max_norm: int) -> float:
    return max_norm / max(float(np.linalg.norm(norms)), max_norm)


@exercise(
    "Cut the flat buffer into shares of ceil(total / ranks). A tensor outside the share has 0.",
    st.integers(1, 4).flatmap(
        lambda ranks: st.fixed_dictionaries(
            {"lengths": ints(1, 9, 1), "ranks": st.just(ranks), "rank": st.integers(0, ranks - 1)}
        )
    ),
)
def shard_lengths(lengths: list[int], ranks: int, rank: int) -> Array:
    tensor_of_element = np.repeat(np.arange(len(lengths)), lengths)
    share = tensor_of_element[np.arange(sum(lengths)) // -(-sum(lengths) // ranks) == rank]
    return np.bincount(share, minlength=len(lengths))


@exercise(
    "Only the low 32 bits are kept, and the top one of those counts as minus 2**31.",
    size=st.builds(lambda high, low: high * 2**31 + low, st.integers(0, 5), st.integers(0, 9)),
)
def as_int32(size: int) -> int:
    return int(np.int64(size).astype(np.int32))
