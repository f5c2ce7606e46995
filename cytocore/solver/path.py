"""Sparse logistic regression over a path of penalties, in glmnet's convention."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import as_labels, as_numbers, column_names
from cytocore.solver.newton import solve_path
from cytocore.solver.problem import Problem, entry_penalty, pose, standardise

if TYPE_CHECKING:
    import pandas as pd

PATH_LENGTH = 100
ENOUGH_DEVIANCE = 0.999
TOLERANCE = 2e-3
_PATH_STEPS = np.linspace(0, 1, PATH_LENGTH)


@dataclass(frozen=True)
class PenalisedPath:
    """One linear model for each λ."""

    BY_STEP: ClassVar[tuple[str, ...]] = ("lambdas", "used_coefficients", "converged", "deviance_explained")

    lambdas: FloatArray
    used: IntArray  # the features that some model on the path holds
    used_coefficients: FloatArray
    converged: BoolArray
    deviance_explained: FloatArray
    means: FloatArray
    scales: FloatArray  # each feature's population SD, or 1 if it is constant
    names: list[str] | None = field(default=None, kw_only=True)  # of a DataFrame's columns

    @cached_property
    def coefficients(self) -> FloatArray:
        """Lambdas × features, × classes if more than two; in the features' own units."""
        coefficients = np.zeros((len(self.lambdas), len(self.means), *self.used_coefficients.shape[2:]))
        coefficients[:, self.used] = self.used_coefficients
        return coefficients

    def take(self, steps: IntArray) -> Self:
        return replace(self, **{name: getattr(self, name)[steps] for name in self.BY_STEP})

    def to_frame(self) -> "pd.DataFrame":
        """The coefficients, with a row for each λ and a column for each feature."""
        import pandas as pd

        return pd.DataFrame(self.coefficients, pd.Index(self.lambdas, name="lambda"), self.names)


@dataclass(frozen=True)
class LassoPath(PenalisedPath):
    """With two classes the score is the log-odds of the second; with more, each has a score."""

    BY_STEP = (*PenalisedPath.BY_STEP, "intercepts")

    classes: NDArray[np.generic]
    intercepts: FloatArray  # lambdas, × classes if more than two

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

    def to_frame(self) -> "pd.DataFrame":
        """The coefficients, with a row for each λ, or of more than two classes for each λ and class."""
        import pandas as pd

        if len(self.classes) == 2:
            return super().to_frame()
        rows = pd.MultiIndex.from_product([self.lambdas, self.classes], names=["lambda", "class"])
        return pd.DataFrame(self.coefficients.swapaxes(1, 2).reshape(len(rows), -1), rows, self.names)


class Solutions(NamedTuple):
    lambdas: FloatArray
    values: FloatArray  # lambdas × variables
    losses: FloatArray
    converged: BoolArray


def lasso_path(
    X: ArrayLike,
    y: ArrayLike,
    lambdas: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
) -> LassoPath:
    """Minimise −log-likelihood / n + λ‖β‖₁ on standardised features, the intercept unpenalised, for each λ.

    Parameters
    ----------
    X : array or DataFrame, samples × features
    y : array of any labels
        More than two classes give the multinomial model.
    lambdas : array, optional
        By default 100 values, geometric from the least that keeps every feature out. That path ends once 99.9% of the
        deviance is explained (Friedman, Hastie and Tibshirani, 2010).
    groups : array, optional
        A label for each feature. The penalty becomes λ Σ √size · ‖β‖₂ over the groups (Yuan and Lin, 2006).
    tolerance : float
        A model has converged when the optimality conditions hold within `tolerance` · λ.

    Returns
    -------
    LassoPath
        With `lambdas`, `coefficients` in the features' own units, `intercepts`, `converged` and `to_frame()`.

    Examples
    --------
    >>> X = [[0.1, 5], [0.2, 3], [0.3, 4], [0.7, 4], [0.8, 3], [0.9, 5]]
    >>> path = lasso_path(X, ["normal"] * 3 + ["tumour"] * 3, lambdas=[0.5, 0.1])
    >>> path.coefficients.round().tolist()
    [[0.0, 0.0], [7.0, 0.0]]
    """
    values, classes, codes = check_samples(X, y)
    if lambdas is None:
        path = fit_path(values, classes, codes, None, groups, tolerance)
    else:
        falling, places = check_lambdas(lambdas)
        path = fit_path(values, classes, codes, falling, groups, tolerance).take(places)
    return replace(path, names=column_names(X))


