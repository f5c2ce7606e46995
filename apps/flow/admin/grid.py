"""The cards on the pages of a cohort and of a sample that show which tubes there are, and in what state."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import mark_safe

from apps.cohorts.models import Cohort, Sample
from apps.cohorts.selection import members_of
from apps.cohorts.summaries import Member, cohort_sizes, remembered
from apps.flow.models import Flag, PanelTube, Setup, Tube
from apps.flow.panels import setup_of
from apps.flow.snapshots import is_usual
from apps.projects.models import Action
from apps.projects.requests import UserRequest

SAMPLES_ON_A_PAGE = 100
SAMPLES_IN_A_BLOCK = 25
MOST_COLUMNS = 40
CELL = '<td><a class="flow-cell {state}" href="{url}" title="{title}" aria-label="{title}">{mark}</a></td>'
ABSENT_CELL = '<td><span class="flow-cell" title="Absent"></span></td>'


class Counts(NamedTuple):
    files: int
    flagged: int
    samples: dict[int, int]  # by the panel tube's id


class Totals(NamedTuple):
    files: int
    flagged: int  # and in use
    excluded: int
    samples: dict[int, int]  # by the panel tube's id: how many have a file of it in use


class File(NamedTuple):
    id: int
    events: int
    flags: list[Flag]
    exclusion: str


class Cell(NamedTuple):
    file: int  # the id of the one that it links to
    state: str
    mark: str
    title: str


def tube_grid(cohort: Cohort, request: UserRequest) -> str:
    totals = _totals(cohort)
    if not totals.files:
        return ""
    columns = list(PanelTube.objects.filter(pk__in=totals.samples).select_related("panel")[:MOST_COLUMNS])
    size = cohort_sizes(cohort.project_id).get(cohort.pk, 0)
    page = Paginator(range(size), SAMPLES_ON_A_PAGE).get_page(request.GET.get("tubes_page"))
    first = (page.number - 1) * SAMPLES_ON_A_PAGE
    members = Member.objects.filter(cohort=cohort).order_by("sample_id").values_list("sample", flat=True)
    rows = _rows(cohort, list(members[first : first + SAMPLES_ON_A_PAGE]), columns)
    sizes = {column: totals.samples[column.pk] for column in columns}
    panel, recipe = setup_of(cohort)
    context = {
        "cohort": cohort,
        "panel": panel,
        "recipe": recipe,
        "setup": Setup.objects.filter(cohort=cohort).values_list("pk", flat=True).first(),
        "may_curate": request.user.may(Action.CURATE, cohort.project_id),
        "columns": [(column, column.get_absolute_url(), size) for column, size in sizes.items()],
        "blocks": [rows[start : start + SAMPLES_IN_A_BLOCK] for start in range(0, len(rows), SAMPLES_IN_A_BLOCK)],
        "page": page,
        "rare": _rare({column: size for column, size in sizes.items() if not column.set_aside}),
        "files": totals.files,
        "flagged": totals.flagged,
        "excluded": totals.excluded,
    }
    return render_to_string("flow/grid.html", context)


def sample_tubes(sample: Sample, request: UserRequest) -> str:
    tubes = list(sample.tubes.select_related("panel_tube").defer("sketch").order_by("panel_tube", "pk"))
    context = {"tubes": tubes, "may_curate": request.user.may(Action.CURATE, sample.project_id)}
    return render_to_string("flow/sample_tubes.html", context) if tubes else ""


def _totals(cohort: Cohort) -> Totals:
    """Excluding a tube is the usual edit, so the excluded ones are counted apart and subtracted."""
    tubes = Tube.objects.filter(project=cohort.project_id, sample__in=members_of(cohort.pk))
    in_use = Tube.objects.filter(sample=OuterRef("sample"), panel_tube=OuterRef("panel_tube"), exclusion="")
    count_all = partial(_counts, tubes, of_samples=Q())
    count_excluded = partial(_counts, tubes.exclude(exclusion=""), of_samples=~Q(Exists(in_use)))
    project, placing = cohort.project_id, ["sample_id", "panel_tube_id", "flags"]
    every = remembered(project, f"tubes:{cohort.pk}", count_all, [Tube, Member], placing)
    excluded = remembered(project, f"excluded-tubes:{cohort.pk}", count_excluded, [Tube, Member])
    return Totals(
        files=every.files,
        flagged=every.flagged - excluded.flagged,
        excluded=excluded.files,
        samples={column: count - excluded.samples.get(column, 0) for column, count in every.samples.items()},
    )


def _counts(tubes: QuerySet[Tube], of_samples: Q) -> Counts:
    by_column = tubes.order_by().values_list("panel_tube")
    rows = by_column.annotate(
        files=Count("pk"),
        doubtful=Count("pk", filter=Q(flagged=True)),
        samples=Count("sample", distinct=True, filter=of_samples),
    )
    return Counts(
        files=sum(files for _, files, _, _ in rows),
        flagged=sum(flagged for _, _, flagged, _ in rows),
        samples={column: samples for column, _, _, samples in rows},
    )


def _rows(cohort: Cohort, sample_ids: list[int], columns: list[PanelTube]) -> list[tuple[Sample, str]]:
    """Each sample with the HTML of its cells, which a template would take several times as long to write."""
    files = defaultdict(list)
    tubes = Tube.objects.filter(sample__in=sample_ids)
    for sample_id, column_id, *file in tubes.values_list("sample", "panel_tube", *File._fields):
        files[sample_id, column_id].append(File(*file))
    tubes_url = reverse("admin:flow_tube_changelist")

    def html(cell: Cell | None) -> str:
        if cell is None:
            return ABSENT_CELL
        url = f"{tubes_url}{cell.file}/plot/?cohort={cohort.pk}"
        return CELL.format(url=url, state=cell.state, title=escape(cell.title), mark=cell.mark)

    return [
        (sample, mark_safe("".join(html(_cell(files[sample.pk, column.pk])) for column in columns)))
        for sample in Sample.objects.filter(pk__in=sample_ids).select_related("patient")
    ]


def _rare(sizes: dict[PanelTube, int]) -> list[str]:
    """The tubes that jobs leave out unless asked for them."""
    if len({column.panel_id for column in sizes}) != 1:
        return []
    return [column.name for column, size in sizes.items() if not is_usual(size, max(sizes.values()))]


def _cell(files: list[File]) -> Cell | None:
    if not files:
        return None
    in_use = [file for file in files if not file.exclusion]
    if not in_use:
        return Cell(files[0].id, "excluded", "×", f"Excluded: {files[0].exclusion}")
    events, mark = f"{sum(file.events for file in in_use):,} events", ""
    if len(in_use) > 1:
        events, mark = f"{events} in {len(in_use)} replicates", str(len(in_use))
    if flagged := next((file for file in in_use if file.flags), None):
        return Cell(flagged.id, "flagged", "!", " ".join([f"{events}.", *(flag["message"] for flag in flagged.flags)]))
    return Cell(in_use[0].id, "present", mark, f"{events}.")
