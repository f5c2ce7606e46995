from typing import TypeAlias

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from apps.files.models import StoredFile
from apps.projects.documents import DocumentField
from apps.projects.models import Action, Project, ProjectOwned, User

# Any value that JSON can hold.
Json: TypeAlias = dict[str, object] | list[object] | str | float | bool | None


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = [Status.QUEUED, Status.RUNNING]


class Job(ProjectOwned):
    kind = models.CharField(max_length=40)
    title = models.CharField(max_length=100, default="", help_text="That of its kind.")
    params: DocumentField[dict[str, object]] = DocumentField(default=dict)
    subject = models.CharField(max_length=200, help_text="What the job works on, such as a cohort's name.")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    visible_to = models.PositiveSmallIntegerField(default=Action.VIEW.value)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    stage = models.PositiveSmallIntegerField(default=0)
    stage_title = models.CharField(max_length=100, default="")
    stage_start = models.FloatField(default=0, help_text="The share of the work that lies before this stage.")
    stage_share = models.FloatField(default=1, help_text="The share of the work that is this stage's.")
    headline = models.TextField(blank=True, help_text="The result in a sentence.")
    result: DocumentField[dict[str, object] | None] = DocumentField(null=True)
    error = models.TextField(blank=True)
    version = models.CharField(max_length=40, help_text="The version of Cytoplatform that ran it.")
    idempotency_key = models.CharField(max_length=255, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)
    created = models.DateTimeField(auto_now_add=True)
    started = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)

    write_action = Action.ANALYSE
    values_kept_from_trail = ("error", "headline", "idempotency_key", "request_digest")
    is_outdated = False  # see `mark_outdated`

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["user"], condition=models.Q(status__in=ACTIVE), name="active_jobs")]
        constraints = [
            models.UniqueConstraint(
                fields=["user", "idempotency_key"], condition=~models.Q(idempotency_key=""), name="one_job_for_a_key"
            )
        ]

    def __str__(self) -> str:
        return f"{self.title}: {self.subject}"

    @classmethod
    def allowed(cls, user: User, action: Action) -> models.Q:
        rule = models.Q(pk__in=[])
        for level in Action:
            rule |= models.Q(visible_to=level, project__in=user.project_ids(max(action, level)))
        return rule

    def managing_action(self, user: User) -> Action:
        """What it takes to cancel or delete it."""
        return Action.ANALYSE if user.pk == self.user_id else Action.CURATE

    @property
    def holds_patient_data(self) -> bool:
        return vars(self).get("result") is not None

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def activity(self) -> str:
        return self.stage_title if self.status == Status.RUNNING else self.get_status_display()

    @property
    def progress(self) -> float:
        if not self.is_active:
            return float(self.status == Status.SUCCEEDED)
        of_stage = getattr(self, "stage_progress", None) or 0  # see `with_progress`
        return self.stage_start + self.stage_share * of_stage

    @property
    def seconds_left(self) -> float | None:
        if not (self.is_active and self.started and self.progress > 0.02):
            return None
        return (timezone.now() - self.started).total_seconds() * (1 / self.progress - 1)


class Part(models.Model):
    """A piece of a job that one worker does. Parts are deleted when their job ends."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="parts")
    stage = models.PositiveSmallIntegerField()
    queue = models.CharField(max_length=10)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    attempt = models.PositiveSmallIntegerField(default=0)
    renewed = models.DateTimeField(db_default=Now(), help_text="When it was published, or its worker last reported.")
    progress = models.FloatField(default=0)
    input: DocumentField[Json] = DocumentField(null=True)
    output: DocumentField[Json] = DocumentField(null=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"part {self.pk} of job {self.job_id}"


class Turn(models.Model):
    """When a worker last took a part of this project from this queue."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    queue = models.CharField(max_length=10)
    time = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "queue"], name="one_turn_in_a_queue")]

    def __str__(self) -> str:
        return f"the turn of project {self.project_id}"


class Artifact(ProjectOwned):
    """A large part of a job's result, such as an array, kept in storage."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="artifacts")
    name = models.CharField(max_length=200)
    file = models.ForeignKey(StoredFile, models.PROTECT, related_name="+")
    sample_ids = ArrayField(
        models.BigIntegerField(), default=list, help_text="It is deleted when one of these samples is withdrawn."
    )

    audited = False  # the job that made it is in the trail

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="one_artifact_of_a_name")]

    def __str__(self) -> str:
        return f"{self.name} of job {self.job_id}"


def with_progress(jobs: models.QuerySet[Job]) -> models.QuerySet[Job]:
    parts = Part.objects.filter(job=models.OuterRef("pk"), stage=models.OuterRef("stage")).order_by().values("job")
    return jobs.annotate(stage_progress=models.Subquery(parts.annotate(mean=models.Avg("progress")).values("mean")))
