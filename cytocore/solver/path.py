"""Sparse logistic regression over a path of penalties, in glmnet's convention."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import as_labels, as_numbers
from cytocore.solver.newton import solve_path
from cytocore.solver.problem import pose, standardise

PATH_LENGTH = 100
ENOUGH_DEVIANCE = 0.999
TOLERANCE = 2e-3
_PATH_STEPS = np.linspace(0, 1, PATH_LENGTH)


@dataclass(frozen=True)
class Path:
    """One model for each λ. With two classes the score is the log-odds of the second; with more, each has a score."""

    classes: NDArray[Any]
    lambdas: FloatArray
    intercepts: FloatArray  # lambdas, × classes if more than two
    used: IntArray  # the features that some model on the path holds
    used_coefficients: FloatArray
    converged: BoolArray
    deviance_explained: FloatArray
    means: FloatArray
    scales: FloatArray  # each feature's population SD, or 1 if it is constant

    @cached_property
    def coefficients(self) -> FloatArray:
        """Lambdas × features, × classes if more than two; in the features' own units."""
        coefficients = np.zeros((len(self.lambdas), len(self.means), *self.intercepts.shape[1:]))
        coefficients[:, self.used] = self.used_coefficients
        return coefficients

    def class_scores(self, X: ArrayLike, steps: int | slice = slice(None)) -> FloatArray:
        """Log-probabilities up to a constant: samples × classes, after an axis of lambdas unless one step is named."""
        X = np.asarray(X, dtype=float)[:, self.used]
        if len(self.classes) > 2:
            return X @ self.used_coefficients[steps] + self.intercepts[steps, None]
        log_odds = self.used_coefficients[steps] @ X.T + self.intercepts[steps, None]
        return np.stack([np.zeros_like(log_odds), log_odds], axis=-1)

    def probabilities(self, X: ArrayLike, step: int) -> FloatArray:
        scores = self.class_scores(X, step)
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)


def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    lambdas: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
) -> Path:
    """Minimise −log-likelihood / n + λ‖β‖₁ on standardised features, the intercept unpenalised, for each λ.

    More than two classes give the multinomial model. `groups` labels each feature, and makes the penalty
    λ Σ √size · ‖β‖₂ over the groups (Yuan and Lin, 2006). Without `lambdas`, the path has 100 values, geometric from
    the least that keeps every feature out, and ends once 99.9% of the deviance is explained (Friedman, Hastie and
    Tibshirani, 2010). A model has converged when the optimality conditions hold within `tolerance` · λ.
    """
    X, classes, codes = check_samples(X, y)
    if lambdas is None:
        return fit_path(X, classes, codes, None, groups, tolerance)
    lambdas = np.atleast_1d(as_numbers(lambdas, "penalties"))
    if lambdas.ndim != 1 or not lambdas.size or not np.all(np.isfinite(lambdas) & (lambdas > 0)):
        raise InputError("The penalties must be a list of positive numbers.", field="lambdas")
    negated, place = np.unique(-lambdas, return_inverse=True)
    path = fit_path(X, classes, codes, -negated, groups, tolerance)
    by_step = ("lambdas", "intercepts", "used_coefficients", "converged", "deviance_explained")
    return replace(path, **{name: getattr(path, name)[place] for name in by_step})


def fit_path(
    X: FloatArray,
    classes: NDArray[Any],
    codes: IntArray,
    lambdas: FloatArray | None,
    groups: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
) -> Path:
    """`lasso_path` for what `check_samples` gives, and `lambdas` that strictly fall."""
    n, features = X.shape
    design, means, scales, varies = standardise(X)
    targets = (codes == np.arange(len(classes))[:, None]).astype(float)
    shares = np.bincount(codes) / n
    null_loss = -shares @ np.log(shares)
    null_intercepts = np.log(shares / shares[0])
    if len(classes) == 2:
        targets, shares, null_intercepts = targets[1:], shares[1:], null_intercepts[1:]
    scores = len(targets)

    problem = pose(design, targets, varies, groups)
    least_loss = 0.0
    if lambdas is None:
        least_loss = (1 - ENOUGH_DEVIANCE) * null_loss
        gradient = (design @ (targets.T - shares) / n)[problem.row_of, problem.score_of]
        pulls = np.sqrt(np.add.reduceat(gradient**2, problem.edges[:-1]))[scores:] / problem.weights[scores:]
        # The floor gives a path, of empty models, even when no feature tells the classes apart at all.
        lambdas = pulls.max(initial=1e-6) * (1e-2 if features > n else 1e-4) ** _PATH_STEPS

    start = np.zeros(len(problem.row_of))
    start[:scores] = null_intercepts
    solutions: FloatArray = np.empty((len(lambdas), len(start)))
    losses, converged = np.empty(len(lambdas)), np.empty(len(lambdas), dtype=bool)
    count = solve_path(problem, lambdas, float(tolerance), least_loss, start, solutions, losses, converged)

    solutions = solutions[:count].reshape(count, -1, scores)
    entered = np.flatnonzero((solutions[:, 1:] != 0).any(axis=0).any(axis=1)) + 1
    used = problem.row_of[entered * scores] - 1
    coefficients = solutions.take(entered, axis=1) / scales[used, None]
    intercepts = solutions[:, 0] - means[used] @ coefficients
    if scores == 1:
        intercepts, coefficients = intercepts[:, 0], coefficients[:, :, 0]
    else:
        intercepts -= intercepts.mean(axis=1, keepdims=True)
    explained = 1 - losses[:count] / null_loss
    return Path(classes, lambdas[:count], intercepts, used, coefficients, converged[:count], explained, means, scales)


def check_samples(X: ArrayLike, y: ArrayLike) -> tuple[FloatArray, NDArray[Any], IntArray]:
    """The features as floats, the sorted classes, and each sample's place among them."""
    X, y = as_numbers(X, "features"), as_labels(y)
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise InputError(f"The features must have one row for each label; their shapes are {X.shape} and {y.shape}.")
    if not np.isfinite(X).all():
        row, column = np.argwhere(~np.isfinite(X))[0] + 1
        raise InputError(f"Feature {column} of sample {row} is missing or infinite. Fill it in or leave it out.")
    classes = np.unique(y)
    if len(classes) < 2:
        raise InputError("A model needs samples of at least two classes.")
    if len(classes) > 2 and y.dtype.kind == "f" and (classes != classes.round()).any():
        raise InputError("The labels look like measurements. Logistic regression needs classes.")
    return X, classes, np.searchsorted(classes, y)


def warm_up() -> None:
    lasso_path([[0.0], [1.0]], [0, 1], [0.1])
