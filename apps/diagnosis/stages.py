"""What workers do for the jobs that learn from a labelled cohort."""

from collections.abc import Mapping
from typing import Any

import msgspec

from apps.diagnosis import services
from apps.diagnosis.cards import Origin, fingerprints
from apps.diagnosis.learning import Task
from apps.diagnosis.reports import sentences
from apps.diagnosis.reports.methods import learning_paragraph
from apps.jobs.kinds import Work
from apps.jobs.models import Job
from cytocore import __version__, statistics
from cytocore.evaluation import validation
from cytocore.evaluation.interpretation import population_shares
from cytocore.evaluation.panel_order import Costs
from cytocore.evaluation.reduction import Reduction
from cytocore.measurements import Measurements
from cytocore.populations import kmeans
from cytocore.predictors.registry import METHODS
from cytocore.solver import path


def run_folds(work: Work) -> dict[str, Any]:
    task, data = _load(work)
    part = work.input
    run = validation.run_repeats if part["unit"] == "repeats" else validation.run_permutations
    with task.roster.naming_samples():
        pieces = run(
            task.predictor(part["method"]), data, task.design, range(part["start"], part["stop"]), work.progress
        )
    return part | {"pieces": pieces}


def compare_methods(work: Work) -> dict[str, Any]:
    task, _ = _load(work)
    report = validation.report(task.design, _pieces(work, "repeats"), _pieces(work, "permutations"))
    result = task.describe() | _identified(task, report)
    return {"headline": sentences.cross_validation(result), "warnings": sentences.warnings(result), **result}


def train(work: Work) -> dict[str, Any]:
    task, data = _load(work)
    report = validation.report(task.design, _pieces(work, "repeats")) if work.job.params["repeats"] else None
    output = _fit(work, task, data, {"validation": report})
    output["result"]["headline"] = sentences.training(output["result"])
    return output


def try_panels(work: Work) -> dict[str, Any]:
    task, data = _load(work)
    with task.roster.naming_samples():
        pieces = _reduction(task, data).run(range(work.input["start"], work.input["stop"]), work.progress)
    return work.input | {"pieces": pieces}


def recommend_panel(work: Work) -> dict[str, Any]:
    task, data = _load(work)
    reduction = _reduction(task, data)
    found = reduction.report(_pieces(work, "repeats")[task.params["method"]], task.params["margin"])
    output = _fit(work, task, reduction.menu.take(found["recommended"]["channels"]), found)
    output["result"]["headline"] = sentences.reduction(output["result"])
    return output


def keep_model(job: Job, output: dict[str, Any]) -> dict[str, Any]:
    model = services.store_model(user=job.user, project=job.project, job=job, **output["model"])
    return output["result"] | {"model": model.pk}


def warm_up() -> None:
    path.warm_up()
    statistics.warm_up()
    kmeans.warm_up()
    for method in METHODS.values():
        method.load()


def _load(work: Work) -> tuple[Task, Measurements]:
    task = Task(work.job.snapshot.frozen, work.job.params)
    return task, task.load()


def _pieces(work: Work, unit: str) -> dict[str, list[Any]]:
    pieces: dict[str, list[Any]] = {}
    for part in work.earlier:
        if part["unit"] == unit:
            pieces.setdefault(part["method"], []).extend(part["pieces"])
    return pieces


def _identified(task: Task, report: Mapping[str, Any]) -> dict[str, Any]:
    samples = task.roster.identified(report["samples"])
    return {**report, "samples": samples, "missed_by_all": [row for row in samples if row["missed_by_all"]]}


def _reduction(task: Task, data: Measurements) -> Reduction:
    costs = Costs(task.params["tube_cost"], task.params["antibody_cost"], task.params["costs"])
    return Reduction(task.predictor(task.params["method"]), data, task.design, costs)


def _fit(work: Work, task: Task, data: Measurements, found: Mapping[str, Any]) -> dict[str, Any]:
    """The job's result, and the fields of the model that `keep_model` will store."""
    job, roster, outcome, method = work.job, task.roster, task.outcome, task.params["method"]
    with roster.naming_samples():
        predictor = task.predictor(method).fit(data, outcome.codes, outcome.patients, work.progress)
    report = found["validation"] and _identified(task, found["validation"])
    result = {"headline": "", "model": None, "method": method, **task.describe(), **found, "validation": report}
    result["warnings"] = sentences.warnings(result)
    origin = result | {
        "cohort": job.subject,
        "snapshot": job.snapshot.digest,
        "trained": f"{job.created:%Y-%m-%d}",
        "software": __version__,
        "validation": report and report | report["methods"][method],
        "methods": learning_paragraph(job, result),
    }
    model = services.describe_model(
        predictor, outcome.classes, msgspec.to_builtins(msgspec.convert(origin, Origin)), roster.source.definition()
    )
    reduced = ", reduced panel" if "recommended" in found else ""
    model["name"] = job.params["name"] or f"{method} on {job.subject}{reduced}"[:200]
    model["seen"] = {member.sample_id: fingerprints(roster.source.hashes(member)) for member in roster.members}
    shares = population_shares(predictor, data) if predictor.populations() else []
    result["population_shares"] = [
        {**member.ids, "label": member.annotations[task.label], "populations": own}
        for member, own in zip(roster.members, shares, strict=False)
    ]
    return {"result": result | model["interpretation"], "model": model}
