"""k-means on points held as channels × points, in single precision.

Nothing here calls BLAS or lets the compiler reorder a sum, so every machine puts every event in the same cluster.
"""

from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import ordered_kernel, ordered_subroutine

MAX_CENTRES = 1024
BLOCK = 1024  # points whose distances stay in the fastest cache


@dataclass(frozen=True)
class Ranges:
    """The span of the bulk of each channel. Distances in these units weigh scatter and fluorescence alike."""

    low: FloatArray
    width: FloatArray

    @classmethod
    def of(cls, points: FloatArray) -> "Ranges":
        ordered = np.sort(points, axis=1)
        tail = ordered.shape[1] // 100
        bulk, whole = ordered[:, -1 - tail] - ordered[:, tail], ordered[:, -1] - ordered[:, 0]
        return cls(ordered[:, tail].copy(), np.where(bulk > 0, bulk, np.where(whole > 0, whole, 1)))

    def place(self, points: FloatArray) -> FloatArray:
        """The bulk goes to 0…1. Far outliers are drawn in, or each would claim a cluster."""
        placed = np.subtract(points, self.low[:, None], dtype=np.float32, order="C")
        placed /= self.width[:, None].astype(np.float32)
        return np.clip(placed, -1, 2, out=placed)


def kmeans(points: FloatArray, count: int, rounds: int, seed: int) -> FloatArray:
    """At most `count` centres, channels × centres: k-means++ (Arthur and Vassilvitskii, 2007), then Lloyd's rounds."""
    chosen = np.empty(count, dtype=np.int64)
    centres = points.take(chosen[: _spread_seeds(points, np.random.default_rng(seed).random(count), chosen)], axis=1)
    for _ in range(rounds):
        centres = centroids(points, nearest(points, centres))[0]
    return centres


def nearest(points: FloatArray, centres: FloatArray) -> IntArray:
    ranks = np.full(points.shape[1], 2**31 - 1, dtype=np.int32)
    _assign(points, np.array(centres, dtype=np.float32, order="C"), ranks)
    return ranks & (MAX_CENTRES - 1)


def centroids(points: FloatArray, labels: IntArray) -> tuple[FloatArray, IntArray]:
    """The mean and the size of each cluster that is not empty."""
    labels = labels.astype(np.intp)
    sizes = np.bincount(labels)
    sums = np.array([np.bincount(labels, channel) for channel in points])
    return (sums[:, sizes > 0] / sizes[sizes > 0]).astype(np.float32), sizes[sizes > 0]


def warm_up() -> None:
    kmeans(np.zeros((1, 1), dtype=np.float32), count=1, rounds=1, seed=0)


@ordered_subroutine
def _squared_distances(
    points: FloatArray, start: int, count: int, centres: FloatArray, k: int, distances: FloatArray
) -> None:
    for i in range(count):
        distances[i] = 0
    odd = len(points) % 3
    for j in range(odd):
        a = centres[j, k]
        for i in range(count):
            distances[i] += (points[j, np.uint64(start + i)] - a) ** 2
    for j in range(odd, len(points), 3):  # three channels a pass spare two thirds of the writing
        a, b, c = centres[j, k], centres[j + 1, k], centres[j + 2, k]
        for i in range(count):
            at = np.uint64(start + i)  # unsigned, or the check for a negative index stops vectorisation
            distances[i] += (points[j, at] - a) ** 2 + (points[j + 1, at] - b) ** 2 + (points[j + 2, at] - c) ** 2


@ordered_kernel
def _assign(points: FloatArray, centres: FloatArray, ranks: IntArray) -> None:
    """A distance's bits sort as it does. With a centre's number in the last of them, one minimum finds both."""
    distances = np.empty(BLOCK, np.float32)
    bits = distances.view(np.int32)
    for start in range(0, len(ranks), BLOCK):
        count, least = min(BLOCK, len(ranks) - start), ranks[start:]
        for k in range(centres.shape[1]):
            _squared_distances(points, start, count, centres, k, distances)
            for i in range(count):
                least[i] = min(least[i], np.int32(bits[i] & -MAX_CENTRES | k))


@ordered_kernel
def _spread_seeds(points: FloatArray, draws: FloatArray, chosen: IntArray) -> int:
    """Choose points with odds of their squared distance from those chosen before, while any is left."""
    count = points.shape[1]
    distances, odds = np.empty(count, np.float32), np.empty(count, np.int32)
    # Whole numbers add up to the same total in any order, so the sums may run in parallel lanes.
    unit = np.float32(2**31 / (10 * len(points)))  # placed points lie at most 3 apart in each channel
    for i in range(count):
        odds[i] = 2**31 - 1
    for k in range(len(draws)):
        total = 0
        for i in range(count):
            total += odds[i]
        if not total:
            return k
        left, point = int(draws[k] * total), 0
        while left >= odds[point]:
            left -= odds[point]
            point += 1
        chosen[k] = point
        _squared_distances(points, np.int64(0), count, points, chosen[k], distances)
        for i in range(count):
            odds[i] = min(odds[i], np.int32(distances[i] * unit))
    return len(draws)
