"""A sharded AdamW step beside PyTorch's on gloo: `mpiexec -n 2 python -m benchmarks.ranks`.

A step starts from each rank's own gradients, and ends with equal, updated parameters on all ranks.
The contenders take turns in the same processes, on one thread each. A turn lasts until the slowest
rank has finished, and each contender gets the median of its turns.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from mpi4py import MPI
from torch.distributed.optim import ZeroRedundancyOptimizer

import phisim as ps
from phisim import distributed
from phisim.bench.optimizers import SMALL, shapes_of

comm = MPI.COMM_WORLD
ROUNDS, BUCKET_ELEMENTS = 21, 25 * 2**20 // 4


def parameters(model):
    torch.manual_seed(0)
    params = [torch.nn.Parameter(torch.randn(shape)) for shape in shapes_of(model).values()]
    torch.manual_seed(1 + comm.rank)
    for param in params:
        param.grad = torch.randn_like(param)
    return params


def phisim_step(params):
    return distributed.Sharded(ps.optim.AdamW, params, comm).step


def pytorch_step(params, lives_in_buckets):
    """The averaging is DistributedDataParallel's, which itself runs only in a backward pass."""
    sizes = [param.numel() for param in params]
    flat = torch.cat([param.grad.ravel() for param in params])
    slots = [slot.view_as(param) for slot, param in zip(flat.split(sizes), params, strict=True)]
    if lives_in_buckets:
        for param, slot in zip(params, slots, strict=True):
            param.grad = slot
    grads = [param.grad for param in params]
    zero = ZeroRedundancyOptimizer(
        params, torch.optim.AdamW, parameters_as_bucket_view=lives_in_buckets, fused=True
    )

    def step():
        if not lives_in_buckets:
            torch._foreach_copy_(slots, grads)
        buckets = flat.split(BUCKET_ELEMENTS)
        for work in [dist.all_reduce(each.div_(comm.size), async_op=True) for each in buckets]:
            work.wait()
        if not lives_in_buckets:
            torch._foreach_copy_(grads, slots)
        zero.step()

    return step


def floor_of(params):
    """What no packing could save: the two transfers, the mean and the update, on flat shards."""
    share = sum(param.numel() for param in params) // comm.size
    flat, arrivals = (torch.ones(comm.size, share).numpy() for _ in range(2))
    mean, mine = torch.ones(share), flat[comm.rank]
    optimizer, other = ps.optim.AdamW([mine]), 1 - comm.rank

    def step():
        comm.Sendrecv(flat[other], other, recvbuf=arrivals[other])
        torch.lerp(*map(torch.from_numpy, (arrivals[comm.rank], arrivals[other])), 0.5, out=mean)
        optimizer.step([mean])
        comm.Allgather(MPI.IN_PLACE, flat)

    return step


def compare(model):
    mine, separate, in_buckets = (parameters(model) for _ in range(3))
    steps = {
        "phisim": phisim_step(mine),
        "PyTorch": pytorch_step(separate, False),
        "PyTorch, living in buckets": pytorch_step(in_buckets, True),
        "the floor": floor_of(mine),
    }
    turns = {who: [] for who in steps}
    for _ in range(1 + ROUNDS):
        for who, step in steps.items():
            comm.Barrier()
            start = time.perf_counter()
            step()
            turns[who].append(comm.allreduce(time.perf_counter() - start, MPI.MAX))
    for theirs in separate, in_buckets:
        torch.testing.assert_close(mine, theirs)

    seconds = {who: statistics.median(times[1:]) for who, times in turns.items()}
    for who, taken in seconds.items() if comm.rank == 0 else ():
        print(f"{model:20} {who:27} {taken * 1000:7.1f} ms {taken / seconds['phisim']:6.2f}x")


def main():
    assert comm.size == 2, "this benchmark is for two ranks"
    torch.set_num_threads(1)
    ps.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # The ranks are on one machine.
    with tempfile.TemporaryDirectory() as folder:
        meeting = comm.bcast(Path(folder, "meeting").as_uri())
        dist.init_process_group("gloo", meeting, rank=comm.rank, world_size=comm.size)
        for model in "resnet50", "all-MiniLM-L6-v2", SMALL:
            compare(model)
        dist.destroy_process_group()
        comm.Barrier()


if __name__ == "__main__":
    main()
