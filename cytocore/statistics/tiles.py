"""Matrix products on a block of columns × events, a tile of registers at a time.

BLAS copies both factors into a layout of its own first, which is dear for matrices this thin.
The kernels share a file because numba's cache does not notice a change in a callee's file.
"""

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import kernel, subroutine

ROWS = 4
WHOLE = 12  # every side of a tile divides it
ON_THE_POINT = 1e-7  # of a step; the extreme events lie exactly on the grid's ends, and rounding must not move them


def padded(rows: int) -> int:
    return rows + -rows % WHOLE


def zeros(rows: int, length: int) -> FloatArray:
    """With rows for whole tiles, and starting on a cache line: a vector that straddles two takes twice as long."""
    memory = np.zeros(padded(rows) * length + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start - 8].reshape(-1, length)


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
def multiply(weights: FloatArray, block: FloatArray, size: int, product: FloatArray) -> None:
    """product[:, :size] = weights @ block[:, :size]"""
    for k in range(0, len(weights), ROWS):
        for row in range(k, k + ROWS):
            for i in range(size):
                product[row, i] = 0.0
        for a in range(0, len(block), 6):
            p, q, r, s = _six(weights, k, a), _six(weights, k + 1, a), _six(weights, k + 2, a), _six(weights, k + 3, a)
            for i in range(size):
                x = block[a, i], block[a + 1, i], block[a + 2, i], block[a + 3, i], block[a + 4, i], block[a + 5, i]
                product[k, i] = _add_products(product[k, i], p, x)
                product[k + 1, i] = _add_products(product[k + 1, i], q, x)
                product[k + 2, i] = _add_products(product[k + 2, i], r, x)
                product[k + 3, i] = _add_products(product[k + 3, i], s, x)


@kernel
def tally(
    weights: FloatArray,
    offsets: FloatArray,
    block: FloatArray,
    size: int,
    projections: FloatArray,
    bins: IntArray,
    counts: IntArray,
) -> None:
    """A tile of directions at a time, so that projections are counted while they are in the fastest cache."""
    beyond = counts.shape[1] - 1.0
    for k in range(0, len(counts), ROWS):
        multiply(weights[k : k + ROWS], block, size, projections)
        for row in range(ROWS):
            offset = offsets[k + row]
            for event in range(size):
                place = projections[row, event] + offset
                # The NaN that a damaged model can give fails this comparison, and so stays within the counts.
                place = place + (2 - ON_THE_POINT) if place >= -ON_THE_POINT else 0.0
                bins[row, event] = np.int32(place if place < beyond else beyond)
        for event in range(size):  # directions take turns, or each count would wait for the one before
            for row in range(ROWS):
                counts[k + row, bins[row, event]] += 1


@subroutine
def _six(rows: FloatArray, k: int, a: int) -> tuple[float, ...]:
    return rows[k, a], rows[k, a + 1], rows[k, a + 2], rows[k, a + 3], rows[k, a + 4], rows[k, a + 5]


@subroutine
def _add_products(total: float, w: tuple[float, ...], x: tuple[float, ...]) -> float:
    return total + w[0] * x[0] + w[1] * x[1] + w[2] * x[2] + w[3] * x[3] + w[4] * x[4] + w[5] * x[5]
