"""How numba compiles. Every first start waits for it, so kernels avoid array expressions and slice assignment.

An index that is cast to an unsigned integer needs no check for a negative one, which lets its loop use vector lanes.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numpy as np
from numba import njit

from cytocore.arrays import FloatArray

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

CACHE_LINE = 64  # bytes
_ANY_ORDER = {"reassoc", "contract", "nsz"}  # sums that may be reordered can use vector instructions


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compiled once and cached on disk. It releases the GIL, and may add in any order."""
    return _compiled(function, cache=True, fastmath=_ANY_ORDER)


def ordered_kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A kernel whose arithmetic is done as it is written."""
    return _compiled(function, cache=True)


def subroutine(function: Callable[..., Result]) -> Callable[..., Result]:
    """Only kernels can call it, and they cache it as part of themselves. Numba checks the types of its arguments."""
    return _compiled(function, no_cpython_wrapper=True, fastmath=_ANY_ORDER)


def ordered_subroutine(function: Callable[..., Result]) -> Callable[..., Result]:
    """A subroutine whose arithmetic is done as it is written."""
    return _compiled(function, no_cpython_wrapper=True)


def _compiled(function: Callable[Arguments, Result], **options: bool | set[str]) -> Callable[Arguments, Result]:
    options |= {"nogil": True, "no_cfunc_wrapper": True}
    # Numba's type hints lack the options that leave out wrappers.
    compiled = njit(function, error_model="numpy", **options)  # type: ignore[call-overload]
    return cast(Callable[Arguments, Result], compiled)


def frozen(events: FloatArray) -> FloatArray:
    """Events as the one array type for which kernels are compiled, whether they are mapped from a file or not."""
    view = np.ascontiguousarray(events, dtype=np.float32).view()
    view.flags.writeable = False
    return view


def aligned_zeros(rows: int, length: int, dtype: type[np.floating] = np.float64) -> FloatArray:
    """A matrix that starts on a cache line: a vector that straddles two takes twice as long."""
    memory = np.zeros(rows * length + CACHE_LINE, dtype)
    start = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    return memory[start : start + rows * length].reshape(rows, length)
