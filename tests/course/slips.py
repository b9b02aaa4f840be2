"""For each exercise: (what the solution says, what a student might write instead)."""

SLIPS = {
    "sent_bytes": [("(ranks - 1)", "ranks"), ("math.ceil", "math.floor"), ("2 * ", "")],
    "whole_norms": [
        ("math.hypot(*norms)", "sum(norms)"),
        ("zip(*by_rank, strict=True)", "by_rank"),
    ],
    "bucket_lengths": [
        ("min((bucket + 1) * width, share)", "(bucket + 1) * width"),
        ("range(ranks)", "range(1)"),
        ("math.ceil", "math.floor"),
    ],
    "bytes_needed": [
        ("math.prod(shape)", "sum(shape)"),
        ("* itemsize", "* itemsize if shape else 0"),
    ],
    "reallocates": [("offset + nbytes", "nbytes"), (">", ">="), ("not same_place or", "")],
    "holder_sizes": [("accumulate(requests, max)", "requests"), (", max", "")],
    "row_major_strides": [("axis + 1 :", ":axis"), ("axis + 1 :", "axis + 1 : axis + 2")],
    "address_of": [("offset + elements", "(offset + elements)"), ("i * stride", "i * abs(stride)")],
    "chunk_lengths": [("math.ceil", "math.floor"), ("min(size, length - start)", "size")],
    "overlaps": [
        ("i * stride", "i"),
        ("range(length)", "range(length + 1)"),
        ("i * stride", "i * abs(stride)"),
        (
            "{start + i * stride for i in range(length)}",
            "set(range(start, start + length * stride, stride))",
        ),
        ("range(length)}", "range(length)} | {start}"),
    ],
    "offsets_of": [
        ("0, ", ""),
        ("accumulate(lengths)", "lengths"),
        ("*accumulate(lengths)", "*accumulate(lengths[:-1]), sum(lengths[:-1]) + lengths[-1]"),
    ],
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
        (
            "start + i * stride for start in starts for i in range(size)",
            "start + i for start in starts for i in range(0, size * stride, stride)",
        ),
        ("i * stride", "i * abs(stride)"),
        ("return starts", "return sorted(starts)"),
    ],
    "run_length": [
        ("break", "continue"),
        ("stride != run", "stride != 1"),
        ("stride != run", "run > 1 and stride != run"),
        ("stride != run", "abs(stride) != run"),
    ],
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
        ("math.ceil(nbytes / alignment) * alignment", "(nbytes + alignment - 1) & -alignment"),
        ("math.ceil(nbytes / alignment)", "max(1, math.ceil(nbytes / alignment))"),
    ],
    "best_fit": [
        ("min(fitting)", "fitting[0]"),
        (">=", ">"),
        (" + length - size", ""),
        ("if length >= size", "if address and length >= size"),
        ("return address + length - size", "return address + length - size or None"),
        ("if length >= size", "if size <= length < 10**9"),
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
    "signum": [
        ("np.sign(average)", "np.sign(v)"),
        ("(1 - beta) * g", "g"),
        ("np.sign(average)", "np.where(average > 0, 1, -1)"),
        ("np.sign(average)", "np.array([np.sign(each) for each in average])"),
    ],
    "clip_factor": [
        ("math.hypot(*norms)", "sum(norms)"),
        ("total > max_norm", "total"),
        ("max_norm / total if", "max_norm / (total + 1e-6) if"),
        ("max_norm / total if total > max_norm else 1.0", "min(1, max_norm / total)"),
    ],
    "highest_backend": [
        ("bit_length()", "bit_length() - 1"),
        ("bit_length", "bit_count"),
        ("bits.bit_length()", "(bits & 255).bit_length()"),
    ],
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
        ("(size + 2**31) % 2**32 - 2**31", "size % 2**32 - 2**32 * (size % 2**32 > 2_000_000_000)"),
        ("(size + 2**31) % 2**32 - 2**31", "size % 2**32 - 2**32 * (size % 2**32 > 2**31)"),
        ("(size + 2**31)", "(float(size) + 2**31)"),
    ],
    "versions_after": [
        ('"index" | "share_counter"', '"index" | "share_counter" | "share_data"'),
        ("= counters[other]", "= list(counters[other])"),
    ],
    "holders_after": [
        ("sizes[holder[name]] < needed", "sizes[holder[name]] != needed"),
        ("holder.get(name) is None", "not holder.get(name)"),
        ("holder[other], None", "holder[other], holder[name]"),
        ('"share", name', '"share" | "reset", name'),
    ],
    "slice_view": [
        ("picked[0]", "(start or 0)"),
        ("len(picked)", "(picked.stop - picked.start) // step"),
        (" * itemsize", ""),
    ],
    "reshape_strides": [
        ("length == 1", "False"),
        ("stride == math.prod(lines[-1])", "abs(stride) == abs(math.prod(lines[-1]))"),
        ("left % length", "left != length"),
    ],
    "slice_lod": [("offset - level[begin]", "offset"), ("level[begin], level[end]", "begin, end")],
    "strided_walk": [
        ("math.prod(shape)", "shape[0]"),
        ("dst + i * dst_strides[0]", "dst + i * math.prod(shape[1:])"),
    ],
    "merge_axes": [
        ("merged[-1][1:] == (length * src, length * dst)", "merged[-1][1] == length * src"),
        ("length == 1", "length == 1 and not merged"),
    ],
    "run_pool": [
        ("free_block(chunks[chunk], block)", "[*chunks[chunk], block]"),
        ("for holes in chunks)", "for holes in chunks[-1:])"),
        ("max(size, chunk_size)", "size + chunk_size"),
    ],
    "fill_buckets": [
        ("+ slot > capacity", "+ nbytes > capacity"),
        ("dtype not in newest", "newest.get(dtype) != len(used) - 1"),
        ("places[::-1]", "places"),
    ],
    "decode_block": [("slot == 0", "block == 0"), ("slot == 0", "True")],
    "fill_tables": [
        ("chunk - done if tensor == first else chunk", "chunk"),
        (
            "offsets[first : last + 2]",
            "[each - offsets[first] for each in offsets[first : last + 2]]",
        ),
    ],
    "pack_table": [
        ("bytes(-len(packed) % width)", 'b""'),
        ('"little")', '"little", signed=True)'),
        ('"little"', '"big"'),
    ],
    "adamw": [
        ("np.sqrt(v / (1 - beta2**step)) + eps", "np.sqrt(v / (1 - beta2**step) + eps)"),
        ("w - lr * decay * w - lr * direction", "(w - lr * direction) * (1 - lr * decay)"),
        ("np.sqrt(v / (1 - beta2**step))", "np.array(list(map(math.sqrt, v / (1 - beta2**step))))"),
    ],
    "parse_call": [
        ("parse_key(tensors)[1] if tensors", "parse_key(allocated)[1] if allocated"),
        ("each[0] if", "each[-1] if"),
    ],
    "apply_overrides": [
        ("place.upper()", '"GPUDNN" if place == "gpu" else "CPU"'),
        ("if others", "if False"),
    ],
    "lost_blocks": [("slots += 1", "slots += length > 0"), ("0 if is_finished else 1", "0")],
    "largest_request": [("sorted(blocks)", "blocks"), ("in segments if blocks)", "in segments)")],
}
