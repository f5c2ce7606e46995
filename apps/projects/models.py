"""Users, projects and the one access rule: `restrict(user, action)`."""

import hashlib
import hmac
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

from django.contrib.auth.models import AbstractUser, AnonymousUser
from django.contrib.postgres.functions import RandomUUID
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection, models, transaction
from django.db.models.functions import Now
from django.urls import reverse

from apps.core import locks

Owned = TypeVar("Owned", bound=models.Model)


class Action(IntEnum):
    """What a role allows. Each action includes those before it."""

    VIEW = 1
    ANALYSE = 2
    CURATE = 3
    ADMINISTER = 4


class Role(models.TextChoices):
    VIEWER = "viewer", "Viewer: reads data and results"
    ANALYST = "analyst", "Analyst: also runs jobs"
    MANAGER = "manager", "Manager: also curates data"
    OWNER = "owner", "Owner: also manages members"


HIGHEST_ACTION = dict(zip(Role.values, Action, strict=True))
LEAST_ROLE = dict(zip(Action, Role.values, strict=True))


class UniquelyNamed(models.Model):
    """No new name may equal another but for letter case. No constraint says so: stored rows may share one."""

    unique_name: ClassVar[str]

    class Meta:
        abstract = True

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.unique_name in (kwargs.get("update_fields") or [self.unique_name]):
            locks.take(f"naming a {self._meta.model_name}")
            self._refuse_taken_name()
        super().save(*args, **kwargs)

    def clean(self) -> None:
        super().clean()
        self._refuse_taken_name()

    def _refuse_taken_name(self) -> None:
        namesakes = type(self)._default_manager.filter(
            **{f"{self.unique_name}__iexact": getattr(self, self.unique_name)}
        )
        ids = list(namesakes.values_list("pk", flat=True))
        if ids and self.pk not in ids:
            raise ValidationError({self.unique_name: "This name is taken. Choose another."}, code="unique")


class User(UniquelyNamed, AbstractUser):  # noqa: DJ008
    sso_subject = models.CharField(
        "single sign-on identity",
        max_length=500,
        unique=True,
        null=True,
        blank=True,
        help_text="The provider's issuer and the person's subject, with a space between.",
    )

    token: "Token | None" = None  # set for a request made with a token, which may narrow the user's rights
    audited = True
    values_kept_from_trail = ("password",)
    trail_subject = "whole ->> 'username'"
    unique_name = "username"

    class Meta(AbstractUser.Meta):
        pass

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if {"is_active", "is_superuser"}.intersection(kwargs.get("update_fields") or ["is_active"]):
            self._refuse_locking_out()
        super().save(*args, **kwargs)

    def _refuse_locking_out(self) -> None:
        """Somebody active must be left to manage the accounts, and each project's members."""
        if not self.pk or (self.is_active and self.is_superuser):
            return
        locks.take("roles")
        before = User.objects.filter(pk=self.pk, is_active=True).first()
        others = User.objects.filter(is_active=True).exclude(pk=self.pk)
        if before and before.is_superuser and not others.filter(is_superuser=True).exists():
            raise ValidationError("This is the only active superuser. Make another one first.")
        if before and not self.is_active and (orphans := self.owned_alone()):
            raise ValidationError(f"This is the only active owner of project no. {orphans[0]}. Name a successor.")

    def owned_alone(self) -> list[int]:
        """The ids of the projects that they own, and nobody else who is active does."""
        owners = Membership.objects.filter(role=Role.OWNER)
        shared = owners.filter(user__is_active=True).exclude(user=self).values("project")
        return list(owners.filter(user=self).exclude(project__in=shared).values_list("project", flat=True))

    @cached_property
    def roles(self) -> dict[int, str]:
        """The role in each project, read once for a request."""
        memberships = Membership.objects.filter(user=self, user__is_active=True)
        if self.token and self.token.project_id:
            memberships = memberships.filter(project=self.token.project_id)
        return dict(memberships.values_list("project", "role"))

    @property
    def manages_installation(self) -> bool:
        """Accounts and the catalog belong to no project, so a token that is limited to one does not reach them."""
        return self.is_superuser and not (self.token and self.token.project_id)

    def forget_roles(self) -> None:
        self.__dict__.pop("roles", None)

    def project_ids(self, action: Action) -> list[int]:
        return [project for project, role in self.roles.items() if HIGHEST_ACTION[role] >= action]

    def may(self, action: Action, project_id: int) -> bool:
        return project_id in self.project_ids(action)


def require(user: User, action: Action, project_id: int) -> None:
    """Every write begins here: it is refused, or it waits for a withdrawal in the project to end."""
    if not user.may(action, project_id):
        raise PermissionDenied(f"This needs the role of {LEAST_ROLE[action]} or higher in the project.")
    if action > Action.VIEW and connection.in_atomic_block:
        lock_project(project_id)


