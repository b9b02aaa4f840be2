"""Strided copy, the allocator and coalescing."""

import math


def row_starts(shape, strides):
    starts = [0]
    for size, stride in zip(shape[:-1], strides[:-1], strict=True):
        starts = [start + i * stride for start in starts for i in range(size)]
    return starts


def run_length(shape, strides):
    run = 1
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if stride != run:
            break
        run *= size
    return run


def copy_box(dst, src, box, src_stride, dst_stride):
    rows, columns = box
    for row in range(rows):
        read, write = row * src_stride, row * dst_stride
        dst[write : write + columns] = src[read : read + columns]


def tile_order(rows, columns, side):
    return [
        (row, column)
        for top in range(0, rows, side)
        for left in range(0, columns, side)
        for row in range(top, min(top + side, rows))
        for column in range(left, min(left + side, columns))
    ]


def round_up(nbytes, alignment):
    return math.ceil(nbytes / alignment) * alignment


def best_fit(holes, size):
    fitting = [(length, address) for address, length in holes if length >= size]
    if not fitting:
        return None
    length, address = min(fitting)
    return address + length - size


def free_block(holes, block):
    merged = []
    for address, size in sorted([*holes, block]):
        if merged and sum(merged[-1]) == address:
            merged[-1] = (merged[-1][0], merged[-1][1] + size)
        else:
            merged.append((address, size))
    return merged


def slot_offsets(lengths, itemsize, alignment):
    offsets = [0]
    for length in lengths[:-1]:
        offsets.append(offsets[-1] + round_up(length * itemsize, alignment))
    return offsets


def first_gap(addresses, sizes, alignment):
    for i in range(1, len(addresses)):
        if addresses[i] != addresses[i - 1] + round_up(sizes[i - 1], alignment):
            return i
    return None
