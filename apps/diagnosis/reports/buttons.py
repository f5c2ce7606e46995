"""Links from a result to the forms of the jobs that may follow it. Each fills in only what its form accepts."""

from collections.abc import Sequence
from dataclasses import replace

from apps.analyses.analysis import analysis_url, params_of, summary_of
from apps.diagnosis.options import method_options
from apps.diagnosis.params import REDUCTION_METHOD, LearningParams
from apps.diagnosis.reports.sentences import best_method
from apps.diagnosis.reports.warnings import confounders
from apps.diagnosis.reports.wording import title
from apps.diagnosis.results.learning import CrossValidationResult
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button
from apps.projects.models import Action
from cytocore.errors import InputError

CARRIED_OVER = (
    *("dataset", "label", "positive", "classes", "time", "event", "start", "event_values", "covariates"),
    *("tubes", "channels", "hold_out", "folds", "sensitivity", "seed", "cd_genes", "gene_set"),
)


def next_steps(job: Job, result: CrossValidationResult) -> list[Button]:
    best, methods = best_method(result), list(result.methods)
    training = form_url(job, "train", [best], method=best)
    reduction = form_url(job, "reduce_panel", [REDUCTION_METHOD], method=REDUCTION_METHOD)
    buttons = [
        Button(f"Train “{title(best)}”", training, primary=True, needs=Action.ANALYSE),
        Button("Reduce the panel", reduction, needs=Action.ANALYSE),
    ]
    suspects = [] if result.hold_out else [row.annotation for row in confounders(result)]
    if suspect := next((name for name in suspects if _can_hold_out(job, name)), None):
        url = form_url(job, "cross_validate", methods, methods=methods, hold_out=suspect, folds=None)
        buttons.append(Button(f"Hold out “{suspect}”", url, needs=Action.ANALYSE))
    return buttons


def form_url(job: Job, kind: str, to_run: Sequence[str], **changes: object) -> str:
    """The form of another job on the same cohort, filled in as this one was, with the settings of these methods."""
    params = {name: job.params.get(name) for name in CARRIED_OVER}
    if not (params["cd_genes"] or params["gene_set"]):
        params["genes"] = job.params.get("genes")
    for method in to_run:
        params |= method_options(params_of(job, LearningParams).options, method)
    return analysis_url(summary_of(job).cohort_id, kind, **params | changes)


def _can_hold_out(job: Job, annotation: str) -> bool:
    """Not where all of a class comes from one site, nor a date, which the form does not offer."""
    from apps.diagnosis.learning import Task

    frozen = job.snapshot.frozen
    try:
        task = Task(frozen, replace(params_of(job, LearningParams), hold_out=annotation, folds=None, repeats=1))
        return annotation in frozen.categorical and task.design.folds > 1
    except InputError:
        return False
