"""The default method: one additive model, blended from regularised models on several sets of features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from cytocore.arrays import FloatArray, IntArray
from cytocore.feature_names import DEVIATION, parse_feature
from cytocore.measurements import FeatureTable, Measurements
from cytocore.populations.microclusters import CondensedCohort, condense_cohort
from cytocore.populations.population import Population
from cytocore.predictors.base import Predictor
from cytocore.predictors.linear import LinearModel, standardised
from cytocore.predictors.model import Contributions, Labels, Model, Weights, require
from cytocore.predictors.populations import PopulationModel, learn_atlases, share_table
from cytocore.predictors.views import Form, View, blend_views
from cytocore.progress import Progress, portion, unreported
from cytocore.selection import take_columns
from cytocore.solver.risk_sets import BaselineHazard
from cytocore.statistics.tables import feature_table

# Coarser than in `populations`: the statistics show broad shifts, so the clusters need only find what is rare.
MICROCLUSTERS = 256
CLUSTERS = 48
LEVELS = (np.arange(12) + 0.5) / 12  # of the quantiles that ranks are read from


@dataclass(frozen=True)
class Description:
    table: FeatureTable
    condensed: CondensedCohort  # has no tubes if the data are a feature table
    sets: dict[str, IntArray]  # the table's `feature_sets`

    def take(self, rows: Iterable[int]) -> "Description":
        rows = list(rows)
        return Description(self.table.take(rows), self.condensed.take(rows), self.sets)


@dataclass(frozen=True)
class AutoModel(Model[Description]):
    """The sum of linear models: of the features' values, ranks and deviations, and of the populations' shares."""

    of_values: LinearModel
    of_ranks: LinearModel
    quantiles: FloatArray  # LEVELS × features
    of_shares: PopulationModel | None
    parts: dict[str, float]
    of_deviations: LinearModel | None = None

    def __post_init__(self) -> None:
        for model in filter(None, [self.of_ranks, self.of_deviations]):
            require(model.features == self.of_values.features, "its parts are of different features")
        require(self.quantiles.shape == (len(LEVELS), len(self.of_ranks.features)), "each feature needs its quantiles")

    def inputs(self) -> list[str]:
        models = filter(None, [self.of_values, self.of_ranks, self.of_deviations, self.of_shares])
        return list(dict.fromkeys(name for model in models for name in model.inputs()))

    def scores(self, data: Description) -> FloatArray:
        each = [model.scores(table) for model, table in self._linear_parts(data)]
        if self.of_shares:
            each.append(self.of_shares.scores(data.condensed))
        return np.sum(each, axis=0)

    def contributions(self, data: Description) -> Contributions:
        each = [model.contributions(table) for model, table in self._linear_parts(data)]
        if self.of_shares:
            each.append(self.of_shares.contributions(data.condensed))
        names, values = [name for one in each for name in one.names], np.hstack([one.values for one in each])
        return Contributions.by_channel(names, values, self.of_values.intercept)

    def weights(self) -> Weights:
        """A feature's coefficient is that of its value plus that of its rank, each per standard deviation."""
        names = list(self.of_values.features)
        values: list[FloatArray] = [self.of_values.coefficients + self.of_ranks.coefficients]
        if self.of_deviations:
            names += [name + DEVIATION for name in self.of_deviations.features]
            values.append(self.of_deviations.coefficients)
        if self.of_shares:
            names += self.of_shares.weights().names
            values.append(self.of_shares.weights().values)
        return Weights("coefficient", names, np.concatenate(values))

    def populations(self) -> list[Population]:
        return self.of_shares.populations() if self.of_shares else []

    def shares(self, data: Description) -> FloatArray:
        assert self.of_shares
        return self.of_shares.shares(data.condensed)

    def population_table(self, data: Description) -> FeatureTable | None:
        return self.of_shares.population_table(data.condensed) if self.of_shares else None

    def blend(self) -> dict[str, float]:
        return self.parts

    def baseline_hazard(self) -> BaselineHazard | None:
        return self.of_values.baseline

    def _linear_parts(self, data: Description) -> Iterator[tuple[LinearModel, FeatureTable]]:
        yield self.of_values, data.table
        for model, transform in (self.of_ranks, normal_scores), (self.of_deviations, deviations):
            if model:
                used = take_columns(data.table, model.inputs())
                quantiles = self.quantiles[:, model.weights().magnitudes > 0]
                yield model, FeatureTable(used.names, transform(used.values, quantiles))


