"""The scikit-learn classifier that every method is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from inspect import cleandoc
from typing import ClassVar, Generic, Protocol, Self, TypeAlias, TypeGuard, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from cytocore.arrays import FloatArray, Fold, IntArray, LabelArray
from cytocore.errors import InputError
from cytocore.inputs import column_names
from cytocore.measurements import EventCohort, FeatureTable, Measurements, SampleError, as_table
from cytocore.populations.population import Population
from cytocore.predictors.methods import METHODS, Method
from cytocore.predictors.model import (
    Contributions,
    Labels,
    Model,
    Path,
    Predictions,
    Weights,
    likeliest_class,
)
from cytocore.predictors.needs import Needs, check_complete
from cytocore.predictors.novelty import Departure, TrainingRange
from cytocore.predictors.preparation import default_preparation
from cytocore.predictors.recalibration import Recalibration
from cytocore.predictors.settings import Settings, Value
from cytocore.predictors.sharing import SharedFolds
from cytocore.predictors.steps import Prepared, Step, apply_steps, learn_steps, narrow_steps
from cytocore.predictors.training_data import check_training_data
from cytocore.progress import Progress, counted, portion, unreported
from cytocore.selection import listed
from cytocore.statistics.tables import summaries
from cytocore.targets import Survival, Target
from cytocore.threads import one_blas_thread, thread_map

Samples: TypeAlias = Measurements | Prepared | ArrayLike  # arrays and DataFrames are samples × features

SHARED_PARAMETERS = """\
seed : int, default=0
    The same seed gives the same model.
preparation : list of callables, optional
    What learns each fitted step, such as alignment. By default, the steps that suit the data.
