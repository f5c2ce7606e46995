"""The jobs that learn from a cohort's labels or outcomes: `cross_validate`, `train` and `reduce_panel`."""

import re
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from apps.analyses.analysis import Analysis
from apps.analyses.content import SnapshotContent
from apps.analyses.genes import settle_genes
from apps.analyses.targets import follow_up_choices, follow_ups, likely_follow_up, likely_label
from apps.cohorts.models import AnnotationKind
from apps.diagnosis.params import (
    METHOD_CHOICES,
    CrossValidationParams,
    LearningParams,
    ReductionParams,
    TargetParams,
    TrainingParams,
)
from apps.diagnosis.portions import split_folds
from apps.diagnosis.results.learning import CrossValidationResult, ReductionResult, TrainingResult, upgrade_result
from apps.jobs.forms import Choices
from apps.jobs.kinds import ResultType, Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from cytocore.errors import InputError
from cytocore.predictors.registry import METHODS

if TYPE_CHECKING:
    from apps.diagnosis.stages import Fitted, Piece

AGE = re.compile(r"(?i)(?<![a-z])age(?![a-z])")


LearningType = TypeVar("LearningType", bound=LearningParams)
WithTarget = TypeVar("WithTarget", bound=TargetParams)


class Learning(Analysis[LearningType, ResultType]):
    reads = ("events", "features", "expression")
    method_field = "method"

    def check(self, frozen: SnapshotContent, params: LearningType) -> LearningType:
        from apps.diagnosis.learning import Task

        params = with_target(frozen, settle_genes(frozen.dataset(params.dataset, self.reads), params))
        return Task(frozen, params).check(self.method_field)

    def repeated(self, job: Job) -> LearningType:
        """Release 0.1.0 had no choice of genes, and took the CD genes."""
        params = super().repeated(job)
        if "genes" not in job.params and job.snapshot.frozen.dataset(params.dataset, self.reads).kind == "expression":
            return replace(params, cd_genes=True)
        return params

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        has_events = any(dataset.kind == "events" for dataset in frozen.datasets)
        methods = [choice for choice in METHOD_CHOICES if has_events or not METHODS[choice[0]].needs_events]
        return super().choices(frozen) | target_choices(frozen) | {self.method_field: methods}

    def initial(self, frozen: SnapshotContent) -> dict[str, object]:
        """Where there is a follow-up, a label that was filled in unasked would clash with a time that is chosen."""
        return {} if follow_ups(frozen) else {"label": likely_label(frozen)}

    def upgrade(self, job: Job, stored: dict[str, object]) -> dict[str, object]:
        return upgrade_result(stored)


def target_choices(frozen: SnapshotContent) -> dict[str, Choices]:
    return follow_up_choices(frozen) | {"covariates": [(name, name) for name in frozen.annotations]}


def with_target(frozen: SnapshotContent, params: WithTarget) -> WithTarget:
    """The parameters, with either a label or a time to an event, and with nothing that belongs to the other."""
    if not (params.label or params.time or params.event):
        params = _with_likely_target(frozen, params)
    if params.label:
        _refuse(params, ["time", "event", "start", "event_values", "covariates"], f'the label "{params.label}"')
        return params
    _refuse(params, ["positive", "classes", "sensitivity"], "a time to an event")
    if params.covariates is not None:
        return params
    ages = [name for name, kind in frozen.annotations.items() if kind == AnnotationKind.NUMBER and AGE.search(name)]
    return replace(params, covariates=ages[:1])


def _with_likely_target(frozen: SnapshotContent, params: WithTarget) -> WithTarget:
    if label := likely_label(frozen):
        return replace(params, label=label)
    if follow_up := likely_follow_up(frozen):
        return replace(params, time=follow_up.time, event=follow_up.event)
    known = ", ".join(frozen.categorical) or "none. Import a sheet with the diagnoses"
    pairs = "".join(f' Or set "time" to "{time}" and "event" to "{event}".' for time, event in follow_ups(frozen)[:4])
    raise InputError(f"Say which annotation to predict. The cohort has: {known}.{pairs}", field="label")


def _refuse(params: TargetParams, names: list[str], target: str) -> None:
    given = params.to_json()
    for name in names:
        if given.get(name):
            raise InputError(f'"{name}" does not go with {target}. Leave out one of them.', field=name)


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


class CrossValidate(Learning[CrossValidationParams, CrossValidationResult]):
    name = "cross_validate"
    title = "Cross-validation"
    description = "Estimate how well each method would call patients whom it has not seen."
    params = CrossValidationParams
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


class Train(Learning[TrainingParams, TrainingResult]):
    name = "train"
    title = "Training"
    description = "Cross-validate a method, then fit it to the whole cohort and keep the model as a draft."
    params = TrainingParams
    result_type = TrainingResult
    stages = (
        Stage("Cross-validating", _run_folds, split_folds, weight=5),
        Stage("Fitting the model", _train, commit=_keep_model),
    )

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.training import training_report

        return training_report(job, self.result(job))


class ReducePanel(Learning[ReductionParams, ReductionResult]):
    name = "reduce_panel"
    title = "Panel reduction"
    description = "Find the cheapest set of tubes and antibodies that does about as well as all, and train its model."
    params = ReductionParams
    result_type = ReductionResult
    stages = (
        Stage("Trying smaller panels", _try_panels, split_folds, weight=30),
        Stage("Fitting the model", _recommend_panel, commit=_keep_model),
    )

    def check(self, frozen: SnapshotContent, params: ReductionParams) -> ReductionParams:
        from cytocore.evaluation.panel_order import Costs, PanelChoices

        if params.costs:
            PanelChoices(frozen.dataset(params.dataset, self.reads).load([]), Costs(named=params.costs))
        return super().check(frozen, params)

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.panel import reduction_report

        return reduction_report(job, self.result(job))
