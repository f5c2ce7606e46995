"""The EDF-MSE/LR-LASSO predictor of Manninen, Huttunen, Ruusuvuori and Nykter, PLoS ONE 2013."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import Channel, EventCohort, FeatureTable, Tube
from cytocore.predictors.base import EventPredictor, Fold, FoldResult
from cytocore.predictors.lasso import sparse_model
from cytocore.predictors.linear import LinearModel
from cytocore.predictors.model import Contributions, Model, Path, Weights, require
from cytocore.predictors.projection import Projection, learn_projections
from cytocore.predictors.settings import PenaltySettings
from cytocore.progress import Progress, counted, portion, unreported
from cytocore.selection import take_channels
from cytocore.statistics.expansion import Expansion, expanded_width
from cytocore.threads import thread_map

PROJECTIONS_AT_ONCE = 128  # bounds memory however many folds are asked for; more would be no faster


@dataclass(frozen=True)
class TubeDistances:
    """How one tube's events become features. Two classes have one projection; more have one each, against the rest."""

    channels: list[Channel]
    expansion: Expansion
    projections: list[Projection]

    def __post_init__(self) -> None:
        require(len({channel.tube for channel in self.channels}) == 1, "a projection takes the channels of one tube")
        require(self.expansion.floor > 0, "the floor of divisors must be positive")
        shapes = {self.expansion.centre.shape, *(projection.direction.shape for projection in self.projections)}
        width = expanded_width(len(self.channels), self.expansion.pairs)
        require(self.projections and shapes == {(width,)}, "a projection does not fit its channels")

    @property
    def tube(self) -> str:
        return self.channels[0].tube

    @property
    def features(self) -> list[str]:
        sides = ["negatives", "positives"]
        if len(self.projections) > 1:
            numbers = range(1, len(self.projections) + 1)
            sides = [side for number in numbers for side in (f"all but class {number}", f"class {number}")]
        return [f"{self.tube}:distance to {side}" for side in sides]

    def distances(self, cohort: EventCohort) -> FloatArray:
        def measure(sample: Mapping[str, Tube]) -> FloatArray:
            events = sample[self.tube].events()
            return np.hstack([each.distances(each.count(events, self.expansion)) for each in self.projections])

        rows = list(thread_map(measure, take_channels(cohort, self.channels).samples))
        return np.reshape(rows, (len(cohort), len(self.features)))

    def shares(self, cohort: EventCohort) -> FloatArray:
        """Samples × channels × features: each channel's share in a distance.

        A sample's mean projection differs from the average training sample's by a sum over its channels. Those that
        move it the way that it went share its distances, in proportion.
        """
        directions = np.column_stack([each.direction for each in self.projections])

        def share(sample: Mapping[str, Tube]) -> FloatArray:
            moves = self.expansion.shifts_by_channel(sample[self.tube].events()) @ directions
            along = np.maximum(moves * np.sign(moves.sum(axis=0)), np.finfo(float).tiny)
            return (along / along.sum(axis=0)).repeat(2, axis=1)

        rows = list(thread_map(share, take_channels(cohort, self.channels).samples))
        return np.reshape(rows, (len(cohort), len(self.channels), len(self.features)))


@dataclass(frozen=True)
class EdfModel(Model[EventCohort]):
    tubes: list[TubeDistances]  # only those that the linear model uses
    linear: LinearModel

    def inputs(self) -> list[str]:
        return [channel.name for tube in self.tubes for channel in tube.channels]

    def scores(self, data: EventCohort) -> FloatArray:
        return self.linear.scores(self._table(data))

    def contributions(self, data: EventCohort) -> Contributions:
        terms, used = self.linear.terms(self._table(data)), self.linear.inputs()
        values = [np.empty((len(data), 0, *terms.shape[2:]))]
        for tube in self.tubes:
            own = terms[:, np.isin(used, tube.features)]
            values.append(np.einsum("scf,sf...->sc...", tube.shares(data)[:, :, np.isin(tube.features, used)], own))
        return Contributions(self.inputs(), np.hstack(values), self.linear.intercept)

    def weights(self) -> Weights:
        return self.linear.weights()

    def path(self) -> Path | None:
        return self.linear.path()

    def _table(self, data: EventCohort) -> FeatureTable:
        return _joined(self.tubes, [tube.distances(data) for tube in self.tubes], len(data))


