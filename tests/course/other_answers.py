"""A right answer to each exercise that is written unlike its solution. Some are slow on purpose."""

import itertools
import math
import struct

import numpy as np


def bytes_needed(dims, size):
    return size * np.prod(dims)  # A float, for no dims.


def reallocates(holder_size, offset, nbytes, same_place):
    return np.logical_not(same_place and nbytes <= holder_size - offset)


def holder_sizes(requests):
    for i in range(len(requests)):
        yield max(requests[: i + 1])


def versions_after(steps):
    counter_of, writes = {}, []
    for action, name, *other in steps:
        if action == "write":
            writes.append(counter_of[name])
        elif action != "share_data":
            counter_of[name] = counter_of[other[0]] if other else name
    return {name: writes.count(counter_of[name]) for name in sorted(counter_of, reverse=True)}


def holders_after(steps):
    tensors, sizes = {}, {None: 0}
    for action, name, argument in steps:
        holder, nbytes = tensors.get(name, (None, 0))
        if action == "need":
            if argument > sizes[holder]:
                holder = len(sizes) - 1
                sizes[holder] = argument
            tensors[name] = holder, argument
        else:
            holder, other_nbytes = tensors[argument]
            tensors[name] = holder, other_nbytes if action == "share" else nbytes
            if action == "move":
                tensors[argument] = None, other_nbytes
    return tensors


