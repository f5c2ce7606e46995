"""Recalibration of a model's scores on a few labelled samples from where it is used (Platt scaling)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from cytocore.arrays import FloatArray, IntArray
from cytocore.predictors.model import Contributions, require

LOG_SLOPE_SD = 0.5  # of the prior at no change. A few samples can show a shift, but hardly a slope


@dataclass(frozen=True)
class Recalibration:
    """score → slope · score + intercept"""

    slope: float
    intercept: FloatArray  # no axis, or classes

    def __post_init__(self) -> None:
        require(self.slope > 0 and self.intercept.ndim <= 1, "a recalibration must keep the order of the scores")

    @classmethod
    def learn(cls, log_odds: FloatArray, classes: IntArray, prevalence: FloatArray) -> "Recalibration":
        """The samples are weighted to this `prevalence` of the classes, since a test set is seldom a random one."""
        is_binary = log_odds.ndim == 1
        logits = np.column_stack([np.zeros(len(log_odds)), log_odds]) if is_binary else log_odds
        counts = np.bincount(classes, minlength=len(prevalence))
        weights = len(classes) * prevalence[classes] / counts[classes]
        # Platt's smoothed labels keep the fit finite where the classes separate.
        doubt = 1 / (counts[classes, None] + len(counts))
        labels = doubt + np.eye(len(counts))[classes] * (1 - len(counts) * doubt)
        reach = max(float(np.sqrt(np.mean(log_odds**2))), 2.0)

        def cost(parameters: FloatArray) -> float:
            log_slope, shifts = parameters[0], parameters[1:]
            fitted = log_softmax(np.exp(log_slope) * (logits + reach * shifts), axis=1)
            return -weights @ (labels * fitted).sum(axis=1) + ((log_slope / LOG_SLOPE_SD) ** 2 + shifts @ shifts) / 2

        best = minimize(cost, np.zeros(1 + len(counts)), method="L-BFGS-B").x
        slope = float(np.exp(best[0]))
        intercepts = slope * reach * best[1:]
        return cls(slope, np.asarray(intercepts[1] - intercepts[0]) if is_binary else intercepts)

    def after(self, earlier: "Recalibration | None") -> "Recalibration":
        return Recalibration(self.slope * earlier.slope, self.scores(earlier.intercept)) if earlier else self

    def scores(self, scores: FloatArray) -> FloatArray:
        return np.asarray(self.slope * scores + self.intercept)

    def contributions(self, found: Contributions) -> Contributions:
        return replace(found, values=self.slope * found.values, baseline=self.scores(found.baseline))
