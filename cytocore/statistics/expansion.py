"""The expanded features of Manninen et al., which never exist for more than a block of events."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import aligned_zeros, frozen, kernel, subroutine

FLOOR = 0.1  # below the dream6 scale's least value, so that the paper's data are expanded as published
MOST_PAIRED_CHANNELS = 12
BLOCK = 912  # events; a block stays in the processor's cache, and a power of two would crowd its rows into one set


class Block(NamedTuple):
    """Some events, expanded: columns[j] = factors[a] * factors[b] − centre[j], where a, b = factors_of[j]."""

    size: int  # the events that it holds; its arrays may be longer
    columns: FloatArray
    factors: FloatArray  # in double precision, whatever the columns are in
    factors_of: IntArray
    centre: FloatArray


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

    def blocks(self, events: FloatArray, dtype: type[np.floating] = np.float64) -> Iterator[Block]:
        """Each block overwrites the one before."""
        events, factors_of = frozen(events), column_factors(len(events), self.pairs)
        factors, columns = aligned_zeros(2 * len(events) + 1, BLOCK), aligned_zeros(len(factors_of), BLOCK, dtype)
        for first in range(0, events.shape[1], BLOCK):
            block = Block(min(BLOCK, events.shape[1] - first), columns, factors, factors_of, self.centre)
            _expand(events, first, self.floor, block)
            yield block

    def means(self, events: FloatArray) -> FloatArray:
        """Of each column, less its centre."""
        sums = np.sum([block.columns[:, : block.size].sum(axis=1) for block in self.blocks(events)], axis=0)
        return sums / events.shape[1]

    def shifts_by_channel(self, events: FloatArray) -> FloatArray:
        """Channels × columns: `means`, with each column's divided between the channels that make it.

        Each factor takes its Shapley value in the product of their means. They halve the rest, a change in covariance.
        """
        channels, means = len(events), self.means(events)
        first, second = column_factors(channels, self.pairs).T
        # By factor. The last is the constant 1, which never shifts.
        shifts, centres = np.append(means[: 2 * channels], 0), np.append(self.centre[: 2 * channels], 1)
        halfway = centres + shifts / 2
        of_first, of_second = shifts[first] * halfway[second], shifts[second] * halfway[first]
        rest = means - (of_first + of_second)
        by_channel, columns = np.zeros((channels, len(means))), np.arange(len(means))
        by_channel[first % channels, columns] += of_first + rest / 2
        by_channel[second % channels, columns] += of_second + rest / 2
        return by_channel


@cache
def column_factors(channels: int, pairs: bool) -> IntArray:
    """Columns × 2. Each is the product of two of: the channels, then their reciprocals, then 1."""
    factors = [(a, 2 * channels) for a in range(2 * channels)] + [(a, a) for a in range(channels)]
    if pairs:
        for a, b in combinations(range(channels), 2):
            factors += [(a, b), (a, channels + b), (b, channels + a)]
    return np.array(factors)


def expanded_width(channels: int, pairs: bool) -> int:
    return 3 * channels + 3 * comb(channels, 2) if pairs else 3 * channels


def project(events: FloatArray, expansion: Expansion, directions: FloatArray) -> Iterator[FloatArray]:
    """Block by block, directions × events: each event's projection on each column of `directions`."""
    return (directions.T @ block.columns[:, : block.size] for block in expansion.blocks(events))


def extremes(events: FloatArray, expansion: Expansion, directions: FloatArray) -> FloatArray:
    """2 × directions: the least and the greatest projection."""
    by_block = np.vstack([[each.min(axis=1), each.max(axis=1)] for each in project(events, expansion, directions)])
    return np.array([by_block.min(axis=0), by_block.max(axis=0)])


def rough_projection(events: FloatArray, expansion: Expansion, direction: FloatArray) -> FloatArray:
    """Each event's projection, in single precision and up to a constant. It is quick, as no column is stored."""
    factors = aligned_zeros(2 * len(events) + 1, BLOCK, np.float32)
    projection = np.zeros(events.shape[1], np.float32)
    factors_of = column_factors(len(events), expansion.pairs)
    _add_projection(frozen(events), expansion.floor, factors_of, np.ascontiguousarray(direction), factors, projection)
    return projection


@kernel
def _expand(events: FloatArray, first: int, floor: float, block: Block) -> None:
    factors, columns = block.factors, block.columns
    _fill_factors(events, first, block.size, floor, factors)
    for column in range(len(columns)):
        a, b, middle = block.factors_of[column, 0], block.factors_of[column, 1], block.centre[column]
        for event in range(block.size):
            columns[column, event] = factors[a, event] * factors[b, event] - middle


@kernel
def _add_projection(
    events: FloatArray,
    floor: float,
    factors_of: IntArray,
    direction: FloatArray,
    factors: FloatArray,
    projection: FloatArray,
) -> None:
    for first in range(0, len(projection), factors.shape[1]):
        part = projection[first : first + factors.shape[1]]
        _fill_factors(events, first, len(part), floor, factors)
        for column in range(len(direction)):
            a, b, weight = factors_of[column, 0], factors_of[column, 1], np.float32(direction[column])
            for event in range(len(part)):
                part[event] += weight * factors[a, event] * factors[b, event]


@subroutine
def _fill_factors(events: FloatArray, first: int, size: int, floor: float, factors: FloatArray) -> None:
    channels = len(events)
    for a in range(channels):
        for event in range(size):
            factors[a, event] = x = events[a, np.uint64(first + event)]
            factors[channels + a, event] = 1.0 / (floor if x < floor else x)
    for event in range(size):
        factors[2 * channels, event] = 1.0
