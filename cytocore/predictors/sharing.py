"""Fitted steps in cross-validation, arranged so that folds still share what they can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cytocore.arrays import Fold, IntArray
from cytocore.measurements import EventCohort, Measurements, Tube
from cytocore.predictors.steps import Step, apply_steps


@dataclass
class SharedFolds:
    """Folds whose steps leave the training samples as they are. A held-out sample that changes gets a further row."""

    original: Measurements
    folds: dict[int, Fold] = field(default_factory=dict)  # by the fold's number, with rows of `data`
    changed: list[Mapping[str, Tube]] = field(default_factory=list)
    changed_rows: list[int] = field(default_factory=list)

    def can_take(self, steps: Sequence[Step]) -> bool:
        if isinstance(self.original, EventCohort):
            return not any(step.changes_training for step in steps)
        return not steps

    def add(self, number: int, fold: Fold, steps: Sequence[Step]) -> list[str | None]:
        """Gives the reasons for which the fold's held-out samples are withheld."""
        train, test = fold
        if not steps:
            self.folds[number] = fold
            return [None] * len(test)
        prepared = apply_steps(steps, self.original.take(test))
        assert isinstance(self.original, EventCohort) and isinstance(prepared.data, EventCohort)
        rows = []
        for row, sample in zip(test, prepared.data.samples, strict=True):
            if all(sample[name] is self.original.samples[row][name] for name in self.original.panel):
                rows.append(row)
            else:
                rows.append(len(self.original) + len(self.changed))
                self.changed.append(sample)
                self.changed_rows.append(row)
        self.folds[number] = train, np.array(rows)
        return prepared.withheld

    @property
    def data(self) -> Measurements:
        if isinstance(self.original, EventCohort):
            return EventCohort(self.original.panel, [*self.original.samples, *self.changed])
        return self.original

    @property
    def rows(self) -> IntArray:
        """For each row of `data`, the original sample that it is."""
        return np.array([*range(len(self.original)), *self.changed_rows])
