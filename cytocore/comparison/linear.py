"""One weighted linear model for each feature, with variances moderated as in limma (Smyth, SAGMB 2004)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, polygamma

from cytocore.arrays import FloatArray, IntArray
from cytocore.comparison.design import Design, membership

_NUMBERS_AT_ONCE = 250_000  # of a block of features, which then stays in the processor's cache
_NEGLIGIBLE = 1e-9  # of a matrix's largest eigenvalue
_LEAST_VARIANCE = 1e-5  # of the median variance; the logarithm of zero would swamp all others


@dataclass(frozen=True)
class Fit:
    effects: FloatArray  # the positive group less the other; NaN where the values at hand cannot tell it
    unscaled_variances: FloatArray  # of the effects, if the residual variance were 1
    variances: FloatArray  # of the residuals
    degrees_of_freedom: FloatArray


def fit_features(design: Design, values: FloatArray, weights: FloatArray | None = None) -> Fit:
    """`values` and `weights` are units × features. A missing value takes no part in its feature's model."""
    step = max(_NUMBERS_AT_ONCE // design.columns.size, 16)
    parts = [
        _least_squares(design, values[:, at : at + step], None if weights is None else weights[:, at : at + step])
        for at in range(0, values.shape[1], step)
    ]
    return Fit(*np.hstack(parts))


def fitted_values(design: Design, values: FloatArray) -> FloatArray:
    """Of the unweighted model, for values without gaps."""
    members, sizes = membership(design.blocks), np.bincount(design.blocks)[:, None]
    columns = design.columns - (members @ design.columns / sizes)[design.blocks]
    return (members @ values / sizes)[design.blocks] + columns @ (np.linalg.pinv(columns, _NEGLIGIBLE) @ values)


def _least_squares(design: Design, values: FloatArray, weights: FloatArray | None) -> FloatArray:
    """The fields of a `Fit`, as rows. Each block's mean is taken out first, so a thousand pairs cost no more than one.

    Without weights or gaps, all features share one column of weights, and so one matrix to invert.
    """
    weights = np.ones((len(values), 1)) if weights is None else weights
    if (missing := np.isnan(values)).any():
        weights, values = np.where(missing, 0, weights), np.where(missing, 0, values)
    members = membership(design.blocks)
    block_weights = members @ weights

    def within_blocks(column: FloatArray) -> FloatArray:
        means = members @ (weights * column) / np.where(block_weights > 0, block_weights, 1)
        return column - means[design.blocks]

    y = within_blocks(values)
    x = np.stack([within_blocks(column[:, None]).T for column in design.columns.T], axis=1)  # features × p × units
    weighted_y = weights * y
    gram = (x * weights.T[:, None]) @ x.swapaxes(1, 2)
    moments = weighted_y.T @ design.columns

    eigenvalues, vectors = np.linalg.eigh(gram)
    kept = eigenvalues > _NEGLIGIBLE * weights.sum(axis=0)[:, None]
    inverse = (vectors * np.where(kept, 1 / np.where(kept, eigenvalues, 1), 0)[:, None]) @ vectors.swapaxes(1, 2)
    coefficients = np.einsum("...ij,...j->...i", inverse, moments)
    is_estimable = (vectors[:, 0] ** 2).sum(axis=1, where=kept) > 1 - 1e-6

    degrees = np.count_nonzero(weights, axis=0) - np.count_nonzero(block_weights, axis=0) - kept.sum(axis=1)
    total = np.einsum("ij,ij->j", weighted_y, y)
    residual = total - np.einsum("ij,ij->i", coefficients, moments)
    variances = np.where(residual > 1e-12 * total, residual, 0) / np.maximum(degrees, 1)
    effects = np.where(is_estimable, coefficients[:, 0], np.nan)
    return np.array(np.broadcast_arrays(effects, inverse[:, 0, 0], variances, degrees))


def moderate(variances: FloatArray, degrees: FloatArray, families: IntArray) -> tuple[FloatArray, FloatArray]:
    """Each variance, drawn towards those of its family, and the degrees of freedom that it then has."""
    moderated, total = variances.copy(), degrees.copy()
    for family in np.unique(families):
        own = families == family
        prior, prior_degrees = _prior(variances[own], degrees[own])
        trust = degrees[own] / (degrees[own] + prior_degrees)
        moderated[own] = trust * variances[own] + (1 - trust) * prior
        total[own] = np.minimum(degrees[own] + prior_degrees, degrees[own].sum())
    return moderated, total


def _prior(variances: FloatArray, degrees: FloatArray) -> tuple[float, float]:
    """The scaled inverse chi-square distribution whose log variances would have the mean and spread seen here."""
    if len(variances) < 2 or not variances.any():
        return 0.0, 0.0
    variances = np.maximum(variances, _LEAST_VARIANCE * np.median(variances[variances > 0]))
    halves, positions = np.unique(degrees / 2, return_inverse=True)
    logs = np.log(variances) - (digamma(halves) - np.log(halves))[positions]
    excess = logs.var(ddof=1) - polygamma(1, halves)[positions].mean()
    if excess <= 1e-9:  # they differ no more than by chance
        return float(variances.mean()), np.inf
    half = brentq(lambda x: polygamma(1, x) - excess, 1e-6, 1e10, xtol=1e-12)
    return float(np.exp(logs.mean() + digamma(half) - np.log(half))), 2 * half
