from functools import cached_property

from django.contrib.postgres.fields import ArrayField
from django.db import models

from apps.analyses.content import SnapshotContent, StoredContent
from apps.cohorts.models import Cohort
from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import ProjectOwned


class Snapshot(ProjectOwned):
    """A cohort as it was when a job was queued."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="snapshot")
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="snapshots")
    content: DocumentField[StoredContent] = DocumentField()
    digest = models.CharField(max_length=64)
    size = models.PositiveIntegerField(help_text="The number of samples.")
    is_partial = models.BooleanField(default=False, help_text="It holds only some samples of its cohort.")
    withdrawn = models.PositiveIntegerField(default=0, help_text="How many of its samples were withdrawn since.")
    sample_ids = ArrayField(
        models.BigIntegerField(),
        default=list,
        editable=False,
        help_text="Its own, and any that its job's result names.",
    )
    patient_ids = ArrayField(models.BigIntegerField(), default=list, editable=False)

    values_kept_from_trail = ("sample_ids", "patient_ids")
    BULKY = ("content", "sample_ids", "patient_ids")  # each is as large as the cohort

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"snapshot {self.digest[:12]}"

    @property
    def holds_patient_data(self) -> bool:
        return "content" in vars(self)

    @cached_property
    def frozen(self) -> SnapshotContent:
        return SnapshotContent(self.project_id, self.content)


class SnapshotComparison(ProjectOwned):
    """How a cohort differed from its snapshots of one digest, when somebody last asked. Deleting it loses nothing."""

    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=64)
    trail_position = models.BigIntegerField(help_text="It takes account of every change up to this entry.")
    differences: DocumentField[object] = DocumentField()

    audited = False
    holds_patient_data = False

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cohort", "digest"], name="one_comparison_of_a_digest")]

    def __str__(self) -> str:
        return f"comparison with snapshot {self.digest[:12]}"
