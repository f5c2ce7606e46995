"""How numba compiles. Every first start waits for it, so kernels avoid array expressions and slice assignment."""

from typing import Any

import numpy as np
from numba import njit

from cytocore.arrays import FloatArray

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_ANY_ORDER = {"reassoc", "contract", "nsz"}  # sums that may be reordered can use vector instructions

kernel: Any = njit(cache=True, fastmath=_ANY_ORDER, **_OPTIONS)
ordered_kernel: Any = njit(cache=True, **_OPTIONS)
# Only kernels can call these, and cache them as part of themselves.
subroutine: Any = njit(fastmath=_ANY_ORDER, **_INNER)
ordered_subroutine: Any = njit(**_INNER)


def frozen(events: FloatArray) -> FloatArray:
    """Events as the one array type for which kernels are compiled, whether they are mapped from a file or not."""
    view = np.ascontiguousarray(events, dtype=np.float32).view()
    view.flags.writeable = False
    return view
