"""How each gene's posteriors differ between each pair of groups, and which differences are the important few."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.expression.abc import AbcAnalysis, abc_analysis

FEWEST_TO_SPLIT = 5
SATURATED = 1.8  # of a possible 2


@dataclass(frozen=True)
class Differences:
    pairs: list[tuple[int, int]]
    means: FloatArray  # groups × genes; NaN where a group has no value
    p_deg: FloatArray  # pairs × genes: twice the first group's mean less the second's, from −2 to 2
    cohens_d: FloatArray  # pairs × genes, with the pooled SD; NaN where neither group varies


@dataclass(frozen=True)
class Round:
    count: int  # of the differences that entered
    abc: AbcAnalysis
    threshold: float  # the least difference kept
    kept: int


@dataclass(frozen=True)
class Selection:
    rounds: list[Round]  # fewer than asked for when too few differences were left, or all were equal
    survived: IntArray  # pairs × genes: how many rounds kept each

    @property
    def selected(self) -> BoolArray:
        return self.survived == max(len(self.rounds), 1)


def differences(posteriors: FloatArray, groups: IntArray) -> Differences:
    """`groups` numbers each sample's group from 0."""
    members = (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float64)
    missing = np.isnan(posteriors)
    known = np.where(missing, 0, posteriors)
    counts = members @ ~missing
    pairs = list(combinations(range(len(members)), 2))
    first, second = np.array(pairs, dtype=int).reshape(-1, 2).T
    with np.errstate(divide="ignore", invalid="ignore"):
        means = members @ known / counts
        scatter = members @ known**2 - counts * means**2
        pooled_sd = np.sqrt((scatter[first] + scatter[second]) / (counts[first] + counts[second] - 2))
        shift = means[first] - means[second]
        return Differences(pairs, means, 2 * shift, np.where(pooled_sd > 1e-6, shift / pooled_sd, np.nan))


def select(p_deg: FloatArray, rounds: int = 3, *, keep_b: bool = False) -> Selection:
    """ABC analysis of |p_deg|, again and again on set A. `keep_b` adds the last round's set B.

    Posteriors saturate, so perfect markers all differ by nearly 2, and noise alone would decide which of them a round
    drops. Such differences therefore count as tied, and every round keeps them.
    """
    sizes = np.abs(p_deg).ravel()
    left = np.flatnonzero(~np.isnan(sizes))
    tied = sizes >= SATURATED
    analyses: list[tuple[IntArray, AbcAnalysis]] = []
    while len(analyses) < rounds and len(left) >= FEWEST_TO_SPLIT:
        abc = abc_analysis(sizes[left])
        if not len(abc.a):
            break
        analyses.append((left, abc))
        left = np.union1d(left[abc.a], np.flatnonzero(tied))
    survived = np.zeros(len(sizes), dtype=int)
    done = []
    for number, (entered, abc) in enumerate(analyses, 1):
        sets = np.r_[abc.a, abc.b] if keep_b and number == len(analyses) else abc.a
        kept = np.union1d(entered[sets], np.flatnonzero(tied))
        survived[kept] = number
        done.append(Round(len(entered), abc, float(sizes[kept].min()), len(kept)))
    return Selection(done, survived.reshape(p_deg.shape))
