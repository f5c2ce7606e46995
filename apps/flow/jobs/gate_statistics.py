"""The job that tabulates every gate of every sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan
from statistics import median
from typing import TYPE_CHECKING

from msgspec import Struct

from apps.analyses.analysis import Analysis
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.analyses.populations import PopulationTable
from apps.core.wording import plural
from apps.flow.gating.sources import GateTable
from apps.flow.snapshots import ADJUSTED_PART, FlowEvents
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job
from apps.jobs.params import Params
from apps.jobs.reports.blocks import Report, Table
from apps.jobs.results import Result, SampleRow
from cytocore.errors import InputError
from cytocore.progress import counted

if TYPE_CHECKING:
    from cytocore.comparison.cells import CellSummary
    from cytocore.flow.gate_statistics import GateStatistics

SAMPLES_IN_A_PART = 50
NO_TUBE = "All of its files are excluded, or it has none."
NO_GATED_TUBE = "The tubes that have gates are excluded or absent."


class GateRow(Struct):
    tube: str
    gate: str
    parent: str | None
    events: int
    share: float  # of its parent
    share_of_all: float
    medians: dict[str, float | None]  # None where the gate is empty


class SampleGates(SampleRow, kw_only=True):
    gates: list[GateRow]


class LeftOutSample(SampleRow, kw_only=True):
    reason: str


class GateResult(Result, kw_only=True):
    samples: list[SampleGates]
    left_out: list[LeftOutSample] = []


def _source(frozen: SnapshotContent) -> GateTable:
    flow = next((each for each in frozen.datasets if isinstance(each, FlowEvents)), None)
    if flow is None or not (GateTable(flow).gates or _saved_sets(frozen)):
        raise InputError("This cohort has no gates. Draw them on a tube's page, import Gating-ML, or save populations.")
    return GateTable(flow)


def _saved_sets(frozen: SnapshotContent) -> list[PopulationTable]:
    return [each for each in frozen.datasets if isinstance(each, PopulationTable) and not isinstance(each, GateTable)]


def _split(job: Job) -> list[int]:
    return list(range(0, job.snapshot.size, SAMPLES_IN_A_PART))


def _count(work: Work) -> list[SampleGates]:
    source = _source(work.job.snapshot.frozen)
    first = work.input_as(int)
    members = source.members[first : first + SAMPLES_IN_A_PART]
    rows: dict[int, list[GateRow]] = defaultdict(list)
    for tube in counted(source.gates, len(source.gates), work.progress):
        for alike in source.flow.alike_in(tube, members):
            labels, found = source.statistics(alike, tube)
            for member, statistics in zip(alike, filter(None, found), strict=True):
                rows[member.sample_id] += _rows(tube, labels, statistics)
    taken = {(tube, gate.name) for tube, gates in source.gates.items() for gate in gates}
    for saved in _saved_sets(work.job.snapshot.frozen):
        for summary in saved.summaries(members):
            names = [
                f"{name} in {saved.name}" if (summary.tube, name) in taken else name for name in summary.populations
            ]
            taken.update((summary.tube, name) for name in names)
            for row, member in enumerate(members):
                if not isnan(total := summary.totals[row, 0]):
                    everything = _events_of(source.flow, member, summary.tube) if saved.within else total
                    rows[member.sample_id] += _population_rows(summary, row, names, saved.within, everything)
    return [SampleGates(**member.ids, gates=rows[member.sample_id]) for member in members if rows[member.sample_id]]


def _rows(tube: str, labels: list[str], statistics: "GateStatistics") -> Iterator[GateRow]:
    shares, shares_of_all = statistics.shares.tolist(), statistics.shares_of_all.tolist()
    medians = statistics.medians.tolist()
    for place, gate in enumerate(statistics.gates):
        events = int(statistics.counts[place])
        yield GateRow(
            tube,
            gate.name,
            gate.parent,
            events,
            share=shares[place],
            share_of_all=shares_of_all[place],
            medians=_by_label(labels, medians[place], events),
        )


def _population_rows(
    summary: "CellSummary", row: int, names: list[str], parent: str | None, everything: float
) -> Iterator[GateRow]:
    for place, name in enumerate(names):
        events = int(summary.counts[row, place])
        yield GateRow(
            summary.tube,
            name,
            parent,
            events,
            share=float(events / max(summary.totals[row, place], 1)),
            share_of_all=float(events / max(everything, 1)),
            medians=_by_label(summary.markers, summary.medians[row, place].tolist(), events),
        )


def _by_label(labels: Sequence[str], medians: list[float], events: int) -> dict[str, float | None]:
    return dict(zip(labels, medians, strict=True)) if events else dict.fromkeys(labels)


def _events_of(flow: FlowEvents, member: Member, tube: str) -> int:
    return flow.load([member], [tube]).samples[0][tube].events().shape[1]


def _gather(work: Work) -> GateResult:
    frozen = work.job.snapshot.frozen
    samples = [row for part in work.earlier_as(list[SampleGates]) for row in part]
    gated = {sample.sample_id for sample in samples}
    with_tubes = {member.sample_id for member in _source(frozen).members}
    left_out = [
        LeftOutSample(**member.ids, reason=NO_GATED_TUBE if member.sample_id in with_tubes else NO_TUBE)
        for member in frozen.members
        if member.sample_id not in gated
    ]
    count = len({row.gate for sample in samples for row in sample.gates})
    gates = "1 gate was" if count == 1 else f"{count} gates were"
    whom = plural(len(samples), "sample")
    return GateResult(headline=f"{gates} applied to {whom}.", samples=samples, left_out=left_out)


class TabulateGates(Analysis[Params, GateResult]):
    name = "gate_statistics"
    place = 2
    title = "Gate statistics"
    description = (
        "A table of each gate's and saved population's events, share and marker medians in every sample, to download."
    )
    params = Params
    result_type = GateResult
    reads = ("events",)
    stages = (Stage("Gating", _count, _split, weight=9), Stage("Making the table", _gather, queue="short"))

    def check(self, frozen: SnapshotContent, params: Params) -> Params:
        _source(frozen)
        return params

    def present(self, job: Job) -> Report:
        frozen, result = job.snapshot.frozen, self.result(job)
        annotations = {member.sample_id: member.annotations for member in frozen.members}
        gates = [row for sample in result.samples for row in sample.gates]
        labels = list(dict.fromkeys(label for row in gates for label in row.medians))
        shares = defaultdict(list)
        for row in gates:
            shares[row.tube, row.gate, row.parent or "all events"].append(100 * row.share)

        def rows() -> Iterator[list[object]]:
            for sample in result.samples:
                who = [sample.sample, sample.patient, *map(annotations[sample.sample_id].get, frozen.categorical)]
                for row in sample.gates:
                    counts = [row.events, 100 * row.share, 100 * row.share_of_all]
                    yield [*who, row.tube, row.gate, row.parent, *counts, *map(row.medians.get, labels)]

        overview = Table(
            "overview",
            "Share of the parent, over the samples",
            ["Tube", "Gate", "Parent", "Samples", "Least %", "Median %", "Greatest %"],
            [[*gate, len(each), min(each), median(each), max(each)] for gate, each in shares.items()],
            wide=True,
            in_summary=True,
        )
        columns = ["sample", "patient", *frozen.categorical, "tube", "gate", "parent", "events", "% of parent"]
        columns += ["% of all", *(f"{label} median" for label in labels)]
        note = "Medians are on the recipe's scale, and empty where a gate holds no event."
        steps = "; ".join(_source(frozen).flow.recipe.describe())
        report = Report(
            job.headline,
            [overview, Table("gates", "Every sample", columns, rows, note, wide=True)],
            methods=f"Each file was preprocessed as follows. {steps}. Replicate acquisitions were pooled, and "
            "each gate was applied, as Gating-ML 2.0 defines it, to every tube that has its channels.",
        )
        if result.left_out:
            absent = [[each.sample, each.patient, each.reason] for each in result.left_out]
            report.blocks.insert(
                1, Table("left-out", "Left out", ["Sample", "Patient", "Why"], absent, in_summary=True)
            )
            report.warnings.append(f"{len(absent):,} of the cohort's {len(frozen.members):,} samples were left out.")
        if adjusted := sum(ADJUSTED_PART in member.data for member in frozen.members):
            report.methods += f" Gates were adjusted for {adjusted:,} of the samples."
        return report
