"""Multi-tensor apply, optimizers, dispatch and the incident lab."""

import math

import numpy as np


def list_blocks(lengths, chunk_size):
    return [
        (tensor_id, chunk_id)
        for tensor_id, length in enumerate(lengths)
        for chunk_id in range(math.ceil(length / chunk_size))
    ]


def block_range(offsets, tensor_id, chunk_id, chunk_size):
    start = offsets[tensor_id] + chunk_id * chunk_size
    return start, min(chunk_size, offsets[tensor_id + 1] - start)


def launch_sizes(lengths, chunk_size, max_tensors, max_chunks):
    tables = []  # Each lists the tensor of every block in it.
    for tensor_id, _ in list_blocks(lengths, chunk_size):
        if tables and len(tables[-1]) < max_chunks and len({*tables[-1], tensor_id}) <= max_tensors:
            tables[-1].append(tensor_id)
        else:
            tables.append([tensor_id])
    return [len(table) for table in tables]


def signum(w, g, v, *, lr, beta):
    average = beta * v + (1 - beta) * g
    return {"w": w - lr * np.sign(average), "v": average}


def clip_factor(norms, max_norm):
    total = math.hypot(*norms)
    return max_norm / total if total > max_norm else 1.0


def highest_backend(bits):
    return bits.bit_length()


def parse_key(arguments):
    votes = [use_gpudnn for place, use_gpudnn, _ in arguments if place == "gpu"]
    backend = "CPU" if not votes else "GPUDNN" if all(votes) else "GPU"
    return backend, arguments[-1][2]


def select_backend(key, registered):
    backend, dtype = key
    ladder = ["GPUDNN", "GPU", "CPU"]
    for rung in ladder[ladder.index(backend) :]:
        if (rung, dtype) in registered:
            return rung
    return None


def shard_lengths(lengths, ranks, rank):
    share = math.ceil(sum(lengths) / ranks)
    low, high = rank * share, (rank + 1) * share
    result, start = [], 0
    for length in lengths:
        result.append(max(0, min(start + length, high) - max(start, low)))
        start += length
    return result


def as_int32(size):
    return (size + 2**31) % 2**32 - 2**31
