"""A snapshot as the parameters of a job that learns see it: its samples, their target, and the folds."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import structs

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import MatrixDataSet
from apps.analyses.genes import with_genes
from apps.analyses.targets import FollowUp, follow_ups, match_values, typed_values
from apps.diagnosis.params import LearningSettings, check_options, method_options
from apps.diagnosis.results.learning import (
    ClassReport,
    CohortResult,
    HeldOutCalls,
    HeldOutRisks,
    SurvivalReport,
    Validated,
)
from apps.diagnosis.roster import Roster, dataset_of
from cytocore.errors import InputError
from cytocore.evaluation.design import Design, plan
from cytocore.evaluation.results import ClassValidation, Confounding, SurvivalValidation
from cytocore.measurements import EventCohort, Measurements
from cytocore.predictors.registry import METHODS, make_predictor
from cytocore.selection import channels_of, select, tubes_of
from cytocore.targets import RISK_GROUPS, Classes, Target, count_patients, define_classes

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor


class Task:
    """Until `load` is called it touches no measurement."""

    def __init__(self, frozen: SnapshotContent, params: Mapping[str, Any]) -> None:
        self.frozen, self.params = frozen, params
        self.settings = settings = LearningSettings.of(params)
        self.follow_up = None if settings.label else FollowUp.settle(frozen, params)
        self.roster = roster = Roster(with_genes(dataset_of(frozen, params), params), frozen.members)
        if self.follow_up:
            roster.leave_out(self.follow_up.lacks)
        if settings.label:
            roster.require_annotation(settings.label)
        if settings.label and settings.classes:
            self._keep_classes(settings.label, settings.classes)
        if settings.hold_out:
            roster.require_annotation(settings.hold_out)
        roster.require_tubes(self._needed() if settings.tubes or settings.channels else None)

    def load(self) -> Measurements:
        """Call it before asking for the target or the design: it may leave out more samples."""
        return self.roster.load(self._select)

    @cached_property
    def target(self) -> Target:
        if self.follow_up:
            return self.follow_up.target(self.roster.members)
        patients = [member.patient_id for member in self.roster.members]
        return define_classes(self.roster.values(self.params["label"]), patients, self.settings.positive)

    @cached_property
    def design(self) -> Design:
        settings = self.settings
        return plan(
            self.target,
            folds=settings.folds,
            repeats=settings.first_repeats,
            seed=settings.seed,
            sites=self.roster.values(settings.hold_out) if settings.hold_out else None,
            sensitivity=settings.sensitivity,
        )

    @property
    def covariates(self) -> dict[str, list[str | float | None]]:
        return {name: typed_values(self.frozen, self.roster.members, name) for name in self.settings.covariates or []}

    def predictor(self, method: str) -> "Predictor":
        return make_predictor(method, seed=self.settings.seed, **method_options(self.params, method))

    def check(self, field: str) -> dict[str, Any]:
        """Refuse what cannot work, and give the parameters that were left open. `field` names the methods."""
        check_options(self.params, self.settings.method_names)
        for method in (METHODS[name] for name in self.settings.method_names):
            if method.needs_events and self.roster.dataset.kind != "events":
                raise InputError(f"{method.name} needs each tube's events, and a feature table has none.", field=field)
            if self.follow_up and not method.survival:
                able = ", ".join(name for name, each in METHODS.items() if each.survival)
                raise InputError(f"{method.name} cannot learn from a time to an event. Use {able}.", field=field)
        self.roster.refuse_shared_files()
        design = self.design
        settled = {"repeats": design.repeats} if self.settings.repeats else {}
        if self.follow_up:
            return settled | self.follow_up.params
        assert isinstance(design.target, Classes)
        return settled | {"positive": design.target.positive}

    def describe(self) -> CohortResult:
        found = describe_cohort(self.frozen, self.roster, self.target, self.settings.label, self.follow_up)
        found.hold_out = self.settings.hold_out
        if isinstance(self.roster.dataset, MatrixDataSet):
            found.genes = self.roster.dataset.scope
        return found

    def _needed(self) -> list[str]:
        """Samples may lack whatever was not asked for."""
        chosen = self._select(self.roster.dataset.load([]))
        return [each.name for each in channels_of(chosen)] if isinstance(chosen, EventCohort) else tubes_of(chosen)

    def _select(self, data: Measurements) -> Measurements:
        tubes, channels = self.settings.tubes, self.settings.channels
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
        **roster.describe(),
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
