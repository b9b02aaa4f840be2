"""The GPU back end. It runs the same plans as the others, with the .cu files here."""

from contextlib import ExitStack

from phisim.backends.base import Addresses, Job, Outcome
from phisim.backends.cuda import applying, copying
from phisim.memory.device import current_gpu_queue
from phisim.plans.walk import Walk


class Cuda:
    """For one call: from memory on `src_place` to memory on `dst_place`, one of them a GPU."""

    name = "cuda"

    def __init__(self, dst_place: str, src_place: str, on_host: copying.HostCopy) -> None:
        self.is_one_card = dst_place == src_place
        self.dst_queue, self.src_queue = current_gpu_queue(dst_place), current_gpu_queue(src_place)
        self.on_host = on_host

    def copy(self, walks: tuple[Walk, ...], dst: int, sources: Addresses) -> None:
        with ExitStack() as stack:
            for queue in dict.fromkeys(filter(None, (self.dst_queue, self.src_queue))):
                stack.enter_context(queue.in_order())
            if self.dst_queue and self.src_queue and not self.is_one_card:
                self.dst_queue.synchronize()  # The copy goes on the other card's stream.
            for walk, src in zip(walks, map(int, sources), strict=True):
                if walk.nbytes and self.dst_queue and self.is_one_card:
                    copying.on_one_card(self.dst_queue, walk, dst, src)
                elif walk.nbytes:
                    copying.across(self.dst_queue, self.src_queue, self.on_host, walk, dst, src)

    def apply(self, job: Job) -> Outcome:
        assert self.dst_queue is not None
        with self.dst_queue.in_order():
            return applying.apply(self.dst_queue, job)
