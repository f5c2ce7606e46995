"""The stages of `find_populations`. Those that touch every event work on a few samples at a time."""

from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from apps.analyses.analysis import params_of
from apps.analyses.content import pick
from apps.analyses.datasets import EventDataSet
from apps.analyses.populations import events_with, panel_of
from apps.core.wording import plural
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job
from apps.populations.params import FindingParams
from apps.populations.results import FoundPopulation, FoundTube, PopulationsResult, SampleCounts, ShownChannel
from cytocore.errors import InputError
from cytocore.populations.sets import TubePopulations
from cytocore.progress import counted, portion

if TYPE_CHECKING:
    from cytocore.measurements import Channel, EventCohort, Tube

SAMPLES_IN_A_PART = 25


class ClusterCounts(msgspec.Struct):
    sample_id: int
    tube: str
    counts: list[int]  # of its events in each fine cluster


class TubeOutput(msgspec.Struct):
    tube: FoundTube
    medians: list[list[float | None]]  # populations × channels
    counts: dict[int, list[int]]  # by the sample's id


def clustered_markers(events: EventDataSet, params: FindingParams) -> dict[str, list["Channel"]]:
    from cytocore.populations.markers import choose_markers

    tubes = list(events.load([]).panel)
    panel = panel_of(events, [pick(name, tubes, "tube", "tubes") for name in params.tubes or ()])
    chosen = {}
    for tube, markers in choose_markers(panel, params.markers, events.states).items():
        needed = [marker.name for marker in markers]
        if not all(events.missing(member, needed) for member in events.members):
            chosen[tube] = markers
    if not chosen:
        raise InputError("No sample has all of the markers. Choose fewer.", field="markers")
    return chosen


def _params(job: Job) -> FindingParams:
    return params_of(job, FindingParams)


def _events(job: Job) -> EventDataSet:
    return job.snapshot.frozen.events(_params(job).dataset)


def _cohort(job: Job, tube: str, markers: list["Channel"]) -> "EventCohort":
    events = _events(job)
    return events_with(events, events.members, tube, [marker.label for marker in markers])


def _by_tube(job: Job) -> list[str]:
    return list(clustered_markers(_events(job), _params(job)))


def _by_samples(job: Job) -> list[int]:
    return list(range(0, len(_events(job).members), SAMPLES_IN_A_PART))


def _by_samples_if_many(job: Job) -> list[int]:
    """With a single part, clustering reads the events itself just as soon."""
    parts = _by_samples(job)
    return parts if len(parts) > 1 else []


def _own_tubes(work: Work, cohort: "EventCohort", tube: str) -> dict[int, "Tube"]:
    """Those of this part's samples, by the sample's id."""
    pairs = list(zip(_events(work.job).members, cohort.samples, strict=True))
    first = work.input_as(int)
    own = pairs[first : first + SAMPLES_IN_A_PART]
    return {member.sample_id: sample[tube] for member, sample in own if sample}


def _read(work: Work) -> None:
    """Fills the cache of events, from which clustering then only draws."""
    from cytocore.threads import thread_map

    markers = clustered_markers(_events(work.job), _params(work.job))
    for tube in counted(markers, len(markers), work.progress):
        tubes = _own_tubes(work, _cohort(work.job, tube, markers[tube]), tube)
        list(thread_map(lambda own: own.events().shape, list(tubes.values())))


def _cluster(work: Work) -> TubePopulations:
    from cytocore.populations.discovery import draw_cells, learn_populations

    params, tube = _params(work.job), work.input_as(str)
    markers = clustered_markers(_events(work.job), params)[tube]
    cohort = _cohort(work.job, tube, markers)
    drawn = draw_cells(cohort, tube, params.seed, portion(work.progress, 0, 0.5))
    return learn_populations(drawn.values, cohort.panel[tube], markers, params.populations, params.seed)


def _count(work: Work) -> list[ClusterCounts]:
    markers = clustered_markers(_events(work.job), _params(work.job))
    found = work.earlier_as(TubePopulations)
    rows = []
    for populations in counted(found, len(found), work.progress):
        rows += _count_tube(work, populations, _cohort(work.job, populations.tube, markers[populations.tube]))
    return rows


