"""Histograms of events' projections on many directions at once.

Projections are made in single precision, which is twice as fast. The few that its rounding could have moved across
the edge of a bin are made again in double precision, so the counts are those of double precision throughout.
"""

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import kernel, ordered_subroutine
from cytocore.statistics.expansion import Expansion

ON_THE_POINT = 1e-7  # of a step; the extreme events lie exactly on the grid's ends, and rounding must not move them
ROUNDING = 2 * np.finfo(np.float32).eps  # of a sum, as a share of the greatest size that its terms could add up to


def tally(
    events: FloatArray, expansion: Expansion, directions: FloatArray, offsets: FloatArray, points: int
) -> IntArray:
    """Count projection + offset against the points 0, 1, …, for every column of `directions` at once.

    Each direction's row counts the events below the first point, those on it, those up to each further point and
    after the one before, and those beyond the last.
    """
    weights = np.ascontiguousarray(directions.T)
    counts = np.zeros((len(weights), points + 2), dtype=np.int32)
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows is in doubt, and so is made again
        rough_weights, sizes = weights.astype(np.float32), np.abs(weights)
        for block in expansion.blocks(events):
            rough_block = block.astype(np.float32)
            margins = ROUNDING * (sizes @ np.abs(rough_block).max(axis=1) + np.abs(offsets) + points)
            _count(rough_weights @ rough_block, margins, weights, offsets, block, counts)
    return counts


@kernel
def _count(
    rough: FloatArray,
    margins: FloatArray,
    weights: FloatArray,
    offsets: FloatArray,
    block: FloatArray,
    counts: IntArray,
) -> None:
    directions, size = rough.shape
    beyond, in_doubt = counts.shape[1] - 1, counts.shape[1]
    bins = np.empty(size, np.uint32)
    # Neighbours often share a bin. They take turns at four tallies, or each count would wait for the one before.
    tallies = np.empty((4, in_doubt + 1), np.int32)
    for k in range(directions):
        offset, reach = np.float32(offsets[k] + 2), np.float32(0.5 - margins[k])
        for event in range(size):
            place = rough[k, event] + offset
            whole = np.floor(place)
            is_sure = abs(place - whole - np.float32(0.5)) < reach
            sure_bin = min(whole, np.float32(beyond)) if whole > 1 else np.float32(0)
            bins[event] = np.int32(sure_bin if is_sure else np.float32(in_doubt))
        for turn in range(4):
            for number in range(in_doubt + 1):
                tallies[turn, number] = 0
        for first in range(0, size - 3, 4):
            for turn in range(4):
                tallies[turn, bins[np.uint64(first + turn)]] += 1
        for event in range(size - size % 4, size):
            tallies[0, bins[event]] += 1
        for turn in range(4):
            for number in range(in_doubt):
                counts[k, number] += tallies[turn, number]
        doubts = tallies[0, in_doubt] + tallies[1, in_doubt] + tallies[2, in_doubt] + tallies[3, in_doubt]
        position = np.uint64(0)
        for _ in range(doubts):
            while bins[position] != in_doubt:
                position += np.uint64(1)
            counts[k, _exact_bin(weights[k], offsets[k], block[:, position], beyond)] += 1
            position += np.uint64(1)


@ordered_subroutine
def _exact_bin(weights: FloatArray, offset: float, event: FloatArray, beyond: int) -> int:
    place = offset
    for column in range(len(weights)):
        place += weights[column] * event[column]
    # The NaN that a damaged model can give fails this comparison, and so stays within the counts.
    return int(min(place + (2 - ON_THE_POINT), beyond)) if place >= -ON_THE_POINT else 0
