"""The cards on the pages of a cohort and of a sample that show which tubes there are, and in what state."""

from collections import defaultdict
from typing import NamedTuple, TypedDict

from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.template.loader import render_to_string

from apps.cohorts.models import Cohort, Sample
from apps.cohorts.summaries import Member, remembered
from apps.flow.models import PanelTube, Setup, Tube
from apps.flow.panels import setup_of
from apps.flow.snapshots import is_usual
from apps.projects.models import Action
from apps.projects.requests import UserRequest

SAMPLES_ON_A_PAGE = 100
SAMPLES_IN_A_BLOCK = 25
MOST_COLUMNS = 40


class Totals(TypedDict):
    samples: int
    tubes: dict[int, dict[str, int]]  # by the panel tube's id: its files, samples, and flagged and excluded files


class Cell(NamedTuple):
    tube: int  # the id of the file that it links to
    state: str
    mark: str
    title: str


def tube_grid(cohort: Cohort, request: UserRequest) -> str:
    totals = remembered(cohort.project_id, f"tubes:{cohort.pk}", lambda: _totals(cohort), [Tube, Member])
    if not totals["tubes"]:
        return ""
    columns = list(PanelTube.objects.filter(pk__in=totals["tubes"]).select_related("panel")[:MOST_COLUMNS])
    page = Paginator(range(totals["samples"]), SAMPLES_ON_A_PAGE).get_page(request.GET.get("tubes_page"))
    members = (
        Cohort.samples.through.objects.filter(cohort=cohort).order_by("sample_id").values_list("sample", flat=True)
    )
    ids = list(members[page.start_index() - 1 : page.end_index()])
    samples = Sample.objects.filter(pk__in=ids).select_related("patient")
    cells = defaultdict(list)
    for tube in Tube.objects.filter(sample__in=ids).only("sample", "panel_tube", "flags", "exclusion", "events"):
        cells[tube.sample_id, tube.panel_tube_id].append(tube)
    rows = [(sample, [_cell(cells[sample.pk, column.pk]) for column in columns]) for sample in samples]
    sizes = {column: totals["tubes"][column.pk]["samples"] for column in columns}
    panel, recipe = setup_of(cohort)
    context = {
        "cohort": cohort,
        "panel": panel,
        "recipe": recipe,
        "setup": Setup.objects.filter(cohort=cohort).values_list("pk", flat=True).first(),
        "may_curate": request.user.may(Action.CURATE, cohort.project_id),
        "columns": sizes.items(),
        "blocks": [rows[start : start + SAMPLES_IN_A_BLOCK] for start in range(0, len(rows), SAMPLES_IN_A_BLOCK)],
        "page": page,
        "rare": _rare({column: size for column, size in sizes.items() if not column.set_aside}),
        **{name: sum(each[name] for each in totals["tubes"].values()) for name in ("files", "flagged", "excluded")},
    }
    return render_to_string("flow/grid.html", context)


def sample_tubes(sample: Sample, request: UserRequest) -> str:
    tubes = list(sample.tubes.select_related("panel_tube").defer("sketch").order_by("panel_tube", "pk"))
    context = {"tubes": tubes, "may_curate": request.user.may(Action.CURATE, sample.project_id)}
    return render_to_string("flow/sample_tubes.html", context) if tubes else ""


def _totals(cohort: Cohort) -> Totals:
    in_use = Q(exclusion="")
    counts = (
        Tube.objects.filter(sample__cohorts=cohort)
        .order_by()
        .values("panel_tube")
        .annotate(
            files=Count("pk"),
            samples=Count("sample", distinct=True, filter=in_use),
            doubtful=Count("pk", filter=in_use & Q(flagged=True)),
            excluded=Count("pk", filter=~in_use),
        )
    )
    tubes = {row["panel_tube"]: {**row, "flagged": row["doubtful"]} for row in counts}
    return {"samples": cohort.samples.count(), "tubes": tubes}


def _rare(sizes: dict[PanelTube, int]) -> list[str]:
    """The tubes that jobs leave out unless asked for them."""
    if len({column.panel_id for column in sizes}) != 1:
        return []
    return [column.name for column, size in sizes.items() if not is_usual(size, max(sizes.values()))]


def _cell(files: list[Tube]) -> Cell | None:
    if not files:
        return None
    in_use = [file for file in files if not file.exclusion]
    if not in_use:
        return Cell(files[0].pk, "excluded", "×", f"Excluded: {files[0].exclusion}")
    events, mark = f"{sum(file.events for file in in_use):,} events", ""
    if len(in_use) > 1:
        events, mark = f"{events} in {len(in_use)} replicates", str(len(in_use))
    if flagged := next((file for file in in_use if file.flags), None):
        return Cell(flagged.pk, "flagged", "!", " ".join([f"{events}.", *(flag["message"] for flag in flagged.flags)]))
    return Cell(in_use[0].pk, "present", mark, f"{events}.")