def _count_tube(work: Work, found: TubePopulations, cohort: "EventCohort") -> list[ClusterCounts]:
    import numpy as np

    from cytocore.populations.assignment import clusters_of
    from cytocore.threads import thread_map

    tubes = _own_tubes(work, cohort, found.tube)
    labels = [channel.label for channel in cohort.panel[found.tube]]

    def count(sample_id: int) -> ClusterCounts:
        clusters = clusters_of(found.clustering, tubes[sample_id].events(), labels)
        return ClusterCounts(sample_id, found.tube, np.bincount(clusters, minlength=found.clustering.size).tolist())

    return list(thread_map(count, list(tubes)))


def _map(work: Work) -> TubeOutput:
    import numpy as np

    from apps.populations.artifacts import TubeMap, population_counts, save_map
    from cytocore.populations.cells import limits_of
    from cytocore.populations.discovery import draw_cells
    from cytocore.populations.maps import map_cells

    events, params = _events(work.job), _params(work.job)
    tube = work.input_as(str)
    clustered = work.earlier_as(TubePopulations, stages_back=2)
    found = next(each for each in clustered if each.tube == tube)
    rows = [row for part in work.earlier_as(list[ClusterCounts]) for row in part if row.tube == tube]
    cohort = _cohort(work.job, tube, clustered_markers(events, params)[tube])
    channels = cohort.panel[tube]
    labels = [channel.label for channel in channels]
    drawn = draw_cells(cohort, tube, params.seed, portion(work.progress, 0, 0.2))  # the cells that were clustered
    cells = map_cells(drawn, found, labels, params.seed)
    ids = np.array([member.sample_id for member in events.members])
    sample_ids = [row.sample_id for row in rows]
    counts = np.array([row.counts for row in rows])
    mapped = TubeMap(replace(cells, samples=ids[cells.samples]), np.array(sample_ids), counts)
    save_map(work.job, tube, mapped)

    shown = [
        ShownChannel(label=channel.label, marker=channel.marker, limits=(low, high))
        for channel, (low, high) in zip(channels, limits_of(drawn.values).tolist(), strict=True)
    ]
    by_sample = population_counts(mapped, found)
    return TubeOutput(
        FoundTube(channels=shown, definition=found),
        mapped.cells.medians(found).tolist(),
        dict(zip(sample_ids, by_sample.tolist(), strict=True)),
    )


def _gather(work: Work) -> PopulationsResult:
    events = _events(work.job)
    by_tube = work.earlier_as(TubeOutput)
    samples = [SampleCounts(**member.ids, events=[], shares=[]) for member in events.members]
    populations, warnings = [], []
    for output in by_tube:
        found = output.tube.definition
        labels = [channel.label for channel in output.tube.channels]
        populations += [
            FoundPopulation(tube=found.tube, name=name, share=0, events=0, medians=dict(zip(labels, own, strict=True)))
            for name, own in zip(found.names, output.medians, strict=True)
        ]
        unknown = [None] * len(found.names)
        for sample in samples:
            counts = output.counts.get(sample.sample_id, [])
            total = sum(counts)
            sample.events += counts or unknown
            sample.shares += [count / total for count in counts] if total else unknown
        if lacking := len(samples) - len(output.counts):
            warnings.append(f"{lacking:,} of {len(samples):,} samples lack tube {found.tube} or one of its markers.")

    tubes = [output.tube for output in by_tube]
    total = sum(count or 0 for sample in samples for count in sample.events)
    where = f" in {len(tubes)} tubes" if len(tubes) > 1 else ""
    result = PopulationsResult(
        headline=f"{total:,} events of {plural(len(samples), 'sample')} fall into "
        f"{plural(len(populations), 'population')}{where}.",
        warnings=warnings + events.doubts(events.members, [tube.definition.tube for tube in tubes]),
        populations=populations,
        samples=samples,
        tubes=tubes,
    )
    result.add_up()
    return result


STAGES = (
    Stage("Reading the events", _read, _by_samples_if_many, weight=5),
    Stage("Clustering", _cluster, _by_tube, weight=4),
    Stage("Counting", _count, _by_samples, weight=4),
    Stage("Mapping", _map, _by_tube, weight=6),
    Stage("Adding up", _gather, queue="short"),
)
