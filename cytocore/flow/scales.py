"""The scales that linear values are shown and analysed on, as Gating-ML 2.0 defines them."""

import math
from functools import lru_cache
from typing import Annotated, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from cytocore.arrays import FloatArray
from cytocore.errors import InputError

Number: TypeAlias = Annotated[float, Meta(ge=-1e30, le=1e30)]
Positive: TypeAlias = Annotated[float, Meta(ge=1e-6, le=1e15)]
Decades: TypeAlias = Annotated[float, Meta(ge=0.01, le=12)]

# A table has a straight piece for each sign, exponent and first ten bits of a float32: as exact as the float itself.
_PIECE_BITS = 13
_TABLE_LIMIT = 1e18
_BIEX_CHANNELS = 4096


class _Scale(Struct, frozen=True, tag=str.lower, forbid_unknown_fields=True):
    def __call__(self, values: FloatArray) -> FloatArray:
        raise NotImplementedError

    def inverse(self, scaled: FloatArray) -> FloatArray:
        raise NotImplementedError

    def fast(self, values: FloatArray) -> FloatArray:
        """The scaled values to the precision of a float32, finite wherever the input is."""
        return self(values)


class Linear(_Scale, frozen=True):
    top: Positive = 262144
    bottom: Number = 0

    def __post_init__(self) -> None:
        if self.top - self.bottom < 1e-6:
            raise InputError("A linear scale's top must lie above its bottom.")

    def __call__(self, values: FloatArray) -> FloatArray:
        return (values - self.bottom) / (self.top - self.bottom)

    def inverse(self, scaled: FloatArray) -> FloatArray:
        return scaled * (self.top - self.bottom) + self.bottom

    def __str__(self) -> str:
        return f"linear from {self.bottom:.10g} to {self.top:.10g}"


