"""The job that finds a cohort's populations, tube by tube, and maps their cells."""

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec
from django.template.defaultfilters import pluralize
from rest_framework import serializers

from apps.analyses.analysis import Analysis, AnalysisParams
from apps.analyses.content import SnapshotContent, pick
from apps.analyses.datasets import DataSet
from apps.analyses.populations import events_with, panel_of
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.populations.reports.finding import populations_report
from apps.populations.results import FoundPopulation, FoundTube, PopulationsResult, SampleCounts, ShownChannel
from cytocore.errors import InputError
from cytocore.progress import counted, portion

if TYPE_CHECKING:
    from cytocore.measurements import Channel

MOST_POPULATIONS = 100


class FindingParams(AnalysisParams):
    markers = serializers.ListField(
        child=serializers.CharField(),
        default=None,
        allow_null=True,
        max_length=256,
        help_text="Those that define the populations. By default all but markers of state, such as pS6.",
    )
    tubes = serializers.ListField(
        child=serializers.CharField(),
        default=None,
        allow_null=True,
        max_length=256,
        help_text="Each is clustered on its own. By default all that have the markers.",
    )
    populations = serializers.IntegerField(
        default=None,
        allow_null=True,
        min_value=2,
        max_value=MOST_POPULATIONS,
        help_text="How many in each tube. By default 20, or fewer among few events. Merge and split them later.",
    )
    seed = serializers.IntegerField(default=0, min_value=0, max_value=2**31 - 1, style={"advanced": True})


class TubeOutput(msgspec.Struct):
    tube: FoundTube
    medians: list[list[float | None]]  # populations × channels
    counts: dict[int, list[int]]  # by the sample's id


def _markers(events: DataSet, params: dict[str, Any]) -> dict[str, list["Channel"]]:
    from cytocore.populations.markers import choose_markers

    tubes = list(events.load([]).panel)
    panel = panel_of(events, [pick(name, tubes, "tube", "tubes") for name in params["tubes"] or ()])
    chosen = {}
    for tube, markers in choose_markers(panel, params["markers"], events.states).items():
        needed = [marker.name for marker in markers]
        if not all(events.missing(member, needed) for member in events.members):
            chosen[tube] = markers
    if not chosen:
        raise InputError("No sample has all of the markers. Choose fewer.", field="markers")
    return chosen


def _events(job: Job) -> DataSet:
    return job.snapshot.frozen.dataset(job.params["dataset"], ["events"])


def _find(work: Work) -> TubeOutput:
    import numpy as np

    from apps.populations.artifacts import TubeMap, population_counts, save_map
    from cytocore.populations.assignment import clusters_of
    from cytocore.populations.cells import limits_of
    from cytocore.populations.discovery import draw_cells, learn_populations
    from cytocore.populations.maps import map_cells
    from cytocore.threads import thread_map

    events, params, tube = _events(work.job), work.job.params, work.input
    markers = _markers(events, params)[tube]
    cohort = events_with(events, events.members, tube, [marker.label for marker in markers])
    channels = cohort.panel[tube]
    labels = [channel.label for channel in channels]
    drawn = draw_cells(cohort, tube, params["seed"], portion(work.progress, 0, 0.3))
    found = learn_populations(drawn.values, channels, markers, params["populations"], params["seed"])
    clustering = found.clustering

    def count(row: int) -> np.ndarray:
        clusters = clusters_of(clustering, cohort.samples[row][tube].events(), labels)
        return np.bincount(clusters, minlength=clustering.size)

    rows = [row for row, sample in enumerate(cohort.samples) if sample]
    counts = np.array(list(counted(thread_map(count, rows), len(rows), portion(work.progress, 0.4, 0.6))))
    cells = map_cells(drawn, found, labels, params["seed"])
    ids = np.array([member.sample_id for member in events.members])
    mapped = TubeMap(replace(cells, samples=ids[cells.samples]), ids[rows], counts)
    save_map(work.job, tube, mapped)

    shown = [
        ShownChannel(label=channel.label, marker=channel.marker, limits=(low, high))
        for channel, (low, high) in zip(channels, limits_of(drawn.values).tolist(), strict=True)
    ]
    by_sample = population_counts(mapped, [population.clusters for population in found.populations])
    return TubeOutput(
        FoundTube(channels=shown, definition=found),
        mapped.cells.medians(found).tolist(),
        dict(zip(ids[rows].tolist(), by_sample.tolist(), strict=True)),
    )


def _gather(work: Work) -> PopulationsResult:
    events = _events(work.job)
    outputs = [msgspec.convert(output, TubeOutput, str_keys=True) for output in work.earlier]
    samples = [SampleCounts(**member.ids, events=[], shares=[]) for member in events.members]
    populations, warnings = [], []
    for output in outputs:
        found, labels = output.tube.definition, [channel.label for channel in output.tube.channels]
        populations += [
            FoundPopulation(tube=found.tube, name=name, share=0, events=0, medians=dict(zip(labels, own, strict=True)))
            for name, own in zip(found.names, output.medians, strict=True)
        ]
        for sample in samples:
            counts = output.counts.get(sample.sample_id)
            sample.events += counts or [None] * len(found.names)
            total = sum(counts or ())
            sample.shares += [count / total for count in counts] if counts and total else [None] * len(found.names)
        if lacking := len(samples) - len(output.counts):
            warnings.append(f"{lacking:,} of {len(samples):,} samples lack tube {found.tube} or one of its markers.")

    tubes = [output.tube for output in outputs]
    total = sum(count or 0 for sample in samples for count in sample.events)
    where = f" in {len(tubes)} tubes" if len(tubes) > 1 else ""
    result = PopulationsResult(
        headline=f"{total:,} events of {len(samples):,} sample{pluralize(len(samples))} fall into "
        f"{len(populations)} population{pluralize(len(populations))}{where}.",
        warnings=warnings + events.doubts(events.members, [tube.definition.tube for tube in tubes]),
        populations=populations,
        samples=samples,
        tubes=tubes,
    )
    result.add_up()
    return result


class FindPopulations(Analysis[PopulationsResult]):
    name = "find_populations"
    title = "Find populations"
    description = "Cluster the cells without labels, and explore them on a map. Name, merge and split the populations."
    params = FindingParams
    reads = ("events",)
    result_type = PopulationsResult
    stages = (
        Stage("Clustering and mapping", _find, lambda job: list(_markers(_events(job), job.params)), weight=19),
        Stage("Adding up", _gather, queue="short"),
    )

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        _markers(frozen.dataset(params["dataset"], self.reads), params)
        return params

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        choices = super().choices(frozen)
        try:
            panel = frozen.dataset(None, self.reads).load([]).panel
        except InputError:  # starting the job says it
            return choices
        markers = dict.fromkeys(channel.marker for channels in panel.values() for channel in channels)
        return choices | {"markers": [(each, each) for each in markers], "tubes": [(each, each) for each in panel]}

    def present(self, job: Job) -> Report:
        return populations_report(job, self.result(job))

    def warm_up(self) -> None:
        import_module("cytocore.populations.maps")
        import_module("cytocore.populations.kmeans").warm_up()
