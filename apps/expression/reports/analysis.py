"""The page, the printable report and the downloads of a Bayesian and ABC analysis."""

from collections.abc import Iterator
from typing import Any

from django.urls import reverse

from apps.analyses.analysis import summary_of
from apps.expression.reports.figures import Figures
from apps.expression.reports.genes import GeneNotes
from apps.expression.reports.methods import methods
from apps.expression.wording import TWO_DECIMALS, strongest
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button, Facts, Report, Table
from apps.projects.models import Action

_MOST_PAIRS_SHOWN = 10


def present(job: Job) -> Report:
    result, analysis = job.result, job.expression_analysis
    names, subgroups = analysis.group_names(), analysis.subgroup_names()
    crossed = result["cross_tables"][: len(job.params["annotations"] or []) or 3]
    figures = Figures(job, names, subgroups, [table["annotation"] for table in crossed])
    notes = GeneNotes(job.project_id, result["genes"])
    blocks: list[Any] = [
        _selected(result, names, notes),
        *([figures.heat_map(), *figures.by_group()] if result["samples"] else []),
        *_by_pair(result, names, notes),
        *notes.evidence(),
        _groups(result, names, subgroups),
        *_stability(result),
        *(_cross_table(number, table, subgroups) for number, table in enumerate(crossed, 1)),
        figures.density(),
        figures.quantiles(),
        _fit(result["mixture"]),
        _candidates(result["mixture"]),
        *([figures.abc()] if result["rounds"] else []),
        *_left_out(result),
        *_downloads(result, names, subgroups),
        figures.posteriors(figures.all_genes),
    ]
    return Report(job.headline, blocks, result["warnings"], _buttons(job), methods(result, job.params))


def _buttons(job: Job) -> list[Button]:
    cohort = summary_of(job).cohort_id

    def follow_up(label: str, kind: str) -> Button:
        url = reverse("admin:cohorts_cohort_analyse", args=[cohort, kind])
        return Button(label, f"{url}?analysis={job.pk}", needs=Action.ANALYSE)

    naming = reverse("admin:expression_expressionanalysis_change", args=[job.pk])
    return [
        Button("Name and save the subgroups", naming, primary=True, needs=Action.ANALYSE),
        follow_up("Compare with another analysis", "compare_analyses"),
        follow_up("Check a flow panel", "bridge_panel"),
    ]


def _selected(result: dict[str, Any], names: list[str], notes: GeneNotes) -> Table:
    rows = [
        [notes.link(gene), *strongest(gene, result["pairs"], names).values(), gene["frequency"]]
        for gene in result["genes"]
    ]
    note = (
        "Each gene's largest difference. p_deg is twice the difference in the mean probability of being expressed, "
        "from 0 to 2. The frequency is the share of subsamples that select the gene again."
    )
    columns = ["Gene", "Higher in", "Than in", "p_deg", "Cohen's d", "Selection frequency"]
    return Table("genes", "Selected genes", columns, rows, note, True, in_summary=True, number_formats=TWO_DECIMALS)


def _by_pair(result: dict[str, Any], names: list[str], notes: GeneNotes) -> list[Table]:
    pairs = [pair for pair in range(len(result["pairs"])) if any(gene["selected"][pair] for gene in result["genes"])]
    if len(result["pairs"]) < 2 or not pairs:
        return []
    columns = [" vs ".join(names[group] for group in result["pairs"][pair]) for pair in pairs]
    rows = [
        [notes.link(gene), *(gene["p_deg"][pair] if gene["selected"][pair] else None for pair in pairs)]
        for gene in result["genes"]
    ]
    note = "Positive means higher in the first group. Differences that were not selected are left empty."
    title, fits = "p_deg between each pair of groups", len(pairs) <= _MOST_PAIRS_SHOWN
    return [Table("pairs", title, ["Gene", *columns], rows, note, True, not fits, number_formats=TWO_DECIMALS)]


def _groups(result: dict[str, Any], names: list[str], subgroups: list[str]) -> Table:
    known = [
        [name, "known", group["size"], None]
        for name, group in zip(names, result["groups"], strict=True)
        if group["known"]
    ]
    found = [
        [name, "found", cluster["size"], cluster["jaccard"] if len(subgroups) > 1 else None]
        for name, cluster in zip(subgroups, result["clusters"], strict=True)
    ]
    note = "Stability is the mean Jaccard overlap with a subsample's most similar cluster; 1 is perfect."
    columns = ["Group", "Origin", "Samples", "Stability"]
    return Table("groups", "Groups", columns, known + found, note, in_summary=True, number_formats=TWO_DECIMALS)


