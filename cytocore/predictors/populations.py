"""Sparse logistic regression on each sample's share of events in populations found in the training samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.stats import kruskal

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import EventCohort, FeatureTable, Measurements
from cytocore.populations.atlas import Atlas
from cytocore.populations.microclusters import CondensedCohort, condense_cohort
from cytocore.populations.phenotypes import phenotypes
from cytocore.populations.population import Population
from cytocore.populations.portraits import portray
from cytocore.predictors.base import Predictor
from cytocore.predictors.lasso import sparse_model
from cytocore.predictors.linear import LinearModel
from cytocore.predictors.model import Contributions, Labels, Model, Path, Weights, require
from cytocore.predictors.settings import PopulationSettings
from cytocore.progress import Progress, unreported
from cytocore.selection import take_columns
from cytocore.solver.risk_sets import BaselineHazard
from cytocore.targets import Survival

MICROCLUSTERS = 1024
SHARE_FLOOR = 0.005  # below it, a difference in shares is mostly counting noise
MOST_SHOWN = 6
NEARLY_ALL = 0.9
LEAST_IMPORTANCE = 0.1  # of the first population's
LEAST_DIFFERENCE = 1e-4  # between the classes' quartiles of a share; reports show no less
SIGNIFICANCE = 0.05


def learn_atlases(
    cohort: CondensedCohort, y: Labels, clusters: int, seed: int, *, favour_rare: bool = False
) -> list[Atlas]:
    """One for each tube. Classes weigh alike, and so do the samples of a time to an event."""
    classes = np.zeros(len(y), dtype=int) if isinstance(y, Survival) else y
    return [Atlas.learn(tube, classes, clusters, seed, favour_rare=favour_rare) for tube in cohort.tubes.values()]


def share_table(atlases: Sequence[Atlas], cohort: CondensedCohort) -> FeatureTable:
    shares = np.hstack([atlas.shares(cohort.tubes[atlas.tube]) for atlas in atlases])
    return log_shares(FeatureTable([str(column) for column in range(shares.shape[1])], shares))


def log_shares(shares: FeatureTable) -> FeatureTable:
    """On a log scale, a rare population can weigh as much as a common one."""
    return FeatureTable(shares.names, np.log(shares.values + SHARE_FLOOR))


def differs(shares: FloatArray, y: IntArray) -> bool:
    """A model can lean on a population that only a few samples have. That is no trait of a class."""
    by_class = [shares[y == label] for label in np.unique(y)]
    quartiles = np.array([np.quantile(own, [0.25, 0.5, 0.75]) for own in by_class])
    return bool(np.ptp(quartiles, axis=0).max() >= LEAST_DIFFERENCE and kruskal(*by_class).pvalue < SIGNIFICANCE)


def _importance(terms: FloatArray, y: IntArray) -> FloatArray:
    """How far each population's term of the score parts the classes."""
    means = np.array([terms[y == label].mean(axis=0) for label in range(y.max() + 1)])
    if len(means) == 2:
        return means[1] - means[0]
    # Each class's mean term in its own score, less the mean over the classes.
    return np.trace(means - means.mean(axis=0), axis1=0, axis2=2)


