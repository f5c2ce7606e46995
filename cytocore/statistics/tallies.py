"""Histograms of a tube's expanded events along many directions at once.

Projections are made in single precision, which is twice as fast. The few that its rounding could have moved across the
edge of a bin are made again in double precision, so the counts are those of double precision throughout.
"""

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import aligned_zeros, kernel, ordered_subroutine, subroutine
from cytocore.statistics.expansion import BLOCK, Block, Expansion

TOGETHER = 4  # directions that are counted in turn; one alone would wait at each event for the count before
ON_THE_POINT = 1e-7  # of a step; the extreme events lie exactly on the grid's ends, and rounding must not move them
ROUNDING = 2.0**-23  # of a sum in single precision, as a share of the most that its terms could add up to


@np.errstate(over="ignore", invalid="ignore")  # what overflows is in doubt, and so is projected again
def tally(
    events: FloatArray, expansion: Expansion, directions: FloatArray, offsets: FloatArray, points: int
) -> IntArray:
    """Count projection + offset against the points 0, 1, …, for every column of `directions` at once.

    Each direction's row counts the events below the first point, those on it, those up to each further point and
    after the one before, and those beyond the last.
    """
    padding = -len(offsets) % TOGETHER
    weights = np.ascontiguousarray(np.vstack([directions.T, np.zeros((padding, len(directions)))]))
    shifts = np.append(offsets, np.full(padding, 0.5))  # between two points, the padding is never in doubt
    rough_weights = weights[: len(offsets)].astype(np.float32)
    projections = aligned_zeros(len(weights), BLOCK, np.float32)
    counts = np.zeros((len(weights), points + 3), dtype=np.int32)  # the last bin is for the events in doubt
    for block in expansion.blocks(events, np.float32):
        np.matmul(rough_weights, block.columns[:, : block.size], out=projections[: len(offsets), : block.size])
        _count(projections, block, weights, shifts, counts)
    return counts[: len(offsets), :-1]


@kernel
def _count(projections: FloatArray, block: Block, weights: FloatArray, offsets: FloatArray, counts: IntArray) -> None:
    in_doubt = counts.shape[1] - 1
    largest, bins = _largest(block.columns, block.size), np.empty((TOGETHER, block.size), np.uint32)
    for first in range(0, len(counts), TOGETHER):
        for row in range(TOGETHER):
            k = first + row
            terms = abs(offsets[k]) + in_doubt
            for column in range(len(largest)):
                terms += abs(weights[k, column]) * largest[column]
            _sure_bins(projections[k], offsets[k], ROUNDING * terms, in_doubt, bins[row])
        for event in range(block.size):
            for row in range(TOGETHER):
                counts[first + row, bins[row, event]] += 1
        for row in range(TOGETHER):
            k, event = first + row, block.size
            for _ in range(counts[k, in_doubt]):
                event = _last(bins[row], event, in_doubt)
                counts[k, _exact_bin(weights[k], offsets[k], block, event, in_doubt - 1)] += 1
            counts[k, in_doubt] = 0


@subroutine
def _largest(columns: FloatArray, size: int) -> FloatArray:
    """Each column's largest magnitude."""
    # A magnitude's bits sort as it does, and a maximum of whole numbers runs in vector lanes.
    bits, largest = columns.view(np.int32), np.empty(len(columns), np.int32)
    for column in range(len(columns)):
        top = np.int32(0)
        for event in range(size):
            top = max(top, np.int32(bits[column, event] & 0x7FFFFFFF))
        largest[column] = top
    return largest.view(np.float32)


@ordered_subroutine
def _sure_bins(projections: FloatArray, offset: float, margin: float, in_doubt: int, bins: IntArray) -> None:
    """A projection is in doubt if it lies within `margin` of a bin's edge, or is not a number."""
    shift, reach = np.float32(offset + 1.5), np.float32(0.5 - margin)
    zero, beyond = np.float32(0), np.float32(in_doubt - 1)
    for event in range(len(bins)):
        place = projections[event] + shift  # the middle of a bin is at its number
        nearest = np.rint(place)
        is_sure = abs(place - nearest) < reach
        nearest = nearest if nearest > np.float32(1) else zero
        nearest = nearest if nearest < beyond else beyond
        bins[event] = np.int32(nearest if is_sure else np.float32(in_doubt))


@subroutine
def _last(bins: IntArray, end: int, wanted: int) -> int:
    """The last place before `end` that holds `wanted`. Unlike a search that stops, a maximum runs in vector lanes."""
    last, number = np.int32(0), np.uint32(wanted)
    for event in range(end):
        last = max(last, np.int32(event) if bins[event] == number else np.int32(0))
    return int(last)


@subroutine
def _exact_bin(weights: FloatArray, offset: float, block: Block, event: int, beyond: int) -> int:
    place = offset
    for column in range(len(weights)):
        a, b = block.factors_of[column, 0], block.factors_of[column, 1]
        place += weights[column] * (block.factors[a, event] * block.factors[b, event] - block.centre[column])
    # The NaN that a damaged model can give fails this comparison, and so stays within the counts.
    return int(min(place + (2 - ON_THE_POINT), beyond)) if place >= -ON_THE_POINT else 0
