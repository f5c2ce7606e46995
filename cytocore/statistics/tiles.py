"""Matrix products on a block of columns × events, a tile of registers at a time.

BLAS copies both factors into a layout of its own first, which is dear for matrices this thin.
The kernels share a file because numba's cache does not notice a change in a callee's file.
"""

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import kernel, ordered_subroutine, subroutine

ROWS = 4
WHOLE = 12  # every side of a tile divides it
ON_THE_POINT = 1e-7  # of a step; the extreme events lie exactly on the grid's ends, and rounding must not move them
ROUNDING = 2.0**-23  # of a sum in single precision, as a share of the most that its terms could add up to


def padded(rows: int) -> int:
    return rows + -rows % WHOLE


def zeros(rows: int, length: int, dtype: type = np.float64) -> FloatArray:
    """With rows for whole tiles, and starting on a cache line: a vector that straddles two takes twice as long."""
    size = padded(rows) * length
    memory: FloatArray = np.zeros(size + 16, dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(-1, length)


@kernel
def add_gram(block: FloatArray, size: int, products: FloatArray) -> None:
    """products += block[:, :size] @ block[:, :size].T, in the upper triangle."""
    for a in range(0, len(block), 4):
        for b in range(a - a % 3, len(block), 3):
            px = py = pz = qx = qy = qz = rx = ry = rz = sx = sy = sz = 0.0
            for i in range(size):
                p, q, r, s = block[a, i], block[a + 1, i], block[a + 2, i], block[a + 3, i]
                x, y, z = block[b, i], block[b + 1, i], block[b + 2, i]
                px, py, pz = px + p * x, py + p * y, pz + p * z
                qx, qy, qz = qx + q * x, qy + q * y, qz + q * z
                rx, ry, rz = rx + r * x, ry + r * y, rz + r * z
                sx, sy, sz = sx + s * x, sy + s * y, sz + s * z
            tile = px, py, pz, qx, qy, qz, rx, ry, rz, sx, sy, sz
            for cell in range(12):
                products[a + cell // 3, b + cell % 3] += tile[cell]


@kernel
def tally(
    weights: FloatArray,
    offsets: FloatArray,
    block: FloatArray,
    size: int,
    rough_weights: FloatArray,
    rough_block: FloatArray,
    projections: FloatArray,
    counts: IntArray,
) -> None:
    """Add the block's projections to `counts`, whose last column is spare.

    They are made in single precision, which is twice as fast. The few that its rounding could have moved across the
    edge of a bin are made again in double precision, so the counts are those of double precision throughout.
    """
    in_doubt = counts.shape[1] - 1
    largest, bins = _round(block, size, rough_block), np.empty((ROWS, size), np.uint32)
    for k in range(0, len(counts), ROWS):  # a tile of directions is counted while it is in the fastest cache
        _multiply(rough_weights[k : k + ROWS], rough_block, size, projections)
        for row in range(ROWS):
            terms = abs(offsets[k + row]) + in_doubt
            for column in range(len(block)):
                terms += abs(weights[k + row, column]) * largest[column]
            _sure_bins(projections[row], offsets[k + row], ROUNDING * terms, in_doubt, bins[row])
        for event in range(size):  # directions take turns, or each count would wait for the one before
            for row in range(ROWS):
                counts[k + row, bins[row, event]] += 1
        for row in range(ROWS):
            end = size
            for _ in range(counts[k + row, in_doubt]):
                end = _last(bins[row], end, in_doubt)
                counts[k + row, _exact_bin(weights[k + row], offsets[k + row], block[:, end], in_doubt - 1)] += 1
            counts[k + row, in_doubt] = 0


@subroutine
def _last(bins: IntArray, end: int, wanted: int) -> int:
    """The last place before `end` that holds `wanted`. Unlike a search that stops, a maximum runs in vector lanes."""
    last, number = np.int32(0), np.uint32(wanted)
    for event in range(end):
        last = max(last, np.int32(event) if bins[event] == number else np.int32(0))
    return int(last)


@subroutine
def _round(block: FloatArray, size: int, rough_block: FloatArray) -> FloatArray:
    """Copy the block in single precision, and give each column's largest magnitude."""
    # A magnitude's bits sort as it does, and a maximum of whole numbers runs in vector lanes.
    bits, largest = rough_block.view(np.int32), np.empty(len(block), np.int32)
    for column in range(len(block)):
        for event in range(size):
            rough_block[column, event] = block[column, event]
        top = np.int32(0)
        for event in range(size):
            top = max(top, np.int32(bits[column, event] & 0x7FFFFFFF))
        largest[column] = top
    return largest.view(np.float32)


@ordered_subroutine
def _sure_bins(projections: FloatArray, offset: float, margin: float, in_doubt: int, bins: IntArray) -> None:
    """A projection is in doubt if it lies within `margin` of a bin's edge, or is not a number."""
    shift, reach, beyond = np.float32(offset + 2), np.float32(0.5 - margin), np.float32(in_doubt - 1)
    for event in range(len(bins)):
        place = projections[event] + shift
        whole = np.floor(place)
        is_sure = abs(place - whole - np.float32(0.5)) < reach
        sure_bin = min(whole, beyond) if whole > np.float32(1) else np.float32(0)
        bins[event] = np.int32(sure_bin if is_sure else np.float32(in_doubt))


@subroutine
def _exact_bin(weights: FloatArray, offset: float, event: FloatArray, beyond: int) -> int:
    place = offset
    for column in range(len(weights)):
        place += weights[column] * event[column]
    # The NaN that a damaged model can give fails this comparison, and so stays within the counts.
    return int(min(place + (2 - ON_THE_POINT), beyond)) if place >= -ON_THE_POINT else 0


@subroutine
def _multiply(weights: FloatArray, block: FloatArray, size: int, product: FloatArray) -> None:
    """product[:4, :size] = weights[:4] @ block[:, :size]"""
    for row in range(ROWS):
        for i in range(size):
            product[row, i] = 0.0
    for a in range(0, len(block), 6):
        p, q, r, s = _six(weights, 0, a), _six(weights, 1, a), _six(weights, 2, a), _six(weights, 3, a)
        for i in range(size):
            x = block[a, i], block[a + 1, i], block[a + 2, i], block[a + 3, i], block[a + 4, i], block[a + 5, i]
            product[0, i] = _add_products(product[0, i], p, x)
            product[1, i] = _add_products(product[1, i], q, x)
            product[2, i] = _add_products(product[2, i], r, x)
            product[3, i] = _add_products(product[3, i], s, x)


@subroutine
def _six(rows: FloatArray, k: int, a: int) -> tuple[float, ...]:
    return rows[k, a], rows[k, a + 1], rows[k, a + 2], rows[k, a + 3], rows[k, a + 4], rows[k, a + 5]


@subroutine
def _add_products(total: float, w: tuple[float, ...], x: tuple[float, ...]) -> float:
    return total + w[0] * x[0] + w[1] * x[1] + w[2] * x[2] + w[3] * x[3] + w[4] * x[4] + w[5] * x[5]
