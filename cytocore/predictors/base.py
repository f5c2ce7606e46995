"""The scikit-learn style estimator that every method is."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.measurements import EventCohort, FeatureTable, Measurements
from cytocore.populations.population import Population
from cytocore.predictors.model import Contributions, Model, Path, Predictions, Weights
from cytocore.predictors.needs import Needs, check_complete
from cytocore.predictors.novelty import Departure, TrainingRange
from cytocore.predictors.registry import METHODS, Method
from cytocore.progress import Progress, counted, portion, unreported
from cytocore.selection import listed
from cytocore.statistics.tables import summaries
from cytocore.threads import thread_map

Fold: TypeAlias = tuple[IntArray, IntArray]  # the training rows and the held-out rows


@dataclass(frozen=True)
class FoldResult:
    predictions: Predictions  # of the held-out rows, in their order
    weights: Weights


class Predictor(ABC):
    """A method gives `name`, `model_type` and `learn`, and may override `describe` and `learn_folds` to share work."""

    name: ClassVar[str]
    model_type: ClassVar[type[Model]]

    model_: Model
    n_classes_: int
    needs_: Needs
    training_range_: TrainingRange

    def __init__(self, *, seed: int = 0, **params: Any) -> None:
        self.seed = seed
        self.params = self.method.resolve(params)

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"seed": self.seed, **self.params}

    def set_params(self, **params: Any) -> Self:
        self.seed = params.pop("seed", self.seed)
        self.params = self.method.resolve(self.params | params)
        return self

    def describe(self, data: Measurements, progress: Progress = unreported) -> Any:
        """What `learn` and the model take: anything with `take(rows)`. Folds share it, so treat each sample alone."""
        return data

    @abstractmethod
    def learn(self, data: Any, y: IntArray, groups: IntArray, progress: Progress = unreported) -> Model:
        """The model of these described samples. It may depend on nothing else but `params` and `seed`."""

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
        return FoldResult(self._predictions(model, scores), model.weights())

    def fit(
        self, data: Measurements, y: ArrayLike, groups: ArrayLike | None = None, progress: Progress = unreported
    ) -> Self:
        """Learn from classes numbered from 0. Inner folds keep together the samples of a group (a patient)."""
        y, groups = self._checked(data, y, groups)
        with threadpool_limits(1):
            described = self.describe(data, portion(progress, 0, 0.3))
            model = self.learn(described, y, groups, portion(progress, 0.3, 0.95))
            self.model_ = self.illustrate(model, data, described, y)
        self.n_classes_ = int(y.max()) + 1
        self.needs_ = Needs.of(data, self.model_.inputs())
        self.training_range_ = TrainingRange.of(self.needs_.take(data))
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
        y, groups = self._checked(data, y, groups)
        if any(len(np.unique(y[train])) <= y.max() for train, _ in folds):
            raise InputError("A training fold has no sample of one class. Use other folds, or add samples of it.")
        with threadpool_limits(1):
            described = self.describe(data, portion(progress, 0, 0.2))
            return list(self.learn_folds(described, y, groups, folds, portion(progress, 0.2, 1)))

    def predictions(self, data: Measurements) -> Predictions:
        return self._predictions(self.model_, self.decision_function(data))

    def decision_function(self, data: Measurements) -> FloatArray:
        return self.model_.scores(self.describe(self.needs_.take(data)))

    def predict(self, data: Measurements) -> IntArray:
        return self.predictions(data).calls

    def predict_proba(self, data: Measurements) -> FloatArray:
        if not self.method.probabilities:
            raise InputError(f"{self.name} gives scores and calls, but no probabilities.")
        return self.model_.probabilities(self.decision_function(data))

    def contributions(self, data: Measurements) -> Contributions:
        return self.model_.contributions(self.describe(self.needs_.take(data)))

    def departures(self, data: Measurements) -> list[list[Departure]]:
        """For each sample, the needed features on which it is unlike the training data; usually none."""
        return self.training_range_.departures(self.needs_.take(data))

    def weights(self) -> Weights:
        return self.model_.weights()

    def path(self) -> Path | None:
        return self.model_.path()

    def populations(self) -> list[Population]:
        return self.model_.populations()

    def shares(self, data: Measurements) -> FloatArray:
        """Samples × `populations()`: the share of its tube's events that each holds, from 0 to 1."""
        if not self.populations():
            return np.empty((len(data), 0))
        return self.model_.shares(self.describe(self.needs_.take(data)))

    def blend(self) -> dict[str, float]:
        return self.model_.blend()

    def _predictions(self, model: Model, scores: FloatArray) -> Predictions:
        probabilities = model.probabilities(scores) if self.method.probabilities else None
        return Predictions(scores, model.calls(scores), probabilities)

    def _checked(self, data: Measurements, y: ArrayLike, groups: ArrayLike | None) -> tuple[IntArray, IntArray]:
        labels = np.asarray(y)
        patients = np.arange(len(data)) if groups is None else np.unique(groups, return_inverse=True)[1]
        if labels.shape != (len(data),) or patients.shape != labels.shape:
            raise InputError(f"Each of the {len(data)} samples needs one label and one group.")
        classes = np.unique(labels)
        if len(classes) < 2:
            raise InputError("The samples are all of one class. At least two classes are needed.", field="label")
        if labels.dtype.kind not in "biuf" or (classes != np.arange(len(classes))).any():
            raise InputError("Number the classes 0, 1, …, with no gaps. Of two classes, 1 is the positive one.")
        if self.method.needs_events and isinstance(data, FeatureTable):
            raise InputError(f"{self.name} needs each tube's events, and a feature table has none.")
        if not (data.names if isinstance(data, FeatureTable) else data.panel):
            raise InputError("There is no measurement to learn from.")
        if isinstance(data, FeatureTable) and (twice := [name for name, n in Counter(data.names).items() if n > 1]):
            raise InputError(f"More than one column is named {listed(twice)}. Give each feature its own name.")
        check_complete(data)
        return labels.astype(np.int64), patients


class EventPredictor(Predictor):
    """A method that learns from the events themselves."""

    def describe(self, data: Measurements, progress: Progress = unreported) -> Measurements:
        if isinstance(data, EventCohort):
            summaries(data, progress)  # refuses a tube without events
        return data
