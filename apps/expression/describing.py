"""Turns an analysis into its job's result."""

import math
from collections.abc import Sequence

import numpy as np

from apps.analyses.comparisons.results import LeftOut
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.analyses.targets import FollowUp
from apps.catalog.models import Gene
from apps.core.wording import joined
from apps.expression import results, wording
from apps.expression.datasets import CohortMatrix
from apps.expression.params import BayesAbcParams
from apps.expression.relations import relate
from cytocore.arrays import FloatArray
from cytocore.expression.analysis import Analysis
from cytocore.expression.genes import display_name
from cytocore.expression.scales import CENTRED, Conversion, is_centred
from cytocore.expression.ward import leaves_and_heights

_FEW_GENES = 50
_FEW_SAMPLES = 5


def describe(
    frozen: SnapshotContent,
    params: BayesAbcParams,
    follow_up: FollowUp | None,
    dataset: CohortMatrix,
    members: Sequence[Member],
    analysis: Analysis,
) -> results.BayesAbcResult:
    subgroups, genes = analysis.subgroups, _genes(analysis)
    names = [*analysis.known_groups, *subgroups.names]
    clusters = zip(subgroups.names, np.bincount(subgroups.labels).tolist(), subgroups.stability.jaccard, strict=True)
    result = results.BayesAbcResult(
        headline="",
        warnings=[],
        dataset=dataset.name,
        preparation=dataset.matrix.preparation,
        mixture=_mixture(analysis, dataset.stored.index.conversion),
        clusters=[results.Cluster(name, size, _number(overlap)) for name, size, overlap in clusters],
        stability=_stability(analysis),
        groups=[
            results.Group(names[number], size, known=number < len(analysis.known_groups))
            for number, size in enumerate(np.bincount(analysis.groups).tolist())
        ],
        pairs=analysis.differences.pairs,
        rounds=[
            results.AbcRound(
                count=done.count,
                a=len(done.abc.a),
                b=len(done.abc.b),
                kept=done.kept,
                threshold=done.threshold,
                curve=done.abc.curve[:: len(done.abc.curve) // 100].round(4).tolist(),
            )
            for done in analysis.selection.rounds
        ],
        genes=[gene for gene in genes if any(gene.selected)],
        other_genes=[gene for gene in genes if not any(gene.selected)],
        absent_genes=[] if params.cd_genes else sorted(set(params.genes or []) - set(analysis.matrix.genes)),
        cross_tables=[],
        samples=_samples(members, analysis),
        left_out=_left_out(frozen, params.groups, dataset, members),
    )
    relate(result, frozen, params, follow_up)
    result.headline = wording.headline(result)
    result.warnings = [*_doubts_of_the_mixture(result, analysis), *_doubts_of_the_groups(result, params)]
    return result


def _mixture(analysis: Analysis, conversion: Conversion) -> results.MixtureFit:
    mixture, border = analysis.rule.mixture, analysis.rule.border
    fit = analysis.goodness
    log10 = analysis.matrix.log10
    counts, edges = np.histogram(log10[np.isfinite(log10)], 80 if mixture.count > 5000 else 30)
    return results.MixtureFit(
        holds=analysis.holds,
        border=_number(border),
        border_in_units=_number(conversion.from_log10(border)),
        unit=conversion.unit,
        axis=conversion.axis,
        components=len(mixture.means),
        first_expressed=analysis.rule.first_expressed,
        weights=mixture.weights.tolist(),
        means=mixture.means.tolist(),
        sds=mixture.sds.tolist(),
        log_likelihood=mixture.log_likelihood,
        count=mixture.count,
        undetected=int(np.isneginf(log10).sum()),
        missing=int(np.isnan(log10).sum()),
        candidates=[
            results.Candidate(len(each.means), each.log_likelihood, each.aic, each.bic) for each in analysis.mixtures
        ],
        goodness_of_fit=results.GoodnessOfFit(
            _number(fit.chi_square),
            fit.degrees_of_freedom,
            _number(fit.p_value),
            fit.largest_cdf_gap,
            fit.expected_quantiles.round(4).tolist(),
            fit.observed_quantiles.round(4).tolist(),
        ),
        histogram=results.Histogram(edges.tolist(), counts.tolist()),
    )


def _stability(analysis: Analysis) -> results.Stability:
    stability = analysis.subgroups.stability
    low, high = np.quantile(stability.rand_indices, [0.05, 0.95]).tolist()
    return results.Stability(
        verdict=stability.verdict if analysis.subgroups.labels.any() else None,
        rand_index=float(stability.rand_indices.mean()),
        rand_index_range=(low, high),
        explained=stability.explained,
        explained_by_chance=stability.explained_by_chance,
        only_outliers=stability.only_outliers,
    )


def _genes(analysis: Analysis) -> list[results.GeneResult]:
    """The selected ones first, each kind by its largest difference. Without a mixture, by their tests."""
    symbols = analysis.matrix.genes
    found = analysis.differences
    selected = analysis.selection.selected
    cd_names = dict(Gene.objects.filter(symbol__in=symbols).values_list("symbol", "cd_names"))
    sizes = np.nan_to_num(np.abs(found.p_deg))
    largest = sizes.max(axis=0)
    largest_selected = np.where(selected, sizes, 0).max(axis=0)
    smallest_p = np.nan_to_num(analysis.p_values, nan=1).min(axis=0)
    order = np.lexsort([-largest, -largest_selected if analysis.holds else smallest_p])  # the last key counts first
    return [
        results.GeneResult(
            symbol=symbols[gene],
            cd=next(iter(cd_names.get(symbols[gene], [])), None),
            label=display_name(symbols[gene], cd_names.get(symbols[gene], [])),
            frequency=float(analysis.frequencies[gene]),
            means=_numbers(found.means[:, gene].round(4)),
            p_deg=_numbers(found.p_deg[:, gene].round(4)),
            cohens_d=_numbers(found.cohens_d[:, gene].round(4)),
            selected=selected[:, gene].tolist(),
            p_values=_numbers(analysis.p_values[:, gene]),
            q_values=_numbers(analysis.q_values[:, gene]),
        )
        for gene in order
    ]


def _samples(members: Sequence[Member], analysis: Analysis) -> list[results.GroupedSample]:
    """In the dendrogram's order, then those held fixed."""
    subgroups, groups = analysis.subgroups, analysis.groups.tolist()
    leaves, heights = leaves_and_heights(subgroups.tree)
    rows, clusters = subgroups.rows[leaves].tolist(), subgroups.labels[leaves].tolist()
    clustered = zip(rows, clusters, heights.round(4).tolist(), strict=True)
    fixed = sorted(set(range(len(members))) - set(rows), key=lambda row: (groups[row], row))
    return [
        results.GroupedSample(**members[row].ids, group=groups[row], cluster=cluster, height=height)
        for row, cluster, height in [*clustered, *((row, None, None) for row in fixed)]
    ]


def _left_out(
    frozen: SnapshotContent, label: str | None, dataset: CohortMatrix, members: Sequence[Member]
) -> list[LeftOut]:
    analysed = {member.sample_id for member in members}
    unlabelled = {member.sample_id for member in dataset.members if label and label not in member.annotations}
    return [
        LeftOut(**member.ids, reason=f"no {label}" if member.sample_id in unlabelled else "no expression values")
        for member in frozen.members
        if member.sample_id not in analysed
    ]


def _doubts_of_the_mixture(result: results.BayesAbcResult, analysis: Analysis) -> list[str]:
    warnings = []
    if result.mixture.border is None:
        warnings.append(
            "There is no border between unexpressed and expressed: one component prevails throughout, so the "
            'posteriors mean little. Check the scale, or use "Compare groups", which needs no border.'
        )
    if is_centred(analysis.matrix.log10):
        warnings.append(CENTRED)
    if len(result.all_genes) < _FEW_GENES:
        warnings.append(f"The mixture rests on only {len(result.all_genes)} genes, so its border is uncertain.")
    if missing := result.mixture.missing:
        warnings.append(
            f"Missing values ({missing:,}) stayed out of the mixture and the means; clustering used each gene's mean."
        )
    if result.absent_genes:
        warnings.append(f"The matrix lacks {len(result.absent_genes)} of the genes asked for.")
    return warnings


def _doubts_of_the_groups(result: results.BayesAbcResult, params: BayesAbcParams) -> list[str]:
    warnings = []
    stability = result.stability
    if stability.verdict not in ("stable", None) and not result.all_known:
        cause = f"Subsamples agree with the subgroups at an adjusted Rand index of {stability.rand_index:.2f}."
        if stability.only_outliers:
            cause = "The cut mostly splits off stray samples. Check them, or ask for another number of subgroups."
        elif stability.explained <= stability.explained_by_chance:
            cause += " Genes that vary independently of each other would give clusters about as distinct."
        warnings.append(f"{cause} Trust only genes with a high selection frequency.")
    if small := wording.small_groups_warning(result):
        warnings += small
    elif any(group.known and group.size < _FEW_SAMPLES for group in result.groups):
        warnings.append(
            f"With fewer than {_FEW_SAMPLES} samples in a group, genes differ by chance, and subsamples are too alike "
            "for the selection frequency to show it."
        )
    if params.clusters and result.all_known:
        warnings.append(
            f"Every sample has a known {params.groups}, so the subgroups took no part in selecting genes. "
            "To compare subgroups with some of its classes, hold only those fixed."
        )
    if failing := [gene.label for gene in result.genes if gene.fails_its_tests]:
        warnings.append(f"These were selected, but may differ by chance (q ≥ 0.05): {joined(failing, 10)}.")
    if result.mixture.holds and len(result.rounds) < params.rounds:
        done = f"{len(result.rounds)} of {params.rounds} rounds"
        warnings.append(f"ABC analysis stopped after {done}: too few differences were left, or all were equal.")
    if result.left_out:
        warnings.append(f"The analysis left out {len(result.left_out):,} of the samples, listed below.")
    return warnings


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _numbers(values: FloatArray) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
