"""The report on which genes two analyses agree or conflict."""

from apps.core.wording import joined
from apps.expression.reports.genes import GeneNotes
from apps.expression.results import AgreementResult, SharedDifference
from apps.expression.wording import TWO_DECIMALS
from apps.jobs.reports.blocks import Figure, Report, Table
from cytocore.expression import drawings
from cytocore.expression.agreement import LEAST_CORRELATION

METHODS = (
    "Groups of the two analyses were paired by name. Subgroups without a name were paired one to one so as to "
    "maximise the correlation of their centred mean posteriors over the shared genes, at a correlation of at least "
    f"{LEAST_CORRELATION}. The analyses agree on a gene where both selected it between the same two groups with the "
    "same sign of p_deg, and conflict where the signs differ."
)


def agreement_report(project_id: int, result: AgreementResult) -> Report:
    first, second = result.analyses
    notes = GeneNotes(project_id, result.differences)

    def table(key: str, title: str, differences: list[SharedDifference], note: str) -> Table:
        columns = ["Gene", "Groups", f"p_deg in {first}", f"p_deg in {second}", "Verdict"]
        rows = [
            [notes.link(each), " vs ".join(each.groups), each.first, each.second, each.verdict] for each in differences
        ]
        return Table(key, title, columns, rows, note, wide=True, in_summary=key == "both", number_formats=TWO_DECIMALS)

    elsewhere = joined(result.selected_for_other_groups, most=30)
    both = table(
        "both",
        "Selected in both",
        [each for each in result.differences if each.verdict in ("agree", "conflict")],
        f"Selected in both, but between different groups: {elsewhere}." if elsewhere else "",
    )
    either = table(
        "differences",
        "Selected in either",
        result.differences,
        "An empty cell means that the gene was not measured there.",
    )
    points = [
        drawings.Agreement(each.label.partition(" ")[0], each.first, each.second, each.verdict)
        for each in result.differences
        if each.first is not None and each.second is not None
    ]
    figure = Figure(
        "agreement",
        "Differences in the two analyses",
        lambda canvas: drawings.draw_agreement(canvas, points, first, second),
        either,
        "A point for each gene and pair of groups that either analysis selected.",
    )
    unpaired = f" Without a counterpart: {joined(result.unpaired_groups)}." if result.unpaired_groups else ""
    groups = Table(
        "groups",
        "Groups that correspond",
        [first, second, "Paired by", "Correlation"],
        [[each.first, each.second, "name" if each.by_name else "profile", each.correlation] for each in result.groups],
        f"The analyses have {result.shared_genes:,} genes in common.{unpaired}",
        in_summary=True,
        number_formats=TWO_DECIMALS,
    )
    return Report(result.headline, [both, figure, groups, either, *notes.evidence()], result.warnings, methods=METHODS)
