"""A lab's day: files arrive, become cases, and are signed."""

from datetime import timedelta
from functools import cached_property

import msgspec
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from apps.cases.findings import Findings
from apps.cohorts.models import Cohort, Sample
from apps.diagnosis.models import Prediction, TrainedModel
from apps.files.models import StoredFile
from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import Action, ProjectOwned, User


class WatchedFolder(ProjectOwned):
    """Tells the worklist whether `watch` is still running. Only an operator's command makes one."""

    path = models.TextField()
    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="+")
    model = models.ForeignKey(TrainedModel, models.PROTECT, related_name="+")
    looked = models.DateTimeField(help_text="When the folder was last looked into.")
    problem = models.TextField(blank=True)

    audited = False  # it changes every few seconds
    holds_patient_data = False

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["cohort", "path"], name="one_watch_of_a_folder")]

    def __str__(self) -> str:
        return self.path

    @property
    def is_running(self) -> bool:
        return timezone.now() - self.looked < timedelta(minutes=2)


class SeenFile(ProjectOwned):
    """Keeps a file from being taken twice. Its keyed hashes name nobody, so it outlasts a withdrawal."""

    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, help_text="Of a file's content, or of its path, size and time.")

    audited = False
    holds_patient_data = False

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cohort", "digest"], name="one_sight_of_a_file")]

    def __str__(self) -> str:
        return self.digest[:12]


class CaseStatus(models.TextChoices):
    INCOMPLETE = "incomplete"
    SCORING = "scoring"
    HELD = "held"
    TO_REVIEW = "to review", "To review"
    SIGNED = "signed"


class Case(ProjectOwned):
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="cases")
    model = models.ForeignKey(TrainedModel, models.PROTECT, related_name="cases")
    normals = models.ForeignKey(
        Cohort, models.SET_NULL, null=True, related_name="+", help_text="In place of the model's own normal marrows."
    )
    user = models.ForeignKey(User, models.PROTECT, related_name="+", help_text="In whose name its jobs run.")
    key = models.CharField(max_length=64, help_text="A keyed hash of what its files' names have in common.")
    code = models.CharField("case", max_length=200, help_text="The id of its sample.")
    sample = models.ForeignKey(Sample, models.CASCADE, null=True, related_name="cases")
    status = models.CharField(max_length=12, choices=CaseStatus, default=CaseStatus.INCOMPLETE)
    reasons = ArrayField(models.TextField(), default=list, help_text="Why it is incomplete or held.")
    received = models.DateTimeField(auto_now_add=True)
    waits_until = models.DateTimeField(help_text="For tubes of the panel that the model does not read.")
    next_step = models.DateTimeField(null=True, help_text="When there is next something to do for it.")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+", help_text="Running, or failed.")
    scoring = models.ForeignKey(Job, models.RESTRICT, null=True, related_name="+", help_text="Made its prediction.")
    prediction = models.ForeignKey(Prediction, models.SET_NULL, null=True, related_name="+")
    scored = models.DateTimeField(null=True)
    call = models.TextField(blank=True, help_text="The model's. Empty if it was withheld.")
    conclusion = models.TextField(blank=True, help_text="That of the latest signed report.")
    abnormal_percent = models.FloatField(null=True)
    shifts: DocumentField[dict[str, float]] = DocumentField(
        default=dict, help_text="How far each channel lay from the model's training samples."
    )
    stored_findings: DocumentField[dict[str, object] | None] = DocumentField(null=True)

    write_action = Action.ANALYSE
    is_outcome = True
    values_kept_from_trail = ("key", "reasons")
    BULKY = ("shifts", "stored_findings")

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["cohort", "key"], name="one_case_of_a_key")]
        indexes = [
            models.Index(fields=["next_step"], condition=models.Q(next_step__isnull=False), name="unfinished_cases")
        ]

    def __str__(self) -> str:
        return f"Case {self.code}"

    @cached_property
    def findings(self) -> Findings | None:
        return msgspec.convert(self.stored_findings, Findings | None)

    @property
    def is_withheld(self) -> bool:
        return bool(self.scored) and not self.call

    @property
    def conclusions(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.call, *self.model.facts.classes, "other", "inconclusive"])))


class Outcome(models.TextChoices):
    WAITING = "waiting"
    IMPORTED = "imported"
    UNUSABLE = "unusable"
    SECOND = "second", "A second file of its tube"
    FAILED = "failed", "Its import failed"


class Arrival(ProjectOwned):
    """A file that was found in a watched folder, or dropped."""

    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="+")
    case = models.ForeignKey(Case, models.CASCADE, null=True, related_name="arrivals")
    name = models.TextField(help_text="May hold a patient's name, so only managers see it.")
    file = models.ForeignKey(StoredFile, models.PROTECT, null=True, related_name="+")
    stain = models.CharField(max_length=64, blank=True, help_text="Equal for files of one tube of the panel.")
    row: DocumentField[dict[str, str]] = DocumentField(default=dict, help_text="What a sheet says of it.")
    outcome = models.CharField(max_length=10, choices=Outcome, default=Outcome.WAITING)
    problem = models.TextField(blank=True, help_text="While it has one, it shows on the worklist.")
    received = models.DateTimeField(auto_now_add=True)

    is_outcome = True
    values_kept_from_trail = ("name", "problem")

    class Meta:
        ordering = ["pk"]
        verbose_name = "arrived file"
        indexes = [models.Index(fields=["project"], condition=~models.Q(problem=""), name="files_with_problems")]

    def __str__(self) -> str:
        return f"File {self.pk}"


class Decision(models.TextChoices):
    AGREE = "agree", "Agrees with the call"
    OVERRULE = "overrule", "Overrules the call"
    CONCLUDE = "conclude", "Concludes without a call"


class SignedReport(ProjectOwned):
    """The database refuses every change to it. An amendment is the next version."""

    case = models.ForeignKey(Case, models.CASCADE, related_name="reports")
    sample = models.ForeignKey(Sample, models.CASCADE, related_name="+")
    version = models.PositiveIntegerField()
    decision = models.CharField(max_length=10, choices=Decision)
    conclusion = models.TextField()
    comment = models.TextField(blank=True)
    signed_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    signed = models.DateTimeField(db_index=True)
    file = models.ForeignKey(StoredFile, models.PROTECT, related_name="+")

    write_action = Action.ANALYSE
    is_outcome = True

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["case", "version"], name="one_report_of_a_version")]

    def __str__(self) -> str:
        return f"Version {self.version} of the report on case {self.case_id}"

    def get_absolute_url(self) -> str:
        return self.case.get_absolute_url()


def for_lists(cases: models.QuerySet[Case]) -> models.QuerySet[Case]:
    bulky = [*Case.BULKY, *(f"model__{name}" for name in TrainedModel.BULKY)]
    return cases.select_related("model", "cohort", "sample__patient").defer(*bulky)
