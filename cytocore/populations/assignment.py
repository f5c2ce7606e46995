"""Applying a set of populations to any sample's events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.comparison.cells import CellSummary
from cytocore.errors import InputError
from cytocore.flow.gate_statistics import summary_of
from cytocore.measurements import EventCohort, FeatureTable, Tube
from cytocore.populations.kmeans import Ranges, nearest
from cytocore.populations.sets import Clustering, TubePopulations
from cytocore.progress import Progress, counted, unreported
from cytocore.threads import thread_map

EVENTS_AT_ONCE = 1 << 18


def points_of(clustering: Clustering, events: FloatArray, channels: Sequence[str]) -> FloatArray:
    """The events' markers, placed in their ranges. `channels` are the labels of the rows of `events`."""
    if lacking := [marker for marker in clustering.markers if marker not in channels]:
        raise InputError(f"These populations need {', '.join(lacking)}, which some samples lack.")
    rows = [channels.index(marker) for marker in clustering.markers]
    return Ranges(np.array(clustering.low), np.array(clustering.width)).place(events[rows])


def clusters_of(clustering: Clustering, events: FloatArray, channels: Sequence[str]) -> IntArray:
    centres = np.array(clustering.centres)
    clusters = np.empty(events.shape[1], dtype=np.int16)
    for start in range(0, len(clusters), EVENTS_AT_ONCE):
        block = slice(start, start + EVENTS_AT_ONCE)
        clusters[block] = nearest(points_of(clustering, events[:, block], channels), centres)
    return clusters


def grouped(tube: TubePopulations, clusters: IntArray) -> IntArray:
    """The place in `tube.populations` of each of these clusters."""
    return np.array(tube.population_of_cluster, dtype=np.int16)[clusters]


def populations_of(tube: TubePopulations, events: FloatArray, channels: Sequence[str]) -> IntArray:
    return grouped(tube, clusters_of(tube.clustering, events, channels))


def summarise(tube: TubePopulations, cohort: EventCohort, progress: Progress = unreported) -> CellSummary:
    channels = [channel.label for channel in cohort.panel[tube.tube]]
    key, count = f"population summary 1 {tube.digest}", len(tube.populations)

    def describe(own: Tube | None) -> FloatArray:
        if own is None:
            return np.full((count, 1 + len(channels)), np.nan)
        return own.statistic(
            key, lambda events: count_and_medians(events, populations_of(tube, events, channels), count)
        )

    described = thread_map(describe, [sample.get(tube.tube) for sample in cohort.samples])
    summaries = np.reshape(list(counted(described, len(cohort), progress)), (len(cohort), count, 1 + len(channels)))
    counts = summaries[:, :, 0]
    totals = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    return CellSummary(tube.tube, tube.names, channels, counts, totals, summaries[:, :, 1:])


def count_and_medians(events: FloatArray, labels: IntArray, populations: int) -> FloatArray:
    """A row for each population: its count, then its median in each channel."""
    return summary_of(events, (labels == population for population in range(populations)))


@dataclass(frozen=True)
class PopulationTube:
    """The events of a tube that are in one population."""

    whole: Tube
    channels: Sequence[str]
    populations: TubePopulations
    place: int

    def events(self) -> FloatArray:
        return self._within(self.whole.events())

    def statistic(self, key: str, compute: Callable[[FloatArray], FloatArray]) -> FloatArray:
        key = f"{key} in population {self.place} of {self.populations.digest}"
        return self.whole.statistic(key, lambda events: compute(self._within(events)))

    def _within(self, events: FloatArray) -> FloatArray:
        key = f"populations 1 {self.populations.digest}"
        labels = self.whole.statistic(
            key, lambda _: populations_of(self.populations, events, self.channels).astype(np.float16)
        )
        return events.compress(labels == self.place, axis=1)


def feature_table(summaries: Sequence[CellSummary], samples: int) -> FeatureTable:
    """Each population's share and medians, named as a gate's are: `T6:Blasts:share`, `T6:CD34-PC5 in Blasts:median`.

    A model needs a number, so where a sample has no event in a population, it takes the sample's typical level.
    """
    names, blocks = [], [np.empty((samples, 0))]
    for summary in summaries:
        shares = summary.counts / np.maximum(summary.totals, 1)
        typical = np.einsum("sp,spm->sm", shares, np.nan_to_num(summary.medians))
        medians = np.where(np.isnan(summary.medians), typical[:, None], summary.medians)
        for place, population in enumerate(summary.populations):
            name = population.replace(":", " ")  # a colon separates the parts of a feature's name
            names.append(f"{summary.tube}:{name}:share")
            names += [f"{summary.tube}:{marker} in {name}:median" for marker in summary.markers]
            blocks += [shares[:, [place]], medians[:, place]]
    return FeatureTable(names, np.hstack(blocks))
