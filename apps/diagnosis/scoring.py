"""What workers do for the jobs that apply a trained model."""

import numpy as np
from msgspec import Struct, structs

from apps.analyses.analysis import params_of
from apps.analyses.targets import typed_values
from apps.diagnosis.application import Application
from apps.diagnosis.calling import Scored, call_samples
from apps.diagnosis.cards import Card, Outcome
from apps.diagnosis.learning import describe_cohort, identified, preprocessing
from apps.diagnosis.models import Evaluation, Prediction
from apps.diagnosis.params import EvaluationParams
from apps.diagnosis.reports import sentences
from apps.diagnosis.reports.cautions import cannot_align
from apps.diagnosis.reports.prediction import prediction_headline, prediction_warnings
from apps.diagnosis.reports.warnings import warnings
from apps.diagnosis.results.applying import PredictionResult, PredictionRow
from apps.diagnosis.results.learning import EvaluationResult, LeftOut
from apps.jobs.kinds import Work
from apps.jobs.models import Job
from cytocore.evaluation.design import require_patients
from cytocore.evaluation.results import Performance
from cytocore.evaluation.validation import assess
from cytocore.measurements import EventCohort
from cytocore.predictors.steps import apply_steps

SAMPLES_IN_A_PART = 20
MOST_PARTS = 100
WORSE = 0.2  # than in cross-validation, in balanced accuracy or C index: an evaluation has then failed
CHANCE = 0.5
UNVALIDATED = 0.9  # what is expected of a model that was never cross-validated


class Part(Struct):
    scored: list[Scored]
    left_out: list[LeftOut] = []  # for gaps, which only loading a table shows


