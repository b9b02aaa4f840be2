"""ps.plan_model: what a fused optimizer will do with a model, worked out from its shapes."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from phisim import dtypes
from phisim._support import collector, progress, words
from phisim._support.arguments import byte_count, integer, one_of
from phisim._support.display import Displayable
from phisim.analysis.presets import FOR_ADAM, Preset, presets_named
from phisim.analysis.sharding import SHARDINGS, Shares
from phisim.errors import InvalidArgument
from phisim.formats.models import parameters_of
from phisim.formats.parameters import Parameters
from phisim.formats.precision import bits_of
from phisim.formats.shapes import Tensor
from phisim.mechanisms.multi_tensor_apply import fill_tables
from phisim.place import Place
from phisim.plans.audit import Audit
from phisim.plans.launches import CHUNK_SIZE, MOST_BLOCKS, LaunchPlan
from phisim.plans.packing import Packing, plan_packing
from phisim.plans.shards import BUCKET_BYTES, MOST_RANKS, plan_shards

Lengths = dict[str, tuple[int, ...]]  # One rank's share of each tensor, by dtype.
MOST_SHARES = 2**24  # Tensors times shards.
_MOST_FINDINGS = 100  # Kept for each preset. All are counted.
_MOST_RANKS_LISTED = 7  # In the text, and then the last.
_FIGURES = (
    *("tensors", "elements", "left_out", "tied", "is_quantized", "notes", "shards", "sharding"),
    "loses_work",
)


class Finding(NamedTuple):
    """One problem of an audit, and where it is."""

    rank: int
    dtype: str
    tensor: str
    kind: str
    message: str
    tensor_id: int  # Its position among those of its dtype, by which the message knows it.


@dataclass
class PresetResult:
    """One planner's work, added up over all ranks."""

    name: str
    max_tensors: int
    max_chunks: int
    launches: int = 0
    most_launches_on_a_rank: int = 0
    busiest_rank: int = 0  # The first that has so many.
    blocks: int = 0
    block_use: float = 0.0  # The share of its blocks' room that holds elements.
    problems: int = 0
    ranks_with_problems: list[int] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class ModelPlan(Displayable):
    """See `ps.plan_model`. A launch takes one dtype, so each dtype's tensors are a list apart.

    >>> plan = ps.plan_model([(6,), (3,), (0,)])
    >>> plan.loses_work, plan.as_dict()["elements"], plan.audit("pytorch-4").problems
    (True, 9, [])
    >>> ps.plan_model([(6,), (3,), (0,)], shards=2).traffic(rank=1)
    {'tensors': 2, 'empty_tensors': 1, 'shard_bytes': 16, 'buckets': 1, 'sent_bytes': 40}
    >>> plan.presets["apex-1"].launches
    1
    >>> [row.name for row in plan.rows]
    ['paddle-adam', 'apex-4', 'pytorch-4', 'pytorch-cuda13-4']
    >>> print(ps.plan_model([(6,)]).about_other_presets())
    These are each family's planner for Adam; the preset 'all' lists the rest.
    """

    def __init__(
        self, model: Parameters, presets: list[Preset], shards: int, sharding: str, is_brief: bool,
        bucket_bytes: int,
    ) -> None:  # fmt: skip
        self.shards, self.sharding, self._is_brief = shards, sharding, is_brief
        self.left_out, self.tied, self.notes = model.left_out, model.tied, model.notes
        self.is_quantized = model.is_quantized
        self.groups: dict[str, list[Tensor]] = {}
        for tensor in model.trained:
            self.groups.setdefault(tensor.dtype, []).append(tensor)
        self.tensors = len(model.trained)
        self.elements = sum(tensor.numel for tensor in model.trained)
        self._require_within_limits()
        self.packings = {dtype: _packing(group) for dtype, group in self.groups.items()}
        # What phisim.distributed would run, for each dtype that it takes.
        self.exchanges = {
            dtype: plan_shards([t.numel for t in group], shards, bits_of(dtype) // 8, bucket_bytes)
            for dtype, group in self.groups.items()
            if shards > 1 and sharding == "flat" and dtype in dtypes.FLOATS
        }
        self._presets = {preset.name: preset for preset in presets}
        self._results = {preset.name: PresetResult(*preset[:3]) for preset in presets}
        self._shown = list(FOR_ADAM if is_brief else self._presets)
        self._audit_every_rank()
        self._count_launches(self._shown)

    def _require_within_limits(self) -> None:
        if not self.tensors:
            buffers = f" Its {len(self.left_out):,} tensors are all buffers, frozen or integers."
            why = " ".join(["", *self.notes]) if self.is_quantized else buffers
            raise InvalidArgument("This model has no parameter." + why * bool(self.left_out))
        if self.tensors * self.shards > MOST_SHARES:
            raise InvalidArgument(
                f"{self.tensors:,} tensors times {self.shards:,} shards is over the limit of"
                f" {MOST_SHARES:,}."
            )
        if self.elements > MOST_BLOCKS * CHUNK_SIZE:
            raise InvalidArgument(
                f"{self.elements:,} parameters are over the limit of {MOST_BLOCKS * CHUNK_SIZE:,}."
            )

    def _by_rank[T](self, work: Callable[[Lengths], T], doing: str) -> Iterator[T]:
        """What `work` makes of each rank's lengths."""
        shares = {dtype: self._shares(group) for dtype, group in self.groups.items()}
        with progress.tracked(range(self.shards), doing, cost=self.tensors // 4) as ranks:
            previous = None
            for rank in ranks:
                lengths = {dtype: each.lengths(rank) for dtype, each in shares.items()}
                if lengths != previous:  # Cut by rows, most ranks get the same.
                    previous, result = lengths, work(lengths)
                yield result

    def _audit_every_rank(self) -> None:
        for rank, by_preset in enumerate(self._by_rank(self._audits, "Auditing")):
            for name, audits in by_preset.items():
                self._add(self._results[name], rank, audits)
        for result in self._results.values():
            result.block_use = self.elements / max(result.blocks * CHUNK_SIZE, 1)

    def _count_launches(self, names: list[str]) -> None:
        """Unlike an audit, this follows every block. So it is done only for those who look."""

        def count(lengths: Lengths) -> list[int]:
            plans = [[self._presets[name].plan(x) for x in lengths.values()] for name in names]
            # Several planners have the same limits, and so equal plans.
            counts = {plan: _launch_count(plan) for plan in set(chain(*plans))}
            return [sum(counts[plan] for plan in by_dtype) for by_dtype in plans]

        by_rank = list(self._by_rank(count, "Planning"))
        for name, counts in zip(names, zip(*by_rank, strict=True), strict=True):
            result = self._results[name]
            result.launches, result.most_launches_on_a_rank = sum(counts), max(counts)
            result.busiest_rank = counts.index(max(counts))

    @cached_property
    def presets(self) -> dict[str, PresetResult]:
        """Every planner's result by name, also of those that `rows` leaves out."""
        if hidden := [name for name in self._results if name not in self._shown]:
            self._count_launches(hidden)
        return self._results

    def _shares(self, group: list[Tensor]) -> Shares:
        return Shares([tensor.shape for tensor in group], self.shards, self.sharding)

    def _audits(self, lengths: Lengths) -> dict[str, dict[str, Audit]]:
        return {
            name: {dtype: preset.audit(each) for dtype, each in lengths.items()}
            for name, preset in self._presets.items()
        }

    def _add(self, result: PresetResult, rank: int, audits: dict[str, Audit]) -> None:
        result.blocks += sum(audit.plan.block_count for audit in audits.values())
        result.ranks_with_problems += [rank] * any(audit.problems for audit in audits.values())
        for dtype, audit in audits.items():
            result.problems += len(audit.problems)
            result.findings += [
                Finding(
                    rank,
                    dtype,
                    self.groups[dtype][p.tensor_id].name,
                    p.kind,
                    p.message,
                    p.tensor_id,
                )
                for p in audit.problems[: _MOST_FINDINGS - len(result.findings)]
            ]

    @property
    def loses_work(self) -> bool:
        """Whether any audit found a problem."""
        return any(result.problems for result in self._results.values())

    @property
    def rows(self) -> list[PresetResult]:
        """What the text and the view list: the planners asked about, or else one of each family."""
        return [self._results[name] for name in self._shown]

    def about_other_presets(self) -> str:
        """A sentence on the planners that `rows` leaves out, if there are any."""
        if not self._is_brief:
            return ""
        hidden = [n for n, result in self._results.items() if result.problems and n not in FOR_ADAM]
        return "These are each family's planner for Adam; the preset 'all' lists the rest." + (
            f" Of those, {words.listing(hidden, most=3)} would lose work." * bool(hidden)
        )

    def audit(self, preset: str, rank: int = 0, dtype: str | None = None) -> Audit:
        """One planner's launches and problems on one rank, by default for the first dtype."""
        chosen = self._presets[one_of(preset, "preset", self._presets)]
        group = self.groups[
            one_of(next(iter(self.groups)) if dtype is None else dtype, "dtype", self.groups)
        ]
        rank = integer(rank, "rank", 0, self.shards - 1)
        return chosen.audit(self._shares(group).lengths(rank))

    def names_in(self, preset: str, rank: int, dtype: str) -> list[str]:
        """The names of that audit's tensors. PyTorch's planner never sees the empty ones."""
        group, keeps_empty = self.groups[dtype], self._presets[preset].has_paddles_loop
        lengths = self._shares(group).lengths(rank)
        return [t.name for t, length in zip(group, lengths, strict=True) if length or keeps_empty]

    def summary(self) -> str:
        cut = (
            f", in {self.shards:,} shards"
            f" {'of a flat buffer' if self.sharding == 'flat' else 'by rows'}"
        )
        return (
            f"{words.count(self.elements, 'parameter')} in {words.count(self.tensors, 'tensor')}"
            + cut * (self.shards > 1)
        )

    def padding(self) -> str:
        nbytes = sum(packing.nbytes for packing in self.packings.values())
        padding = sum(packing.padding_bytes for packing in self.packings.values())
        return (
            f"Coalesced for a GPU they take {words.size(nbytes)}"
            f" ({words.listing(list(self.groups))}), of which {words.size(padding)} is padding."
        )

    def traffic(self, rank: int) -> dict[str, int]:
        """One rank's part in a step of `phisim.distributed`, over all dtypes."""
        cuts = [(plan, plan.cut(rank, range(plan.share))[1]) for plan in self.exchanges.values()]
        return {
            "tensors": sum(int((lengths > 0).sum()) for _, lengths in cuts),
            "empty_tensors": sum(int((lengths == 0).sum()) for _, lengths in cuts),
            "shard_bytes": sum(int(lengths.sum()) * plan.itemsize for plan, lengths in cuts),
            "buckets": sum(plan.bucket_count for plan, _ in cuts),
            "sent_bytes": sum(plan.sent_bytes for plan, _ in cuts),
        }

    def _about_traffic(self) -> list[str]:
        rows = [("rank", "tensors", "empty", "shard", "buckets", "sent a step")]
        for rank in sorted({*range(min(self.shards, _MOST_RANKS_LISTED)), self.shards - 1}):
            rows += [("...", "", "", "", "", "")] * (rank > _MOST_RANKS_LISTED)
            tensors, empty, shard, buckets, sent = self.traffic(rank).values()
            counts = f"{rank:,}", f"{tensors:,}", f"{empty:,}"
            rows.append((*counts, words.size(shard), f"{buckets:,}", words.size(sent)))
        return [*words.table(rows, ">" * 6, indent=""), ""]

    def verdict(self, result: PresetResult) -> str:
        if not result.problems:
            return "no problems"
        ranks = f" on {words.count(len(result.ranks_with_problems), 'rank')}" * (self.shards > 1)
        return words.count(result.problems, "problem") + ranks

    def describe(self, finding: Finding) -> str:
        rank = f"rank {finding.rank}: " * (self.shards > 1)
        return f"{rank}{finding.message} Tensor {finding.tensor_id} is {finding.tensor}."

    def as_dict(self) -> dict[str, Any]:
        """Plain data for JSON."""
        return {
            **{name: getattr(self, name) for name in _FIGURES},
            "coalesced": {
                dtype: {"nbytes": packing.nbytes, "padding_bytes": packing.padding_bytes}
                for dtype, packing in self.packings.items()
            },
            "ranks": [self.traffic(rank) for rank in range(self.shards) if self.exchanges],
            "presets": [
                {**asdict(result), "findings": [finding._asdict() for finding in result.findings]}
                for result in self.presets.values()
            ],
        }

    def __repr__(self) -> str:
        left_out = words.count(len(self.left_out), "tensor")
        lines = [
            f"{self.summary()}." + f" Left out, as not trained: {left_out}." * bool(self.left_out),
            *self.notes,
            self.padding(),
            "",
            *(self._about_traffic() if self.exchanges else ()),
        ]
        per_rank = "launches a rank" if self.shards > 1 else "launches"
        rows = [("preset", "max tensors", "max blocks", per_rank, "block use", "audit")]
        rows += [
            (
                *(result.name, f"{result.max_tensors:,}", f"{result.max_chunks:,}"),
                *(f"{result.most_launches_on_a_rank:,}", words.percent(result.block_use)),
                self.verdict(result),
            )
            for result in self.rows
        ]
        lines += words.table(rows, "<>>>><", indent="")
        lines += [self.about_other_presets()] * self._is_brief
        lines.append(f"Block use is how full the blocks of {CHUNK_SIZE:,} elements are.")
        if any(name[-1].isdigit() for name in self._results):
            lines.append("A preset's last number is how many tensor lists it takes: 4 for Adam.")
        # The presets of one family mostly fail alike, so each kind of problem is told once.
        examples: dict[str, str] = {}
        for result in [*self.rows, *self._results.values()]:
            for finding in result.findings:
                examples.setdefault(finding.kind, f"  {result.name}, {self.describe(finding)}")
        return "\n".join(
            lines + ["", "Work would be lost. For example:", *examples.values()] * bool(examples)
        )


def _launch_count(plan: LaunchPlan) -> int:
    """`plan.launches` would keep every table, which takes memory for each block."""
    tables = fill_tables(plan.lengths, plan.chunk_size, plan.max_tensors, plan.max_chunks)
    return sum(1 for _ in tables)


def _packing(group: list[Tensor]) -> Packing:
    """Elements of under 8 bits share their bytes, so such tensors are packed as bytes."""
    itemsize = max(bits_of(group[0].dtype) // 8, 1)
    return plan_packing([t.nbytes // itemsize for t in group], itemsize, Place("gpu").alignment)


def plan_model(
    model: Any, shards: int = 1, *, sharding: str = "flat", presets: Any = None,
    bucket_bytes: int | str = BUCKET_BYTES,
) -> ModelPlan:  # fmt: skip
    """Plan and audit a model's launches under real planners' limits. No tensor is allocated.

    `model` is a checkpoint (.safetensors, .pt, .pth, .bin or .pdparams), its index or their folder;
    a bundled model's name; a list or dict of shapes, also as text or in a file; or a PyTorch or
    Paddle model or state dict. With `shards`, each rank gets a stretch of one "flat" buffer, or
    some "rows" of every tensor. Flat shards are those of `phisim.distributed`, so the plan has its
    buckets and bytes too. `presets` picks planners by name or by family. By default all are
    planned, and one of each family is shown.

    >>> plan = ps.plan_model("resnet50")
    >>> plan.presets["pytorch-4"].launches, plan.loses_work
    (5, False)
    >>> ps.plan_model([(6,), (3,)], shards=2).presets["paddle-adam"].findings[0][:4]
    (0, 'float32', 'tensor 1', 'dropped_work')
    """
    shards = integer(shards, "shards", 1, MOST_RANKS)
    sharding, chosen = one_of(sharding, "sharding", SHARDINGS), presets_named(presets)
    bucket = integer(byte_count(bucket_bytes, "bucket_bytes"), "bucket_bytes", 1)
    with collector.paused():
        return ModelPlan(parameters_of(model), chosen, shards, sharding, presets is None, bucket)
