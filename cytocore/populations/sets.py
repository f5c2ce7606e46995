"""A tube's named populations, as they are stored, edited and applied to any sample's events.

Every event belongs to its nearest fine cluster, and a population is a group of those clusters. Naming, merging and
splitting change only the groups, so no event is read again.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from cytocore.arrays import FloatArray, IntArray
from cytocore.comparison.cells import CellSummary
from cytocore.errors import InputError
from cytocore.measurements import EventCohort, Tube
from cytocore.populations.kmeans import MAX_CENTRES, Ranges, nearest
from cytocore.progress import Progress, counted, unreported
from cytocore.threads import thread_map

EVENTS_AT_ONCE = 1 << 18


class Clustering(msgspec.Struct, frozen=True):
    markers: list[str]  # the labels of the channels that were clustered
    low: list[float]  # with `width`, the `Ranges` of those channels
    width: list[float]
    centres: list[list[float]]  # markers × clusters, placed in the ranges
    mergers: list[tuple[int, int]]  # see `merge_order`

    def __post_init__(self) -> None:
        # A model file may come from anywhere, and the kernels check no bounds.
        if not 0 < len(self.markers) == len(self.low) == len(self.width) == len(self.centres):
            raise ValueError("each marker needs a range and a row of centres")
        if self.size > MAX_CENTRES or any(len(row) != self.size for row in self.centres):
            raise ValueError("the centres do not fit the mergers")

    @property
    def size(self) -> int:
        return len(self.mergers) + 1

    def points(self, events: FloatArray, channels: Sequence[str]) -> FloatArray:
        """The events' markers, placed in their ranges. `channels` are the labels of the rows of `events`."""
        if lacking := [marker for marker in self.markers if marker not in channels]:
            raise InputError(f"These populations need {', '.join(lacking)}, which some samples lack.")
        rows = [channels.index(marker) for marker in self.markers]
        return Ranges(np.array(self.low), np.array(self.width)).place(events[rows])

    def clusters_of(self, events: FloatArray, channels: Sequence[str]) -> IntArray:
        centres = np.array(self.centres)
        clusters = np.empty(events.shape[1], dtype=np.int16)
        for start in range(0, len(clusters), EVENTS_AT_ONCE):
            block = slice(start, start + EVENTS_AT_ONCE)
            clusters[block] = nearest(self.points(events[:, block], channels), centres)
        return clusters

    def groups(self, count: int) -> list[list[int]]:
        """The clusters, merged until this many groups are left. Similar groups follow each other."""
        groups = {cluster: [cluster] for cluster in range(self.size)}
        cut = list(groups.values())
        for kept, gone in self.mergers:
            groups[kept] = groups[kept] + groups.pop(gone)
            if len(groups) >= count:
                cut = list(groups.values())
        (order,) = groups.values()
        return sorted(cut, key=lambda group: order.index(group[0]))

    def halves(self, clusters: Collection[int]) -> tuple[list[int], list[int]]:
        """The two parts of these clusters that were the last to merge."""
        groups = {cluster: [cluster] if cluster in clusters else [] for cluster in range(self.size)}
        for kept, gone in self.mergers:
            if groups[kept] and groups[gone]:
                halves = groups[kept], groups[gone]
            groups[kept] = groups[kept] + groups.pop(gone)
        return halves

    def halves_by(self, marker: str, clusters: Sequence[int]) -> tuple[list[int], list[int]]:
        """Those low and those high in a marker, parted where the two differ most (Otsu's threshold)."""
        levels = np.array(self.centres[self.markers.index(marker)])
        ordered = sorted(clusters, key=levels.__getitem__)
        cut = min(
            range(1, len(ordered)),
            key=lambda cut: sum(len(part) * levels[part].var() for part in (ordered[:cut], ordered[cut:])),
        )
        return ordered[:cut], ordered[cut:]


class NamedPopulation(msgspec.Struct, frozen=True):
    name: str
    clusters: list[int]


class TubePopulations(msgspec.Struct, frozen=True):
    """Each event of the tube is in exactly one of the populations."""

    tube: str
    clustering: Clustering
    populations: list[NamedPopulation]

    def __post_init__(self) -> None:
        clusters = sorted(cluster for population in self.populations for cluster in population.clusters)
        if clusters != list(range(self.clustering.size)):
            raise InputError(f"Each cluster of tube {self.tube} must be in exactly one population.")
        seen = set()
        for name in self.names:
            if name.casefold() in seen:
                raise InputError(f"Two populations are called “{name}”. Merge them, or choose another name.")
            seen.add(name.casefold())

    @property
    def names(self) -> list[str]:
        return [population.name for population in self.populations]

    @property
    def population_of_cluster(self) -> IntArray:
        places = np.empty(self.clustering.size, dtype=np.int16)
        for place, population in enumerate(self.populations):
            places[population.clusters] = place
        return places

    @property
    def digest(self) -> str:
        """Equal for sets that sort events alike, whatever the names."""
        content = msgspec.json.encode([self.clustering, self.population_of_cluster.tolist()])
        return hashlib.sha256(content).hexdigest()

    def place_of(self, name: str) -> int:
        for place, own in enumerate(self.names):
            if own.casefold() == name.strip().casefold():
                return place
        raise InputError(f"Tube {self.tube} has no population “{name}”. It has: {'; '.join(self.names)}.")

    def labels(self, events: FloatArray, channels: Sequence[str]) -> IntArray:
        """Each event's place in `populations`."""
        return self.population_of_cluster[self.clustering.clusters_of(events, channels)]

    def replacing(self, places: Collection[int], new: Sequence[NamedPopulation]) -> "TubePopulations":
        """With the populations at these places replaced, where the first of them stood."""
        others = [population for place, population in enumerate(self.populations) if place not in places]
        return replace(self, populations=[*others[: min(places)], *new, *others[min(places) :]])

    def summaries(self, cohort: EventCohort) -> Iterator[FloatArray]:
        """Each sample's `count_and_medians`, or NaN if it lacks the tube."""
        channels = [channel.label for channel in cohort.panel[self.tube]]
        key, count = f"population summary 1 {self.digest}", len(self.populations)

        def summarise(tube: Tube | None) -> FloatArray:
            if tube is None:
                return np.full((count, 1 + len(channels)), np.nan)
            return tube.statistic(key, lambda events: count_and_medians(events, self.labels(events, channels), count))

        return thread_map(summarise, [sample.get(self.tube) for sample in cohort.samples])

    def summary(self, cohort: EventCohort, progress: Progress = unreported) -> CellSummary:
        summaries = np.array(list(counted(self.summaries(cohort), len(cohort), progress)))
        counts = summaries[:, :, 0]
        return CellSummary(
            self.tube,
            self.names,
            markers=[channel.label for channel in cohort.panel[self.tube]],
            counts=counts,
            totals=np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape),
            medians=summaries[:, :, 1:],
        )


def count_and_medians(events: FloatArray, labels: IntArray, populations: int) -> FloatArray:
    """A row for each population: its count, then its median in each channel."""
    summary = np.full((populations, 1 + len(events)), np.nan)
    for population, row in enumerate(summary):
        inside = events.take(np.flatnonzero(labels == population), axis=1)
        inside.sort(axis=1)  # vectorised, and so quicker than the partition in `np.median`
        row[0] = count = inside.shape[1]
        if count:
            row[1:] = inside[:, [(count - 1) // 2, count // 2]].mean(axis=1, dtype=np.float64)
    return summary
