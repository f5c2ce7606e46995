"""What a method learns, and what it can say about itself and about a sample.

Classes are numbered from 0. Of two classes, 1 is the positive one and there is one score a sample; of more, scores,
contributions and weights gain a last axis with one entry for each class.

A model of a time to an event scores the log hazard relative to the average training sample. It has two classes, the
`targets.RISK_GROUPS` below and above that average.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from cytocore.arrays import FloatArray, IntArray
from cytocore.feature_names import parse_feature
from cytocore.measurements import FeatureTable
from cytocore.populations.population import Population
from cytocore.solver.risk_sets import BaselineHazard
from cytocore.targets import Survival

Data = TypeVar("Data")  # what the method's `describe` gives
Labels: TypeAlias = IntArray | Survival  # each sample's class as a number, or its time and event; both have `take`


def require(condition: object, what: str) -> None:
    """For `__post_init__`: a model may come from anyone's file, so each part checks that its fields fit together."""
    if not condition:
        raise ValueError(what)


def likeliest_class(scores: FloatArray, threshold: float = 0.0) -> IntArray:
    return (scores > threshold).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)


@dataclass(frozen=True)
class Predictions:
    scores: FloatArray  # higher means more like the class; rank by these, as probabilities saturate
    calls: IntArray
    probabilities: FloatArray | None  # samples × classes, for two classes too
    withheld: list[str | None]  # why a sample must get no call, or None; its numbers above are not to be shown
    threshold: float = 0.0  # of two classes, a score above it is called positive
    classes: list[Hashable] | None = None  # as the predictor was given them
    index: pd.Index | None = None  # of the samples, if they came as a DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A row for each sample. One that is withheld has its reason, and nothing else."""
        classes = np.array(self.classes or range(2 if self.scores.ndim == 1 else self.scores.shape[1]))
        frame = pd.DataFrame({"call": classes[self.calls]})
        if self.scores.ndim == 1:
            frame["score"] = self.scores
        else:
            frame[[f"score of {name}" for name in classes]] = self.scores
        if self.probabilities is not None:
            frame[[f"probability of {name}" for name in classes]] = self.probabilities
        withheld = pd.Series(self.withheld, dtype=object)
        frame = frame.mask(withheld.notna(), axis=0).assign(withheld=withheld)
        return frame if self.index is None else frame.set_axis(self.index)


@dataclass(frozen=True)
class Contributions:
    """A sample's score is `baseline + values.sum(axis=1)`."""

    names: list[str]  # channels, such as "T4:CD16-PC5"
    values: FloatArray  # samples × names
    baseline: FloatArray  # the same for every sample
    index: pd.Index | None = None  # of the samples, if they came as a DataFrame

    @classmethod
    def by_channel(cls, features: Sequence[str], values: FloatArray, baseline: FloatArray) -> "Contributions":
        """Add up the features, such as a mean and an SD, that come from one channel."""
        places: dict[str, int] = {}
        columns = [places.setdefault(parse_feature(name).channel, len(places)) for name in features]
        totals = np.zeros((len(values), len(places), *values.shape[2:]))
        np.add.at(totals.swapaxes(0, 1), np.array(columns, dtype=int), values.swapaxes(0, 1))
        return cls(list(places), totals, baseline)

    def to_frame(self) -> pd.DataFrame:
        """A row for each sample, and a column for each channel, or of more than two classes for each with each."""
        return _frame(self.values, self.names, self.index)


@dataclass(frozen=True)
class Weights:
    """Coefficients are per standard deviation of a feature. Relevances sum to 1, and never have an axis of classes."""

    kind: Literal["coefficient", "relevance"]
    names: list[str]
    values: FloatArray  # 0 where the model does not use the feature

    @classmethod
    def relevances(cls, names: list[str], sizes: FloatArray) -> "Weights":
        return cls("relevance", names, sizes / (sizes.sum() or 1))

    @property
    def magnitudes(self) -> FloatArray:
        return np.abs(self.values) if self.values.ndim == 1 else np.linalg.norm(self.values, axis=1)

    def to_frame(self) -> pd.DataFrame:
        """A row for each feature, and one column, or of more than two classes one for each."""
        columns = [self.kind] if self.values.ndim == 1 else None
        return pd.DataFrame(self.values, pd.Index(self.names, name="feature"), columns)


