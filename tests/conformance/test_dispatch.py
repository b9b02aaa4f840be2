import numpy as np

import phisim as ps
from phisim import dispatch
from phisim.mechanisms import kernel_dispatch
from tests.conformance.outcomes import assert_every_kind_has_a_test, outcome, place_for

RECORDING = "dispatch.json"


def test_no_kind_is_left_out(all_cases):
    assert_every_kind_has_a_test(all_cases, globals())


def build(spec):
    """A real tensor of the recorded kind."""
    place, kind = place_for(spec["place"]), spec["kind"]

    def dense(allocated=spec["allocated"]):
        tensor = ps.DenseTensor(
            "float32" if spec["dtype"] == "undefined" else spec["dtype"], shape=2
        )
        tensor.set_layout(spec["layout"]).use_gpudnn = spec["use_gpudnn"]
        if allocated:
            tensor.mutable_data(place)
        return tensor

    indices = np.zeros(2, "int64")
    return {
        "dense": dense,
        "selected_rows": lambda: ps.SelectedRows([0, 1], dense(), 4),
        "sparse_coo": lambda: ps.SparseCooTensor(indices, dense(), [4]),
        "sparse_csr": lambda: ps.SparseCsrTensor(indices, indices, dense(), [1, 4]),
        "string": lambda: ps.StringTensor(["a"], place if spec["allocated"] else None),
        "tensor_array": lambda: ps.TensorArray([dense(), dense()]),
        "tensor_array_empty": ps.TensorArray,
        "tensor_array_mixed": lambda: ps.TensorArray([dense(), dense(allocated=False)]),
    }[kind]()


def test_place_to_backend(case, tally):
    with dispatch.flags(pinned_memory_as_cpu_backend=case["pinned_memory_as_cpu_backend"]):
        assert dispatch.backend_of(place_for(case["place"])) == case["backend"]
    tally.same()


def test_tensor_backend_set(case, tally):
    tensor = build(case["tensor"])
    assert dispatch.has_allocation(tensor) == case["has_allocation"]
    assert dispatch.backend_bits(tensor) == case["backend_bits"]
    if "parse_backend" in case:
        assert outcome(lambda: dispatch.parse_backend(tensor)) == case["parse_backend"]
    tally.same()


def test_parse_key(case, tally):
    parsed = dispatch.parse_key(*map(build, case["tensors"]))
    assert parsed.key == (case["backend"], case["layout"], case["dtype"])
    assert parsed.backend_bits == case["backend_bits"]
    assert parsed.gpudnn_disabled == case["gpudnn_disabled"]
    assert parsed.hash == case["hash"]
    tensors = [(bits, traits.layout, traits.dtype) for _, traits, bits in parsed.arguments]
    key = case["backend"], case["layout"], case["dtype"]
    assert kernel_dispatch.parse_key(tensors) == (
        key,
        case["backend_bits"],
        case["gpudnn_disabled"],
    )
    tally.same()


def test_key_hash(case, tally):
    assert dispatch.key_hash(case["backend"], case["layout"], case["dtype"]) == case["hash"]
    tally.same()


def test_count_leading_zeros(case, tally):
    assert dispatch.count_leading_zeros(case["value"]) == case["result"]
    tally.same()


def test_parse_dtype_list(case, tally):
    tensors = [ps.empty(1, dtype) for dtype in case["dtypes"]]
    assert outcome(lambda: dispatch.parse_dtype(tensors)) == case["result"]
    tally.same()


def test_select_kernel(case, tally):
    registry = dispatch.Registry("recorded")
    for backend, layout, dtype in case["registered"]:
        ps.register_kernel("op", backend, layout, dtype, registry=registry)(lambda context: None)

    def select():
        key = dict(zip(("backend", "layout", "dtype"), case["key"], strict=True))
        decision = ps.explain_dispatch(
            "op", registry=registry, use_strided=case["use_strided_kernel"], **key
        )
        return {
            "kernel": list(decision.kernel),
            "fell_back_to_cpu": decision.fell_back_to_cpu,
            "is_stride_kernel": decision.is_stride_kernel,
        }

    with dispatch.flags(
        enable_api_kernel_fallback=case["flag_cpu_fallback"],
        use_stride_kernel=case["flag_use_stride_kernel"],
    ):
        assert outcome(select) == case["result"]
    last = kernel_dispatch.select_kernel(
        set(map(tuple, case["registered"])),
        dispatch.KernelKey(*case["key"]),
        case["use_strided_kernel"] and case["flag_use_stride_kernel"],
        case["flag_cpu_fallback"],
    )[-1]
    assert (list(last.key) if last.found else None) == case["result"].get("kernel")
    tally.same()


def test_prepare_input(case, scratch_kernels, tally):
    spec = case["input"]
    values = (np.arange(np.prod(spec["dims"])) % 7).astype(spec["dtype"]).reshape(spec["dims"])
    spread = np.repeat(values, 2, axis=-1)[..., ::2]
    given = ps.wrap(values if spec["contiguous"] else spread).set_layout(spec["layout"])
    received = []

    @ps.register_kernel(
        "op",
        layout="STRIDED" if case["is_stride_kernel"] else "ALL_LAYOUT",
        input_layout=case["kernel_layout"],
        skip_transform=["x"] * case["skip_transform"],
        transform_dtype=case["transform_dtype"],
    )
    def kernel(context, x):
        received.append(x)

    ps.call_kernel("op", given, dtype=case["kernel_dtype"])
    (x,) = received
    found = {
        "dims": list(x.shape),
        "dtype": x.dtype.name,
        "layout": x.layout,
        "contiguous": x.is_contiguous,
    }
    assert found == case["output"]
    assert x.is_shared_buffer_with(given) == case["same_buffer"]
    if x.layout != given.layout:
        values = values.transpose([given.layout.index(letter) for letter in x.layout])
    assert np.array_equal(x.numpy(), values.astype(x.dtype))
    tally.same()
