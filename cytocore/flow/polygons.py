"""Points in a polygon. Each is tested only against the edges at its own height, so many vertices cost little."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.kernels import ordered_kernel

Vertices = tuple[tuple[float, float], ...]

_BANDS = 512


class _Bands(NamedTuple):
    """The polygon's box, cut into horizontal bands."""

    box: FloatArray  # left, right, bottom, top
    starts: IntArray  # where each band's edges start
    edges: FloatArray  # x₁, y₁, x₂, y₂


def locate(vertices: Vertices, x: FloatArray, y: FloatArray, slack: float) -> tuple[BoolArray, BoolArray]:
    """Which points are inside by the even-odd rule, and which lie within `slack` of an edge."""
    odd, near = np.zeros((2, len(x)), dtype=bool)
    _locate(*_bands(vertices, slack), np.ascontiguousarray(x), np.ascontiguousarray(y), float(slack), odd, near)
    return odd, near


@lru_cache(maxsize=32)
def _bands(vertices: Vertices, slack: float) -> _Bands:
    corners = np.array(vertices, dtype=np.float64)
    edges = np.hstack([corners, np.roll(corners, -1, axis=0)])
    (left, bottom), (right, top) = corners.min(axis=0) - slack, corners.max(axis=0) + slack
    heights = np.sort(edges[:, 1::2], axis=1) + np.array([-slack, slack])
    lowest, highest = np.floor((heights - bottom) * (_BANDS / max(top - bottom, 1e-300))).T
    numbers = np.arange(_BANDS + 1)[:, None]
    band, edge = np.nonzero((lowest <= numbers) & (numbers <= highest))
    return _Bands(np.array([left, right, bottom, top]), np.searchsorted(band, np.arange(_BANDS + 2)), edges[edge])


@ordered_kernel
def _locate(
    box: FloatArray,
    starts: IntArray,
    edges: FloatArray,
    xs: FloatArray,
    ys: FloatArray,
    slack: float,
    odd: BoolArray,
    near: BoolArray,
) -> None:
    left, right, bottom, top = box[0], box[1], box[2], box[3]
    bands_in_a_unit = _BANDS / max(top - bottom, 1e-300)
    for point in range(len(xs)):
        x, y = xs[point], ys[point]
        if not ((left <= x) & (x <= right) & (bottom <= y) & (y <= top)):
            continue
        band = int((y - bottom) * bands_in_a_unit)
        for edge in range(starts[band], starts[band + 1]):
            x1, y1, x2, y2 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
            side = (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)
            odd[point] ^= ((y1 <= y) != (y2 <= y)) & ((side > 0) == (y2 > y1))
            if abs(side) <= slack * (abs(x2 - x1) + abs(y2 - y1)):
                is_beside = min(x1, x2) - slack <= x <= max(x1, x2) + slack
                near[point] |= is_beside and min(y1, y2) - slack <= y <= max(y1, y2) + slack
