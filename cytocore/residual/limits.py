"""The limit of detection: how many events a region must hold before normal marrow cannot explain them."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betainc, gammaincinv, gammaln, softmax

from cytocore.arrays import BoolArray, FloatArray, IntArray

FEWEST_CELLS = 5  # fewer events are no population, however empty the region is in normal marrow
USUAL_SHAPE = 4  # before any is seen, marrows' shares are expected to vary by half their mean
_MULTIPLES = np.geomspace(1 / 30, 30, 41)
_SHAPES = np.geomspace(0.1, 50, 12)


@dataclass(frozen=True)
class Reading:
    """What one region of one tube shows. Shares run from 0 to 1, and are of the tube's events."""

    cells: int  # in the region
    events: int
    share: float
    limit: float
    upper_bound: float  # of the share, at 95%
    detected: bool


@dataclass(frozen=True, eq=False)
class Blank:
    """A region's count in each normal marrow, taken with that marrow held out of the reference."""

    cells: IntArray
    events: IntArray

    @classmethod
    def of(cls, marrows: Sequence[BoolArray]) -> "Blank":
        """From whether each event of each marrow lies in the region."""
        return cls(np.array([inside.sum() for inside in marrows]), np.array([len(inside) for inside in marrows]))

    @property
    def shares(self) -> FloatArray:
        return self.cells / self.events

    def fewest_detected(self, events: int, false_alarms: float) -> int:
        """The count among so many events that only `false_alarms` of normal marrows reach."""
        shares, shapes, weights = self._fits
        odds = shares * events / (shares * events + shapes)

        def is_rare(count: int) -> bool:
            return bool(weights @ betainc(count, shapes, odds) <= false_alarms)  # the negative binomial's upper tail

        return bisect_left(range(events + 1), True, lo=FEWEST_CELLS, key=is_rare)

    @cached_property
    def _fits(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Mean shares and shapes of a negative binomial, and how well each pair explains the counts.

        Marrows differ by more than chance, and a few of them do not tell by how much. Averaging over every
        plausible fit makes the limit higher the less is known.
        """
        pooled = (self.cells.sum() + 0.5) / self.events.sum()
        shares, shapes = (grid.reshape(-1, 1) for grid in np.meshgrid(pooled * _MULTIPLES, _SHAPES))
        expected = shares * self.events
        log_likelihood = (
            gammaln(self.cells + shapes)
            - gammaln(shapes)
            + self.cells * np.log(expected / (expected + shapes))
            + shapes * np.log(shapes / (expected + shapes))
        ).sum(axis=1)
        log_prior = np.log(shares) / 2 - np.log(shapes / USUAL_SHAPE) ** 2 / 2  # Jeffreys' for the share
        weights = softmax(log_likelihood + log_prior[:, 0])
        matters = weights > 1e-7
        return shares[matters, 0], shapes[matters, 0], weights[matters]

    def read(self, inside: BoolArray, false_alarms: float, recovery: float = 1.0) -> Reading:
        """A count less the usual blank, as a share. `recovery` is the part of the clone that the region holds."""
        cells, events = int(inside.sum()), len(inside)
        background = float(np.median(self.shares))

        def share(count: float) -> float:
            return float(np.clip((count / events - background) / recovery, 0, 1))

        needed = self.fewest_detected(events, false_alarms)
        upper_count = gammaincinv(cells + 1, 0.95)
        return Reading(cells, events, share(cells), share(needed), share(upper_count), cells >= needed)
