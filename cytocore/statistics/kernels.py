import numpy as np
from numba import njit

from cytocore.arrays import FloatArray

# Sums may be reordered, which lets them use vector instructions.
kernel = njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")


def frozen(events: FloatArray) -> FloatArray:
    """Events as the one array type for which kernels are compiled, whether they are mapped from a file or not."""
    view = np.ascontiguousarray(events, dtype=np.float32).view()
    view.flags.writeable = False
    return view
