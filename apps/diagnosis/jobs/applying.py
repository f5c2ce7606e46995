"""The jobs that apply a trained model: `predict`, `evaluate` and `recalibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from apps.analyses.analysis import Analysis, analysis_url, params_of, summary_of
from apps.analyses.content import SnapshotContent
from apps.analyses.targets import FollowUp, likely_label
from apps.core.wording import plural
from apps.diagnosis.changes import changed_samples
from apps.diagnosis.jobs.learning import target_choices, with_target
from apps.diagnosis.models import ModelStatus, ModelUse, Prediction, TrainedModel
from apps.diagnosis.params import EvaluationParams, LabelledParams, ModelParams, PredictionParams, RecalibrationParams
from apps.diagnosis.reports.cautions import model_cautions
from apps.diagnosis.results.applying import PredictionResult, RecalibrationResult
from apps.diagnosis.results.learning import EvaluationResult, upgrade_result
from apps.jobs.forms import Choices
from apps.jobs.kinds import ResultType, Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button, Link, Report
from apps.jobs.results import SampleIds
from apps.projects.models import Action
from cytocore.errors import InputError

if TYPE_CHECKING:
    from apps.diagnosis.application import Application
    from apps.diagnosis.recalibrating import NewVersion
    from apps.diagnosis.scoring import Part

RETIRED = "This model is retired. Choose another, or ask a manager to restore it."


# The stages load the numerical stack, which the site does not need in order to queue them.
def _score(work: Work) -> "Part":
    from apps.diagnosis.scoring import score

    return score(work)


def _split_samples(job: Job) -> list[tuple[int, int]]:
    from apps.diagnosis.scoring import split_samples

    return split_samples(job)


def _predict(work: Work) -> PredictionResult:
    from apps.diagnosis.scoring import predict

    return predict(work)


def _keep_predictions(job: Job, result: PredictionResult) -> PredictionResult:
    from apps.diagnosis.scoring import keep_predictions

    return keep_predictions(job, result)


def _evaluate(work: Work) -> EvaluationResult:
    from apps.diagnosis.scoring import evaluate

    return evaluate(work)


def _keep_evaluation(job: Job, result: EvaluationResult) -> EvaluationResult:
    from apps.diagnosis.scoring import keep_evaluation

    return keep_evaluation(job, result)


def _recalibrate(work: Work) -> "NewVersion":
    from apps.diagnosis.recalibrating import recalibrate

    return recalibrate(work)


def _keep_version(job: Job, version: "NewVersion") -> RecalibrationResult:
    from apps.diagnosis.recalibrating import keep_version

    return keep_version(job, version)


SCORING = Stage("Scoring", _score, _split_samples, weight=9, queue="short")


ModelParamsType = TypeVar("ModelParamsType", bound=ModelParams)
Labelled = TypeVar("Labelled", bound=LabelledParams)


class Applying(Analysis[ModelParamsType, ResultType]):
    reads = ()  # the model decides which kind of data it reads

    def attach(self, job: Job) -> None:
        ModelUse.objects.create(project_id=job.project_id, job=job, model_id=params_of(job, ModelParams).model)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        """Retired models come last, and are there so that a link to one does not choose another unnoticed."""
        models = TrainedModel.objects.filter(project=frozen.project_id).order_by("status", "-pk")
        datasets = [each for each in frozen.datasets if not each.derived]
        sources = {"events" if each.kind == "events" else "features" for each in datasets}
        rows = sorted(
            models.values_list("pk", "name", "status", "card"),
            key=lambda row: (row[2] == ModelStatus.RETIRED, row[3]["source"] not in sources),
        )
        named: Choices = [(pk, f"{name} · {status}, no. {pk}") for pk, name, status, _ in rows]
        return super().choices(frozen) | {
            "model": named or [("", "None yet: first train one on a labelled cohort")],
            "dataset": list(dict.fromkeys((each.name, each.name) for each in datasets)),
        }

    def provenance(self, job: Job) -> dict[str, str]:
        model = _model_of(job)
        text = f"{model} (no. {model.pk}, {model.digest[:12]})"
        return {"Model": Link(text, model.get_absolute_url()), **super().provenance(job)}

    def cautions(self, job: Job) -> list[str]:
        return [*super().cautions(job), *model_cautions(_model_of(job))]


class Predict(Applying[PredictionParams, PredictionResult]):
    name = "predict"
    title = "Prediction"
    description = "Score samples with a trained model. They need only the tubes that the model uses."
    params = PredictionParams
    result_type = PredictionResult
    stages = (
        SCORING,
        Stage("Listing the calls", _predict, commit=_keep_predictions, queue="short"),
    )

    def check(self, frozen: SnapshotContent, params: PredictionParams) -> PredictionParams:
        from apps.diagnosis.application import Application

        if _model(params).status == ModelStatus.RETIRED:
            raise InputError(RETIRED, field="model")
        Application(frozen, params)
        return params

    def cautions(self, job: Job) -> list[str]:
        """Each call stands alone, so other patients who joined the cohort do not concern it."""
        said = []
        if withdrawn := summary_of(job).withdrawn:
            said.append(f"Since this job ran, {withdrawn} of its samples were withdrawn.")
        if not job.is_active and (changed := changed_samples(job)):
            said.append(f"The measurements of {plural(len(changed), 'sample')} have changed since. Score them again.")
        return [*said, *model_cautions(_model_of(job))]

    def forget(self, job: Job, samples: Sequence[SampleIds]) -> None:
        Prediction.objects.filter(job=job, sample__in=[each["sample_id"] for each in samples]).delete()
        ids = {name.casefold() for each in samples for name in (each["sample"], each["patient"])}
        if named := params_of(job, PredictionParams).samples:
            job.params["samples"] = ["(withdrawn)" if name.casefold() in ids else name for name in named]

    def upgrade(self, job: Job, stored: dict[str, object]) -> dict[str, object]:
        """Version 1 withheld nothing, and did not say above which score it called."""
        return stored | {"threshold": _model_of(job).predictor.shown_threshold}

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.prediction import predictions_report

        return predictions_report(job, self.result(job), _model_of(job))

    def warm_up(self) -> None:
        import_module("apps.diagnosis.scoring")
        import_module("cytocore.alignment.mixture").warm_up()


class Evaluate(Applying[EvaluationParams, EvaluationResult]):
    name = "evaluate"
    title = "Evaluation"
    description = "Test a trained model on a labelled cohort that shares no patient and no file with its training data."
    params = EvaluationParams
    result_type = EvaluationResult
    stages = (
        SCORING,
        Stage("Comparing with the labels", _evaluate, commit=_keep_evaluation),
    )

    def check(self, frozen: SnapshotContent, params: EvaluationParams) -> EvaluationParams:
        from cytocore.evaluation.design import require_patients

        if trained_on := _model(params).facts.origin.follow_up:
            params = _with_follow_up(frozen, params, trained_on)
        elif params.time or params.event:
            raise InputError("This model learned classes, so it is tested against a label.", field="time")
        else:
            params = _with_label(frozen, params)
        require_patients(_held_out(frozen, params).target(), 1, "an evaluation")
        return params

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.methods import application_paragraph
        from apps.diagnosis.reports.validation import cohort_blocks, validation_blocks

        result, card = self.result(job), _model_of(job).facts
        blocks = [*validation_blocks(result), *cohort_blocks(result)]
        report = Report(
            job.headline, blocks, result.warnings, [], application_paragraph(job, card, result.method, result)
        )
        if result.label:
            same = {name: job.params.get(name) for name in ("model", "label", "positive", "dataset")}
            url = analysis_url(summary_of(job).cohort_id, "recalibrate", **same)
            report.buttons.append(Button("Recalibrate on this cohort", url, needs=Action.ANALYSE))
        return report

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        return super().choices(frozen) | target_choices(frozen)

    def upgrade(self, job: Job, stored: dict[str, object]) -> dict[str, object]:
        return upgrade_result(stored)


class Recalibrate(Applying[RecalibrationParams, RecalibrationResult]):
    name = "recalibrate"
    place = 3
    title = "Recalibration"
    description = "Make a new version of a model, whose scores and threshold fit this cohort's labelled cases."
    params = RecalibrationParams
    result_type = RecalibrationResult
    stages = (
        SCORING,
        Stage("Recalibrating", _recalibrate, commit=_keep_version),
    )

    def check(self, frozen: SnapshotContent, params: RecalibrationParams) -> RecalibrationParams:
        from apps.diagnosis.recalibrating import FEWEST_PATIENTS
        from cytocore.evaluation.design import require_patients

        card = _model(params).facts
        if card.origin.follow_up:
            raise InputError("Only a model of classes can be recalibrated. Train one on this cohort.", field="model")
        if params.sensitivity and not card.positive:
            raise InputError("A model of more than two classes has no threshold to set.", field="sensitivity")
        params = _with_label(frozen, params)
        require_patients(_held_out(frozen, params).target(), FEWEST_PATIENTS, "a recalibration")
        return params

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.recalibration import recalibration_report

        return recalibration_report(job, self.result(job))


def _held_out(frozen: SnapshotContent, params: LabelledParams) -> "Application":
    from apps.diagnosis.application import Application

    application = Application(frozen, params)
    application.refuse_overlap()
    application.roster.refuse_shared_files()
    return application


def _with_label(frozen: SnapshotContent, params: Labelled) -> Labelled:
    """That of the model's training cohort, unless another is named."""
    if params.label:
        return params
    trained_on = _model(params).facts.origin.label
    label = trained_on if trained_on in frozen.annotations else likely_label(frozen) or trained_on
    return replace(params, label=frozen.annotation(label, field="label"))


def _with_follow_up(frozen: SnapshotContent, params: EvaluationParams, trained_on: FollowUp) -> EvaluationParams:
    """The annotations of the model's training cohort, unless others are named. Their coding is read anew."""
    if params.label:
        raise InputError('This model learned a time to an event. Give "time" and "event", not a label.', field="label")
    if not params.time and not params.event:
        time, event = (
            frozen.annotation(trained_on.time, field="time"),
            frozen.annotation(trained_on.event, field="event"),
        )
        params = replace(params, time=time, event=event)
    return with_target(frozen, params).following(FollowUp.settle(frozen, params))


def _model(params: ModelParams) -> TrainedModel:
    return TrainedModel.objects.defer(*TrainedModel.BULKY).get(pk=params.model)


def _model_of(job: Job) -> TrainedModel:
    return _model(params_of(job, ModelParams))
