"""The populations of one tube: clusters of the training samples' events, and every merger of them.

As in CITRUS (Bruggner et al., PNAS 2014) the populations are nested, so a model can pick the level that matters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import Channel
from cytocore.populations.kmeans import Ranges, kmeans, nearest
from cytocore.populations.microclusters import COUNT, Microclusters

POINTS_PER_CLUSTER = 100
ROUNDS = 8


@dataclass(frozen=True)
class Atlas:
    channels: list[Channel]
    ranges: Ranges
    centres: FloatArray  # channels × clusters, placed in the ranges
    sizes: FloatArray  # each cluster's mean share of a training sample
    members: IntArray  # populations × clusters: 1 where the cluster is part of the population

    def __post_init__(self) -> None:
        # A model file may come from anywhere, and the kernels check no bounds.
        fits = self.centres.shape == (len(self.channels), *self.sizes.shape) and self.centres.size
        if not fits or self.members.shape[1:] != self.sizes.shape or self.sizes.ndim != 1:
            raise ValueError("the clusters do not fit the channels and populations")
        if not self.ranges.low.shape == self.ranges.width.shape == (len(self.channels),):
            raise ValueError("each channel needs one range")

    @property
    def tube(self) -> str:
        return self.channels[0].tube

    @classmethod
    def learn(cls, tube: Microclusters, y: IntArray, clusters: int, seed: int) -> "Atlas":
        """Every class supplies as many points, so that a population of the rare class is not swamped."""
        random = np.random.default_rng(seed)
        odds = 1 / np.bincount(y)[y]
        count = clusters * POINTS_PER_CLUSTER
        samples, columns = random.choice(len(y), count, p=odds / odds.sum()), random.integers(COUNT, size=count)
        drawn = tube.points.take(samples * COUNT + columns, axis=1)
        ranges = Ranges.of(drawn)
        points = ranges.place(drawn)
        centres = kmeans(points, clusters, ROUNDS, seed)
        sizes = np.bincount(nearest(points, centres), tube.shares[samples, columns], centres.shape[1])
        members = list(np.eye(centres.shape[1], dtype=np.int64))
        if len(members) > 2:
            for left, right in linkage(centres.T, "ward")[:-1, :2].astype(int):  # the last merger is every event
                members.append(members[left] + members[right])
        return cls(tube.channels, ranges, centres, sizes * COUNT / count, np.array(members))

    def clusters_of(self, points: FloatArray) -> IntArray:
        return nearest(self.ranges.place(points), self.centres)

    def shares(self, tube: Microclusters) -> FloatArray:
        """Samples × populations, from 0 to 1."""
        samples, clusters = len(tube.shares), self.centres.shape[1]
        places = self.clusters_of(tube.points).reshape(samples, COUNT) + clusters * np.arange(samples)[:, None]
        shares = np.bincount(places.ravel(), tube.shares.ravel(), samples * clusters).reshape(samples, clusters)
        return np.clip(shares @ self.members.T.astype(float), 0, 1)
