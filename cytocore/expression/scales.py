"""The scale of a matrix's values, and their way from there to log10."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError

WHOLE_GENOME = 5000  # rows, at least
_LARGEST_LOG10 = 8
_LARGEST_LOG2 = 32
_LARGEST_LN = 16
_BASES = {"log2": 2.0, "log10": 10.0, "ln": math.e}
_TIED_AT_A_FLOOR = 0.02  # the share of the values
CENTRED = (
    "All genes have about the same mean, as ratios and z-scores do. Such values do not say whether a gene is "
    "expressed, so the border between expressed and unexpressed means little."
)


@dataclass(frozen=True)
class Conversion:
    scale: str  # counts, linear, log2, ln or log10
    floor: float | None = None  # values up to this mean "not detected"

    def to_log10(self, values: FloatArray, library_sizes: FloatArray) -> FloatArray:
        """Of samples × genes. Undetected values become −∞, and missing ones stay NaN."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.scale == "counts":
                log10 = np.log10(values * (1e6 / library_sizes[:, None]))
            elif self.scale == "linear":
                log10 = np.log10(values)
            elif self._added:
                log10 = np.log10(self._base**values - self._added)
            else:
                log10 = values * math.log10(self._base)
        return log10 if self.floor is None else np.where(values <= self.floor + 1e-6 * abs(self.floor), -np.inf, log10)

    def from_log10(self, log10: float) -> float:
        if self.scale in ("counts", "linear"):
            return 10**log10
        return math.log(10**log10 + self._added, self._base)

    @property
    def unit(self) -> str:
        return {"counts": "counts per million", "linear": "linear units"}.get(self.scale, f"{self.scale} units")

    @property
    def axis(self) -> str:
        return "log10 counts per million" if self.scale == "counts" else "log10 expression"

    def describe(self) -> str:
        if self.scale == "counts":
            return "Counts were scaled to counts per million and taken to log10; zeros count as not detected."
        if self.scale != "linear" and self._added:
            read = f"{self.scale}(x + {self._added:.3g})"
            return f"Values were read as {read} and turned into log10(x); zeros count as not detected."
        floor = "" if self.floor is None else f"; values of {self.floor:g} or less count as not detected"
        if self.scale == "log10":
            return f"Values were read as log10{floor}."
        return f"Values were read as {self.scale} and taken to log10{floor}."

    @property
    def _added(self) -> float:
        """To the values before their logarithms were taken. Zeros then lie at a floor of 0, or below it."""
        return self._base**self.floor if self.floor is not None and self.floor <= 0 else 0

    @property
    def _base(self) -> float:
        return _BASES.get(self.scale, 10.0)


def is_centred(values: FloatArray) -> bool:
    """Whether all genes, the columns, have about the same mean, as ratios and z-scores do."""
    known = np.ma.masked_invalid(values)
    return len(values) >= 10 and bool(
        known.mean(axis=0).var() < known.var() / 5 and abs(known.mean()) < known.std() / 2
    )


def _are_whole(linear: FloatArray) -> bool:
    """Judged by small values, which survive the rounding of their logarithms."""
    small = linear[(linear > 0.5) & (linear < 50)]
    return len(small) > 100 and bool(np.mean(np.abs(small - np.rint(small)) < 0.05) > 0.9)


