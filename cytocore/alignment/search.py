"""The adjustment under which a sample is likeliest in the reference's mixture.

The mixture's weights are nearly free, so a sample need not hold the reference's cells in the reference's shares.
That is what matching quantiles assumes, and what a leukaemia breaks.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from cytocore.alignment.axes import Adjustment, Axes
from cytocore.alignment.landmarks import LEVELS, Landmarks
from cytocore.alignment.mixture import Assignment, Mixture
from cytocore.alignment.placement import add_derivatives
from cytocore.arrays import BoolArray, FloatArray, evenly

# Patients differ however many events they have, so a sample weighs as this many against the priors.
EVIDENCE = 20
# Standard deviations of the log gain, the log stretch and the shift. Where a gain can do the work, it does.
PRIOR_WITH_GAIN = (3.0, 0.05, 0.1)
PRIOR_WITHOUT_GAIN = (1.0, 1.0, 100.0)
KEPT_WEIGHT = 0.05  # the share of the reference's own weights in a sample's
CRUSHED = np.log(4)  # times below the gain that puts a channel's dimmest cells in their place
CLEARLY_WORSE = 3.0  # in log-likelihood
COARSE_EVENTS = 256
COARSE_STEPS = 5
FINE_STEPS = 20
TOLERANCE = 1e-3  # in log-likelihood an event


@dataclass(frozen=True)
class Candidate:
    adjustment: Adjustment
    weights: FloatArray
    score: float  # the mean log-likelihood of an event, with the Jacobian and the priors


@dataclass(frozen=True)
class Search:
    """For one sample. Its events and landmarks are as `Axes.linear` gives them."""

    axes: Axes
    mixture: Mixture
    usual: Landmarks
    events: FloatArray
    landmarks: FloatArray

    def unchanged(self) -> Candidate:
        """The sample as it is, with its own weights."""
        none, weights = Adjustment.none(len(self.events)), self.mixture.weights
        placed = self.axes.placed(self.events, none)
        for _ in range(2):
            weights = self.next_weights(self.mixture.assign(placed, weights))
        return self.climb(none, weights, 0)

    def with_swapped(self, pair: tuple[int, int]) -> "Search":
        order = np.arange(len(self.events))
        order[list(pair)] = pair[::-1]
        return replace(self, events=self.events[order], landmarks=self.landmarks[order])

    def best(self, *, blind: bool = False) -> Candidate:
        rough = self.rough(blind=blind)
        return self.climb(rough.adjustment, rough.weights, FINE_STEPS)

    def keeping_markers(self, likeliest: Candidate) -> Candidate:
        """Cells that have gained a marker are likeliest on a gain so low that they pass for negative ones.

        That crushes the cells that really are negative. Where a few channels' dimmest cells ask for a far higher gain,
        they get it and the other channels are searched again, unless that clearly misplaces the landmarks.
        """
        by_dimmest = self.usual.gains_by_dimmest(self.axes, self.landmarks)
        found, held = likeliest, np.zeros(len(self.events), dtype=bool)
        while (crushed := by_dimmest - found.adjustment.log_gains > CRUSHED).any():
            held |= crushed
            if held.sum() >= self.axes.bent.sum() / 2:  # then it is the instrument's floor that differs
                return likeliest
            start = np.where(held, 0, found.adjustment.as_array())
            start[0, held] = by_dimmest[held]
            found = self.climb(Adjustment(*start), self.mixture.weights, FINE_STEPS, held)
        return found if self.surprise(found) < self.surprise(likeliest) + CLEARLY_WORSE else likeliest

    def surprise(self, candidate: Candidate) -> float:
        """Of the sample's landmarks, under this adjustment."""
        return self.usual.surprise(self.axes.placed(self.landmarks, candidate.adjustment))

    def rough(self, *, blind: bool = False) -> Candidate:
        """A few steps on a few events from each start. A `blind` search has no start at the sample's present scale."""
        if blind:
            return self._from_landmarks
        return max(self._from_landmarks, self._from_present_scale, key=attrgetter("score"))

    def climb(self, start: Adjustment, weights: FloatArray, steps: int, held: BoolArray | None = None) -> Candidate:
        """Expectation maximisation, whose steps lengthen for as long as they pay. `held` channels stay at `start`."""
        here, pace = _Point(self, start.as_array(), weights, held), 1.0
        for _ in range(steps):
            there = _Point(self, here.parameters + pace * here.step, here.next_weights, held)
            progress = there.score - here.score
            if not progress >= 0:
                pace = min(pace / 2, 1.0)
                continue
            here, pace = there, min(pace * 1.5, 4.0)
            if progress < TOLERANCE:
                break
        return Candidate(Adjustment(*here.parameters), here.next_weights, here.score)

    def next_weights(self, assignment: Assignment) -> FloatArray:
        return (1 - KEPT_WEIGHT) * assignment.mean_shares + KEPT_WEIGHT * self.mixture.weights

    @cached_property
    def share_inside(self) -> FloatArray:
        return self._is_inside.mean(axis=1)

    @cached_property
    def bent_inside(self) -> FloatArray:
        """Bent channels × events: the weight of each event that is inside, in a mean over all."""
        return self._is_inside[self.axes.bent] / np.float32(self.events.shape[1])

    @cached_property
    def prior_precisions(self) -> FloatArray:
        """Of the log gains, the log stretches and the shifts."""
        sds = np.array([PRIOR_WITH_GAIN if bent else PRIOR_WITHOUT_GAIN for bent in self.axes.bent])
        return np.ascontiguousarray(1 / (EVIDENCE * sds.T**2))

    @cached_property
    def _is_inside(self) -> BoolArray:
        """Events on the edge of a range have a probability and no density, so stretching them gains nothing."""
        least, greatest = self.events.min(axis=1)[:, None], self.events.max(axis=1)[:, None]
        return (self.events > least) & (self.events < greatest)

    @cached_property
    def _coarse(self) -> "Search":
        return replace(self, events=evenly(self.events, COARSE_EVENTS))

    @cached_property
    def _from_landmarks(self) -> Candidate:
        starts = self.usual.starts(self.axes, self.landmarks)
        found = [self._coarse.climb(start, self.mixture.weights, COARSE_STEPS) for start in starts]
        return max(found, key=attrgetter("score"))

    @cached_property
    def _from_present_scale(self) -> Candidate:
        return self._coarse.climb(Adjustment.none(len(self.events)), self.mixture.weights, COARSE_STEPS)


