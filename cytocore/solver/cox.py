"""Cox's proportional hazards model over a path of penalties, in glmnet's convention."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import column_names
from cytocore.solver.path import (
    TOLERANCE,
    PenalisedPath,
    Solutions,
    check_features,
    check_lambdas,
    default_lambdas,
    solve,
)
from cytocore.solver.problem import entry_penalty, pose, pose_ridge, standardise
from cytocore.solver.risk_sets import RiskSets
from cytocore.targets import Survival, define_survival

ENOUGH_DEVIANCE = 0.99
RIDGE_START = 1000  # no λ keeps a feature out of ridge, so its path starts at this multiple of the lasso's
RIDGE_TOLERANCE = 0.05  # of the lasso's, because its many coefficients are each small


@dataclass(frozen=True)
class CoxPath(PenalisedPath):
    BY_STEP = (*PenalisedPath.BY_STEP, "log_likelihoods")

    log_likelihoods: FloatArray  # partial

    def scores(self, X: ArrayLike, steps: int | slice = slice(None)) -> FloatArray:
        """Each sample's log hazard relative to the mean sample, after an axis of lambdas unless one step is named."""
        centred = np.asarray(X, dtype=float).take(self.used, axis=1)
        centred -= self.means[self.used]
        return self.used_coefficients[steps] @ centred.T


def cox_path(
    X: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    lambdas: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    ridge: bool = False,
    tolerance: float = TOLERANCE,
) -> CoxPath:
    """Minimise −partial log-likelihood / n + λ‖β‖₁ on standardised features, with Breslow's ties, for each λ.

    Parameters
    ----------
    X : array or DataFrame, samples × features
    time : array
        How long each patient was followed.
    event : array
        1 or True where follow-up ended in the event, and 0 or False where it was censored.
    lambdas : array, optional
        By default 100 values, geometric from the least that keeps every feature out. That path ends once 99% of the
        deviance is explained (Simon, Friedman, Hastie and Tibshirani, 2011).
    groups : array, optional
        A label for each feature. The penalty becomes λ Σ √size · ‖β‖₂ over the groups.
    ridge : bool
        Makes the penalty λ/2 · ‖β‖₂², which keeps every feature. It often predicts better on small, wide cohorts.
    tolerance : float
        A model has converged when the optimality conditions hold within `tolerance` · λ.

    Returns
    -------
    CoxPath
        With `lambdas`, `coefficients` (lambdas × features, in the features' own units), `converged`, `scores(X)` and
        `to_frame()`.

    Examples
    --------
    >>> blasts = [[0.9], [0.6], [0.8], [0.3], [0.4], [0.1]]
    >>> path = cox_path(blasts, time=[2, 3, 5, 8, 13, 21], event=[1, 1, 1, 1, 0, 0], lambdas=[1, 0.2])
    >>> path.coefficients.round().tolist()
    [[0.0], [3.0]]
    """
    survival = define_survival(time, event)
    values = check_features(X, len(survival))
    if lambdas is None:
        path = fit_cox_path(values, survival, None, groups, ridge, tolerance)
    else:
        falling, places = check_lambdas(lambdas)
        path = fit_cox_path(values, survival, falling, groups, ridge, tolerance).take(places)
    return replace(path, names=column_names(X))


def fit_cox_path(
    X: FloatArray,
    survival: Survival,
    lambdas: FloatArray | None,
    groups: ArrayLike | None = None,
    ridge: bool = False,
    tolerance: float = TOLERANCE,
) -> CoxPath:
    """`cox_path` for checked features, and `lambdas` that strictly fall."""
    if ridge and groups is not None:
        raise InputError("Ridge keeps every feature, so it takes no groups.", field="groups")
    sets = RiskSets.of(survival)
    design, means, scales, varies = standardise(X[sets.order])
    problem = pose(design, sets.event[None], varies, groups, sets.events_at)
    null_loss, saturated_loss = sets.loss(np.zeros(len(X))) / len(X), sets.saturated_loss / len(X)
    null_deviance = max(float(null_loss - saturated_loss), 1e-12)
    least_loss = -np.inf
    if lambdas is None:
        least_loss = saturated_loss + (1 - ENOUGH_DEVIANCE) * null_deviance
        greatest = entry_penalty(problem, sets.null_residuals()[None] @ X / (len(X) * scales))
        lambdas = default_lambdas(greatest * RIDGE_START if ridge else greatest, X)

    used: IntArray
    per_sd: FloatArray
    if ridge:
        used = np.flatnonzero(varies)
        solved = _solve_ridge(design[used + 1].astype(float), sets, lambdas, tolerance, least_loss)
        per_sd = solved.values
    else:
        solved = solve(problem, lambdas, tolerance, least_loss)
        entered = solved.values.any(axis=0)
        used, per_sd = problem.row_of[entered] - 1, solved.values[:, entered]
    explained = (null_loss - solved.losses) / null_deviance
    coefficients, log_likelihoods = per_sd / scales[used], -len(X) * solved.losses
    return CoxPath(solved.lambdas, used, coefficients, solved.converged, explained, means, scales, log_likelihoods)


def _solve_ridge(
    rows: FloatArray, sets: RiskSets, lambdas: FloatArray, tolerance: float, least_loss: float
) -> Solutions:
    """Ridge never leaves the span of the samples, so a square table with the same Gram matrix stands for a wide one."""
    tolerance *= RIDGE_TOLERANCE
    if len(rows) <= len(sets.order):
        return solve(pose_ridge(rows, sets.event[None], sets.events_at), lambdas, tolerance, least_loss)
    gram = rows.T @ rows
    gram[np.diag_indices_from(gram)] += 1e-9 * len(rows)  # centring leaves it singular
    factor = cholesky(gram, check_finite=False)
    solved = solve(pose_ridge(factor, sets.event[None], sets.events_at), lambdas, tolerance, least_loss)
    return solved._replace(values=solve_triangular(factor, solved.values.T, check_finite=False).T @ rows.T)
