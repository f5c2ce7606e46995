"""What workers do for the jobs that learn from a cohort."""

import numpy as np
from msgspec import Struct, structs

from apps.analyses.analysis import params_of
from apps.diagnosis import recognition, services
from apps.diagnosis.cards import Origin
from apps.diagnosis.learning import LearningType, Task, identified
from apps.diagnosis.params import CrossValidationParams, LearningParams, ReductionParams, TrainingParams
from apps.diagnosis.portions import Portion
from apps.diagnosis.readings import profile_of
from apps.diagnosis.reports import sentences
from apps.diagnosis.reports.methods import learning_paragraph
from apps.diagnosis.reports.warnings import warnings
from apps.diagnosis.results.learning import (
    CrossValidationResult,
    PopulationShares,
    ReductionResult,
    Share,
    TrainingResult,
    Validated,
)
from apps.jobs.kinds import Work
from apps.jobs.models import Job
from cytocore import __version__, statistics
from cytocore.alignment import mixture
from cytocore.evaluation.fitting import fit
from cytocore.evaluation.hazards import hazard_ratios
from cytocore.evaluation.held_out import Repeat
from cytocore.evaluation.interpretation import interpret
from cytocore.evaluation.panel_order import Costs
from cytocore.evaluation.reduction import PanelTrial, Reduction
from cytocore.evaluation.results import HazardRatio, Verdict
from cytocore.evaluation.validation import VERDICT_REPEATS, VERDICT_SEED, Runner, Trial, report
from cytocore.measurements import FeatureTable, Measurements
from cytocore.populations import kmeans
from cytocore.predictors.base import Predictor
from cytocore.predictors.registry import METHODS
from cytocore.progress import portion
from cytocore.solver import path
from cytocore.statistics.tables import feature_table
from cytocore.targets import Survival

MOST_HAZARD_RATIOS = 1000  # in a result; `compare_groups` gives those of a whole matrix


class Piece(Portion):
    """With what came of it."""

    repeats: list[Repeat] = []
    verdict: Verdict | None = None
    null_areas: list[float] = []
    panels: list[list[PanelTrial]] = []


class Fitted(Struct):
    """A result, and the model that `keep_model` will store."""

    result: TrainingResult
    model: services.NewModel


def run_folds(work: Work) -> Piece:
    task, data = _load(work, LearningParams)
    piece = work.input_as(Piece)
    runner, numbers = Runner(task.predictor(piece.method), data, task.design), range(piece.start, piece.stop)
    # A job with the verdict's own seed and repeats runs those that it needs anyway.
    must_judge = piece.start == 0 and (task.design.seed != VERDICT_SEED or task.design.repeats < VERDICT_REPEATS)
    with task.roster.naming_samples():
        if piece.unit == "permutations":
            piece.null_areas = runner.null_areas(numbers, work.progress)
        elif not must_judge:
            piece.repeats = runner.run(numbers, work.progress)
        else:
            piece.repeats = runner.first(piece.stop, portion(work.progress, 0, 0.7))
            piece.verdict = runner.verdict(portion(work.progress, 0.7, 0.9))
            if task.params.repeats is None:
                piece.repeats = runner.first(piece.verdict.repeats, portion(work.progress, 0.9, 1))
    return piece


def compare_methods(work: Work) -> CrossValidationResult:
    task, data = _load(work, CrossValidationParams)
    found = identified(task.roster, report(task.design, _trials(work, task, data), task.covariates))
    result = CrossValidationResult(**structs.asdict(task.describe()) | structs.asdict(found))
    result.hazard_ratios = _hazard_ratios(task, data)
    result.headline, result.warnings = sentences.cross_validation(result), warnings(result, task.params.sensitivity)
    return result


def train(work: Work) -> Fitted:
    task, data = _load(work, TrainingParams)
    trials = _trials(work, task, data)
    found = identified(task.roster, report(task.design, trials, task.covariates)) if trials else None
    with task.roster.naming_samples():
        predictor = fit(task.predictor(task.params.method), data, task.design, work.progress)
    result = _describe_model(task, data, predictor, found)
    result.headline = sentences.training(result)
    return _with_model(work.job, task, data, predictor, result)


def try_panels(work: Work) -> Piece:
    task, data = _load(work, ReductionParams)
    piece = work.input_as(Piece)
    with task.roster.naming_samples():
        piece.panels = _reduction(task, data).run(range(piece.start, piece.stop), work.progress)
    return piece


