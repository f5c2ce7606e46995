"""Who was measured: study → patient → sample, their annotations, and cohorts of samples."""

from functools import cached_property
from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower

from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import Action, ProjectOwned

if TYPE_CHECKING:
    from apps.cohorts.analyses.snapshots import Frozen


class Study(ProjectOwned):
    """The scope in which ids are unique, so that patient 5 of two studies are two people."""

    name = models.CharField(max_length=200)

    holds_patient_data = False

    class Meta:
        ordering = ["name", "pk"]
        verbose_name_plural = "studies"
        constraints = [
            models.UniqueConstraint(
                "project", Lower("name"), name="one_study_of_a_name", violation_error_message="This name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name


class Patient(ProjectOwned):
    study = models.ForeignKey(Study, models.PROTECT, related_name="patients")
    code = models.CharField("id", max_length=200, help_text="A pseudonym, never a name.")
    assumed = models.BooleanField(default=False, help_text="No patient was named, so a sample stands for one.")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["study", "code"], name="one_patient_of_an_id")]

    def __str__(self) -> str:
        return self.code


class Sample(ProjectOwned):
    study = models.ForeignKey(Study, models.PROTECT, related_name="samples")
    patient = models.ForeignKey(Patient, models.PROTECT, related_name="samples")
    code = models.CharField("id", max_length=200)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["study", "code"], name="one_sample_of_an_id")]

    def __str__(self) -> str:
        return self.code

    def clean(self) -> None:
        super().clean()
        if self.patient_id:
            self.study_id = self.study_id or self.patient.study_id
            if self.study_id != self.patient.study_id:
                raise ValidationError({"patient": "This patient is in another study."})


class AnnotationKind(models.TextChoices):
    CATEGORY = "category"
    NUMBER = "number"
    DATE = "date"
    TEXT = "text"


class Annotation(ProjectOwned):
    """A value on a patient or on a sample. The sample's wins where both have one of a name."""

    patient = models.ForeignKey(Patient, models.CASCADE, null=True, blank=True, related_name="annotations")
    sample = models.ForeignKey(Sample, models.CASCADE, null=True, blank=True, related_name="annotations")
    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=10, choices=AnnotationKind, default=AnnotationKind.CATEGORY)
    value = models.TextField()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(patient=None) ^ models.Q(sample=None),
                name="annotates_one_thing",
                violation_error_message="Name either a patient or a sample.",
            ),
            models.UniqueConstraint(fields=["patient", "name"], name="one_value_for_a_patient"),
            models.UniqueConstraint(fields=["sample", "name"], name="one_value_for_a_sample"),
        ]

    def __str__(self) -> str:
        return f"{self.name}: {self.value}"


class Cohort(ProjectOwned):
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    samples = models.ManyToManyField(Sample, blank=True, related_name="cohorts")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name", "pk"]
        constraints = [
            models.UniqueConstraint(
                "project", Lower("name"), name="one_cohort_of_a_name", violation_error_message="This name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name


class StoredFile(ProjectOwned):
    """An original file, unchanged in storage. Its key tells nothing of its name."""

    sha256 = models.CharField(max_length=64)
    size = models.BigIntegerField()

    view_action = Action.CURATE

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["project", "sha256"], name="one_file_of_a_hash")]

    def __str__(self) -> str:
        return self.sha256[:12]

    @property
    def key(self) -> str:
        return storage_key(self.project_id, self.sha256)


def storage_key(project_id: int, sha256: str) -> str:
    return f"{project_id}/{sha256[:2]}/{sha256}"


class Snapshot(ProjectOwned):
    """A cohort as it was when a job was queued."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="snapshot")
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="snapshots")
    content = DocumentField()
    digest = models.CharField(max_length=64)
    size = models.PositiveIntegerField(help_text="The number of samples.")
    withdrawn = models.PositiveIntegerField(default=0, help_text="How many of its samples were withdrawn since.")

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"snapshot {self.digest[:12]}"

    @property
    def holds_patient_data(self) -> bool:
        return "content" in vars(self)

    @cached_property
    def frozen(self) -> "Frozen":
        from apps.cohorts.analyses.snapshots import Frozen

        return Frozen(self.project_id, self.content)
