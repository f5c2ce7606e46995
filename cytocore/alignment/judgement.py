"""Whether a sample is out of distribution in a way that no adjustment can mend.

A new leukaemia is unlike every training sample too, and must get its call. So each fault has a test of its own, which
novel blasts alone do not fail, and each test's limit comes from training samples that the reference was kept from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Literal

import numpy as np

from cytocore.alignment.mixture import LEAST_SD, Tally
from cytocore.alignment.search import FINE_STEPS, Candidate, Search
from cytocore.arrays import FloatArray, evenly

NEIGHBOUR = 4  # the distance to which estimates the sample's own density
ENTROPY_EVENTS = 384
LANDMARK_WEIGHT = 0.7  # in a sample's strangeness
LEAST_CORRELATION_SD = 0.1  # on Fisher's scale
SWAPS_TRIED = 8
SWAPS_TRIED_IN_TRAINING = 3
# The least room above the usual value that each limit leaves, however alike the training samples are.
FAMILIAR_ROOM = 0.4
SHIFT_ROOM = 1.0
COUPLING_ROOM = 3.0
STRANGENESS_ROOM = 4.5
SWAP_ROOM = 0.6
WIDENING = 0.2
UNSHIFTED_ROOM = 1.0  # more for a sample that fits best as it is: a new leukaemia does, and another tissue seldom
HIGHEST_SWAP_LIMIT = 2.5  # a training sample that really is swapped must not excuse all others
STRANGEST_TRIED = 5  # training samples that are searched from every start, and with markers exchanged


class Fit:
    """How a sample lies in the reference under one adjustment."""

    def __init__(self, search: Search, candidate: Candidate) -> None:
        self._search, self._candidate = search, candidate
        self._placed = search.axes.placed(search.events, candidate.adjustment)
        self._assignment = search.mixture.assign(self._placed, candidate.weights)

    @cached_property
    def divergence(self) -> float:
        """Kullback and Leibler's, from the mixture with the sample's own weights, up to a constant."""
        some = evenly(self._placed, ENTROPY_EVENTS)
        some += _jitter(some.shape)
        log_densities = self._search.mixture.assign(some, self._candidate.weights).log_densities
        return -float(log_densities.mean()) - _entropy(some)

    @cached_property
    def strangeness(self) -> float:
        """The divergence, with the populations that the sample lacks, the cells that are new, and its landmarks."""
        usual = self._search.mixture.weights
        lacking = float(usual @ np.log(usual / self._candidate.weights))
        new_cells = float(np.log1p(self._assignment.mean_shares[-1] / usual[-1])) / 2
        landmarks = self._search.surprise(self._candidate) / len(self._placed)
        return self.divergence + lacking + new_cells + LANDMARK_WEIGHT * landmarks

    @cached_property
    def correlations(self) -> FloatArray:
        """2 × channels × channels, on Fisher's scale: of ranks, and within the components."""
        tally = Tally.of(self._placed, self._assignment.shares)
        within = tally.products.sum(axis=0) - tally.sums.T @ (tally.sums / tally.counts[:, None])
        ranks = np.array([_centred_ranks(channel) for channel in self._placed])
        return np.array([_fisher(ranks @ ranks.T), _fisher(within)])


@dataclass(frozen=True)
class Fault:
    kind: Literal["swap", "coupling", "strange"]
    channels: tuple[int, ...] = ()


@dataclass
class Trial:
    """A sample as it is, and under its best adjustment. Each is worked out when it is first asked for."""

    search: Search
    from_every_start: bool = True

    @cached_property
    def unchanged(self) -> Candidate:
        return self.search.unchanged()

    @cached_property
    def best(self) -> Candidate:
        if self.from_every_start:
            return self.search.best()
        return self.search.climb(self.unchanged.adjustment, self.unchanged.weights, FINE_STEPS)

    @property
    def improvement(self) -> float:
        """In log-likelihood an event."""
        return self.best.score - self.unchanged.score

    @cached_property
    def as_it_is(self) -> Fit:
        return Fit(self.search, self.unchanged)

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.search, self.best)


def training_trials(searches: Sequence[Search]) -> list[Trial]:
    """Training samples are on their own scale, so only the strangest can find a better adjustment far from none."""
    trials = [Trial(search, from_every_start=False) for search in searches]
    for trial in _strangest(trials):
        trial.from_every_start = True
    return trials


