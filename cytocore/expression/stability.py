"""Whether Ward's subgroups are more than an accident of the samples at hand."""

from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.expression.ward import ward_tree

STABLE = 0.75  # mean adjusted Rand indices from which subgroups are called stable, and weakly stable
WEAKLY_STABLE = 0.5
SHUFFLES = 19
FEWEST_IN_A_SUBGROUP = 3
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
    def verdict(self) -> str:
        agreement = self.rand_indices.mean()
        if agreement < WEAKLY_STABLE or self.explained <= self.explained_by_chance or self.only_outliers:
            return "unstable"
        return "stable" if agreement >= STABLE else "weakly stable"


def contingency(rows: IntArray, columns: IntArray, row_count: int) -> FloatArray:
    width = columns.max() + 1
    return np.bincount(rows * width + columns, minlength=row_count * width).reshape(row_count, width).astype(float)


def adjusted_rand_index(table: FloatArray) -> float:
    both, rows, columns, total = (
        np.sum(counts * (counts - 1)) for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    chance = rows * columns / total
    best = (rows + columns) / 2
    return float((both - chance) / (best - chance)) if best > chance else 1.0


def cramers_v(table: FloatArray) -> float:
    """From 0 to 1, with Bergsma's correction, without which many small classes would look like association."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    total, (rows, columns) = table.sum(), table.shape
    if min(rows, columns) < 2 or total <= max(rows, columns):
        return np.nan
    phi_squared = (table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
    excess = max(phi_squared - (rows - 1) * (columns - 1) / (total - 1), 0)
    return float(np.sqrt(excess / min(size - 1 - (size - 1) ** 2 / (total - 1) for size in table.shape)))


def stability(points: FloatArray, labels: IntArray, tables: list[FloatArray], random: np.random.Generator) -> Stability:
    """`tables` cross the subgroups with those of each subsample.

    Resampling alone is fooled by one bimodal gene, which every subsample splits off again. So the
    subgroups must also explain more variance than Ward finds where genes are independent of each other.
    """
    clusters = len(tables[0])
    overlaps = np.array([(t / (t.sum(axis=1)[:, None] + t.sum(axis=0) - t)).max(axis=1) for t in tables])
    drawn = np.array([table.any(axis=1) for table in tables])
    sample = points[random.permutation(len(points))[:_MOST_SHUFFLED]]
    by_chance = np.array([_explained(random.permuted(sample, axis=0), clusters) for _ in range(SHUFFLES)])
    return Stability(
        np.array([adjusted_rand_index(table) for table in tables]),
        overlaps.sum(axis=0) / np.maximum(drawn.sum(axis=0), 1),
        _explained(sample, clusters),
        float(max(by_chance.max(), by_chance.mean() + _SHUFFLE_MARGIN * by_chance.std())),
        bool((np.bincount(labels) >= FEWEST_IN_A_SUBGROUP).sum() < max(clusters / 2, 2)),
    )


def _explained(points: FloatArray, clusters: int) -> float:
    costs = ward_tree(points)[::-1, 2] ** 2  # each is twice the sum of squares that its merge adds
    return float(costs[: clusters - 1].sum() / (costs.sum() or 1))
