"""Every small change to a solution fails its check, unless it is listed here as still right."""

import math

import pytest

from phisim.course import check
from phisim.course.checking import search
from phisim.course.exercises import EXERCISES
from tests.course.mutants import mutants
from tests.course.solutions import define, source_of
from tests.sampling import every_fourth

EQUAL_LENGTHS = "The zipped lists always have one length."
COMMUTES = "The order of the two makes no difference."
IMPLICIT_NONE = "A function that ends returns None."

# For each exercise: a part of the changed line, and why no allowed input can tell the difference.
EQUIVALENT = {
    "whole_norms": {"strict=False": EQUAL_LENGTHS},
    "bucket_lengths": {"pairwise([-1,": "No stretch starts before element 0."},
    "holder_sizes": {
        "return accumulate(": "An iterator is as right as a list.",
        "return sorted(": "A running maximum is sorted already.",
    },
    "versions_after": {"counters[name][-1] += 1": "The list has one item."},
    "holders_after": {
        "nbytes, holder = ({}, {})": COMMUTES,
        "for name in nbytes}": "A tensor's first step puts it in both dicts.",
    },
    "address_of": {"strict=False": EQUAL_LENGTHS, "for stride, i in": COMMUTES},
    "slice_view": {"= (shape, list(strides))": "The shape is not read after it is changed."},
    "reshape_strides": {
        "strict=False": EQUAL_LENGTHS,
        "if length <= 1:": "No length is 0.",
        "if left != length:": "`left` is a positive multiple of `length` here.",
        "[left / length,": "The division is exact, and the quotient is never returned.",
    },
    "row_starts": {"strict=False": EQUAL_LENGTHS},
    "run_length": {"strict=False": EQUAL_LENGTHS},
    "strided_walk": {
        "if len(src_strides) <=": EQUAL_LENGTHS,
        "if len(dst_strides) <=": EQUAL_LENGTHS,
    },
    "merge_axes": {"strict=False": EQUAL_LENGTHS, "if length <= 1:": "No length is 0."},
    "best_fit": {"address, length = min(fitting)": "Only their sum is used."},
    "free_block": {
        "sorted([block, *holes])": "They are sorted next.",
        "sum(merged[-1]) >= address": "Nothing overlaps, so no end is past the next start.",
    },
    "run_pool": {
        "if room != size:": "The hole fits, so `room` is never less.",
        "if room >= size:": "A hole of 0 bytes fits nothing, and adds nothing to a neighbour.",
        "if room > size: -> if True:": "The same hole of 0 bytes.",
    },
    "first_gap": {"return None -> pass": IMPLICIT_NONE, "range(1, len(sizes))": EQUAL_LENGTHS},
    "decode_block": {"if slot <= 0:": "No slot is negative."},
    "launch_sizes": {"len(tables[-1]) != max_chunks": "A table never has more."},
    "fill_tables": {"if tensor <= first": "No tensor in a table comes before its first."},
    "pack_table": {
        "bytes(len(packed) % width)": "The remainder is 0 or half the width, so it is the padding.",
    },
    "clip_factor": {"total >= max_norm": "When they are equal, their quotient is 1 too."},
    "select_backend": {"return None -> pass": IMPLICIT_NONE},
    "parse_key": {"place >= 'gpu'": 'The only other place, "cpu", sorts before it.'},
    "parse_call": {
        "backend = parse_key(tensors)[0] if allocated": "parse_key counts only the GPU's votes.",
    },
    "apply_overrides": {
        "in backends if each), 0)": "Like None, 0 matches no case.",
        "in dtypes if each), 0)": "Like None, 0 matches no case.",
        "*others, dtype =": "The dtype is returned only if it is the only one.",
    },
    "as_int32": {"(size - 2 ** 31) % 2 ** 32": "The two sums differ by 2**32."},
    "lost_blocks": {
        "slots >= max_tensors": "The inputs never need more slots than there are.",
        "number >= len(lengths)": "No tensor comes after the last.",
        "blocks >= max_chunks": "The count is reset when it gets there.",
    },
    "segment_size": {
        "if nbytes <= MIB:": "A MiB is a multiple of 512, so rounding never crosses it.",
        "math.ceil(nbytes / (2 * MIB))": "2 MiB is a multiple of 512, so one rounding does both.",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", every_fourth(EXERCISES))
def test_only_equivalent_mutants_pass(name, monkeypatch):
    monkeypatch.setattr(search, "SECONDS_FOR_A_GROUP", math.inf)
    monkeypatch.setattr(search, "MOST_STEPS", 50_000)  # Many mutants never end.
    changes = mutants(source_of(name))
    survivors = [line for line, source in changes if check(define(name, source))]

    assert changes
    for excused in EQUIVALENT.get(name, {}):
        matching = [line for line in survivors if excused in line]
        assert len(matching) == 1, f"{excused!r} must excuse one survivor, not {matching}"
        survivors.remove(matching[0])
    assert survivors == []


def test_every_excuse_is_for_an_exercise():
    assert EQUIVALENT.keys() <= EXERCISES.keys()
