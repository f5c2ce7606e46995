"""Which histograms Vilar's method takes of a panel, and where their edges lie."""

from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.measurements import Channel, EventCohort
from cytocore.predictors.model import require
from cytocore.selection import channels_of
from cytocore.statistics.histograms import BINS

UNIT_EDGES = tuple((step * 10 + 1) / 100 for step in range(BINS + 1))  # 0.01, 0.11 … 0.91
FORWARD_SCATTER_EDGES = tuple(10 ** (2 + edge) for edge in UNIT_EDGES)
LEAST_UNTRANSFORMED = 64  # no logarithmic scale reaches this
COFACTOR = 150
OPEN_END = 1e38  # beyond any event, yet a number that float32 and JSON can hold


@dataclass(frozen=True)
class Axis:
    channel: Channel
    edges: tuple[float, ...]

    def __post_init__(self) -> None:
        rising = list(self.edges) == sorted(self.edges)
        require(rising and len(self.edges) == BINS + 1, f"an axis needs {BINS + 1} rising edges")


def histogram_channels(cohort: EventCohort) -> list[list[Channel]]:
    """For each tube and each of its own markers: the tube's backbone, then that marker.

    The backbone is whichever the tube has of side scatter, forward scatter and CD45. A marker that all tubes share
    stands in for an absent CD45.
    """
    markers = [[channel.marker for channel in tube if not channel.is_scatter] for tube in cohort.panel.values()]
    shared = [marker for marker in markers[0] if len(markers) > 1 and all(marker in others for others in markers)]
    histograms = []
    for channels in cohort.panel.values():
        first = {channel.marker: channel for channel in reversed(channels)}
        anchor = shared[0] if shared and "CD45" not in first else "CD45"
        backbone = [first[marker] for marker in ("SSC", anchor, "FSC") if marker in first]
        own = [channel for channel in channels if channel not in backbone]
        histograms += [[*backbone, channel] for channel in own] if own else [backbone]
    return histograms


def learn_axes(cohort: EventCohort, summaries: FloatArray) -> dict[Channel, Axis]:
    """Each channel's edges, from the scale on which the samples with these summaries lie."""
    mean, sd, _, _, least, greatest, _ = summaries.transpose(2, 0, 1)
    lows, highs = np.maximum(least, mean - 3 * sd), np.minimum(greatest, mean + 3 * sd)
    widest = np.column_stack([lows.min(axis=0), highs.max(axis=0)]).tolist()
    usual = np.column_stack([np.median(lows, axis=0), np.median(highs, axis=0)]).tolist()
    spans = zip(channels_of(cohort), widest, usual, strict=True)
    return {channel: Axis(channel, _edges(channel, *span)) for channel, *span in spans}


def _edges(channel: Channel, widest: list[float], usual: list[float]) -> tuple[float, ...]:
    """Vilar's own on the scales of his data: logicle from 0 to 1, and forward scatter of ten bits."""
    low, high = widest
    if -0.25 <= low <= 0.8 and 0.125 <= high <= 1.125:
        return UNIT_EDGES
    if channel.marker == "FSC" and low >= 0 and 256 <= high <= 1024:
        return FORWARD_SCATTER_EDGES
    untransformed = max(high, -low) >= LEAST_UNTRANSFORMED
    # The median sample's span, rounded, is the same for most training sets, which then share their cached histograms.
    low, high = usual if usual[1] > usual[0] else widest
    if untransformed:
        low, high = np.arcsinh([low / COFACTOR, high / COFACTOR])
    step = 2 ** np.floor(np.log2((high - low) / 4)) if high > low else 1.0
    inner = np.linspace(np.floor(low / step), np.floor(high / step) + 1, BINS + 1)[1:-1] * step
    return -OPEN_END, *(COFACTOR * np.sinh(inner) if untransformed else inner).tolist(), OPEN_END