def fit_path(
    X: FloatArray,
    classes: NDArray[np.generic],
    codes: IntArray,
    lambdas: FloatArray | None,
    groups: ArrayLike | None = None,
    tolerance: float = TOLERANCE,
) -> LassoPath:
    """`lasso_path` for what `check_samples` gives, and `lambdas` that strictly fall."""
    design, means, scales, varies = standardise(X)
    targets = (codes == np.arange(len(classes))[:, None]).astype(float)
    shares = np.bincount(codes) / len(X)
    null_loss = -float(np.vdot(shares, np.log(shares)))
    null_intercepts = np.log(shares / shares[0])
    if len(classes) == 2:
        targets, shares, null_intercepts = targets[1:], shares[1:], null_intercepts[1:]
    scores = len(targets)

    problem = pose(design, targets, varies, groups)
    least_loss = 0.0
    if lambdas is None:
        least_loss = (1 - ENOUGH_DEVIANCE) * null_loss
        covariances = (targets - shares[:, None]) @ X / (len(X) * scales)
        lambdas = default_lambdas(entry_penalty(problem, covariances), X)
    solved = solve(problem, lambdas, tolerance, least_loss, null_intercepts)

    values = solved.values.reshape(len(solved.lambdas), -1, scores)
    entered = np.flatnonzero((values[:, 1:] != 0).any(axis=0).any(axis=1)) + 1
    used = problem.row_of[entered * scores] - 1
    coefficients = values.take(entered, axis=1) / scales[used, None]
    intercepts = values[:, 0] - means[used] @ coefficients
    if scores == 1:
        intercepts, coefficients = intercepts[:, 0], coefficients[:, :, 0]
    else:
        intercepts -= intercepts.mean(axis=1, keepdims=True)
    explained = 1 - solved.losses / null_loss
    return LassoPath(
        solved.lambdas, used, coefficients, solved.converged, explained, means, scales, classes, intercepts
    )


def default_lambdas(greatest: float, X: FloatArray) -> FloatArray:
    samples, features = X.shape
    return greatest * (1e-2 if features > samples else 1e-4) ** _PATH_STEPS


def solve(
    problem: Problem, lambdas: FloatArray, tolerance: float, least_loss: float, intercepts: ArrayLike = ()
) -> Solutions:
    """From the empty model with these intercepts, until the loss falls below `least_loss`."""
    start = np.zeros(len(problem.row_of))
    start[: np.size(intercepts)] = intercepts
    values: FloatArray = np.empty((len(lambdas), len(start)))
    losses, converged = np.empty(len(lambdas)), np.empty(len(lambdas), dtype=bool)
    count = solve_path(problem, lambdas, float(tolerance), float(least_loss), start, values, losses, converged)
    return Solutions(lambdas[:count], values[:count], losses[:count], converged[:count])


def check_lambdas(lambdas: ArrayLike) -> tuple[FloatArray, IntArray]:
    """The distinct penalties, falling, and each given one's place among them."""
    lambdas = np.atleast_1d(as_numbers(lambdas, "penalties"))
    if lambdas.ndim != 1 or not lambdas.size or not np.all(np.isfinite(lambdas) & (lambdas > 0)):
        raise InputError("The penalties must be a list of positive numbers.", field="lambdas")
    negated, places = np.unique(-lambdas, return_inverse=True)
    return -negated, places


def check_features(X: ArrayLike, samples: int) -> FloatArray:
    X = as_numbers(X, "features")
    if X.ndim != 2 or len(X) != samples:
        raise InputError(f"The features must have one row for each of {samples} samples; their shape is {X.shape}.")
    if not np.isfinite(X).all():
        row, column = np.argwhere(~np.isfinite(X))[0] + 1
        raise InputError(f"Feature {column} of sample {row} is missing or infinite. Fill it in or leave it out.")
    return X


def check_samples(X: ArrayLike, y: ArrayLike) -> tuple[FloatArray, NDArray[np.generic], IntArray]:
    """The features as floats, the sorted classes, and each sample's place among them."""
    y = as_labels(y)
    X = check_features(X, len(y))
    classes = np.unique(y)
    if len(classes) < 2:
        raise InputError("A model needs samples of at least two classes.")
    if len(classes) > 2 and y.dtype.kind == "f" and (classes != classes.round()).any():
        raise InputError("The labels look like measurements. Logistic regression needs classes.")
    return X, classes, np.searchsorted(classes, y)


def warm_up() -> None:
    lasso_path([[0.0], [1.0]], [0, 1], [0.1])
