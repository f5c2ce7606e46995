"""ROC, precision-recall and calibration curves, and 95% confidence intervals."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.evaluation.delong import RocArea

Z_95 = 1.959963984540054
CURVE_STEPS = 200
CALIBRATION_BINS = 5


def called_counts(is_case: BoolArray, scores: FloatArray) -> tuple[IntArray, IntArray]:
    """The true and the false positives at each distinct threshold, from the highest down."""
    order = np.argsort(-scores)
    ranked = scores[order]
    last_of_tie = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    true = np.cumsum(is_case[order], dtype=int)[last_of_tie]
    return true, last_of_tie + 1 - true


def average_precision(is_case: BoolArray, scores: FloatArray) -> float:
    """The area under the precision-recall curve, as steps: a straight line between points would flatter it."""
    true, false = called_counts(is_case, scores)
    return float(np.diff(true, prepend=0) @ (true / (true + false)) / true[-1])


def mean_curves(is_case: BoolArray, repeats: FloatArray) -> dict[str, list[float]]:
    """Both curves, averaged over the repeats' scores at even steps of sensitivity."""
    steps = min(int(is_case.sum()), CURVE_STEPS)
    edges = np.linspace(0, 1, steps + 1)
    # Each step is sampled just inside both of its ends, which keeps the corners of the curve.
    sensitivity = np.column_stack([edges[:-1] + 1e-9, edges[1:] - 1e-9]).ravel()
    false_rates, precisions = [], []
    for scores in repeats:
        true, false = called_counts(is_case, scores)
        false_rates.append(np.interp(sensitivity, np.append(0, true / true[-1]), np.append(0, false / false[-1])))
        precisions.append((true / (true + false))[np.searchsorted(true / true[-1], sensitivity)])
    return {
        "sensitivity": sensitivity.round(5).tolist(),
        "false_positive_rate": np.mean(false_rates, axis=0).round(5).tolist(),
        "precision": np.mean(precisions, axis=0).round(5).tolist(),
    }


def calibration_bins(is_case: BoolArray, probabilities: FloatArray) -> list[dict[str, float]]:
    """How often the samples that were given about the same probability are cases."""
    bins = np.minimum((probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return [
        {
            "predicted": float(probabilities[bins == index].mean()),
            "observed": float(is_case[bins == index].mean()),
            "samples": int(np.sum(bins == index)),
        }
        for index in np.unique(bins)
    ]


def wilson_interval(share: float, count: int) -> list[float]:
    spread = Z_95**2 / count
    half = np.sqrt(spread * max(share * (1 - share), 0) + spread**2 / 4)
    return [float(np.clip((share + spread / 2 + side) / (1 + spread), 0, 1)) for side in (-half, half)]


def roc_interval(area: RocArea, cases: int, controls: int) -> list[float]:
    """DeLong's interval on the logit scale, widened to Newcombe's (Statistics in Medicine 2006, method 5).

    Alone, DeLong's shrinks to a point when a small cohort happens to separate perfectly.
    """
    value = area.value
    low, high = _newcombe_lower(value, cases, controls), 1 - _newcombe_lower(1 - value, cases, controls)
    if 0 < value < 1:
        half = Z_95 * np.sqrt(area.variance) / (value * (1 - value))
        low, high = min(low, expit(logit(value) - half)), max(high, expit(logit(value) + half))
    return [float(low), float(high)]


def _newcombe_lower(observed: float, cases: int, controls: int) -> float:
    def excess(area: float) -> float:
        pairs = 1 + ((cases + controls) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        return observed - area - Z_95 * np.sqrt(area * (1 - area) * pairs / (cases * controls))

    return brentq(excess, 0, observed - 1e-12) if observed > 1e-9 else 0.0
