"""The adjustment under which a sample is likeliest in the reference's mixture.

The mixture's weights are nearly free, so a sample need not hold the reference's cells in the reference's shares.
That is what matching quantiles assumes, and what a leukaemia breaks.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cytocore.alignment.axes import FARTHEST, Adjustment, Axes
from cytocore.alignment.landmarks import TAILS, Landmarks, evenly
from cytocore.alignment.mixture import Mixture
from cytocore.arrays import BoolArray, FloatArray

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
            weights = self._next_weights(self.mixture.assign(placed, weights).shares.mean(axis=1))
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
            start = found.adjustment.as_array() * ~held
            start[0, held] = by_dimmest[held]
            found = self.climb(Adjustment(*start), self.mixture.weights, FINE_STEPS, held)
        return found if self.surprise(found) < self.surprise(likeliest) + CLEARLY_WORSE else likeliest

    def surprise(self, candidate: Candidate) -> float:
        """Of the sample's landmarks, under this adjustment."""
        return self.usual.surprise(self.axes.placed(self.landmarks, candidate.adjustment))

    def rough(self, *, blind: bool = False) -> Candidate:
        """A few steps on a few events from each start. A `blind` search has no start at the sample's present scale."""
        coarse = replace(self, events=evenly(self.events, COARSE_EVENTS))
        starts = self.usual.starts(self.axes, self.landmarks)
        if not blind:
            starts.append(Adjustment.none(len(self.events)))
        return max((coarse.climb(start, self.mixture.weights, COARSE_STEPS) for start in starts), key=_score)

    def climb(self, start: Adjustment, weights: FloatArray, steps: int, held: BoolArray | bool = False) -> Candidate:
        """Expectation maximisation, whose steps lengthen for as long as they pay. `held` channels stay at `start`."""
        here = start.as_array()
        free = ~np.broadcast_to(held, here.shape).ravel()
        score, weights, step = self._evaluate(here, weights, free)
        pace = 1.0
        for _ in range(steps):
            there = here + pace * step
            new_score, new_weights, new_step = self._evaluate(there, weights, free)
            if not new_score >= score:
                pace = min(pace / 2, 1.0)
                continue
            progress = new_score - score
            here, score, weights, step = there, new_score, new_weights, new_step
            if progress < TOLERANCE:
                break
            pace = min(pace * 1.5, 4.0)
        return Candidate(Adjustment(*here), weights, score)

    def _evaluate(
        self, parameters: FloatArray, weights: FloatArray, free: BoolArray
    ) -> tuple[float, FloatArray, FloatArray]:
        """The score, the next weights, and the Gauss-Newton step of the parameters."""
        likelihood, shares = self._likelihood(parameters, weights)
        terms = [likelihood, self._landmark_prior(parameters), self._plain_prior(parameters)]
        gradient, curvature = np.ravel(sum(term.gradient for term in terms)), sum(term.curvature for term in terms)
        step = np.zeros(parameters.size)
        step[free] = np.linalg.solve(np.asarray(curvature)[free][:, free], gradient[free]).clip(-1, 1)
        return sum(term.score for term in terms), self._next_weights(shares), step.reshape(parameters.shape)

    @cached_property
    def _inside(self) -> FloatArray:
        """Events on the edge of a range have a probability and no density, so stretching them gains nothing."""
        least, greatest = self.events.min(axis=1)[:, None], self.events.max(axis=1)[:, None]
        return ((self.events > least) & (self.events < greatest)).astype(np.float32)

    def _next_weights(self, shares: FloatArray) -> FloatArray:
        return (1 - KEPT_WEIGHT) * shares + KEPT_WEIGHT * self.mixture.weights

    def _likelihood(self, parameters: FloatArray, weights: FloatArray) -> tuple["_Term", FloatArray]:
        mixture, (channels, count) = self.mixture, self.events.shape
        placed, moves, slopes = self._placed(self.events, parameters)
        assignment = mixture.assign(placed, weights)
        inside, share_inside = self._inside, self._inside.mean(axis=1)
        flatness = np.maximum(1 - slopes**2, 1e-30)
        log_factors = parameters[0] + parameters[1] - np.log(self.axes.spreads)
        log_jacobian = share_inside @ log_factors + np.vdot(np.log(flatness), inside) / (2 * count)
        of_jacobian = [(flatness * inside).mean(axis=1) * self.axes.bent, share_inside, np.zeros(channels)]
        gradient = np.einsum("pcn,cn->pc", moves, mixture.pull(placed, assignment.shares)) / count + of_jacobian

        # Each channel's curvature is exact; between channels, the components' mean partial correlation stands in.
        shares = assignment.shares.mean(axis=1).astype(float)
        diagonals = np.einsum("kcc->kc", mixture.precisions)
        partial = np.einsum("k,kcd->cd", shares, mixture.scaled_precisions)
        weighted = (moves * np.sqrt(diagonals.T.astype(np.float32) @ assignment.shares)).reshape(3 * channels, count)
        curvature = (weighted @ weighted.T) * np.tile(partial, (3, 3)) / count + np.diag(np.ravel(of_jacobian))
        return _Term(float(assignment.log_densities.mean(dtype=float) + log_jacobian), gradient, curvature), shares

    def _landmark_prior(self, parameters: FloatArray) -> "_Term":
        """Blasts may look like granulocytes on another gain, but then the dimmest and brightest cells are misplaced."""
        placed, moves, _ = self._placed(self.landmarks, parameters)
        departures = (placed - self.usual.centres) / self.usual.widths
        pulls = (TAILS + 1) / (TAILS + departures**2) / EVIDENCE
        score = -self.usual.surprise(placed) / EVIDENCE
        moves = moves / self.usual.widths
        blocks = np.einsum("pcl,qcl,cl,cd->pcqd", moves, moves, pulls, np.eye(len(placed)))
        return _Term(score, -(moves * pulls * departures).sum(axis=2), blocks.reshape(parameters.size, -1))

    def _plain_prior(self, parameters: FloatArray) -> "_Term":
        sds = np.where(self.axes.bent, *np.array([PRIOR_WITH_GAIN, PRIOR_WITHOUT_GAIN])[:, :, None])
        precisions = 1 / (EVIDENCE * sds**2)
        return _Term(-(precisions * parameters**2).sum() / 2, -precisions * parameters, np.diag(precisions.ravel()))

    def _placed(self, linear: FloatArray, parameters: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """As `Axes.placed`; its derivatives by the three parameters; and that of the arcsinh by the log gain."""
        log_gains, log_stretches, shifts = parameters.astype(np.float32)
        compressed = self.axes.compressed(linear, log_gains)
        stretches = np.exp(log_stretches)[:, None]
        stretched = self.axes.standardised(compressed) * stretches
        placed = (stretched + shifts[:, None]).clip(-FARTHEST, FARTHEST)
        slopes = np.tanh(compressed * self.axes.bent[:, None])
        by_gain = slopes * (stretches / self.axes.spreads[:, None]).astype(np.float32)
        in_reach = (np.abs(placed) < FARTHEST).astype(np.float32)
        return placed, np.array([by_gain * in_reach, stretched * in_reach, in_reach]), slopes


@dataclass(frozen=True)
class _Term:
    """A part of the score, with its derivatives by the log gains, log stretches and shifts."""

    score: float
    gradient: FloatArray
    curvature: FloatArray


def _score(candidate: Candidate) -> float:
    return candidate.score
