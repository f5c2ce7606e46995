"""The expanded features of Manninen et al., which never exist for more than a block of events."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import frozen, kernel
from cytocore.statistics import tiles

FLOOR = 0.1  # below the dream6 scale's least value, so that the paper's data are expanded as published
MOST_PAIRED_CHANNELS = 12
BLOCK = 448  # events; a block stays in the processor's cache, and a power of two would crowd its rows into one set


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

    def blocks(self, events: FloatArray) -> Iterator[tuple[FloatArray, int]]:
        """Columns × events, padded to whole tiles, and how many events it holds. Each overwrites the one before."""
        events, factors = frozen(events), _factors(len(events), self.pairs)
        block = tiles.zeros(len(factors), BLOCK)
        for first in range(0, events.shape[1], BLOCK):
            size = min(BLOCK, events.shape[1] - first)
            _expand(events, first, size, self.floor, factors, self.centre, block)
            yield block, size

    def means(self, events: FloatArray) -> FloatArray:
        """Of each column, less its centre."""
        sums = np.sum([block[:, :size].sum(axis=1) for block, size in self.blocks(events)], axis=0)
        return sums[: len(self.centre)] / events.shape[1]

    def shifts_by_channel(self, events: FloatArray) -> FloatArray:
        """Channels × columns: `means`, with each column's divided between the channels that make it.

        Each factor takes its Shapley value in the product of their means. They halve the rest, a change in covariance.
        """
        means, factors = self.means(events), _factors(len(events), self.pairs)
        shifts, centres = np.append(means[: 2 * len(events)], 0), np.append(self.centre[: 2 * len(events)], 1)
        parts = shifts[factors] * (centres + shifts / 2)[factors[:, ::-1]]
        parts += (means - parts.sum(axis=1))[:, None] / 2
        return (parts * (factors % len(events) == np.arange(len(events))[:, None, None])).sum(axis=2)


@cache
def _factors(channels: int, pairs: bool) -> IntArray:
    """Each column is the product of two of: the channels, then their reciprocals, then 1."""
    factors = [(a, 2 * channels) for a in range(2 * channels)] + [(a, a) for a in range(channels)]
    if pairs:
        for a, b in combinations(range(channels), 2):
            factors += [(a, b), (a, channels + b), (b, channels + a)]
    return np.array(factors)


def expanded_width(channels: int, pairs: bool) -> int:
    return 3 * channels + 3 * comb(channels, 2) if pairs else 3 * channels


def scatter(events: FloatArray) -> FloatArray:
    """In one vector: the count, each expanded column's mean, and the upper triangle of the sums of centred products."""
    expansion = Expansion.for_channels(len(events))
    # Products of values near their mean lose no digits when the true mean is taken out.
    centre = expansion.means(events[:, :BLOCK])
    width, count = len(centre), events.shape[1]
    sums, products, ones = np.zeros(width), tiles.zeros(width, tiles.padded(width)), np.ones(BLOCK)
    for block, size in replace(expansion, centre=centre).blocks(events):
        sums += block[:width, :size] @ ones[:size]
        tiles.add_gram(block, size, products)
    products = products[:width, :width] - np.outer(sums, sums / count)
    return np.concatenate([[count], centre + sums / count, products[~np.tri(width, k=-1, dtype=bool)]])


def project(events: FloatArray, expansion: Expansion, directions: FloatArray) -> Iterator[FloatArray]:
    """Block by block, directions × events: each event's projection on each column of `directions`."""
    return (directions.T @ block[: len(directions), :size] for block, size in expansion.blocks(events))


def extremes(events: FloatArray, expansion: Expansion, directions: FloatArray) -> FloatArray:
    """2 × directions: the least and the greatest projection."""
    by_block = np.vstack([[each.min(axis=1), each.max(axis=1)] for each in project(events, expansion, directions)])
    return np.array([by_block.min(axis=0), by_block.max(axis=0)])


def tally(
    events: FloatArray, expansion: Expansion, directions: FloatArray, offsets: FloatArray, points: int
) -> IntArray:
    """Count projection + offset against the points 0, 1, …, for every column of `directions` at once.

    Each direction's row counts the events below the first point, those on it, those up to each further point and
    after the one before, and those beyond the last.
    """
    weights = _weights(directions)
    offsets = np.pad(offsets, (0, len(weights) - len(offsets)), constant_values=0.5)  # the padding is never in doubt
    with np.errstate(over="ignore"):  # what overflows is in doubt, and so is projected again
        rough_weights = weights.astype(np.float32)
    rough_block, projections = (
        tiles.zeros(len(directions), BLOCK, np.float32),
        tiles.zeros(tiles.ROWS, BLOCK, np.float32),
    )
    counts = np.zeros((len(weights), points + 3), dtype=np.int32)
    for block, size in expansion.blocks(events):
        tiles.tally(weights, offsets, block, size, rough_weights, rough_block, projections, counts)
    return counts[: directions.shape[1], :-1]


def _weights(directions: FloatArray) -> FloatArray:
    """A row for each direction, padded to whole tiles."""
    width, count = directions.shape
    weights = np.zeros((count + -count % tiles.ROWS, tiles.padded(width)))
    weights[:count, :width] = directions.T
    return weights


@kernel
def _expand(
    events: FloatArray, first: int, size: int, floor: float, factors: IntArray, centre: FloatArray, block: FloatArray
) -> None:
    """The first rows of the block hold the factors themselves, and so are centred last."""
    channels = len(events)
    for a in range(channels):
        for event in range(size):
            block[a, event] = x = events[a, np.uint64(first + event)]
            block[channels + a, event] = 1.0 / (floor if x < floor else x)
    for column in range(2 * channels, len(factors)):
        a, b, middle = factors[column, 0], factors[column, 1], centre[column]
        for event in range(size):
            block[column, event] = block[a, event] * block[b, event] - middle
    for column in range(2 * channels):
        middle = centre[column]
        for event in range(size):
            block[column, event] -= middle
