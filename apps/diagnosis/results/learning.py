"""The results of the jobs that learn from a cohort, or test a model on one."""

from collections.abc import Collection
from typing import Self, TypeAlias

import msgspec
from msgspec import Struct

from apps.analyses.targets import FollowUp
from apps.diagnosis.cards import Outcome
from apps.jobs.results import Result, SampleRow
from cytocore.evaluation.model_results import BestSubset, Coefficient, Interpretation, NamedPopulation, PathSteps
from cytocore.evaluation.results import (
    Call,
    ClassValidation,
    Comparison,
    Concordance,
    ConcordanceComparison,
    Confounding,
    HazardRatio,
    PanelPoint,
    Performance,
    Risk,
    SurvivalValidation,
)


class LeftOut(SampleRow, kw_only=True):
    reason: str


class HeldOutCalls(SampleRow, kw_only=True, tag_field="target", tag="classes"):
    label: str
    methods: dict[str, Call]
    missed_by_all: bool
    unlike_training: bool = False  # in an evaluation


class HeldOutRisks(SampleRow, kw_only=True, tag_field="target", tag="survival"):
    time: float
    event: bool
    methods: dict[str, Risk]
    unlike_training: bool = False


class ClassReport(ClassValidation, kw_only=True):
    """A validation whose samples have their ids."""

    samples: list[HeldOutCalls]  # type: ignore[assignment]
    missed_by_all: list[HeldOutCalls] = []


class SurvivalReport(SurvivalValidation, kw_only=True):
    """A validation whose samples have their ids."""

    samples: list[HeldOutRisks]  # type: ignore[assignment]


Validated: TypeAlias = ClassReport | SurvivalReport


class CohortResult(Result, kw_only=True):
    """What each of these results says of its cohort.

    Of a time to an event, `follow_up` stands for `label`, the classes are the two risk groups that a model tells, and
    patients are counted as "event" and "censored".
    """

    version: int = 2
    warnings: list[str] = []
    label: str | None
    follow_up: FollowUp | None = None
    classes: list[str]
    positive: str | None
    sample_count: int
    patient_count: int
    patients_by_class: dict[str, int]
    hold_out: str | None = None
    dataset: str
    source: str
    genes: str | None = None  # of a matrix: which were offered to the methods, in words
    preprocessing: list[str]
    assumed_patients: int
    left_out: list[LeftOut]
    doubts: list[str] = []
    confounding: list[Confounding]
    hazard_ratios: list[HazardRatio] = []  # of single markers and populations on all samples, the smallest p first

    @property
    def validated(self) -> Validated | None:
        raise NotImplementedError

    @property
    def measure(self) -> str:
        """What ranks the methods."""
        return "C index" if self.follow_up else "AUC"

    def without(self, sample_ids: Collection[int]) -> Self:
        """A held-out site of one is that person's, and so is each step of a Kaplan-Meier curve."""
        result = super().without(sample_ids)
        before, after = self.validated, result.validated
        if before is None or after is None or len(before.samples) == len(after.samples):
            return result
        withdrawn = after.sample_count - len(after.samples)  # now and earlier
        for name, found in after.methods.items():
            if found.by_site:
                found.by_site = [row for row in found.by_site if row.samples > withdrawn]  # type: ignore[assignment]
            if isinstance(after, SurvivalReport):
                _draw_groups_again(after, name)
        return result


class CrossValidationResult(CohortResult, kw_only=True):
    folds: int = 1
    repeats: int = 1
    methods: dict[str, Performance | Concordance]
    comparisons: list[Comparison | ConcordanceComparison] = []
    samples: list[HeldOutCalls | HeldOutRisks]
    missed_by_all: list[HeldOutCalls] = []
    event_count: int | None = None

    @property
    def validated(self) -> Validated:
        """These very objects, as the kind of validation that they are."""
        kind = SurvivalReport if self.follow_up else ClassReport
        return kind(**{name: getattr(self, name) for name in kind.__struct_fields__})


class EvaluationResult(CrossValidationResult, kw_only=True):
    model: int
    model_name: str
    model_status: str
    method: str
    auc_roc: float | None = None
    auc_pr: float | None = None
    errors: float | None = None
    c_index: float | None = None
    outcome: Outcome | None = None  # None in results of release 0.1.0


class Share(Struct):
    name: str
    share: float


class PopulationShares(SampleRow, kw_only=True):
    label: str
    populations: list[Share]


class TrainingResult(CohortResult, kw_only=True):
    model: int | None = None
    method: str
    threshold: float | None = None  # of two classes: a higher probability, or score, is called positive
    validation: ClassReport | SurvivalReport | None
    population_shares: list[PopulationShares]
    # The model's `Interpretation`:
    weight_kind: str
    coefficients: list[Coefficient]
    candidate_features: int
    tubes: list[str]
    needs: list[str]
    blend: dict[str, float]
    populations: list[NamedPopulation]
    path: PathSteps | None
    subsets: list[BestSubset]

    @property
    def validated(self) -> Validated | None:
        return self.validation

    @property
    def interpretation(self) -> Interpretation:
        return msgspec.convert(self, Interpretation, from_attributes=True)


class ReductionResult(TrainingResult, kw_only=True):
    validation: ClassReport | SurvivalReport
    folds: int
    repeats: int
    margin: float
    frontier: list[PanelPoint]
    antibody_frontier: list[PanelPoint]
    recommended: PanelPoint


class _Version1(Struct):
    """The parts of a result of version 1 that knew only classes, and so did not say which target they are of."""

    validation: dict[str, object] | None = None
    methods: dict[str, dict[str, object]] | None = None
    comparisons: list[dict[str, object]] = []
    samples: list[dict[str, object]] = []
    missed_by_all: list[dict[str, object]] = []


def upgrade_result(stored: dict[str, object]) -> dict[str, object]:
    old = msgspec.convert(stored, _Version1)
    if old.validation:
        return stored | {"validation": _of_classes(upgrade_result(old.validation))}
    if old.methods is None:
        return stored
    return stored | {
        "methods": {name: _of_classes(found) for name, found in old.methods.items()},
        "comparisons": [_of_classes(each) for each in old.comparisons],
        "samples": [_of_classes(each) for each in old.samples],
        "missed_by_all": [_of_classes(each) for each in old.missed_by_all],
    }


def _of_classes(part: dict[str, object]) -> dict[str, object]:
    return part | {"target": "classes"}


def _draw_groups_again(report: SurvivalReport, method: str) -> None:
    import numpy as np

    from cytocore.evaluation.hazards import risk_groups
    from cytocore.targets import Survival, number_patients

    rows = report.samples
    times, events = np.array([row.time for row in rows]), np.array([row.event for row in rows])
    survival = Survival(times, events, number_patients([row.patient for row in rows]))
    scores = np.array([row.methods[method].score for row in rows])
    report.methods[method].risk_groups = risk_groups(survival, scores)[0] if rows else []
