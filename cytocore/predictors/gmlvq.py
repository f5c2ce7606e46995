"""Generalised matrix relevance learning vector quantisation, as in Biehl, Bunte and Schneider, PLoS ONE 2013."""

from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import FeatureTable, Measurements
from cytocore.predictors.base import Predictor
from cytocore.predictors.linear import standardisation, standardised
from cytocore.predictors.model import Contributions, Model, Weights, require
from cytocore.predictors.settings import GmlvqSettings
from cytocore.progress import Progress, unreported
from cytocore.selection import take_columns
from cytocore.statistics.tables import pooled_moments

PROTOTYPE_STEP, METRIC_STEP = 1.0, 2.0
WAYPOINTS = 5
SLOWING = 1.5
MAX_PROTOTYPES = 1000
TINY = 1e-300  # keeps 0 / 0 at 0 when a sample lies on two prototypes at once


@dataclass(frozen=True)
class GmlvqModel(Model[FeatureTable]):
    """The distance to a prototype w is (z − w)ᵀ Λ (z − w), where Λ = floor · I + axesᵀ diag(gains) axes."""

    features: list[str]
    mean: FloatArray
    sd: FloatArray
    prototypes: FloatArray  # classes × features, standardised
    axes: FloatArray  # at most as many as there were samples or features, × features
    gains: FloatArray
    floor: float
    threshold: float

    def __post_init__(self) -> None:
        size = len(self.features)
        require(self.mean.shape == self.sd.shape == (size,), "each feature needs one mean and one SD")
        require(self.prototypes.shape[1:] == (size,), "the prototypes do not fit the features")
        require(2 <= len(self.prototypes) <= MAX_PROTOTYPES, f"there must be 2 to {MAX_PROTOTYPES} prototypes")
        require(self.gains.ndim == 1 and self.axes.shape == (len(self.gains), size), "the metric does not fit")

    def inputs(self) -> list[str]:
        return self.features

    def scores(self, data: FeatureTable) -> FloatArray:
        return self._terms(data).sum(axis=1)

    def contributions(self, data: FeatureTable) -> Contributions:
        terms = self._terms(data)
        return Contributions.by_channel(self.features, terms, np.zeros(terms.shape[2:]))

    def weights(self) -> Weights:
        return Weights.relevances(self.features, (self.floor + self.gains @ self.axes**2) * (self.sd > 0))

    def own_threshold(self) -> float:
        return self.threshold

    def _times_metric(self, rows: FloatArray) -> FloatArray:
        return self.floor * rows + (rows @ self.axes.T * self.gains) @ self.axes

    def _terms(self, data: FeatureTable) -> FloatArray:
        """Each feature's part of (d_rival − d) / (d_rival + d), for the prototypes w and w_rival of the nearest other
        class. The difference of the distances is (2z − w − w_rival)ᵀ Λ (w − w_rival).
        """
        values = standardised(take_columns(data, self.features).values, self.mean, self.sd)
        pulled, pulls = self._times_metric(values), self._times_metric(self.prototypes)
        pairs = zip(self.prototypes, pulls, strict=True)
        distances = np.column_stack([((values - prototype) * (pulled - pull)).sum(axis=1) for prototype, pull in pairs])

        def terms(label: int) -> FloatArray:
            rival = _nearest_other(distances, np.full(len(values), label))
            total = distances[:, label] + distances[np.arange(len(values)), rival] + TINY
            offset = 2 * values - self.prototypes[label] - self.prototypes[rival]
            return offset * (pulls[label] - pulls[rival]) / total[:, None]

        return terms(1) if len(pulls) == 2 else np.stack([terms(label) for label in range(len(pulls))], axis=2)


class GMLVQ(GmlvqSettings, Predictor[FeatureTable, IntArray, GmlvqModel]):
    """The nearest class prototype under a learned metric (Biehl, Bunte and Schneider, PLoS ONE 2013).

    It minimises Σ (d_own − d_rival) / (d_own + d_rival) over one prototype a class and the metric Λ = ΩᵀΩ of trace 1.
    It gives scores and calls, but no probabilities.

    Examples
    --------
    >>> X = [[0.1, 0.5], [0.2, 0.4], [0.3, 0.6], [0.7, 0.5], [0.8, 0.6], [0.9, 0.4]]
    >>> model = GMLVQ(steps=20).fit(X, ["normal"] * 3 + ["AML"] * 3)
    >>> model.predict([[0.15, 0.5], [0.85, 0.5]]).tolist()
    ['normal', 'AML']
    """

    name = "gmlvq"
    model_type = GmlvqModel

    def describe(self, data: Measurements, progress: Progress = unreported) -> FeatureTable:
        return pooled_moments(data, progress)

    def learn(self, data: FeatureTable, y: IntArray, groups: IntArray, progress: Progress = unreported) -> GmlvqModel:
        mean, sd = standardisation(data.values)
        values = standardised(data.values, mean, sd)
        samples, features = values.shape
        # Descent never leaves the span of the samples, so a wide table costs no more than a square one.
        basis = np.linalg.svd(values, full_matrices=False)[2] if features > samples else np.eye(features)
        end = _descend(values @ basis.T, y, features, self.steps)
        floor = end.outside**2 if features > samples else 0.0
        gains, axes = np.linalg.eigh(end.omega.T @ end.omega)
        prototypes = end.prototypes @ basis
        model = GmlvqModel(list(data.names), mean, sd, prototypes, axes.T @ basis, gains - floor, floor, 0.0)
        return replace(model, threshold=least_error_threshold(model.scores(data), y)) if y.max() == 1 else model


