"""The page, the printable report and the downloads of a Bayesian and ABC analysis."""

from collections.abc import Iterator

from django.urls import reverse

from apps.analyses.analysis import analysis_url, params_of, summary_of
from apps.expression.params import BayesAbcParams
from apps.expression.reports.figures import Figures
from apps.expression.reports.genes import GeneNotes
from apps.expression.reports.methods import methods
from apps.expression.results import BayesAbcResult, CrossTable, GeneResult, MixtureFit
from apps.expression.wording import TWO_DECIMALS, strongest
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button, Facts, Figure, Report, Table
from apps.projects.models import Action

_MOST_PAIRS_SHOWN = 10
_CROSS_TABLES_SHOWN = 3
_TESTS_SHOWN = 20

Row = list[str | float | None]


def analysis_report(job: Job) -> Report:
    analysis = job.expression_analysis
    result = analysis.result
    names, subgroups = analysis.group_names(), analysis.subgroup_names()
    params = params_of(job, BayesAbcParams)
    shown = len(params.annotations) if params.annotations else _CROSS_TABLES_SHOWN
    crossed = result.cross_tables[:shown]
    figures = Figures(job, result, names, subgroups, [table.annotation for table in crossed])
    genes = result.genes if result.mixture.holds else result.differing_genes[:_TESTS_SHOWN]
    notes = GeneNotes(job.project_id, genes)

    blocks: list[Table | Figure | Facts] = [_strongest(result, genes, names, notes)] if genes else []
    if result.samples:
        blocks += [figures.heat_map(), *figures.by_group(genes)]
    if result.survival:
        blocks.append(figures.survival(result.survival))
    blocks += [*_by_pair(result, names, notes), *notes.evidence(), _groups(result, names, subgroups)]
    if result.stability.verdict:
        blocks.append(_stability(result))
    blocks += [_cross_table(number, table, subgroups) for number, table in enumerate(crossed, 1)]
    blocks += [figures.density(), figures.quantiles(), _fit(result.mixture), _candidates(result.mixture)]
    if result.rounds:
        blocks.append(figures.abc())
    if result.left_out:
        rows = [[each.sample, each.patient, each.reason] for each in result.left_out]
        blocks.append(Table("left-out", "Samples left out", ["Sample", "Patient", "Reason"], rows, wide=True))
    blocks += [*_downloads(result, names, subgroups), figures.posteriors(result.all_genes)]
    return Report(result.headline, list(blocks), result.warnings, _buttons(job), methods(result, params))


def _buttons(job: Job) -> list[Button]:
    cohort = summary_of(job).cohort_id

    def sequel(label: str, kind: str) -> Button:
        return Button(label, analysis_url(cohort, kind, analysis=job.pk), needs=Action.ANALYSE)

    naming = reverse("admin:expression_expressionanalysis_change", args=[job.pk])
    buttons = [Button("Name and save the subgroups", naming, primary=True, needs=Action.ANALYSE)]
    if job.expression_analysis.result.genes:
        buttons.append(sequel("Compare with another analysis", "compare_analyses"))
        buttons.append(sequel("Check a flow panel", "bridge_panel"))
    return buttons


def _strongest(result: BayesAbcResult, genes: list[GeneResult], names: list[str], notes: GeneNotes) -> Table:
    columns = ["Gene", "Higher in", "Than in", "p_deg", "Cohen's d", "Selection frequency"]
    rows: list[Row] = []
    for gene in genes:
        found = strongest(gene, result.pairs, names)
        rows.append([notes.link(gene), found.higher_in, found.lower_in, found.p_deg, found.cohens_d, gene.frequency])
    note = (
        "Each gene's largest difference. p_deg is twice the difference in the mean probability of being expressed, "
        "from 0 to 2. The frequency is the share of subsamples that select the gene again."
    )
    if result.has_tests:
        columns.append("q")
        rows = [[*row, gene.test(gene.strongest_pair)[1]] for row, gene in zip(rows, genes, strict=True)]
        note += " q is the false discovery rate of a test of the log values."
    title = "Selected genes" if result.mixture.holds else "The genes with the strongest tests"
    return Table("genes", title, columns, rows, note, wide=True, in_summary=True, number_formats=TWO_DECIMALS)


def _by_pair(result: BayesAbcResult, names: list[str], notes: GeneNotes) -> list[Table]:
    pairs = [pair for pair in range(len(result.pairs)) if any(gene.selected[pair] for gene in result.genes)]
    if len(result.pairs) < 2 or not pairs:
        return []
    columns = [" vs ".join(names[group] for group in result.pairs[pair]) for pair in pairs]
    rows = [
        [notes.link(gene), *(gene.p_deg[pair] if gene.selected[pair] else None for pair in pairs)]
        for gene in result.genes
    ]
    return [
        Table(
            "pairs",
            "p_deg between each pair of groups",
            ["Gene", *columns],
            rows,
            "Positive means higher in the first group. Differences that were not selected are left empty.",
            wide=True,
            download_only=len(pairs) > _MOST_PAIRS_SHOWN,
            number_formats=TWO_DECIMALS,
        )
    ]


