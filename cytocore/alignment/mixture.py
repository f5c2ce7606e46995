"""The reference: a Gaussian mixture of the events of some samples, with one broad component for cells it never saw."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cytocore.alignment.placement import add_derivatives, place
from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import kernel

COMPONENTS = 24
ITERATIONS = 12
BLOCK_EVENTS = 1024  # whose products are held at once
# Events are in units of their channel's spread.
LEAST_SD = 0.1  # events that pile up on the edge of a range would otherwise get a component of no width
BROAD_SD = 2.0
BROAD_WEIGHT = 0.01
PRIOR_EVENTS = 2.0  # of unit spread, in each component: one with few events stays wide
LEAST_LOG_SHARE = np.float32(-30)  # smaller floats are slow to compute with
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
        """Components × `_monomials`: a log density is a quadratic, so one matrix product gives them all."""
        linear = np.einsum("kcd,kd->kc", self.precisions, self.means)
        constant = np.linalg.slogdet(self.whitening)[1] - (linear * self.means).sum(axis=1) / 2
        first, second = _pairs(self.means.shape[1])
        quadratic = self.precisions[:, first, second] * np.where(first == second, -0.5, -1)
        return np.column_stack([constant, linear, quadratic]).astype(np.float32)

    @cached_property
    def _single_precision(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The means, the precisions, and their diagonals as channels × components."""
        precisions = self.precisions.astype(np.float32)
        return self.means.astype(np.float32), precisions, np.einsum("kcc->ck", precisions).copy()

    def assign(self, events: FloatArray, weights: FloatArray) -> "Assignment":
        """`events` is channels × events."""
        shares = np.empty((len(weights), events.shape[1]), np.float32)
        for block in _blocks(events):
            np.matmul(self._coefficients, _monomials(events[:, block]), out=shares[:, block])
        largest = _weigh(shares, weights)
        totals, mean_shares = _normalise(np.exp(shares, out=shares))
        return Assignment(shares, mean_shares, largest + np.log(totals))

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
        channels = len(events)
        totals = np.sum([shares[:, block] @ _monomials(events[:, block]).T for block in _blocks(events)], 0, float)
        products, (first, second) = np.empty((len(shares), channels, channels)), _pairs(channels)
        products[:, first, second] = products[:, second, first] = totals[:, 1 + channels :]
        return cls(totals[:, 0], totals[:, 1 : 1 + channels], products)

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


def _blocks(events: FloatArray) -> list[slice]:
    return [slice(first, first + BLOCK_EVENTS) for first in range(0, events.shape[1], BLOCK_EVENTS)]


def _monomials(events: FloatArray) -> FloatArray:
    """A row of ones, the channels, and the product of each of `_pairs`."""
    return _products(np.array(events, np.float32, order="C"))


@cache
def _pairs(channels: int) -> tuple[IntArray, ...]:
    return np.triu_indices(channels)


@kernel
def _products(events: FloatArray) -> FloatArray:
    channels, count = events.shape
    terms = np.empty(((channels + 1) * (channels + 2) // 2, count), np.float32)
    for event in range(count):
        terms[0, event] = 1
    row = 1 + channels
    for first in range(channels):
        for event in range(count):
            terms[1 + first, event] = events[first, event]
        for second in range(first, channels):
            for event in range(count):
                terms[row, event] = events[first, event] * events[second, event]
            row += 1
    return terms


@kernel
def _weigh(log_densities: FloatArray, weights: FloatArray) -> FloatArray:
    """Add the components' log weights, and take off each event's largest sum, which is returned."""
    components, count = log_densities.shape
    largest = np.empty(count, np.float32)
    for event in range(count):
        largest[event] = -np.inf
    for component in range(components):
        log_weight = np.float32(math.log(weights[component]))
        for event in range(count):
            log_densities[component, event] += log_weight
            largest[event] = max(largest[event], log_densities[component, event])
    for component in range(components):
        for event in range(count):
            log_densities[component, event] = max(log_densities[component, event] - largest[event], LEAST_LOG_SHARE)
    return largest


@kernel
def _normalise(shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Make each event's shares add up to 1. Gives what they added up to, and each component's mean share."""
    components, count = shares.shape
    totals, means = np.empty(count, np.float32), np.empty(components)
    for event in range(count):
        totals[event] = 0
    for component in range(components):
        for event in range(count):
            totals[event] += shares[component, event]
    for component in range(components):
        total = np.float32(0)
        for event in range(count):
            shares[component, event] /= totals[event]
            total += shares[component, event]
        means[component] = total / count
    return totals, means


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
