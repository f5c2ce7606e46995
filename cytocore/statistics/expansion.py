"""The expanded features of Manninen et al., which never exist for more than a block of events."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.statistics.kernels import frozen, kernel

FLOOR = 0.1  # below the dream6 scale's least value, so that the paper's data are expanded as published
MOST_PAIRED_CHANNELS = 12
BLOCK = 504  # events; a block stays in the processor's cache, and a power of two would crowd its rows into one set
ON_THE_POINT = 1e-7  # of a step; the extreme events lie exactly on the grid's ends, and rounding must not move them


@dataclass(frozen=True)
class Expansion:
    """Each channel's x, then 1/x, then x²; if `pairs`, then for each a < b in turn ab, a/b and b/a.

    A divisor below `floor` is raised to it. Taking `centre` from the columns changes no result, but large weights on
    columns far from 0 would otherwise leave mostly rounding.
    """

    floor: float
    pairs: bool
    centre: FloatArray

    @classmethod
    def for_channels(cls, channels: int) -> "Expansion":
        pairs = channels <= MOST_PAIRED_CHANNELS
        return cls(FLOOR, pairs, np.zeros(expanded_width(channels, pairs)))

    def blocks(self, events: FloatArray) -> Iterator[FloatArray]:
        """Columns × events. Each block overwrites the one before."""
        events = frozen(events)
        block = np.empty((expanded_width(len(events), self.pairs), min(BLOCK, events.shape[1])))
        for first in range(0, events.shape[1], BLOCK):
            size = min(BLOCK, events.shape[1] - first)
            _expand(events, first, size, self.floor, self.pairs, self.centre, block)
            yield block[:, :size]


def expanded_width(channels: int, pairs: bool) -> int:
    return 3 * channels + pairs * 3 * channels * (channels - 1) // 2


def scatter(events: FloatArray) -> FloatArray:
    """In one vector: the count, each expanded column's mean, and the upper triangle of the sums of centred products."""
    expansion = Expansion.for_channels(len(events))
    # Products of values near their mean lose no digits when the true mean is taken out.
    centre = next(expansion.blocks(events)).mean(axis=1)
    width, count = len(centre), events.shape[1]
    sums, products, ones = np.zeros(width), np.zeros((width, width)), np.ones(BLOCK)
    for block in replace(expansion, centre=centre).blocks(events):
        sums += block @ ones[: block.shape[1]]
        products += block @ block.T
    products -= np.outer(sums, sums / count)
    return np.concatenate([[count], centre + sums / count, products[np.triu_indices(width)]])


def project(events: FloatArray, expansion: Expansion, directions: FloatArray) -> FloatArray:
    """Each event's projection on each column of `directions`."""
    return np.concatenate([block.T @ directions for block in expansion.blocks(events)])


def extremes(events: FloatArray, expansion: Expansion, directions: FloatArray) -> FloatArray:
    """2 × directions: the least and the greatest projection."""
    projections = (block.T @ directions for block in expansion.blocks(events))
    by_block = np.vstack([[each.min(axis=0), each.max(axis=0)] for each in projections])
    return np.array([by_block.min(axis=0), by_block.max(axis=0)])


def tally(
    events: FloatArray, expansion: Expansion, directions: FloatArray, offsets: FloatArray, points: int
) -> IntArray:
    """Count projection + offset against the points 0, 1, …, for every column of `directions` at once.

    Each direction's row counts the events below the first point, those on it, those up to each further point and
    after the one before, and those beyond the last.
    """
    counts = np.zeros((len(offsets), points + 2), dtype=np.int32)
    for block in expansion.blocks(events):
        _tally(block.T @ directions, offsets, counts)
    return counts


@kernel
def _expand(
    events: FloatArray, first: int, size: int, floor: float, pairs: bool, centre: FloatArray, block: FloatArray
) -> None:
    channels = len(events)
    values, inverses = np.empty((channels, size)), np.empty((channels, size))
    for a in range(channels):
        source, x, inverse = events[a][first:], values[a], inverses[a]
        for event in range(size):
            x[event] = source[event]
            inverse[event] = 1.0 / max(x[event], floor)
    ones = np.ones(size)
    column = 3 * channels
    for a in range(channels):
        _multiply(values[a], ones, centre[a], block[a])
        _multiply(inverses[a], ones, centre[channels + a], block[channels + a])
        _multiply(values[a], values[a], centre[2 * channels + a], block[2 * channels + a])
        for b in range(a + 1, channels if pairs else 0):
            _multiply(values[a], values[b], centre[column], block[column])
            _multiply(values[a], inverses[b], centre[column + 1], block[column + 1])
            _multiply(values[b], inverses[a], centre[column + 2], block[column + 2])
            column += 3


@kernel
def _multiply(left: FloatArray, right: FloatArray, centre: float, product: FloatArray) -> None:
    for event in range(len(left)):
        product[event] = left[event] * right[event] - centre


@kernel
def _tally(projections: FloatArray, offsets: FloatArray, counts: IntArray) -> None:
    directions, width = counts.shape
    cells, beyond = counts.reshape(-1), width - 1.0
    starts, bins = np.empty(directions, dtype=np.int32), np.empty(directions, dtype=np.uint32)
    for k in range(directions):
        starts[k] = k * width
    for event in range(len(projections)):
        for k in range(directions):
            place = projections[event, k] + offsets[k]
            # The NaN that a damaged model can give fails this comparison, and so stays within the counts.
            place = place + (2 - ON_THE_POINT) if place >= -ON_THE_POINT else 0.0
            bins[k] = starts[k] + np.int32(place if place < beyond else beyond)
        for k in range(directions):
            cells[bins[k]] += 1
