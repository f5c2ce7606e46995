"""The default method: one additive model, blended from regularised models on several sets of features."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from cytocore.arrays import FloatArray, IntArray
from cytocore.feature_names import DEVIATION, parse_feature
from cytocore.measurements import FeatureTable, Measurements
from cytocore.populations.atlas import Atlas
from cytocore.populations.microclusters import CondensedCohort, condense_cohort
from cytocore.populations.population import Population
from cytocore.predictors.base import Predictor
from cytocore.predictors.linear import LinearModel, standardisation, standardised
from cytocore.predictors.model import Contributions, Model, Weights, require
from cytocore.predictors.populations import PopulationModel, share_table
from cytocore.progress import Progress, portion, unreported
from cytocore.selection import take_columns
from cytocore.solver.blending import LEARNERS, blend
from cytocore.statistics.tables import feature_table

# Coarser than in `populations`: the statistics show broad shifts, so the clusters need only find what is rare.
MICROCLUSTERS = 256
CLUSTERS = 48
LEVELS = (np.arange(12) + 0.5) / 12  # of the quantiles that ranks are read from


@dataclass(frozen=True)
class Description:
    table: FeatureTable
    condensed: CondensedCohort  # has no tubes if the data are a feature table

    def take(self, rows: Iterable[int]) -> "Description":
        rows = list(rows)
        return Description(self.table.take(rows), self.condensed.take(rows))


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
        return np.sum([model.scores(own) for model, own in self._models_with(data)], axis=0)

    def contributions(self, data: Description) -> Contributions:
        each = [model.contributions(own) for model, own in self._models_with(data)]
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

    def blend(self) -> dict[str, float]:
        return self.parts

    def _models_with(self, data: Description) -> Iterator[tuple[Model, Any]]:
        yield self.of_values, data.table
        for model, transform in (self.of_ranks, normal_scores), (self.of_deviations, deviations):
            if model:
                used = take_columns(data.table, model.inputs())
                quantiles = self.quantiles[:, model.weights().magnitudes > 0]
                yield model, FeatureTable(used.names, transform(used.values, quantiles))
        if self.of_shares:
            yield self.of_shares, data.condensed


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
        if kept[-1] in statistics and not (chosen := np.isin(statistics, kept)).all():
            sets[title] = np.flatnonzero(chosen)
    return sets | {"All features": np.arange(len(names))}


class Auto(Predictor):
    """Blends shrinkage LDA and the lasso over channel statistics, their ranks and deviations, and cell populations."""

    name = "auto"
    model_type = AutoModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> Description:
        if isinstance(data, FeatureTable):
            return Description(data, CondensedCohort({}, len(data)))
        table = feature_table(data, "moments", portion(progress, 0, 0.4))
        return Description(table, condense_cohort(data, MICROCLUSTERS, portion(progress, 0.4, 1)))

    def learn(self, data: Description, y: IntArray, groups: IntArray, progress: Progress = unreported) -> AutoModel:
        names, sets = list(data.table.names), feature_sets(data.table.names)
        quantiles = np.quantile(data.table.values, LEVELS, axis=0)
        tables = [data.table]
        tables += [FeatureTable(names, form(data.table.values, quantiles)) for form in (normal_scores, deviations)]
        views = [
            (f"{title}{form}", source, sets[title]) for title in sets for source, form in enumerate(["", " as ranks"])
        ]
        views.append(("Deviations from the usual", 2, np.arange(len(names))))
        atlases = [
            Atlas.learn(tube, y, CLUSTERS, self.seed, favour_rare=True) for tube in data.condensed.tubes.values()
        ]
        if atlases:
            tables.append(share_table(atlases, data.condensed))
            views.append(("Population shares", 3, np.arange(len(tables[3].names))))
        scales = [standardisation(table.values) for table in tables]
        values = [standardised(table.values, *scale) for table, scale in zip(tables, scales, strict=True)]
        blended = blend([values[source][:, columns] for _, source, columns in views], y, groups, self.seed, progress)

        coefficients = [np.zeros((len(table.names), y.max() + 1)) for table in tables]
        parts: dict[str, float] = defaultdict(float)
        for (title, source, columns), own, weights in zip(views, blended.coefficients, blended.weights, strict=True):
            coefficients[source][columns] += own
            for candidate in np.flatnonzero(weights):
                parts[f"{title}, {LEARNERS[candidate]}"] += float(weights[candidate])
        intercepts = [blended.intercepts, *np.zeros((len(tables) - 1, y.max() + 1))]
        models = [
            LinearModel(list(table.names), *scale, _log_odds(own), _log_odds(intercept))
            for table, scale, own, intercept in zip(tables, scales, coefficients, intercepts, strict=True)
        ]
        of_shares = PopulationModel.named(atlases, models[3]) if atlases and coefficients[3].any() else None
        parts = dict(sorted(parts.items(), key=lambda part: -part[1]))
        return AutoModel(
            models[0], models[1], quantiles, of_shares, parts, models[2] if coefficients[2].any() else None
        )

    def illustrate(self, model: Any, data: Any, described: Description, y: IntArray) -> AutoModel:
        return replace(model, of_shares=model.of_shares and model.of_shares.portrayed(data, described.condensed, y))


def _log_odds(by_class: FloatArray) -> FloatArray:
    """Two classes share one score."""
    return np.asarray(by_class[..., 1] - by_class[..., 0]) if by_class.shape[-1] == 2 else by_class
