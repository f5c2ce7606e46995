"""The DREAM challenges' score: the mean of −log10 p for the two areas, under a random ranking of the samples.

Good classifiers lie dozens of orders of magnitude into the tail, where neither shuffling nor a fitted curve reaches.
But a ranking is just the number of controls ahead of each case, and both areas are sums over the cases. So rankings
can be drawn exactly from the null distribution tilted by exp(θ · area), with θ chosen to make the observed area
typical, and weighted back: importance sampling, whose estimate of p has no bias.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, logsumexp

from cytocore.arrays import FloatArray

DRAWS = 1000
MAX_PAIRS = 4_000_000  # time and memory grow with cases × controls


def dream_score(auc_roc: float, auc_pr: float, cases: int, controls: int) -> float | None:
    if cases * controls > MAX_PAIRS:
        return None
    found = np.arange(1, cases + 1)[:, None]
    ahead = np.arange(controls + 1)
    roc_terms = np.broadcast_to((1 - ahead / controls) / cases, (cases, controls + 1))
    pr_terms = found / (found + ahead) / cases
    return float(-(_log_tail(roc_terms, auc_roc) + _log_tail(pr_terms, auc_pr)) / (2 * np.log(10)))


def _log_tail(terms: FloatArray, observed: float) -> float:
    """ln P(area ≥ observed), where the k-th case adds `terms[k, j]` to the area when j controls outrank it."""
    cases, controls = terms.shape[0], terms.shape[1] - 1
    log_rankings = gammaln(cases + controls + 1) - gammaln(cases + 1) - gammaln(controls + 1)
    observed -= 1e-12
    best = minimize_scalar(
        lambda log_tilt: _log_weights(terms, np.exp(log_tilt))[-1, -1] - np.exp(log_tilt) * observed,
        bounds=(-3, np.log(10 * cases * controls)),
        options={"xatol": 0.02},
    )
    tilt = np.exp(best.x)
    weights = _log_weights(terms, tilt)
    rng = np.random.default_rng(0)
    ahead, areas = np.full(DRAWS, controls), np.zeros(DRAWS)
    for case in reversed(range(cases)):
        ahead = weights[case].searchsorted(weights[case, ahead] - rng.exponential(size=DRAWS))
        areas += terms[case, ahead]
    estimate = weights[-1, -1] - log_rankings + logsumexp(-tilt * areas[areas >= observed]) - np.log(DRAWS)
    return float(np.clip(estimate, -log_rankings, 0))


def _log_weights(terms: FloatArray, tilt: float) -> FloatArray:
    """[k, j]: ln Σ exp(tilt · area so far), over the rankings of cases 0 to k with at most j controls among them."""
    weights = np.empty(terms.shape)
    previous = np.zeros(terms.shape[1])
    for case, row in enumerate(terms):
        previous = weights[case] = np.logaddexp.accumulate(previous + tilt * row)
    return weights
