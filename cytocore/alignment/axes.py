"""The axes on which samples are compared, and the ways in which two instruments may differ along one.

A detector's gain multiplies linear values. After a logicle or an arcsinh it moves bright cells and stretches dim ones,
which no straight line does. So a channel whose scale is known is taken back to linear values x, and compared on
arcsinh(gain · x / cofactor). Every channel may also be stretched and moved, as by another lot of an antibody.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytocore.alignment.corrections import BentScale, Correction, in_cofactors
from cytocore.alignment.placement import Placement, place
from cytocore.arrays import BoolArray, FloatArray
from cytocore.flow.scales import Scale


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
        values = unit.linear(events)
        values[unit.bent] = np.arcsinh(values[unit.bent])
        values.sort(axis=1)  # sorting first is the faster
        least, low, high, greatest = np.quantile(values, [0, 0.025, 0.975, 1], axis=1)
        # Where nearly all events have one value, the rest give the spread.
        spreads = np.where(high > low, high - low, greatest - least) / 4
        return cls(list(scales), (low + high) / 2, np.where(spreads > 0, spreads, 1.0))

    @cached_property
    def bent(self) -> BoolArray:
        return np.array([isinstance(scale, BentScale) for scale in self.scales])

    def linear(self, events: FloatArray) -> FloatArray:
        """Bent channels as linear values in cofactors, and the others as they are."""
        values = events.astype(float)
        for row, scale in enumerate(self.scales):
            if isinstance(scale, BentScale):
                values[row] = in_cofactors(scale, values[row])
        return values

    def placed(self, linear: FloatArray, adjustment: Adjustment) -> FloatArray:
        """Adjusted events, in spreads from the centre, as the reference's mixture takes them."""
        return self.placement(linear, adjustment.as_array()).values

    def placement(self, linear: FloatArray, parameters: FloatArray) -> Placement:
        return place(linear, parameters, self.bent, self.centres, self.spreads)

    def corrections(self, adjustment: Adjustment) -> list[Correction]:
        stretches = np.exp(adjustment.log_stretches)
        offsets = self.centres * (1 - stretches) + adjustment.shifts * self.spreads
        numbers = np.column_stack([np.exp(adjustment.log_gains), stretches, offsets]).tolist()
        return [Correction(scale, *own) for scale, own in zip(self.scales, numbers, strict=True)]

    def adjusted(self, events: FloatArray, adjustment: Adjustment) -> FloatArray:
        """Adjusted events on their own scale."""
        rows = [correct(row) for correct, row in zip(self.corrections(adjustment), events, strict=True)]
        return np.array(rows, np.result_type(events, np.float32))
