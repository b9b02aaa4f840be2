"""ps.load_snapshot, and what can be asked of the result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from phisim._support import collector, words
from phisim._support.arguments import byte_count, integer, one_of
from phisim._support.display import Displayable
from phisim.analysis import replay
from phisim.analysis.report import MemoryReport
from phisim.analysis.usage import peaks_of
from phisim.analysis.what_if import Replay
from phisim.errors import NotFound
from phisim.formats.snapshot import events, fields
from phisim.trace.events import Event
from phisim.trace.trace import Trace


@dataclass(eq=False, repr=False)
class Recording:
    """One device's part of a snapshot."""

    device: int
    events: list[Event]
    notes: list[str]
    inferred: int  # Blocks from before the recording whose size comes from later addresses.
    doubts: list[str]  # Why a replay under PyTorch's policy may differ from the real run.

    def __post_init__(self) -> None:
        self.peaks = peaks_of(self.events)

    @cached_property
    def report(self) -> MemoryReport:
        return MemoryReport.of(self.device, self.events, self.peaks, self.notes)

    @property
    def own_settings(self) -> replay.Settings:
        return replay.Settings("pytorch", None, self.peaks.capacity)

    @cached_property
    def baseline(self) -> replay.Outcome:
        return self.run(self.own_settings)

    def run(self, settings: replay.Settings) -> replay.Outcome:
        pool_events = self.events
        if settings != self.own_settings and settings.capacity is not None:
            pool_events = replay.without_forced_releases(pool_events)
        with collector.paused():
            return replay.run(pool_events, settings)


class Snapshot(Displayable):
    """A PyTorch memory snapshot. See `ps.load_snapshot`.

    Where a method takes a `device`, the default is `snapshot.device`: the one that ran out of
    memory, or else the one with the highest peak.

    >>> with ps.record() as trace:
    ...     block = ps.CachingPool().allocate(1000)
    >>> ps.save_snapshot(trace, "memory.pickle")
    >>> snapshot = ps.load_snapshot("memory.pickle")
    >>> snapshot.trace(), snapshot.report().at_peak.rounding, snapshot.replay(capacity="1MiB").fits
    (<Trace: 1 allocation, 0 copies, 0 launches, 0 dispatches>, 24, False)
    """

    def __init__(self, recordings: list[Recording]) -> None:
        self._recordings = {recording.device: recording for recording in recordings}
        self.devices = list(self._recordings)
        self.device = max(
            recordings, key=lambda r: (bool(r.peaks.failures), r.peaks.reserved)
        ).device

    def _recording(self, device: int | None) -> Recording:
        number = self.device if device is None else integer(device, "device")
        if number not in self._recordings:
            held = words.listing([f"cuda:{each}" for each in self.devices], most=8)
            raise NotFound(f"This snapshot has nothing for device {number}. It holds {held}.")
        return self._recordings[number]

    def trace(self, device: int | None = None) -> Trace:
        """What the allocator did, as a phisim trace. Each block is named after its line of code."""
        return Trace(list(self._recording(device).events), "memory")

    def report(self, device: int | None = None) -> MemoryReport:
        """The peak, the waste, any failure, and the lines of code behind each."""
        return self._recording(device).report

    def replay(
        self,
        policy: str = "pytorch",
        *,
        chunk_size: int | str | None = None,
        capacity: int | str | None = None,
        device: int | None = None,
    ) -> Replay:
        """Simulate the same requests under the "pytorch" or the "paddle" policy.

        Sizes are bytes, or text such as "16GiB". By default the capacity is what the device had
        when it ran out, and unlimited if it never did.
        """
        recording = self._recording(device)
        settings = replay.Settings(
            one_of(policy, "policy", replay.POLICIES),
            None if chunk_size is None else byte_count(chunk_size, "chunk_size"),
            recording.peaks.capacity if capacity is None else byte_count(capacity, "capacity"),
        )
        is_what_if = settings != recording.own_settings
        return Replay(
            recording, settings, recording.run(settings) if is_what_if else recording.baseline
        )

    def __repr__(self) -> str:
        peaks = self._recording(None).peaks
        others = f" and {words.count(len(self.devices) - 1, 'more device')}" * (
            len(self.devices) > 1
        )
        return (
            f"<Snapshot of cuda:{self.device}{others}:"
            f" {words.count(peaks.allocations, 'allocation')}, at most"
            f" {words.size(peaks.allocated)} allocated of {words.size(peaks.reserved)}"
            f" reserved{', out of memory' * bool(peaks.failures)}>"
        )


def load_snapshot(path: Any) -> Snapshot:
    """Read a file from `torch.cuda.memory._dump_snapshot`. Nothing in it is ever executed.

    >>> pool = ps.CachingPool(source=ps.Ledger())
    >>> with ps.record() as trace:
    ...     blocks = [pool.allocate(3 * 2**20) for _ in range(7)]
    >>> ps.save_snapshot(trace, "memory.pickle")
    >>> snapshot = ps.load_snapshot("memory.pickle")
    >>> snapshot.report().at_peak.fragmented // 2**20
    19
    >>> replay = snapshot.replay()
    >>> replay.same_address, replay.allocations, snapshot.replay("paddle").peak_reserved // 2**20
    (7, 7, 21)
    """
    with collector.paused():
        found = fields.read(path)
        recordings = []
        for number, device in (found.devices or {0: fields.DeviceFields()}).items():
            recorded = events.as_events(device, number, found.sources)
            if not device.entries:
                recorded.notes.append(
                    "It has no events, so this is only its final state. To get them, call"
                    " torch.cuda.memory._record_memory_history() before the run."
                )
            doubts = [f"the setting {name}" for name in found.unusual_settings]
            doubts += ["expandable segments"] * device.is_expandable
            doubts += ["private pools, as CUDA graphs do"] * device.has_private_pools
            recordings.append(Recording(number, *recorded, doubts))
    return Snapshot(recordings)
