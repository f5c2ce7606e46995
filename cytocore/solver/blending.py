"""A calibrated blend of regularised linear classifiers, weighted by inner cross-validation.

Each *view* of the samples gets shrinkage LDA, which wins when many features each say a little, and the lasso, which
wins when a few say it all, at three strengths each. Picking one of these *candidates* would chase the noise of a small
cohort, so they are averaged with weights that fall exponentially with their held-out loss (Yang, JASA 2001).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve

from cytocore.arrays import FloatArray, IntArray
from cytocore.progress import Progress, counted, unreported
from cytocore.solver.calibration import calibrate
from cytocore.solver.folds import inner_folds
from cytocore.solver.path import fit_path

FOLDS = 5
SHRINKAGES = (0.02, 0.2, 0.8)
PENALTIES = (0.4, 0.1, 0.025)  # as shares of the least λ that keeps every feature out
LEARNERS = ("shrinkage LDA",) * len(SHRINKAGES) + ("lasso",) * len(PENALTIES)
PRIOR = (1, 2, 4, 1, 1, 0.5)  # where few patients cannot tell the candidates apart, the steadier ones count for more
LEARNING_RATE = 0.5  # Bayes' rule has 1, but held-out losses are not independent
MOST_LASSO_FEATURES = 1000
LEAST_WEIGHT = 0.05  # of the best candidate's; weaker ones would only lengthen the explanation


@dataclass(frozen=True)
class Blend:
    """The log-probabilities are, up to a constant, intercepts + Σ view @ coefficients."""

    intercepts: FloatArray  # classes
    coefficients: list[FloatArray]  # for each view, features × classes
    weights: FloatArray  # views × LEARNERS, summing to 1


def blend(
    views: Sequence[FloatArray], y: IntArray, patients: ArrayLike, seed: int, progress: Progress = unreported
) -> Blend:
    """`views` are standardised, samples × features, and `y` numbers the classes from 0."""
    fold_of = inner_folds(y, patients, FOLDS, seed)
    fits = [_cross_fit(view, y, fold_of) for view in counted(views, len(views), progress)]
    scores = np.concatenate([held_out for held_out, _ in fits])
    weights = weigh(LEARNING_RATE * calibrate(scores, y).losses.reshape(len(views), -1), PRIOR, patients)
    calibration = calibrate(np.tensordot(weights.ravel(), scores, 1)[None], y)
    coefficients = [
        calibration.slopes[0] * np.tensordot(own, candidates, 1)
        for own, (_, candidates) in zip(weights, fits, strict=True)
    ]
    return Blend(calibration.intercepts[0], coefficients, weights)


def weigh(losses: FloatArray, prior: ArrayLike, patients: ArrayLike) -> FloatArray:
    """The candidates' weights, from their held-out losses (views × learners) and their prior weights."""
    # A patient's samples are not independent evidence, so the losses count patients.
    losses = losses * len(np.unique(patients)) / np.size(patients)
    weights = np.asarray(prior) * np.exp(losses.min() - losses)
    weights[weights < LEAST_WEIGHT * weights.max()] = 0
    return weights / weights.sum()


def _cross_fit(X: FloatArray, y: IntArray, fold_of: IntArray) -> tuple[FloatArray, FloatArray]:
    """Each candidate's held-out scores, of unit spread, and the mean of its coefficients over the folds.

    That mean is on the scale that was calibrated, which a refit would not be, and it is steadier.
    """
    targets, folds = np.eye(y.max() + 1)[y], fold_of.max() + 1
    lambdas = max(np.abs(X.T @ (targets - targets.mean(axis=0))).max() / len(X), 1e-6) * np.array(PENALTIES)
    scores = np.empty((len(LEARNERS), *targets.shape))
    mean = np.zeros((len(LEARNERS), X.shape[1], targets.shape[1]))
    for fold in range(folds):
        held = fold_of == fold
        training = X[~held]
        candidates = np.concatenate(
            [_shrinkage_lda(training, targets[~held]), _lasso(training, targets[~held], lambdas)]
        )
        candidates -= candidates.mean(axis=2, keepdims=True)
        fitted = np.tensordot(candidates, X, (1, 1)).transpose(0, 2, 1)
        spread = _spread(fitted[:, ~held])
        scores[:, held] = fitted[:, held] / spread
        mean += candidates / spread / folds
    # The training spread is the floor: in a tiny cohort, the held-out samples may all score alike by chance.
    spread = np.maximum(_spread(scores), 0.1)
    return scores / spread, mean / spread


def _spread(scores: FloatArray) -> FloatArray:
    spread = np.sqrt(scores.var(axis=1, keepdims=True).mean(axis=2, keepdims=True))
    return np.where(spread > 1e-9, spread, np.inf)


def _shrinkage_lda(X: FloatArray, targets: FloatArray) -> FloatArray:
    """Σ⁻¹μ for each class, up to a factor, with the correlations within classes shrunk towards 0 (Friedman, 1989)."""
    centres = X.T @ targets / targets.sum(axis=0)
    residuals = X - targets @ centres.T
    # The floor keeps a feature finite that parts the training classes perfectly.
    scale = np.sqrt(np.einsum("ij,ij->j", residuals, residuals) / len(X) + 0.01)
    residuals /= scale * np.sqrt(len(X))
    shifts = (centres - centres.mean(axis=1, keepdims=True)) / scale[:, None]
    wide = X.shape[1] > len(X)  # then Woodbury's identity needs only a samples × samples matrix
    gram, right = (residuals @ residuals.T, residuals @ shifts) if wide else (residuals.T @ residuals, shifts)
    directions = []
    for shrinkage in SHRINKAGES:
        shrunk = gram.copy()
        shrunk[np.diag_indices_from(gram)] += shrinkage / (1 - shrinkage)
        solved = cho_solve(cho_factor(shrunk.T, overwrite_a=True, check_finite=False), right, check_finite=False)
        directions.append(shifts - residuals.T @ solved if wide else solved)
    return np.array(directions) / scale[:, None]


def _lasso(X: FloatArray, targets: FloatArray, lambdas: FloatArray) -> FloatArray:
    classes, kept = targets.shape[1], screen(X, (targets - targets.mean(axis=0)).T)
    # A step before each λ keeps the working set small.
    steps = np.outer(lambdas, [1.9, 1]).ravel()
    path = fit_path(X[:, kept], np.arange(classes), targets.argmax(axis=1), steps, tolerance=0.01)
    coefficients = np.zeros((len(lambdas), X.shape[1], classes))
    scored = slice(1, 2) if classes == 2 else slice(None)  # the first of two classes has a score of 0
    coefficients[:, kept, scored] = np.atleast_3d(path.coefficients[1::2])
    return coefficients


def screen(X: FloatArray, residuals: FloatArray) -> IntArray | slice:
    """The columns that a lasso is offered: of very many, those that tell most on their own (Fan and Lv, 2008)."""
    if X.shape[1] <= MOST_LASSO_FEATURES:
        return slice(None)
    strength = np.linalg.norm(residuals @ X, axis=0)
    return np.sort(np.argpartition(-strength, MOST_LASSO_FEATURES)[:MOST_LASSO_FEATURES])
