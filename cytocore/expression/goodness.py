"""How well a mixture describes its values."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from cytocore.arrays import FloatArray
from cytocore.expression.mixture import Mixture

_MOST_BINS = 50
_EXPECTED_IN_A_BIN = 10  # at least


@dataclass(frozen=True)
class Goodness:
    chi_square: float
    degrees_of_freedom: int
    p_value: float  # small rejects the mixture; NaN when the values are too few for the test
    largest_cdf_gap: float
    expected_quantiles: FloatArray
    observed_quantiles: FloatArray


def goodness_of_fit(mixture: Mixture, values: FloatArray) -> Goodness:
    ascending = np.sort(values, axis=None)
    count = len(ascending)
    bins = max(min(_MOST_BINS, count // _EXPECTED_IN_A_BIN), 1)
    edges = _quantiles(mixture, np.arange(1, bins) / bins)
    observed = np.diff(np.searchsorted(ascending, edges), prepend=0, append=count)
    expected = count * np.diff(mixture.cdf(edges), prepend=0, append=1)
    chi_square = float(((observed - expected) ** 2 / expected).sum())
    degrees = bins - 3 * len(mixture.means)
    excess = np.arange(1, count + 1) / count - mixture.cdf(ascending)
    ranks = np.unique(np.linspace(0.001, 0.999, 200) * count // 1).astype(int)
    return Goodness(
        chi_square,
        max(degrees, 0),
        float(chdtrc(degrees, chi_square)) if degrees > 0 else np.nan,
        float(max(excess.max(), 1 / count - excess.min())),
        _quantiles(mixture, (ranks + 0.5) / count),
        ascending[ranks],
    )


def _quantiles(mixture: Mixture, shares: FloatArray) -> FloatArray:
    grid = np.sort(mixture.means + mixture.sds * np.linspace(-6, 6, 1000)[:, None], axis=None)
    return np.interp(shares, mixture.cdf(grid), grid)
