from django.db.models import QuerySet
from django.http import HttpResponse

from apps.audit.models import Entry
from apps.core.renderers import attachment
from cytocore.errors import InputError

MAX_ROWS = 1_000_000
COLUMNS = [
    "id",
    "time",
    "project",
    "user",
    "via",
    "action",
    "model",
    "rows",
    "fields",
    "before",
    "after",
    "route",
    "subject",
]


def export(entries: QuerySet[Entry]) -> HttpResponse:
    from cytocore.tables.writing import to_csv

    if entries.count() > MAX_ROWS:
        raise InputError(f"An export holds at most {MAX_ROWS:,} entries. Narrow the filters.")
    for project in set(entries.order_by().values_list("project", flat=True).distinct()):
        entries.filter(project=project).first()  # a loaded row is what makes the trail record this download
    columns = ["user__username" if name == "user" else name for name in COLUMNS]
    rows = ([_plain(cell) for cell in row] for row in entries.values_list(*columns).iterator())
    return attachment("audit-trail.csv", to_csv(COLUMNS, rows))


def _plain(cell: object) -> object:
    if isinstance(cell, dict):
        return "; ".join(f"{name} = {value}" for name, value in cell.items())
    return " ".join(map(str, cell)) if isinstance(cell, list) else cell