@dataclass(frozen=True)
class PopulationModel(Model[CondensedCohort]):
    atlases: list[Atlas]
    linear: LinearModel  # one feature for each population of each atlas, in their order
    portraits: list[Population] = field(default_factory=list)

    def __post_init__(self) -> None:
        populations = sum(len(atlas.members) for atlas in self.atlases)
        require(populations == len(self.linear.features), "each population needs one coefficient")
        classes = max(self.linear.intercept.size, 2)
        for portrait in self.portraits:
            require(f"{portrait.name}:share" in self.linear.inputs(), "it shows a population that it does not use")
            require(0 <= portrait.enriched_in < classes == len(portrait.class_shares), "a population's classes differ")

    @classmethod
    def named(cls, atlases: list[Atlas], linear: LinearModel) -> "PopulationModel":
        """Name a model of `share_table`. Among populations of one phenotype, all but the weightiest get a number."""
        names = [f"{atlas.tube}:{phenotype}" for atlas in atlases for phenotype in phenotypes(atlas)]
        seen: Counter[str] = Counter()
        for column in np.argsort(-linear.weights().magnitudes, kind="stable"):
            name = names[column]
            seen[name] += 1
            names[column] = f"{name}:share" if seen[name] == 1 else f"{name} ({seen[name]}):share"
        path = replace(linear.regularisation, names=names) if linear.regularisation else None
        return cls(atlases, replace(linear, features=names, regularisation=path))

    def portrayed(self, cohort: EventCohort, condensed: CondensedCohort, y: IntArray) -> "PopulationModel":
        """With portraits of the populations that do most to part the classes, none of them within another."""
        table = self._shares(condensed)
        importance = _importance(self.linear.terms(log_shares(table)), y)
        places = [(atlas, index) for atlas in self.atlases for index in range(len(atlas.members))]
        used = np.flatnonzero(self.weights().magnitudes)
        shown = {atlas.tube: np.zeros(atlas.members.shape[1]) for atlas in self.atlases}
        portraits: list[Population] = []
        # A population that holds nearly every event tells only by what it leaves out, so it comes last.
        is_nearly_all = np.median(take_columns(table, self.linear.inputs()).values, axis=0) > NEARLY_ALL
        for rank in np.lexsort((-importance, is_nearly_all)):
            if len(portraits) == MOST_SHOWN or importance[rank] < LEAST_IMPORTANCE * importance.max():
                continue
            (atlas, index), name = places[used[rank]], self.linear.features[used[rank]]
            shares = take_columns(table, [name]).values[:, 0]
            if not shown[atlas.tube] @ atlas.members[index] and differs(shares, y):
                shown[atlas.tube] += atlas.members[index]
                phenotype = name.removeprefix(f"{atlas.tube}:").removesuffix(":share")
                portraits.append(portray(atlas, index, phenotype, shares, cohort, y))
        return replace(self, portraits=portraits)

    def inputs(self) -> list[str]:
        return [channel.name for atlas, _ in self._used_atlases() for channel in atlas.channels]

    def scores(self, data: CondensedCohort) -> FloatArray:
        return self.linear.scores(log_shares(self._shares(data)))

    def contributions(self, data: CondensedCohort) -> Contributions:
        return self.linear.contributions(log_shares(self._shares(data)))

    def weights(self) -> Weights:
        return self.linear.weights()

    def path(self) -> Path | None:
        return self.linear.path()

    def baseline_hazard(self) -> BaselineHazard | None:
        return self.linear.baseline

    def populations(self) -> list[Population]:
        return self.portraits

    def shares(self, data: CondensedCohort) -> FloatArray:
        return take_columns(self._shares(data), [f"{population.name}:share" for population in self.portraits]).values

    def population_table(self, data: CondensedCohort) -> FeatureTable:
        return log_shares(self._shares(data))

    def _used_atlases(self) -> list[tuple[Atlas, list[str]]]:
        """The atlases on which scores depend, each with its features."""
        magnitudes, edges = self.weights().magnitudes, np.cumsum([0, *(len(atlas.members) for atlas in self.atlases)])
        spans = map(slice, edges[:-1], edges[1:])
        return [
            (atlas, self.linear.features[span])
            for atlas, span in zip(self.atlases, spans, strict=True)
            if magnitudes[span].any()
        ]

    def _shares(self, data: CondensedCohort) -> FeatureTable:
        used = self._used_atlases()
        shares = [np.empty((data.size, 0)), *(atlas.shares(data.tubes[atlas.tube]) for atlas, _ in used)]
        return FeatureTable([name for _, names in used for name in names], np.hstack(shares))


class PopulationLasso(PopulationSettings, Predictor[CondensedCohort, Labels, PopulationModel]):
    """The lasso on each sample's log shares of cell populations.

    The populations are clusters of each tube's training events, and their mergers. It needs an `EventCohort`, and
    learns classes or a time with an event.

    Examples
    --------
    >>> from cytocore import simulate_cohort
    >>> cohort, is_case = simulate_cohort(patients=30, events=200)
    >>> model = PopulationLasso(clusters=20, inner_folds=3).fit(cohort, is_case)
    >>> model.score(cohort, is_case) > 0.9
    True
    """

    name = "populations"
    model_type = PopulationModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> CondensedCohort:
        return condense_cohort(self.events_of(data), MICROCLUSTERS, progress)

    def learn(
        self, data: CondensedCohort, y: Labels, groups: IntArray, progress: Progress = unreported
    ) -> PopulationModel:
        atlases = learn_atlases(data, y, self.clusters, self.seed)
        linear = sparse_model(share_table(atlases, data), y, groups, self)
        return PopulationModel.named(atlases, linear)

    def illustrate(
        self, model: PopulationModel, data: Measurements, described: CondensedCohort, y: IntArray
    ) -> PopulationModel:
        return model.portrayed(self.events_of(data), described, y)
