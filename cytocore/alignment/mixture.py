"""The reference: a Gaussian mixture of the events of some samples, with one broad component for cells it never saw."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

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
    def scaled_precisions(self) -> FloatArray:
        """To a unit diagonal."""
        sizes = np.sqrt(np.einsum("kcc->kc", self.precisions))
        return self.precisions / (sizes[:, None] * sizes[:, :, None])

    @cached_property
    def _coefficients(self) -> FloatArray:
        """Components × `_monomials`: a log density is a quadratic, so one matrix product gives them all."""
        linear = np.einsum("kcd,kd->kc", self.precisions, self.means)
        constant = np.linalg.slogdet(self.whitening)[1] - (linear * self.means).sum(axis=1) / 2
        first, second = _pairs(self.means.shape[1])
        quadratic = self.precisions[:, first, second] * np.where(first == second, -0.5, -1)
        return np.column_stack([constant, linear, quadratic]).astype(np.float32)

    def assign(self, events: FloatArray, weights: FloatArray) -> "Assignment":
        """`events` is channels × events."""
        shares = np.hstack([self._coefficients @ _monomials(events[:, block]) for block in _blocks(events)])
        shares += np.log(weights, dtype=np.float32)[:, None]
        largest = shares.max(axis=0)
        shares -= largest
        np.exp(shares.clip(-30, None, out=shares), out=shares)  # smaller floats are slow to compute with
        total = shares.sum(axis=0)
        shares /= total
        return Assignment(shares, largest + np.log(total))

    def pull(self, events: FloatArray, shares: FloatArray) -> FloatArray:
        """Channels × events: the gradient of each event's log density."""
        pulls = np.zeros_like(events)
        _add_pulls(events, shares, self.means.astype(np.float32), self.precisions.astype(np.float32), pulls)
        return pulls


@dataclass(frozen=True)
class Assignment:
    shares: FloatArray  # components × events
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
    """Compile the kernel, or load it, before a user waits."""
    one = np.ones((1, 1), np.float32)
    _add_pulls(one, one, one, one[None], one.copy())


def _blocks(events: FloatArray) -> list[slice]:
    return [slice(first, first + BLOCK_EVENTS) for first in range(0, events.shape[1], BLOCK_EVENTS)]


def _monomials(events: FloatArray) -> FloatArray:
    """A row of ones, the channels, and the product of each of `_pairs`."""
    channels, count = events.shape
    terms = np.empty((1 + channels + len(_pairs(channels)[0]), count), np.float32)
    terms[0], terms[1 : 1 + channels] = 1, events
    row = 1 + channels
    for first in range(channels):
        np.multiply(events[first], events[first:], out=terms[row : row + channels - first])
        row += channels - first
    return terms


@cache
def _pairs(channels: int) -> tuple[IntArray, ...]:
    return np.triu_indices(channels)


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
            for at in range(size):
                pull[at] = 0
            for other in range(channels):
                precision = precisions[component, channel, other]
                for at in range(size):
                    pull[at] += precision * gaps[other, at]
            for at in range(size):
                pulls[channel, own[at]] += pull[at]
