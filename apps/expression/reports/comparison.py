"""The genes on which two analyses agree or conflict."""

from typing import Any

import numpy as np

from apps.expression.models import ExpressionAnalysis
from apps.expression.reports.genes import GeneNotes
from apps.expression.wording import TWO_DECIMALS, in_words, unstable_warning
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Figure, Report, Table
from cytocore.expression import drawings
from cytocore.expression.agreement import LEAST_CORRELATION, Findings, compare, pair_groups

METHODS = (
    "Groups of the two analyses were paired by name. Subgroups without a name were paired one to one so as to "
    "maximise the correlation of their centred mean posteriors over the shared genes, at a correlation of at least "
    f"{LEAST_CORRELATION}. The analyses agree on a gene where both selected it between the same two groups with the "
    "same sign of p_deg, and conflict where the signs differ."
)


def describe(first: ExpressionAnalysis, second: ExpressionAnalysis) -> dict[str, Any]:
    findings = _findings(first), _findings(second)
    pairings = pair_groups(*findings)
    names, other_names = first.group_names(), second.group_names()
    selected = [{gene["symbol"]: gene["label"] for gene in each.job.result["genes"]} for each in (first, second)]
    labels = selected[1] | selected[0]
    differences: list[dict[str, Any]] = [
        {"symbol": each.gene, "label": labels[each.gene], "groups": [names[group] for group in each.groups]}
        | {"first": round(each.first, 4), "second": round(each.second, 4), "verdict": each.verdict}
        for each in compare(*findings, pairings)
    ]
    agree, conflict = (
        list(dict.fromkeys(row["symbol"] for row in differences if row["verdict"] == verdict))
        for verdict in ("agree", "conflict")
    )
    elsewhere = [symbol for symbol in selected[0] if symbol in selected[1] and symbol not in agree + conflict]

    said = [
        f"{verb} on {in_words([labels[symbol] for symbol in symbols], most=5)}"
        for verb, symbols in (("agree", agree), ("conflict", conflict))
        if symbols
    ]
    headline = "The two analyses " + (", and ".join(said) or "select no gene for the same two groups")
    warnings = [*unstable_warning(first), *unstable_warning(second)]
    if _samples(first) & _samples(second):
        warnings.append("The two analyses share samples, so their agreement is no independent confirmation.")
    if not all(pairing.by_name for pairing in pairings):
        warnings.append(
            "Unnamed subgroups were paired by their similarity, which favours agreement. Check the pairs below, "
            "or name the subgroups and compare again."
        )
    alone = [name for group, name in enumerate(names) if group not in {each.first for each in pairings}]
    alone += [name for group, name in enumerate(other_names) if group not in {each.second for each in pairings}]
    return {
        "headline": f"{headline}." + (" They conflict on none." if agree and not conflict else ""),
        "warnings": warnings,
        "analyses": [str(first), str(second)],
        "agree": agree,
        "conflict": conflict,
        "selected_for_other_groups": elsewhere,
        "shared_genes": len(set(findings[0].genes) & set(findings[1].genes)),
        "groups": [
            {
                "first": names[p.first],
                "second": other_names[p.second],
                "by_name": p.by_name,
                "correlation": p.correlation,
            }
            for p in pairings
        ],
        "unpaired_groups": alone,
        "differences": differences,
    }


def present(job: Job) -> Report:
    result = job.result
    first, second = result["analyses"]
    differences = result["differences"]
    both = [row for row in differences if row["verdict"] in ("agree", "conflict")]
    notes = GeneNotes(job.project_id, differences)
    columns = ["Gene", "Groups", f"p_deg in {first}", f"p_deg in {second}", "Verdict"]

    def rows(chosen: list[dict[str, Any]]) -> list[list[Any]]:
        return [[notes.link(r), " vs ".join(r["groups"]), r["first"], r["second"], r["verdict"]] for r in chosen]

    elsewhere = in_words(result["selected_for_other_groups"])
    note = elsewhere and f"Selected in both, but between different groups: {elsewhere}."
    pairs = [
        [p["first"], p["second"], "name" if p["by_name"] else "profile", p["correlation"]] for p in result["groups"]
    ]
    unpaired = f" Without a counterpart: {in_words(result['unpaired_groups'])}." if result["unpaired_groups"] else ""
    everything = Table(
        "differences",
        "Selected in either",
        columns,
        rows(differences),
        "An empty cell means that the gene was not measured there.",
        wide=True,
        number_formats=TWO_DECIMALS,
    )
    blocks: list[Any] = [
        Table(
            "both", "Selected in both", columns, rows(both), note, True, in_summary=True, number_formats=TWO_DECIMALS
        ),
        Figure(
            "agreement",
            "Differences in the two analyses",
            lambda figure: drawings.draw_agreement(figure, differences, first, second),
            everything,
            "A point for each gene and pair of groups that either analysis selected.",
        ),
        Table(
            "groups",
            "Groups that correspond",
            [first, second, "Paired by", "Correlation"],
            pairs,
            f"The analyses have {result['shared_genes']:,} genes in common.{unpaired}",
            in_summary=True,
            number_formats=TWO_DECIMALS,
        ),
        everything,
        *notes.evidence(),
    ]
    return Report(job.headline, blocks, result["warnings"], methods=METHODS)


def _findings(analysis: ExpressionAnalysis) -> Findings:
    genes = [*analysis.job.result["genes"], *analysis.job.result["other_genes"]]
    return Findings(
        [gene["symbol"] for gene in genes],
        analysis.given_names(),
        np.array([gene["means"] for gene in genes], float).T,
        np.array([gene["selected"] for gene in genes], bool).T,
    )


def _samples(analysis: ExpressionAnalysis) -> set[int]:
    return {sample["sample_id"] for sample in analysis.job.result["samples"]}
