"""The jobs that learn from a cohort's labels or outcomes: `cross_validate`, `train` and `reduce_panel`."""

import re
from importlib import import_module
from math import ceil
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from django.conf import settings

from apps.analyses.analysis import Analysis
from apps.analyses.content import SnapshotContent
from apps.analyses.genes import settle_genes
from apps.analyses.targets import follow_up_choices, follow_ups, likely_target
from apps.cohorts.models import AnnotationKind
from apps.diagnosis import params as declared
from apps.diagnosis.results.learning import CrossValidationResult, ReductionResult, TrainingResult, upgrade_result
from apps.jobs.forms import Choices
from apps.jobs.kinds import ResultType, Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from cytocore.errors import InputError
from cytocore.predictors.registry import METHODS, Method

if TYPE_CHECKING:
    from apps.diagnosis.stages import Fitted, Piece

MOST_IN_A_PART = 10  # repeats or permutations; projects take turns between parts
AGE = re.compile(r"(?i)(?<![a-z])age(?![a-z])")


class Learning(Analysis[ResultType]):
    reads = ("events", "features", "expression")
    method_field = "method"

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        from apps.diagnosis.learning import Task
        from apps.diagnosis.roster import dataset_of

        params = with_target(frozen, settle_genes(dataset_of(frozen, params), params))
        return params | Task(frozen, params).check(self.method_field)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        has_events = any(dataset.kind == "events" for dataset in frozen.datasets)
        methods = [choice for choice in declared.METHOD_CHOICES if has_events or not METHODS[choice[0]].needs_events]
        return super().choices(frozen) | target_choices(frozen) | {self.method_field: methods}

    def initial(self, frozen: SnapshotContent) -> dict[str, Any]:
        """Where there is a follow-up, a label that was filled in unasked would clash with a time that is chosen."""
        return {} if follow_ups(frozen) else likely_target(frozen)

    def upgrade(self, job: Job, stored: dict[str, Any]) -> dict[str, Any]:
        return upgrade_result(stored)


def target_choices(frozen: SnapshotContent) -> dict[str, Choices]:
    return follow_up_choices(frozen) | {"covariates": [(name, name) for name in frozen.annotations]}


def with_target(frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with either a label or a time to an event, and with nothing that belongs to the other."""
    if not any(params.get(name) for name in ("label", "time", "event")):
        if not (likely := likely_target(frozen)):
            known = ", ".join(frozen.categorical) or "none. Import a sheet with the diagnoses"
            pairs = "".join(
                f' Or set "time" to "{time}" and "event" to "{event}".' for time, event in follow_ups(frozen)[:4]
            )
            raise InputError(f"Say which annotation to predict. The cohort has: {known}.{pairs}", field="label")
        params = params | likely
    foreign: tuple[str, ...]
    if params.get("label"):
        target, foreign = f'the label "{params["label"]}"', ("time", "event", "start", "event_values", "covariates")
    else:
        target, foreign = "a time to an event", ("positive", "classes", "sensitivity")
    if given := [name for name in foreign if params.get(name)]:
        raise InputError(f'"{given[0]}" does not go with {target}. Leave out one of them.', field=given[0])
    if not params.get("label") and params.get("covariates") is None:
        ages = [name for name, kind in frozen.annotations.items() if kind == AnnotationKind.NUMBER and AGE.search(name)]
        params = params | {"covariates": ages[:1]}
    return params


def split_folds(job: Job) -> list[dict[str, Any]]:
    """The inputs of `stages.Piece`. The methods take turns, so that early parts tell how long all will take."""
    asked = declared.LearningSettings.of(job.params)
    parts: list[tuple[float, dict[str, Any]]] = []
    for method in asked.method_names:
        for unit, total in ("repeats", asked.first_repeats), ("permutations", asked.permutations):
            count = _part_count(METHODS[method], unit, total)
            for part in range(count):
                start, stop = total * part // count, total * (part + 1) // count
                parts.append((part / count, {"method": method, "unit": unit, "start": start, "stop": stop}))
    return [part for _, part in sorted(parts, key=itemgetter(0))]


def _part_count(method: Method, unit: str, total: int) -> int:
    """A method that reads every event anew does so once for all the repeats of a part, but for each permutation."""
    if method.rereads_events and unit == "permutations":
        return total
    wanted = settings.PARTS_PER_METHOD // 2 if method.rereads_events else settings.PARTS_PER_METHOD
    return min(total, max(wanted, ceil(total / MOST_IN_A_PART)))


# The stages load the numerical stack, which the site does not need in order to queue them.
def _run_folds(work: Work) -> "Piece":
    from apps.diagnosis.stages import run_folds

    return run_folds(work)


def _compare_methods(work: Work) -> CrossValidationResult:
    from apps.diagnosis.stages import compare_methods

    return compare_methods(work)


def _train(work: Work) -> "Fitted":
    from apps.diagnosis.stages import train

    return train(work)


def _keep_model(job: Job, fitted: "Fitted") -> TrainingResult:
    from apps.diagnosis.stages import keep_model

    return keep_model(job, fitted)


def _try_panels(work: Work) -> "Piece":
    from apps.diagnosis.stages import try_panels

    return try_panels(work)


def _recommend_panel(work: Work) -> "Fitted":
    from apps.diagnosis.stages import recommend_panel

    return recommend_panel(work)


class CrossValidate(Learning[CrossValidationResult]):
    name = "cross_validate"
    title = "Cross-validation"
    description = "Estimate how well each method would call patients whom it has not seen."
    params = declared.CrossValidationParams
    result_type = CrossValidationResult
    method_field = "methods"
    stages = (
        Stage("Cross-validating", _run_folds, split_folds, weight=30),
        Stage("Comparing", _compare_methods),
    )

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.validation import cross_validation_report

        return cross_validation_report(job, self.result(job))

    def warm_up(self) -> None:
        import_module("apps.diagnosis.stages").warm_up()


class Train(Learning[TrainingResult]):
    name = "train"
    title = "Training"
    description = "Cross-validate a method, then fit it to the whole cohort and keep the model as a draft."
    params = declared.TrainingParams
    result_type = TrainingResult
    stages = (
        Stage("Cross-validating", _run_folds, split_folds, weight=5),
        Stage("Fitting the model", _train, commit=_keep_model),
    )

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.training import training_report

        return training_report(job, self.result(job))


class ReducePanel(Learning[ReductionResult]):
    name = "reduce_panel"
    title = "Panel reduction"
    description = "Find the cheapest set of tubes and antibodies that does about as well as all, and train its model."
    params = declared.ReductionParams
    result_type = ReductionResult
    stages = (
        Stage("Trying smaller panels", _try_panels, split_folds, weight=30),
        Stage("Fitting the model", _recommend_panel, commit=_keep_model),
    )

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        from apps.diagnosis.roster import dataset_of
        from cytocore.evaluation.panel_order import Costs, PanelChoices

        if params["costs"]:
            PanelChoices(dataset_of(frozen, params).load([]), Costs(named=params["costs"]))
        return super().check(frozen, params)

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.panel import reduction_report

        return reduction_report(job, self.result(job))
