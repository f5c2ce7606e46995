"""A tube's named populations, as they are stored.

Every event belongs to its nearest fine cluster, and a population is a group of those clusters. Naming, merging and
splitting change only the groups, so no event is read again.
"""

import hashlib
from collections.abc import Collection, Sequence
from typing import Annotated, TypeAlias

import msgspec
from msgspec.structs import replace

from cytocore.errors import InputError

MOST_CLUSTERS = 1024  # as many as k-means can number
Number: TypeAlias = Annotated[float, msgspec.Meta(ge=-1e38, le=1e38)]  # finite in single precision


class Clustering(msgspec.Struct, frozen=True):
    markers: list[str]  # the labels of the channels that were clustered
    low: list[Number]  # with `width`, the `Ranges` of those channels
    width: list[Annotated[float, msgspec.Meta(ge=1e-37, le=1e38)]]
    centres: list[list[Number]]  # markers × clusters, placed in the ranges
    mergers: list[tuple[int, int]]  # see `merge_order`

    def __post_init__(self) -> None:
        # A model file may come from anywhere, and the kernels check no bounds.
        if not 0 < len(self.markers) == len(self.low) == len(self.width) == len(self.centres):
            raise ValueError("each marker needs a range and a row of centres")
        if self.size > MOST_CLUSTERS or any(len(row) != self.size for row in self.centres):
            raise ValueError("the centres do not fit the mergers")

    @property
    def size(self) -> int:
        return len(self.mergers) + 1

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
    def population_of_cluster(self) -> list[int]:
        places = {cluster: place for place, each in enumerate(self.populations) for cluster in each.clusters}
        return [places[cluster] for cluster in range(self.clustering.size)]

    @property
    def digest(self) -> str:
        """Equal for sets that sort events alike, whatever the names."""
        content = msgspec.json.encode([self.clustering, self.population_of_cluster])
        return hashlib.sha256(content).hexdigest()

    def place_of(self, name: str) -> int:
        for place, own in enumerate(self.names):
            if own.casefold() == name.strip().casefold():
                return place
        raise InputError(f"Tube {self.tube} has no population “{name}”. It has: {'; '.join(self.names)}.")

    def replacing(self, places: Collection[int], new: Sequence[NamedPopulation]) -> "TubePopulations":
        """With the populations at these places replaced, where the first of them stood."""
        others = [population for place, population in enumerate(self.populations) if place not in places]
        return replace(self, populations=[*others[: min(places)], *new, *others[min(places) :]])
