"""The fitted step that brings one sample's expression, alone, onto the level of a model's training samples."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtrit

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.expression.table import SOME_GENES, ExpressionTable, spaced
from cytocore.measurements import FeatureTable, Measurements
from cytocore.predictors.model import require
from cytocore.predictors.needs import Needs
from cytocore.predictors.steps import Prepared, Step
from cytocore.selection import listed

FEWEST_ANCHORS = 50  # with fewer genes, a change of level cannot be told from the disease
MOST_GAPS = 0.05  # of a model's genes
USUALLY_DETECTED = 0.75  # the share of the training samples that express an anchor
FLOOR_QUANTILE = 0.05  # of the detected values; the very lowest are noise
FALSE_ALARMS = 0.0005  # of samples, at each limit
_FEWEST_SAMPLES = 4
_PRIOR_SAMPLES = 3  # the usual variance counts as this many, so that no anchor seems steady by luck


@dataclass(frozen=True)
class Likeness:
    """How each sample compares with the anchors' means. A steady anchor counts for more than a variable one."""

    measured: IntArray  # anchors
    detected: FloatArray  # their share
    level: FloatArray
    spread: FloatArray  # the slope of its values on the means
    distance: FloatArray  # in SDs, on average, once the level is taken out

    @classmethod
    def of(cls, values: FloatArray, means: FloatArray, sds: FloatArray) -> "Likeness":
        measured, detected = np.count_nonzero(~np.isnan(values), axis=1), np.isfinite(values)
        residuals, weights = np.where(detected, values - means, 0), detected / sds**2

        def average(terms: FloatArray, weights: FloatArray | BoolArray = weights) -> FloatArray:
            return (weights * terms).sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1e-12)

        level, centred = average(residuals), means - average(means)
        spread = 1 + average(centred * residuals) / (average(centred**2) + 1e-12)
        distance = average(np.abs(residuals - level) / sds, detected)
        return cls(measured, detected.sum(axis=1) / np.maximum(measured, 1), level[:, 0], spread[:, 0], distance[:, 0])


@dataclass(frozen=True)
class Anchors:
    """Genes that most training samples express. A sample's level is how far these lie from their means."""

    genes: list[str]
    means: FloatArray
    sds: FloatArray
    least_detected: float  # the limits for a new sample: see `Likeness`
    spreads: tuple[float, float]
    most_distance: float

    def __post_init__(self) -> None:
        require(self.means.shape == self.sds.shape == (len(self.genes),), "each anchor needs a mean and an SD")
        require((self.sds > 0).all(), "each anchor needs a positive SD")

    @classmethod
    def learn(cls, data: ExpressionTable) -> "Anchors | None":
        candidates = list(dict.fromkeys([*spaced(data.matrix.names), *spaced(data.names)]))
        values = data.of_matrix(candidates)
        usual = np.isfinite(values).mean(axis=0) >= USUALLY_DETECTED
        values = values[:, usual]
        values = values[np.isfinite(values).sum(axis=1) >= FEWEST_ANCHORS]
        if len(values) < _FEWEST_SAMPLES:
            return None
        known = np.where(np.isfinite(values), values, np.nan)
        counts = np.maximum(np.isfinite(values).sum(axis=0), 2)
        levelled = known - np.nanmean(known - np.nanmean(known, axis=0), axis=1, keepdims=True)
        means = np.nanmean(levelled, axis=0)
        residuals = levelled - means
        squares = np.nansum(residuals**2, axis=0)
        prior = _PRIOR_SAMPLES * max(np.median(squares / counts), 1e-8)
        sds = np.sqrt((squares + prior) / (counts - 1 + _PRIOR_SAMPLES))

        # The limits are for new samples, so each training sample is judged as if it had been left out.
        residuals = np.nan_to_num(residuals)
        other_squares = np.maximum(squares - residuals**2 * counts / (counts - 1), 0)
        other_sds = np.sqrt((other_squares + prior) / (counts - 2 + _PRIOR_SAMPLES))
        own = Likeness.of(values, means - residuals / (counts - 1), other_sds)
        return cls(
            np.array(candidates)[usual].tolist(),
            means,
            sds,
            least_detected=min(_range_of(own.detected)[0], float(own.detected.min()) - 0.05),
            spreads=_range_of(own.spread),
            most_distance=_range_of(own.distance)[1],
        )

    def levels(self, data: ExpressionTable) -> tuple[FloatArray, list[str | None]]:
        """How far above the training samples each sample lies, in log10, and why it must be withheld, if so."""
        found = Likeness.of(data.of_matrix(self.genes), self.means, self.sds)
        return found.level, [self._objection(found, row) for row in range(len(data))]

    def _objection(self, found: Likeness, row: int) -> str | None:
        if found.measured[row] < FEWEST_ANCHORS:
            return (
                f"Its matrix has only {found.measured[row]} of the {len(self.genes):,} genes by which the model "
                "normalises a sample. Import all genes, under the same kind of identifier as the training matrix."
            )
        if found.detected[row] < self.least_detected:
            return (
                f"It lacks {1 - found.detected[row]:.0%} of the genes that the training samples usually express. "
                "Check its depth and quality, and that it is the same kind of tissue."
            )
        way_out = "If it is from another platform, protocol or tissue, train a model on such samples."
        if not self.spreads[0] <= found.spread[row] <= self.spreads[1]:
            return (
                f"Its genes span {found.spread[row]:.2f} times the range that they span in the training samples. "
                f"Check the scale with which its matrix was imported. {way_out}"
            )
        if found.distance[row] > self.most_distance:
            return (
                f"Even after normalisation, its genes lie {found.distance[row]:.1f} SDs from the training samples' "
                f"on average, and the limit is {self.most_distance:.1f}. {way_out}"
            )
        return None