def split_samples(job: Job) -> list[tuple[int, int]]:
    """The first member of each part, and how many it has. A table is quick, and so is one part."""
    application = Application.of(job)
    count = len(application.roster.members)
    size = max(SAMPLES_IN_A_PART, count // MOST_PARTS + 1) if application.card.source == "events" else count
    return [(first, size) for first in range(0, count, size)]


def score(work: Work) -> Part:
    application = Application.of(work.job)
    first, size = work.input_as(tuple[int, int])
    roster = application.roster
    if application.card.source == "events":
        groups = application.load(roster.members[first : first + size])
        return Part([each for members, data in groups for each in call_samples(application, members, data)])
    known, table = len(roster.left_out), application.load_table()
    with roster.naming_samples():
        return Part(call_samples(application, roster.members, table), roster.left_out[known:])


def gathered(work: Work) -> tuple[Application, dict[int, Scored]]:
    """What the parts said of each sample that they could load, by its id."""
    application, parts = Application.of(work.job), work.earlier_as(Part)
    reasons = {row.sample_id: row.reason for part in parts for row in part.left_out}
    application.roster.leave_out(lambda member: reasons.get(member.sample_id))
    return application, {each.row.sample_id: each for part in parts for each in part.scored}


def predict(work: Work) -> PredictionResult:
    application, scored = gathered(work)
    model, roster = application.model, application.roster
    rows = [scored[member.sample_id].row for member in roster.members]
    read = {reading.marker for row in rows for reading in row.markers}
    result = PredictionResult(
        headline="",
        warnings=[],
        model=model.pk,
        model_name=model.name,
        model_status=model.status,
        method=model.method,
        classes=application.card.classes,
        positive=application.card.positive,
        threshold=next((row.threshold for row in rows if row.call), application.card.threshold),
        preprocessing=preprocessing(roster),
        dataset=roster.dataset.name,
        source=roster.dataset.kind,
        assumed_patients=roster.assumed_patients,
        left_out=roster.left_out,
        doubts=roster.dataset.mismatches(roster.members, roster.tubes),
        predictions=rows,
        ranges={marker: ranges for marker, ranges in model.training_profile.markers.items() if marker in read},
    )
    result.headline = prediction_headline(result)
    result.warnings = [*prediction_warnings(result), *cannot_align(application.card)]
    return result


def keep_predictions(job: Job, result: PredictionResult) -> PredictionResult:
    stored = Prediction.objects.bulk_create(
        Prediction(
            project_id=job.project_id,
            job=job,
            model_id=result.model,
            sample_id=row.sample_id,
            call=row.call,
            score=row.score,
            withheld=row.withheld or "",
            unlike_training=row.unlike_training,
            in_training=row.in_training,
            explanation=_explanation(row),
        )
        for row in result.predictions
    )
    for row, prediction in zip(result.predictions, stored, strict=True):
        row.id = prediction.pk
    return result


def _explanation(row: PredictionRow) -> dict[str, object]:
    elsewhere = {*Prediction.OWN_COLUMNS, "id", "sample_id", "sample", "patient"}
    return {name: value for name, value in structs.asdict(row).items() if name not in elsewhere}


def aligned_events(prediction: Prediction) -> EventCohort | None:
    """The whole tubes of the sample, as the model read them. None if the model reads no events."""
    job = prediction.job
    application = Application.of(job)
    members = [member for member in application.roster.members if member.sample_id == prediction.sample_id]
    if application.card.source != "events" or not members:
        return None
    [(_, measured)] = application.load(members)
    aligned = apply_steps(application.model.predictor.steps_, measured).data
    assert isinstance(aligned, EventCohort)
    return aligned


def why_untestable(scored: Scored) -> str | None:
    if scored.row.in_training:
        return "has a file that is another export of one of the model's training files"
    if scored.scores is None:
        return "has a tube with a serious quality flag"
    return None


def evaluate(work: Work) -> EvaluationResult:
    application, scored = gathered(work)
    frozen, model, roster = application.frozen, application.model, application.roster
    params = params_of(work.job, EvaluationParams)
    roster.leave_out(lambda member: why_untestable(scored[member.sample_id]))
    target, tested = application.target(), [scored[member.sample_id] for member in roster.members]
    require_patients(target, 1, "an evaluation")
    scores, withheld = np.array([each.scores for each in tested]), [each.row.withheld for each in tested]
    covariates = {name: typed_values(frozen, roster.members, name) for name in params.covariates or []}
    report = identified(roster, assess(target, model.method, model.predictor.called(scores, withheld), covariates))
    for place, each in enumerate(tested):
        report.samples[place].unlike_training = each.row.unlike_training
    cohort = describe_cohort(frozen, roster, target, params.label, application.follow_up)
    summary = report.summary(model.method)
    result = EvaluationResult(
        **structs.asdict(cohort) | structs.asdict(report),
        model=model.pk,
        model_name=model.name,
        model_status=model.status,
        method=model.method,
        auc_roc=summary.auc_roc,
        auc_pr=summary.auc_pr,
        errors=summary.errors,
        c_index=summary.c_index,
    )
    result.outcome = _outcome(result, application.card)
    result.headline, result.warnings = sentences.evaluation(result), warnings(result)
    return result


def keep_evaluation(job: Job, result: EvaluationResult) -> EvaluationResult:
    Evaluation.objects.create(
        project_id=job.project_id,
        model_id=result.model,
        job=job,
        cohort=job.subject[:200],
        date=job.created.date(),
        outcome=result.outcome or "inconclusive",
        headline=result.headline,
    )
    return result


def _outcome(result: EvaluationResult, card: Card) -> Outcome:
    found = result.methods[result.method]
    if isinstance(found, Performance) and sentences.has_shifted_calls(found):
        return "failed"
    here = found.balanced_accuracy if isinstance(found, Performance) else found.c_index
    expected = _expected(card)
    fell_to_chance = here <= CHANCE and expected - WORSE / 2 > CHANCE
    if here < expected - WORSE or fell_to_chance:
        return "failed"
    return "held" if found.tells else "inconclusive"


def _expected(card: Card) -> float:
    """The balanced accuracy or the C index in cross-validation."""
    validation = card.origin.validation
    if validation is None:
        return UNVALIDATED
    return (validation.c_index if card.origin.follow_up else validation.balanced_accuracy) or UNVALIDATED
