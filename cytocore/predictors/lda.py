"""Linear discriminant analysis on channel means: the baseline of Manninen et al., PLoS ONE 2013."""

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import FeatureTable, Measurements
from cytocore.predictors.base import Predictor
from cytocore.predictors.linear import LinearModel, standardisation, standardised
from cytocore.predictors.settings import FeatureSettings
from cytocore.progress import Progress, unreported
from cytocore.statistics.tables import feature_table

LEAST_SHRINKAGE = 1e-10  # matters only where features repeat each other or never vary within a class


class MeanLDA(FeatureSettings, Predictor[FeatureTable, IntArray, LinearModel]):
    """Linear discriminant analysis on channel means, or on a table's columns.

    The classes are Gaussian with one covariance Σ: score_k = xᵀΣ⁻¹μ_k − μ_kᵀΣ⁻¹μ_k / 2 + ln prior_k.

    Examples
    --------
    >>> X = [[0.1, 0.5], [0.2, 0.4], [0.3, 0.6], [0.7, 0.5], [0.8, 0.6], [0.9, 0.4]]
    >>> model = MeanLDA().fit(X, ["normal"] * 3 + ["AML"] * 3)
    >>> model.predict([[0.15, 0.5], [0.85, 0.5]]).tolist()
    ['normal', 'AML']
    """

    name = "mean_lda"
    model_type = LinearModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> FeatureTable:
        return feature_table(data, self.features, progress)

    def learn(self, data: FeatureTable, y: IntArray, groups: IntArray, progress: Progress = unreported) -> LinearModel:
        mean, sd = standardisation(data.values)
        values = standardised(data.values, mean, sd)
        counts = np.bincount(y)
        centres = np.array([values[y == label].mean(axis=0) for label in range(len(counts))])
        coefficients = _solve_covariance(values - centres[y], max(len(y) - len(counts), 1), centres.T)
        coefficients *= (sd > 0)[:, None]
        intercept = np.log(counts / len(y)) - (centres.T * coefficients).sum(axis=0) / 2
        if len(counts) == 2:
            coefficients, intercept = coefficients[:, 1] - coefficients[:, 0], intercept[1] - intercept[0]
        return LinearModel(list(data.names), mean, sd, coefficients, np.asarray(intercept))


def _solve_covariance(residuals: FloatArray, freedom: int, right: FloatArray) -> FloatArray:
    """Σ⁻¹ · right. With under two samples a feature, plain LDA falls towards chance, so Σ is then shrunk towards a
    multiple of the identity by the oracle approximating rule of Chen, Wiesel, Eldar and Hero (2010).
    """
    features = residuals.shape[1]
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    variances = singular_values**2 / freedom
    trace, squares = variances.sum(), variances @ variances
    shrinkage = LEAST_SHRINKAGE
    if 2 * features > freedom:
        weight, unevenness = squares + trace**2, (freedom + 1) * (squares - trace**2 / features)
        shrinkage = weight / unevenness if unevenness > weight else 1.0
    floor = shrinkage * max(trace / features, LEAST_SHRINKAGE)
    along = axes @ right
    solution = axes.T @ (along / ((1 - shrinkage) * variances + floor)[:, None])
    return solution + (right - axes.T @ along) / floor if features > len(axes) else solution
