"""The job that tabulates every gate of every sample."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from apps.analyses.analysis import Analysis
from apps.analyses.content import SnapshotContent
from apps.flow.gating.sources import GateTable
from apps.jobs.kinds import Params, Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report, Table
from cytocore.errors import InputError
from cytocore.progress import counted

SAMPLES_IN_A_PART = 100


def _source(frozen: SnapshotContent) -> GateTable:
    source = next((each for each in frozen.datasets if isinstance(each, GateTable)), None)
    if source is None or not source.gates:
        raise InputError("This cohort has no gates. Draw them on a tube's page, or import Gating-ML.")
    return source


def _split(job: Job) -> list[int]:
    return list(range(0, job.snapshot.size, SAMPLES_IN_A_PART))


def _count(work: Work) -> list[dict[str, Any]]:
    source = _source(work.job.snapshot.frozen)
    members = source.members[work.input : work.input + SAMPLES_IN_A_PART]
    rows: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for tube, gates in counted(source.gates.items(), len(source.gates), work.progress):
        for alike in source.flow.alike_in(tube, members):
            labels, found = source.statistics(alike, tube)
            for member, own in zip(alike, filter(None, found), strict=True):
                columns = (each.tolist() for each in (own.counts, own.shares, own.shares_of_all, own.medians))
                rows[member.sample_id] += [
                    {
                        "tube": tube,
                        "gate": gate.name,
                        "parent": gate.parent,
                        "events": int(events),
                        "share": share,
                        "share_of_all": share_of_all,
                        "medians": dict(zip(labels, medians, strict=True)),
                    }
                    for gate, events, share, share_of_all, medians in zip(gates, *columns, strict=True)
                ]
    return [{**member.ids, "gates": rows[member.sample_id]} for member in members if rows[member.sample_id]]


def _gather(work: Work) -> dict[str, Any]:
    samples = [row for part in work.earlier for row in part]
    count = len({row["gate"] for sample in samples for row in sample["gates"]})
    gates = "1 gate was" if count == 1 else f"{count} gates were"
    whom = "1 sample" if len(samples) == 1 else f"{len(samples):,} samples"
    return {"headline": f"{gates} applied to {whom}.", "samples": samples}


class TabulateGates(Analysis):
    name = "gate_statistics"
    place = 2
    title = "Gate statistics"
    description = "A table of each gate's events, share and marker medians in every sample, to download."
    params = Params
    reads = ("events",)
    stages = (Stage("Gating", _count, _split, weight=9), Stage("Making the table", _gather, queue="short"))

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        _source(frozen)
        return params

    def present(self, job: Job) -> Report:
        frozen, samples = job.snapshot.frozen, job.result["samples"]
        annotations = {member.sample_id: member.annotations for member in frozen.members}
        labels = list(dict.fromkeys(label for each in samples for row in each["gates"] for label in row["medians"]))
        shares = defaultdict(list)
        for sample in samples:
            for row in sample["gates"]:
                shares[row["tube"], row["gate"], row["parent"] or "all events"].append(100 * row["share"])

        def rows() -> Iterator[list[Any]]:
            for sample in samples:
                known = map(annotations[sample["sample_id"]].get, frozen.categorical)
                who = [sample["sample"], sample["patient"], *known]
                for row in sample["gates"]:
                    counts = [row["events"], 100 * row["share"], 100 * row["share_of_all"]]
                    yield [*who, row["tube"], row["gate"], row["parent"], *counts, *map(row["medians"].get, labels)]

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
        return Report(
            job.headline,
            [overview, Table("gates", "Every sample", columns, rows, note, wide=True)],
            methods=f"Each file was preprocessed as follows. {steps}. Replicate acquisitions were pooled, and "
            "each gate was applied, as Gating-ML 2.0 defines it, to every tube that has its channels.",
        )
