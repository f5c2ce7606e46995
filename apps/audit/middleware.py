"""Attributes a request's writes to its user, and records the patient data that it loaded."""

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar

from django.http import HttpRequest, HttpResponse

from apps.audit.actors import acting
from apps.audit.models import Act, Entry, Via
from apps.projects.models import Restricted

_loaded: ContextVar[list[Restricted] | None] = ContextVar("loaded", default=None)


def note_loaded(instance: Restricted, **_: object) -> None:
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
        # A row loaded without its project was not loaded to be shown.
        rows = [row for row in rows if row.pk and vars(row).get("project_id")]
        of_patients = [row for row in rows if row.holds_patient_data]
        is_file = response.get("Content-Disposition", "").startswith("attachment")
        if is_file and request.headers.get("Sec-Fetch-Dest") == "image":  # a figure within a page
            _record(request, via, Act.READ, of_patients or rows)
        elif is_file:
            _record(request, via, Act.DOWNLOAD, of_patients or rows)
        elif response.status_code == 200 and (request.method == "GET" or via == Via.ADMIN):
            _record(request, via, Act.READ, of_patients)
        elif response.status_code in (200, 202):
            _record(request, via, Act.READ, [row for row in of_patients if _is_answer(row, response)])
        return response

    return middleware


def _is_answer(row: Restricted, response: HttpResponse) -> bool:
    """A write in the API answers with its record, such as a whole sample or a job with its result."""
    answer = getattr(response, "data", None)
    if not isinstance(answer, dict) or answer.get("id") != row.pk:
        return False
    return isinstance(row, vars(response)["renderer_context"]["view"].queryset.model)


def _record(request: HttpRequest, via: str, action: str, rows: list[Restricted]) -> None:
    ids: dict[tuple[int, str], set[int]] = defaultdict(set)
    for row in rows:
        ids[row.project_id, row._meta.label_lower].add(row.pk)
    common = {"user_id": request.user.pk, "via": via, "action": action, "route": request.path}
    Entry.objects.bulk_create(
        Entry(project_id=project, model=model, rows=sorted(found), **common) for (project, model), found in ids.items()
    )
