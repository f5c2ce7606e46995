"""The combined Bayesian and ABC analysis of Thrun et al. (Bioengineering 2022), from a matrix to its few markers."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.comparison.design import design_groups
from cytocore.comparison.features import Features
from cytocore.comparison.groups import moderated_tests, q_values
from cytocore.errors import InputError
from cytocore.expression.design import (
    FEWEST_GENES,
    FEWEST_IN_A_SUBGROUP,
    MOST_RESAMPLED,
    SUBSAMPLE_SHARE,
    check_design,
)
from cytocore.expression.differences import Differences, Selection, differences, select
from cytocore.expression.goodness import Goodness, goodness_of_fit
from cytocore.expression.matrix import ExpressionMatrix
from cytocore.expression.mixture import Mixture, fit_mixtures
from cytocore.expression.posteriors import BayesRule, bayes_rule
from cytocore.expression.scales import is_centred
from cytocore.expression.stability import Stability, stability
from cytocore.expression.ward import clusters_at_largest_jump, cut, ward_tree
from cytocore.progress import Progress, portion, unreported

if TYPE_CHECKING:
    import pandas as pd

MOST_COMPONENTS = 6


@dataclass(frozen=True)
class Settings:
    components: int | Literal["aic", "bic"] = 2
    clusters: int | None = None  # None cuts the tree at its largest jump
    rounds: int = 3
    keep_b: bool = False
    resamples: int = 50
    seed: int = 0


@dataclass(frozen=True)
class Subgroups:
    rows: IntArray  # the samples that were clustered
    tree: FloatArray
    labels: IntArray
    stability: Stability

    @property
    def names(self) -> list[str]:
        count = self.labels.max() + 1
        return [f"Subgroup {number + 1}" for number in range(count)] if count > 1 else ["Others"]


@dataclass(frozen=True)
class Analysis:
    matrix: ExpressionMatrix
    settings: Settings
    mixtures: list[Mixture]  # of 1, 2 ... components
    rule: BayesRule
    holds: bool  # whether the mixture tells expressed from unexpressed. If not, no gene is selected
    goodness: Goodness
    posteriors: FloatArray
    subgroups: Subgroups
    known_groups: list[str]
    groups: IntArray  # of each sample: the known groups in their order, then the subgroups
    differences: Differences
    selection: Selection
    frequencies: FloatArray  # the share of the subsamples that select each gene
    p_values: FloatArray  # pairs × genes, of the log values; NaN unless both groups are known
    q_values: FloatArray

    def to_frame(self) -> "pd.DataFrame":
        """A row for each pair of groups and each gene."""
        import pandas as pd

        names, found = [*self.known_groups, *self.subgroups.names], self.differences
        pairs = [
            {
                "gene": self.matrix.genes,
                "first": names[first],
                "second": names[second],
                "p_deg": found.p_deg[pair],
                "cohens_d": found.cohens_d[pair],
                "p_value": self.p_values[pair],
                "q_value": self.q_values[pair],
                "selected": self.selection.selected[pair],
                "frequency": self.frequencies,
            }
            for pair, (first, second) in enumerate(found.pairs)
        ]
        return pd.concat(map(pd.DataFrame, pairs), ignore_index=True)


def analyse(
    matrix: ExpressionMatrix,
    settings: Settings | None = None,
    *,
    known: Sequence[str | None] | None = None,
    patients: Sequence[Hashable] | None = None,
    progress: Progress = unreported,
) -> Analysis:
    """Find subgroups of samples, and the few genes that tell the groups apart.

    Parameters
    ----------
    matrix : ExpressionMatrix
        log10 values, samples × genes.
    settings : Settings, optional
    known : one name or None for each sample, optional
        A sample's fixed group, or None where Ward is to find one. When every sample has a known group, those groups
        are compared, and Ward's subgroups stand beside them.
    patients : one id for each sample, optional
        A patient's samples are resampled together, and count once in a test.

    Examples
    --------
    >>> from cytocore.expression.simulation import simulate_expression
    >>> frame = analyse(simulate_expression(40).matrix, Settings(resamples=10)).to_frame()
    >>> frame[frame.selected].gene.nunique()
    12
    """
    settings = settings or Settings()
    known = known or [None] * len(matrix.samples)
    check_design(known, settings.clusters)
    if len(matrix.genes) < FEWEST_GENES:
        raise InputError(f"The analysis needs at least {FEWEST_GENES} genes, and the data hold {len(matrix.genes)}.")

    detected = matrix.log10[np.isfinite(matrix.log10)]
    mixtures = fit_mixtures(detected, range(1, MOST_COMPONENTS + 1))
    _refuse_a_spike(mixtures[1], detected)
    rule = bayes_rule(_choose(mixtures, settings.components), mixtures[1])
    holds = not np.isnan(rule.border) and not is_centred(matrix.log10)
    posteriors = rule.posteriors(matrix.log10)
    progress(0.1)

    known_groups = sorted({name for name in known if name is not None})
    fixed = np.array([-1 if name is None else known_groups.index(name) for name in known])
    is_free = fixed < 0
    clustered = is_free if is_free.any() else np.ones(len(fixed), bool)
    points = _with_gene_means(posteriors)
    tree = ward_tree(points[clustered], portion(progress, 0.1, 0.4))
    clusters = settings.clusters or clusters_at_largest_jump(tree)
    labels = np.full(len(fixed), -1)
    labels[clustered] = cut(tree, clusters)

    def compare(rows: IntArray, found: IntArray) -> tuple[IntArray, Differences, Selection]:
        groups = np.where(fixed[rows] < 0, len(known_groups) + found, fixed[rows])
        result = differences(posteriors[rows], groups)
        sizes = np.bincount(groups) * len(fixed) / len(rows)  # as they would be among all samples
        sizes[: len(known_groups)] = np.bincount(fixed[fixed >= 0])
        eligible = _between_real_groups(result.pairs, sizes)
        p_deg = np.where(eligible[:, None] & holds, result.p_deg, np.nan)
        return groups, result, select(p_deg, settings.rounds, keep_b=settings.keep_b)

    random = np.random.default_rng(settings.seed)
    units = np.unique(np.arange(len(fixed)) if patients is None else np.array(patients), return_inverse=True)[1]
    subsamples, chosen = [], []
    with threadpool_limits(1, "blas"):  # these products are small, and threads that wait for a busy core cost far more
        for done in range(settings.resamples):
            progress(0.4 + 0.55 * done / settings.resamples)
            rows = _subsample(units, fixed, random)
            again = clustered[rows]
            found = np.full(len(rows), -1)
            found[again] = cut(ward_tree(points[rows[again]]), min(clusters, again.sum()))
            subsamples.append((labels[rows[again]], found[again]))
            chosen.append(compare(rows, found)[2].selected.any(axis=0))
        steadiness = stability(points[clustered], labels[clustered], subsamples, random)

    groups, between, selection = compare(np.arange(len(fixed)), labels)
    p_values = _test_known_groups(matrix, fixed, units, between.pairs)
    return Analysis(
        matrix=matrix,
        settings=settings,
        mixtures=mixtures,
        rule=rule,
        holds=holds,
        goodness=goodness_of_fit(rule.mixture, detected),
        posteriors=posteriors,
        subgroups=Subgroups(np.flatnonzero(clustered), tree, labels[clustered], steadiness),
        known_groups=known_groups,
        groups=groups,
        differences=between,
        selection=selection,
        frequencies=np.mean(chosen, axis=0),
        p_values=p_values,
        q_values=q_values(p_values),
    )


def _test_known_groups(
    matrix: ExpressionMatrix, fixed: IntArray, patients: IntArray, pairs: list[tuple[int, int]]
) -> FloatArray:
    """Subgroups differ in the genes by which they were found, so a test of those would be circular."""
    features = Features(matrix.genes, matrix.with_floor())
    p_values = np.full((len(pairs), len(matrix.genes)), np.nan)
    for pair, (first, second) in enumerate(pairs):
        if second <= fixed.max():
            sides = [group == first if group in (first, second) else None for group in fixed.tolist()]
            with suppress(InputError):  # a group of one patient
                p_values[pair] = moderated_tests(features, design_groups(sides, patients.tolist())).p_values
    return p_values


def _refuse_a_spike(mixture: Mixture, values: FloatArray) -> None:
    """A component that sits on one value would put the border right beside it."""
    narrowest = mixture.sds.argmin()
    if mixture.sds[narrowest] < 1e-3 * values.std():
        raise InputError(
            f"{100 * mixture.weights[narrowest]:.2g}% of the detected values equal {mixture.means[narrowest]:z.2f} in "
            "log10, and the mixture only sets them apart from the rest. They were probably rounded, cut off or filled "
            "in. Import the values as they were before."
        )


def _choose(mixtures: list[Mixture], components: int | str) -> Mixture:
    if isinstance(components, str):
        return min(mixtures[1:], key=lambda mixture: getattr(mixture, components))
    if not 2 <= components <= len(mixtures):
        raise InputError(f"A border needs 2 to {len(mixtures)} components.", field="components")
    return mixtures[components - 1]


def _between_real_groups(pairs: list[tuple[int, int]], sizes: FloatArray) -> BoolArray:
    """One or two samples differ from any group in many genes by chance, and would crowd out the real differences."""
    eligible = np.array([min(sizes[list(pair)]) >= FEWEST_IN_A_SUBGROUP for pair in pairs], bool)
    return eligible if eligible.any() else np.ones(len(pairs), bool)


def _with_gene_means(posteriors: FloatArray) -> FloatArray:
    """A missing value takes its gene's mean, which pulls the sample towards no subgroup."""
    missing = np.isnan(posteriors)
    means = np.nansum(posteriors, axis=0) / np.maximum((~missing).sum(axis=0), 1)
    return np.where(missing, means, posteriors)


def _subsample(units: IntArray, strata: IntArray, random: np.random.Generator) -> IntArray:
    """The samples of most of each stratum's patients. Two samples of one patient would vouch for each other."""
    share = min(SUBSAMPLE_SHARE, MOST_RESAMPLED / (units.max() + 1))
    drawn = np.zeros(len(units), dtype=bool)
    for stratum in np.unique(strata):
        members = strata == stratum
        patients = random.permutation(np.unique(units[members]))
        drawn |= members & np.isin(units, patients[: max(round(share * len(patients)), 2)])
    return np.flatnonzero(drawn)
