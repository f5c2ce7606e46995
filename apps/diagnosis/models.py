"""Trained models, the samples behind them, and what they said of new samples."""

from functools import cached_property
from typing import TYPE_CHECKING

from django.db import models

from apps.cohorts.models import Sample
from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import Action, ProjectOwned, User

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor


class ModelStatus(models.TextChoices):
    DRAFT = "draft"
    APPROVED = "approved"
    RETIRED = "retired"


class TrainedModel(ProjectOwned):
    name = models.CharField(max_length=200)
    notes = models.TextField(blank=True, help_text="Its intended use, or why it was approved or retired.")
    status = models.CharField(max_length=10, choices=ModelStatus, default=ModelStatus.DRAFT)
    status_by = models.ForeignKey(User, models.PROTECT, related_name="+", editable=False)
    status_since = models.DateTimeField(editable=False)
    method = models.CharField(max_length=40, editable=False)
    job = models.OneToOneField(
        Job, models.PROTECT, null=True, editable=False, related_name="trained_model", help_text="None if imported."
    )
    card = DocumentField(help_text="What it tells apart, what it needs, and how it was trained and validated.")
    interpretation = DocumentField(help_text="Its coefficients, regularisation path and best subsets.")
    definition = DocumentField(help_text="The panel and recipe through which new samples go.")
    content = models.BinaryField()
    digest = models.CharField(max_length=64, editable=False, help_text="The same wherever the model is imported.")
    created = models.DateTimeField(auto_now_add=True)

    holds_patient_data = False
    values_kept_from_trail = ("content",)
    BULKY = ("content", "interpretation", "definition")

    class Meta:
        ordering = ["-pk"]
        verbose_name = "model"

    def __str__(self) -> str:
        return self.name

    @cached_property
    def predictor(self) -> "Predictor":
        from cytocore.predictors.storage import read_model

        return read_model(bytes(self.content)).predictor


class TrainingSample(ProjectOwned):
    """Recognises a sample that a model has seen. An imported model knows only the measurements' fingerprints."""

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="training_samples")
    sample = models.ForeignKey(Sample, models.CASCADE, null=True, related_name="+")
    fingerprints = DocumentField()

    audited = False
    holds_patient_data = False

    def __str__(self) -> str:
        return f"a training sample of model {self.model_id}"


class ModelUse(ProjectOwned):
    """A job that applied a model, which therefore cannot be deleted."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="+")
    model = models.ForeignKey(TrainedModel, models.PROTECT, related_name="uses")

    audited = False
    holds_patient_data = False

    def __str__(self) -> str:
        return f"job {self.job_id} with model {self.model_id}"


class Prediction(ProjectOwned):
    job = models.ForeignKey(Job, models.CASCADE, related_name="predictions")
    model = models.ForeignKey(TrainedModel, models.PROTECT, related_name="predictions")
    sample = models.ForeignKey(Sample, models.CASCADE, related_name="predictions")
    call = models.TextField()
    score = models.FloatField(help_text="The probability of the scored class, if the method gives probabilities.")
    unlike_training = models.BooleanField(help_text="Some of its values lie outside what the model was trained on.")
    in_training = models.BooleanField(help_text="The model has seen this patient or these measurements.")
    explanation = DocumentField(help_text="What each marker contributed, and which values were unusual.")

    write_action = Action.ANALYSE
    audited = False  # the job that made it is in the trail

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Prediction for sample {self.sample}"


def with_context(predictions: models.QuerySet[Prediction]) -> models.QuerySet[Prediction]:
    bulky = [f"model__{name}" for name in TrainedModel.BULKY]
    return predictions.select_related("sample__patient", "model").defer(*bulky)
