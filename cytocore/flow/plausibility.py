"""What a file's values say about it, whatever its keywords claim."""

import re
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition, Metadata
from cytocore.flow.detectors import Detector

# Empty where the values do not tell.
ValueScale: TypeAlias = Literal["", "linear", "channel numbers", "transformed"]
FINISHED_SCALES = ("channel numbers", "transformed")

ABSURD = 1e15  # instruments count to 2³² at most, and programs write 3e38 for "no value"
LARGEST_TRANSFORMED = 20  # the arcsinh of a hundred million
LARGEST_CHANNEL = 4200  # display axes have 256 to 4,096 channels, and a little overshoot
_SURELY_LINEAR = 20_000
_ENOUGH_EVENTS = 50
_SUBSAMPLE = 2048
_RAW_DETECTOR = re.compile(r"(UV|V|B|YG|R|\d{3}CH)\d{1,2}( \(\d{3}\))?-A")
_FEWEST_RAW_DETECTORS = 14


def value_scale(acquisition: Acquisition) -> ValueScale:
    """Whether the values are an instrument's, or a program has put them on a scale for display."""
    detectors = acquisition.metadata.detectors
    signals = [column for column, detector in enumerate(detectors) if detector.kind == "signal"]
    if not signals or len(acquisition.values) < _ENOUGH_EVENTS:
        return ""
    is_fcs = acquisition.metadata.format == "fcs"
    if is_fcs and (acquisition.values.dtype.kind != "f" or any(detectors[c].amplifier.decades for c in signals)):
        return "linear"  # once its amplification is undone
    some = np.nan_to_num(without_absurd(acquisition.values[:: len(acquisition.values) // _SUBSAMPLE + 1]), posinf=0)
    peaks = some.max(axis=0)
    # Whoever transforms a file may leave out the channels that hold no marker.
    markers = [column for column in signals if detectors[column].stain] or signals
    are_whole = bool((some[:, signals] == np.rint(some[:, signals])).all())
    if np.mean(peaks[markers] <= LARGEST_TRANSFORMED) >= 0.8:
        return "" if are_whole else "transformed"
    if np.mean(peaks[markers] <= 4 * LARGEST_TRANSFORMED) >= 0.8:
        return ""
    peak = peaks[[detector.is_measurement for detector in detectors]].max()
    if peak > LARGEST_CHANNEL:
        return "linear" if is_fcs or peak > _SURELY_LINEAR else ""
    if not is_fcs:
        return "channel numbers" if are_whole else ""
    # An instrument gives its detectors one range. On its linear axis, unstained cells lie next to zero.
    if len({detectors[column].range for column in signals}) == 1:
        return "linear"
    raised = np.quantile(some[:, signals], 0.25, axis=0) > peaks[signals] / 20
    return "channel numbers" if raised.all() else ""


def without_absurd(values: NDArray[np.number]) -> NDArray[np.number]:
    """The values, with NaN for those that no instrument gives."""
    if not _has_absurd(values):
        return values
    return np.where(np.abs(values) < ABSURD, values, np.nan)


def count_absurd(values: NDArray[np.number], columns: Sequence[int]) -> int:
    """The events that have an absurd or infinite value in one of the columns."""
    return int((np.abs(values[:, columns]) >= ABSURD).any(axis=1).sum()) if _has_absurd(values) else 0


def check_not_noise(acquisition: Acquisition, columns: Sequence[int]) -> None:
    """Floats that are read from the wrong bytes have any exponent."""
    some = acquisition.values[:: len(acquisition.values) // _SUBSAMPLE + 1]
    if some.dtype.kind == "f" and len(some) >= _ENOUGH_EVENTS:
        sizes = np.abs(some[:, columns])
        is_wild = ((sizes >= ABSURD) & (sizes < 1e38)) | ((sizes > 0) & (sizes < 1 / ABSURD**2))
        if is_wild.mean() > 0.1:
            raise InputError(
                "The events are noise: their values range over dozens of decades. The file misstates its byte order "
                "($BYTEORD), its type of number or where its events start. Export it again."
            )


def is_uniform(channels: NDArray[np.number], detectors: Sequence[Detector]) -> bool:
    """Whether every channel of integers fills its range evenly, as when they are read from the wrong bytes."""
    if channels.dtype.kind != "u" or len(channels) < 2:
        return False
    for values, detector in zip(channels, detectors, strict=True):
        quarters = np.bincount((values * (4 / (detector.range or np.inf))).clip(0, 3).astype(np.intp), minlength=4)
        if quarters.min() < 0.2 * len(values):
            return False
    return True


def is_raw_spectrum(metadata: Metadata) -> bool:
    """Whether the file holds a spectral cytometer's detectors, such as V1-A to V16-A, and no dyes."""
    signals = [detector for detector in metadata.detectors if detector.kind == "signal"]
    raw = sum(_RAW_DETECTOR.fullmatch(detector.name) is not None for detector in signals)
    areas = sum(detector.name.endswith("-A") for detector in signals)
    if raw < _FEWEST_RAW_DETECTORS or raw < 0.9 * areas:
        return False
    return metadata.spillover is None or metadata.spillover.is_identity


def _has_absurd(values: NDArray[np.number]) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return False
    return bool(np.fmax.reduce(values, axis=None) >= ABSURD or np.fmin.reduce(values, axis=None) <= -ABSURD)
