"""Which selected genes a flow panel measures, and which antibodies it lacks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from apps.catalog.models import Marker
from apps.catalog.services import genes_of_markers
from apps.expression.models import ExpressionAnalysis
from apps.expression.reports.genes import GeneNotes
from apps.expression.wording import TWO_DECIMALS, in_words, strongest, unstable_warning
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report, Table

METHODS = (
    "Each marker of the panel was linked to the genes whose products its antibody binds, by the CD nomenclature. "
    "A selected gene counts as measured when any marker outside the tubes set aside is linked to it. "
    "Transcripts were compared, not proteins, so each antibody needs validation by flow cytometry."
)


def describe(analysis: ExpressionAnalysis, panel: str, channels: Sequence[str]) -> dict[str, Any]:
    result, names = analysis.job.result, analysis.group_names()
    tubes: dict[str, list[str]] = defaultdict(list)
    for tube, _, marker in (channel.rpartition(":") for channel in channels):
        tubes[marker] += [tube] if tube else []
    links = genes_of_markers(list(tubes))
    symbols = [gene["symbol"] for gene in result["genes"]]
    # Of the markers for a gene that has no CD name of its own, any serves.
    antibodies = dict(Marker.objects.filter(genes__symbol__in=symbols).values_list("genes__symbol", "name"))
    measured, lacking = [], []
    for gene in result["genes"]:
        row = {key: gene[key] for key in ("symbol", "label", "frequency")} | strongest(gene, result["pairs"], names)
        if markers := [marker for marker in tubes if gene["symbol"] in links[marker]]:
            places = sorted({tube for marker in markers for tube in tubes[marker]})
            measured.append(row | {"markers": markers, "tubes": places})
        else:
            lacking.append(row | {"antibody": gene["cd"] or antibodies.get(gene["symbol"], gene["symbol"])})
    missing = list(dict.fromkeys(gene["antibody"] for gene in lacking))
    rest = f" It lacks antibodies against {in_words(missing, most=6)}." if missing else ""
    return {
        "headline": f'The panel "{panel}" measures {len(measured)} of the {len(symbols)} selected genes.{rest}',
        "warnings": unstable_warning(analysis),
        "measured": measured,
        "lacking": lacking,
        "unlinked_markers": [marker for marker in tubes if not links[marker]],
    }


def present(job: Job) -> Report:
    result = job.result
    notes = GeneNotes(job.project_id, [*result["lacking"], *result["measured"]])
    columns = ["Higher in", "Than in", "p_deg", "Selection frequency"]

    def difference(gene: dict[str, Any]) -> list[Any]:
        return [gene["higher_in"], gene["lower_in"], gene["p_deg"], gene["frequency"]]

    lacking = [[gene["antibody"], notes.link(gene), *difference(gene)] for gene in result["lacking"]]
    measured = [
        [", ".join(gene["markers"]), ", ".join(gene["tubes"]), notes.link(gene), *difference(gene)]
        for gene in result["measured"]
    ]
    unlinked = result["unlinked_markers"] and f"Markers with no known gene: {', '.join(result['unlinked_markers'])}."
    shown: dict[str, Any] = {"wide": True, "in_summary": True, "number_formats": TWO_DECIMALS}
    blocks: list[Any] = [
        Table("lacking", "Antibodies to add", ["Antibody", "Gene", *columns], lacking, **shown),
        Table("measured", "Already measured", ["Marker", "Tubes", "Gene", *columns], measured, unlinked or "", **shown),
        *notes.evidence(),
    ]
    return Report(job.headline, blocks, result["warnings"], methods=METHODS)
