"""Merging fine clusters into populations.

Distance alone cuts a large population in pieces before it parts two small ones. So clusters merge first where they are
close and also touch, with no valley of density between them. A rare population that lies apart keeps to itself.
"""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from cytocore.arrays import FloatArray

VALLEY_WEIGHT = 0.85  # 0 would merge by distance alone
CHANCE_CONTACTS = 10  # granted to every pair, or a handful of outliers would pass for a population


def merge_order(points: FloatArray, centres: FloatArray) -> list[tuple[int, int]]:
    """The pairs that merge, until one population is left. The first of a pair goes on to stand for both.

    `points` and `centres` have a row for each channel. Two clusters touch by the number of points to which they are
    the nearest two.
    """
    count = centres.shape[1]
    if count < 2:
        return []
    first, second = NearestNeighbors(n_neighbors=2, algorithm="brute").fit(centres.T).kneighbors(points.T)[1].T
    contacts = np.bincount(first * count + second, minlength=count**2).reshape(count, count)
    contacts = contacts + contacts.T
    sizes = np.maximum(np.bincount(first, minlength=count), 1)
    means = centres.T.astype(float)
    is_merged = np.zeros(count, dtype=bool)

    def costs_of(cluster: int) -> FloatArray:
        distances = cdist(means[[cluster]], means, "sqeuclidean")[0]
        smaller = sizes[cluster] * sizes / (sizes[cluster] + sizes)  # as in Ward's method: about the lesser size
        costs = distances * (smaller / (contacts[cluster] + CHANCE_CONTACTS)) ** VALLEY_WEIGHT
        costs[is_merged] = costs[cluster] = np.inf
        return costs

    costs = np.array([costs_of(cluster) for cluster in range(count)])
    mergers = []
    for _ in range(count - 1):
        kept, gone = divmod(int(costs.argmin()), count)
        mergers.append((kept, gone))
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        sizes[kept] += sizes[gone]
        contacts[kept] += contacts[gone]
        contacts[:, kept] += contacts[:, gone]
        is_merged[gone] = True
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept)
    return mergers