"""


class Rows(Protocol):
    def take(self, rows: Iterable[int]) -> Self: ...


Data = TypeVar("Data", bound=Rows)  # what a method reads of the samples
Y = TypeVar("Y", IntArray, Labels)  # what it learns: classes, or also a time to an event
Learned = TypeVar("Learned", bound=Model)


@dataclass(frozen=True)
class FoldResult:
    predictions: Predictions  # of the held-out rows, in their order
    weights: Weights

    def withholding(self, reasons: list[str | None]) -> "FoldResult":
        return FoldResult(replace(self.predictions, withheld=reasons), self.weights)


class Predictor(Settings, ClassifierMixin, BaseEstimator, ABC, Generic[Data, Y, Learned]):
    """A method gives `name`, `model_type`, `describe` and `learn`, and may override `learn_folds` to share work."""

    name: ClassVar[str]
    model_type: ClassVar[type[Model]]

    classes_: LabelArray
    steps_: list[Step]
    model_: Learned
    needs_: Needs
    training_range_: TrainingRange
    threshold_: float  # of two classes, a score above it is called positive; it may be moved after fitting
    recalibration_: Recalibration | None  # of its scores, on another site's cases

    def __init_subclass__(cls, **kwargs: object) -> None:
        """Put the declared parameters into the docstring, above its example."""
        super().__init_subclass__(**kwargs)
        declared = "".join(
            f"{each.name} : {type(each.default).__name__}, default={each.default!r}\n    {each.help}\n"
            for each in cls.parameters()
        )
        section = f"Parameters\n----------\n{declared}{SHARED_PARAMETERS}\nExamples\n"
        cls.__doc__ = cleandoc(cls.__doc__ or "").replace("Examples\n", section)

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    @property
    def params(self) -> dict[str, Value]:
        """The method's own parameters, checked."""
        return self.method.resolve({each.name: getattr(self, each.name) for each in self.parameters()})

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def shown_threshold(self) -> float | None:
        """`threshold_` as a probability, where the model gives probabilities. More than two classes have none."""
        if self.n_classes_ > 2:
            return None
        are_log_odds = self.method.probabilities and not self.model_.baseline_hazard()
        return float(expit(self.threshold_) if are_log_odds else self.threshold_)

    @abstractmethod
    def describe(self, data: Measurements, progress: Progress = unreported) -> Data:
        """What `learn` and the model take. Folds share it, so treat each sample alone."""

    @abstractmethod
    def learn(self, data: Data, y: Y, groups: IntArray, progress: Progress = unreported) -> Learned:
        """The model of these described samples and of nothing else.

        `y` numbers their classes from 0. A method registered for `survival` may get a `Survival` instead.
        """

    def illustrate(self, model: Learned, data: Measurements, described: Data, y: IntArray) -> Learned:
        """Add what only the final model shows, and the folds' models need not compute."""
        return model

    def learn_folds(
        self, data: Data, y: Y, groups: IntArray, folds: Sequence[Fold], progress: Progress
    ) -> Iterator[FoldResult]:
        """Each fold's result, in their order."""

        def learn_fold(fold: Fold) -> FoldResult:
            train, test = fold
            model = self.learn(data.take(train), y.take(train), groups[train])
            return self.fold_result(model, model.scores(data.take(test)))

        return counted(thread_map(learn_fold, folds), len(folds), progress)

    def fold_result(self, model: Model, scores: FloatArray) -> FoldResult:
        """Of a fold's model and its scores of the held-out samples."""
        return FoldResult(
            self._predictions(model, scores, model.own_threshold(), [None] * len(scores)), model.weights()
        )

    def fit(
        self, X: Samples, y: ArrayLike | Target, groups: ArrayLike | None = None, progress: Progress = unreported
    ) -> Self:
        """Learn from an array, a DataFrame, a `FeatureTable` or an `EventCohort`, and each sample's class.

        Of two classes, scores speak for the one that sorts last. Inner folds keep together the samples of a group,
        such as a patient. `y` may also be a target, which names its patients: `Classes`, or a time with an event.
        """
        data = self._measurements(X, reset=True)
        classes, labels, patients = self._checked(data, y, groups)
        with one_blas_thread():
            steps, data = self._learn_steps(data, labels, patients)
            check_complete(data)
            described = self.describe(data, portion(progress, 0, 0.3))
            model = self.learn(described, labels, patients, portion(progress, 0.3, 0.95))
            shown = _risk_groups(model.scores(described)) if isinstance(labels, Survival) else labels
            self.model_ = self.illustrate(model, data, described, shown)
        self.classes_, self.threshold_, self.recalibration_ = classes, model.own_threshold(), None
        needs = Needs.of(data, self.model_.inputs())
        steps, self.needs_ = narrow_steps(steps, needs)

        def calls(samples: Measurements) -> IntArray:
            return self.predictions(Prepared.unchanged(needs.take(samples))).calls

        with one_blas_thread():
            self.steps_ = [finished for step in steps if (finished := step.finished(needs, calls))]
        self.training_range_ = TrainingRange.of(needs.take(data))
        progress(1.0)
        return self

    def score_folds(
        self,
        data: Measurements,
        y: ArrayLike | Target,
        groups: ArrayLike | None,
        folds: Sequence[Fold],
        progress: Progress = unreported,
    ) -> list[FoldResult]:
        """Fit on each fold's training rows and score its held-out rows. No fold's numbers depend on the other folds.

        Event methods are far faster given many folds in one call. The estimator itself stays as it was.
        """
        classes, labels, patients = self._checked(data, y, groups)
        if not isinstance(labels, Survival) and any(len(set(labels[train])) < len(classes) for train, _ in folds):
            raise InputError("A training fold has no sample of one class. Use other folds, or add samples of it.")
        shared = SharedFolds(data)

        def start(fold: Fold) -> list[Step] | FoldResult:
            """The fold's steps, or its whole result if they change so much that it can share nothing."""
            train, test = fold
            steps, _ = self._learn_steps(data.take(train), labels.take(train), patients[train])
            if shared.can_take(steps):
                return steps
            prepared = apply_steps(steps, data)
            check_complete(prepared.data)
            [result] = self.learn_folds(self.describe(prepared.data), labels, patients, [fold], unreported)
            return result.withholding([prepared.withheld[row] for row in test])

        results: dict[int, FoldResult] = {}
        withheld: dict[int, list[str | None]] = {}
        with one_blas_thread():
            for number, started in enumerate(thread_map(start, folds)):
                if isinstance(started, FoldResult):
                    results[number] = started
                else:
                    withheld[number] = shared.add(number, folds[number], started)
                progress(len(results) / len(folds))
            if shared.folds:
                scored = self._score_shared(shared, labels, patients, portion(progress, len(results) / len(folds), 1))
                for number, result in zip(shared.folds, scored, strict=True):
                    results[number] = result.withholding(withheld[number])
        return [results[number] for number in range(len(folds))]

    def prepare(self, X: Samples) -> Prepared:
        """What the model reads of these samples, after its fitted steps. Give this to ask several things of them."""
        if isinstance(X, Prepared):
            return X
        inputs = self._fitted_model().inputs()
        data = self._measurements(X, reset=False)
        self.needs_.check_kind(data)
        if self.needs_.events:
            self.needs_.take(data)  # refuses what is missing; a step may read more than the model does
        with one_blas_thread():
            prepared = apply_steps(self.steps_, data)
        return replace(prepared, data=self.needs_.only(inputs).take(prepared.data))

    def as_trained(self, data: Measurements) -> Prepared:
        """`prepare` for the training samples themselves, which need not be brought to their own scale."""
        prepared = apply_steps([step for step in self.steps_ if step.changes_training], data)
        return replace(prepared, data=self.needs_.only(self.model_.inputs()).take(prepared.data))

    def predictions(self, X: Samples) -> Predictions:
        """Scores, calls as places in `classes_`, probabilities, and the reason for each sample that is withheld."""
        prepared = self.prepare(X)
        return replace(self.called(self.decision_function(prepared), prepared.withheld), index=_index(X))

    def called(self, scores: FloatArray, withheld: list[str | None]) -> Predictions:
        """The calls and probabilities that follow from this model's scores."""
        found = self._predictions(self.model_, scores, self.threshold_, withheld)
        return replace(found, classes=self.classes_.tolist())

    def decision_function(self, X: Samples) -> FloatArray:
        """Each sample's score for `classes_[1]`, or of more than two classes, samples × classes."""
        described = self.describe(self.prepare(X).data)
        scores = self.model_.scores(described)
        return self.recalibration_.scores(scores) if self.recalibration_ else scores

    def predict(self, X: Samples) -> LabelArray:
        """Each sample's class. A sample that is withheld raises an error; `predictions` tells of it instead."""
        calls = self._not_withheld(X).calls
        return self.classes_[calls]

    @available_if(lambda self: self.method.probabilities)
    def predict_proba(self, X: Samples) -> FloatArray:
        """Samples × `classes_`. A sample that is withheld raises an error."""
        probabilities = self._not_withheld(X).probabilities
        if probabilities is None:
            raise InputError("A model of a time to an event gives no probability of a class. Ask for `risk_at`.")
        return probabilities

    def risk_at(self, X: Samples, times: ArrayLike) -> FloatArray:
        """Samples × times: the probability of the event by each time. It is NaN for a sample that is withheld."""
        predictions = self.predictions(X)
        if not (baseline := self.model_.baseline_hazard()):
            raise InputError("This model learned classes, not a time to an event.", field="time")
        risks = baseline.risk(predictions.scores, times)
        risks[[reason is not None for reason in predictions.withheld]] = np.nan
        return risks

    def contributions(self, X: Samples) -> Contributions:
        """What each channel or column adds to each sample's score."""
        described = self.describe(self.prepare(X).data)
        found = replace(self.model_.contributions(described), index=_index(X))
        return self.recalibration_.contributions(found) if self.recalibration_ else found

    def departures(self, X: Samples) -> list[list[Departure]]:
        """For each sample, the needed features on which it is unlike the training data; usually none."""
        data = self.prepare(X).data
        return self.training_range_.departures(data)

    def weights(self) -> Weights:
        """Each feature's coefficient per standard deviation, or its relevance."""
        return self._fitted_model().weights()

    def path(self) -> Path | None:
        """The lasso's coefficients and inner errors at each penalty, if the method has such a path."""
        return self._fitted_model().path()

    def populations(self) -> list[Population]:
        """The cell populations that carry the diagnosis, the most telling first."""
        return self._fitted_model().populations()

    def shares(self, X: Samples) -> FloatArray:
        """Samples × `populations()`: the share of its tube's events that each holds, from 0 to 1."""
        data = self.prepare(X).data
        if not self.populations():
            return np.empty((len(data), 0))
        return self.model_.shares(self.describe(data))

    def population_table(self, X: Samples) -> FeatureTable | None:
        """The log share of every population, used or not, in the tubes whose populations the model uses."""
        return self._fitted_model().population_table(self.describe(self.prepare(X).data))

    def blend(self) -> dict[str, float]:
        """The weight of each model of which this one is a blend."""
        return self._fitted_model().blend()

    def events_of(self, data: Measurements) -> EventCohort:
        """For a method that needs events."""
        if not isinstance(data, EventCohort):
            raise InputError(f"{self.name} needs each tube's events, and a feature table has none.")
        return data

    def _fitted_model(self) -> Learned:
        check_is_fitted(self, "model_")
        return self.model_

    def _learn_steps(self, data: Measurements, y: Labels, groups: IntArray) -> tuple[list[Step], Measurements]:
        classes = y.event.astype(int) if isinstance(y, Survival) else y
        learners = default_preparation(data) if self.preparation is None else self.preparation
        return learn_steps(learners, data, classes, groups, self.seed)

    def _score_shared(self, shared: SharedFolds, y: Y, groups: IntArray, progress: Progress) -> list[FoldResult]:
        check_complete(shared.data)
        described = self.describe(shared.data, portion(progress, 0, 0.2))
        rows, folds = shared.rows, list(shared.folds.values())
        return list(self.learn_folds(described, y.take(rows), groups[rows], folds, portion(progress, 0.2, 1)))

    def _predictions(
        self, model: Model, scores: FloatArray, threshold: float, withheld: list[str | None]
    ) -> Predictions:
        are_log_odds = self.method.probabilities and not model.baseline_hazard()
        probabilities = model.probabilities(scores) if are_log_odds else None
        return Predictions(scores, likeliest_class(scores, threshold), probabilities, withheld, threshold)

    def _not_withheld(self, X: Samples) -> Predictions:
        predictions = self.predictions(X)
        for row, reason in enumerate(predictions.withheld):
            if reason:
                raise SampleError(row, f"gets no call. {reason}")
        return predictions

    def _measurements(self, X: Samples, *, reset: bool) -> Measurements:
        if isinstance(X, Measurements):
            if reset:
                self.__dict__.pop("n_features_in_", None)
                self.__dict__.pop("feature_names_in_", None)
            return X
        names = column_names(X)
        if reset or hasattr(self, "n_features_in_"):
            values = validate_data(self, X, reset=reset, dtype=float)
            names = getattr(self, "feature_names_in_", None)
        else:  # the model came from a file or a `FeatureTable`, and finds its columns by name
            values = check_array(X, dtype=float, ensure_all_finite=False)
        return as_table(values, names)

    def _checked(
        self, data: Measurements, y: ArrayLike | Target, groups: ArrayLike | None
    ) -> tuple[LabelArray, Y, IntArray]:
        self.method.resolve(self.params)
        classes, labels, patients = check_training_data(data, y, groups)
        if not self._can_learn(labels):
            able = listed(name for name, other in METHODS.items() if other.survival)
            raise InputError(f"{self.name} cannot learn from a time to an event. Use {able}.", field="method")
        return classes, labels, patients

    def _can_learn(self, labels: Labels) -> TypeGuard[Y]:
        return self.method.survival or not isinstance(labels, Survival)


class EventPredictor(Predictor[EventCohort, IntArray, Model[EventCohort]]):
    """A method that learns classes from the events themselves."""

    def describe(self, data: Measurements, progress: Progress = unreported) -> EventCohort:
        cohort = self.events_of(data)
        summaries(cohort, progress)  # refuses a tube without events
        return cohort


def _risk_groups(scores: FloatArray) -> IntArray:
    """The lower and the higher half."""
    return (np.argsort(np.argsort(scores, kind="stable")) >= len(scores) / 2).astype(int)


def _index(X: Samples) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None
