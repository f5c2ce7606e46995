"""Whether Ward's subgroups are more than an accident of the samples at hand."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.metrics import adjusted_rand_score

from cytocore.arrays import FloatArray, IntArray
from cytocore.expression.cross_tables import contingency
from cytocore.expression.design import FEWEST_IN_A_SUBGROUP
from cytocore.expression.ward import ward_tree

STABLE = 0.75  # mean adjusted Rand indices from which subgroups are called stable, and weakly stable
WEAKLY_STABLE = 0.5
SHUFFLES = 19
_MOST_SHUFFLED = 500  # samples
_SHUFFLE_MARGIN = 3  # SDs of the shuffled results


@dataclass(frozen=True)
class Stability:
    rand_indices: FloatArray  # adjusted, between the subgroups and those of each subsample
    jaccard: FloatArray  # for each subgroup, its mean overlap with the subsample's most similar one
    explained: float  # the share of the variance that lies between subgroups
    explained_by_chance: float  # what it must exceed: shuffling each gene over the samples gives up to this
    only_outliers: bool  # all subgroups but one, or most of them, are a few stray samples

    @property
    def verdict(self) -> Literal["stable", "weakly stable", "unstable"]:
        agreement = self.rand_indices.mean()
        if agreement < WEAKLY_STABLE or self.explained <= self.explained_by_chance or self.only_outliers:
            return "unstable"
        return "stable" if agreement >= STABLE else "weakly stable"


def stability(
    points: FloatArray, labels: IntArray, subsamples: list[tuple[IntArray, IntArray]], random: np.random.Generator
) -> Stability:
    """Each subsample gives its samples' subgroups twice: as they are in `labels`, and as it found them itself.

    Resampling alone is fooled by one bimodal gene, which every subsample splits off again. So the
    subgroups must also explain more variance than Ward finds where genes are independent of each other.
    """
    clusters = labels.max() + 1
    tables = [contingency(given, found, clusters) for given, found in subsamples]
    overlaps = np.array([(t / (t.sum(axis=1)[:, None] + t.sum(axis=0) - t)).max(axis=1) for t in tables])
    drawn = np.array([table.any(axis=1) for table in tables])
    sample = points[random.permutation(len(points))[:_MOST_SHUFFLED]]
    by_chance = np.array([_explained(random.permuted(sample, axis=0), clusters) for _ in range(SHUFFLES)])
    return Stability(
        np.array([adjusted_rand_score(given, found) for given, found in subsamples]),
        overlaps.sum(axis=0) / np.maximum(drawn.sum(axis=0), 1),
        _explained(sample, clusters),
        float(max(by_chance.max(), by_chance.mean() + _SHUFFLE_MARGIN * by_chance.std())),
        bool((np.bincount(labels) >= FEWEST_IN_A_SUBGROUP).sum() < max(clusters / 2, 2)),
    )


def _explained(points: FloatArray, clusters: int) -> float:
    costs = ward_tree(points)[::-1, 2] ** 2  # each is twice the sum of squares that its merge adds
    return float(costs[: clusters - 1].sum() / (costs.sum() or 1))
