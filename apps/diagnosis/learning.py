"""A snapshot as the parameters of a job that learns see it: its samples, their target, and the folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import structs

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DATA_NAMES, MatrixDataSet
from apps.analyses.genes import with_genes
from apps.analyses.targets import FollowUp, follow_ups, match_values, typed_values
from apps.diagnosis.options import check_options, method_options
from apps.diagnosis.params import LearningParams
from apps.diagnosis.results.learning import (
    ClassReport,
    CohortResult,
    HeldOutCalls,
    HeldOutRisks,
    SurvivalReport,
    Validated,
)
from apps.diagnosis.roster import Roster
from cytocore.errors import InputError
from cytocore.evaluation.design import Design, plan
from cytocore.evaluation.results import ClassValidation, Confounding, SurvivalValidation
from cytocore.measurements import EventCohort, Measurements
from cytocore.predictors.registry import METHODS, make_predictor
from cytocore.selection import channels_of, select, tubes_of
from cytocore.targets import RISK_GROUPS, Classes, Target, count_patients, define_classes

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor


LearningType = TypeVar("LearningType", bound=LearningParams, covariant=True)


class Task(Generic[LearningType]):
    """Until `load` is called it touches no measurement."""

    def __init__(self, frozen: SnapshotContent, params: LearningType) -> None:
        self.frozen, self.params = frozen, params
        self.follow_up = None if params.label else FollowUp.settle(frozen, params)
        dataset = frozen.dataset(params.dataset, DATA_NAMES)
        self.roster = roster = Roster(with_genes(dataset, params), frozen.members)
        if self.follow_up:
            roster.leave_out(self.follow_up.lacks)
        if params.label:
            roster.require_annotation(params.label)
        if params.label and params.classes:
            self._keep_classes(params.label, params.classes)
        if params.hold_out:
            roster.require_annotation(params.hold_out)
        roster.require_tubes(self._needed() if params.tubes or params.channels else None)

    def load(self) -> Measurements:
        """Call it before asking for the target or the design: it may leave out more samples."""
        return self.roster.load(self._select)

    @property
    def label(self) -> str:
        """The annotation that holds the classes, or the event."""
        label = self.follow_up.event if self.follow_up else self.params.label
        assert label
        return label

    @cached_property
    def target(self) -> Target:
        if self.follow_up:
            return self.follow_up.target(self.roster.members)
        patients = [member.patient_id for member in self.roster.members]
        return define_classes(self.roster.values(self.label), patients, self.params.positive)

    @cached_property
    def design(self) -> Design:
        params = self.params
        return plan(
            self.target,
            folds=params.folds,
            repeats=params.first_repeats,
            seed=params.seed,
            sites=self.roster.values(params.hold_out) if params.hold_out else None,
            sensitivity=params.sensitivity,
        )

    @property
    def covariates(self) -> dict[str, list[str | float | None]]:
        return {name: typed_values(self.frozen, self.roster.members, name) for name in self.params.covariates or []}

    def predictor(self, method: str) -> "Predictor":
        options = method_options(self.params.options, method)
        return make_predictor(method, seed=self.params.seed, preparation=None, **options)

    def check(self, field: str) -> LearningType:
        """Refuse what cannot work, and settle the parameters that were left open. `field` names the methods."""
        check_options(self.params.options, self.params.method_names)
        for method in (METHODS[name] for name in self.params.method_names):
            if method.needs_events and self.roster.dataset.kind != "events":
                raise InputError(f"{method.name} needs each tube's events, and a feature table has none.", field=field)
            if self.follow_up and not method.survival:
                able = ", ".join(name for name, each in METHODS.items() if each.survival)
                raise InputError(f"{method.name} cannot learn from a time to an event. Use {able}.", field=field)
        self.roster.refuse_shared_files()
        design = self.design
        settled = replace(self.params, repeats=design.repeats) if self.params.repeats else self.params
        if self.follow_up:
            return settled.following(self.follow_up)
        assert isinstance(design.target, Classes)
        return replace(settled, positive=design.target.positive)

    def describe(self) -> CohortResult:
        found = describe_cohort(self.frozen, self.roster, self.target, self.params.label, self.follow_up)
        found.hold_out = self.params.hold_out
        if isinstance(self.roster.dataset, MatrixDataSet):
            found.genes = self.roster.dataset.scope
        return found

    def _needed(self) -> list[str]:
        """Samples may lack whatever was not asked for."""
        chosen = self._select(self.roster.dataset.load([]))
        return [each.name for each in channels_of(chosen)] if isinstance(chosen, EventCohort) else tubes_of(chosen)

    def _select(self, data: Measurements) -> Measurements:
        tubes, channels = self.params.tubes, self.params.channels
        return select(data, tubes=tubes, channels=channels) if tubes or channels else data

    def _keep_classes(self, label: str, wanted: Sequence[str]) -> None:
        present = sorted(set(self.roster.values(label)))
        kept = match_values(wanted, present, 'No sample is labelled "{value}". The classes are: {known}.', "classes")
        self.roster.leave_out(lambda member: None if member.annotations[label] in kept else "is of another class")


def describe_cohort(
    frozen: SnapshotContent, roster: Roster, target: Target, label: str | None, follow_up: FollowUp | None
) -> CohortResult:
    """The beginning of a result. Its headline is yet to be written."""
    patients, warnings = int(target.patients.max()) + 1, []
    if isinstance(target, Classes):
        classes, counts = list(target.classes), target.patients_by_class()
        times = [time for time, event in follow_ups(frozen) if event == label]
        confounding = _confounding(frozen, roster, target, ignored={label, *times})
        warnings = [
            f"“{label}” looks like the event of the time “{time}”. As a label it counts a patient whose follow-up was "
            "short as one who stayed well. Run this again with that time and event in place of the label."
            for time in times[:1]
        ]
    else:
        events = count_patients(target, target.event)
        classes, counts, confounding = list(RISK_GROUPS), {"event": events, "censored": patients - events}, []
    return CohortResult(
        headline="",
        warnings=warnings,
        label=label,
        follow_up=follow_up,
        classes=classes,
        positive=classes[1] if len(classes) == 2 else None,
        sample_count=len(target),
        patient_count=patients,
        patients_by_class=counts,
        preprocessing=preprocessing(roster),
        confounding=confounding,
        dataset=roster.dataset.name,
        source=roster.dataset.kind,
        assumed_patients=roster.assumed_patients,
        left_out=roster.left_out,
        doubts=roster.dataset.doubts(roster.members, roster.tubes),
    )


def identified(roster: Roster, found: ClassValidation | SurvivalValidation) -> Validated:
    """The same validation, with each sample's ids."""
    rows = [{**member.ids, **structs.asdict(row)} for member, row in zip(roster.members, found.samples, strict=True)]
    fields = structs.asdict(found)
    del fields["samples"]
    if isinstance(found, SurvivalValidation):
        return SurvivalReport(**fields, samples=[HeldOutRisks(**row) for row in rows])
    samples = [HeldOutCalls(**row) for row in rows]
    return ClassReport(**fields, samples=samples, missed_by_all=[row for row in samples if row.missed_by_all])


def preprocessing(roster: Roster) -> list[str]:
    from cytocore.flow.recipes import Recipe

    recipe = roster.dataset.definition().get("recipe")
    return [] if recipe is None else Recipe.from_json(recipe).describe()


def _confounding(
    frozen: SnapshotContent, roster: Roster, target: Classes, ignored: set[str | None]
) -> list[Confounding]:
    from cytocore.evaluation.confounding import check_confounding

    names = [name for name in frozen.annotations if name not in ignored]
    return check_confounding(target, {name: typed_values(frozen, roster.members, name) for name in names})