def row_major_strides(shape):
    return [np.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def address_of(index, strides, itemsize, offset):
    return offset + itemsize * np.dot(index, strides)


def chunk_lengths(length, chunks):
    size = 1
    while size * chunks < length:
        size += 1
    return [size] * (length // size) + [length % size] * (length % size > 0)


def overlaps(a, b):
    return any(a[0] + i * a[1] == b[0] + j * b[1] for i in range(a[2]) for j in range(b[2]))


def slice_view(shape, strides, offset, itemsize, axis, cut):
    start, stop, step = slice(*cut).indices(shape[axis])
    offset += start * strides[axis] * itemsize
    shape[axis], strides[axis] = math.ceil((stop - start) / step), strides[axis] * step
    return shape, strides, offset


def reshape_strides(shape, strides, new_shape):
    positions = np.tensordot(strides, np.indices(shape), 1).reshape(new_shape)
    steps = [np.unique(np.diff(positions, axis=axis)) for axis in range(len(new_shape))]
    return np.concatenate(steps) if all(len(each) == 1 for each in steps) else None


def offsets_of(lengths):
    return np.cumsum([0, *lengths])


def sequence_sums(values, offsets):
    return [np.sum(values[offsets[i] : offsets[i + 1]]) for i in range(len(offsets) - 1)]


def group_rows(lod, group):
    return [lod[1][sequence] for sequence in lod[0][group : group + 2]]


def slice_lod(lod, begin, end):
    if not lod:
        return []
    kept = np.array(lod[0][begin : end + 1])
    return [kept - kept[0], *slice_lod(lod[1:], kept[0], kept[-1])]


def copy_box(dst, src, box, src_stride, dst_stride):
    row, column = np.indices(box)
    dst[row * dst_stride + column] = src[row * src_stride + column]
    return dst


def row_starts(shape, strides):
    return [np.dot(index, strides[:-1]) for index in itertools.product(*map(range, shape[:-1]))]


def run_length(shape, strides):
    if not shape or strides[-1] != 1:
        return 1
    outer = [stride / shape[-1] for stride in strides[:-1]]
    return shape[-1] * run_length(shape[:-1], outer)


def tile_order(rows, columns, side):
    return sorted(np.ndindex(rows, columns), key=lambda at: (at[0] // side, at[1] // side))


def strided_walk(shape, src_strides, dst_strides, src=0, dst=0):
    if len(shape) < 2:
        yield src, dst, shape[0] if shape else 1
        return
    for _ in range(shape[0]):
        yield from strided_walk(shape[1:], src_strides[1:], dst_strides[1:], src, dst)
        src, dst = src + src_strides[0], dst + dst_strides[0]


def merge_axes(shape, src_strides, dst_strides):
    axes = [axis for axis in zip(shape, src_strides, dst_strides, strict=True) if axis[0] > 1]
    for i in reversed(range(1, len(axes))):
        (outer, *steps), (inner, src, dst) = axes[i - 1 : i + 1]
        if steps == [inner * src, inner * dst]:
            axes[i - 1 : i + 1] = [(outer * inner, src, dst)]
    return axes


def round_up(nbytes, alignment):
    return max(range(0, nbytes + alignment, alignment))


def best_fit(holes, size):
    holes.sort(key=lambda hole: hole[1])
    return next((sum(hole) - size for hole in holes if hole[1] >= size), None)


def free_block(holes, block):
    holes.append(block)
    starts, ends = {address for address, _ in holes}, {sum(hole) for hole in holes}
    pairs = zip(sorted(starts - ends), sorted(ends - starts), strict=True)
    return [(start, end - start) for start, end in pairs]


def run_pool(steps, chunk_size):
    """It keeps no holes, and finds them between the live blocks."""
    sizes, live = [], {}
    for _, name, *wanted in steps:
        if not wanted:
            del live[name]
            continue
        fitting = []
        for chunk, size in enumerate(sizes):
            edges = [0, size, *(e for c, *ends in live.values() if c == chunk for e in ends)]
            edges.sort()
            holes = zip(edges[::2], edges[1::2], strict=True)
            fitting += [(end - low, chunk, end) for low, end in holes if end - low >= wanted[0]]
        if not fitting:
            sizes.append(max(wanted[0], chunk_size))
        _, chunk, end = min(fitting, default=(0, len(sizes) - 1, sizes[-1]))
        live[name] = chunk, end - wanted[0], end
        yield live[name][:2]


def slot_offsets(lengths, itemsize, alignment):
    slots = np.ceil(np.array(lengths) * itemsize / alignment) * alignment
    return np.cumsum(slots) - slots


def first_gap(addresses, sizes, alignment):
    for i, (before, address) in enumerate(itertools.pairwise(addresses)):
        if address != -(-(before + sizes[i]) // alignment) * alignment:
            return i + 1


def fill_buckets(tensors, alignment, capacity):
    """One dtype at a time. A bucket is known by the tensor that started it."""
    places = {}
    for dtype in dict(tensors):
        starter, end = None, math.inf
        for i in reversed([i for i, tensor in enumerate(tensors) if tensor[0] == dtype]):
            slot = tensors[i][1] + -tensors[i][1] % alignment
            if end + slot > capacity:
                starter, end = i, 0
            places[i], end = (starter, end), end + slot
    starters = sorted({starter for starter, _ in places.values()}, reverse=True)
    return [(starters.index(places[i][0]), places[i][1]) for i in sorted(places)]


def list_blocks(lengths, chunk_size):
    for tensor, length in enumerate(lengths):
        for start in range(0, length, chunk_size):
            yield tensor, start // chunk_size


def block_range(offsets, tensor_id, chunk_id, chunk_size):
    elements = range(*offsets[tensor_id : tensor_id + 2])[chunk_id * chunk_size :][:chunk_size]
    return elements.start, elements.stop - elements.start


def decode_block(table, block, chunk_size):
    slot = table["tensor_ids"][block]
    chunk = table["tensor_ids"][:block].count(slot) + (0 if slot else table["start_chunk_id"])
    start = table["offsets"][slot] + chunk * chunk_size
    end = min(start + chunk_size, table["offsets"][slot + 1])
    return slot + table["start_tensor_id"], chunk, start, end - start


def launch_sizes(lengths, chunk_size, max_tensors, max_chunks):
    return [
        len(table["chunk_ids"])
        for table in fill_tables(lengths, chunk_size, max_tensors, max_chunks)
    ]


def fill_tables(lengths, chunk_size, max_tensors, max_chunks):
    tables, slots, chunks = [], [], []
    for tensor, chunk in list_blocks(lengths, chunk_size):
        is_new = not tables or len(slots) == max_chunks
        if is_new or tensor - tables[-1]["start_tensor_id"] == max_tensors:
            slots, chunks = [], []
            lists = {"tensor_ids": slots, "chunk_ids": chunks}
            tables.append({"start_tensor_id": tensor, "start_chunk_id": chunk, **lists})
        first = tables[-1]["start_tensor_id"]
        chunks.append(slots.count(tensor - first))
        slots.append(tensor - first)
        tables[-1]["offsets"] = [sum(lengths[:i]) for i in range(first, tensor + 2)]
    return tables


def pack_table(table, max_tensors, max_chunks):
    counts = {"offsets": max_tensors + 1, "tensor_ids": max_chunks, "chunk_ids": max_chunks}
    numbers = [x for field, n in counts.items() for x in (table[field] + [0] * n)[:n]]
    layout = f"@{max_tensors + 1}i{max_chunks}B{max_chunks}H2i"
    return bytearray(
        struct.pack(layout, *numbers, table["start_tensor_id"], table["start_chunk_id"])
    )


def clip_factor(norms, max_norm):
    return np.minimum(1, np.float32(max_norm) / np.linalg.norm(np.float32(norms)))


def signum(w, g, v, *, lr, beta):
    v = v + (1 - beta) * (g - v)
    w = w - np.where(v > 0, lr, np.where(v < 0, -lr, 0.0))
    return {"v": v, "w": w}


def adamw(w, g, m, v, *, lr, beta1, beta2, eps, decay, step):
    m, v = m + (1 - beta1) * (g - m), v + (1 - beta2) * (g**2 - v)
    root = math.sqrt(1 - beta2**step)
    w = w * (1 - lr * decay) - lr * root / (1 - beta1**step) * m / (v**0.5 + eps * root)
    return {"w": w, "m": m, "v": v}


def highest_backend(bits):
    return int(math.log2(bits)) + 1 if bits else 0


def select_backend(key, registered):
    # By luck, the names sort as the ladder does.
    return max((b for b, dtype in registered if dtype == key[1] and b <= key[0]), default=None)


def parse_key(arguments):
    return parse_call(arguments)


def parse_call(arguments):
    bits, mask, dtype = 0, 0b1111, "undefined"
    for argument in arguments:
        for tensor in argument[:1] if type(argument) is list else [argument]:
            if type(tensor) is tuple:
                place, use_gpudnn, dtype = tensor
                bits |= {None: 0, "cpu": 0b1, "gpu": 0b1100}[place]
                mask &= 0b0111 if place == "gpu" and not use_gpudnn else 0b1111
    return ["UNDEFINED", "CPU", None, "GPU", "GPUDNN"][(bits & mask).bit_length()], dtype


def apply_overrides(key, backends, dtypes):
    backend, dtype = key
    for each in reversed(backends):
        if each is not None:
            backend = each.upper() if type(each) is str else parse_call([each])[0]
    for each in reversed(dtypes):
        if type(each) is list and len({tensor[2] for tensor in each}) > 1:
            dtype = None
        elif each:
            dtype = each if type(each) is str else parse_call([each])[1]
    is_unallocated = backend == "UNDEFINED" and any(backends)
    return "error" if is_unallocated or dtype is None else (backend, dtype)


def as_int32(size):
    while size >= 2**31:
        size -= 2**32
    return size


def shard_lengths(lengths, ranks, rank):
    owners = [tensor for tensor, length in enumerate(lengths) for _ in range(length)]
    share = -(-len(owners) // ranks)
    return [owners[rank * share :][:share].count(tensor) for tensor in range(len(lengths))]


def lost_blocks(lengths, chunk_size, max_tensors, max_chunks):
    table, first = [], 0
    for tensor, chunk in list_blocks(lengths, chunk_size):
        table.append(tensor)
        is_done = (chunk + 1) * chunk_size >= lengths[tensor]
        is_last = tensor in (first + max_tensors - 1, len(lengths) - 1)
        if len(table) == max_chunks or (is_done and is_last):
            table, first = [], tensor + is_done
    return len(table)


def pinned_bytes(segments):
    free = sum(size - sum(blocks) for size, blocks in segments)
    return free - sum(size for size, blocks in segments if blocks == [])


def segment_size(nbytes):
    if nbytes <= 10 * 2**20 - 512:
        return 2**21 if nbytes <= 2**20 else 20 * 2**20
    return next(size for size in itertools.count(0, 2**21) if size >= nbytes)


def largest_request(segments, capacity):
    maps = []
    for size, blocks in segments:
        cells = [" "] * size
        for offset, length in blocks:
            cells[offset : offset + length] = "#" * length
        maps += ["".join(cells)] * bool(blocks)
    return max(capacity - len("".join(maps)), *map(len, "#".join(maps).split("#")))


def sent_bytes(lengths, itemsize, ranks):
    padded = sum(lengths) + -sum(lengths) % ranks
    return (padded - padded // ranks) * itemsize * 2


def whole_norms(by_rank):
    return np.sqrt(np.square(np.array(by_rank, float)).sum(axis=0))


def bucket_lengths(lengths, ranks, width, bucket):
    share = -(-sum(lengths) // ranks)
    columns = range(share)[bucket * width :][:width]
    elements = [rank * share + column for rank in range(ranks) for column in columns]
    owners = np.searchsorted(np.cumsum(lengths), elements, side="right").tolist()
    return [owners.count(i) for i in range(len(lengths))]
