"""Every scene, over inputs with a real model's names and sizes."""

import contextlib
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import phisim as ps
from phisim.course import loss_curve
from phisim.course.drawings import DRAWINGS
from phisim.formats.models import model_shapes
from phisim.views.scenes.ragged import ragged_scene
from tests.course.test_drawings import MISTAKES, drawn
from tests.simt.test_kernels import plain_transpose, tiled_transpose
from tests.snapshots import random_run
from tests.training_jobs import training
from tests.workloads import caught, recorded, snapshot

ALIKE = [f"model.decoder.layers.11.self_attn.{part}_proj.weight" for part in "qkv"]
NAMES = [*ALIKE, "model.decoder.layers.10.self_attn.q_proj.weight", "编码器.注意力.权重"]


def normal(*shape, scale=1.0):
    return (scale * np.random.default_rng(0).standard_normal(shape)).astype("float32")


def attention_step():
    """A few tensors with long names, from their allocation to a pool that runs out."""
    dev = ps.device("sim", capacity=12288, chunk_size=4096)
    with ps.record(observe=True) as trace:
        weights = {name: ps.tensor(normal(6, 7), dev, name) for name in NAMES}
        grads = [ps.tensor(normal(6, 7), dev, f"{name}.grad") for name in NAMES]
        ps.coalesce(grads, rebind=True)
        ps.optim.AdamW(weights, chunk_size=16, max_tensors=3).step(grads)
        grads[2].mutable_data(shape=100)
        caught(lambda: ps.check_memory_continue(grads))
        with contextlib.suppress(ps.ResourceExhausted):
            ps.empty(2500, place=dev, name="model.decoder.embed_tokens.weight")
    return trace


def whole_model():
    """Whisper's names are long, and differ at both ends and in the middle."""
    dev, shapes = ps.device("sim"), model_shapes("whisper-tiny")
    with ps.record() as trace:
        grads = [ps.empty(shape, place=dev, name=f"{name}.grad") for name, shape in shapes.items()]
        ps.coalesce(grads, rebind=True)
        ps.check_memory_continue(grads)
    return trace


def gigabytes_of_segments():
    trace, _ = random_run(0, 2000, ps.CachingPool(capacity=2**31, source=ps.Ledger()))
    with tempfile.TemporaryDirectory() as folder:
        ps.save_snapshot(trace, Path(folder) / "run.pickle")
        return ps.load_snapshot(Path(folder) / "run.pickle")


def transposes():
    dst, src = (ps.tensor(normal(32, 32), "sim", name) for name in ALIKE[:2])
    return [plain_transpose[1, (32, 32)](dst, src), tiled_transpose[1, (32, 32)](dst, src, 32)]


def views():
    step, model, kernels = attention_step(), whole_model(), transposes()
    segments, job = gigabytes_of_segments(), ps.load_snapshot(training(9, leaks=True))
    q, k, v = (ps.tensor(normal(6, 7), "sim", name) for name in ALIKE)
    flat = np.zeros(3 * 768 * 768, "float32")
    slots = dict(zip(ALIKE, flat.reshape(3, 768, 768), strict=True))
    row, square = ps.tensor(normal(8), name=NAMES[-1]), ps.tensor(normal(16, 16), "sim", ALIKE[0])
    lengths = [int(np.prod(shape)) for shape in model_shapes("gpt2").values()]
    transposing = [ps.plan_copy((768, 3072), (1, 768), strategy=s) for s in ("rows", "tiled")]
    return {
        "step": ps.show(step),
        "empty": ps.show(ps.Trace()),
        "packing": ps.show(step, "coalescing", index=0),
        "gap": ps.show(step, "coalescing", index=-1),
        "model": ps.show(model),
        "model changes": ps.show(model, "tensors", index=-40),
        "model packing": ps.show(model, "coalescing", index=-1),
        "6 x 7 walk": ps.show(recorded(lambda: ps.copy(k, q[::-1])), "walk"),
        "16 x 16 walk": ps.show(recorded(lambda: ps.contiguous(square.T)), "walk"),
        "large walk": ps.show(transposing[1]),
        "large walks": ps.show(transposing),
        "small walks": ps.show(
            [ps.plan_copy((6, 7), (1, 6), strategy=s) for s in ("rows", "merged", "tiled")]
        ),
        "16 x 16": ps.show(square),
        "16 x 16 gradient": ps.show(ps.tensor(normal(16, 16, scale=1e-5), name=NAMES[-1])),
        "token ids": ps.show(ps.tensor(np.arange(64).reshape(4, 16) * 797, name="input_ids")),
        "large tensor": ps.show(ps.empty((3072, 768), name=ALIKE[0])[:, ::2]),
        "ragged tensor": ps.show(ps.tensor(normal(9, 4), lod=[[0, 2, 3], [0, 3, 4, 9]])),
        "sharing": ps.show([q, q[2:], k, v.T, row, row[4:]]),
        "flat buffer": ps.show(slots | {ALIKE[1]: np.zeros((768, 768), "float32")}),
        "dispatch": ps.show(ps.explain_dispatch("adam", q, k.T, row)),
        "no kernel": ps.show(caught(lambda: ps.explain_dispatch("abs", ps.empty(1, "float16")))),
        "one kernel": ps.show(kernels[1]),
        "two kernels": ps.show(kernels),
        "two slots": ps.explore.threads(compare="slots").view,
        "gpt2's kernel": ps.show(ps.plan_launches(lengths), "threads"),
        "lost launch": ps.show(ps.audit_launches([*lengths, 0])),
        "gpt2": ps.show(ps.plan_model("gpt2", shards=8)),
        "small shards": ps.show(ps.plan_shards([7, 2, 6, 4], 3, bucket_bytes=36)),
        "16 shards": ps.show(ps.plan_shards(lengths, 16)),
        "100 shards": ps.show(ps.plan_shards(lengths, 100)),
        "loss": loss_curve(11.0 * 0.999 ** np.arange(2000)),
        "snapshot": ps.show(segments),
        "replay": ps.show(segments.replay("paddle", chunk_size=2**28)),
        "training": ps.show(job),
        "breakdown": ps.show(job.breakdown()),
        "differences": ps.show(segments.compare(job)),
        "failure": ps.show(snapshot()),
        "small mismatch": ps.show(caught(lambda: ps.validate(q, normal(6, 7).clip(max=1)))),
        "large mismatch": ps.show(caught(lambda: ps.validate(np.eye(768), np.zeros((768, 768))))),
    }


@cache
def real_scenes():
    """By name. Of a view's scenes, there is one for each tab."""
    scenes = {"LoD": ragged_scene(((0, 2, 5), (0, 3, 4, 9, 12, 14)), 0, 1)}
    for name, view in views().items():
        for number, item in enumerate(view.scenes.items):
            if f"{name}: {item.view}" not in scenes:
                scenes[f"{name}: {item.view}"] = view.scenes[number]
    for name in DRAWINGS:
        _, yours, arguments, _, _ = next(each for each in MISTAKES if each[0] == name)
        scenes[f"wrong {name}"] = drawn(name, yours, *arguments).scene
    return scenes
