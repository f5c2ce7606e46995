"""Read counts on a scale for linear models: TMM (Robinson and Oshlack 2010) and voom (Law et al. 2014)."""

import numpy as np

from cytocore.arrays import BoolArray, FloatArray
from cytocore.comparison.design import Design
from cytocore.comparison.linear import fitted_values

LEAST_READS = 10  # in a library of the median size
FEWEST_FOR_TMM = 1000  # genes. It assumes that most do not differ, which need not hold for a chosen few
_FEWEST_FOR_A_TREND = 10
_TREND_POINTS = 100


def log2_cpm(counts: FloatArray, library_sizes: FloatArray) -> FloatArray:
    return np.log2((counts + 0.5) * (1e6 / (library_sizes[:, None] + 1)))


def has_enough_reads(counts: FloatArray, library_sizes: FloatArray, smaller_group: int) -> BoolArray:
    """In as many samples as the smaller group has, whichever they are; of a large group, in most."""
    needed = min(smaller_group, 10 + 0.7 * (smaller_group - 10))
    least = LEAST_READS * library_sizes / np.median(library_sizes)
    return np.count_nonzero(counts >= least[:, None], axis=0) >= needed


def effective_sizes(counts: FloatArray, library_sizes: FloatArray) -> FloatArray:
    """Library sizes, corrected for the few abundant genes that take reads from all others."""
    if counts.shape[1] < FEWEST_FOR_TMM:
        return library_sizes
    shares = counts / library_sizes[:, None]
    upper_quartiles = np.quantile(shares, 0.75, axis=1)
    usual = np.abs(upper_quartiles - upper_quartiles.mean()).argmin()
    log_factors = np.array(
        [
            _trimmed_mean_ratio(own, size, shares[usual], library_sizes[usual])
            for own, size in zip(shares, library_sizes, strict=True)
        ]
    )
    return library_sizes * np.exp(log_factors - log_factors.mean())


def _trimmed_mean_ratio(shares: FloatArray, size: float, usual: FloatArray, usual_size: float) -> float:
    """Without the 30% of ratios and the 5% of abundances at either end, each gene weighted by its precision."""
    both = (shares > 0) & (usual > 0)
    shares, usual = shares[both], usual[both]
    ratios = shares / usual
    kept = _is_central(ratios, 0.3) & _is_central(shares * usual, 0.05)
    if not kept.any():
        return 0.0
    shares, usual = shares[kept], usual[kept]
    variances = (1 - shares) / (shares * size) + (1 - usual) / (usual * usual_size)
    return float(np.average(np.log(ratios[kept]), weights=1 / variances))


def _is_central(values: FloatArray, trim: float) -> BoolArray:
    if not len(values):
        return np.zeros(0, bool)
    ascending, cut = np.sort(values), int(trim * len(values))
    return (values >= ascending[cut]) & (values <= ascending[-1 - cut])


def precision_weights(design: Design, log_cpm: FloatArray, library_sizes: FloatArray) -> FloatArray | None:
    """Units × genes: the inverse of the variance that genes have at each value's expected count."""
    if log_cpm.shape[1] < _FEWEST_FOR_A_TREND:
        return None
    log_millions = np.log2((library_sizes[:, None] + 1) / 1e6)
    filled = np.where(np.isnan(log_cpm), np.nanmean(log_cpm, axis=0), log_cpm) if np.isnan(log_cpm).any() else log_cpm
    expected = fitted_values(design, filled)
    # The degrees of freedom are the same for all genes, and would only scale all weights alike.
    root_sds = np.mean((filled - expected) ** 2, axis=0) ** 0.25
    points, trend = _lowess(filled.mean(axis=0) + log_millions.mean(), root_sds)
    root_sd = np.interp(expected + log_millions, points, np.maximum(trend, 1e-3))
    return 1 / np.square(np.square(root_sd))


def _lowess(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Cleveland's robust local lines through the nearest half of the points, at even steps of x."""
    points = np.linspace(x.min(), x.max(), _TREND_POINTS)
    distances = np.abs(x - points[:, None])
    reach = np.partition(distances, len(x) // 2, axis=1)[:, len(x) // 2, None]
    near = np.minimum(distances / np.maximum(reach, 1e-9), 1)
    near = 1 - near * near * near
    near = near * near * near
    terms, trust = np.column_stack([np.ones(len(x)), x, y, x * x, x * y]), np.ones(len(x))
    for _ in range(4):
        sums = near @ (terms * trust[:, None])
        mean_x, mean_y, mean_xx, mean_xy = (sums[:, 1:] / np.maximum(sums[:, :1], 1e-300)).T
        slopes = (mean_xy - mean_x * mean_y) / np.maximum(mean_xx - mean_x**2, 1e-9)
        trend = mean_y + slopes * (points - mean_x)
        misses = np.abs(y - np.interp(x, points, trend))
        trust = (1 - np.minimum(misses / max(6 * np.median(misses), 1e-12), 1) ** 2) ** 2
    return points, trend
