"""Imports with their files, and the feature tables that they store."""

from typing import TypeVar

from django.db import models
from django.db.models.functions import Lower

from apps.cohorts.models import Cohort, Sample, Study
from apps.files.models import StoredFile
from apps.imports.options import ImportOptions
from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import Action, Project, ProjectOwned, User

Options = TypeVar("Options", bound=ImportOptions)


class FeatureSet(ProjectOwned):
    """The columns of an imported feature table. Its rows belong to their samples."""

    name = models.CharField(max_length=200)
    features: DocumentField[list[str]] = DocumentField()
    percentages: DocumentField[list[str]] = DocumentField(
        default=list, editable=False, help_text="The features that came with a percent sign."
    )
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
    gaps: DocumentField[list[int]] = DocumentField(default=list, help_text="The positions of missing values.")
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
    options: DocumentField[dict[str, object]] = DocumentField(default=dict)
    user = models.ForeignKey(User, models.PROTECT, related_name="+", editable=False)
    by_command = models.BooleanField(default=False, editable=False)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+", editable=False)
    cohort = models.ForeignKey(Cohort, models.SET_NULL, null=True, related_name="imports", editable=False)
    created = models.DateTimeField(auto_now_add=True)
    committed = models.DateTimeField(null=True, editable=False)
    data_hash = models.CharField(max_length=64, default="", editable=False, help_text="Of all its data files together.")

    view_action = Action.CURATE

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Import into {self.cohort_name}"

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

    def options_as(self, options_type: type[Options]) -> Options:
        return options_type.from_json(self.options)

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


class WithdrawalMark(models.Model):
    """The keyed hash of a withdrawn patient's id in a study or, with no study, of one of their files."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    study = models.ForeignKey(Study, models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.digest[:12]