class EDFLasso(PenaltySettings, EventPredictor):
    """Sparse logistic regression on distances between distributions (Manninen et al., PLoS ONE 2013).

    Each tube's expanded events are projected on Fisher's direction. A sample's features are the mean squared
    differences between its distribution function and each class's. It needs an `EventCohort`.

    Examples
    --------
    >>> from cytocore import simulate_cohort
    >>> cohort, is_case = simulate_cohort(patients=30, events=200)
    >>> model = EDFLasso(inner_folds=3).fit(cohort, is_case)
    >>> model.score(cohort, is_case) > 0.9
    True
    """

    name = "edf_lasso"
    model_type = EdfModel

    def learn(self, data: EventCohort, y: IntArray, groups: IntArray, progress: Progress = unreported) -> EdfModel:
        [(tubes, table)] = _learn_distances(data, y, [np.arange(len(data))], progress)
        linear = sparse_model(table, y, groups, self)
        return EdfModel([tube for tube in tubes if set(tube.features) & set(linear.inputs())], linear)

    def learn_folds(
        self, data: EventCohort, y: IntArray, groups: IntArray, folds: Sequence[Fold], progress: Progress
    ) -> Iterator[FoldResult]:
        def learn_fold(work: tuple[Fold, FeatureTable]) -> FoldResult:
            (train, test), table = work
            linear = sparse_model(table.take(train), y[train], groups[train], self)
            return self.fold_result(linear, linear.scores(table.take(test)))

        at_once = max(PROJECTIONS_AT_ONCE // len(_positives(y)), 1)
        for first in range(0, len(folds), at_once):
            batch = folds[first : first + at_once]
            report = portion(progress, first / len(folds), (first + len(batch)) / len(folds))
            learned = _learn_distances(data, y, [train for train, _ in batch], portion(report, 0, 0.95))
            work = zip(batch, (table for _, table in learned), strict=True)
            yield from counted(thread_map(learn_fold, work), len(batch), portion(report, 0.95, 1))


def _positives(y: IntArray) -> IntArray:
    """The classes that are each set against the rest."""
    return np.arange(y.max() + 1) if y.max() > 1 else np.array([1])


def _learn_distances(
    cohort: EventCohort, y: IntArray, trainings: Sequence[IntArray], progress: Progress
) -> list[tuple[list[TubeDistances], FeatureTable]]:
    """For each set of training rows, its projections and the distances that they give to every sample."""
    positives = _positives(y)
    sides = np.zeros((len(trainings), len(positives), 2, len(y)), dtype=bool)
    for fold, rows in enumerate(trainings):
        for contrast, positive in enumerate(positives):
            sides[fold, contrast, 0, rows] = y[rows] != positive
            sides[fold, contrast, 1, rows] = y[rows] == positive
    tubes: list[list[TubeDistances]] = [[] for _ in trainings]
    columns: list[list[FloatArray]] = [[] for _ in trainings]
    for done, (name, channels) in enumerate(cohort.panel.items()):
        report = portion(progress, done / len(cohort.panel), (done + 1) / len(cohort.panel))
        expansion, learned = learn_projections([each[name] for each in cohort.samples], len(channels), sides, report)
        for fold in range(len(trainings)):
            projections, distances = zip(*learned[fold * len(positives) : (fold + 1) * len(positives)], strict=True)
            tubes[fold].append(TubeDistances(list(channels), expansion, list(projections)))
            columns[fold] += distances
    return [(each, _joined(each, values, len(y))) for each, values in zip(tubes, columns, strict=True)]


def _joined(tubes: Sequence[TubeDistances], columns: Sequence[FloatArray], samples: int) -> FeatureTable:
    names = [feature for tube in tubes for feature in tube.features]
    return FeatureTable(names, np.hstack([np.empty((samples, 0)), *columns]))