def _stability(result: dict[str, Any]) -> list[Facts]:
    stability = result["stability"]
    low, high = stability["rand_index_range"]
    items = {
        "Verdict": stability["verdict"],
        "Adjusted Rand index": f"{stability['rand_index']:.2f}; 90% of subsamples give {low:.2f} to {high:.2f}",
        "Variance explained": f"{stability['explained']:.1%}",
        "By chance, up to": f"{stability['explained_by_chance']:.1%}",
    }
    return [Facts("Stability of the subgroups", items)] if stability["verdict"] else []


def _cross_table(number: int, table: dict[str, Any], subgroups: list[str]) -> Table:
    rows = [[name, *counts] for name, *counts in zip(table["classes"], *table["counts"], strict=True)]
    note = "" if table["cramers_v"] is None else f"Association, from 0 to 1 (Cramér's V): {table['cramers_v']:.2f}."
    title, columns = f"Subgroups against {table['annotation']}", [table["annotation"], *subgroups]
    return Table(f"cross-table-{number}", title, columns, rows, note, wide=True, in_summary=number == 1)


def _fit(fit: dict[str, Any]) -> Facts:
    test = fit["goodness_of_fit"]
    border = "none: one component prevails throughout"
    if fit["border"] is not None:
        border = f"{fit['border']:.3f} (log10), or {fit['border_in_units']:.4g} {fit['unit']}"
    items = {"Border": border}
    for position, (weight, mean, sd) in enumerate(zip(fit["weights"], fit["means"], fit["sds"], strict=True)):
        side = "expressed" if position >= fit["first_expressed"] else "unexpressed"
        items[f"Component {position + 1}"] = f"{side}: weight {weight:.3f}, mean {mean:.3f}, SD {sd:.3f}"
    items["Largest CDF gap"] = f"{test['largest_cdf_gap']:.3f}"
    if (p := test["p_value"]) is not None:
        written = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
        items["Chi-square test"] = (
            f"{test['chi_square']:.1f} on {test['degrees_of_freedom']} degrees of freedom, {written}"
        )
        items["What it means"] = (
            "The test rejects the mixture as an exact description, as it does for most large data sets. "
            f"The gap tells how far off it is: by {test['largest_cdf_gap']:.1%} of the values at most."
            if p < 0.05
            else "The test finds no departure from the mixture."
        )
    return Facts("Fit of the mixture", items)


def _candidates(fit: dict[str, Any]) -> Table:
    candidates = fit["candidates"]
    aic, bic = (min(candidates, key=lambda each: each[name])["components"] for name in ("aic", "bic"))
    rows = [[each["components"], each["log_likelihood"], each["aic"], each["bic"]] for each in candidates]
    note = f"Lower is better: AIC prefers {aic} and BIC {bic}. The analysis uses {fit['components']}."
    columns = ["Components", "Log-likelihood", "AIC", "BIC"]
    return Table("components", "Number of components", columns, rows, note, number_formats={"": ",.1f"})


def _left_out(result: dict[str, Any]) -> list[Table]:
    rows = [[each["sample"], each["patient"], each["reason"]] for each in result["left_out"]]
    return [Table("left-out", "Samples left out", ["Sample", "Patient", "Reason"], rows, wide=True)] if rows else []


def _downloads(result: dict[str, Any], names: list[str], subgroups: list[str]) -> list[Table]:
    def differences() -> Iterator[list[Any]]:
        for gene in [*result["genes"], *result["other_genes"]]:
            for pair, (first, second) in enumerate(result["pairs"]):
                yield [
                    *(gene["symbol"], gene["cd"], names[first], names[second], gene["means"][first]),
                    *(gene["means"][second], *(gene[key][pair] for key in ("p_deg", "cohens_d", "selected"))),
                    gene["frequency"],
                ]

    def samples() -> Iterator[list[Any]]:
        for each in result["samples"]:
            subgroup = None if each["cluster"] is None else subgroups[each["cluster"]]
            yield [each["sample"], each["patient"], names[each["group"]], subgroup]

    def crossed() -> Iterator[list[Any]]:
        for table in result["cross_tables"]:
            for row in _cross_table(0, table, subgroups).all_rows():
                yield [table["annotation"], table["cramers_v"], *row]

    of_genes = ["Gene", "CD name", "First group", "Second group", "First mean", "Second mean", "p_deg", "Cohen's d"]
    tables = [
        Table("differences", "All differences", [*of_genes, "Selected", "Selection frequency"], differences),
        Table("samples", "Samples", ["Sample", "Patient", "Group", "Subgroup"], samples),
        Table("cross-tables", "All cross tables", ["Annotation", "Cramér's V", "Class", *subgroups], crossed),
    ]
    notes = ["Every gene in every pair of groups.", "Each sample's group.", "The subgroups against every annotation."]
    for table, note in zip(tables, notes, strict=True):
        table.note, table.download_only = note, True
    return tables if result["cross_tables"] else tables[:-1]
