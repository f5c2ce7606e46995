"""One tube of a `find_populations` result, as the explorer and its figures show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apps.jobs.models import Job
from apps.populations.artifacts import TubeMap, population_counts, read_map
from apps.populations.results import FoundTube, PopulationsResult
from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.populations.cells import heat, telling_pairs
from cytocore.populations.edits import find_tube
from cytocore.populations.sets import TubePopulations


@dataclass
class TubeView:
    job: Job
    tubes: list[str]  # all of the job's
    found: FoundTube
    grouping: TubePopulations  # as found, or as saved and edited

    @classmethod
    def of(
        cls, job: Job, result: PopulationsResult, tube: str | None, groupings: Sequence[TubePopulations] = ()
    ) -> "TubeView":
        """Of the named tube, or else the first."""
        groupings = groupings or [each.definition for each in result.tubes]
        grouping = find_tube(groupings, tube or groupings[0].tube)
        tubes = {each.definition.tube: each for each in result.tubes}
        return cls(job, list(tubes), tubes[grouping.tube], grouping)

    @cached_property
    def map(self) -> TubeMap:
        return read_map(self.job, self.grouping.tube)

    @property
    def labels(self) -> list[str]:
        return [channel.label for channel in self.found.channels]

    @cached_property
    def counts(self) -> IntArray:
        """Samples × populations."""
        return population_counts(self.map, self.grouping)

    @cached_property
    def shares(self) -> FloatArray:
        return self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)

    @cached_property
    def mean_shares(self) -> FloatArray:
        samples_with_events = np.count_nonzero(self.counts.any(axis=1))
        return self.shares.sum(axis=0) / max(samples_with_events, 1)

    @cached_property
    def medians(self) -> FloatArray:
        return self.map.cells.medians(self.grouping)

    @cached_property
    def levels(self) -> FloatArray:
        return heat(self.medians, self.map.cells.values)

    def plots(self) -> list[list[tuple[str, str]]]:
        """For each population, the channels of the plots that set it apart."""
        labels = self.labels
        markers = [channel.marker for channel in self.found.channels]
        clustered = [label in self.grouping.clustering.markers for label in labels]
        pairs = telling_pairs(self.levels, self.mean_shares, markers, clustered)
        return [[(labels[x], labels[y]) for x, y in own] for own in pairs]

    def values(self, label: str) -> FloatArray:
        """Of each mapped cell."""
        if label not in self.labels:
            raise InputError(f"This tube has no channel {label}. It has: {', '.join(self.labels)}.", field="marker")
        channel = self.labels.index(label)
        low, high = self.found.channels[channel].limits
        digits = 4 - int(np.ceil(np.log10(high - low)))  # finer than any screen
        return self.map.cells.values[channel].astype(float).round(digits)
