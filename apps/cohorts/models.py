"""Who was measured: study → patient → sample, their annotations, and cohorts of samples."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Lower

from apps.jobs.kinds import KINDS
from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import Action, ProjectOwned, User

if TYPE_CHECKING:
    from apps.cohorts.analyses.snapshots import Frozen
    from apps.cohorts.imports.importer import Importer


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

    @property
    def values(self) -> dict[str, str]:
        return self.patient.values | {annotation.name: annotation.value for annotation in self.annotations.all()}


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
    value = models.TextField(max_length=10_000)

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


class StoredFile(ProjectOwned):
    """An original file, unchanged in storage. Its key tells nothing of its name."""

    sha256 = models.CharField(max_length=64)
    size = models.BigIntegerField()
    staged = models.BooleanField(default=False, db_default=False, help_text="No import has kept it yet.")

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


class FeatureSet(ProjectOwned):
    """The columns of an imported feature table. Its rows belong to their samples."""

    name = models.CharField(max_length=200)
    features = DocumentField()
    width = models.PositiveIntegerField("number of features", editable=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name", "pk"]
        verbose_name = "feature table"
        constraints = [
            models.UniqueConstraint(
                "project", Lower("name"), name="one_table_of_a_name", violation_error_message="This name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name


class FeatureRow(ProjectOwned):
    """A sample's values. They never change: a correction is a new row, and snapshots keep naming the old one."""

    table = models.ForeignKey(FeatureSet, models.CASCADE, related_name="rows")
    sample = models.ForeignKey(Sample, models.CASCADE, related_name="feature_rows")
    values = models.BinaryField(help_text="Little-endian float64, in the order of the table's features.")
    sha256 = models.CharField(max_length=64)
    gaps = DocumentField(default=list, help_text="The positions of missing values.")
    current = models.BooleanField(default=True, db_default=True)

    values_kept_from_trail = ("values",)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["table", "sample"], condition=models.Q(current=True), name="one_row_each")
        ]

    def __str__(self) -> str:
        return f"row {self.pk} of table {self.table_id}"


class Import(ProjectOwned):
    """Files on their way into a cohort. It is previewed any number of times, and committed once."""

    kind = models.CharField(max_length=40)
    cohort_name = models.CharField("cohort", max_length=200, help_text="A new cohort, or one to add to.")
    study_name = models.CharField(
        "study", max_length=200, blank=True, help_text="Ids are unique within it. By default, the cohort's name."
    )
    options = DocumentField(default=dict)
    user = models.ForeignKey(User, models.PROTECT, related_name="+", editable=False)
    by_command = models.BooleanField(default=False, editable=False)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+", editable=False)
    cohort = models.ForeignKey(Cohort, models.SET_NULL, null=True, related_name="imports", editable=False)
    created = models.DateTimeField(auto_now_add=True)
    committed = models.DateTimeField(null=True, editable=False)

    view_action = Action.CURATE

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{self.importer.title}: {self.cohort_name}"

    @property
    def importer(self) -> "Importer":
        return cast("Importer", KINDS[self.kind])

    @property
    def state(self) -> str:
        if self.committed or not self.job:
            return "imported" if self.committed else "draft"
        if self.job.is_active:
            return "running"
        return {"succeeded": "previewed", "failed": "failed"}.get(self.job.status, "draft")

    def data_files(self) -> list["ImportFile"]:
        return list(self.files.filter(is_sheet=False).select_related("stored").order_by("name"))

    def sheet_files(self) -> list["ImportFile"]:
        return list(self.files.filter(is_sheet=True).select_related("stored"))

    def existing_cohort(self) -> Cohort | None:
        return Cohort.objects.filter(project=self.project_id, name__iexact=self.cohort_name).first()


class ImportFile(ProjectOwned):
    """A file of an import that is not yet committed."""

    draft = models.ForeignKey(Import, models.CASCADE, related_name="files")
    name = models.CharField(max_length=1000, help_text="With the folders that it came in.")
    stored = models.ForeignKey(StoredFile, models.PROTECT, related_name="import_files")
    is_sheet = models.BooleanField(default=False)

    view_action = Action.CURATE
    audited = False

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["draft", "name"], name="one_file_of_a_name")]

    def __str__(self) -> str:
        return self.name