def recommend_panel(work: Work) -> Fitted:
    task, data = _load(work, ReductionParams)
    repeats = [repeat for piece in work.earlier_as(Piece) for repeat in piece.panels]
    with task.roster.naming_samples():
        reduction = _reduction(task, data)
        found, predictor = reduction.recommend(repeats, task.params.margin, task.covariates, work.progress)
    trained = _describe_model(task, data, predictor, identified(task.roster, found.validation))
    result = ReductionResult(
        **structs.asdict(found) | structs.asdict(trained), folds=task.design.folds, repeats=len(repeats)
    )
    result.headline = sentences.reduction(result)
    return _with_model(work.job, task, data, predictor, result)


def keep_model(job: Job, fitted: Fitted) -> TrainingResult:
    model = services.store_model(user=job.user, project=job.project, job=job, new=fitted.model)
    return structs.replace(fitted.result, model=model.pk)


def warm_up() -> None:
    path.warm_up()
    statistics.warm_up()
    kmeans.warm_up()
    mixture.warm_up()
    for method in METHODS.values():
        method.load()


def _load(work: Work, params_type: type[LearningType]) -> tuple[Task[LearningType], Measurements]:
    task = Task(work.job.snapshot.frozen, params_of(work.job, params_type))
    return task, task.load()


def _trials(work: Work, task: Task[LearningParams], data: Measurements) -> dict[str, Trial]:
    """Each method's pieces, put together."""
    pieces, trials = work.earlier_as(Piece), {}
    for method in dict.fromkeys(piece.method for piece in pieces):
        own = [piece for piece in pieces if piece.method == method]
        repeats = [repeat for piece in own for repeat in piece.repeats]
        progress = portion(work.progress, 0, 0)  # it lets a long check be cancelled
        verdict = own[0].verdict or Runner(task.predictor(method), data, task.design, repeats).verdict(progress)
        trials[method] = Trial(repeats, verdict, [area for piece in own for area in piece.null_areas])
    return trials


def _reduction(task: Task[ReductionParams], data: Measurements) -> Reduction:
    costs = Costs(task.params.tube_cost, task.params.antibody_cost, task.params.costs)
    return Reduction(task.predictor(task.params.method), data, task.design, costs)


def _describe_model(
    task: Task[LearningParams], data: Measurements, predictor: Predictor, validation: Validated | None
) -> TrainingResult:
    cohort = task.describe()
    result = TrainingResult(
        **structs.asdict(cohort),
        **structs.asdict(interpret(predictor, cohort.classes)),
        validation=validation,
        method=predictor.name,
        population_shares=_population_shares(task, data, predictor),
    )
    if task.follow_up:
        result.hazard_ratios = _hazard_ratios(task, data, predictor.population_table(predictor.as_trained(data)))
    elif result.positive is not None:
        result.threshold = predictor.shown_threshold
    result.warnings = warnings(result, task.params.sensitivity)
    return result


def _hazard_ratios(
    task: Task[LearningParams], data: Measurements, populations: FeatureTable | None = None
) -> list[HazardRatio]:
    if not isinstance(task.target, Survival):
        return []
    markers = feature_table(data)
    if populations is not None:
        markers = FeatureTable([*markers.names, *populations.names], np.hstack([markers.values, populations.values]))
    return hazard_ratios(markers, task.target, most=MOST_HAZARD_RATIOS)


def _population_shares(task: Task[LearningParams], data: Measurements, predictor: Predictor) -> list[PopulationShares]:
    names = [each.name for each in predictor.populations()]
    if not names:
        return []
    return [
        PopulationShares(
            **member.ids, label=member.annotations.get(task.label, ""), populations=list(map(Share, names, own))
        )
        for member, own in zip(task.roster.members, predictor.shares(predictor.as_trained(data)).tolist(), strict=True)
    ]


def _with_model(
    job: Job, task: Task[TrainingParams], data: Measurements, predictor: Predictor, result: TrainingResult
) -> Fitted:
    dataset = task.roster.dataset
    origin = Origin(
        label=task.label,
        follow_up=task.follow_up,
        cohort=job.subject,
        snapshot=job.snapshot.digest,
        trained=f"{job.created:%Y-%m-%d}",
        software=__version__,
        sample_count=result.sample_count,
        patients_by_class={name: count for name, count in result.patients_by_class.items() if count},
        preprocessing=result.preprocessing,
        validation=result.validation.summary(result.method) if result.validation else None,
        warnings=result.warnings,
        methods=learning_paragraph(job, result),
    )
    reduced = ", reduced panel" if isinstance(result, ReductionResult) else ""
    model = services.describe_model(
        predictor,
        result.classes,
        name=task.params.name or f"{predictor.method.title} on {job.subject}{reduced}",
        origin=origin,
        definition=dataset.definition(),
        profile=profile_of(predictor, data, task.target, result.classes),
        seen=recognition.seen_in(job.project, dataset, task.roster.members),
    )
    return Fitted(result, model)
