"""A job's strided layouts as arrays, for the CPU's and the GPU's kernels alike."""

from itertools import chain

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array
from phisim.executors import Job
from phisim.plans.geometry import MAX_RANK

# A row of the table of layouts: the rank, and then (size, byte stride) for each axis.
STRIDED_ROW = 1 + 2 * MAX_RANK


def layouts(job: Job) -> tuple[Array, Array]:
    """Each tensor's row in the table of layouts, or 0 if it is flat; and that table.

    The first has a last row that says whether any list is strided at that position.
    """
    list_dtypes = job.program.list_dtypes
    layout_of = np.zeros((len(list_dtypes) + 1, len(job.plan.lengths)), np.int64)
    table = np.zeros((len(job.strided) + 1, STRIDED_ROW), np.int64)
    for row, (list_id, tensor_id, shape, strides) in enumerate(job.strided, 1):
        itemsize = dtypes.named(list_dtypes[list_id]).itemsize
        axes = [(n, stride * itemsize) for n, stride in zip(shape, strides, strict=True)]
        table[row, : 1 + 2 * len(axes)] = len(axes), *chain(*axes)
        layout_of[[list_id, -1], tensor_id] = row
    return layout_of, table
