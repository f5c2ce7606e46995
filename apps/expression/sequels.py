"""What follows from a finished analysis: where it agrees with another, and which of its genes a flow panel measures."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict

from apps.catalog.models import Marker
from apps.catalog.services import genes_of_markers
from apps.core.wording import joined
from apps.expression import results
from apps.expression.models import ExpressionAnalysis
from apps.expression.wording import strongest
from cytocore.expression.agreement import Findings, compare, pair_groups
from cytocore.panels.names import parse_channel


def agreement(first: ExpressionAnalysis, second: ExpressionAnalysis) -> results.AgreementResult:
    ours, theirs = _findings(first), _findings(second)
    pairings = pair_groups(ours, theirs)
    names, other_names = first.group_names(), second.group_names()
    selected = {gene.symbol: gene.label for gene in first.result.genes}
    other_selected = {gene.symbol: gene.label for gene in second.result.genes}
    labels = other_selected | selected
    differences = [
        results.SharedDifference(
            symbol=each.gene,
            label=labels[each.gene],
            groups=(names[each.groups[0]], names[each.groups[1]]),
            first=None if np.isnan(each.first) else round(each.first, 4),
            second=None if np.isnan(each.second) else round(each.second, 4),
            verdict=each.verdict,
        )
        for each in compare(ours, theirs, pairings)
    ]
    agree = list(dict.fromkeys(each.symbol for each in differences if each.verdict == "agree"))
    conflict = list(dict.fromkeys(each.symbol for each in differences if each.verdict == "conflict"))

    warnings = [*_doubts(first), *_doubts(second)]
    if {each.sample_id for each in first.result.samples} & {each.sample_id for each in second.result.samples}:
        warnings.append("The two analyses share samples, so their agreement is no independent confirmation.")
    if not all(pairing.by_name for pairing in pairings):
        warnings.append(
            "Unnamed subgroups were paired by their similarity, which favours agreement. Check the pairs below, "
            "or name the subgroups and compare again."
        )
    unpaired = [name for group, name in enumerate(names) if group not in {each.first for each in pairings}]
    unpaired += [name for group, name in enumerate(other_names) if group not in {each.second for each in pairings}]
    return results.AgreementResult(
        headline=_agreement_headline([labels[symbol] for symbol in agree], [labels[symbol] for symbol in conflict]),
        warnings=warnings,
        analyses=(str(first), str(second)),
        agree=agree,
        conflict=conflict,
        selected_for_other_groups=[
            each for each in selected if each in other_selected and each not in agree + conflict
        ],
        shared_genes=len(set(ours.genes) & set(theirs.genes)),
        groups=[
            results.PairedGroups(names[each.first], other_names[each.second], each.by_name, each.correlation)
            for each in pairings
        ],
        unpaired_groups=unpaired,
        differences=differences,
    )


def bridge(analysis: ExpressionAnalysis, panel: str, channels: Sequence[str]) -> results.BridgeResult:
    result, names = analysis.result, analysis.group_names()
    tubes: dict[str, list[str]] = {}  # of each marker; none where it was typed without one
    for channel in channels:
        tube, _, name = channel.rpartition(":")
        of_marker = tubes.setdefault(parse_channel(name).marker or name, [])
        if tube:
            of_marker.append(tube)
    links = genes_of_markers(list(tubes))
    symbols = [gene.symbol for gene in result.genes]
    # Of the markers for a gene that has no CD name of its own, any serves.
    antibodies = dict(Marker.objects.filter(genes__symbol__in=symbols).values_list("genes__symbol", "name"))
    measured, lacking = [], []
    for gene in result.genes:
        difference = asdict(strongest(gene, result.pairs, names))
        if markers := [marker for marker in tubes if gene.symbol in links[marker]]:
            places = sorted({tube for marker in markers for tube in tubes[marker]})
            measured.append(results.MeasuredGene(**difference, markers=markers, tubes=places))
        else:
            antibody = gene.cd or antibodies.get(gene.symbol, gene.symbol)
            lacking.append(results.LackingGene(**difference, antibody=antibody))
    headline = f'The panel "{panel}" measures {len(measured)} of the {len(symbols)} selected genes.'
    if missing := list(dict.fromkeys(gene.antibody for gene in lacking)):
        headline += f" It lacks antibodies against {joined(missing, most=6)}."
    return results.BridgeResult(
        headline=headline,
        warnings=_doubts(analysis),
        measured=measured,
        lacking=lacking,
        unlinked_markers=[marker for marker in tubes if not links[marker]],
    )


def _agreement_headline(agree: list[str], conflict: list[str]) -> str:
    if agree and conflict:
        return f"The two analyses agree on {joined(agree, 5)}, and conflict on {joined(conflict, 5)}."
    if agree:
        return f"The two analyses agree on {joined(agree, 5)}. They conflict on none."
    if conflict:
        return f"The two analyses conflict on {joined(conflict, 5)}."
    return "The two analyses select no gene for the same two groups."


def _doubts(analysis: ExpressionAnalysis) -> list[str]:
    result = analysis.result
    if not result.mixture.holds:
        return [f"The mixture of {analysis} does not hold, so it selected no gene."]
    if result.stability.verdict == "unstable" and not result.all_known:
        return [f"The subgroups of {analysis} are unstable, so its genes may be chance findings."]
    return []


def _findings(analysis: ExpressionAnalysis) -> Findings:
    genes = analysis.result.all_genes
    return Findings(
        [gene.symbol for gene in genes],
        analysis.given_names(),
        np.array([gene.means for gene in genes], float).T,
        np.array([gene.selected for gene in genes], bool).T,
    )
