"""Training on several processes, over MPI. See docs/distributed.md.

`comm` is an mpi4py communicator, and all its ranks make the same calls in the same order. Only the
caller imports mpi4py. Read plans/shards.py first, and then buckets.py.
"""

from phisim.distributed.calls import all_reduce, gather_traces
from phisim.distributed.sharded import Sharded

__all__ = ["Sharded", "all_reduce", "gather_traces"]
