"""What `find_populations` gives."""

from collections.abc import Collection
from statistics import fmean
from typing import Self

import msgspec

from apps.jobs.results import Result, SampleRow
from cytocore.populations.sets import TubePopulations


class FoundPopulation(msgspec.Struct, kw_only=True):
    """`share` is the mean of its share of the tube's events in each sample, from 0 to 1."""

    tube: str
    name: str
    share: float
    events: int
    medians: dict[str, float | None]  # of the mapped cells, by channel, on the recipe's scale


class SampleCounts(SampleRow, kw_only=True):
    """`events` and `shares` follow the order of `populations`, and are null for a tube that the sample lacks."""

    events: list[int | None]
    shares: list[float | None]


class ShownChannel(msgspec.Struct, kw_only=True):
    label: str
    marker: str
    limits: tuple[float, float]  # of nearly all cells, on the recipe's scale


class FoundTube(msgspec.Struct, kw_only=True):
    channels: list[ShownChannel]
    definition: TubePopulations


class PopulationsResult(Result, kw_only=True):
    warnings: list[str]
    populations: list[FoundPopulation]
    samples: list[SampleCounts]
    tubes: list[FoundTube]

    def without(self, sample_ids: Collection[int]) -> Self:
        """The totals are made anew: their difference from the remaining rows would be the withdrawn samples' own."""
        result = super().without(sample_ids)
        result.add_up()
        return result

    def add_up(self) -> None:
        for place, population in enumerate(self.populations):
            shares = [share for sample in self.samples if (share := sample.shares[place]) is not None]
            population.share = fmean(shares or [0])
            population.events = sum(sample.events[place] or 0 for sample in self.samples)
            if not population.events:
                population.medians = dict.fromkeys(population.medians)
