"""Checkpoints with real headers and no data: the rest of each file is a hole."""

import json
import math


def write_header(path, shapes):
    write_tensors(path, {name: ("BF16", shape, 16) for name, shape in shapes.items()})


def write_tensors(path, tensors):
    """Each is a dtype, a shape and the bits in an element. safetensors checks the offsets."""
    header, end = {}, 0
    for name, (dtype, shape, bits) in tensors.items():
        start, end = end, end + bits * math.prod(shape) // 8
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        stream.truncate(8 + len(text) + end)


def llama_70b(folder):
    """Llama 3's 70B shapes, in 30 shards. Returns the index."""
    width, hidden, keys, vocabulary = 8192, 28672, 1024, 128256
    layer = {
        **{"q": [width, width], "k": [keys, width], "v": [keys, width], "o": [width, width]},
        **{"gate": [hidden, width], "up": [hidden, width], "down": [width, hidden]},
        **{"norm1": [width], "norm2": [width]},
    }
    shapes = {"embed": [vocabulary, width]}
    shapes |= {f"layers.{n}.{name}": shape for n in range(80) for name, shape in layer.items()}
    shapes |= {"norm": [width], "head": [vocabulary, width]}
    weight_map = {
        name: f"model-{k * 30 // len(shapes):05}.safetensors" for k, name in enumerate(shapes)
    }
    for shard in set(weight_map.values()):
        write_header(folder / shard, {n: s for n, s in shapes.items() if weight_map[n] == shard})
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}), encoding="utf-8")
    return index
