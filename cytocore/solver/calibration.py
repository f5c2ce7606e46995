"""Held-out scores to probabilities: Platt's scaling, for any number of classes and many scorers at once."""

from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray

# The slope is for class scores of unit spread. Its weak prior, and its floor, keep a scorer from being turned round or
# flattened by the chance results of a few patients.
PRIOR_SLOPE = 0.5
PRIOR_PRECISION = 1.2
LEAST_SLOPE = 0.05
MAX_STEPS = 60


@dataclass(frozen=True)
class Calibration:
    """For each scorer, the log-probabilities are, up to a constant, slope · scores + intercepts."""

    slopes: FloatArray
    intercepts: FloatArray  # scorers × classes
    losses: FloatArray  # −log-likelihood


def calibrate(scores: FloatArray, y: IntArray) -> Calibration:
    """Fit scorers × samples × classes to the labels by Newton's method."""
    scores = np.ascontiguousarray(scores.transpose(0, 2, 1))
    scorers, classes, _ = scores.shape
    sizes = np.bincount(y)
    # As in Platt (1999), labels are smoothed, the more in a small class, so a perfect split claims no certainty.
    smoothing = 0.5 / (sizes[y] + 1)
    targets = np.where(np.arange(classes)[:, None] == y, 1 - smoothing, smoothing / (classes - 1))
    observed = np.column_stack([np.einsum("ckn,kn->c", scores, targets), np.tile(targets.sum(axis=1), (scorers, 1))])

    best = np.tile([PRIOR_SLOPE, *np.log(sizes)], (scorers, 1))
    trial, least, losses = best.copy(), np.full(scorers, np.inf), np.empty(scorers)
    for _ in range(MAX_STEPS):
        logits = trial[:, :1, None] * scores + trial[:, 1:, None]
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        totals = odds.sum(axis=1, keepdims=True)
        loss = (top + np.log(totals)).sum(axis=(1, 2)) - (trial * observed).sum(axis=1)
        objective = loss + PRIOR_PRECISION * (trial[:, 0] - PRIOR_SLOPE) ** 2 / 2
        better = objective <= least + 1e-9
        best[better], least[better], losses[better] = trial[better], objective[better], loss[better]
        newton = trial + _newton_step(scores, odds / totals, observed, trial[:, 0])
        trial = np.where(better[:, None], newton, (best + trial) / 2)
        if np.abs(trial - best).max() < 1e-4:
            break
    return Calibration(best[:, 0], best[:, 1:], losses)


def _newton_step(scores: FloatArray, fitted: FloatArray, observed: FloatArray, slopes: FloatArray) -> FloatArray:
    """To the least point of the quadratic model that keeps the slope above its floor."""
    expected, counts = (fitted * scores).sum(axis=1, keepdims=True), fitted.sum(axis=2)
    weighted = fitted * (scores - expected)
    coupling = weighted.sum(axis=2)
    # Only differences of intercepts matter; adding 1 throughout fixes their sum.
    hessian = (counts[:, None] + 1e-9) * np.eye(counts.shape[1]) - fitted @ fitted.transpose(0, 2, 1) + 1
    # How the intercepts would move on their own, and how they follow the slope.
    alone, following = -np.linalg.solve(hessian, np.dstack([counts - observed[:, 1:], coupling])).transpose(2, 0, 1)
    gradient = expected.sum(axis=(1, 2)) - observed[:, 0] + PRIOR_PRECISION * (slopes - PRIOR_SLOPE)
    curvature = np.einsum("ckn,ckn->c", weighted, scores) + PRIOR_PRECISION + np.vecdot(coupling, following)
    rise = np.maximum(-(gradient + np.vecdot(coupling, alone)) / curvature, LEAST_SLOPE - slopes)
    return np.column_stack([rise, alone + rise[:, None] * following])
