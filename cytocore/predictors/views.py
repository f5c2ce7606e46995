"""Several views of the same samples, blended into one linear model of each form that their features take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import FeatureTable
from cytocore.predictors.linear import LinearModel, standardisation, standardised
from cytocore.predictors.model import Labels
from cytocore.progress import Progress
from cytocore.solver import blending, cox_blending
from cytocore.solver.risk_sets import BaselineHazard
from cytocore.targets import Survival


@dataclass(frozen=True, eq=False)
class Form:
    """Features in one form, such as their values or their ranks, standardised."""

    names: list[str]
    mean: FloatArray
    sd: FloatArray
    values: FloatArray

    @classmethod
    def of(cls, table: FeatureTable) -> "Form":
        mean, sd = standardisation(table.values)
        return cls(list(table.names), mean, sd, standardised(table.values, mean, sd))


@dataclass(frozen=True)
class View:
    title: str
    form: Form
    columns: IntArray | slice = field(default_factory=lambda: slice(None))
    survival_prior: float = 1.0  # its prior weight where the target is a time to an event


@dataclass(frozen=True)
class BlendedViews:
    coefficients: dict[Form, FloatArray]
    intercept: FloatArray
    baseline: BaselineHazard | None
    parts: dict[str, float]  # each view and learner's weight, the greatest first

    def uses(self, form: Form) -> bool:
        return bool(self.coefficients[form].any())

    def model_of(self, form: Form) -> LinearModel:
        """This form's terms of the score, without the intercept."""
        return LinearModel(form.names, form.mean, form.sd, self.coefficients[form], np.zeros_like(self.intercept))


def blend_views(views: Sequence[View], y: Labels, patients: IntArray, seed: int, progress: Progress) -> BlendedViews:
    values = [view.form.values[:, view.columns] for view in views]
    if isinstance(y, Survival):
        cox = cox_blending.blend_cox(values, [view.survival_prior for view in views], y, seed, progress)
        # A wide model's scores of its own training samples are far too sure, and would bend the baseline.
        baseline = BaselineHazard.of(y, cox.held_out)
        parts = _parts(views, cox.weights, cox_blending.LEARNERS)
        return BlendedViews(_by_form(views, cox.coefficients), np.zeros(()), baseline, parts)
    blend = blending.blend(values, y, patients, seed, progress)
    coefficients = _by_form(views, [_log_odds(each) for each in blend.coefficients])
    return BlendedViews(
        coefficients, _log_odds(blend.intercepts), None, _parts(views, blend.weights, blending.LEARNERS)
    )


def _by_form(views: Sequence[View], by_view: Sequence[FloatArray]) -> dict[Form, FloatArray]:
    by_class = by_view[0].shape[1:]
    totals: dict[Form, FloatArray] = {view.form: np.zeros((len(view.form.names), *by_class)) for view in views}
    for view, coefficients in zip(views, by_view, strict=True):
        totals[view.form][view.columns] += coefficients
    return totals


def _parts(views: Sequence[View], weights: FloatArray, learners: Sequence[str]) -> dict[str, float]:
    parts: dict[str, float] = defaultdict(float)
    for view, learner in np.argwhere(weights):
        parts[f"{views[view].title}, {learners[learner]}"] += float(weights[view, learner])
    return dict(sorted(parts.items(), key=lambda part: -part[1]))


def _log_odds(by_class: FloatArray) -> FloatArray:
    """Two classes share one score."""
    return np.asarray(by_class[..., 1] - by_class[..., 0]) if by_class.shape[-1] == 2 else by_class
