"""Whether a sample is unlike the data on which a model was trained."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from cytocore.arrays import FloatArray
from cytocore.measurements import Measurements
from cytocore.predictors.model import require
from cytocore.selection import take_columns
from cytocore.statistics.tables import feature_table

FALSE_ALARMS = 0.01  # of samples, if every feature were Gaussian


@dataclass(frozen=True)
class Departure:
    feature: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class TrainingRange:
    """Limits on each needed column, or on each needed channel's mean and SD."""

    features: list[str]
    low: FloatArray
    high: FloatArray

    def __post_init__(self) -> None:
        require(self.low.shape == self.high.shape == (len(self.features),), "each feature needs two limits")

    @classmethod
    def of(cls, training: Measurements) -> "TrainingRange":
        """The wider of Student's prediction interval, Bonferroni-corrected, and the range seen plus one SD."""
        table = feature_table(training, "means_and_sds")
        count, values = len(table), table.values
        mean, sd = values.mean(axis=0), values.std(axis=0, ddof=1)
        quantile = -stdtrit(count - 1, FALSE_ALARMS / (2 * max(len(table.names), 1)))
        reach = quantile * sd * np.sqrt(1 + 1 / count)
        low = np.minimum(mean - reach, values.min(axis=0) - sd)
        high = np.maximum(mean + reach, values.max(axis=0) + sd)
        return cls(list(table.names), low, high)

    def departures(self, data: Measurements) -> list[list[Departure]]:
        values = take_columns(feature_table(data, "means_and_sds"), self.features).values
        return [
            [
                Departure(self.features[column], float(row[column]), float(self.low[column]), float(self.high[column]))
                for column in np.flatnonzero((row < self.low) | (row > self.high))
            ]
            for row in values
        ]
