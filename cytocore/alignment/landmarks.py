"""Where a sample's dimmest and brightest cells lie. That depends on the instrument more than on the cells' shares."""

from dataclasses import dataclass

import numpy as np

from cytocore.alignment.axes import Adjustment, Axes
from cytocore.arrays import FloatArray, evenly
from cytocore.measurements import Tube
from cytocore.selection import channel_statistic

LEVELS = (0.01, 0.1, 0.9, 0.99)
SHOWN_LEVELS = (0.01, 0.1, 0.5, 0.9, 0.99)
SHOWN_EVENTS = 4096
LEAST_WIDTH = 0.1  # in spreads
UNKNOWN_WIDTH = 0.5  # what the width is taken for until several samples show it
TAILS = 3  # degrees of freedom of Student's t: another instrument may have quite another floor


def landmarks_of(events: FloatArray) -> FloatArray:
    """Channels × `LEVELS`. They are events' own values, so a change of scale carries them along."""
    return np.sort(events, axis=1)[:, (np.array(LEVELS) * events.shape[1]).astype(int)]


def shown_quantiles(tube: Tube) -> FloatArray:
    """Channels × `SHOWN_LEVELS`, for reports. Not numbers if the tube has no events."""

    def compute(events: FloatArray) -> FloatArray:
        if not events.shape[1]:
            return np.full((len(events), len(SHOWN_LEVELS)), np.nan)
        return np.quantile(evenly(events, SHOWN_EVENTS), SHOWN_LEVELS, axis=1).T

    return channel_statistic(tube, "shown quantiles 1", compute)


@dataclass(frozen=True)
class Landmarks:
    """Channels × `LEVELS`: where the reference's samples have theirs, placed on its axes, and how much that varies."""

    centres: FloatArray
    widths: FloatArray

    def __post_init__(self) -> None:
        if self.centres.shape != self.widths.shape or self.centres.shape[1:] != (len(LEVELS),):
            raise ValueError("each channel needs its landmarks")
        if (self.widths <= 0).any():
            raise ValueError("a landmark's width must be positive")

    @classmethod
    def of(cls, placed: FloatArray) -> "Landmarks":
        """From samples × channels × `LEVELS`."""
        variances = (placed.var(axis=0) * len(placed) + UNKNOWN_WIDTH**2) / len(placed)
        return cls(np.median(placed, axis=0).astype(float), np.sqrt(variances + LEAST_WIDTH**2, dtype=float))

    def surprise(self, placed: FloatArray) -> float:
        """Minus the log-likelihood of a sample's landmarks, from 0."""
        departures = (placed - self.centres) / self.widths
        return float((TAILS + 1) / 2 * np.log1p(departures**2 / TAILS).sum())

    def pull(self, placed: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The gradient of that log-likelihood, and the precision of the Gaussian that would pull as hard."""
        gaps = self.centres - placed
        precisions = (TAILS + 1) / (TAILS * self.widths**2 + gaps**2)
        return precisions * gaps, precisions

    def gains_by_dimmest(self, axes: Axes, linear: FloatArray) -> FloatArray:
        """The log gains that give the two dim landmarks their usual size, or −∞. Either alone may lie at zero."""
        target = self.centres * axes.spreads[:, None] + axes.centres[:, None]
        with np.errstate(all="ignore"):
            log_gains = np.log(np.linalg.norm(np.sinh(target[:, :2]), axis=1) / np.linalg.norm(linear[:, :2], axis=1))
        return np.where(axes.bent & np.isfinite(log_gains), log_gains, -np.inf)

    def starts(self, axes: Axes, linear: FloatArray) -> list[Adjustment]:
        """Adjustments that match the dim end, the bright end, the bulk, or all channels by one gain."""
        target = self.centres * axes.spreads[:, None] + axes.centres[:, None]
        with np.errstate(all="ignore"):
            ratios = np.log(np.sinh(target) / linear)
        bright = np.where(np.isfinite(ratios[:, -1]), ratios[:, -1], 0)
        dim, bulk = (np.where(np.isfinite(ratios[:, level]), ratios[:, level], bright) for level in (0, -2))
        # Each has the gains of bent channels, and the two landmarks by which the other channels are matched.
        ways = [(dim, [0, 2]), (bright, [0, 3]), (bulk, [1, 2])]
        if axes.bent.any():
            ways.append((np.full(len(linear), np.median(np.array([dim, bright])[:, axes.bent])), [0, 3]))
        standardised = ((linear - axes.centres[:, None]) / axes.spreads[:, None]).astype(np.float32)
        starts, none = [], np.zeros(len(linear))
        for log_gains, ends in ways:
            own, wanted = standardised[:, ends], self.centres[:, ends]
            with np.errstate(all="ignore"):
                log_stretches = np.log(np.ptp(wanted, axis=1) / np.ptp(own, axis=1))
            log_stretches[~np.isfinite(log_stretches)] = 0
            shifts = wanted.mean(axis=1) - own.mean(axis=1) * np.exp(log_stretches)
            starts.append(Adjustment(*np.where(axes.bent, [log_gains, none, none], [none, log_stretches, shifts])))
        return starts
