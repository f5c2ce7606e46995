"""The reference: a Gaussian mixture of the events of some samples, with one broad component for cells it never saw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytocore.alignment.placement import add_derivatives, place
from cytocore.arrays import FloatArray
from cytocore.gaussians import blocks, distance_coefficients, monomials, split_totals, to_shares
from cytocore.kernels import kernel

COMPONENTS = 24
ITERATIONS = 12
# Events are in units of their channel's spread.
LEAST_SD = 0.1  # events that pile up on the edge of a range would otherwise get a component of no width
BROAD_SD = 2.0
BROAD_WEIGHT = 0.01
PRIOR_EVENTS = 2.0  # of unit spread, in each component: one with few events stays wide
SLIGHT_SHARE = 1e-3  # of an event: a component with less does not pull on it


@dataclass(frozen=True)
class Mixture:
    weights: FloatArray
    means: FloatArray  # components × channels
    whitening: FloatArray  # components × channels × channels: (x − mean) @ whitening has unit covariance

    def __post_init__(self) -> None:
        if self.means.ndim != 2 or self.whitening.shape != (*self.means.shape, self.means.shape[1]):
            raise ValueError("the reference's means and covariances do not fit each other")
        if self.weights.shape != self.means.shape[:1] or not self.means.size or self.weights.min() <= 0:
            raise ValueError("each component of the reference needs a positive weight")

    @cached_property
    def precisions(self) -> FloatArray:
        return self.whitening @ self.whitening.transpose(0, 2, 1)

    @cached_property
    def _scaled_precisions(self) -> FloatArray:
        """Channels × channels × components."""
        sizes = np.sqrt(np.einsum("kcc->kc", self.precisions))
        return (self.precisions / (sizes[:, None] * sizes[:, :, None])).transpose(1, 2, 0).copy()

    @cached_property
    def _coefficients(self) -> FloatArray:
        """Components × `monomials`, for their log densities up to a constant."""
        coefficients = distance_coefficients(self.means, self.precisions) / -2
        coefficients[:, 0] += np.linalg.slogdet(self.whitening)[1]
        return coefficients.astype(np.float32)

    @cached_property
    def _single_precision(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The means, the precisions, and their diagonals as channels × components."""
        precisions = self.precisions.astype(np.float32)
        return self.means.astype(np.float32), precisions, np.einsum("kcc->ck", precisions).copy()

    def assign(self, events: FloatArray, weights: FloatArray) -> "Assignment":
        """`events` is channels × events."""
        shares = np.empty((len(weights), events.shape[1]), np.float32)
        for block in blocks(events):
            np.matmul(self._coefficients, monomials(events[:, block]), out=shares[:, block])
        mean_shares, log_densities = to_shares(shares, np.log(weights))
        return Assignment(shares, mean_shares, log_densities)

    def pull(self, events: FloatArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Channels × events: the gradient of each event's log density, and its components' mean precision."""
        means, precisions, diagonals = self._single_precision
        pulls = np.zeros(events.shape, np.float32)
        _add_pulls(events, shares, means, precisions, pulls)
        return pulls, diagonals @ shares

    def partial_correlations(self, weights: FloatArray) -> FloatArray:
        """Channels × channels: the weighted mean of the components' precisions, each scaled to a unit diagonal."""
        return self._scaled_precisions @ weights


@dataclass(frozen=True)
class Assignment:
    shares: FloatArray  # components × events
    mean_shares: FloatArray  # of each component
    log_densities: FloatArray  # of each event, up to a constant


@dataclass(frozen=True)
class Tally:
    """Each component's number of events, their sum and their sum of products. A sample's can be taken out again."""

    counts: FloatArray
    sums: FloatArray
    products: FloatArray

    @classmethod
    def of(cls, events: FloatArray, shares: FloatArray) -> "Tally":
        totals = np.sum([shares[:, block] @ monomials(events[:, block]).T for block in blocks(events)], 0, float)
        return cls(*split_totals(totals, len(events)))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.counts - other.counts, self.sums - other.sums, self.products - other.products)

    def mixture(self) -> Mixture:
        identity = np.eye(self.sums.shape[1])
        counts = np.maximum(self.counts, 0) + 0.01
        means = self.sums / counts[:, None]
        scatter = self.products - np.einsum("kc,kd->kcd", self.sums, means)
        covariances = (scatter + PRIOR_EVENTS * identity) / (counts + PRIOR_EVENTS)[:, None, None]
        covariances += LEAST_SD**2 * identity
        weights = counts / counts.sum()
        weights[-1], means[-1], covariances[-1] = BROAD_WEIGHT, 0, BROAD_SD**2 * identity
        whitening = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1)
        return Mixture(weights / weights.sum(), means, whitening)


def share_out(events: FloatArray) -> FloatArray:
    """Components × events, by expectation maximisation from centres that are some of the events."""
    channels, count = events.shape
    components = int(np.clip(count // (10 * channels), 1, COMPONENTS)) + 1
    centres = events.T[np.random.default_rng(0).choice(count, components)].astype(float)
    mixture = Mixture(np.full(components, 1 / components), centres, np.tile(2 * np.eye(channels), (components, 1, 1)))
    for iteration in range(ITERATIONS):
        some = events if iteration >= ITERATIONS - 3 else np.ascontiguousarray(events[:, iteration % 2 :: 2])
        mixture = Tally.of(some, mixture.assign(some, mixture.weights).shares).mixture()
    return mixture.assign(events, mixture.weights).shares


def warm_up() -> None:
    """Compile the kernels of a search, or load them, before a user waits."""
    one, parameters = np.ones(1), np.zeros((3, 1))
    mixture = Mixture(one, np.ones((1, 1)), np.ones((1, 1, 1)))
    placement = place(np.ones((1, 1)), parameters, one > 0, one, one)
    pulls, precisions = mixture.pull(placement.values, mixture.assign(placement.values, one).shares)
    add_derivatives(placement, parameters, one > 0, one, pulls, precisions, np.eye(1), np.zeros(3), np.eye(3))


@kernel
def _add_pulls(
    events: FloatArray, shares: FloatArray, means: FloatArray, precisions: FloatArray, pulls: FloatArray
) -> None:
    """Most events belong to two or three components, so each component gathers its own first."""
    channels, count = events.shape
    own, gaps, pull = np.empty(count, np.uint32), np.empty_like(events), np.empty(count, np.float32)
    for component in range(len(means)):
        size = 0
        for event in range(count):
            own[size] = event
            size += shares[component, event] > SLIGHT_SHARE
        for channel in range(channels):
            mean = means[component, channel]
            for at in range(size):
                gaps[channel, at] = (mean - events[channel, own[at]]) * shares[component, own[at]]
        for channel in range(channels):
            row, odd = precisions[component, channel], channels % 3
            for at in range(size):
                pull[at] = 0
            for other in range(odd):
                precision = row[other]
                for at in range(size):
                    pull[at] += precision * gaps[other, at]
            for other in range(odd, channels, 3):  # three channels a pass spare two thirds of the writing
                a, b, c = row[other], row[other + 1], row[other + 2]
                for at in range(size):
                    pull[at] += a * gaps[other, at] + b * gaps[other + 1, at] + c * gaps[other + 2, at]
            for at in range(size):
                pulls[channel, own[at]] += pull[at]
