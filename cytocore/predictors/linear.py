"""Scores that are linear in standardised features."""

from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.measurements import FeatureTable
from cytocore.predictors.model import Contributions, Model, Path, Weights, require
from cytocore.selection import take_columns
from cytocore.solver.risk_sets import BaselineHazard


def standardisation(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each column's mean and population SD. A column that is constant but for rounding gets an SD of 0."""
    mean, sd = values.mean(axis=0), values.std(axis=0)
    return mean, np.where(sd > 1e-12 * np.abs(mean), sd, 0.0)


def standardised(values: FloatArray, mean: FloatArray, sd: FloatArray) -> FloatArray:
    return np.divide(values - mean, sd, out=np.zeros(values.shape), where=sd > 0)


@dataclass(frozen=True)
class LinearModel(Model[FeatureTable]):
    """score = intercept + Σ coefficient · (x − mean) / sd"""

    features: list[str]
    mean: FloatArray
    sd: FloatArray
    coefficients: FloatArray  # features, or features × classes
    intercept: FloatArray  # no axis, or classes
    regularisation: Path | None = None
    baseline: BaselineHazard | None = None

    def __post_init__(self) -> None:
        size = len(self.features)
        require(len(set(self.features)) == size, "two features have the same name")
        require(self.mean.shape == self.sd.shape == (size,), "each feature needs one mean and one SD")
        require(self.intercept.ndim <= 1, "the intercept has too many axes")
        require(self.coefficients.shape == (size, *self.intercept.shape), "the coefficients do not fit the features")
        require((self.sd >= 0).all(), "an SD is negative")

    def inputs(self) -> list[str]:
        return [self.features[column] for column in np.flatnonzero(self.weights().magnitudes)]

    def scores(self, data: FeatureTable) -> FloatArray:
        return self.intercept + self.terms(data).sum(axis=1)

    def contributions(self, data: FeatureTable) -> Contributions:
        return Contributions.by_channel(self.inputs(), self.terms(data), self.intercept)

    def terms(self, data: FeatureTable) -> FloatArray:
        """Samples × inputs. Summed row by row, they give a sample the same score alone as in any company."""
        used = np.flatnonzero(self.weights().magnitudes)
        values = standardised(take_columns(data, self.inputs()).values, self.mean[used], self.sd[used])
        return np.einsum("sf,f...->sf...", values, self.coefficients[used], order="C")

    def weights(self) -> Weights:
        return Weights("coefficient", self.features, self.coefficients)

    def path(self) -> Path | None:
        return self.regularisation

    def baseline_hazard(self) -> BaselineHazard | None:
        return self.baseline
