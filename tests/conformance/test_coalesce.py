import math

import numpy as np

import phisim as ps
from phisim.mechanisms.check_memory_continue import aligned, first_gap, slot_lengths
from tests.conformance.outcomes import assert_every_kind_has_a_test, outcome, place_for

RECORDING = "coalesce.json"


def test_no_kind_is_left_out(all_cases):
    assert_every_kind_has_a_test(all_cases, globals())


def compare_continuity(views, recorded, tally):
    def check():
        flat = ps.check_memory_continue(views)
        return {"numel": flat.numel, "byte_offset": flat.offset, "holder_size": flat.holder.size}

    end = recorded.get("byte_offset", 0) + recorded.get("numel", 0) * views[0].dtype.itemsize
    if end > recorded.get("holder_size", 0):
        assert outcome(check) == {"error": "InvalidArgument"}
        tally.departed("quirk 14: a flat view may not leave its holder")
    else:
        assert outcome(check) == recorded
        tally.same()


def test_coalesce(case, cpu_target, tally):
    # Paddle's three flags, first match first. Persisting the outputs is coalescing the outputs.
    persists = case["persist_output"] and not (case["copy_data"] or case["set_constant"])
    sets_constant = case["set_constant"] and not case["copy_data"]
    inputs = [
        (np.arange(math.prod(shape)) + (-10000 * (j + 1) if persists else 10000 * j))
        .astype(case["dtype"])
        .reshape(shape)
        for j, shape in enumerate(case["shapes"])
    ]
    result = outcome(
        lambda: ps.coalesce(
            inputs,
            align_size=case["align_size"] if case["use_align"] else 1,
            size_of_dtype=None if case["size_of_dtype"] == -1 else case["size_of_dtype"],
            constant=case["constant"] if sets_constant else None,
        )
    )
    tally.same()
    if "error" in case:
        assert result == {"error": case["error"]}
        return

    fused, views = result
    assert (fused.numel, fused.holder.size) == (case["fused_numel"], case["fused_bytes"])
    assert [view.offset for view in views] == case["byte_offsets"]
    assert [list(view.shape) for view in views] == case["shapes"]
    if "first_and_last_values" in case:
        ends = [view.numpy().ravel()[[0, -1]].tolist() for view in views]
        assert ends == case["first_and_last_values"]
    if "distinct_fused_values" in case:
        assert np.unique(fused.numpy()).tolist() == case["distinct_fused_values"]
    compare_continuity(views, case["check_memory_continue"], tally)


def test_check_memory_continue(case, tally):
    holder = ps.device("cpu").allocate(case["holder_size"])
    views = [
        ps.DenseTensor(dtype).reset_holder(holder).resize(numel).set_offset(offset)
        for numel, offset, dtype in zip(
            case["numels"], case["byte_offsets"], case["dtypes"], strict=True
        )
    ]
    compare_continuity(views, case["result"], tally)
    if len(set(case["dtypes"])) == 1:
        itemsize = views[0].dtype.itemsize
        slots = slot_lengths(case["numels"], itemsize, 4096)
        has_gap = first_gap(case["byte_offsets"], slots, itemsize) is not None
        assert has_gap == ("error" in case["result"])


def test_alignment(case, tally):
    default = ps.Place(place_for(case["place"])).alignment
    alignment = case["align_size"] if case["align_size"] > 0 else default
    assert ps.plan_packing([case["bytes"]], 1, alignment).nbytes == case["result"]
    assert aligned(case["bytes"], alignment) == case["result"]
    tally.same()
