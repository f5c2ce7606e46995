"""Trained models, the samples behind them, and what they said of new samples."""

from functools import cached_property
from typing import TYPE_CHECKING, get_args

import msgspec
from django.db import models

from apps.cohorts.models import Sample
from apps.diagnosis.cards import Card, Outcome, Profile
from apps.diagnosis.results.applying import PredictionRow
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
    parent = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        editable=False,
        related_name="versions",
        help_text="The model of which it is a recalibration.",
    )
    card: DocumentField[dict[str, object]] = DocumentField(
        help_text="What it tells apart, what it needs, and how it was trained and validated."
    )
    interpretation: DocumentField[dict[str, object]] = DocumentField(
        help_text="Its coefficients, regularisation path and best subsets."
    )
    definition: DocumentField[dict[str, object]] = DocumentField(
        help_text="The panel and recipe through which new samples go."
    )
    profile: DocumentField[dict[str, object]] = DocumentField(
        default=dict, help_text="Each marker's range in each class of its training samples."
    )
    content = models.BinaryField()
    digest = models.CharField(max_length=64, editable=False, help_text="The same wherever the model is imported.")
    created = models.DateTimeField(auto_now_add=True)

    is_outdated = False  # set for a list, from `changes.changed_models`
    holds_patient_data = False
    values_kept_from_trail = ("content", "profile")
    is_outcome = True
    BULKY = ("content", "interpretation", "definition", "profile")

    class Meta:
        ordering = ["-pk"]
        verbose_name = "model"

    def __str__(self) -> str:
        return self.name

    @property
    def first_version(self) -> "TrainedModel":
        return self.parent.first_version if self.parent else self

    @cached_property
    def facts(self) -> Card:
        return msgspec.convert(self.card, Card)

    @cached_property
    def training_profile(self) -> Profile:
        return msgspec.convert(self.profile, Profile)

    @cached_property
    def predictor(self) -> "Predictor":
        from cytocore.predictors.storage import read_model

        return read_model(bytes(self.content)).predictor


class TrainingSample(ProjectOwned):
    """Recognises a sample that a model has seen. An imported model knows only the measurements' fingerprints."""

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="training_samples")
    sample = models.ForeignKey(Sample, models.CASCADE, null=True, related_name="+")
    fingerprints: DocumentField[list[str]] = DocumentField()
    stamps: DocumentField[list[str]] = DocumentField(
        default=list, help_text="Keyed hashes of when its files were acquired. Never exported."
    )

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


class Evaluation(ProjectOwned):
    """How a model did on a held-out cohort. It outlives its job, so that a bad one cannot be made to vanish."""

    model = models.ForeignKey(TrainedModel, models.CASCADE, related_name="evaluations")
    job = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="+", help_text="None if imported.")
    cohort = models.CharField(max_length=200)
    date = models.DateField()
    outcome = models.CharField(max_length=12, choices=[(each, each) for each in get_args(Outcome)])
    headline = models.TextField()

    audited = False
    holds_patient_data = False

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"evaluation of model {self.model_id} on {self.cohort}"


class Prediction(ProjectOwned):
    job = models.ForeignKey(Job, models.CASCADE, related_name="predictions")
    model = models.ForeignKey(TrainedModel, models.PROTECT, related_name="predictions")
    sample = models.ForeignKey(Sample, models.CASCADE, related_name="predictions")
    call = models.TextField(null=True)  # noqa: DJ001
    withheld = models.TextField(blank=True, db_default="", help_text="Why there is no call, and the way out.")
    score = models.FloatField(
        null=True, help_text="The probability of the scored class, if the method gives probabilities."
    )
    unlike_training = models.BooleanField(help_text="Some of its values lie outside what the model was trained on.")
    in_training = models.BooleanField(help_text="The model has seen this patient or these measurements.")
    explanation: DocumentField[dict[str, object]] = DocumentField(
        help_text="What each marker contributed, and which values were unusual."
    )

    OWN_COLUMNS = ("call", "score", "withheld", "unlike_training", "in_training")
    write_action = Action.ANALYSE
    audited = False  # the job that made it is in the trail

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Prediction for sample {self.sample}"

    @cached_property
    def explained(self) -> PredictionRow:
        """As the job's result has it."""
        ids = {"id": self.pk, "sample_id": self.sample_id, "sample": self.sample.code}
        own = {name: getattr(self, name) for name in self.OWN_COLUMNS} | {"withheld": self.withheld or None}
        return msgspec.convert(self.explanation | ids | own | {"patient": self.sample.patient.code}, PredictionRow)


def with_context(predictions: models.QuerySet[Prediction]) -> models.QuerySet[Prediction]:
    bulky = [f"model__{name}" for name in TrainedModel.BULKY]
    return predictions.select_related("sample__patient", "model", "job").defer(*bulky, "job__result", "job__params")
