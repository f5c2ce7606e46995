"""On which selected genes two analyses agree or conflict, such as a microarray's and an RNA-Seq's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Literal, TypeAlias, get_args

import numpy as np
from scipy.optimize import linear_sum_assignment

from cytocore.arrays import BoolArray, FloatArray
from cytocore.errors import InputError
from cytocore.names import fold

LEAST_CORRELATION = 0.3
_FEWEST_GENES = 10  # to pair groups by their profiles
Verdict: TypeAlias = Literal["agree", "conflict", "first only", "second only"]


@dataclass(frozen=True)
class Findings:
    """What an analysis found, without its samples."""

    genes: Sequence[str]
    groups: Sequence[str | None]  # None for a subgroup that nobody has named
    means: FloatArray  # groups × genes, of the posteriors
    selected: BoolArray  # pairs × genes, in the order of `combinations`

    def difference(self, gene: int | None, one: int, other: int) -> tuple[float, bool]:
        """p_deg, and whether it was selected."""
        if gene is None:
            return np.nan, False
        pair = list(combinations(range(len(self.groups)), 2)).index((min(one, other), max(one, other)))
        return float(2 * (self.means[one, gene] - self.means[other, gene])), bool(self.selected[pair, gene])


@dataclass(frozen=True)
class Pairing:
    first: int
    second: int
    by_name: bool
    correlation: float


@dataclass(frozen=True)
class Finding:
    gene: str
    groups: tuple[int, int]  # of the first analysis
    first: float  # p_deg; NaN where the gene was not measured
    second: float
    verdict: Verdict


def pair_groups(first: Findings, second: Findings) -> list[Pairing]:
    """Groups of one name are the same. "Subgroup 1" names nothing, so the rest are paired by their genes' profiles."""
    _, left, right = np.intersect1d(first.genes, second.genes, return_indices=True)
    if not len(left):
        raise InputError("The two analyses have no gene in common.")
    correlations = _profiles(first.means[:, left]) @ _profiles(second.means[:, right]).T
    names = {fold(name): position for position, name in enumerate(second.groups) if name}
    pairs = {one: names.pop(fold(name)) for one, name in enumerate(first.groups) if name and fold(name) in names}
    named = set(pairs)
    if len(left) >= _FEWEST_GENES:
        open_to = np.array([[not (one and other) for other in second.groups] for one in first.groups])
        open_to[list(pairs)] = open_to[:, list(pairs.values())] = False
        scores = np.where(open_to & (correlations >= LEAST_CORRELATION), correlations, 0)
        best = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
        pairs |= {int(one): int(other) for one, other in best if scores[one, other]}
    if len(pairs) < 2:
        raise InputError(
            "Fewer than two groups of the one analysis have a counterpart in the other, by name or by profile. "
            "Give the groups that correspond the same names, and compare again."
        )
    return [Pairing(one, other, one in named, float(correlations[one, other])) for one, other in sorted(pairs.items())]


def compare(first: Findings, second: Findings, pairings: Sequence[Pairing]) -> list[Finding]:
    """Each difference that either analysis selected between groups that both have, agreements first."""
    places = [{gene: position for position, gene in enumerate(each.genes)} for each in (first, second)]
    chosen = {gene for each in (first, second) for gene in compress(each.genes, each.selected.sum(axis=0))}
    findings = []
    for gene in sorted(chosen):
        for one, other in combinations(pairings, 2):
            here, in_first = first.difference(places[0].get(gene), one.first, other.first)
            there, in_second = second.difference(places[1].get(gene), one.second, other.second)
            if verdict := _verdict(here, there, in_first=in_first, in_second=in_second):
                findings.append(Finding(gene, (one.first, other.first), here, there, verdict))

    def rank(finding: Finding) -> tuple[int, float]:
        return get_args(Verdict).index(finding.verdict), -np.nansum(np.abs([finding.first, finding.second]))

    return sorted(findings, key=rank)


def _verdict(here: float, there: float, *, in_first: bool, in_second: bool) -> Verdict | None:
    if in_first and in_second:
        return "conflict" if here * there < 0 else "agree"
    if in_first:
        return "first only"
    if in_second:
        return "second only"
    return None


def _profiles(means: FloatArray) -> FloatArray:
    """How each group departs from the others, as unit vectors."""
    departures = np.nan_to_num(means - means.mean(axis=0))
    departures -= departures.mean(axis=1, keepdims=True)
    return departures / np.maximum(np.linalg.norm(departures, axis=1, keepdims=True), 1e-12)
