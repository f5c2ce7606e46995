"""Attributes a request's writes to its user, and records the patient data that it loaded."""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from django.http import HttpRequest, HttpResponse

from apps.audit.actors import acting
from apps.audit.models import Deed, Entry, Via
from apps.projects.models import Restricted

_loaded: ContextVar[list[Restricted] | None] = ContextVar("loaded", default=None)


def note_loaded(instance: Restricted, **_: Any) -> None:
    if (rows := _loaded.get()) is not None:
        rows.append(instance)


def audit_requests(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        via = Via.API if request.path.startswith("/api/") else Via.ADMIN
        bool(request.user)  # loads the session's user now: that may write, and a write asks for the user
        rows: list[Restricted] = []
        outer = _loaded.set(rows)
        try:
            with acting(lambda: request.user.pk, via):
                response = respond(request)
        finally:
            _loaded.reset(outer)
        download = response.get("Content-Disposition", "").startswith("attachment")
        if response.status_code == 200 and (download or request.method == "GET"):
            _record(request, via, Deed.DOWNLOAD if download else Deed.READ, rows)
        return response

    return middleware


def _record(request: HttpRequest, via: str, action: str, rows: list[Restricted]) -> None:
    ids: dict[tuple[int, str], set[int]] = defaultdict(set)
    for row in rows:
        # A row loaded without its project was not loaded to be shown.
        if row.pk and vars(row).get("project_id") and row.holds_patient_data:
            ids[row.project_id, row._meta.label_lower].add(row.pk)
    common = {"user_id": request.user.pk, "via": via, "action": action, "route": request.path}
    Entry.objects.bulk_create(
        Entry(project_id=project, model=model, rows=sorted(found), **common) for (project, model), found in ids.items()
    )
