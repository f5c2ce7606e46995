"""Linear discriminant analysis on channel means: the baseline of Manninen et al., PLoS ONE 2013."""

import numpy as np

from cytocore.arrays import IntArray
from cytocore.measurements import FeatureTable, Measurements
from cytocore.predictors.base import Predictor
from cytocore.predictors.linear import LinearModel, standardisation, standardised
from cytocore.progress import Progress, unreported
from cytocore.statistics.tables import feature_table


class MeanLda(Predictor):
    """Gaussian classes with one covariance Σ: score_k = xᵀΣ⁻¹μ_k − μ_kᵀΣ⁻¹μ_k / 2 + ln prior_k."""

    name = "mean_lda"
    model_type = LinearModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> FeatureTable:
        return feature_table(data, self.params["features"], progress)

    def learn(self, data: FeatureTable, y: IntArray, groups: IntArray, progress: Progress = unreported) -> LinearModel:
        mean, sd = standardisation(data.values)
        values = standardised(data.values, mean, sd)
        counts = np.bincount(y)
        centres = np.array([values[y == label].mean(axis=0) for label in range(len(counts))])
        residuals = (values - centres[y]) / np.sqrt(max(len(y) - len(counts), 1))
        _, spread, axes = np.linalg.svd(residuals, full_matrices=False)
        whitening = axes[spread > 1e-6] / spread[spread > 1e-6, None]
        coefficients = whitening.T @ (whitening @ centres.T) * (sd > 0)[:, None]
        intercept = np.log(counts / len(y)) - (centres.T * coefficients).sum(axis=0) / 2
        if len(counts) == 2:
            coefficients, intercept = coefficients[:, 1] - coefficients[:, 0], intercept[1] - intercept[0]
        return LinearModel(list(data.names), mean, sd, coefficients, np.asarray(intercept))
