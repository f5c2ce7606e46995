"""The choice of λ by cross-validation within the training samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.solver.cox import CoxPath, fit_cox_path
from cytocore.solver.folds import inner_folds, inner_survival_folds
from cytocore.solver.path import LassoPath, PenalisedPath, check_features, check_samples, fit_path
from cytocore.solver.risk_sets import RiskSets
from cytocore.targets import Survival

if TYPE_CHECKING:
    import pandas as pd

Path = TypeVar("Path", bound=PenalisedPath)

# As in glmnet, one confident mistake costs no more than a probability of 1e-5 would.
MAX_SURPRISE = -np.log(1e-5)


@dataclass(frozen=True)
class Selection(Generic[Path]):
    path: Path
    step: int  # the chosen row of the path
    criterion: str  # the one that chose it
    losses: FloatArray  # for each λ, the held-out samples' share of errors or mean deviance
    standard_errors: FloatArray
    folds: int

    @property
    def coefficients(self) -> FloatArray:
        return self.path.coefficients[self.step]

    def to_frame(self) -> "pd.DataFrame":
        """For each λ, the held-out loss, its standard error, and whether it was chosen."""
        import pandas as pd

        chosen = np.arange(len(self.losses)) == self.step
        columns = {self.criterion: self.losses, "standard_error": self.standard_errors, "chosen": chosen}
        return pd.DataFrame(columns, pd.Index(self.path.lambdas, name="lambda"))


class LassoSelection(Selection[LassoPath]):
    @property
    def intercept(self) -> FloatArray:
        return self.path.intercepts[self.step]

    def probabilities(self, X: ArrayLike) -> FloatArray:
        return self.path.probabilities(X, self.step)


def choose_lambda(
    X: ArrayLike,
    y: ArrayLike,
    patients: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    folds: int = 10,
    criterion: str = "error",
    one_standard_error: bool = False,
    seed: int | Sequence[int] = 0,
) -> LassoSelection:
    """Fit the path, and choose the largest λ of least loss in stratified, patient-grouped cross-validation.

    With `one_standard_error`, any loss within one standard error of the least counts as least. Counting errors is
    blind to a model that ranks a few cases first but calls none, so where that leaves no feature, deviance decides.

    Parameters
    ----------
    X, y, groups
        As for `lasso_path`.
    patients : array, optional
        Each sample's patient. A patient's samples stay in one fold.
    folds : int
        Fewer are used if a class has fewer patients.
    criterion : "error" or "deviance"
    one_standard_error : bool
    seed : int

    Examples
    --------
    >>> chosen = choose_lambda([[0.1], [0.2], [0.3], [0.7], [0.8], [0.9]], [0, 0, 0, 1, 1, 1])
    >>> chosen.probabilities([[0.15], [0.85]]).argmax(axis=1).tolist()
    [0, 1]
    """
    if criterion not in ("error", "deviance"):
        raise InputError(f'The criterion is "error" or "deviance", not "{criterion}".', field="criterion")
    X, classes, codes = check_samples(X, y)
    fold_of = inner_folds(codes, patients, folds, seed)
    held_out = fold_of == np.arange(fold_of.max() + 1)[:, None]
    sizes = held_out.sum(axis=1)
    path = fit_path(X, classes, codes, None, groups)
    scores = [
        fit_path(X[~held], classes, codes[~held], path.lambdas, groups).class_scores(X[held]) for held in held_out
    ]

    def choose(criterion: str) -> LassoSelection:
        pairs = zip(scores, held_out, strict=True)
        fold_losses = np.array([_losses(own, codes[held], criterion).sum(axis=1) for own, held in pairs])
        step, losses, standard_errors = _least_loss(fold_losses, sizes, one_standard_error)
        return LassoSelection(path, step, criterion, losses, standard_errors, len(sizes))

    selection = choose(criterion)
    return selection if path.used_coefficients[selection.step].any() else choose("deviance")


def choose_cox_lambda(
    X: ArrayLike,
    survival: Survival,
    *,
    groups: ArrayLike | None = None,
    ridge: bool = False,
    folds: int = 10,
    one_standard_error: bool = False,
    seed: int | Sequence[int] = 0,
) -> Selection[CoxPath]:
    """Fit Cox's path, and choose the λ of the greatest cross-validated partial likelihood.

    A fold's own risk sets would be too small to judge by. Its loss is that of all samples less that of its training
    samples (Verweij and van Houwelingen, 1993).

    Parameters
    ----------
    X, groups, ridge
        As for `cox_path`.
    survival : Survival
        From `define_survival`. A patient's samples stay in one fold.
    folds : int
        Fewer are used if fewer patients had the event.
    one_standard_error : bool
        Take the largest λ whose loss is within one standard error of the least.
    seed : int

    Examples
    --------
    >>> from cytocore import define_survival
    >>> blasts = [[0.9], [0.7], [0.8], [0.5], [0.6], [0.3], [0.4], [0.1]]
    >>> survival = define_survival(time=[1, 2, 3, 5, 8, 13, 21, 34], event=[1, 1, 1, 1, 1, 1, 0, 0])
    >>> bool(choose_cox_lambda(blasts, survival).coefficients[0] > 0)
    True
    """
    X = check_features(X, len(survival))
    fold_of = inner_survival_folds(survival, folds, seed)
    path = fit_cox_path(X, survival, None, groups, ridge)
    everyone = RiskSets.of(survival)
    fold_losses = []
    for fold in range(fold_of.max() + 1):
        train = np.flatnonzero(fold_of != fold)
        trained = fit_cox_path(X[train], survival.take(train), path.lambdas, groups, ridge)
        fold_losses.append(2 * (everyone.loss(trained.scores(X)) + trained.log_likelihoods))
    step, losses, standard_errors = _least_loss(np.array(fold_losses), np.bincount(fold_of), one_standard_error)
    return Selection(path, step, "deviance", losses, standard_errors, len(fold_losses))


def _least_loss(
    fold_losses: FloatArray, sizes: IntArray, one_standard_error: bool
) -> tuple[int, FloatArray, FloatArray]:
    """From each fold's total at each λ: the chosen step, the mean losses and their standard errors."""
    losses = fold_losses.sum(axis=0) / sizes.sum()
    spread = np.average((fold_losses / sizes[:, None] - losses) ** 2, axis=0, weights=sizes)
    standard_errors = np.sqrt(spread / (len(sizes) - 1))
    best = losses.argmin()
    enough = losses[best] + standard_errors[best] if one_standard_error else losses[best]
    return int(np.argmax(losses <= enough)), losses, standard_errors


def _losses(scores: FloatArray, codes: IntArray, criterion: str) -> FloatArray:
    if criterion == "error":
        return (scores.argmax(axis=-1) != codes).astype(float)
    surprise = np.logaddexp.reduce(scores, axis=-1) - scores[:, np.arange(len(codes)), codes]
    return 2 * np.minimum(surprise, MAX_SURPRISE)
