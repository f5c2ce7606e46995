"""What the reports' tables have in common."""

from collections.abc import Iterator, Sequence

from django.urls import reverse

from apps.diagnosis.results.learning import LeftOut
from apps.jobs.reports.blocks import Block, Link, Table
from apps.jobs.results import SampleRow

NUMBER_FORMATS = {
    "": ".3f",
    "Errors": ".1f",
    "DREAM score": ".1f",
    **dict.fromkeys(["Cost", "Time"], "g"),
    **dict.fromkeys(["p", "q", "p against chance", "Log-rank p", "Permutation p"], ".2g"),
    **dict.fromkeys(["Sensitivity", "Specificity", "Balanced accuracy"], ".1%"),
    **dict.fromkeys(["Share of folds", "Folds that agree"], ".0%"),
}


def main_table(key: str, title: str, columns: Sequence[str], rows: Sequence[Sequence[object]], note: str = "") -> Table:
    """As wide as the page, and printed by commands too."""
    return Table(key, title, columns, rows, note, wide=True, in_summary=True, number_formats=NUMBER_FORMATS)


def sample_link(row: SampleRow) -> Link:
    return Link(row.sample, reverse("admin:cohorts_sample_change", args=[row.sample_id]))


def left_out_blocks(left_out: Sequence[LeftOut]) -> Iterator[Block]:
    if left_out:
        rows = [[sample_link(row), row.patient, row.reason] for row in left_out]
        yield main_table("left-out", "Samples left out", ["Sample", "Patient", "Reason"], rows)
