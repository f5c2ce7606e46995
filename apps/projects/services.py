import secrets
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils.timezone import now

from apps.core import locks
from apps.projects.models import Action, Membership, Project, Role, Token, User, require
from cytocore.errors import InputError

DEFAULT_USER = "admin"
DEFAULT_PROJECT = "default"
DEFAULT_TOKEN_DAYS = 90
MAX_TOKEN_DAYS = 366


@transaction.atomic
def ensure_default_owner() -> User:
    """The user that commands act as. They have no password until the site is first served, or one is set."""
    locks.take("default owner")  # two first commands may start at once
    if user := User.objects.filter(username__iexact=DEFAULT_USER).order_by("pk").first():
        return user
    user = User.objects.create_superuser(DEFAULT_USER)
    if not Project.objects.filter(name__iexact=DEFAULT_PROJECT).exists():
        create_project(user=user, name=DEFAULT_PROJECT)
    return user


def find_project(user: User, name: str, *, create: bool = False) -> Project:
    projects = Project.objects.restrict(user)
    found = list(projects.filter(name__iexact=name))
    if not found and name.isdecimal():
        found = list(projects.filter(pk=int(name)))
    if create and not found:
        return create_project(user=user, name=name)
    if len(found) != 1:
        known = ", ".join(f"{project.name} (id {project.pk})" for project in projects) or "none"
        raise InputError(f'"{name}" does not name exactly one project of {user}. Their projects: {known}.')
    return found[0]


@transaction.atomic
def create_project(*, user: User, name: str, description: str = "") -> Project:
    if user.token and user.token.project_id:
        raise PermissionDenied("This token is limited to one project.")
    project = Project.objects.create(name=name, description=description)
    Membership.objects.create(project=project, user=user, role=Role.OWNER)
    user.forget_roles()
    return project


@transaction.atomic
def set_role(*, user: User, project: Project, member: User, role: str | None) -> Membership | None:
    """Add a member, change their role or, with no role, remove them."""
    require(user, Action.ADMINISTER, project.pk)
    locks.take("roles")  # two owners may demote each other at once
    membership = None
    if role:
        membership, _ = Membership.objects.update_or_create(project=project, user=member, defaults={"role": role})
    else:
        project.memberships.filter(user=member).delete()
    if not project.memberships.filter(role=Role.OWNER, user__is_active=True).exists():
        raise InputError("A project needs an active owner. Make someone else an owner first.", field="role")
    member.forget_roles()
    return membership


@transaction.atomic
def hand_over(*, user: User, leaving: User, successor: User) -> None:
    """Make the successor an owner of each project that has no other active owner than the one who leaves."""
    if not user.manages_installation:
        raise PermissionDenied("This needs a superuser.")
    locks.take("roles")
    for project_id in leaving.owned_alone():
        Membership.objects.update_or_create(project_id=project_id, user=successor, defaults={"role": Role.OWNER})


def issue_token(
    *, user: User, name: str, days: int = DEFAULT_TOKEN_DAYS, project: Project | None = None, read_only: bool = False
) -> Token:
    """A new token with its secret, which is shown once and never stored."""
    if user.token:
        raise PermissionDenied("A token cannot issue tokens. Log in with a password.")
    if project:
        require(user, Action.VIEW, project.pk)
    token = Token(user=user, name=name, project=project, read_only=read_only, expiry=now() + timedelta(days=days))
    token.secret = secrets.token_hex(32)
    token.digest = Token.digest_of(token.secret)
    token.save()
    return token