def _groups(result: BayesAbcResult, names: list[str], subgroups: list[str]) -> Table:
    rows: list[Row] = [
        [name, "known", group.size, None] for name, group in zip(names, result.groups, strict=True) if group.known
    ]
    rows += [
        [name, "found", cluster.size, cluster.jaccard if len(subgroups) > 1 else None]
        for name, cluster in zip(subgroups, result.clusters, strict=True)
    ]
    note = "Stability is the mean Jaccard overlap with a subsample's most similar cluster; 1 is perfect."
    columns = ["Group", "Origin", "Samples", "Stability"]
    return Table("groups", "Groups", columns, rows, note, in_summary=True, number_formats=TWO_DECIMALS)


def _stability(result: BayesAbcResult) -> Facts:
    stability = result.stability
    low, high = stability.rand_index_range
    items = {
        "Verdict": stability.verdict,
        "Adjusted Rand index": f"{stability.rand_index:.2f}; 90% of subsamples give {low:.2f} to {high:.2f}",
        "Variance explained": f"{stability.explained:.1%}",
        "By chance, up to": f"{stability.explained_by_chance:.1%}",
    }
    return Facts("Stability of the subgroups", items)


def _cross_table(number: int, table: CrossTable, subgroups: list[str]) -> Table:
    note = "" if table.cramers_v is None else f"Association, from 0 to 1 (Cramér's V): {table.cramers_v:.2f}."
    title = f"Subgroups against {table.annotation}"
    columns = [table.annotation, *subgroups]
    return Table(f"cross-table-{number}", title, columns, _counts(table), note, wide=True, in_summary=number == 1)


def _counts(table: CrossTable) -> list[Row]:
    return [[name, *(own[place] for own in table.counts)] for place, name in enumerate(table.classes)]


def _fit(fit: MixtureFit) -> Facts:
    test = fit.goodness_of_fit
    items = {"Border": "none: one component prevails throughout"}
    if fit.border is not None:
        items["Border"] = f"{fit.border:.3f} (log10), or {fit.border_in_units:.4g} {fit.unit}"
    for position, (weight, mean, sd) in enumerate(zip(fit.weights, fit.means, fit.sds, strict=True)):
        side = "expressed" if position >= fit.first_expressed else "unexpressed"
        items[f"Component {position + 1}"] = f"{side}: weight {weight:.3f}, mean {mean:.3f}, SD {sd:.3f}"
    items["Largest CDF gap"] = f"{test.largest_cdf_gap:.3f}"
    if test.p_value is not None and test.chi_square is not None:
        p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        items["Chi-square test"] = f"{test.chi_square:.1f} on {test.degrees_of_freedom} degrees of freedom, {p_value}"
        items["What it means"] = "The test finds no departure from the mixture."
        if test.p_value < 0.05:
            items["What it means"] = (
                "The test rejects the mixture as an exact description, as it does for most large data sets. "
                f"The gap tells how far off it is: by {test.largest_cdf_gap:.1%} of the values at most."
            )
    return Facts("Fit of the mixture", items)


def _candidates(fit: MixtureFit) -> Table:
    by_aic = min(fit.candidates, key=lambda each: each.aic)
    by_bic = min(fit.candidates, key=lambda each: each.bic)
    rows = [[each.components, each.log_likelihood, each.aic, each.bic] for each in fit.candidates]
    note = (
        f"Lower is better: AIC prefers {by_aic.components} and BIC {by_bic.components}. "
        f"The analysis uses {fit.components}."
    )
    columns = ["Components", "Log-likelihood", "AIC", "BIC"]
    return Table("components", "Number of components", columns, rows, note, number_formats={"": ",.1f"})


def _downloads(result: BayesAbcResult, names: list[str], subgroups: list[str]) -> Iterator[Table]:
    def differences() -> Iterator[Row]:
        for gene in result.all_genes:
            for pair, (first, second) in enumerate(result.pairs):
                groups: Row = [names[first], names[second], gene.means[first], gene.means[second]]
                selection: Row = [gene.p_deg[pair], gene.cohens_d[pair], gene.selected[pair], gene.frequency]
                yield [gene.symbol, gene.cd, *groups, *selection, *gene.test(pair)]

    def samples() -> Iterator[Row]:
        for each in result.samples:
            yield [
                each.sample,
                each.patient,
                names[each.group],
                None if each.cluster is None else subgroups[each.cluster],
            ]

    def crossed() -> Iterator[Row]:
        for table in result.cross_tables:
            yield from ([table.annotation, table.cramers_v, *row] for row in _counts(table))

    columns = ["Gene", "CD name", "First group", "Second group", "First mean", "Second mean", "p_deg", "Cohen's d"]
    columns += ["Selected", "Selection frequency", "p", "q"]
    note = "Every gene in every pair of groups."
    yield Table("differences", "All differences", columns, differences, note, download_only=True)
    columns = ["Sample", "Patient", "Group", "Subgroup"]
    yield Table("samples", "Samples", columns, samples, "Each sample's group.", download_only=True)
    if result.cross_tables:
        columns = ["Annotation", "Cramér's V", "Class", *subgroups]
        note = "The subgroups against every annotation."
        yield Table("cross-tables", "All cross tables", columns, crossed, note, download_only=True)
