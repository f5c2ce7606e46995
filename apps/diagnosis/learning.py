"""What the jobs that learn from a labelled cohort do: choose its samples, cross-validate, and fit a model."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from apps.analyses.content import SnapshotContent
from apps.cohorts.models import AnnotationKind
from apps.diagnosis.params import check_options, method_options
from apps.diagnosis.roster import Roster, source_of
from cytocore.errors import InputError
from cytocore.evaluation.design import MIN_TRAINING_PATIENTS, Design, plan, require_patients
from cytocore.evaluation.outcome import Outcome, define_outcome
from cytocore.measurements import EventCohort, Measurements
from cytocore.predictors.registry import METHODS
from cytocore.selection import channels_of, select, tubes_of

READERS: dict[str, Any] = {
    AnnotationKind.NUMBER: float,
    AnnotationKind.DATE: lambda text: date.fromisoformat(text).toordinal(),
}


class Task:
    """A snapshot as a job's parameters see it. Until `load` is called it touches no measurement."""

    def __init__(self, frozen: SnapshotContent, params: Mapping[str, Any]) -> None:
        self.frozen, self.params = frozen, params
        self.label: str = params["label"]
        self.roster = roster = Roster(source_of(frozen, params), frozen.members)
        roster.require_annotation(self.label)
        if params["classes"]:
            self._keep_classes(params["classes"])
        if params["hold_out"]:
            roster.require_annotation(params["hold_out"])
        roster.require_tubes(self._needed() if params["tubes"] or params["channels"] else None)

    def load(self) -> Measurements:
        """Call it before asking for the outcome or the design: it may leave out more samples."""
        return self.roster.load(self._select)

    @cached_property
    def outcome(self) -> Outcome:
        patients = [member.patient_id for member in self.roster.members]
        return define_outcome(self.roster.values(self.label), patients, self.params["positive"])

    @cached_property
    def design(self) -> Design:
        sites = self.roster.values(self.params["hold_out"]) if self.params["hold_out"] else None
        settings = {name: self.params[name] for name in ("folds", "repeats", "seed")}
        return plan(self.outcome, sites=sites, **settings)

    def predictor(self, method: str) -> Any:
        return METHODS[method].load()(seed=self.params["seed"], **method_options(self.params, method))

    def check(self, methods: list[str], field: str) -> dict[str, Any]:
        """Refuse what cannot work, and give the parameters that were left open."""
        check_options(self.params, methods)
        for method in (METHODS[name] for name in methods):
            if method.needs_events and self.roster.source.kind != "events":
                raise InputError(f"{method.name} needs each tube's events, and a feature table has none.", field=field)
        self.roster.refuse_shared_files()
        require_patients(self.outcome, MIN_TRAINING_PATIENTS, "a model")
        return {"positive": self.outcome.positive, "repeats": self.params["repeats"] and self.design.repeats}

    def describe(self) -> dict[str, Any]:
        """What every result says of its cohort."""
        from cytocore.evaluation.validation import describe_outcome

        return {
            "label": self.label,
            **describe_outcome(self.outcome),
            "hold_out": self.params["hold_out"],
            "preprocessing": preprocessing(self.roster),
            "confounding": confounding(self.frozen, self.roster, self.outcome, self.label),
            **self.roster.describe(),
        }

    def _needed(self) -> list[str]:
        """Samples may lack whatever was not asked for."""
        chosen = self._select(self.roster.source.load([]))
        return [each.name for each in channels_of(chosen)] if isinstance(chosen, EventCohort) else tubes_of(chosen)

    def _select(self, data: Measurements) -> Measurements:
        tubes, channels = self.params["tubes"], self.params["channels"]
        return select(data, tubes=tubes, channels=channels) if tubes or channels else data

    def _keep_classes(self, wanted: Sequence[str]) -> None:
        present = {value.casefold(): value for value in self.roster.values(self.label)}
        if unknown := [name for name in wanted if name.casefold() not in present]:
            known = ", ".join(sorted(present.values())[:30])
            raise InputError(f'No sample is labelled "{unknown[0]}". The classes are: {known}.', field="classes")
        kept = {name.casefold() for name in wanted}
        self.roster.leave_out(
            lambda member: None if member.annotations[self.label].casefold() in kept else "is of another class"
        )


def confounding(frozen: SnapshotContent, roster: Roster, outcome: Outcome, label: str) -> list[dict[str, Any]]:
    from cytocore.evaluation.confounding import check_confounding

    annotations: dict[str, list[Any]] = {}
    for name, kind in frozen.annotations.items():
        if name != label:
            read = READERS.get(kind, str)
            values = (member.annotations.get(name) for member in roster.members)
            annotations[name] = [read(value) if value else None for value in values]
    return check_confounding(outcome, annotations)


def preprocessing(roster: Roster) -> list[str]:
    from cytocore.flow.recipes import Recipe

    recipe = roster.source.definition().get("recipe")
    return [] if recipe is None else Recipe.from_json(recipe).describe()
