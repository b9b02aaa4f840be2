"""Lesson 9: dispatch."""

from hypothesis import strategies as st

import phisim as ps
from phisim.course.exercises.base import exercise


@exercise("Backend b is bit b - 1, and the empty set is backend 0.", bits=st.integers(0, 255))
def highest_backend(bits: int) -> int:
    return 32 - ps.dispatch.count_leading_zeros(bits)


_ARGUMENTS = st.tuples(
    st.sampled_from(["cpu", "gpu"]), st.booleans(), st.sampled_from(["float32", "float16", "int32"])
)


@exercise(
    "One GPU tensor that refuses GPUDNN vetoes it; a CPU tensor has no say. The last dtype wins.",
    arguments=st.lists(_ARGUMENTS, min_size=1, max_size=4),
)
def parse_key(arguments: list[tuple[str, bool, str]]) -> tuple[str, str]:
    tensors = []
    for place, use_gpudnn, dtype in arguments:
        tensors.append(ps.empty(1, dtype, "sim" if place == "gpu" else place))
        tensors[-1].use_gpudnn = use_gpudnn
    key = ps.explain_dispatch("concat", *tensors).key
    return key.backend, key.dtype


_KEYS = st.tuples(
    st.sampled_from(["CPU", "GPU", "GPUDNN"]), st.sampled_from(["float32", "float16"])
)


@exercise(
    "The ladder only goes down: GPUDNN, GPU, CPU. The dtype never changes.",
    key=_KEYS,
    registered=st.lists(_KEYS, unique=True),
)
def select_backend(key: tuple[str, str], registered: list[tuple[str, str]]) -> str | None:
    registry = ps.dispatch.Registry("exercise")
    for backend, dtype in registered:
        ps.register_kernel("op", backend, dtypes=[dtype], registry=registry)(lambda context: None)
    try:
        decision = ps.explain_dispatch("op", registry=registry, backend=key[0], dtype=key[1])
    except ps.NotFound:
        return None
    return decision.kernel.backend if decision.kernel else None
