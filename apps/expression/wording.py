"""An analysis in words."""

from collections.abc import Sequence

from apps.core.wording import joined
from apps.expression.results import BayesAbcResult, Difference, GeneResult
from cytocore.expression.design import FEWEST_IN_A_SUBGROUP

TWO_DECIMALS = {"": ".2f", "q": ".2g"}
SMALL_GROUPS = f"Groups of fewer than {FEWEST_IN_A_SUBGROUP} samples"
_NAMED_IN_A_HEADLINE = 5


def strongest(gene: GeneResult, pairs: Sequence[tuple[int, int]], names: Sequence[str]) -> Difference:
    pair = gene.strongest_pair
    p_deg, cohens_d = gene.p_deg[pair], gene.cohens_d[pair]
    higher, lower = pairs[pair]
    if p_deg is not None and p_deg < 0:
        higher, lower = lower, higher
    return Difference(
        symbol=gene.symbol,
        label=gene.label,
        frequency=gene.frequency,
        higher_in=names[higher],
        lower_in=names[lower],
        p_deg=None if p_deg is None else abs(p_deg),
        cohens_d=None if cohens_d is None else abs(cohens_d),
    )


def headline(result: BayesAbcResult) -> str:
    groups = [group for group in result.groups if group.size]
    known = [group.name for group in groups if group.known]
    found = len(groups) - len(known)
    if not result.mixture.holds:
        return _without_a_mixture(result, known)
    if found < 2:
        return _markers(result, _these([group.name for group in groups]))
    clustered = sum(cluster.size for cluster in result.clusters)
    beside = joined(known) if len(known) <= 2 else f"{len(known)} known groups"
    samples = f"Beside {beside}, the other {clustered:,} samples" if known else f"The {clustered:,} samples"
    if result.stability.verdict == "unstable":
        return (
            f"{samples} show no reliable subgroups: the {found} clusters found are unstable, "
            "so the genes that tell them apart may be chance findings."
        )
    return f"{samples} fall into {found} {result.stability.verdict} subgroups. {_markers(result, 'the groups')}"


def small_groups_warning(result: BayesAbcResult) -> list[str]:
    small = [group.name for group in result.groups if 0 < group.size < FEWEST_IN_A_SUBGROUP]
    large = [group for group in result.groups if group.size >= FEWEST_IN_A_SUBGROUP]
    part = "took no part in selecting genes" if len(large) > 1 else "may be outliers"
    return [f"{SMALL_GROUPS} {part}: {joined(small)}."] if small else []


def _markers(result: BayesAbcResult, groups: str) -> str:
    """A selected gene is named only if its test, where it has one, bears it out."""
    genes = [gene for gene in result.genes if not gene.fails_its_tests]
    if not result.genes:
        return f"No gene sets {groups} apart."
    if not genes:
        return f"No gene that was selected sets {groups} apart beyond chance."
    tell = "tells" if len(genes) == 1 else "tell"
    return f"{len(genes)} of {len(result.all_genes)} genes {tell} {groups} apart best: {_labels(genes)}."


def _without_a_mixture(result: BayesAbcResult, known: list[str]) -> str:
    sentence = "These values do not part into expressed and unexpressed, so no gene is selected"
    if len(known) < 2:
        return f"{sentence} and no subgroup is to be trusted."
    genes = result.differing_genes
    differ = "differ" if len(genes) > 1 else "differs"
    listed = f": {_labels(genes)}" if genes else ""
    return (
        f"{sentence}. Tested one by one, {len(genes) or 'none'} of {len(result.all_genes)} genes {differ} "
        f"between {_these(known)} (q < 0.05){listed}."
    )


def _these(groups: Sequence[str]) -> str:
    return joined(groups) if len(groups) <= 3 else f"the {len(groups)} groups"


def _labels(genes: Sequence[GeneResult]) -> str:
    return joined([gene.label for gene in genes], _NAMED_IN_A_HEADLINE)
