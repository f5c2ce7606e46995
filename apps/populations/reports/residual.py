"""Residual disease, for people."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from django.urls import reverse

from apps.cohorts.models import Sample
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Figure, Link, Report, Table
from apps.populations.residual_results import MeasuredSample, ResidualResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

MOST_COURSES = 12
POINT_STYLES = {  # shape, fill and edge
    "detected": ("o", "#D55E00", "#D55E00"),
    "not detected": ("v", "white", "#444444"),
    "not evaluable": ("x", "white", "#444444"),
}
LEGEND = "Filled: detected. Open triangle: not detected, drawn at its limit. Cross: not evaluable."
METHODS = (
    "Each marrow's events were described, tube by tube, by a mixture of 24 components. A patient's leukaemia was "
    "taken to be the cells of their diagnostic sample that are at least 30 times as common there as in the {normals} "
    "normal marrows. A follow-up's count in the region that is most specific to those cells, less the usual count in "
    "normal marrow, was divided by the share of the leukaemia that the region holds. The limit of detection is the "
    "count that 2% of normal marrows would reach, predicted from each normal marrow held out in turn, and at least 5 "
    "events. Cells unlike any normal marrow were sought as well. Shares are of the events that the recipe keeps. The "
    "method has been tested by dilution, and has no clinical validation."
)


def residual_report(job: Job, result: ResidualResult) -> Report:
    patients = dict(
        Sample.objects.filter(pk__in=[row.sample_id for row in result.samples]).values_list("pk", "patient")
    )

    def patient(row: MeasuredSample) -> str:
        if row.sample_id not in patients:
            return row.patient
        return Link(row.patient, reverse("admin:cohorts_patient_change", args=[patients[row.sample_id]]) + "#course")

    def cells(row: MeasuredSample) -> list[object]:
        finding = [row.status, row.percent, row.limit]
        evidence = [row.basis, row.tube, row.cells, row.events, row.reason]
        return [patient(row), row.sample, row.visit, *finding, *evidence]

    table = Table(
        "residual-disease",
        "Every sample",
        ["Patient", "Sample", "Visit", "Status", "Per cent", "Limit", "Measured by", "Tube", "Cells", "Events", "Note"],
        lambda: map(cells, result.samples),
        "The limit of detection is in per cent too. A patient's page shows the cells that were counted.",
        wide=True,
        in_summary=True,
        number_formats={"": ".3g"},
    )
    by_patient = defaultdict(list)
    for row in result.samples:
        by_patient[patients.get(row.sample_id, row.patient)].append(row)
    followed = [rows for rows in by_patient.values() if len(rows) > 1]
    report = Report(job.headline, [table], result.warnings, methods=METHODS.format(normals=len(result.normals)))
    if followed:
        draw = partial(_draw_courses, courses=followed[:MOST_COURSES], threshold=result.threshold)
        more = f" These are the first {MOST_COURSES} patients." if len(followed) > MOST_COURSES else ""
        report.blocks.insert(0, Figure("courses", "The course of each patient", draw, note=LEGEND + more, wide=True))
    return report


def draw_course(axes: "Axes", rows: Sequence[MeasuredSample], threshold: float) -> None:
    heights = [_height(row, threshold) for row in rows]
    evaluable = [place for place, row in enumerate(rows) if row.status != "not evaluable"]
    axes.plot(evaluable, [heights[place] for place in evaluable], color="#999999", linewidth=1)
    for place, (row, height) in enumerate(zip(rows, heights, strict=True)):
        marker, face, edge = POINT_STYLES[row.status]
        axes.plot(place, height, marker, markerfacecolor=face, markeredgecolor=edge, markersize=7)
    axes.axhline(threshold, color="#0072B2", linestyle="--", linewidth=1)
    axes.annotate(
        f"{threshold:g}%", (0.01, threshold), xycoords=("axes fraction", "data"), va="bottom", color="#0072B2"
    )
    lowest = min(height for height in [threshold, *heights] if height)
    axes.set(yscale="log", ylim=(lowest / 3, 150), xlim=(-0.5, len(rows) - 0.5))
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.minorticks_off()
    names = [(row.visit or row.sample)[:20] for row in rows]
    axes.set_xticks(range(len(rows)), names, rotation=45 if len(rows) > 5 else 0, fontsize=8)


def _height(row: MeasuredSample, threshold: float) -> float:
    """In per cent. A sample in which nothing was detected is drawn at its limit."""
    if row.status == "detected":
        return row.percent or 0
    return row.limit or threshold


def _draw_courses(figure: "Canvas", courses: Sequence[Sequence[MeasuredSample]], threshold: float) -> None:
    columns = min(len(courses), 4)
    lines = math.ceil(len(courses) / columns)
    figure.set_size_inches(12, 0.4 + 2.3 * lines)
    for place, rows in enumerate(courses):
        axes = figure.add_subplot(lines, columns, place + 1)
        draw_course(axes, rows, threshold)
        axes.set_title(rows[0].patient[:30])
