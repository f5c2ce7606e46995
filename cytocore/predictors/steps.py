"""Fitted steps: what is done to a sample before a model sees it, such as alignment or normalisation.

A step is learned from the training samples of each fold, and is stored in the model file.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

from cytocore.arrays import IntArray
from cytocore.measurements import Measurements
from cytocore.predictors.needs import Needs


@dataclass(frozen=True)
class Prepared:
    """Samples after a step. One that is withheld keeps its row, with finite values."""

    data: Measurements
    withheld: list[str | None]  # for each sample, why it must get no call and the way out, or None

    @classmethod
    def unchanged(cls, data: Measurements) -> "Prepared":
        return cls(data, [None] * len(data))


class Step(ABC):
    """A frozen dataclass, as a model is: its fields go into the model file. `registry.STEPS` lists every kind."""

    kind: ClassVar[str]
    # A step that brings new samples to the training samples leaves those alone, and then folds can share their work.
    changes_training: ClassVar[bool] = True

    @abstractmethod
    def apply(self, data: Measurements) -> Prepared:
        """Treat each sample alone. `data` may hold more than is needed, in any order, so take things by name.

        A sample's tubes that need no change should be handed on as the same objects: their statistics are cached.
        """

    def narrowed(self, needs: Needs) -> tuple[Self, Needs]:
        """For a model that reads only `needs`: the step to store, and what a sample must have for it."""
        return self, needs

    def finished(self, needs: Needs, calls: Callable[[Measurements], IntArray]) -> "Step | None":
        """The step to store, if any, once the final model is there to be tried out by its `calls`."""
        return self


# Takes the training samples, their classes (of a time to an event: 1 for an event), their patients, and a seed.
# Gives None where these samples call for no step.
StepLearner: TypeAlias = Callable[[Measurements, IntArray, IntArray, int], Step | None]


def learn_steps(
    learners: Sequence[StepLearner], data: Measurements, classes: IntArray, patients: IntArray, seed: int
) -> tuple[list[Step], Measurements]:
    """The steps, each learned from what the one before gives, and the samples from which the model is to learn."""
    steps = []
    for learn in learners:
        if step := learn(data, classes, patients, seed):
            steps.append(step)
            if step.changes_training:
                data = step.apply(data).data
    return steps, data


def apply_steps(steps: Sequence[Step], data: Measurements) -> Prepared:
    """A sample that several steps withhold keeps the first reason."""
    prepared = Prepared.unchanged(data)
    for step in steps:
        after = step.apply(prepared.data)
        reasons = [earlier or later for earlier, later in zip(prepared.withheld, after.withheld, strict=True)]
        prepared = Prepared(after.data, reasons)
    return prepared


def narrow_steps(steps: Sequence[Step], needs: Needs) -> tuple[list[Step], Needs]:
    """`Step.narrowed`, from the model back to the first step."""
    narrowed: list[Step] = []
    for step in reversed(steps):
        step, needs = step.narrowed(needs)
        narrowed.insert(0, step)
    return narrowed, needs
