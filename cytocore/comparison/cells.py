"""What a comparison needs to know of each sample's cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from cytocore.arrays import FloatArray


@dataclass(frozen=True)
class CellSummary:
    """The gates or populations of one tube. A sample that lacks the tube has NaN throughout."""

    tube: str
    populations: Sequence[str]
    markers: Sequence[str]
    counts: FloatArray  # samples × populations
    totals: FloatArray  # samples × populations: the events of which each count is a share, such as a gate's parent
    medians: FloatArray  # samples × populations × markers, on the transformed scale; NaN where there are no events
