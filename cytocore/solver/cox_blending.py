"""`blending` for a time to an event. Each view gets Cox's model with ridge and with the lasso."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.progress import Progress, counted, unreported
from cytocore.solver.blending import FOLDS, screen, weigh
from cytocore.solver.cox import fit_cox_path
from cytocore.solver.folds import inner_survival_folds
from cytocore.solver.risk_sets import RiskSets
from cytocore.targets import Survival

# Ridge is the most probable model if all features together give the log hazard this variance, on average.
VARIANCES = (0.03, 0.15, 4.0)
PENALTIES = (0.7, 0.5, 0.22)  # as shares of the least λ that keeps every feature out
LEARNERS = ("ridge",) * len(VARIANCES) + ("lasso",) * len(PENALTIES)
PRIOR = (2, 4, 2, 1, 1, 1)  # on small cohorts ridge is the safer guess
SLOPES = np.geomspace(0.02, 4, 64)  # log hazard ratios for one SD of a held-out score


@dataclass(frozen=True)
class CoxBlend:
    """The log relative hazard is Σ view @ coefficients."""

    coefficients: list[FloatArray]  # for each view
    weights: FloatArray  # views × LEARNERS, summing to 1
    held_out: FloatArray  # each sample's score from the folds that did not see it


def blend_cox(
    views: Sequence[FloatArray],
    view_priors: Sequence[float],
    survival: Survival,
    seed: int,
    progress: Progress = unreported,
) -> CoxBlend:
    """`views` are standardised, samples × features, and each has a prior weight."""
    sets, fold_of = RiskSets.of(survival), inner_survival_folds(survival, FOLDS, seed)
    fits = [_cross_fit(view, survival, fold_of) for view in counted(views, len(views), progress)]
    scores = np.array([held_out for held_out, _ in fits])
    losses = sets.loss(np.multiply.outer(SLOPES, scores)).min(axis=0)
    weights = weigh(losses, np.outer(view_priors, PRIOR), survival.patients)
    blended = np.tensordot(weights, scores, 2)
    slope = SLOPES[sets.loss(np.outer(SLOPES, blended)).argmin()]
    coefficients = [slope * own @ candidates for own, (_, candidates) in zip(weights, fits, strict=True)]
    return CoxBlend(coefficients, weights, slope * blended)


def _cross_fit(X: FloatArray, survival: Survival, fold_of: IntArray) -> tuple[FloatArray, FloatArray]:
    """Each candidate's held-out scores, of unit spread, and the mean of its coefficients over the folds."""
    sets, folds = RiskSets.of(survival), fold_of.max() + 1
    ridge_lambdas = X.shape[1] / len(X) / np.array(VARIANCES)
    lasso_lambdas = max(np.abs(sets.null_residuals() @ X).max() / len(X), 1e-6) * np.array(PENALTIES)
    scores, mean = np.empty((len(LEARNERS), len(X))), np.zeros((len(LEARNERS), X.shape[1]))
    for fold in range(folds):
        train, held = np.flatnonzero(fold_of != fold), fold_of == fold
        values, training = X[train], survival.take(train)
        ridge = fit_cox_path(values, training, ridge_lambdas, ridge=True, tolerance=0.01).coefficients
        kept = screen(values, RiskSets.of(training).null_residuals()[None])
        lasso = np.zeros((len(PENALTIES), X.shape[1]))
        lasso[:, kept] = fit_cox_path(values[:, kept], training, lasso_lambdas, tolerance=0.01).coefficients
        candidates = np.vstack([ridge, lasso])
        scores[:, held] = candidates @ X[held].T
        mean += candidates / folds
    spread = scores.std(axis=1, keepdims=True)
    spread[spread < 1e-9] = np.inf
    return scores / spread, mean / spread
