"""Sparse logistic regression on channel means (Manninen et al., PLoS ONE 2013), and its form that drops whole tubes."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import IntArray
from cytocore.feature_names import parse_feature
from cytocore.measurements import FeatureTable, Measurements
from cytocore.predictors.base import Predictor
from cytocore.predictors.linear import LinearModel, standardisation
from cytocore.predictors.model import Labels, Path
from cytocore.predictors.settings import LassoSettings, PenaltySettings
from cytocore.progress import Progress, unreported
from cytocore.solver.risk_sets import BaselineHazard
from cytocore.solver.selection import Selection, choose_cox_lambda, choose_lambda
from cytocore.statistics.tables import feature_table
from cytocore.targets import Survival


def sparse_model(
    table: FeatureTable, y: Labels, patients: IntArray, settings: PenaltySettings, blocks: IntArray | None = None
) -> LinearModel:
    """The step of the path that inner cross-validation chooses."""
    if isinstance(y, Survival):
        cox = choose_cox_lambda(
            table.values,
            y,
            groups=blocks,
            folds=settings.inner_folds,
            one_standard_error=settings.one_standard_error,
            seed=settings.seed,
        )
        baseline = BaselineHazard.of(y, cox.path.scores(table.values, cox.step))
        return replace(_chosen_model(table, cox, intercept=0.0), baseline=baseline)
    logistic = choose_lambda(
        table.values,
        y,
        patients,
        groups=blocks,
        folds=settings.inner_folds,
        criterion=settings.criterion,
        one_standard_error=settings.one_standard_error,
        seed=settings.seed,
    )
    return _chosen_model(table, logistic, logistic.intercept + logistic.path.means @ logistic.coefficients)


def _chosen_model(table: FeatureTable, selection: Selection, intercept: ArrayLike) -> LinearModel:
    """`intercept` is the score of the mean sample."""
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
    return LinearModel(names, mean, sd, per_sd[selection.step].copy(), np.asarray(intercept), path)


class MeanLasso(LassoSettings, Predictor[FeatureTable, Labels, LinearModel]):
    """Sparse logistic regression on channel means, or on a table's columns (Manninen et al., PLoS ONE 2013).

    It minimises −log-likelihood / n + λ‖β‖₁ on standardised features, and chooses λ by inner cross-validation. More
    than two classes give the multinomial model, and a time with an event gives Cox's.

    Examples
    --------
    >>> X = [[0.1, 0.5], [0.2, 0.4], [0.3, 0.6], [0.7, 0.5], [0.8, 0.6], [0.9, 0.4]]
    >>> model = MeanLasso().fit(X, ["normal"] * 3 + ["AML"] * 3)
    >>> model.predict([[0.15, 0.5], [0.85, 0.5]]).tolist()
    ['normal', 'AML']
    """

    name = "mean_lasso"
    model_type = LinearModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> FeatureTable:
        return feature_table(data, self.features, progress)

    def learn(self, data: FeatureTable, y: Labels, groups: IntArray, progress: Progress = unreported) -> LinearModel:
        return sparse_model(data, y, groups, self, self.blocks(data))

    def blocks(self, table: FeatureTable) -> IntArray | None:
        """A number for each feature: those that share one enter the model together."""
        return None


class GroupLasso(MeanLasso):
    """`MeanLasso` that keeps or drops whole tubes: the penalty is λ Σ √size · ‖β‖₂ (Yuan and Lin, 2006).

    A column named `T4:CD16` belongs to tube T4. Columns of no one tube are grouped by their channel.

    Examples
    --------
    >>> X = [[0.1, 0.5], [0.2, 0.4], [0.3, 0.6], [0.7, 0.5], [0.8, 0.6], [0.9, 0.4]]
    >>> model = GroupLasso().fit(X, ["normal"] * 3 + ["AML"] * 3)
    >>> model.predict([[0.15, 0.5], [0.85, 0.5]]).tolist()
    ['normal', 'AML']
    """

    name = "group_lasso"

    def blocks(self, table: FeatureTable) -> IntArray:
        features = map(parse_feature, table.names)
        names = [f"{feature.tube}:" if feature.tube else feature.label for feature in features]
        return np.unique(names, return_inverse=True)[1]
