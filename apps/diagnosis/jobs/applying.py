"""The jobs that apply a trained model: `predict` and `evaluate`."""

from importlib import import_module
from typing import Any

from apps.analyses.analysis import Analysis
from apps.analyses.content import SnapshotContent
from apps.analyses.targets import FollowUp, likely_label
from apps.diagnosis import params as declared
from apps.diagnosis.jobs.learning import late, target_choices, with_target
from apps.diagnosis.models import ModelStatus, ModelUse, Prediction, TrainedModel
from apps.diagnosis.results.learning import EvaluationResult, upgrade_result
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Link, Report
from cytocore.errors import InputError


class Applying(Analysis):
    reads = ()  # the model decides which kind of data it reads

    def attach(self, job: Job) -> None:
        ModelUse.objects.create(project_id=job.project_id, job=job, model_id=job.params["model"])

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        models = TrainedModel.objects.filter(project=frozen.project_id).exclude(status=ModelStatus.RETIRED)
        rows = models.order_by("status", "-pk").values_list("pk", "name", "status", "card")
        kinds = {each.kind for each in frozen.datasets if not each.derived}
        suitable_first = sorted(rows, key=lambda row: row[3]["source"] not in kinds)
        named: Choices = [(pk, f"{name} · {status}, no. {pk}") for pk, name, status, _ in suitable_first]
        return super().choices(frozen) | {
            "model": named or [("", "None yet: first train one on a labelled cohort")],
            "dataset": [
                (each.name, each.name) for each in frozen.datasets if each.kind != "expression" and not each.derived
            ],
        }

    def provenance(self, job: Job) -> dict[str, Any]:
        model = _model(job)
        text = f"{model} (no. {model.pk}, {model.digest[:12]})"
        return {"Model": Link(text, model.get_absolute_url()), **super().provenance(job)}

    def cautions(self, job: Job) -> list[str]:
        from apps.diagnosis.reports.model import model_cautions

        return [*super().cautions(job), *model_cautions(_model(job))]


class Predict(Applying):
    name = "predict"
    title = "Prediction"
    description = "Score samples with a trained model. They need only the tubes that the model uses."
    params = declared.PredictionParams
    stages = (Stage("Scoring", late("scoring:predict"), commit=late("scoring:keep_predictions"), queue="short"),)

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        from apps.diagnosis.scoring import Application

        if Application(frozen, params).model.status == ModelStatus.RETIRED:
            raise InputError("This model is retired. Choose another, or ask a manager to restore it.", field="model")
        return params

    def forget(self, job: Job, samples: list[dict[str, Any]]) -> None:
        Prediction.objects.filter(job=job, sample__in=[each["sample_id"] for each in samples]).delete()
        ids = {each[key].casefold() for each in samples for key in ("sample", "patient")}
        if named := job.params.get("samples"):
            job.params["samples"] = ["(withdrawn)" if name.casefold() in ids else name for name in named]

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.prediction import predictions_report

        return predictions_report(job)

    def warm_up(self) -> None:
        import_module("apps.diagnosis.scoring")


class Evaluate(Applying):
    name = "evaluate"
    title = "Evaluation"
    description = "Test a trained model on a labelled cohort that shares no patient and no file with its training data."
    params = declared.EvaluationParams
    result_type = EvaluationResult
    stages = (Stage("Scoring", late("scoring:evaluate")),)

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        from apps.diagnosis.scoring import Application
        from cytocore.evaluation.design import require_patients

        origin = TrainedModel.objects.values_list("card", flat=True).get(pk=params["model"])["origin"]
        if trained_on := origin.get("follow_up"):
            params = _with_follow_up(frozen, params, trained_on)
        elif params.get("time") or params.get("event"):
            raise InputError("This model learned classes, so it is tested against a label.", field="time")
        elif not params["label"]:
            label = (
                origin["label"] if origin["label"] in frozen.annotations else likely_label(frozen) or origin["label"]
            )
            params = params | {"label": frozen.annotation(label, field="label")}
        application = Application(frozen, params)
        application.refuse_overlap()
        application.roster.refuse_shared_files()
        require_patients(application.target, 1, "an evaluation")
        return params

    def present(self, job: Job) -> Report:
        from apps.diagnosis.reports.methods import application_paragraph
        from apps.diagnosis.reports.validation import cohort_blocks, validation_blocks

        result, card = self.result(job), _model(job).card
        blocks = [*validation_blocks(result), *cohort_blocks(result)]
        return Report(
            job.headline, blocks, result.warnings, [], application_paragraph(job, card, result.method, result)
        )

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        return super().choices(frozen) | target_choices(frozen)

    def upgrade(self, job: Job, stored: dict[str, Any]) -> dict[str, Any]:
        return upgrade_result(stored)


def _with_follow_up(frozen: SnapshotContent, params: dict[str, Any], trained_on: dict[str, Any]) -> dict[str, Any]:
    """The annotations of the model's training cohort, unless others are named. Their coding is read anew."""
    if params["label"]:
        raise InputError('This model learned a time to an event. Give "time" and "event", not a label.', field="label")
    if not params["time"] and not params["event"]:
        params = params | {name: frozen.annotation(trained_on[name], field=name) for name in ("time", "event")}
    return with_target(frozen, params) | FollowUp.settle(frozen, params).params


def _model(job: Job) -> TrainedModel:
    return TrainedModel.objects.defer(*TrainedModel.BULKY).get(pk=job.params["model"])
