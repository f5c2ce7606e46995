"""Users, projects and the one access rule: `restrict(user, action)`."""

import hashlib
from enum import IntEnum
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import models
from django.urls import reverse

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


class User(AbstractUser):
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
    if not user.may(action, project_id):
        raise PermissionDenied(f"This needs the role of {Role.values[action - 1]} or higher in the project.")


class RestrictedQuerySet(models.QuerySet[Owned]):
    def restrict(self, user: Any, action: Action = Action.VIEW) -> Self:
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


class Project(Restricted):
    name = models.CharField(max_length=100)
    description = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)

    write_action = Action.ADMINISTER
    holds_patient_data = False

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


class ProjectOwned(Restricted):
    project = models.ForeignKey(Project, models.PROTECT, related_name="+")

    class Meta:
        abstract = True

    def clean(self) -> None:
        """A row lies in the project of the rows that it names, and takes it from them if it has none yet."""
        for field in self._meta.concrete_fields:
            if field.is_relation and getattr(self, field.attname):
                self.check_same_project(field.name, [getattr(self, field.name)])

    def check_same_project(self, field: str, rows: Any) -> None:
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