class Profile:
    """What is known of all the values after they have streamed past."""

    def __init__(self) -> None:
        self.least, self.most = math.inf, -math.inf
        self._samples: list[FloatArray] = []
        self._random = np.random.default_rng(0)

    def add(self, block: FloatArray) -> None:
        flat = block.ravel()
        if not flat.size:
            return
        least = np.fmin.reduce(flat)
        if least == -np.inf:
            least = flat.min(where=np.isfinite(flat), initial=np.inf)
        self.least, self.most = float(np.fmin(self.least, least)), float(np.fmax(self.most, np.fmax.reduce(flat)))
        drawn = flat if flat.size <= 5000 else flat[self._random.integers(flat.size, size=5000)]
        self._samples.append(drawn[np.isfinite(drawn)])
        if len(self._samples) > 200:
            self._samples = [np.concatenate(self._samples)[::2]]

    def recognise(self, rows: int) -> str:
        """The scale where the values leave no doubt of it."""
        values = np.concatenate(self._samples)
        detected = values[(values > self.least) & (values != 0)]
        if not len(detected):
            raise InputError("The matrix holds no numbers that differ, so there is nothing to analyse.")
        span = f"The values run from {self.least:.4g} to {self.most:.4g}"
        if self.least >= 0 and np.mean(detected == np.rint(detected)) > 0.5:  # RSEM's counts are mostly whole
            if self.least == 0 and rows >= WHOLE_GENOME:
                return "counts"
            if self.least > 1 and self.most > 3 * _LARGEST_LOG2 and self._floor() is not None:
                return "linear"  # intensities that were cut off below; counts reach down to zero
            doubt = "The values are whole numbers, which may be read counts or rounded intensities"
        elif self.most > 3 * _LARGEST_LOG2:
            return "linear"
        elif self.most > _LARGEST_LOG2:
            doubt = f"{span}, which is narrow for linear values and wide for logarithms"
        elif self.most <= _LARGEST_LOG10:
            scales = "log10 and log2" if self.least < 0 else "log10, log2 and linear values"
            doubt = f"{span}, which fits {scales} alike"
        elif np.quantile(detected, 0.9) > self.most / 4 and np.median(detected) > self.most / 10:
            if scale := self._base_of_logarithms(values, rows):
                return scale
            doubt = f"{span}, which fits log2(x + 1) and the natural logarithm ln(x + 1) alike"
        else:
            doubt = f"{span} and most are small, which fits log2 ratios and linear values alike"
        raise InputError(f"{doubt}. State the scale: counts, linear, log2, ln or log10.", field="scale")

    def _base_of_logarithms(self, values: FloatArray, rows: int) -> str | None:
        """The base that gives whole counts, or a million in each sample; else log2, where ln is out of the question."""
        for scale in ("log2", "ln"):
            linear = _BASES[scale] ** values.astype(float) - 1
            if _are_whole(linear) or (
                rows >= WHOLE_GENOME and self.least == 0 and 0.8e6 < linear.mean() * rows < 1.25e6
            ):
                return scale
        return None if 0 <= self.least < 1 and self.most <= _LARGEST_LN else "log2"

    def doubts(self, conversion: Conversion, rows: int) -> list[str]:
        """Where the values speak against the way in which they are read."""
        values = np.concatenate(self._samples)
        if conversion.scale in _BASES:
            linear = 10 ** conversion.to_log10(values.astype(float), np.ones(1))
            if conversion.floor == 0 and _are_whole(linear):
                return [
                    "The values are logarithms of whole numbers. If these are raw counts, deeply sequenced samples "
                    "will seem to express more: import the counts themselves, which are then scaled."
                ]
            return []
        with suppress(InputError):
            if (seen := self.recognise(rows)) not in (conversion.scale, "linear"):
                return [
                    f"The values look like {seen}, but were read as {conversion.scale}, as stated. Check the scale."
                ]
        if self.most <= _LARGEST_LOG2:
            return [f"No value exceeds {self.most:.4g}, which suggests logarithms. Check the scale."]
        return []

    def conversion(self, scale: str) -> Conversion:
        if self.least > self.most:
            raise InputError("The matrix holds no numbers.")
        if scale == "counts" and self.least < 0:
            raise InputError(f"Counts cannot be negative, and the least value is {self.least:g}.", field="scale")
        if scale in _BASES and max(self.most, -self.least) > 3 * _LARGEST_LOG2:
            raise InputError(
                f"Values from {self.least:.4g} to {self.most:.4g} are no logarithms. Choose linear or counts.",
                field="scale",
            )
        if scale in _BASES:
            return Conversion(scale, 0 if self.least == 0 and self._ties()[0] > 1 else self._floor())
        return Conversion(scale, max(self._floor() or 0, 0) if scale == "linear" else 0)

    def _floor(self) -> float | None:
        """Many values at the very least mark a limit of detection. A mixture would collapse onto them."""
        tied, drawn = self._ties()
        return self.least if tied >= max(_TIED_AT_A_FLOOR * drawn, 5) else None

    def _ties(self) -> tuple[int, int]:
        """How many of the values drawn equal the least, and how many were drawn."""
        values = np.concatenate(self._samples)
        return int(np.count_nonzero(values == np.float32(self.least))), len(values)
