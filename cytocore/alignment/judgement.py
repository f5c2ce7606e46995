"""Whether a sample is out of distribution in a way that no adjustment can mend.

A new leukaemia is unlike every training sample too, and must get its call. So each fault has a test of its own, which
novel blasts alone do not fail, and each test's limit comes from training samples that the reference was kept from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.stats import rankdata

from cytocore.alignment.landmarks import evenly
from cytocore.alignment.mixture import LEAST_SD, Tally
from cytocore.alignment.search import Candidate, Search
from cytocore.arrays import FloatArray

NEIGHBOUR = 4  # the distance to which estimates the sample's own density
ENTROPY_EVENTS = 384
LEAST_CORRELATION_SD = 0.1  # on Fisher's scale
SWAPS_TRIED = 10
# The least room above the usual value that each limit leaves, however alike the training samples are.
FAMILIAR_ROOM = 0.4
SHIFT_ROOM = 1.0
COUPLING_ROOM = 3.0
STRANGENESS_ROOM = 4.5
SWAP_LIMIT = 0.6  # in log-likelihood an event


@dataclass(frozen=True)
class Fit:
    """How a sample lies in the reference under one adjustment."""

    divergence: float  # Kullback and Leibler's, from the mixture with the sample's own weights, up to a constant
    strangeness: float  # that, with the populations that it lacks, the cells that are new, and its landmarks
    correlations: FloatArray  # 2 × channels × channels, on Fisher's scale: of ranks, and within the components

    @classmethod
    def of(cls, search: Search, candidate: Candidate) -> "Fit":
        mixture, channels = search.mixture, len(search.events)
        placed = search.axes.placed(search.events, candidate.adjustment)
        shares = mixture.assign(placed, candidate.weights).shares
        some = evenly(placed, ENTROPY_EVENTS)
        some = some + np.random.default_rng(0).normal(0, LEAST_SD, some.shape).astype(np.float32)  # parts tied events
        divergence = -float(mixture.assign(some, candidate.weights).log_densities.mean()) - _entropy(some)
        lacking = float(mixture.weights @ np.log(mixture.weights / candidate.weights))
        new_cells = float(np.log1p(shares[-1].mean() / mixture.weights[-1])) / 2
        landmarks = search.usual.surprise(search.axes.placed(search.landmarks, candidate.adjustment)) / channels
        tally = Tally.of(placed, shares)
        within = tally.products.sum(axis=0) - tally.sums.T @ (tally.sums / tally.counts[:, None])
        ranks = rankdata(placed, axis=1) - (placed.shape[1] + 1) / 2
        correlations = np.array([_fisher(ranks @ ranks.T), _fisher(within)])
        return cls(divergence, divergence + lacking + new_cells + landmarks * 0.7, correlations)


@dataclass(frozen=True)
class Fault:
    kind: Literal["swap", "coupling", "strange"]
    channels: tuple[int, ...] = ()


@dataclass(frozen=True)
class Limits:
    familiar: float  # a sample whose divergence is lower as it stands needs no search
    shift: float  # of the log-likelihood an event that the best adjustment gains
    coupling: float
    strangeness: float
    correlations: FloatArray
    correlation_sds: FloatArray

    def __post_init__(self) -> None:
        shape = self.correlations.shape
        if len(shape) != 3 or self.correlation_sds.shape != shape or (self.correlation_sds <= 0).any():
            raise ValueError("each pair of channels needs its usual correlation and a positive SD")

    @classmethod
    def of(cls, as_they_are: Sequence[Fit], adjusted: Sequence[Fit], gains: Sequence[float]) -> "Limits":
        correlations = np.array([fit.correlations for fit in adjusted])
        couplings = []
        for sample, own in enumerate(correlations):
            others = np.delete(correlations, sample, axis=0)
            couplings.append(_coupling(own, others.mean(axis=0), _sds(others)).max())
        return cls(
            float(np.median([fit.divergence for fit in as_they_are])) + FAMILIAR_ROOM,
            _limit(gains, SHIFT_ROOM),
            _limit(couplings, COUPLING_ROOM),
            _limit([fit.strangeness for fit in adjusted], STRANGENESS_ROOM),
            correlations.mean(axis=0),
            _sds(correlations),
        )

    def is_familiar(self, fit: Fit) -> bool:
        return fit.divergence < self.familiar and fit.strangeness < self.strangeness and not self._coupled(fit)

    def fault(self, search: Search, best: Candidate) -> Fault | None:
        fit = Fit.of(search, best)
        if self.is_familiar(fit):
            return None
        if pair := self._swapped(search, fit):
            return Fault("swap", pair)
        if pair := self._coupled(fit):
            return Fault("coupling", pair)
        return Fault("strange") if fit.strangeness > self.strangeness else None

    def _coupled(self, fit: Fit) -> tuple[int, ...]:
        """Two channels that rise together far more, or less, than they should: the mark of wrong compensation."""
        coupling = _coupling(fit.correlations, self.correlations, self.correlation_sds)
        if coupling.max() <= self.coupling:
            return ()
        return tuple(map(int, np.unravel_index(coupling.argmax(), coupling.shape)))

    def _swapped(self, search: Search, fit: Fit) -> tuple[int, ...]:
        """Two channels whose exchange makes the sample far likelier. Ranks, which no gain changes, choose which to try."""

        def rank_misfit(pair: tuple[int, int]) -> float:
            order = np.arange(len(search.events))
            order[list(pair)] = pair[::-1]
            exchanged = fit.correlations[0][np.ix_(order, order)]
            return float(np.sum(((exchanged - self.correlations[0]) / self.correlation_sds[0]) ** 2))

        bent = search.axes.bent
        pairs = [(a, b) for a, b in combinations(range(len(bent)), 2) if bent[a] == bent[b]]
        scores = {pair: search.with_swapped(pair).rough().score for pair in sorted(pairs, key=rank_misfit)[:SWAPS_TRIED]}
        best = max(scores, key=scores.__getitem__, default=None)
        return best if best and scores[best] - search.rough().score > SWAP_LIMIT else ()


def _limit(values: Sequence[float], room: float) -> float:
    """Beyond every training sample, by more the more they vary, so that few new ones pass it by chance."""
    return float(max(np.median(values) + room, np.max(values) + 0.7 * np.std(values)))


def _entropy(events: FloatArray) -> float:
    """Kozachenko and Leonenko's estimate, up to a constant."""
    lengths = np.einsum("cn,cn->n", events, events)
    squares = np.partition(lengths + lengths[:, None] - 2 * events.T @ events, NEIGHBOUR, axis=1)[:, NEIGHBOUR]
    return float(len(events) / 2 * np.log(np.maximum(squares, 1e-6)).mean() + np.log(events.shape[1]))


def _fisher(products: FloatArray) -> FloatArray:
    sizes = np.sqrt(np.maximum(np.diag(products), 0) + 1e-3)
    return np.arctanh(np.clip(products / np.outer(sizes, sizes), -0.99, 0.99)) * (1 - np.eye(len(products)))


def _sds(correlations: FloatArray) -> FloatArray:
    return np.sqrt(correlations.var(axis=0) + LEAST_CORRELATION_SD**2)


def _coupling(correlations: FloatArray, usual: FloatArray, sds: FloatArray) -> FloatArray:
    """Channels × channels. Blasts change the correlation of ranks; spillover changes that within populations too."""
    return np.abs(((correlations - usual) / sds).mean(axis=0))
