"""The report on which selected genes a flow panel measures."""

from apps.expression.reports.genes import GeneNotes
from apps.expression.results import BridgeResult, Difference
from apps.expression.wording import TWO_DECIMALS
from apps.jobs.reports.blocks import Report, Table

METHODS = (
    "Each marker of the panel was linked to the genes whose products its antibody binds, by the CD nomenclature. "
    "A selected gene counts as measured when any marker outside the tubes set aside is linked to it. "
    "Transcripts were compared, not proteins, so each antibody needs validation by flow cytometry."
)


def bridge_report(project_id: int, result: BridgeResult) -> Report:
    notes = GeneNotes(project_id, [*result.lacking, *result.measured])
    columns = ["Gene", "Higher in", "Than in", "p_deg", "Selection frequency"]

    def cells(gene: Difference) -> list[str | float | None]:
        return [notes.link(gene), gene.higher_in, gene.lower_in, gene.p_deg, gene.frequency]

    lacking = [[gene.antibody, *cells(gene)] for gene in result.lacking]
    measured = [[", ".join(gene.markers), ", ".join(gene.tubes), *cells(gene)] for gene in result.measured]
    unlinked = f"Markers with no known gene: {', '.join(result.unlinked_markers)}." if result.unlinked_markers else ""
    tables = [
        Table("lacking", "Antibodies to add", ["Antibody", *columns], lacking),
        Table("measured", "Already measured", ["Marker", "Tubes", *columns], measured, unlinked),
    ]
    for table in tables:
        table.wide = True
        table.in_summary = True
        table.number_formats = TWO_DECIMALS
    return Report(result.headline, [*tables, *notes.evidence()], result.warnings, methods=METHODS)
