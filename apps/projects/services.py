import secrets
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import connection, transaction
from django.utils.timezone import now

from apps.projects.models import Action, Membership, Project, Role, Token, User, require
from cytocore.errors import InputError

DEFAULT_USER = "admin"
DEFAULT_PROJECT = "default"
DEFAULT_TOKEN_DAYS = 90
MAX_TOKEN_DAYS = 366


@transaction.atomic
def ensure_default_owner() -> User:
    """The user that commands act as. They have no password until the site is first served, or one is set."""
    with connection.cursor() as cursor:  # two first commands may start at once
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('default owner'))")
    if user := User.objects.filter(username=DEFAULT_USER).first():
        return user
    user = User.objects.create_superuser(DEFAULT_USER)
    create_project(user=user, name=DEFAULT_PROJECT)
    return user


def find_project(user: User, name: str, *, create: bool = False) -> Project:
    projects = Project.objects.restrict(user)
    found = list(projects.filter(name__iexact=name) or projects.filter(pk=int(name) if name.isdecimal() else 0))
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
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)  # two owners may demote each other at once
    membership = None
    if role:
        membership, _ = Membership.objects.update_or_create(project=project, user=member, defaults={"role": role})
    else:
        project.memberships.filter(user=member).delete()
    if not project.memberships.filter(role=Role.OWNER).exists():
        raise InputError("A project needs an owner. Make someone else an owner first.", field="role")
    member.forget_roles()
    return membership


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