def lock_project(project_id: int, *, alone: bool = False) -> None:
    """Until the transaction ends. Edits, imports and new snapshots share this lock; a withdrawal holds it alone."""
    locks.take("project", project_id, shared=not alone)


class RestrictedQuerySet(models.QuerySet[Owned]):
    def restrict(self, user: User | AnonymousUser, action: Action = Action.VIEW) -> Self:
        """The rows on which the user may take the action. Being staff or a superuser grants none."""
        if not user.is_authenticated:
            return self.none()
        return self.filter(self.model.allowed(user, action))  # type: ignore[attr-defined]


class Restricted(models.Model):
    """A row that only the members of one project can reach."""

    view_action: ClassVar[Action] = Action.VIEW
    write_action: ClassVar[Action] = Action.CURATE
    audited: ClassVar[bool] = True  # the database records each change
    values_kept_from_trail: ClassVar[tuple[str, ...]] = ()  # columns of which it records only that they changed
    is_outcome: ClassVar[bool] = False  # made from the data, so that no snapshot depends on it
    trail_subject: ClassVar[str] = "NULL"  # SQL that names the row `whole` in the trail, where its id would not do
    # A subclass may have either of these as a property.
    holds_patient_data: Any = True  # a request that loads such a row is recorded as a read
    project_id: Any

    objects = RestrictedQuerySet.as_manager()

    class Meta:
        abstract = True

    def get_absolute_url(self) -> str:
        return reverse(f"admin:{self._meta.app_label}_{self._meta.model_name}_change", args=[self.pk])

    @classmethod
    def allowed(cls, user: User, action: Action) -> models.Q:
        return models.Q(project__in=user.project_ids(max(action, cls.view_action)))

    @property
    def fingerprint(self) -> str:
        """Changes with any editable field, so that an edit made on a stale copy can be refused."""
        values = [field.value_to_string(self) for field in self._meta.concrete_fields if field.editable]
        return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


class Project(UniquelyNamed, Restricted):
    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)
    hash_key = models.UUIDField(db_default=RandomUUID(), editable=False, help_text="For `keyed_hash`. Never shown.")

    write_action = Action.ADMINISTER
    holds_patient_data = False
    values_kept_from_trail = ("hash_key",)
    trail_subject = "whole ->> 'name'"
    unique_name = "name"

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def allowed(cls, user: User, action: Action) -> models.Q:
        return models.Q(pk__in=user.project_ids(action))

    @property
    def project_id(self) -> int:
        return self.pk

    def keyed_hash(self, text: str) -> str:
        """Recognises the text again within this project, without holding it."""
        return hmac.new(self.hash_key.bytes, text.encode(), "sha256").hexdigest()


class ProjectOwned(Restricted):
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")

    class Meta:
        abstract = True

    def clean(self) -> None:
        """A row lies in the project of the rows that it names, and takes it from them if it has none yet."""
        for field in self._meta.concrete_fields:
            if field.is_relation and getattr(self, field.attname):
                self.check_same_project(field.name, [getattr(self, field.name)])

    def check_same_project(self, field: str, rows: Iterable[models.Model]) -> None:
        for row in rows:
            if isinstance(row, ProjectOwned):
                self.project_id = self.project_id or row.project_id
                if row.project_id != self.project_id:
                    raise ValidationError({field: "This belongs to another project."})


class Membership(ProjectOwned):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)

    write_action = Action.ADMINISTER
    holds_patient_data = False
    trail_subject = """
        (SELECT username FROM projects_user WHERE id = (whole ->> 'user_id')::bigint)
        || coalesce(' in ' || (SELECT name FROM projects_project WHERE id = (whole ->> 'project_id')::bigint), '')
    """

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_in_a_project")]

    def __str__(self) -> str:
        return f"{self.user} as {self.role}"


class Token(models.Model):
    """An API token. Only its hash is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    name = models.CharField(max_length=100, help_text="What the token is for.")
    project = models.ForeignKey(
        Project, models.CASCADE, null=True, blank=True, help_text="Limits the token to one project."
    )
    read_only = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True)
    expiry = models.DateTimeField()

    secret: str | None = None  # known only to the request that issued it
    audited = True
    values_kept_from_trail = ("digest",)

    class Meta:
        ordering = ["-pk"]
        verbose_name = "API token"

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()  # a secret of 256 random bits needs no slow hash


class Submission(models.Model):
    """A form that has just acted, and where it led."""

    digest = models.CharField(max_length=64, db_index=True)
    location = models.TextField()
    time = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.digest[:12]
