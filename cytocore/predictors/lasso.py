"""Sparse logistic regression on channel means (Manninen et al., PLoS ONE 2013), and its form that drops whole tubes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cytocore.arrays import IntArray
from cytocore.feature_names import parse_feature
from cytocore.measurements import FeatureTable, Measurements
from cytocore.predictors.base import Predictor
from cytocore.predictors.linear import LinearModel, standardisation
from cytocore.predictors.model import Path
from cytocore.progress import Progress, unreported
from cytocore.solver.selection import choose_lambda
from cytocore.statistics.tables import feature_table


def sparse_model(
    table: FeatureTable,
    y: IntArray,
    patients: IntArray,
    params: Mapping[str, Any],
    seed: int,
    blocks: IntArray | None = None,
) -> LinearModel:
    """The step of the path that inner cross-validation chooses. `params` holds the registry's `PENALTY`."""
    selection = choose_lambda(
        table.values,
        y,
        patients,
        groups=blocks,
        folds=params["inner_folds"],
        criterion=params["criterion"],
        one_standard_error=params["one_standard_error"],
        seed=seed,
    )
    names = list(table.names)
    mean, sd = standardisation(table.values)
    per_sd = np.einsum("lf...,f->lf...", selection.path.coefficients, sd)
    path = Path(
        names,
        selection.path.lambdas,
        per_sd,
        selection.criterion,
        selection.losses,
        selection.standard_errors,
        selection.step,
    )
    intercept = np.asarray(selection.intercept + mean @ selection.coefficients)
    return LinearModel(names, mean, sd, per_sd[selection.step].copy(), intercept, path)


class MeanLasso(Predictor):
    """Minimise −log-likelihood / n + λ‖β‖₁ on standardised features. More than two classes make it multinomial."""

    name = "mean_lasso"
    model_type = LinearModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> FeatureTable:
        return feature_table(data, self.params["features"], progress)

    def learn(self, data: FeatureTable, y: IntArray, groups: IntArray, progress: Progress = unreported) -> LinearModel:
        return sparse_model(data, y, groups, self.params, self.seed, self.blocks(data))

    def blocks(self, table: FeatureTable) -> IntArray | None:
        """A number for each feature: those that share one enter the model together."""
        return None


class GroupLasso(MeanLasso):
    """The penalty is λ Σ √size · ‖β‖₂ over tubes. Features of no one tube are grouped by their channel."""

    name = "group_lasso"

    def blocks(self, table: FeatureTable) -> IntArray:
        features = map(parse_feature, table.names)
        return np.unique([f"{each.tube}:" if each.tube else each.label for each in features], return_inverse=True)[1]
