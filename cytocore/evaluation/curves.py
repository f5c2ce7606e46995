"""ROC, precision-recall and calibration curves, as means over the repeats."""

import numpy as np
from sklearn.metrics import roc_curve

from cytocore.arrays import BoolArray, FloatArray
from cytocore.evaluation.results import CalibrationBin, Curves

CURVE_STEPS = 200
CALIBRATION_BINS = 5


def mean_curves(is_case: BoolArray, repeats: FloatArray) -> Curves:
    """Both curves, averaged over the repeats' scores at even steps of sensitivity."""
    cases, controls = int(is_case.sum()), int((~is_case).sum())
    edges = np.linspace(0, 1, min(cases, CURVE_STEPS) + 1)
    # Each step is sampled just inside both of its ends, which keeps the corners of the curve.
    sensitivity = np.column_stack([edges[:-1] + 1e-9, edges[1:] - 1e-9]).ravel()
    false_rates, precisions = [], []
    for scores in repeats:
        false_rate, true_rate, _ = roc_curve(is_case, scores, drop_intermediate=False)
        false_rates.append(np.interp(sensitivity, true_rate, false_rate))
        reached = true_rate.searchsorted(sensitivity)
        true, false = cases * true_rate[reached], controls * false_rate[reached]
        precisions.append(true / (true + false))
    return Curves(
        sensitivity=sensitivity.round(5).tolist(),
        false_positive_rate=np.mean(false_rates, axis=0).round(5).tolist(),
        precision=np.mean(precisions, axis=0).round(5).tolist(),
    )


def calibration_bins(is_case: BoolArray, repeats: FloatArray) -> list[CalibrationBin]:
    """How often the samples that were given about the same probability are cases."""
    bins = np.minimum((repeats * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    cases = np.broadcast_to(is_case, repeats.shape)
    return [
        CalibrationBin(
            predicted=float(repeats[bins == index].mean()),
            observed=float(cases[bins == index].mean()),
            samples=int(np.sum(bins == index)) / len(repeats),
        )
        for index in np.unique(bins)
    ]