@dataclass(frozen=True)
class Subset:
    features: list[str]  # the largest coefficient first
    step: int
    l1_norm: float
    error: float


@dataclass(frozen=True)
class Path:
    """The regularisation path on the training samples, with the inner cross-validation that chose a step of it."""

    names: list[str]
    lambdas: FloatArray
    coefficients: FloatArray  # steps × names, per standard deviation
    criterion: str
    errors: FloatArray  # the criterion at each step
    standard_errors: FloatArray
    chosen: int

    def __post_init__(self) -> None:
        steps = (self.lambdas.size,)
        require(self.lambdas.shape == self.errors.shape == self.standard_errors.shape == steps, "unequal path lengths")
        require(self.coefficients.shape[:2] == (*steps, len(self.names)), "the path's coefficients do not fit it")
        require(self.coefficients.ndim <= 3 and 0 <= self.chosen < steps[0], "the chosen step is not on the path")

    @property
    def magnitudes(self) -> FloatArray:
        sizes = np.abs(self.coefficients)
        return sizes if sizes.ndim == 2 else sizes.sum(axis=2)

    @property
    def l1_norms(self) -> FloatArray:
        return self.magnitudes.sum(axis=1)

    def best_subsets(self) -> list[Subset]:
        """For each number of features along the path, the step with the least error, and the first among ties."""
        magnitudes = self.magnitudes
        sizes = np.count_nonzero(magnitudes, axis=1)
        subsets = []
        for size in np.unique(sizes):
            step = int(np.argmin(np.where(sizes == size, self.errors, np.inf)))
            features = [self.names[column] for column in np.argsort(-magnitudes[step], kind="stable")[:size]]
            subsets.append(Subset(features, step, float(magnitudes[step].sum()), float(self.errors[step])))
        return subsets

    def to_frame(self) -> pd.DataFrame:
        """The coefficients per standard deviation, with a row for each λ."""
        return _frame(self.coefficients, self.names, pd.Index(self.lambdas, name="lambda"))


def _frame(values: FloatArray, names: list[str], index: pd.Index | None) -> pd.DataFrame:
    if values.ndim == 2:
        return pd.DataFrame(values, index, names)
    columns = pd.MultiIndex.from_product([names, range(values.shape[2])], names=["feature", "class"])
    return pd.DataFrame(values.reshape(len(values), len(columns)), index, columns)


class Model(ABC, Generic[Data]):
    """A frozen dataclass of numbers, text, arrays, lists, dicts and such dataclasses: its fields are the model file."""

    @abstractmethod
    def inputs(self) -> list[str]:
        """The features or channels on which scores depend."""

    @abstractmethod
    def scores(self, data: Data) -> FloatArray:
        """Each sample's score. `data` holds the inputs, and maybe more, in any order."""

    @abstractmethod
    def contributions(self, data: Data) -> Contributions: ...

    @abstractmethod
    def weights(self) -> Weights: ...

    def path(self) -> Path | None:
        return None

    def populations(self) -> list[Population]:
        """The cell populations that carry the diagnosis, the most telling first."""
        return []

    def shares(self, data: Data) -> FloatArray:
        """Samples × `populations()`. Asked only of models that have some."""
        raise NotImplementedError

    def population_table(self, data: Data) -> FeatureTable | None:
        """The log share of every population, used or not, in the tubes whose populations it uses."""
        return None

    def blend(self) -> dict[str, float]:
        """The weight of each model of which this one is a blend."""
        return {}

    def baseline_hazard(self) -> BaselineHazard | None:
        """Only a model of a time to an event has one."""
        return None

    def own_threshold(self) -> float:
        """Of two classes, a score above it is called positive."""
        return 0.0

    def probabilities(self, scores: FloatArray) -> FloatArray:
        """Asked only of methods registered as having them, whose scores are log-odds unless this is overridden."""
        logits = np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
