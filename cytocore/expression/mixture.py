"""Maximum-likelihood mixtures of one-dimensional Gaussians.

EM crawls where components overlap, so it only opens the search, and Newton's method ends it. Both work on bins that
keep their values' mean and variance, which makes their cost independent of the number of values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtr

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import as_numbers

if TYPE_CHECKING:
    import pandas as pd

MOST_COMPONENTS = 12
_LEAST_LOG_SD = np.log(1e-4)  # of standardised values; tied values would otherwise make the likelihood unbounded
_RANDOM_STARTS = 6
_LEAST_PROGRESS = 2e-7  # of the log-likelihood of one value, over so many steps:
_PATIENCE = 6


@dataclass(frozen=True)
class Mixture:
    weights: FloatArray  # components are ordered by mean
    means: FloatArray
    sds: FloatArray
    log_likelihood: float
    count: int  # of the values fitted

    @property
    def aic(self) -> float:
        return 2 * (3 * len(self.means) - 1) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return float(np.log(self.count)) * (3 * len(self.means) - 1) - 2 * self.log_likelihood

    @property
    def borders(self) -> FloatArray:
        """Where neighbours are equally probable, between their means; NaN where one prevails throughout."""
        return np.array([self.border(slice(k - 1, k), slice(k, k + 1)) for k in range(1, len(self.means))])

    def border(self, lower: slice, upper: slice) -> float:
        left, right = self.means[lower][-1], self.means[upper][0]
        if not self.log_odds(left, lower, upper) < 0 < self.log_odds(right, lower, upper):
            return np.nan
        return brentq(self.log_odds, left, right, args=(lower, upper), xtol=1e-12 * (right - left))

    def log_odds(self, x: ArrayLike, lower: slice, upper: slice) -> FloatArray:
        terms = self.log_densities(x)
        return np.logaddexp.reduce(terms[..., upper], axis=-1) - np.logaddexp.reduce(terms[..., lower], axis=-1)

    def log_densities(self, x: ArrayLike) -> FloatArray:
        """ln(weight × density) of each component, along a new last axis."""
        z = (np.asarray(x)[..., None] - self.means) / self.sds
        return np.log(self.weights / (self.sds * np.sqrt(2 * np.pi))) - z * z / 2

    def cdf(self, x: ArrayLike) -> FloatArray:
        return ndtr((np.asarray(x)[..., None] - self.means) / self.sds) @ self.weights

    def to_frame(self) -> "pd.DataFrame":
        """A row for each component."""
        import pandas as pd

        return pd.DataFrame({"weight": self.weights, "mean": self.means, "sd": self.sds})


def fit_mixture(values: ArrayLike, components: int = 2) -> Mixture:
    """Fit a mixture of Gaussians by maximum likelihood, from several starts.

    Parameters
    ----------
    values : array of numbers, of any shape
        They are pooled. Missing values are left out.
    components : int, 1 to 12

    Returns
    -------
    Mixture
        With `weights`, `means`, `sds`, `log_likelihood`, `aic`, `bic`, the `borders` and `to_frame()`.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal([0, 4], 0.5, (500, 2))
    >>> fit_mixture(values, 2).borders.round().tolist()
    [2.0]
    """
    return fit_mixtures(values, [components])[0]


def fit_mixtures(values: ArrayLike, counts: Sequence[int]) -> list[Mixture]:
    """The most likely mixture for each count of components."""
    x = as_numbers(values, "values").ravel()
    x = x[~np.isnan(x)]
    most = max(counts)
    if min(counts) < 1 or most > MOST_COMPONENTS:
        raise InputError(f"A mixture has 1 to {MOST_COMPONENTS} components.", field="components")
    if np.isinf(x).any():
        raise InputError("A mixture cannot be fitted to infinite values. Leave zeros out before taking logarithms.")
    if len(np.unique(x[:1000])) <= most and len(np.unique(x)) <= most:
        raise InputError(f"A mixture of {most} Gaussians needs more than {most} different values.")

    centre = x.mean()
    x -= centre
    spread = np.sqrt(x @ x / len(x))
    x /= spread
    histogram = _histogram(x)
    coarse, fine = _merge(histogram, 48), _merge(histogram, 512)
    random = np.random.default_rng(0)
    rough = [np.zeros((3, 1))]  # rows: ln weight, mean, ln SD
    while len(rough) < most:
        starts = _expectation_maximisation(_starts(rough[-1], fine, random), coarse)
        for steps, survivors in (6, 4), (24, 1):
            starts = _most_likely(*_climb(starts, coarse, steps=steps, tolerance=1e-6), survivors)
        rough.append(starts[0])

    mixtures = []
    for components in counts:
        (best,), _ = _climb(rough[components - 1][None], fine, steps=200, tolerance=1e-13)
        log_weights, means, log_sds = best[:, np.argsort(best[1])]
        weights, sds = np.exp(log_weights) / np.exp(log_weights).sum(), np.exp(log_sds)
        log_likelihood = _log_likelihood(x, weights, means, sds) - len(x) * float(np.log(spread))
        mixtures.append(Mixture(weights, centre + spread * means, spread * sds, log_likelihood, len(x)))
    return mixtures


class _Bins(NamedTuple):
    shares: FloatArray
    means: FloatArray
    variances: FloatArray


def _histogram(x: FloatArray, divisions: int = 16384) -> _Bins:
    """Bins that are narrow in the bulk and widen in the tails, so that a far outlier costs no resolution."""
    low, median, high = np.quantile(x[:: len(x) // 1000 + 1], [0.05, 0.5, 0.95])
    position = x - median
    position /= np.abs(position) + (high - low or 1)
    index = ((position + 1) * (divisions / 2)).astype(np.intp)
    return _pool(index, None, x, x * x)


def _merge(bins: _Bins, divisions: int) -> _Bins:
    """Fewer bins: even edges resolve the tails, and edges at quantiles the bulk."""
    by_value = (bins.means - bins.means[0]) / (np.ptp(bins.means) or 1)
    by_rank = np.cumsum(bins.shares) - bins.shares / 2
    index = (by_value * divisions).astype(np.intp) + (by_rank * divisions).astype(np.intp)
    return _pool(index, bins.shares, bins.shares * bins.means, bins.shares * (bins.means**2 + bins.variances))


def _pool(index: IntArray, counts: FloatArray | None, sums: FloatArray, squares: FloatArray) -> _Bins:
    totals = np.array([np.bincount(index, weights) for weights in (counts, sums, squares)])
    count, total, square = totals[:, totals[0] > 0]
    return _Bins(count / count.sum(), total / count, np.maximum(square / count - (total / count) ** 2, 0))


def _starts(smaller: FloatArray, bins: _Bins, random: np.random.Generator) -> FloatArray:
    """Starts × 3 × components: each component of the smaller mixture split in two, and means at various quantiles."""
    components = smaller.shape[1] + 1
    starts = []
    for k, (log_weight, mean, log_sd) in enumerate(smaller.T):
        halves = [[log_weight - np.log(2)] * 2, mean + np.exp(log_sd) * np.array([-0.6, 0.6]), [log_sd - 0.2] * 2]
        starts.append(np.c_[np.delete(smaller, k, axis=1), halves])
    even = (np.arange(components) + 0.5) / components
    for shares in [even, np.linspace(0.002, 0.998, components), *random.random((_RANDOM_STARTS, components))]:
        narrow = np.full(components, -np.log(components))
        starts.append(np.array([narrow, np.interp(shares, np.cumsum(bins.shares), bins.means), narrow]))
    return np.array(starts)


def _expect(parameters: FloatArray, bins: _Bins) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Each start's objective; and for starts × components × bins, the posteriors, z and the mean of z².

    Subtracting the sum of the weights makes them add up to 1 at the maximum, with no constraint.
    """
    log_weights, means, log_sds = parameters.transpose(1, 0, 2)[..., None]
    precision = np.exp(-log_sds)
    z = (bins.means - means) * precision
    squares = z * z + bins.variances * precision**2
    terms = log_weights - log_sds - squares / 2
    top = terms.max(axis=1, keepdims=True)
    densities = np.exp(np.maximum(terms - top, -100))  # subnormal numbers are slow
    total = densities.sum(axis=1, keepdims=True)
    objective = (top + np.log(total))[:, 0] @ bins.shares - np.exp(log_weights).sum(axis=(1, 2))
    return objective, densities / total, z, squares


