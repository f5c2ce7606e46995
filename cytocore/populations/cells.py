"""The cells that the explorer shows: a draw from every sample, each with its values, cluster and place on the map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.populations.assignment import count_and_medians, grouped, points_of
from cytocore.populations.kmeans import MAX_CENTRES, nearest
from cytocore.populations.sets import Clustering, TubePopulations


@dataclass(frozen=True)
class MappedCells:
    values: FloatArray  # channels × cells
    places: FloatArray  # 2 × cells, from 0 to 1
    clusters: IntArray
    samples: IntArray  # each cell's sample

    def medians(self, populations: TubePopulations) -> FloatArray:
        """Populations × channels."""
        labels = grouped(populations, self.clusters)
        return count_and_medians(self.values, labels, len(populations.populations))[:, 1:]


class MapReader:
    """Puts any event on the map: where the nearest mapped cell of its cluster lies."""

    def __init__(self, cells: MappedCells, clustering: Clustering, channels: Sequence[str]) -> None:
        points = points_of(clustering, cells.values, channels)
        members = [own[:: len(own) // MAX_CENTRES + 1] for own in by_cluster(cells.clusters, clustering.size)]
        self.points = [points.take(own, axis=1) for own in members]
        self.places = [cells.places[:, own].T for own in members]

    def places_of(self, points: FloatArray, clusters: IntArray) -> FloatArray:
        """Events × 2."""
        places = np.full((len(clusters), 2), np.nan, dtype=np.float32)
        for cluster, events in enumerate(by_cluster(clusters, len(self.points))):
            if len(events) and len(self.places[cluster]):
                places[events] = self.places[cluster][nearest(points.take(events, axis=1), self.points[cluster])]
        return places


def by_cluster(clusters: IntArray, count: int) -> list[IntArray]:
    """The places of each cluster's events."""
    return np.split(np.argsort(clusters, kind="stable"), np.cumsum(np.bincount(clusters, minlength=count))[:-1])


def heat(medians: FloatArray, values: FloatArray) -> FloatArray:
    """Medians as a heat map shows them: from 0 to 1 over the bulk of each channel, and any population beyond it."""
    low, high = np.quantile(values[:, :: values.shape[1] // 10_000 + 1], [0.05, 0.99], axis=1)
    low, high = np.fmin(low, np.fmin.reduce(medians)), np.fmax(high, np.fmax.reduce(medians))
    return (medians - low) / np.where(high > low, high - low, 1)


def limits_of(values: FloatArray) -> FloatArray:
    """Channels × 2: the span of nearly all cells, a population of one in a thousand included."""
    low, high = np.quantile(values, [0.0001, 0.9999], axis=1).astype(float)
    return np.column_stack([low, np.where(high > low, high, low + 1)])


def telling_pairs(
    levels: FloatArray, shares: FloatArray, markers: Sequence[str], is_clustered: Sequence[bool]
) -> list[list[tuple[int, int]]]:
    """For each population, up to three plots that set it apart. `levels` is the `heat` of their medians."""
    levels = np.nan_to_num(levels)
    differences = levels - shares @ levels
    contrasts = np.where(differences > 0, differences, -differences / 2)  # what a cell has says more than what it lacks
    backbone = [markers.index(marker) for marker in ("CD45", "SSC") if marker in markers]
    backbone = backbone if len(backbone) == 2 else []  # where cytometrists look first
    pairs = []
    for contrast in contrasts:
        others = [row for row in range(len(markers)) if row not in backbone]
        others.sort(key=lambda row: (not is_clustered[row], -contrast[row]))
        order = (backbone + others)[:6]
        if len(order) % 2:
            order.append(order[0])
        pairs.append(list(zip(order[::2], order[1::2], strict=True)))
    return pairs
