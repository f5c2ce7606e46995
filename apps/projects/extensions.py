"""Cards and pages that an app adds to the admin of an earlier app's rows, such as a cohort or a patient."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from django.db.models import Model
from django.http import HttpResponse

from apps.projects.models import Action
from apps.projects.requests import UserRequest

Side = Literal["left", "right", "below"]
Row = TypeVar("Row", bound=Model)
Section = Callable[[Row, UserRequest], str]  # the row and the request give safe HTML, or nothing


@dataclass(frozen=True)
class Subpage:
    route: str
    view: Callable[..., HttpResponse]
    name: str
    action: Action


SECTIONS: dict[tuple[type[Model], Side], list[Section]] = defaultdict(list)
SUBPAGES: dict[type[Model], list[Subpage]] = defaultdict(list)


def add_section(model: type[Row], section: Section[Row], side: Side = "below") -> None:
    """Only a cohort's page has a left and a right side."""
    SECTIONS[model, side].append(section)


def add_subpage(
    model: type[Model], route: str, view: Callable[..., HttpResponse], name: str, action: Action = Action.VIEW
) -> None:
    """`view` gets the request, the row and the route's arguments, if the user may take the action on the row.

    Its address is `admin:<app>_<model>_<name>`, with the row's id first.
    """
    SUBPAGES[model].append(Subpage(route, view, name, action))


def sections(row: Model, request: UserRequest, side: Side = "below") -> list[str]:
    return [section(row, request) for section in SECTIONS[type(row), side]]
