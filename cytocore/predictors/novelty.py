"""Whether a sample's features are out of distribution: unlike those of the data on which a model was trained.

Among thousands of columns, every sample has a few that lie outside the range seen. So a sample is judged as a whole,
against how far out each training sample lies when the ranges are taken from the others.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit
from sklearn.utils import gen_batches

from cytocore.arrays import FloatArray
from cytocore.feature_names import parse_feature
from cytocore.measurements import EventCohort, Measurements
from cytocore.predictors.model import require
from cytocore.selection import take_columns
from cytocore.statistics.tables import feature_table

FALSE_ALARMS = 0.01  # of samples, if every feature were Gaussian
FARTHEST = 1000.0  # stands for any value of a feature that never varied
LEAST_MEAN_LIMIT = 0.3  # a Gaussian sample has about 0.07
FEWEST_SAMPLES = 4
SHARE_OUTSIDE = 0.05  # of its features, which a sample may have outside their ranges if no limits were learned
MEANS_MOVED = 0.2  # likewise: by how much channels' means may lie farther out than their SDs, in squared distance
MEANS_MOVED_IN_ALL = 0.75  # the least limit of its sum, since one or two channels move that far by chance
FARTHEST_NAMED = 5
VALUES_AT_ONCE = 50_000


@dataclass(frozen=True)
class Departure:
    feature: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class TrainingRange:
    """The range of each needed column, or of each needed channel's mean and SD.

    A value's distance is 0 in the middle of its range and 1 at either end.
    """

    features: list[str]
    low: FloatArray
    high: FloatArray
    farthest_limit: float | None = None  # of a sample's greatest distance: one feature gone wrong
    mean_limit: float | None = None  # of its mean squared distance, each held to 1: many features that have moved

    def __post_init__(self) -> None:
        require(self.low.shape == self.high.shape == (len(self.features),), "each feature needs two limits")

    @classmethod
    def of(cls, training: Measurements) -> "TrainingRange":
        table = feature_table(training, "means_and_sds")
        names, values, count = list(table.names), table.values, len(table)
        mean, sd = values.mean(axis=0), values.std(axis=0, ddof=1)
        low, high = _range(count, mean, sd, values.min(axis=0), values.max(axis=0))
        if count < FEWEST_SAMPLES or not names:
            return cls(names, low, high)
        ordered = np.sort(values, axis=0)
        farthest, means = np.empty(count), np.empty(count)
        for rows in gen_batches(count, VALUES_AT_ONCE // len(names) + 1):
            own = values[rows]
            squares = np.maximum(sd**2 * (count - 1) - (own - mean) ** 2 * count / (count - 1), 0)
            others = _range(
                count - 1,
                mean - (own - mean) / (count - 1),
                np.sqrt(squares / (count - 2)),
                np.where(own == ordered[0], ordered[1], ordered[0]),
                np.where(own == ordered[-1], ordered[-2], ordered[-1]),
            )
            farthest[rows], means[rows] = _how_far(_distances(own, *others))
        return cls(names, low, high, max(_limit(farthest), 1.0), max(_limit(means), LEAST_MEAN_LIMIT))

    def joined(self, other: "TrainingRange") -> "TrainingRange":
        """Wide enough for the samples of both, which have the same features."""
        return replace(self, low=np.minimum(self.low, other.low), high=np.maximum(self.high, other.high))

    def departures(self, data: Measurements) -> list[list[Departure]]:
        """For each sample that is out of distribution, the features outside their ranges, or else the farthest."""
        rows = take_columns(feature_table(data, "means_and_sds"), self.features).values
        return [self._departures(values, isinstance(data, EventCohort)) for values in rows]

    def _departures(self, values: FloatArray, of_events: bool) -> list[Departure]:
        distances = _distances(values, self.low, self.high)
        if not self._is_unlike(distances, of_events):
            return []
        named = int(np.count_nonzero(distances > 1)) or FARTHEST_NAMED
        return [
            Departure(self.features[at], float(values[at]), float(self.low[at]), float(self.high[at]))
            for at in np.argsort(-distances, kind="stable")[:named]
        ]

    def _is_unlike(self, distances: FloatArray, of_events: bool) -> bool:
        if self.farthest_limit is None or self.mean_limit is None:
            are_many_outside = np.count_nonzero(distances > 1) > SHARE_OUTSIDE * len(distances)
            return bool(are_many_outside) or (of_events and self._has_other_gains(distances))
        farthest, mean = _how_far(distances)
        return bool(farthest > self.farthest_limit or mean > self.mean_limit)

    def _has_other_gains(self, distances: FloatArray) -> bool:
        """Other cells change channels' means and SDs alike. On a logarithmic scale, other gains move only the means."""
        squares = np.minimum(distances, 1) ** 2
        are_means = np.array([parse_feature(name).statistic == "mean" for name in self.features], dtype=bool)
        excess = squares[are_means].sum() - squares[~are_means].sum()
        return bool(excess > max(MEANS_MOVED * are_means.sum(), MEANS_MOVED_IN_ALL))


def _range(
    count: int, mean: FloatArray, sd: FloatArray, least: FloatArray, greatest: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The wider of Student's prediction interval, Bonferroni-corrected, and the range seen plus one SD."""
    reach = -stdtrit(count - 1, FALSE_ALARMS / (2 * max(mean.shape[-1], 1))) * sd * np.sqrt(1 + 1 / count)
    return np.minimum(mean - reach, least - sd), np.maximum(mean + reach, greatest + sd)


def _distances(values: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    half = np.maximum((high - low) / 2, 1e-9 * np.abs(high) + 1e-150)
    return np.minimum(np.abs(values - (low + high) / 2) / half, FARTHEST)


def _how_far(distances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Of one sample, or of each row."""
    return distances.max(axis=-1), np.mean(np.minimum(distances, 1) ** 2, axis=-1)


def _limit(values: FloatArray) -> float:
    """Above all but 1% of the training samples, by a margin that grows with their spread: a few cannot show a tail."""
    logs = np.log(values + 1e-6)
    return float(np.exp(np.quantile(logs, 1 - FALSE_ALARMS, method="higher") + logs.std()))
