"""The scikit-learn classifier that every method is."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from inspect import cleandoc
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import as_labels
from cytocore.measurements import EventCohort, FeatureTable, Measurements, SampleError
from cytocore.populations.population import Population
from cytocore.predictors.model import Contributions, Model, Path, Predictions, Weights
from cytocore.predictors.needs import Needs, check_complete
from cytocore.predictors.novelty import Departure, TrainingRange
from cytocore.predictors.registry import METHODS, Method
from cytocore.predictors.settings import Settings
from cytocore.predictors.sharing import Fold, SharedFolds
from cytocore.predictors.steps import Prepared, Step, apply_steps, default_preparation, learn_steps, narrow_steps
from cytocore.progress import Progress, counted, portion, unreported
from cytocore.selection import listed
from cytocore.statistics.tables import summaries
from cytocore.threads import one_blas_thread, thread_map

Samples: TypeAlias = Measurements | Prepared | ArrayLike  # arrays and DataFrames are samples × features

SHARED_PARAMETERS = """\
seed : int, default=0
    The same seed gives the same model.
preparation : list of callables, optional
    What learns each fitted step, such as alignment. By default, the steps that suit the data.
"""


@dataclass(frozen=True)
class FoldResult:
    predictions: Predictions  # of the held-out rows, in their order
    weights: Weights


class Predictor(Settings, ClassifierMixin, BaseEstimator, ABC):
    """A method gives `name`, `model_type` and `learn`, and may override `describe` and `learn_folds` to share work."""

    name: ClassVar[str]
    model_type: ClassVar[type[Model]]

    classes_: NDArray[Any]
    steps_: list[Step]
    model_: Model
    needs_: Needs
    training_range_: TrainingRange

    def __init_subclass__(cls, **kwargs: Any) -> None:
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
    def params(self) -> dict[str, Any]:
        """The method's own parameters, checked."""
        return self.method.resolve({each.name: getattr(self, each.name) for each in self.parameters()})

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def describe(self, data: Measurements, progress: Progress = unreported) -> Any:
        """What `learn` and the model take: anything with `take(rows)`. Folds share it, so treat each sample alone."""
        return data

    @abstractmethod
    def learn(self, data: Any, y: IntArray, groups: IntArray, progress: Progress = unreported) -> Model:
        """The model of these described samples, with classes numbered from 0. It may depend on nothing else."""

    def illustrate(self, model: Model, data: Any, described: Any, y: IntArray) -> Model:
        """Add what only the final model shows, and the folds' models need not compute."""
        return model

    def learn_folds(
        self, data: Any, y: IntArray, groups: IntArray, folds: Sequence[Fold], progress: Progress
    ) -> Iterator[FoldResult]:
        def learn_fold(fold: Fold) -> FoldResult:
            train, test = fold
            model = self.learn(data.take(train), y[train], groups[train])
            return self.fold_result(model, model.scores(data.take(test)))

        return counted(thread_map(learn_fold, folds), len(folds), progress)

    def fold_result(self, model: Model, scores: FloatArray) -> FoldResult:
        return FoldResult(self._predictions(model, scores, [None] * len(scores)), model.weights())

    def fit(self, X: Samples, y: ArrayLike, groups: ArrayLike | None = None, progress: Progress = unreported) -> Self:
        """Learn from an array, a DataFrame, a `FeatureTable` or an `EventCohort`, and each sample's class.

        Of two classes, scores speak for the one that sorts last. Inner folds keep together the samples of a group,
        such as a patient.
        """
        data = self._measurements(X, reset=True)
        classes, y, groups = self._checked(data, y, groups)
        with one_blas_thread():
            steps, data = self._learn_steps(data, y, groups)
            check_complete(data)
            described = self.describe(data, portion(progress, 0, 0.3))
            model = self.learn(described, y, groups, portion(progress, 0.3, 0.95))
            self.model_ = self.illustrate(model, data, described, y)
        self.classes_ = classes
        needs = Needs.of(data, self.model_.inputs())
        self.steps_, self.needs_ = narrow_steps(steps, needs)
        self.training_range_ = TrainingRange.of(needs.take(data))
        progress(1.0)
        return self

    def score_folds(
        self,
        data: Measurements,
        y: ArrayLike,
        groups: ArrayLike | None,
        folds: Sequence[Fold],
        progress: Progress = unreported,
    ) -> list[FoldResult]:
        """Fit on each fold's training rows and score its held-out rows. No fold's numbers depend on the other folds.

        Event methods are far faster given many folds in one call. The estimator itself stays as it was.
        """
        classes, y, groups = self._checked(data, y, groups)
        if any(len(np.unique(y[train])) < len(classes) for train, _ in folds):
            raise InputError("A training fold has no sample of one class. Use other folds, or add samples of it.")
        shared = SharedFolds(data)
        results: dict[int, FoldResult] = {}
        withheld: dict[int, list[str | None]] = {}
        with one_blas_thread():
            for number, (train, test) in enumerate(folds):
                steps = self._learn_steps(data.take(train), y[train], groups[train])[0] if self._learners(data) else []
                if shared.can_take(steps):
                    withheld[number] = shared.add(number, (train, test), steps)
                else:
                    prepared = apply_steps(steps, data)
                    withheld[number] = [prepared.withheld[row] for row in test]
                    [results[number]] = self._score_folds(prepared.data, y, groups, [(train, test)], unreported)
                progress(len(results) / len(folds))
            if shared.folds:
                rest = portion(progress, len(results) / len(folds), 1)
                rows = shared.rows
                scored = self._score_folds(shared.data, y[rows], groups[rows], list(shared.folds.values()), rest)
                results.update(zip(shared.folds, scored, strict=True))
        return [
            FoldResult(replace(result.predictions, withheld=withheld[number]), result.weights)
            for number, result in sorted(results.items())
        ]

    def prepare(self, X: Samples) -> Prepared:
        """What the model reads of these samples, after its fitted steps. Give this to ask several things of them."""
        if isinstance(X, Prepared):
            return X
        check_is_fitted(self, "model_")
        data = self._measurements(X, reset=False)
        self.needs_.check_kind(data)
        prepared = apply_steps(self.steps_, self.needs_.take(data) if self.needs_.events else data)
        return replace(prepared, data=self.needs_.only(self.model_.inputs()).take(prepared.data))

    def predictions(self, X: Samples) -> Predictions:
        """Scores, calls as places in `classes_`, probabilities, and the reason for each sample that is withheld."""
        prepared = self.prepare(X)
        return self._predictions(self.model_, self.decision_function(prepared), prepared.withheld)

    def decision_function(self, X: Samples) -> FloatArray:
        described = self.describe(self.prepare(X).data)
        return self.model_.scores(described)

    def predict(self, X: Samples) -> NDArray[Any]:
        """Each sample's class. A sample that is withheld raises an error; `predictions` tells of it instead."""
        calls = self._not_withheld(X).calls
        return self.classes_[calls]

    @available_if(lambda self: self.method.probabilities)
    def predict_proba(self, X: Samples) -> FloatArray:
        probabilities = self._not_withheld(X).probabilities
        assert probabilities is not None
        return probabilities

    def contributions(self, X: Samples) -> Contributions:
        return self.model_.contributions(self.describe(self.prepare(X).data))

    def departures(self, X: Samples) -> list[list[Departure]]:
        """For each sample, the needed features on which it is unlike the training data; usually none."""
        return self.training_range_.departures(self.prepare(X).data)

    def weights(self) -> Weights:
        return self.model_.weights()

    def path(self) -> Path | None:
        return self.model_.path()

    def populations(self) -> list[Population]:
        return self.model_.populations()

    def shares(self, X: Samples) -> FloatArray:
        """Samples × `populations()`: the share of its tube's events that each holds, from 0 to 1."""
        data = self.prepare(X).data
        if not self.populations():
            return np.empty((len(data), 0))
        return self.model_.shares(self.describe(data))

    def blend(self) -> dict[str, float]:
        return self.model_.blend()

    def _learners(self, data: Measurements) -> Sequence[Any]:
        return default_preparation(data) if self.preparation is None else self.preparation

    def _learn_steps(self, data: Measurements, y: IntArray, groups: IntArray) -> tuple[list[Step], Measurements]:
        return learn_steps(self._learners(data), data, y, groups, self.seed)

    def _score_folds(
        self, data: Measurements, y: IntArray, groups: IntArray, folds: Sequence[Fold], progress: Progress
    ) -> list[FoldResult]:
        check_complete(data)
        described = self.describe(data, portion(progress, 0, 0.2))
        return list(self.learn_folds(described, y, groups, folds, portion(progress, 0.2, 1)))

    def _predictions(self, model: Model, scores: FloatArray, withheld: list[str | None]) -> Predictions:
        probabilities = model.probabilities(scores) if self.method.probabilities else None
        return Predictions(scores, model.calls(scores), probabilities, withheld)

    def _not_withheld(self, X: Samples) -> Predictions:
        predictions = self.predictions(X)
        for row, reason in enumerate(predictions.withheld):
            if reason:
                raise SampleError(row, f"gets no call. {reason}")
        return predictions

    def _measurements(self, X: Samples, *, reset: bool) -> Measurements:
        """A DataFrame's columns go by their names, and an array's are named x0, x1, … as in scikit-learn."""
        if isinstance(X, Measurements):
            return X
        values = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite=True)
        default = [f"x{column}" for column in range(values.shape[1])]
        return FeatureTable(getattr(self, "feature_names_in_", getattr(X, "columns", default)), values)

    def _checked(
        self, data: Measurements, y: ArrayLike, groups: ArrayLike | None
    ) -> tuple[NDArray[Any], IntArray, IntArray]:
        """The classes, each sample's place among them, and its patient as a number."""
        self.method.resolve(self.params)
        labels = as_labels(column_or_1d(y, warn=True))
        patients = np.arange(len(data)) if groups is None else np.unique(groups, return_inverse=True)[1]
        if labels.shape != (len(data),) or patients.shape != labels.shape:
            raise InputError(f"Each of the {len(data)} samples needs one label and one group.")
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError("The samples are all of one class. At least two classes are needed.", field="label")
        if self.method.needs_events and isinstance(data, FeatureTable):
            raise InputError(f"{self.name} needs each tube's events, and a feature table has none.")
        if not (data.names if isinstance(data, FeatureTable) else data.panel):
            raise InputError("There is no measurement to learn from.")
        if isinstance(data, EventCohort):
            check_complete(data)
        elif twice := [name for name, count in Counter(data.names).items() if count > 1]:
            raise InputError(f"More than one column is named {listed(twice)}. Give each feature its own name.")
        return classes, codes, patients


class EventPredictor(Predictor):
    """A method that learns from the events themselves."""

    def describe(self, data: Measurements, progress: Progress = unreported) -> Measurements:
        if isinstance(data, EventCohort):
            summaries(data, progress)  # refuses a tube without events
        return data
