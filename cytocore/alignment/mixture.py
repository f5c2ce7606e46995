"""The reference: a Gaussian mixture of the events of some samples, with one broad component for cells it never saw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytocore.arrays import FloatArray

COMPONENTS = 24
ITERATIONS = 12
# Events are in units of their channel's spread.
LEAST_SD = 0.1  # events that pile up on the edge of a range would otherwise get a component of no width
BROAD_SD = 2.0
BROAD_WEIGHT = 0.01
PRIOR_EVENTS = 2.0  # of unit spread, in each component: one with few events stays wide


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
    def _stacked(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """All components' whitening as one matrix, so that one product serves them all."""
        matrix = self.whitening.transpose(0, 2, 1).reshape(-1, self.means.shape[1])
        offsets = np.einsum("kc,kcw->kw", self.means, self.whitening).reshape(-1, 1)
        log_heights = np.linalg.slogdet(self.whitening)[1][:, None]
        return matrix.astype(np.float32), offsets.astype(np.float32), log_heights.astype(np.float32)

    def assign(self, events: FloatArray, weights: FloatArray) -> "Assignment":
        """`events` is channels × events."""
        matrix, offsets, log_heights = self._stacked
        whitened = matrix @ events
        whitened -= offsets
        whitened = whitened.reshape(*self.means.shape, -1)
        logs = (
            log_heights + np.log(weights, dtype=np.float32)[:, None] - np.einsum("kcn,kcn->kn", whitened, whitened) / 2
        )
        largest = logs.max(axis=0)
        shares = np.exp(np.maximum(logs - largest, -30))  # smaller floats are slow to compute with
        total = shares.sum(axis=0)
        return Assignment(shares / total, largest + np.log(total), whitened)

    def pull(self, assignment: "Assignment") -> FloatArray:
        """Channels × events: the gradient of each event's log density."""
        weighted = assignment.whitened * assignment.shares[:, None]
        return -(self._stacked[0].T @ weighted.reshape(-1, weighted.shape[2]))


@dataclass(frozen=True)
class Assignment:
    shares: FloatArray  # components × events
    log_densities: FloatArray  # of each event, up to a constant
    whitened: FloatArray  # components × channels × events


@dataclass(frozen=True)
class Tally:
    """Each component's number of events, their sum and their sum of products. A sample's can be taken out again."""

    counts: FloatArray
    sums: FloatArray
    products: FloatArray

    @classmethod
    def of(cls, events: FloatArray, shares: FloatArray) -> "Tally":
        products = np.array([(events * share) @ events.T for share in shares], dtype=float)
        return cls(shares.sum(axis=1, dtype=float), (shares @ events.T).astype(float), products)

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
