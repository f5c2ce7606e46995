"""The populations of one tube: clusters of the training samples' events, and every merger of them.

As in CITRUS (Bruggner et al., PNAS 2014) the populations are nested, so a model can pick the level that matters.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import linkage

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import Channel
from cytocore.populations.kmeans import MAX_CENTRES, Ranges, kmeans, nearest
from cytocore.populations.microclusters import Microclusters

POINTS_PER_CLUSTER = 100
ROUNDS = 8


@dataclass(frozen=True)
class Atlas:
    channels: list[Channel]
    ranges: Ranges
    centres: FloatArray  # channels × clusters, placed in the ranges
    sizes: FloatArray  # each cluster's mean share of a training sample
    mergers: IntArray  # the pairs of earlier populations that make up each population after the clusters

    def __post_init__(self) -> None:
        # A model file may come from anywhere, and the kernels check no bounds.
        channels, clusters = len(self.channels), self.sizes.size
        if self.centres.shape != (channels, clusters) or not (channels and 0 < clusters <= MAX_CENTRES):
            raise ValueError("the centres do not fit the channels and clusters")
        if not self.ranges.low.shape == self.ranges.width.shape == (channels,):
            raise ValueError("each channel needs one range")
        if self.mergers.shape != (max(clusters - 2, 0), 2):
            raise ValueError("the mergers do not fit the clusters")

    @cached_property
    def members(self) -> FloatArray:
        """Populations × clusters: 1 where the cluster is part of the population."""
        members = list(np.eye(self.sizes.size))
        for left, right in self.mergers.tolist():
            members.append(members[left] + members[right])
        return np.array(members)

    @property
    def tube(self) -> str:
        return self.channels[0].tube

    @classmethod
    def learn(cls, tube: Microclusters, y: IntArray, clusters: int, seed: int, *, favour_rare: bool = False) -> "Atlas":
        """Cluster points drawn from every class alike, so that a population of the rare class is not swamped.

        Points are drawn as events are, or with `favour_rare` as microclusters are: then few clusters suffice to find a
        rare population, but divide the common ones coarsely.
        """
        odds = (tube.shares > 0 if favour_rare else tube.shares).astype(float)
        odds /= odds.sum(axis=1, keepdims=True) * np.bincount(y)[y, None] * (y.max() + 1)
        drawn = np.random.default_rng(seed).choice(odds.size, clusters * POINTS_PER_CLUSTER, p=odds.ravel())
        points = tube.points.take(drawn, axis=1)
        ranges = Ranges.of(points)
        points = ranges.place(points)
        centres = kmeans(points, clusters, ROUNDS, seed)
        sizes = np.bincount(nearest(points, centres), tube.shares.take(drawn) / odds.take(drawn), centres.shape[1])
        # The last merger would hold every event.
        mergers = linkage(centres.T, "ward")[:-1, :2] if len(sizes) > 2 else np.empty((0, 2))
        return cls(tube.channels, ranges, centres, sizes / sizes.sum(), mergers.astype(np.int64))

    def clusters_of(self, points: FloatArray) -> IntArray:
        return nearest(self.ranges.place(points), self.centres)

    def shares(self, tube: Microclusters) -> FloatArray:
        """Samples × populations, from 0 to 1."""
        samples, clusters = len(tube.shares), self.centres.shape[1]
        places = self.clusters_of(tube.points).reshape(tube.shares.shape) + clusters * np.arange(samples)[:, None]
        shares = np.bincount(places.ravel(), tube.shares.ravel(), samples * clusters).reshape(samples, clusters)
        return np.clip(shares @ self.members.T, 0, 1)