class Log(_Scale, frozen=True):
    top: Positive = 262144
    decades: Decades = 4.5

    def __call__(self, values: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (1 / self.decades) * np.log10(values / self.top) + 1

    def inverse(self, scaled: FloatArray) -> FloatArray:
        return self.top * 10 ** ((scaled - 1) * self.decades)

    def fast(self, values: FloatArray) -> FloatArray:
        return self(np.maximum(values, self.top / 10**self.decades))  # what lies below the axis piles up on it

    def __str__(self) -> str:
        return f"log (T = {self.top:.10g}, M = {self.decades:g})"


class Tabulated(_Scale, frozen=True):
    """A scale that is so slow to compute that `fast` looks it up."""

    def fast(self, values: FloatArray) -> FloatArray:
        pieces = (values.astype(np.float32).view(np.uint32) >> _PIECE_BITS).astype(np.intp)
        intercepts, slopes = _table(self)
        scaled = slopes.take(pieces, mode="wrap")
        scaled *= values
        scaled += intercepts.take(pieces, mode="wrap")
        return scaled


class Arcsinh(Tabulated, frozen=True):
    """(arcsinh(x / cofactor) + shift) / divisor."""

    cofactor: Positive = 5
    shift: Annotated[float, Meta(ge=0, le=30)] = 0
    divisor: Annotated[float, Meta(ge=0.01, le=60)] = 1

    @classmethod
    def from_decades(cls, top: float, decades: float, negative: float) -> "Arcsinh":
        """From Gating-ML's T, M and A."""
        if not (0 < decades < 20 and top > 0 and 0 <= negative <= decades):
            raise InputError("An arcsinh scale needs T > 0, 0 < M < 20 and 0 ≤ A ≤ M.")
        ln10 = math.log(10)
        return cls(top / math.sinh(decades * ln10), negative * ln10, (decades + negative) * ln10)

    def __call__(self, values: FloatArray) -> FloatArray:
        return (np.arcsinh(values / self.cofactor) + self.shift) / self.divisor

    def inverse(self, scaled: FloatArray) -> FloatArray:
        return np.sinh(scaled * self.divisor - self.shift) * self.cofactor

    def __str__(self) -> str:
        return f"arcsinh (cofactor {self.cofactor:g})"


class _Biexponential(Tabulated, frozen=True):
    top: Positive = 262144  # T
    width: Annotated[float, Meta(ge=0)] = 0.5  # W, in decades
    decades: Decades = 4.5  # M
    negative: float = 0  # A: further decades below zero

    def __post_init__(self) -> None:
        if not (2 * self.width <= self.decades and -self.width <= self.negative <= self.decades - 2 * self.width):
            raise InputError(f"A {self._name} scale needs W ≤ M / 2 and −W ≤ A ≤ M − 2W.")
        if self._name == "hyperlog" and not self.width:
            raise InputError("A hyperlog scale needs W > 0.")

    @property
    def _name(self) -> str:
        return type(self).__name__.lower()

    def __call__(self, values: FloatArray) -> FloatArray:
        return self._solve(self._name, values, _TABLE_LIMIT)

    def inverse(self, scaled: FloatArray) -> FloatArray:
        return self._solve(f"{self._name}_inverse", scaled, 10)

    def _solve(self, function: str, values: FloatArray, limit: float) -> FloatArray:
        from flowutils import transforms

        bounded = np.clip(np.nan_to_num(values.ravel()), -limit, limit)  # its root finder needs ordinary numbers
        solved = getattr(transforms, function)(bounded, None, self.top, self.decades, self.width, self.negative)
        return np.where(np.isnan(values), np.nan, solved.reshape(values.shape))

    def __str__(self) -> str:
        return f"{self._name} (T = {self.top:.10g}, W = {self.width:g}, M = {self.decades:g}, A = {self.negative:g})"


class Logicle(_Biexponential, frozen=True):
    pass


class Hyperlog(_Biexponential, frozen=True):
    pass


class Biex(_Scale, frozen=True):
    """FlowJo's biexponential axis, from 0 to 1. What lies beyond it piles up on its ends."""

    top: Positive = 262144
    width_basis: Annotated[float, Meta(ge=-1e9, le=-1)] = -10
    decades: Decades = 4.41854
    negative: Annotated[float, Meta(ge=0, le=12)] = 0

    def __post_init__(self) -> None:
        if not 1 <= -self.width_basis < 100 ** min(self.decades, 12):
            raise InputError("A biex scale needs a negative width basis that leaves room for its decades.")

    def __call__(self, values: FloatArray) -> FloatArray:
        return np.interp(values, *_biex_table(self))

    def inverse(self, scaled: FloatArray) -> FloatArray:
        signals, places = _biex_table(self)
        return np.interp(scaled, places, signals)

    def __str__(self) -> str:
        return f"biex (top {self.top:.10g}, width basis {self.width_basis:g}, {self.decades:g} decades)"


Scale: TypeAlias = Linear | Log | Arcsinh | Logicle | Hyperlog
GateScale: TypeAlias = Scale | Biex


@lru_cache(maxsize=64)
def _biex_table(scale: Biex) -> tuple[FloatArray, FloatArray]:
    """Signals and their places: a·exp(b·y) − c·exp(−d·y), mirrored about a zero that lies on a whole channel."""
    from scipy.special import lambertw

    width = math.log10(-scale.width_basis)
    below, above = scale.negative + width / 2, scale.decades - width / 2  # decades on either side of zero
    zero = min(int(_BIEX_CHANNELS * below / (below + above)), _BIEX_CHANNELS // 2)
    decades = below * _BIEX_CHANNELS / zero if zero else above
    b, w = decades * math.log(10), width / (2 * decades)
    d = 2 / w * lambertw(w * b / 2 * math.exp(-w * b / 2)).real if w else b  # solves 2 ln(d / b) + w (b + d) = 0
    y = np.arange(zero, _BIEX_CHANNELS + 1) / (_BIEX_CHANNELS + 1)
    curve = np.exp(b * y) - np.exp((b + d) * (w + below / decades) - d * y)
    positive = (curve - curve[0]) * scale.top / math.exp(b)
    return np.concatenate([-positive[zero:0:-1], positive]), np.linspace(0, 1, _BIEX_CHANNELS + 1)


@lru_cache(maxsize=12)
def _table(scale: Tabulated) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Intercepts and slopes by the leading bits of a float32. These scales are symmetric about the image of zero."""
    half = 1 << (31 - _PIECE_BITS)
    first, last = np.array([1e-12, _TABLE_LIMIT], np.float32).view(np.uint32) >> _PIECE_BITS
    knots = (np.arange(first, last + 1, dtype=np.uint32) << _PIECE_BITS).view(np.float32).astype(np.float64)
    scaled, zero = scale(knots), scale(np.zeros(1))[0]
    slopes, rises = np.zeros(half), np.zeros(half)
    slopes[first:last] = np.diff(scaled) / np.diff(knots)
    rises[first:last] = scaled[:-1] - zero - slopes[first:last] * knots[:-1]
    rises[last:] = scaled[-1] - zero
    return np.concatenate([zero + rises, zero - rises]), np.tile(slopes, 2)
