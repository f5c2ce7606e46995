"""Histograms of a few channels, with nine bins along each."""

from collections.abc import Sequence

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import frozen, kernel

BINS = 9
BLOCK = 4096


def histogram(events: FloatArray, rows: Sequence[int], edges: FloatArray) -> IntArray:
    """Counts of these rows of `events`, flattened with the last row's bin changing fastest.

    `edges` holds ten rising values for each row. A bin includes its left edge, and the last bin its right edge too.
    Events outside are dropped.
    """
    # The least float32 that belongs to each bin, and then the least beyond the last, so that comparing is exact.
    starts = edges.astype(np.float32)
    too_low = starts < edges
    too_low[:, -1] |= starts[:, -1] == edges[:, -1]
    starts[too_low] = np.nextafter(starts[too_low], np.float32(np.inf))
    counts = np.zeros(BINS ** len(rows) + 1, dtype=np.int32)
    _count(frozen(events), np.array(rows, dtype=np.int64), starts, counts)
    return counts[:-1]


@kernel
def _count(events: FloatArray, rows: IntArray, starts: FloatArray, counts: IntArray) -> None:
    """The last of `counts` takes the events outside. Cells are numbered in float32, eight to an instruction."""
    cells = np.empty(BLOCK, dtype=np.float32)
    one, zero, outside = np.float32(1), np.float32(0), np.float32(len(counts) - 1)
    for first in range(0, events.shape[1], BLOCK):
        size = min(BLOCK, events.shape[1] - first)
        for event in range(size):
            cells[event] = zero
        for axis in range(len(rows)):
            values = events[rows[axis]][first : first + size]
            e0, e1, e2, e3, e4, e5, e6, e7, e8, e9 = starts[axis]
            for event in range(size):
                value = values[event]
                cell = cells[event] * np.float32(BINS)
                for edge in e1, e2, e3, e4, e5, e6, e7, e8:
                    cell += one if value >= edge else zero
                cells[event] = min(cell, outside) if (value >= e0) & (value < e9) else outside
        for event in range(size):
            counts[np.uint32(cells[event])] += 1
