import re

from django.apps import apps
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from apps.projects.models import Action, Project, Restricted, User


class Act(models.TextChoices):
    INSERT = "insert", "Added"
    UPDATE = "update", "Changed"
    DELETE = "delete", "Deleted"
    READ = "read", "Read"
    DOWNLOAD = "download", "Downloaded"
    WITHDRAW = "withdraw", "Withdrew"


class Via(models.TextChoices):
    ADMIN = "admin"
    API = "api", "API"
    COMMAND = "command"
    WORKER = "worker"
    DATABASE = "database"


CHANGES_TO_DATA = models.Q(action__in=[Act.INSERT, Act.UPDATE, Act.DELETE]) & ~models.Q(
    model__in=["jobs.job", "analyses.snapshot"]
)
WITHDRAWALS = models.Q(action=Act.WITHDRAW)


class Entry(Restricted):
    """One line of the trail. The database refuses every change to it but the erasure of `before` and `after`."""

    time = models.DateTimeField(db_default=Now())
    project = models.ForeignKey(Project, models.DO_NOTHING, null=True, db_constraint=False, related_name="+")
    user = models.ForeignKey(User, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+")
    via = models.CharField(max_length=10, choices=Via)
    action = models.CharField(max_length=10, choices=Act)
    model = models.CharField(max_length=100)
    rows = ArrayField(models.BigIntegerField(), help_text="The ids of the records.")
    subject = models.TextField(db_default="", help_text="The name of an account, a project or a membership.")
    fields = ArrayField(models.TextField(), db_default=[], help_text="The fields that changed.")
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)
    route = models.TextField(db_default="", help_text="The address that was read.")
    patient_id = models.BigIntegerField(null=True)
    sample_id = models.BigIntegerField(null=True)

    view_action = Action.ADMINISTER
    audited = False

    class Meta:
        ordering = ["-pk"]
        verbose_name = "audit entry"
        verbose_name_plural = "audit entries"
        indexes = [
            models.Index(fields=["project", "id"], condition=CHANGES_TO_DATA, name="latest_change"),
            models.Index(fields=["project"], condition=WITHDRAWALS, name="withdrawals"),
        ]

    def __str__(self) -> str:
        return f"{self.get_action_display()} {self.record}"

    @classmethod
    def allowed(cls, user: User, action: Action) -> models.Q:
        """Accounts and the catalog belong to no project; their trail is for superusers."""
        own = super().allowed(user, action)
        return own | models.Q(project=None) if user.manages_installation else own

    @property
    def record(self) -> str:
        names = apps.get_model(self.model)._meta
        if self.subject:
            return f"{names.verbose_name}: {self.subject}"
        if len(self.rows) == 1:
            return f"{names.verbose_name} {self.rows[0]}"
        return f"{len(self.rows)} {names.verbose_name_plural}"

    @property
    def changes(self) -> list[tuple[str, str, str]]:
        """Each field with its values before and after, as far as the trail holds them."""
        before, after = self.before or {}, self.after or {}
        absent = "(not kept)" if self.action == Act.UPDATE else ""
        return [
            (name, _worded(before.get(name, absent)), _worded(after.get(name, absent)))
            for name in self.fields or before | after
        ]


def _worded(value: object) -> str:
    match value:
        case None:
            return "nothing"
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(map(_worded, value))
        case dict():
            return "; ".join(f"{name}: {_worded(inner)}" for name, inner in value.items())
        case str() if re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00", value):
            return f"{value[:10]} {value[11:19]} UTC"
    return str(value)
