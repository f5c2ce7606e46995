"""How common a cell is in a sample: a mixture fitted to the sample's events, and its density."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lgamma

import numpy as np

from cytocore.arrays import FloatArray, evenly
from cytocore.gaussians import blocks, distance_coefficients, monomials, split_totals, to_shares
from cytocore.measurements import Tube

COMPONENTS = 24
FITTED_EVENTS = 10_000
ROUNDS = 15
EVENTS_PER_COMPONENT = 40
NARROWEST = 0.1  # of a channel's SD; events piled on the end of a scale would otherwise make a spike
# Populations are scored as Student's t. Those of marrows not yet seen get longer tails than a sample's own.
LONG_TAILS, SHORT_TAILS = 4, 30
_BLOCK_VALUES = 2**17  # events × components that stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: FloatArray
    means: FloatArray  # components × channels
    covariances: FloatArray

    @classmethod
    def fit(cls, events: FloatArray) -> "Mixture":
        """Expectation-maximisation from k-means++ seeds, which give a rare population a component of its own."""
        from sklearn.cluster import kmeans_plusplus

        events = evenly(events, FITTED_EVENTS).astype(np.float64)
        centre, spread = events.mean(axis=1), events.std(axis=1)
        spread[spread == 0] = 1
        points = (events - centre[:, None]) / spread[:, None]
        count = int(np.clip(points.shape[1] // EVENTS_PER_COMPONENT, 1, COMPONENTS))
        seeds = kmeans_plusplus(points.T, count, random_state=0)[0]
        identities = np.tile(np.eye(len(points)), (count, 1, 1))
        mixture = cls(np.full(count, 1 / count), seeds, identities / 4)
        terms = [monomials(points[:, block]) for block in blocks(points)]
        for _ in range(ROUNDS):
            mixture = mixture._improved(terms)
        return cls(mixture.weights, centre + mixture.means * spread, mixture.covariances * np.outer(spread, spread))

    @classmethod
    def of_tube(cls, tube: Tube) -> "Mixture":
        """The mixture of a tube's events, which is fitted once and then remembered."""
        rows = tube.statistic("marrow mixture 2", lambda events: cls.fit(events).to_rows())
        return cls.from_rows(rows)

    @classmethod
    def average(cls, mixtures: Sequence["Mixture"]) -> "Mixture":
        return cls(
            np.concatenate([mixture.weights for mixture in mixtures]) / len(mixtures),
            np.concatenate([mixture.means for mixture in mixtures]),
            np.concatenate([mixture.covariances for mixture in mixtures]),
        )

    def widened(self, spread: FloatArray) -> "Mixture":
        """The same populations, each free to lie about `spread` away in every channel."""
        return Mixture(self.weights, self.means, self.covariances + np.diag(spread**2))

    def to_rows(self) -> FloatArray:
        """A row for each component: its weight, its mean and its covariance."""
        return np.column_stack([self.weights, self.means, self.covariances.reshape(len(self.weights), -1)])

    @classmethod
    def from_rows(cls, rows: FloatArray) -> "Mixture":
        channels = int(np.sqrt(rows.shape[1] - 1))  # a row has 1 + d + d² numbers
        return cls(rows[:, 0], rows[:, 1 : 1 + channels], rows[:, 1 + channels :].reshape(-1, channels, channels))

    def log_density(self, events: FloatArray, freedom: int = SHORT_TAILS) -> FloatArray:
        """At each of channels × events, with Student's t of so many degrees of freedom for each component."""
        centre = self.weights @ self.means  # products of centred values keep their digits in single precision
        centred = Mixture(self.weights, self.means - centre, self.covariances)
        coefficients = (centred._distance_coefficients() / freedom).astype(np.float32)
        coefficients[:, 0] += 1
        power = -(freedom + len(events)) / 2
        constant = lgamma(-power) - lgamma(freedom / 2) - len(events) / 2 * np.log(np.pi * freedom)
        heights = self._log_heights() + constant
        density = np.empty(events.shape[1], dtype=np.float32)
        step = max(_BLOCK_VALUES // len(heights), 256)
        for start in range(0, len(density), step):
            block = events[:, start : start + step] - centre[:, None]
            logs = coefficients @ monomials(block)
            np.log(np.maximum(logs, 1, out=logs), out=logs)
            logs *= power
            _, density[start : start + step] = to_shares(logs, heights)
        return density

    def _log_heights(self) -> FloatArray:
        return np.log(self.weights) - np.linalg.slogdet(self.covariances)[1] / 2

    def _distance_coefficients(self) -> FloatArray:
        return distance_coefficients(self.means, np.linalg.inv(self.covariances))

    def _improved(self, terms: Sequence[FloatArray]) -> "Mixture":
        """One round of expectation-maximisation on blocks of monomials. An emptied component is dropped."""
        coefficients, heights = (self._distance_coefficients() / -2).astype(np.float32), self._log_heights()
        totals = np.zeros(coefficients.shape)
        for block in terms:
            shares = coefficients @ block
            to_shares(shares, heights)
            totals += shares @ block.T
        channels = self.means.shape[1]
        kept = totals[:, 0] >= min(channels + 1, totals[:, 0].max())
        sizes, sums, products = split_totals(totals[kept], channels)
        means = sums / sizes[:, None]
        covariances = products / sizes[:, None, None] - means[:, :, None] * means[:, None, :]
        return Mixture(sizes / sizes.sum(), means, covariances + NARROWEST**2 * np.eye(channels))