@dataclass(frozen=True)
class Normalisation(Step):
    """Takes out each sample's level, lifts what is undetected or lower to the floor, and fills a few gaps."""

    kind = "expression normalisation"

    genes: list[str]
    means: FloatArray  # what a gap takes, which speaks for no class
    floor: float
    anchors: Anchors | None

    def __post_init__(self) -> None:
        require(self.means.shape == (len(self.genes),), "each gene needs its mean")

    @classmethod
    def learn(cls, data: Measurements, classes: IntArray, patients: IntArray, seed: int) -> "Normalisation":
        table = ExpressionTable.of(data)
        anchors = Anchors.learn(table)
        values = table.of_matrix(table.names) - _levels(anchors, table)[0][:, None]
        some = values[:, :: len(table.names) // SOME_GENES + 1]
        detected = some[np.isfinite(some)] if np.isfinite(some).any() else np.zeros(1)
        # Where everything was detected, the floor is only for new samples and must change nothing here.
        floor = np.quantile(detected, FLOOR_QUANTILE) if np.isneginf(values).any() else np.nanmin(values)
        measured = np.count_nonzero(~np.isnan(values), axis=0)
        means = floor + np.fmax(values - floor, 0).sum(axis=0) / np.maximum(measured, 1)
        return cls(list(table.names), means, float(floor), anchors)

    def apply(self, data: Measurements) -> Prepared:
        table = ExpressionTable.of(data)
        levels, withheld = _levels(self.anchors, table)
        values = np.maximum(table.of_matrix(self.genes) - levels[:, None], self.floor)
        gaps = np.isnan(values)
        for row in np.flatnonzero(gaps.sum(axis=1) > MOST_GAPS * len(self.genes)):
            lacking = listed((self.genes[column] for column in np.flatnonzero(gaps[row])), limit=5)
            withheld[row] = f"It has no value for {lacking}, which the model reads. Import a matrix that has them."
        return Prepared(FeatureTable(self.genes, np.where(gaps, self.means, values)), withheld)

    def narrowed(self, needs: Needs) -> tuple[Self, Needs]:
        places = {gene: place for place, gene in enumerate(self.genes)}
        means = self.means[[places[gene] for gene in needs.columns]]
        return replace(self, genes=list(needs.columns), means=means), needs


def _levels(anchors: Anchors | None, table: ExpressionTable) -> tuple[FloatArray, list[str | None]]:
    return anchors.levels(table) if anchors else (np.zeros(len(table)), [None] * len(table))


def _range_of(values: FloatArray) -> tuple[float, float]:
    """Where a new sample's value is expected: Student's prediction interval of the logarithms, or a tenth each way."""
    logs, count = np.log(np.maximum(values, 1e-3)), len(values)
    reach = max(-stdtrit(count - 1, FALSE_ALARMS) * logs.std(ddof=1) * np.sqrt(1 + 1 / count), 0.1)
    return float(np.exp(logs.mean() - reach)), float(np.exp(logs.mean() + reach))