def normal_scores(values: FloatArray, quantiles: FloatArray) -> FloatArray:
    """Ranks on a Gaussian scale, interpolated between the quantiles: no skew or outlier survives them."""
    scores = np.zeros(values.shape)
    for low, high, rise in zip(quantiles[:-1], quantiles[1:], np.diff(ndtri(LEVELS)), strict=True):
        # Where two quantiles tie, so does a value between them, and it lands halfway.
        half = np.maximum((high - low) / 2, 1e-12 * np.abs(high) + 1e-150)
        scores += np.clip((values - (low + high) / 2) / half, -1, 1) * (rise / 2)
    return scores


def deviations(values: FloatArray, quantiles: FloatArray) -> FloatArray:
    """How unusual each value is, either way: one leukaemia gains a marker that another loses, and their mean is normal.

    It is ln(1 + z² / 4), for z in SDs from the median as the middle quantiles imply them, or 0 where those tie.
    """
    sd = (quantiles[-3] - quantiles[2]) / (2 * ndtri(LEVELS[-3]))
    z = standardised(values, (quantiles[5] + quantiles[6]) / 2, np.where(sd > 1e-12 * np.abs(quantiles[2]), sd, 0))
    return 2 * np.log(np.hypot(1, z / 2))


def feature_sets(names: Sequence[str]) -> dict[str, IntArray]:
    """Ever larger sets of columns, so that noisy statistics cannot drown the plain ones."""
    statistics = np.array([parse_feature(name).statistic or "mean" for name in names])
    sets = {}
    for title, kept in ("Means", ["mean"]), ("Means and SDs", ["mean", "sd"]):
        chosen = np.isin(statistics, kept)
        if kept[-1] in statistics and not chosen.all():
            sets[title] = np.flatnonzero(chosen)
    return sets | {"All features": np.arange(len(names))}


class Auto(Predictor[Description, Labels, AutoModel]):
    """A calibrated blend of regularised linear models, weighted by inner cross-validation.

    It sees channel statistics or a table's columns, their ranks and deviations, and given events cell populations.
    Classes get shrinkage LDA and the lasso; a time with an event gets Cox's model with ridge and with the lasso.

    Examples
    --------
    >>> X = [[0.1, 0.5], [0.2, 0.4], [0.3, 0.6], [0.7, 0.5], [0.8, 0.6], [0.9, 0.4]]
    >>> model = Auto().fit(X, ["normal"] * 3 + ["AML"] * 3)
    >>> model.predict([[0.15, 0.5], [0.85, 0.5]]).tolist()
    ['normal', 'AML']
    """

    name = "auto"
    model_type = AutoModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> Description:
        if isinstance(data, FeatureTable):
            return Description(data, CondensedCohort({}, len(data)), feature_sets(data.names))
        table = feature_table(data, "moments", portion(progress, 0, 0.4))
        condensed = condense_cohort(data, MICROCLUSTERS, portion(progress, 0.4, 1))
        return Description(table, condensed, feature_sets(table.names))

    def learn(self, data: Description, y: Labels, groups: IntArray, progress: Progress = unreported) -> AutoModel:
        names, values = data.table.names, data.table.values
        quantiles = np.quantile(np.sort(values, axis=0), LEVELS, axis=0)  # sorting first is the faster
        as_values = Form.of(data.table)
        as_ranks = Form.of(FeatureTable(names, normal_scores(values, quantiles)))
        as_deviations = Form.of(FeatureTable(names, deviations(values, quantiles)))
        views = []
        for title, columns in data.sets.items():
            views += [View(title, as_values, columns), View(f"{title} as ranks", as_ranks, columns)]
        views.append(View("Deviations from the usual", as_deviations, survival_prior=0.2))
        atlases = learn_atlases(data.condensed, y, CLUSTERS, self.seed, favour_rare=True)
        as_shares = Form.of(share_table(atlases, data.condensed)) if atlases else None
        if as_shares:
            views.append(View("Population shares", as_shares))

        blended = blend_views(views, y, groups, self.seed, progress)
        of_values = replace(blended.model_of(as_values), intercept=blended.intercept, baseline=blended.baseline)
        of_deviations = blended.model_of(as_deviations) if blended.uses(as_deviations) else None
        of_shares = None
        if as_shares and blended.uses(as_shares):
            of_shares = PopulationModel.named(atlases, blended.model_of(as_shares))
        return AutoModel(of_values, blended.model_of(as_ranks), quantiles, of_shares, blended.parts, of_deviations)

    def illustrate(self, model: AutoModel, data: Measurements, described: Description, y: IntArray) -> AutoModel:
        if model.of_shares is None:
            return model
        return replace(model, of_shares=model.of_shares.portrayed(self.events_of(data), described.condensed, y))
