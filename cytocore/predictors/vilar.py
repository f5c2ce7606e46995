"""Vilar's entry to the DREAM6 AML challenge: relative entropies between histograms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from cytocore.arrays import FloatArray, Fold, IntArray
from cytocore.measurements import EventCohort, Tube
from cytocore.predictors.base import EventPredictor, FoldResult
from cytocore.predictors.model import Contributions, Model, Predictions, Weights, likeliest_class, require
from cytocore.predictors.vilar_grids import Axis, histogram_channels, learn_axes
from cytocore.progress import Progress, counted, unreported
from cytocore.selection import statistic_of_rows, take_channels
from cytocore.statistics.histograms import BINS, histogram
from cytocore.statistics.tables import summaries
from cytocore.threads import thread_map

PSEUDOCOUNT = 1e-10


@dataclass(frozen=True)
class Histogram:
    axes: tuple[Axis, ...]  # the backbone, then the marker
    counts: IntArray  # classes × bins, of the pooled training events

    def __post_init__(self) -> None:
        require(1 <= len(self.axes) <= 4, "a histogram has one to four axes")
        require(len({axis.channel.tube for axis in self.axes}) == 1, "a histogram takes the channels of one tube")
        require(self.counts.shape[1:] == (BINS ** len(self.axes),), "a histogram's counts do not fit its axes")
        require(len(self.counts) > 1 and self.counts.min() >= 0, "a histogram needs counts for each class")

    @property
    def name(self) -> str:
        return self.axes[-1].channel.name

    def terms(self, counts: csr_array) -> FloatArray:
        """Σ P_sample · ln(P₁ / P₀), or of more classes Σ P_sample · ln P_class. An empty histogram gives 0."""
        filled = self.counts + PSEUDOCOUNT
        logs = np.log(filled / filled.sum(axis=1, keepdims=True))
        kept = np.maximum(counts.sum(axis=1), 1)
        return counts @ (logs[1] - logs[0]) / kept if len(logs) == 2 else counts @ logs.T / kept[:, None]

    def divergence(self) -> float:
        """Jensen and Shannon's divergence among the classes."""
        shares = self.counts[:, self.counts.any(axis=0)] / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        return max(float(entr(shares.mean(axis=0)).sum() - entr(shares).sum(axis=1).mean()), 0.0)


@dataclass(frozen=True)
class VilarModel(Model[EventCohort]):
    histograms: list[Histogram]

    def inputs(self) -> list[str]:
        return list(dict.fromkeys(axis.channel.name for each in self.histograms for axis in each.axes))

    def scores(self, data: EventCohort) -> FloatArray:
        return self.contributions(data).values.sum(axis=1)

    def contributions(self, data: EventCohort) -> Contributions:
        def terms(each: Histogram) -> FloatArray:
            return each.terms(_counts(take_channels(data, [axis.channel for axis in each.axes]), each.axes))

        values = np.stack(list(thread_map(terms, self.histograms)), axis=1)
        return Contributions([each.name for each in self.histograms], values, np.zeros(values.shape[2:]))

    def weights(self) -> Weights:
        names = [each.name for each in self.histograms]
        return Weights.relevances(names, np.array([each.divergence() for each in self.histograms]))


class Vilar(EventPredictor):
    """Relative entropies between histograms, as in Vilar's entry to the DREAM6 AML challenge.

    The log-odds is Σ P_sample · ln(P₁ / P₀) over the bins of each marker's histogram with its tube's backbone. It
    needs an `EventCohort`, and gives no probabilities.

    Examples
    --------
    >>> from cytocore import simulate_cohort
    >>> cohort, is_case = simulate_cohort(patients=30, events=200)
    >>> model = Vilar().fit(cohort, is_case)
    >>> model.score(cohort, is_case) > 0.9
    True
    """

    name = "vilar"
    model_type = VilarModel

    def learn(self, data: EventCohort, y: IntArray, groups: IntArray, progress: Progress = unreported) -> VilarModel:
        axis_of = learn_axes(data, summaries(data))
        grids = [tuple(axis_of[channel] for channel in channels) for channels in histogram_channels(data)]
        histograms = thread_map(lambda axes: _pooled(axes, _counts(data, axes), y, np.arange(len(y))), grids)
        return VilarModel(list(counted(histograms, len(grids), progress)))

    def learn_folds(
        self, data: EventCohort, y: IntArray, groups: IntArray, folds: Sequence[Fold], progress: Progress
    ) -> Iterator[FoldResult]:
        """Histogram by histogram, so that each is fetched once for all the folds that agree on its edges."""
        summarised = summaries(data)
        axes_of_fold = [learn_axes(data, summarised[train]) for train, _ in folds]
        layout = histogram_channels(data)

        def learn_histogram(position: int) -> list[tuple[FloatArray, float]]:
            counts: dict[tuple[Axis, ...], csr_array] = {}
            results = []
            for (train, test), axis_of in zip(folds, axes_of_fold, strict=True):
                axes = tuple(axis_of[channel] for channel in layout[position])
                if axes not in counts:
                    counts[axes] = _counts(data, axes)
                pooled = _pooled(axes, counts[axes], y, train)
                results.append((pooled.terms(counts[axes][test]), pooled.divergence()))
            return results

        by_histogram = counted(thread_map(learn_histogram, range(len(layout))), len(layout), progress)
        for results in zip(*by_histogram, strict=True):
            terms, divergences = zip(*results, strict=True)
            scores = np.stack(terms, axis=1).sum(axis=1)
            weights = Weights.relevances([channels[-1].name for channels in layout], np.array(divergences))
            yield FoldResult(Predictions(scores, likeliest_class(scores), None, [None] * len(scores)), weights)


def _counts(cohort: EventCohort, axes: Sequence[Axis]) -> csr_array:
    """Samples × bins."""
    tube = axes[0].channel.tube
    rows = [list(cohort.panel[tube]).index(axis.channel) for axis in axes]
    edges = np.array([axis.edges for axis in axes])
    key = f"histogram 1 {edges.tolist()}"

    def occupied(events: FloatArray, rows: Sequence[int]) -> FloatArray:
        counts = histogram(events, rows, edges)
        bins = np.flatnonzero(counts > 0)
        return np.array([bins, counts[bins]], dtype=np.int32)

    def cached(sample: Mapping[str, Tube]) -> FloatArray:
        return statistic_of_rows(sample[tube], rows, key, occupied)

    samples = [np.empty((2, 0), dtype=np.int32), *map(cached, cohort.samples)]
    bins, counts = np.hstack(samples)
    starts = np.cumsum([sample.shape[1] for sample in samples])
    return csr_array((counts.astype(float), bins, starts), shape=(len(cohort), BINS ** len(axes)))


def _pooled(axes: tuple[Axis, ...], counts: csr_array, y: IntArray, train: IntArray) -> Histogram:
    members = np.zeros((y.max() + 1, len(y)))
    members[y[train], train] = 1
    return Histogram(axes, np.array([counts.T @ member for member in members], dtype=np.int64))