def _expectation_maximisation(parameters: FloatArray, bins: _Bins, steps: int = 8) -> FloatArray:
    for _ in range(steps):
        mass = _expect(parameters, bins)[1] * bins.shares
        weights = mass.sum(axis=2)
        means = mass @ bins.means / weights
        variances = mass @ (bins.means**2 + bins.variances) / weights - means**2
        log_sds = np.log(np.maximum(variances, np.exp(2 * _LEAST_LOG_SD))) / 2
        parameters = np.stack([np.log(weights), means, log_sds], axis=1)
    return parameters


def _climb(parameters: FloatArray, bins: _Bins, *, steps: int, tolerance: float) -> tuple[FloatArray, FloatArray]:
    """Damped Newton ascent from every start at once. Gives the parameters reached and their objectives.

    More components than the values have lie on a flat ridge, along which the ascent would creep on for no gain.
    Two components give the border, so they always climb to the top.
    """
    parameters = parameters.copy()
    objective, *state = _expect(parameters, bins)
    damping = np.full(len(parameters), 1e-2)
    moving = np.arange(len(parameters))
    history = [objective.copy()]
    for _ in range(steps):
        gradient, curvature = _derivatives(parameters[moving], bins, *(part[moving] for part in state))
        sizes, directions = np.linalg.eigh(curvature)
        along = np.einsum("sij,si->sj", directions, gradient)
        lengths = along / (np.abs(sizes) + damping[moving, None])  # |size| also climbs away from a saddle
        step = np.einsum("sij,sj->si", directions, lengths).reshape(len(moving), 3, -1).clip(-1, 1)
        step[:, 1] *= np.exp(parameters[moving, 2])
        trial = parameters[moving] + step
        trial[:, 2] = np.maximum(trial[:, 2], _LEAST_LOG_SD)
        reached, *trial_state = _expect(trial, bins)
        better = reached > objective[moving]
        for kept, tried in zip([parameters, objective, *state], [trial, reached, *trial_state], strict=True):
            kept[moving[better]] = tried[better]
        damping[moving] *= np.where(better, 0.25, 6)
        moving = moving[(along * lengths).sum(axis=1) > tolerance]
        history.append(objective.copy())
        creeps = len(history) > _PATIENCE and max(objective - history[-1 - _PATIENCE]) < _LEAST_PROGRESS
        if not len(moving) or (creeps and parameters.shape[2] > 2):
            break
    return parameters, objective


