"""A sample's cells over the outline of normal marrow, with the abnormal ones coloured."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from cytocore.arrays import BoolArray, FloatArray, IntArray, evenly
from cytocore.flow.plots import ticks
from cytocore.measurements import Channel
from cytocore.residual.dot_plot import DotPlot, PlotAxis

PIXELS = 420
SHOWN_EVENTS = 10_000
RARE_EVENTS = 300  # so few abnormal cells are drawn large, or they would be overlooked
OUTLINED_SHARES = (0.6, 0.95)  # of normal marrow's cells, within each line
_OUTLINE_BINS = 105
_OTHER, _ABNORMAL, _OUTLINE = 1, 2, 3
_PALETTE = bytes.fromhex("ffffff 9aa1ab d55e00 0072b2")


@dataclass(frozen=True, eq=False)
class PlottedTube:
    channels: Sequence[Channel]
    events: FloatArray  # channels × events
    abnormal: BoolArray
    normal: FloatArray | None  # channels × events of normal marrows

    def overview(self) -> tuple[int, int]:
        """CD45 against side scatter, as far as the tube has them."""
        markers = [channel.marker for channel in self.channels]
        up = markers.index("SSC") if "SSC" in markers else len(markers) - 1
        across = next((markers.index(name) for name in ("CD45", "FSC") if name in markers), 0)
        return across, up

    def telling(self) -> list[int]:
        """The markers outside the overview, with first those in which the abnormal cells differ most from the rest."""
        columns = [at for at, channel in enumerate(self.channels) if not (channel.is_scatter or at in self.overview())]
        if self.normal is None or not self.abnormal.any():
            return columns
        difference = self.events[:, self.abnormal].mean(axis=1) - self.normal.mean(axis=1)
        distances = np.abs(difference) / np.maximum(self.normal.std(axis=1), 1e-9)
        return sorted(columns, key=lambda column: -distances[column])

    def plot(self, x: int, y: int) -> DotPlot:
        limits = np.array([self._limits(x), self._limits(y)])
        events = self.events[[x, y]]
        others = evenly(events[:, ~self.abnormal], round(SHOWN_EVENTS * (1 - self.abnormal.mean())))
        abnormal = evenly(events[:, self.abnormal], max(SHOWN_EVENTS - others.shape[1], RARE_EVENTS))
        picture = np.zeros((PIXELS, PIXELS), dtype=np.uint8)
        _dot(picture, _bins(others, limits, PIXELS), _OTHER, size=2)
        _dot(picture, _bins(abnormal, limits, PIXELS), _ABNORMAL, size=4 if abnormal.shape[1] <= RARE_EVENTS else 2)
        if self.normal is not None:
            picture[_outline(_bins(self.normal[[x, y]], limits, _OUTLINE_BINS))] = _OUTLINE
        return DotPlot(self.channels[x].tube, self._axis(x, *limits[0]), self._axis(y, *limits[1]), _png(picture))

    def _limits(self, column: int) -> tuple[float, float]:
        groups = [self.events[column], self.events[column, self.abnormal]]
        if self.normal is not None:
            groups.append(self.normal[column])
        ends = [np.quantile(group[:: len(group) // 5000 + 1], [0.001, 0.999]) for group in groups if len(group)]
        low, high = float(np.min(ends)), float(np.max(ends))
        margin = 0.06 * (high - low) or 0.5
        return low - margin, high + margin

    def _axis(self, column: int, low: float, high: float) -> PlotAxis:
        marks = ticks(self.channels[column].scale, low, high)
        places = [(round(float((mark.at - low) / (high - low)), 4), mark.text) for mark in marks]
        return PlotAxis(self.channels[column].label, places)


def _bins(points: FloatArray, limits: FloatArray, count: int) -> IntArray:
    placed = (points - limits[:, :1]) / (limits[:, 1:] - limits[:, :1])
    return (placed * count).clip(0, count - 1).astype(np.intp)


def _dot(picture: np.ndarray, places: IntArray, colour: int, size: int) -> None:
    across, up = (places - size // 2).clip(0, PIXELS - size)
    for right, higher in np.ndindex(size, size):
        picture[up + higher, across + right] = colour


def _outline(places: IntArray) -> BoolArray:
    counts = np.bincount(places[1] * _OUTLINE_BINS + places[0], minlength=_OUTLINE_BINS**2).astype(np.float32)
    density = ndimage.gaussian_filter(counts.reshape(_OUTLINE_BINS, -1), 2, mode="constant")
    levels = np.quantile(density[places[1], places[0]], 1 - np.array(OUTLINED_SHARES))
    fine = np.asarray(Image.fromarray(density).resize((PIXELS, PIXELS), Image.Resampling.BICUBIC))
    bands = (fine > levels[0]).astype(np.uint8) + (fine > levels[1])
    return (np.roll(bands, 2, axis=0) != bands) | (np.roll(bands, 2, axis=1) != bands)


def _png(picture: np.ndarray) -> bytes:
    image = Image.fromarray(picture[::-1])
    image.putpalette(_PALETTE)
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=3)
    return content.getvalue()
