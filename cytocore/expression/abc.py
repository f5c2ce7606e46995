"""Computed ABC analysis (Ultsch and Lötsch, PLoS ONE 2015): the important few, the middling, and the trivial many."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import as_numbers

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class AbcAnalysis:
    a: IntArray  # indices into the input, ascending
    b: IntArray
    c: IntArray
    ab_limit: float  # NaN when all values are equal
    bc_limit: float
    curve: FloatArray  # the share of the total held by the largest values, at even shares of their number from 0 to 1

    def to_frame(self) -> "pd.DataFrame":
        """The set of each value that was not missing, by its position."""
        import pandas as pd

        sets = np.repeat(["A", "B", "C"], [len(self.a), len(self.b), len(self.c)])
        return pd.DataFrame({"set": sets}, index=np.r_[self.a, self.b, self.c]).sort_index()


def abc_analysis(values: ArrayLike) -> AbcAnalysis:
    """Split values into the important few (A), the middling (B) and the trivial many (C), as R's ABCanalysis does.

    Where R leaves A empty, because one value dominates or the top values tie, the largest values form A.

    Parameters
    ----------
    values : list of numbers
        Negative values count as 0, and missing ones are in no set.

    Returns
    -------
    AbcAnalysis
        With the positions `a`, `b` and `c`, the limits between the sets, and `to_frame()`.

    Examples
    --------
    >>> abc_analysis([100, 1, 1]).a.tolist()
    [0]
    """
    given = as_numbers(values, "values")
    if given.ndim != 1 or np.isinf(given).any():
        raise InputError("ABC analysis needs one list of finite numbers.")
    present = ~np.isnan(given)
    sizes = np.where(given > 0, given, 0.0)
    if not present.any() or np.ptp(sizes[present]) == 0:
        nothing = np.empty(0, dtype=np.intp)
        return AbcAnalysis(nothing, np.flatnonzero(present), nothing, np.nan, np.nan, np.linspace(0, 1, 101))

    curve = _yield_curve(sizes)
    descending = np.sort(given[present])[::-1]
    ab_limit, bc_limit = (
        float(descending[np.clip(round(len(given) * effort), 1, len(descending)) - 1]) for effort in _efforts(curve)
    )
    in_a = (given > ab_limit) | (given == descending[0])
    in_c = given < bc_limit
    in_b = present & ~in_a & ~in_c
    return AbcAnalysis(np.flatnonzero(in_a), np.flatnonzero(in_b), np.flatnonzero(in_c), ab_limit, bc_limit, curve)


def _yield_curve(sizes: FloatArray) -> FloatArray:
    held = np.cumsum(np.r_[0.0, np.sort(sizes / sizes.max())[::-1]])
    grid = np.linspace(0, 1, 101 if len(sizes) <= 100 else 1001)
    curve = CubicSpline(np.arange(len(held)) / len(sizes), held / held[-1])(grid)
    return np.where(np.maximum.accumulate(curve) >= 1, 1.0, curve)


def _efforts(curve: FloatArray) -> tuple[float, float]:
    """The shares of the items at which A and B end."""
    effort = np.linspace(0, 1, len(curve))
    # R takes each point's slope slightly to its right, and its sets depend on that.
    slope = CubicSpline(effort, curve)(np.arange(1, len(curve) + 1) / len(curve), 1)
    pareto, break_even = np.argmin(np.hypot(effort, 1 - curve)), np.argmin(np.abs(slope - 1))
    a, b = sorted((int(pareto), int(break_even)))
    return effort[a], effort[np.argmin(np.hypot(effort - effort[b], 1 - curve))]
