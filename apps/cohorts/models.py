"""Who was measured: study → patient → sample, their annotations, and cohorts of samples."""

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower

from apps.projects.models import ProjectOwned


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

    def clean(self) -> None:
        super().clean()
        if self.pk and self.samples.exclude(study=self.study_id).exists():
            raise ValidationError({"study": "A patient who has samples cannot move to another study."})
        _check_id_is_free(self)

    @property
    def values(self) -> dict[str, str]:
        return {annotation.name: annotation.value for annotation in self.annotations.all()}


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
        _check_id_is_free(self)

    @property
    def values(self) -> dict[str, str]:
        return self.patient.values | {annotation.name: annotation.value for annotation in self.annotations.all()}


def _check_id_is_free(row: Patient | Sample) -> None:
    """A form checks only the constraints whose fields it shows, and most do not show the study."""
    if type(row).objects.filter(study=row.study_id or 0, code=row.code).exclude(pk=row.pk).exists():
        taken = ValidationError(f"Another {row._meta.verbose_name} of this study has this id.", code="unique")
        raise ValidationError({"code": taken})


class AnnotationKind(models.TextChoices):
    CATEGORY = "category"
    NUMBER = "number"
    DATE = "date"
    TEXT = "text"


class Annotation(ProjectOwned):
    """A value on a patient or on a sample. Within a study, all values of a name have one kind and one of the two."""

    # The constraints below also find the rows of a patient and of a sample.
    patient = models.ForeignKey(
        Patient, models.CASCADE, null=True, blank=True, related_name="annotations", db_index=False
    )
    sample = models.ForeignKey(
        Sample, models.CASCADE, null=True, blank=True, related_name="annotations", db_index=False
    )
    name = models.CharField(max_length=200)
    kind = models.CharField(max_length=10, choices=AnnotationKind, default=AnnotationKind.CATEGORY)
    value = models.TextField(max_length=10_000)
    is_percent = models.BooleanField(default=False, db_default=False, editable=False)  # it came with a percent sign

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
        indexes = [models.Index(fields=["project", "name"], name="annotations_by_name")]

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
