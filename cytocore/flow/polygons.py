"""Points in a polygon.

Most points lie in a cell of a grid that no edge comes near, and take its answer. The others are tested only against the
edges at their own height, so many vertices cost little.
"""

from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.kernels import ordered_kernel

Vertices: TypeAlias = tuple[tuple[float, float], ...]

_BANDS = 512
_CELLS = 64  # along each side
_LEAST_SIDE = 1e-300  # a polygon may be flat


class _Bands(NamedTuple):
    """The polygon's box, cut into horizontal bands."""

    box: FloatArray  # left, right, bottom, top
    starts: IntArray  # where each band's edges start
    edges: FloatArray  # x₁, y₁, x₂, y₂


class _Cells(NamedTuple):
    """The same box, cut into rows × columns. A further row and column hold the points on its top and right side."""

    odd: BoolArray
    near: BoolArray


def locate(vertices: Vertices, x: FloatArray, y: FloatArray, slack: float) -> tuple[BoolArray, BoolArray]:
    """Which points are inside by the even-odd rule, and which lie within `slack` of an edge."""
    return _located(*_index(vertices, slack), x, y, slack)


def _located(bands: _Bands, cells: _Cells, x: FloatArray, y: FloatArray, slack: float) -> tuple[BoolArray, BoolArray]:
    odd, near = np.zeros((2, len(x)), dtype=bool)
    _locate(*bands, *cells, np.ascontiguousarray(x), np.ascontiguousarray(y), float(slack), odd, near)
    return odd, near


@lru_cache(maxsize=32)
def _index(vertices: Vertices, slack: float) -> tuple[_Bands, _Cells]:
    corners = np.array(vertices, dtype=np.float64)
    bands = _bands(corners, slack)
    left, right, bottom, top = bands.box
    cell_size = np.maximum([right - left, top - bottom], _LEAST_SIDE) / _CELLS
    # In units of cells, an edge that comes near a cell is within this reach of its centre, with room for rounding.
    reach = 0.51 + slack / cell_size.min()
    rows, columns = np.indices((_CELLS + 1, _CELLS + 1)) + 0.5
    in_cells = _bands((corners - [left, bottom]) / cell_size, reach)
    all_unknown = _Cells(odd=np.zeros(rows.shape, dtype=bool), near=np.ones(rows.shape, dtype=bool))
    odd, near = _located(in_cells, all_unknown, columns.ravel(), rows.ravel(), reach)
    return bands, _Cells(odd.reshape(rows.shape), near.reshape(rows.shape))


def _bands(corners: FloatArray, slack: float) -> _Bands:
    edges = np.hstack([corners, np.roll(corners, -1, axis=0)])
    (left, bottom), (right, top) = corners.min(axis=0) - slack, corners.max(axis=0) + slack
    heights = np.sort(edges[:, 1::2], axis=1) + np.array([-slack, slack])
    lowest, highest = np.floor((heights - bottom) * (_BANDS / max(top - bottom, _LEAST_SIDE))).T
    numbers = np.arange(_BANDS + 1)[:, None]
    band, edge = np.nonzero((lowest <= numbers) & (numbers <= highest))
    return _Bands(np.array([left, right, bottom, top]), np.searchsorted(band, np.arange(_BANDS + 2)), edges[edge])


@ordered_kernel
def _locate(
    box: FloatArray,
    starts: IntArray,
    edges: FloatArray,
    cell_is_odd: BoolArray,
    cell_is_near: BoolArray,
    xs: FloatArray,
    ys: FloatArray,
    slack: float,
    odd: BoolArray,
    near: BoolArray,
) -> None:
    left, right, bottom, top = box[0], box[1], box[2], box[3]
    width, height = max(right - left, _LEAST_SIDE), max(top - bottom, _LEAST_SIDE)
    columns_in_a_unit, rows_in_a_unit, bands_in_a_unit = _CELLS / width, _CELLS / height, _BANDS / height
    for point in range(len(xs)):
        x, y = xs[point], ys[point]
        if not ((left <= x) & (x <= right) & (bottom <= y) & (y <= top)):
            continue
        row, column = np.uint32((y - bottom) * rows_in_a_unit), np.uint32((x - left) * columns_in_a_unit)
        if not cell_is_near[row, column]:
            odd[point] = cell_is_odd[row, column]
            continue
        band = int((y - bottom) * bands_in_a_unit)
        for edge in range(starts[band], starts[band + 1]):
            x1, y1, x2, y2 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
            side = (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)
            odd[point] ^= ((y1 <= y) != (y2 <= y)) & ((side > 0) == (y2 > y1))
            if abs(side) <= slack * (abs(x2 - x1) + abs(y2 - y1)):
                is_beside = min(x1, x2) - slack <= x <= max(x1, x2) + slack
                near[point] |= is_beside and min(y1, y2) - slack <= y <= max(y1, y2) + slack
