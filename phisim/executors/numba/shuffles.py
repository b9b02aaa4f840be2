"""Rearranging elements inside registers, so that memory sees only whole vectors."""

from typing import Any

from numba import types

from phisim.executors.numba.intrinsics import I64, instruction, joined, load, shuffle, store, vector


def _read(builder: Any, start: Any, itemsize: int, lanes: int, stride: int) -> Any:
    """A vector of elements that lie `stride` apart. No read leaves the span that they cover."""
    lowest, span = min(0, (lanes - 1) * stride), (lanes - 1) * abs(stride) + 1
    if span == 1:
        single = load(builder, start, vector(itemsize, 1))
        return shuffle(builder, single, single, [0] * lanes)
    # Whole vectors, the last of them moved back so that it ends where the span does.
    starts = [min(k * lanes, span - lanes) for k in range(abs(stride))]
    parts = [
        load(builder, builder.add(start, I64((lowest + s) * itemsize)), vector(itemsize, lanes))
        for s in starts
    ]
    wanted = [i * stride - lowest for i in range(lanes)]
    picks = [w // lanes * lanes + w - starts[w // lanes] for w in wanted]
    whole = joined(builder, parts)
    return shuffle(builder, whole, whole, picks)


def transpose(itemsize: int, rows: int, columns: int, stride: int, streaming: bool) -> Any:
    """`transpose(dst, row_offsets, src, column_offsets)`, for one small block of a matrix.

    Column c is read as one vector at `src + column_offsets[c]`, and row r is written as one at
    `dst + row_offsets[r]`. Both offsets arguments are the addresses of int64 arrays. In between,
    log2(rows) rounds of interleaving, like perfect shuffles of a deck, turn columns into rows.
    """

    def interleaved(half: int) -> list[int]:
        # There may be more columns than rows. Then each `rows` lanes are a square of their own.
        starts = range(half * rows // 2, columns, rows)
        return [s + k + side for s in starts for k in range(rows // 2) for side in (0, columns)]

    @instruction(types.void, types.int64, types.int64, types.int64, types.int64)
    def build(builder: Any, dst: Any, row_offsets: Any, src: Any, column_offsets: Any) -> None:
        def address(base: Any, offsets: Any, k: int) -> Any:
            return builder.add(base, load(builder, builder.add(offsets, I64(8 * k)), I64))

        if stride < 0:  # Reading forwards and writing the rows in reverse needs no shuffle.
            src = builder.add(src, I64((rows - 1) * stride * itemsize))
        read = [
            _read(builder, address(src, column_offsets, c), itemsize, rows, abs(stride))
            for c in range(columns)
        ]
        vectors = [joined(builder, read[k::rows]) for k in range(rows)]
        for _ in range(rows.bit_length() - 1):
            pairs = zip(vectors[: rows // 2], vectors[rows // 2 :], strict=True)
            vectors = [
                shuffle(builder, a, b, interleaved(half)) for a, b in pairs for half in (0, 1)
            ]
        for r, row in enumerate(reversed(vectors) if stride < 0 else vectors):
            store(builder, address(dst, row_offsets, r), row, streaming)

    return build


def gather(itemsize: int, lanes: int, stride: int, channels: int, streaming: bool) -> Any:
    """`gather(dst, src, channel_step)` writes `lanes` x `channels` adjacent elements.

    Lane i of channel k is read `i * stride` elements and `k * channel_step` bytes past `src`. With
    one channel that is a step, a reversal or a broadcast. With more it interleaves them, as from
    CHW to HWC.
    """

    @instruction(types.void, types.int64, types.int64, types.int64)
    def build(builder: Any, dst: Any, src: Any, channel_step: Any) -> None:
        starts = [builder.add(src, builder.mul(channel_step, I64(k))) for k in range(channels)]
        read = [_read(builder, start, itemsize, lanes, stride) for start in starts]
        whole = joined(builder, read)
        order = [k * lanes + i for i in range(lanes) for k in range(channels)]
        store(builder, dst, shuffle(builder, whole, whole, order), streaming)

    return build
