"""An adjustment of one channel, in a form that needs no reference: what a batch's correction stores."""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from cytocore.arrays import FloatArray
from cytocore.flow.scales import Arcsinh, Hyperlog, Logicle, Scale

BentScale = Arcsinh | Logicle | Hyperlog  # linear about zero, and logarithmic beyond


class Correction(Struct, frozen=True):
    """stretch · v + offset. On a bent scale v is arcsinh(gain · linear value / cofactor), and else the value itself."""

    scale: Scale | None
    gain: float
    stretch: float
    offset: float

    def __call__(self, values: FloatArray) -> FloatArray:
        if not isinstance(self.scale, BentScale):
            return values * self.stretch + self.offset
        moved = np.arcsinh(in_cofactors(self.scale, values) * self.gain) * self.stretch + self.offset
        return self.scale.fast(np.sinh(moved.clip(-40, 40)) * _cofactor(self.scale))


def in_cofactors(scale: BentScale, values: FloatArray) -> FloatArray:
    """The linear values behind those on this scale."""
    return scale.inverse(values.astype(float)) / _cofactor(scale)


@lru_cache(maxsize=64)
def _cofactor(scale: BentScale) -> float:
    """That of the arcsinh which has this scale's slopes at zero and far from it."""
    zero, large, larger = scale(np.array([0, 1e16, np.e * 1e16]))
    small = scale.inverse(np.array([zero + 1e-4]))[0]
    return float((larger - large) * small / 1e-4)