@dataclass(frozen=True)
class Correlations:
    """The training samples' `Fit.correlations`."""

    means: FloatArray
    sds: FloatArray

    def __post_init__(self) -> None:
        if self.means.ndim != 3 or self.sds.shape != self.means.shape or (self.sds <= 0).any():
            raise ValueError("each pair of channels needs its usual correlation and a positive SD")

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "Correlations":
        values = np.array([fit.correlations for fit in fits])
        return cls(values.mean(axis=0), np.sqrt(values.var(axis=0) + LEAST_CORRELATION_SD**2))

    def coupling(self, fit: Fit) -> FloatArray:
        """Channels × channels, in SDs. Blasts change ranks' correlations; spillover, those within populations too."""
        return np.abs(((fit.correlations - self.means) / self.sds).mean(axis=0))

    def likeliest_swap(self, trial: Trial, tries: int = SWAPS_TRIED) -> tuple[float, tuple[int, ...]]:
        """The two channels whose exchange gains most, after that gain. Ranks, which need no search, shortlist them."""
        search, bent = trial.search, trial.search.axes.bent

        def rank_misfit(pair: tuple[int, int]) -> float:
            order = np.arange(len(bent))
            order[list(pair)] = pair[::-1]
            exchanged = trial.fit.correlations[0][np.ix_(order, order)]
            return float(np.sum(((exchanged - self.means[0]) / self.sds[0]) ** 2))

        pairs = [(a, b) for a, b in combinations(range(len(bent)), 2) if bent[a] == bent[b]]
        as_named = search.rough().score
        shortlist = sorted(pairs, key=rank_misfit)[:tries]
        return max([(search.with_swapped(pair).rough().score - as_named, pair) for pair in shortlist], default=(0, ()))


@dataclass(frozen=True)
class Limits:
    familiar: float  # a sample whose divergence is lower as it stands needs no search
    shift: float  # of `Trial.improvement`
    swap: float
    coupling: float
    strangeness: float
    correlations: Correlations

    def __post_init__(self) -> None:
        if self.shift <= 0:
            raise ValueError("the limit of a shift must be positive")

    @classmethod
    def of(cls, trials: Sequence[Trial], tubes: int) -> "Limits":
        """From training samples, each tried on a reference that was kept from its patient's cells.

        Each of a model's `tubes` can raise a false alarm, so the limits of faults widen with their number.
        """
        wider = 1 + WIDENING * np.log(tubes)
        fits = [trial.fit for trial in trials]
        correlations = Correlations.of(fits)
        couplings = [Correlations.of(fits[:at] + fits[at + 1 :]).coupling(fit).max() for at, fit in enumerate(fits)]
        swap = max(correlations.likeliest_swap(trial, SWAPS_TRIED_IN_TRAINING)[0] for trial in _strangest(trials))
        return cls(
            float(np.median([trial.as_it_is.divergence for trial in trials])) + FAMILIAR_ROOM,
            _limit([trial.improvement for trial in trials], SHIFT_ROOM),
            float(min(max(swap, 0) + SWAP_ROOM * wider, HIGHEST_SWAP_LIMIT)),
            _limit(couplings, COUPLING_ROOM, wider),
            _limit([fit.strangeness for fit in fits], STRANGENESS_ROOM, wider),
            correlations,
        )

    def is_familiar(self, fit: Fit) -> bool:
        is_coupled = self.correlations.coupling(fit).max() > self.coupling
        return fit.divergence < self.familiar and fit.strangeness < self.strangeness and not is_coupled

    def fault(self, trial: Trial) -> Fault | None:
        if self.is_familiar(trial.fit):
            return None
        coupling = self.correlations.coupling(trial.fit)
        gain, pair = self.correlations.likeliest_swap(trial)
        is_swapped = gain > self.swap
        # Other faults can look a little like a swap, but undoing a real one mends the sample.
        if is_swapped and gain > trial.fit.divergence - self.familiar:
            return Fault("swap", pair)
        if coupling.max() > self.coupling:
            return Fault("coupling", tuple(map(int, np.unravel_index(coupling.argmax(), coupling.shape))))
        room = UNSHIFTED_ROOM if trial.improvement < self.shift else 0
        if trial.fit.strangeness > self.strangeness + room:
            return Fault("strange")
        return Fault("swap", pair) if is_swapped else None


def _strangest(trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.as_it_is.strangeness)[:STRANGEST_TRIED]


def _limit(values: Sequence[float], room: float, wider: float = 1.0) -> float:
    """Beyond every training sample, by more the more they vary, so that few new ones pass it by chance."""
    return float(max(np.median(values) + room * wider, np.max(values) + 0.7 * np.std(values) * wider**2))


@lru_cache(maxsize=16)
def _jitter(shape: tuple[int, ...]) -> FloatArray:
    """Parts tied events, in the same way for every sample."""
    return np.random.default_rng(0).normal(0, LEAST_SD, shape).astype(np.float32)


def _entropy(events: FloatArray) -> float:
    """Kozachenko and Leonenko's estimate, up to a constant."""
    channels, count = events.shape
    lengths = np.einsum("cn,cn->n", events, events)
    squares = (-2 * events.T) @ events
    squares += lengths  # an event's own length does not change which neighbour is nearest
    squares.partition(NEIGHBOUR, axis=1)
    to_neighbour = np.maximum(squares[:, NEIGHBOUR] + lengths, 1e-6)
    return float(channels / 2 * np.log(to_neighbour).mean() + np.log(count))


def _centred_ranks(values: FloatArray) -> FloatArray:
    """Ties share their mean rank. SciPy's `rankdata` would do, but its stable sort slows every prediction."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts + len(values)) / 2)[places]


def _fisher(products: FloatArray) -> FloatArray:
    sizes = np.sqrt(np.maximum(np.diag(products), 0) + 1e-3)
    return np.arctanh(np.clip(products / np.outer(sizes, sizes), -0.99, 0.99)) * (1 - np.eye(len(products)))
