"""Each method's formulas, stated plainly and slowly. The benchmark times the same statements."""

from itertools import combinations, permutations

import numpy as np
from scipy import stats


def moments(events):
    events = events.astype(float)
    first, median, third = np.quantile(events, [0.25, 0.5, 0.75], axis=1, method="hazen")
    shape = stats.skew(events, axis=1, bias=False), stats.kurtosis(events, axis=1, bias=False)
    return np.column_stack([events.mean(axis=1), events.std(axis=1, ddof=1), *shape, median, third - first])


def expand(events):
    x = events.astype(float)
    divisor = np.maximum(x, 0.1)
    paired = range(len(x) if len(x) <= 12 else 0)
    products = [x[a] * x[b] for a, b in combinations(paired, 2)]
    ratios = [x[a] / divisor[b] for a, b in permutations(paired, 2)]
    return np.array([*x, *1 / divisor, *x**2, *products, *ratios])


def edf_distances(tubes, positive, train):
    """Samples × 2 for one tube of the panel. Patients are expanded one at a time, as the paper advises."""
    counts, sums, products = [0, 0], [0, 0], [0, 0]
    for row in train:
        columns, side = expand(tubes[row]), int(positive[row])
        counts[side] += columns.shape[1]
        sums[side] += columns.sum(axis=1)
        products[side] += columns @ columns.T
    means = [total / count for total, count in zip(sums, counts, strict=True)]
    spread = sum((products[k] - counts[k] * np.outer(means[k], means[k])) / (counts[k] - 1) for k in (0, 1))
    sd = np.sqrt(np.diag(spread))
    direction = np.linalg.solve(spread / np.outer(sd, sd), (means[1] - means[0]) / sd) / sd

    projected = [direction @ expand(events) for events in tubes]
    pooled = [np.concatenate([projected[row] for row in train if positive[row] == side]) for side in (0, 1)]
    points = np.linspace(min(map(np.min, pooled)), max(map(np.max, pooled)), 128)

    def edf(values):
        return np.searchsorted(np.sort(values), points, side="right") / len(values)

    references = np.array([edf(values) for values in pooled])
    return np.array([((edf(values) - references) ** 2).mean(axis=1) for values in projected])


def vilar_histograms(events):
    """Of a DREAM6 tube: FSC, SSC, two markers, CD45, two markers."""
    forward, side, first, second, cd45, fourth, fifth = events.astype(float)
    edges = np.linspace(0.01, 0.91, 10)
    backbone = [side, cd45, np.log10(np.maximum(forward, 1))]
    bins = [edges, edges, edges + 2, edges]
    return np.array([np.histogramdd([*backbone, own], bins)[0].ravel() for own in (first, second, fourth, fifth)])


def vilar_log_odds(samples, y, train):
    counts = np.array([np.vstack([vilar_histograms(events) for events in tubes]) for tubes in samples])
    normal, diseased = (counts[train][y[train] == label].sum(axis=0) + 1e-10 for label in (0, 1))
    ratio = (diseased / diseased.sum(axis=1, keepdims=True)) / (normal / normal.sum(axis=1, keepdims=True))
    return (counts / np.maximum(counts.sum(axis=2, keepdims=True), 1) * np.log(ratio)).sum(axis=(1, 2))


def gmlvq(values, y, steps):
    """The prototypes and Ω, for z-scored values."""

    def evaluate(prototypes, omega):
        cost, of_prototypes, of_omega = 0, np.zeros_like(prototypes), np.zeros_like(omega)
        for x, own in zip(values, y, strict=True):
            d = (((x - prototypes) @ omega.T) ** 2).sum(axis=1)
            rival = min((k for k in range(len(d)) if k != own), key=d.__getitem__)
            total = d[own] + d[rival]
            cost += (d[own] - d[rival]) / total
            for k, slope in (own, 2 * d[rival] / total**2), (rival, -2 * d[own] / total**2):
                of_prototypes[k] -= slope * 2 * omega.T @ omega @ (x - prototypes[k])
                of_omega += slope * 2 * np.outer(omega @ (x - prototypes[k]), x - prototypes[k])
        return cost, of_prototypes, of_omega

    def unit(matrix):
        return matrix / np.linalg.norm(matrix)

    prototypes = np.array([values[y == label].mean(axis=0) for label in np.unique(y)])
    omega, pace, iterates = unit(np.eye(values.shape[1])), 1, []
    for _ in range(steps):
        _, of_prototypes, of_omega = evaluate(prototypes, omega)
        prototypes, omega = prototypes - pace * unit(of_prototypes), unit(omega - 2 * pace * unit(of_omega))
        iterates.append((prototypes, omega))
        if len(iterates) >= 5:
            mean = [np.mean(part, axis=0) for part in zip(*iterates[-5:], strict=True)]
            if evaluate(*mean)[0] < evaluate(prototypes, omega)[0]:
                prototypes, omega = iterates[-1] = mean[0], unit(mean[1])
                pace /= 1.5
    return prototypes, omega
