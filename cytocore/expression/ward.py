"""Ward's hierarchical clustering (SciPy's `ward`, R's `ward.D2`). Trees are in SciPy's linkage format."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from cytocore.arrays import FloatArray, IntArray
from cytocore.expression.design import MOST_CLUSTERS
from cytocore.progress import Progress, unreported
from cytocore.threads import one_blas_thread, thread_map

_MOST_WITH_A_MATRIX = 4000  # points; all their distances take 128 MB
_SEARCHED_AT_ONCE = 128  # clusters, by each thread


def ward_tree(points: FloatArray, progress: Progress = unreported) -> FloatArray:
    centred = points - points.mean(axis=0)
    if len(points) > _MOST_WITH_A_MATRIX:
        return ward_tree_in_linear_memory(centred, progress)
    squares = centred @ centred.T
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    return ward_tree_of_distances(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def ward_tree_of_distances(distances: FloatArray) -> FloatArray:
    return hierarchy.ward(squareform(distances, checks=False))


def ward_tree_in_linear_memory(points: FloatArray, progress: Progress) -> FloatArray:
    """The same tree from centroids alone. Ward merges every pair of mutual nearest neighbours sooner or later, so each
    round merges them all; a merge brings no cluster closer, so only those who lose their neighbour search again.
    """
    count = len(points)
    centres, sizes, nodes = points.astype(np.float64), np.ones(count), np.arange(count)
    nearest, costs = np.full(count, -1), np.zeros(count)
    merges = np.empty((0, 4))
    while len(nodes) > 1:
        progress(1 - (len(nodes) / count) ** 2)
        stale = np.flatnonzero(nearest < 0)
        nearest[stale], costs[stale] = _cheapest_merges(centres, sizes, stale)
        everyone = np.arange(len(nodes))
        left = np.flatnonzero((nearest[nearest] == everyone) & (everyone < nearest))
        if not len(left):  # rounding can make tied neighbours point in a circle
            left = np.array([costs.argmin()])
        right = nearest[left]
        total, gaps = sizes[left] + sizes[right], centres[right] - centres[left]
        heights = np.sqrt(2 * sizes[left] * sizes[right] / total) * np.linalg.norm(gaps, axis=1)
        made = count + len(merges) + np.arange(len(left))
        merges = np.r_[merges, np.c_[nodes[left], nodes[right], heights, total]]
        centres[left] += gaps * (sizes[right] / total)[:, None]
        sizes[left], nodes[left] = total, made
        lost = np.isin(nearest, np.r_[left, right])
        kept = ~np.isin(everyone, right)
        nearest = np.where(lost, -1, (np.cumsum(kept) - 1)[nearest])[kept]
        centres, sizes, nodes, costs = centres[kept], sizes[kept], nodes[kept], costs[kept]
    return _ordered_by_height(merges)


def _cheapest_merges(centres: FloatArray, sizes: FloatArray, clusters: IntArray) -> tuple[IntArray, FloatArray]:
    """The nearest neighbour of each of these clusters, and the sum of squares that merging them would add."""
    norms = np.einsum("ij,ij->i", centres, centres)

    def search(rows: IntArray) -> tuple[IntArray, FloatArray]:
        costs = (-2 * centres[rows]) @ centres.T
        costs += norms
        costs += norms[rows, None]
        costs /= 1 / sizes + 1 / sizes[rows, None]
        costs[np.arange(len(rows)), rows] = np.inf
        return costs.argmin(axis=1), costs.min(axis=1)

    blocks = np.array_split(clusters, len(clusters) // _SEARCHED_AT_ONCE + 1)
    with one_blas_thread():
        nearest, costs = zip(*thread_map(search, blocks), strict=True)
    return np.concatenate(nearest), np.concatenate(costs)


def _ordered_by_height(merges: FloatArray) -> FloatArray:
    count = len(merges) + 1
    heights = np.zeros(2 * count - 1)
    for node, (left, right, height, _) in enumerate(merges, count):
        heights[node] = max(height, heights[int(left)], heights[int(right)])  # rounding must not put a parent first
    merges[:, 2] = heights[count:]
    order = np.argsort(merges[:, 2], kind="stable")
    renumbered = np.r_[np.arange(count), count + np.argsort(order)]
    merges[:, :2] = np.sort(renumbered[merges[:, :2].astype(int)], axis=1)
    return merges[order]


def clusters_at_largest_jump(tree: FloatArray) -> int:
    heights = tree[::-1, 2][:MOST_CLUSTERS]
    return int(np.argmax(-np.diff(heights))) + 2


def leaves_and_heights(tree: FloatArray) -> tuple[IntArray, FloatArray]:
    """The points from left to right, and the height at which each joins the next: all that a dendrogram shows."""
    order = hierarchy.leaves_list(tree)
    last = np.r_[np.argsort(order), np.zeros(len(tree), int)]  # the position of each node's last leaf
    heights = np.zeros(len(order))
    for node, (left, right, height, _) in enumerate(tree.tolist(), len(order)):
        heights[last[int(left)]], last[node] = height, last[int(right)]
    return order, heights


def cut(tree: FloatArray, clusters: int) -> IntArray:
    """Each point's cluster, numbered from the largest."""
    by_rank = tree.copy()
    by_rank[:, 2] = np.arange(len(tree))  # tied heights would give fewer clusters than asked for
    labels = hierarchy.fcluster(by_rank, len(tree) - clusters + 0.5, "distance") - 1
    _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    return np.argsort(np.lexsort([firsts, -sizes]))[labels]
