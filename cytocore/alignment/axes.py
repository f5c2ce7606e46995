"""The axes on which samples are compared, and the ways in which two instruments may differ along one.

A detector's gain multiplies linear values. After a logicle or an arcsinh it moves bright cells and stretches dim ones,
which no straight line does. So a channel whose scale is known is taken back to linear values x, and compared on
arcsinh(gain · x / cofactor). Any channel may also be stretched and moved, as by another lot of an antibody.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from cytocore.arrays import BoolArray, FloatArray
from cytocore.flow.scales import Arcsinh, Hyperlog, Logicle, Scale

FARTHEST = 12.0  # spreads from the centre; an event beyond counts as there


@dataclass(frozen=True)
class Adjustment:
    """What is done to each channel. Zeros change nothing."""

    log_gains: FloatArray  # of linear values; 0 where the scale is not known
    log_stretches: FloatArray  # about the reference's centre
    shifts: FloatArray  # in spreads

    @classmethod
    def none(cls, channels: int) -> "Adjustment":
        return cls(*np.zeros((3, channels)))

    def as_array(self) -> FloatArray:
        return np.array([self.log_gains, self.log_stretches, self.shifts])

    def __sub__(self, other: "Adjustment") -> "Adjustment":
        return Adjustment(*(self.as_array() - other.as_array()))


@dataclass(frozen=True)
class Axes:
    """Arrays of events are channels × events."""

    scales: list[Scale | None]
    centres: FloatArray
    spreads: FloatArray

    def __post_init__(self) -> None:
        if not self.centres.shape == self.spreads.shape == (len(self.scales),) or (self.spreads <= 0).any():
            raise ValueError("each channel needs a centre and a positive spread")

    @classmethod
    def of(cls, events: FloatArray, scales: Sequence[Scale | None]) -> "Axes":
        unit = cls(list(scales), np.zeros(len(events)), np.ones(len(events)))
        values = unit.compressed(unit.linear(events), np.zeros(len(events)))
        least, low, high, greatest = np.quantile(values, [0, 0.025, 0.975, 1], axis=1)
        # Where nearly all events have one value, the rest give the spread.
        spreads = np.where(high > low, high - low, greatest - least) / 4
        return cls(list(scales), (low + high) / 2, np.where(spreads > 0, spreads, 1.0))

    @cached_property
    def bent(self) -> BoolArray:
        """The channels on a scale that is linear about zero and logarithmic beyond."""
        return np.array([isinstance(scale, Arcsinh | Logicle | Hyperlog) for scale in self.scales])

    def linear(self, events: FloatArray) -> FloatArray:
        """Bent channels as linear values in cofactors, and the others as they are."""
        values = events.astype(float)
        for row in np.flatnonzero(self.bent):
            values[row] = _linear(self.scales[row], values[row])
        return values

    def compressed(self, linear: FloatArray, log_gains: FloatArray) -> FloatArray:
        values = linear * np.exp(log_gains, dtype=linear.dtype)[:, None]
        values[self.bent] = np.arcsinh(values[self.bent])
        return values

    def standardised(self, compressed: FloatArray) -> FloatArray:
        return ((compressed - self.centres[:, None]) / self.spreads[:, None]).astype(np.float32)

    def placed(self, linear: FloatArray, adjustment: Adjustment) -> FloatArray:
        """Adjusted events, in spreads from the centre, as the reference's mixture takes them."""
        values = self.standardised(self.compressed(linear, adjustment.log_gains))
        values *= np.exp(adjustment.log_stretches, dtype=np.float32)[:, None]
        values += adjustment.shifts.astype(np.float32)[:, None]
        return values.clip(-FARTHEST, FARTHEST)

    def adjusted(self, events: FloatArray, adjustment: Adjustment) -> FloatArray:
        """Adjusted events on their own scale."""
        stretches = np.exp(adjustment.log_stretches)
        offsets = self.centres * (1 - stretches) + adjustment.shifts * self.spreads
        adjusted = np.empty(events.shape, np.result_type(events, np.float32))
        for row, scale in enumerate(self.scales):
            if scale and self.bent[row]:
                values = np.arcsinh(_linear(scale, events[row]) * np.exp(adjustment.log_gains[row]))
                values = np.clip(values * stretches[row] + offsets[row], -40, 40)
                adjusted[row] = scale.fast(np.sinh(values) * _cofactor(scale))
            else:
                adjusted[row] = events[row] * stretches[row] + offsets[row]
        return adjusted


@lru_cache(maxsize=64)
def _cofactor(scale: Scale) -> float:
    """That of the arcsinh which has this scale's slopes at zero and far from it."""
    zero, large, larger = scale(np.array([0, 1e16, np.e * 1e16]))
    small = scale.inverse(np.array([zero + 1e-4]))[0]
    return float((larger - large) * small / 1e-4)


def _linear(scale: Scale | None, values: FloatArray) -> FloatArray:
    assert scale
    return scale.inverse(values.astype(float)) / _cofactor(scale)
