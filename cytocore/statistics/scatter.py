"""The means of a tube's expanded columns, and the sums of their products.

A column is a product of two factors, so the product of two columns is one of four, and many are the same:
ab · cd = ac · bd. Each distinct one is summed once, which spares over a third of the arithmetic.
"""

from functools import cache
from itertools import combinations_with_replacement
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import aligned_zeros, frozen, kernel
from cytocore.statistics.expansion import Expansion, column_factors

BLOCK = 456  # events; a block stays in the processor's cache, and a power of two would crowd its rows into one set
LEFT, RIGHT = 4, 3  # the sides of a tile, whose sums fill the processor's registers
ROUNDING = 1e-13  # of a sum, as a share of its terms
ONE = -1  # the last factor, by a number that sorts first

Pair: TypeAlias = tuple[int, int]  # of factors


class _Plan(NamedTuple):
    """Which sums to make. A tile multiplies each of a few pairs of factors by each of a few others."""

    pairs: IntArray  # pairs × their two factors
    tiles: IntArray  # tiles × their left pairs, then their right pairs
    sum_of: IntArray  # for every two columns, and 1 as a last column: the place of their sum among all tiles' sums


def scatter(events: FloatArray) -> FloatArray:
    """In one vector: the count, each expanded column's mean, and the upper triangle of the sums of centred products."""
    channels, count = events.shape
    expansion = Expansion.for_channels(channels)
    plan = _plan(channels, expansion.pairs)
    # Products of factors near their mean lose no digits when the true mean is taken out.
    shifts = expansion.means(events[:, :BLOCK])[: 2 * channels]
    factors, pairs = aligned_zeros(2 * channels + 1, BLOCK), aligned_zeros(len(plan.pairs), BLOCK)
    sums = np.zeros((len(plan.tiles), LEFT * RIGHT))
    _sum_tiles(frozen(events), expansion.floor, shifts, plan.pairs, plan.tiles, factors, pairs, sums)

    products = sums.take(plan.sum_of)
    means = products[-1] / count
    centred = products - count * np.outer(means, means)
    unshift = _unshifting(column_factors(channels, expansion.pairs), shifts)
    spread = unshift @ centred @ unshift.T
    # The ratio of two equal channels is constant, though its terms are not.
    varies = spread.diagonal() > ROUNDING * (unshift**2 @ centred.diagonal())
    spread *= np.outer(varies, varies)
    return np.concatenate([[count], unshift @ means, spread[~np.tri(len(spread), k=-1, dtype=bool)]])


def _unshifting(factors_of: IntArray, shifts: FloatArray) -> FloatArray:
    """Each column as a sum of the shifted columns and 1. With a = a′ + s and b = b′ + t, ab = a′b′ + ta′ + sb′ + st."""
    singles, width = len(shifts), len(factors_of)
    matrix = np.eye(width, width + 1)
    matrix[:singles, -1] = shifts
    products = np.arange(singles, width)
    a, b = factors_of[singles:].T
    matrix[products, a] += shifts[b]
    matrix[products, b] += shifts[a]
    matrix[products, -1] = shifts[a] * shifts[b]
    return matrix


@cache
def _plan(channels: int, paired: bool) -> _Plan:
    factors_of = column_factors(channels, paired)
    factors_of = np.sort(np.where(factors_of == 2 * channels, ONE, factors_of), axis=1)
    columns: list[Pair] = [*map(tuple, factors_of.tolist()), (ONE, ONE)]
    halves: dict[tuple[int, int], tuple[Pair, Pair]] = {}
    for i, j in combinations_with_replacement(range(len(columns)), 2):
        if paired:
            a, b, c, d = sorted(columns[i] + columns[j])
            halves[i, j] = (a, b), (c, d)
        else:  # hardly any product repeats
            halves[i, j] = min(columns[i], columns[j]), max(columns[i], columns[j])

    lefts, rights = (sorted(set(side)) for side in zip(*halves.values(), strict=True))
    if paired:  # ab meets cd where b ≤ c, so in the order of b those that meet fill whole tiles
        lefts.sort(key=itemgetter(1))
    pairs = sorted({*lefts, *rights})
    left_groups, right_groups = _groups(lefts, LEFT, pairs), _groups(rights, RIGHT, pairs)

    tiles: dict[tuple[int, int], int] = {}  # numbered as they are first needed
    sum_of = np.empty((len(columns), len(columns)), dtype=np.int64)
    for (i, j), (left, right) in halves.items():
        left_group, row = divmod(lefts.index(left), LEFT)
        right_group, column = divmod(rights.index(right), RIGHT)
        tile = tiles.setdefault((left_group, right_group), len(tiles))
        sum_of[i, j] = sum_of[j, i] = (tile * LEFT + row) * RIGHT + column
    return _Plan(np.array(pairs), np.array([[*left_groups[a], *right_groups[b]] for a, b in tiles]), sum_of)


def _groups(side: list[Pair], size: int, pairs: list[Pair]) -> IntArray:
    """The places of `side` among `pairs`, in rows of `size`. The last row is filled up with the first pair."""
    places = [pairs.index(pair) for pair in side]
    return np.pad(places, (0, -len(places) % size)).reshape(-1, size)


@kernel
def _sum_tiles(
    events: FloatArray,
    floor: float,
    shifts: FloatArray,
    factors_of: IntArray,
    tiles: IntArray,
    factors: FloatArray,
    pairs: FloatArray,
    sums: FloatArray,
) -> None:
    """`factors` and `pairs` are room for a block of events."""
    channels, count = events.shape
    for i in range(BLOCK):
        factors[ONE, i] = 1.0
    for first in range(0, count, BLOCK):
        size = min(BLOCK, count - first)
        for a in range(channels):
            shift, reciprocal_shift = shifts[a], shifts[channels + a]
            for i in range(size):
                value = events[a, np.uint64(first + i)]
                factors[a, i] = value - shift
                factors[channels + a, i] = 1.0 / (floor if value < floor else value) - reciprocal_shift
        for pair in range(len(pairs)):
            a, b = factors_of[pair, 0], factors_of[pair, 1]
            for i in range(size):
                pairs[pair, i] = factors[a, i] * factors[b, i]
        for tile in range(len(tiles)):
            a, b, c, d, e, f, g = tiles[tile]
            px = py = pz = qx = qy = qz = rx = ry = rz = sx = sy = sz = 0.0
            for i in range(size):
                p, q, r, s = pairs[a, i], pairs[b, i], pairs[c, i], pairs[d, i]
                x, y, z = pairs[e, i], pairs[f, i], pairs[g, i]
                px, py, pz = px + p * x, py + p * y, pz + p * z
                qx, qy, qz = qx + q * x, qy + q * y, qz + q * z
                rx, ry, rz = rx + r * x, ry + r * y, rz + r * z
                sx, sy, sz = sx + s * x, sy + s * y, sz + s * z
            totals = px, py, pz, qx, qy, qz, rx, ry, rz, sx, sy, sz
            for cell in range(LEFT * RIGHT):
                sums[tile, cell] += totals[cell]