def _derivatives(
    parameters: FloatArray, bins: _Bins, posteriors: FloatArray, z: FloatArray, squares: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The gradient and the negated Hessian, with each mean measured in its component's SD."""
    starts, _, components = parameters.shape
    scores = np.stack([np.ones_like(z), z, squares - 1], axis=2)  # starts × components × 3 × bins
    expected = scores * posteriors[:, :, None]
    own = (expected * bins.shares) @ scores.swapaxes(2, 3)
    gradient = own[:, :, 0].copy()
    mass, shift, stretch = gradient.transpose(2, 0, 1)
    weights = np.exp(parameters[:, 0])
    own[:, :, 0, 0] -= weights
    own[:, :, 1, 1] -= mass
    own[:, :, 1, 2] -= 2 * shift
    own[:, :, 2, 1] -= 2 * shift
    own[:, :, 2, 2] -= 2 * (stretch + mass)
    gradient[:, :, 0] -= weights

    flat = expected.swapaxes(1, 2).reshape(starts, 3 * components, -1)
    curvature = (flat * bins.shares) @ flat.swapaxes(1, 2)
    curvature -= np.einsum("skij,kl->sikjl", own, np.eye(components)).reshape(curvature.shape)
    free = np.ones(parameters.shape)
    free[:, 2] = (parameters[:, 2] > _LEAST_LOG_SD) | (stretch > 0)
    mask = free.reshape(starts, -1)
    return gradient.swapaxes(1, 2).reshape(starts, -1) * mask, curvature * mask[:, None] * mask[:, :, None]


def _most_likely(parameters: FloatArray, objective: FloatArray, count: int) -> FloatArray:
    """A component that has collapsed onto tied values describes no population, so any other maximum is preferred.

    Components that all coincide are no such maximum, but one Gaussian in disguise.
    """
    differ = np.ptp(parameters[:, 1:], axis=2).max(axis=1) > 0.02
    sound = differ & (parameters[:, 2] > _LEAST_LOG_SD + 0.01).all(axis=1)
    return parameters[np.lexsort([objective, sound])[-count:]]


def _log_likelihood(x: FloatArray, weights: FloatArray, means: FloatArray, sds: FloatArray) -> float:
    heights = np.log(weights / (sds * np.sqrt(2 * np.pi)))[:, None]
    total = 0.0
    for block in np.array_split(x, len(x) // 8192 + 1):  # blocks stay in the processor's cache
        terms = block - means[:, None]
        terms *= terms
        terms *= -0.5 / sds[:, None] ** 2
        terms += heights
        top = terms.max(axis=0)
        terms -= top
        total += top.sum() + np.log(np.exp(terms, out=terms).sum(axis=0)).sum()
    return float(total)