def least_error_threshold(scores: FloatArray, y: IntArray) -> float:
    """The middle of the gap between scores that gives the fewest errors, and of the widest such gap."""
    levels, level_of = np.unique(np.concatenate([scores, [-1.0, 1.0]]), return_inverse=True)
    # As the threshold passes a sample, a case becomes an error and a control ceases to be one.
    extra_errors = np.bincount(level_of[: len(y)], np.where(y == 1, 1, -1), len(levels)).cumsum()[:-1]
    gap = np.lexsort((-np.diff(levels), extra_errors))[0]
    return float(levels[gap : gap + 2].mean())


class _Iterate(NamedTuple):
    prototypes: FloatArray
    omega: FloatArray
    outside: float  # Ω is this multiple of the identity on the dimensions that no sample has
    mapped: FloatArray  # values @ Ωᵀ, which is linear in Ω and so can be averaged along with it


def _descend(values: FloatArray, y: IntArray, features: int, steps: int) -> _Iterate:
    def of_trace_one(prototypes: FloatArray, omega: FloatArray, outside: float) -> _Iterate:
        norm = np.sqrt(np.vdot(omega, omega) + (features - len(omega)) * outside**2)
        omega = omega / norm
        return _Iterate(prototypes, omega, float(outside / norm), values @ omega.T)

    centres = np.array([values[y == label].mean(axis=0) for label in range(y.max() + 1)])
    here = of_trace_one(centres, np.eye(values.shape[1]), 1.0)
    slopes = _cost(here, y)[1]
    recent: deque[_Iterate] = deque(maxlen=WAYPOINTS)
    pace = 1.0
    for _ in range(steps):
        of_prototypes, of_omega = _gradients(here, values, slopes)
        prototypes = here.prototypes - pace * PROTOTYPE_STEP * _unit(of_prototypes)
        here = of_trace_one(prototypes, here.omega - pace * METRIC_STEP * _unit(of_omega), here.outside)
        cost, slopes = _cost(here, y)
        recent.append(here)
        if len(recent) == WAYPOINTS:
            waypoint = _Iterate._make(sum(parts) / WAYPOINTS for parts in zip(*recent, strict=True))
            if _cost(waypoint, y)[0] < cost:
                here = recent[-1] = of_trace_one(*waypoint[:3])
                slopes = _cost(here, y)[1]
                pace /= SLOWING
    return here


def _cost(at: _Iterate, y: IntArray) -> tuple[float, FloatArray]:
    """The cost, and its derivative by each sample's distance to each prototype."""
    targets = at.prototypes @ at.omega.T
    lengths = np.einsum("ij,ij->i", at.mapped, at.mapped)
    distances = np.maximum(lengths[:, None] - 2 * at.mapped @ targets.T + (targets**2).sum(axis=1), 0)
    rows, rivals = np.arange(len(y)), _nearest_other(distances, y)
    own, rival = distances[rows, y], distances[rows, rivals]
    total = own + rival + TINY
    slopes = np.zeros_like(distances)
    slopes[rows, y], slopes[rows, rivals] = 2 * rival / total / total, -2 * own / total / total
    return float(((own - rival) / total).sum()), slopes


def _gradients(at: _Iterate, values: FloatArray, slopes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Up to a factor, −Σ slope · Λ(x − w) for each prototype, and Σ slope · Ω(x − w)(x − w)ᵀ for Ω."""
    targets = at.prototypes @ at.omega.T
    by_prototype = slopes.T @ at.mapped - slopes.sum(axis=0)[:, None] * targets
    by_sample = slopes.sum(axis=1)[:, None] * at.mapped - slopes @ targets
    return -by_prototype @ at.omega, by_sample.T @ values - by_prototype.T @ at.prototypes


def _nearest_other(distances: FloatArray, labels: IntArray) -> IntArray:
    return np.where(np.arange(distances.shape[1]) == labels[:, None], np.inf, distances).argmin(axis=1)


def _unit(gradient: FloatArray) -> FloatArray:
    """Of length 1, unless it is only rounding, as the gradient of Ω is for a single feature."""
    length = np.linalg.norm(gradient)
    return gradient / length if length > 1e-9 else np.zeros_like(gradient)
