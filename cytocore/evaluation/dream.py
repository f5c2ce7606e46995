"""The DREAM challenges' score: the mean of −log10 p for the two areas, under a random ranking of the samples.

Good classifiers lie dozens of orders of magnitude into the tail, where neither shuffling nor a fitted curve reaches.
But a ranking is just the number of controls ahead of each case, and both areas are sums over the cases. So rankings
can be drawn exactly from the null distribution tilted by exp(θ · area), with θ chosen to make the observed area
typical, and weighted back: importance sampling, whose estimate of p has no bias.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, logsumexp

from cytocore.arrays import FloatArray

DRAWS = 1000
SEARCH_PATIENTS = 100  # in the smaller class
CORRECTIONS = 8
MAX_PAIRS = 4_000_000  # time and memory grow with cases × controls


def dream_score(auc_roc: float, auc_pr: float, cases: int, controls: int) -> float | None:
    if cases * controls > MAX_PAIRS:
        return None
    tails = _log_tail(_roc_terms, auc_roc, cases, controls) + _log_tail(_pr_terms, auc_pr, cases, controls)
    return float(-tails / (2 * np.log(10)))


def _roc_terms(cases: int, controls: int) -> FloatArray:
    """[k, j]: what the k-th case adds to the area when j controls outrank it."""
    return np.broadcast_to((1 - np.arange(controls + 1) / controls) / cases, (cases, controls + 1))


def _pr_terms(cases: int, controls: int) -> FloatArray:
    found = np.arange(1, cases + 1)[:, None]
    return found / (found + np.arange(controls + 1)) / cases


def _log_tail(terms_of: Callable[[int, int], FloatArray], observed: float, cases: int, controls: int) -> float:
    """ln P(area ≥ observed)."""
    observed -= 1e-12
    # θ grows in step with the cohort, so a large one's is sought in a small one and corrected by Newton's method.
    shrink = max(min(cases, controls) / SEARCH_PATIENTS, 1)
    tilt = shrink * _typical_tilt(terms_of(round(cases / shrink), round(controls / shrink)), observed)
    terms = terms_of(cases, controls)
    log_total, areas = _draw(terms, tilt)
    for _ in range(CORRECTIONS if shrink > 1 else 0):
        gap, variance = observed - areas.mean(), areas.var() + 1e-22
        if gap**2 <= variance or (gap < 0 and tilt**2 * variance < 1):  # typical, or no better than chance
            break
        tilt = float(np.clip(tilt + gap / variance, tilt / 2, 2 * tilt))
        log_total, areas = _draw(terms, tilt)
    log_rankings = gammaln(cases + controls + 1) - gammaln(cases + 1) - gammaln(controls + 1)
    estimate = log_total - log_rankings + logsumexp(-tilt * areas[areas >= observed]) - np.log(DRAWS)
    return float(np.clip(estimate, -log_rankings, 0))


def _typical_tilt(terms: FloatArray, observed: float) -> float:
    best = minimize_scalar(
        lambda log_tilt: _log_weights(terms, np.exp(log_tilt))[-1, -1] - np.exp(log_tilt) * observed,
        bounds=(-3, np.log(10 * terms.size)),
        options={"xatol": 0.02},
    )
    return float(np.exp(best.x))


def _draw(terms: FloatArray, tilt: float) -> tuple[float, FloatArray]:
    """ln Σ exp(tilt · area) over all rankings, and the areas of rankings drawn with those weights."""
    weights, random = _log_weights(terms, tilt), np.random.default_rng(0)
    ahead, areas = np.full(DRAWS, terms.shape[1] - 1), np.zeros(DRAWS)
    for case in reversed(range(len(terms))):
        ahead = weights[case].searchsorted(weights[case, ahead] - random.exponential(size=DRAWS))
        areas += terms[case, ahead]
    return weights[-1, -1], areas


def _log_weights(terms: FloatArray, tilt: float) -> FloatArray:
    """[k, j]: ln Σ exp(tilt · area so far), over the rankings of cases 0 to k with at most j controls among them."""
    weights = np.empty(terms.shape)
    previous = np.zeros(terms.shape[1])
    for case, row in enumerate(terms):
        previous = weights[case] = np.logaddexp.accumulate(previous + tilt * row)
    return weights