class _Point:
    """One adjustment on a search's way, whose `parameters` are the log gains, the log stretches and the shifts.

    Its score has a prior on the landmarks, since blasts may look like granulocytes on another gain, but then the
    dimmest and brightest cells are misplaced.
    """

    def __init__(self, search: Search, parameters: FloatArray, weights: FloatArray, held: BoolArray | None) -> None:
        self.search, self.parameters, self.held = search, parameters, held
        self.events = search.axes.placement(search.events, parameters)
        self.landmarks = search.axes.placement(search.landmarks, parameters)
        self.assignment = search.mixture.assign(self.events.values, weights)
        self.next_weights = search.next_weights(self.assignment)

        log_densities = self.assignment.log_densities
        log_likelihood = log_densities.sum(dtype=float) / len(log_densities)
        log_factors = parameters[0] + parameters[1] - np.log(search.axes.spreads)
        log_jacobian = search.share_inside @ log_factors - np.vdot(np.log(self.events.roots), search.bent_inside)
        of_landmarks = search.usual.surprise(self.landmarks.values) / EVIDENCE
        of_parameters = np.vdot(search.prior_precisions, parameters**2) / 2
        self.score = float(log_likelihood + log_jacobian - of_landmarks - of_parameters)

    @cached_property
    def step(self) -> FloatArray:
        """By Gauss and Newton's method."""
        gradient, curvature = self._derivatives()
        if self.held is None:
            step = np.linalg.solve(curvature, gradient)
        else:
            step, free = np.zeros(len(gradient)), ~np.tile(self.held, 3)
            step[free] = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        return step.clip(-1, 1).reshape(self.parameters.shape)

    def _derivatives(self) -> tuple[FloatArray, FloatArray]:
        search, parameters = self.search, self.parameters
        bent, spreads, mixture = search.axes.bent, search.axes.spreads, search.mixture
        of_jacobian = np.zeros(parameters.shape)
        of_jacobian[0, bent] = np.vecdot(search.bent_inside, np.square(1 / self.events.roots))
        of_jacobian[1] = search.share_inside
        gradient = (of_jacobian - search.prior_precisions * parameters).ravel()
        curvature = np.diag((of_jacobian + search.prior_precisions).ravel())

        # Each channel's curvature is exact; between channels, the components' mean partial correlation stands in.
        pulls, precisions = mixture.pull(self.events.values, self.assignment.shares)
        correlations = mixture.partial_correlations(self.assignment.mean_shares)
        add_derivatives(self.events, parameters, bent, spreads, pulls, precisions, correlations, gradient, curvature)

        weight = len(LEVELS) / EVIDENCE  # on their mean
        pulls, precisions = np.multiply(search.usual.pull(self.landmarks.values), weight, dtype=np.float32)
        unrelated = np.eye(len(spreads))
        add_derivatives(self.landmarks, parameters, bent, spreads, pulls, precisions, unrelated, gradient, curvature)
        return gradient, curvature
