"""What a file's values say about it, whatever its keywords claim."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cytocore.errors import InputError
from cytocore.flow.acquisition import ENOUGH_EVENTS, Acquisition, Metadata, written_channels
from cytocore.flow.detectors import Detector
from cytocore.panels.names import Kind, WrittenChannel, is_feature, parse_channels

# Empty where the values do not tell.
ValueScale: TypeAlias = Literal["", "linear", "channel numbers", "transformed"]
FINISHED_SCALES = ("channel numbers", "transformed")

ABSURD = 1e15  # instruments count to 2³² at most, and programs write 3e38 for "no value"
LARGEST_TRANSFORMED = 20  # the arcsinh of a hundred million
LARGEST_CHANNEL = 4200  # display axes have 256 to 4,096 channels, and a little overshoot
_SURELY_LINEAR = 20_000
_MOST = 0.8  # of the channels
_SUBSAMPLE = 2048
_RAW_DETECTOR = re.compile(r"(UV|V|B|YG|R|\d{3}CH)\d{1,2}( \(\d{3}\))?-A")
_FEWEST_RAW_DETECTORS = 14


def value_scale(acquisition: Acquisition) -> ValueScale:
    """Whether the values are an instrument's, or a program has put them on a scale for display."""
    detectors, is_fcs = acquisition.metadata.detectors, acquisition.metadata.format == "fcs"
    signals = [column for column, detector in enumerate(detectors) if detector.kind == "signal"]
    if not signals or len(acquisition.values) < ENOUGH_EVENTS:
        return ""
    if is_fcs and acquisition.values.dtype.kind != "f":
        return "linear"  # once its amplification is undone
    some = np.nan_to_num(without_absurd(_subsample(acquisition)), posinf=0)
    peaks, are_whole = some.max(axis=0), bool((some[:, signals] % 1 == 0).all())
    # Whoever transforms a file may leave out the channels that hold no marker.
    marker_peaks = peaks[_markers(written_channels(acquisition.metadata)) or signals]
    ranges = {detectors[column].range for column in signals}
    # On a linear scale that ends at 1,000, as a MACSQuant's does, every channel without a stain stays as low.
    needed = 1 if ranges == {1000} else _MOST
    if np.mean(marker_peaks <= LARGEST_TRANSFORMED) >= needed:
        return "" if are_whole else "transformed"
    if np.mean(marker_peaks <= 4 * LARGEST_TRANSFORMED) >= _MOST:
        return ""
    if any(detectors[column].amplifier.decades for column in signals):
        return "linear"
    peak = peaks[[detector.is_measurement for detector in detectors]].max()
    if peak > LARGEST_CHANNEL:
        return "linear" if is_fcs or peak > _SURELY_LINEAR else ""
    if not is_fcs:
        return "channel numbers" if are_whole else ""
    # An instrument gives its detectors one range. On its linear axis, unstained cells lie next to zero.
    if len(ranges) == 1 and not are_whole:
        return "linear"
    raised = np.quantile(some[:, signals], 0.25, axis=0) > peaks[signals] / 20
    return "channel numbers" if raised.mean() >= _MOST else ""


def without_absurd(values: NDArray[np.number]) -> NDArray[np.number]:
    """The values, with NaN for those that no instrument gives."""
    return np.where(np.abs(values) < ABSURD, values, np.nan) if _has_absurd(values) else values


def count_absurd(values: NDArray[np.number], columns: Sequence[int]) -> int:
    """The events that have an absurd or infinite value in one of the columns."""
    return int((np.abs(values[:, columns]) >= ABSURD).any(axis=1).sum()) if _has_absurd(values) else 0


def check_not_noise(acquisition: Acquisition, columns: Sequence[int]) -> None:
    """Floats that are read from the wrong bytes have any exponent."""
    some = _subsample(acquisition)
    if some.dtype.kind == "f" and len(some) >= ENOUGH_EVENTS:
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


def _subsample(acquisition: Acquisition) -> NDArray[np.number]:
    return acquisition.values[:: len(acquisition.values) // _SUBSAMPLE + 1]


@lru_cache(maxsize=256)
def _markers(written: tuple[WrittenChannel, ...]) -> list[int]:
    channels = parse_channels(written)
    return [column for column, each in enumerate(channels) if each.kind is Kind.MARKER and is_feature(each, channels)]


def _has_absurd(values: NDArray[np.number]) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return False
    return bool(np.fmax.reduce(values, axis=None) >= ABSURD or np.fmin.reduce(values, axis=None) <= -ABSURD)
