"""The jobs that learn from a labelled cohort: `cross_validate`, `train` and `reduce_panel`."""

from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from django.conf import settings

from apps.analyses.analysis import Analysis
from apps.analyses.content import SnapshotContent
from apps.diagnosis import params as declared
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from cytocore.errors import InputError
from cytocore.predictors.registry import METHODS

LABEL_NAMES = ("label", "diagnosis", "class", "condition", "disease", "health status", "status", "outcome", "group")


class Learning(Analysis):
    method_field = "method"

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        from apps.diagnosis.learning import Task

        params = params | {"label": params["label"] or likely_label(frozen)}
        if not params["label"]:
            known = ", ".join(frozen.categorical) or "none. Import a sheet with the diagnoses"
            raise InputError(f"Say which annotation to predict. The cohort has: {known}.", field="label")
        return params | Task(frozen, params).check(declared.methods_of(params), self.method_field)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        has_events = any(source.kind == "events" for source in frozen.datasets)
        methods = [choice for choice in declared.METHOD_CHOICES if has_events or not METHODS[choice[0]].needs_events]
        return super().choices(frozen) | {self.method_field: methods}

    def initial(self, frozen: SnapshotContent) -> dict[str, Any]:
        return {"label": likely_label(frozen)}


def likely_label(frozen: SnapshotContent) -> str | None:
    by_spelling = {name.casefold().replace("_", " "): name for name in frozen.categorical}
    only = frozen.categorical[0] if len(frozen.categorical) == 1 else None
    return next((by_spelling[name] for name in LABEL_NAMES if name in by_spelling), only)


def split_folds(job: Job) -> list[dict[str, Any]]:
    """Few, large parts, and half as many for a method that must read every event anew in each."""
    parts = []
    for method in declared.methods_of(job.params):
        for unit in "repeats", "permutations":
            total = job.params.get(unit, 0)
            is_shared = unit == "repeats" and METHODS[method].rereads_events
            count = min(total, max(settings.PARTS_PER_METHOD // (1 + is_shared), 1))
            parts += [
                {"method": method, "unit": unit, "start": total * part // count, "stop": total * (part + 1) // count}
                for part in range(count)
            ]
    return parts


def late(name: str) -> Any:
    """This app's `module:function`, imported when called: those modules load the numerical stack."""
    return lambda *args: resolve_name(f"apps.diagnosis.{name}")(*args)


class CrossValidate(Learning):
    name = "cross_validate"
    title = "Cross-validation"
    description = "Estimate how well each method would call patients whom it has not seen."
    params = declared.CrossValidationParams
    method_field = "methods"
    stages = (
        Stage("Cross-validating", late("stages:run_folds"), split_folds, weight=30),
        Stage("Comparing", late("stages:compare_methods"), queue="short"),
    )

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.performance import cross_validation_report

        return cross_validation_report(job)

    def warm_up(self) -> None:
        import_module("apps.diagnosis.stages").warm_up()


class Train(Learning):
    name = "train"
    title = "Training"
    description = "Cross-validate a method, then fit it to the whole cohort and keep the model as a draft."
    params = declared.TrainingParams
    stages = (
        Stage("Cross-validating", late("stages:run_folds"), split_folds, weight=5),
        Stage("Fitting the model", late("stages:train"), commit=late("stages:keep_model")),
    )

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.model import training_report

        return training_report(job)


class ReducePanel(Learning):
    name = "reduce_panel"
    title = "Panel reduction"
    description = "Find the cheapest set of tubes and antibodies that does about as well as all, and train its model."
    params = declared.ReductionParams
    stages = (
        Stage("Trying smaller panels", late("stages:try_panels"), split_folds, weight=30),
        Stage("Fitting the model", late("stages:recommend_panel"), commit=late("stages:keep_model")),
    )

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        from apps.diagnosis.roster import source_of
        from cytocore.evaluation.panel_order import Costs, Menu

        if params["costs"]:
            Menu(source_of(frozen, params).load([]), Costs(named=params["costs"]))
        return super().check(frozen, params)

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.panel import reduction_report

        return reduction_report(job)
