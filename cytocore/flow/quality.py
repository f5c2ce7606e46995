"""Signs that a tube should not be trusted."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.flow.acquisition import Acquisition
from cytocore.flow.plausibility import count_absurd, is_uniform
from cytocore.flow.preprocessing import at_top
from cytocore.names import name_key

Key = TypeVar("Key", bound=Hashable)

FEWEST_EVENTS = 200
MOST_SATURATED = {"forward_scatter": 0.4, "side_scatter": 0.25, "signal": 0.05}  # large cells often leave the plot
MOST_MISSING = 0.05
MOST_UNSTEADY = 0.1  # of the run, or of its events
LARGEST_DRIFT = 0.25  # Kolmogorov-Smirnov distances
LARGEST_DISAGREEMENT = 0.2

_SAMPLE_NUMBER = re.compile(r"(sample|patient|subject|donor) ?(id|number)?|omiq ?file ?index")
_SUBSAMPLE = 4096  # events; enough for a distribution function to 0.02
_PERIODS = 8
_RATE_BINS = 40
_LEVELS = (np.arange(33) + 0.5) / 33


@dataclass(frozen=True)
class Flag:
    code: Literal["few_events", "missing_values", "saturation", "unstable_flow", "concatenated", "noise", "backbone"]
    message: str


@np.errstate(all="ignore")  # a damaged file holds any float
def check_tube(acquisition: Acquisition, columns: Sequence[int] | None = None) -> list[Flag]:
    """What one file shows by itself, in the columns that are analysed."""
    detectors, values = acquisition.metadata.detectors, acquisition.values
    chosen = [c for c in (range(len(detectors)) if columns is None else columns) if detectors[c].is_measurement]
    names = [detectors[column].stain or detectors[column].name for column in chosen]
    sample = values.take(_evenly(len(values)), axis=0).T[chosen]
    flags = []
    finite = np.isfinite(sample)
    complete = finite.all(axis=0)
    if complete.mean() < 1 - MOST_MISSING:
        worst = names[finite.sum(axis=1).argmin()]
        message = f"{1 - complete.mean():.0%} of the events lack a finite value, most in {worst}, and are dropped."
        flags.append(Flag("missing_values", message))
    elif absurd := count_absurd(values, chosen):
        message = f"Events with a value that no instrument gives, such as 3e38, are dropped: {absurd:,}."
        flags.append(Flag("missing_values", message))
    if (usable := round(len(values) * complete.mean())) < FEWEST_EVENTS:
        events = "1 event" if usable == 1 else f"{usable} events"
        return [*flags, Flag("few_events", f"Only {events} can be used; at least {FEWEST_EVENTS} are expected.")]
    if is_uniform(sample, [detectors[column] for column in chosen]):
        message = "Every channel is spread evenly over its range, as noise is. The file may misstate its byte order."
        flags.append(Flag("noise", message))
    shares = [np.count_nonzero(at_top(row, detectors[c])) / len(row) for row, c in zip(sample, chosen, strict=True)]
    saturated = [
        f"{name} ({share:.0%})"
        for name, share, column, row in zip(names, shares, chosen, sample, strict=True)
        if share > MOST_SATURATED[detectors[column].kind] and row.max() > 0
    ]
    if saturated:
        flags.append(Flag("saturation", f"Many events lie at the top of the range in {', '.join(saturated)}."))
    clock = next((column for column, detector in enumerate(detectors) if detector.kind == "time"), None)
    times = None if clock is None else values[_evenly(len(values)), clock].astype(np.float64)
    if problem := (times is not None and _unsteady_rate(times)) or _drift(sample, names):
        flags.append(Flag("unstable_flow", problem))
    for detector, column in zip(detectors, values.T, strict=True):
        if _SAMPLE_NUMBER.fullmatch(name_key(detector.name, " ")) and np.ptp(column[_evenly(len(values))]) >= 1:
            message = f"{detector.name} varies, so the file may hold several samples. It is read as one."
            flags.append(Flag("concatenated", message))
    return flags


def sketch(events: FloatArray) -> FloatArray:
    """Quantiles of each channel of preprocessed events, from which tubes can be compared."""
    ordered = np.sort(events.take(_evenly(events.shape[1]), axis=1), axis=1)
    return ordered[:, (_LEVELS * ordered.shape[1]).astype(np.intp)]


def backbone_distances(sketches: Mapping[Key, Mapping[str, FloatArray]]) -> dict[Key, tuple[float, str]]:
    """For each file of one sample, its largest Kolmogorov-Smirnov distance from the others, and in which channel.

    The backbone is the channels that most of the files have. The median over the others keeps one odd file from
    casting doubt on the rest.
    """
    uses = Counter(label for channels in sketches.values() for label in channels)
    found: dict[Key, tuple[float, str]] = {}
    for label in (label for label, count in uses.items() if count > max(len(sketches) / 2, 1)):
        keys = [key for key, channels in sketches.items() if label in channels]
        quantiles = np.array([sketches[key][label] for key in keys])
        points = np.unique(quantiles[:: len(keys) // 16 + 1])
        functions = np.array([np.interp(points, row, _LEVELS) for row in quantiles])
        for place, key in enumerate(keys):
            others = np.sort(np.abs(functions - functions[place]).max(axis=1))[1:]
            found[key] = max(found.get(key, (0.0, label)), (float(others[(len(others) - 1) // 2]), label))
    return found


def check_backbone(sketches: Mapping[Key, Mapping[str, FloatArray]]) -> dict[Key, Flag]:
    return {
        key: Flag(
            "backbone",
            f"{label} is distributed unlike in the sample's other tubes (distance {distance:.2f}). "
            "The tube may belong to another sample.",
        )
        for key, (distance, label) in backbone_distances(sketches).items()
        if distance > LARGEST_DISAGREEMENT
    }


def _evenly(events: int) -> np.ndarray:
    size = min(events, _SUBSAMPLE)
    return np.arange(size) * events // max(size, 1)


def _unsteady_rate(times: FloatArray) -> str:
    """A clog or a burst: stretches in which the event rate is far from the usual one."""
    steps = np.diff(times)
    bins = min(_RATE_BINS, len(times) // 50, int(np.count_nonzero(steps)) // 4)  # a coarse clock has few ticks
    if bins < 10 or not (steps >= 0).all() or not np.isfinite(times[-1] - times[0]):
        return ""  # a clock that overflowed, or events that are not in order, say nothing about the flow
    counts = np.diff(np.searchsorted(times, np.linspace(times[0], times[-1], bins + 1)))
    usual = np.median(np.repeat(counts, counts))  # the rate at which a typical event was recorded
    if (stalled := np.mean(counts < usual / 4)) > 2 * MOST_UNSTEADY:
        return f"The event rate fell below a quarter of its usual value for {stalled:.0%} of the run."
    if (rushed := counts[counts > 3 * usual].sum() / len(times)) > MOST_UNSTEADY:
        return f"{rushed:.0%} of the events came in bursts of more than three times the usual rate."
    return ""


def _drift(sample: np.ndarray, names: Sequence[str]) -> str:
    """Whether some part of the run has other signals than the whole, judged at the whole's quartiles."""
    size = sample.shape[1] // _PERIODS
    if not names:
        return ""
    sample = sample[:, : size * _PERIODS].astype(np.float32)
    quartiles = np.sort(sample[:, ::4], axis=1)[:, [size // 2, size, 3 * size // 2]]
    below = (
        (sample[:, None] <= quartiles[..., None]).reshape(len(names), 3, _PERIODS, size).sum(axis=3, dtype=np.uint16)
    )
    usual = np.sort(below, axis=2)[..., _PERIODS // 2, None]
    distances = np.abs(below.astype(np.float32) - usual).max(axis=1) / size
    channel, period = np.unravel_index(distances.argmax(), distances.shape)
    if distances[channel, period] <= max(LARGEST_DRIFT, 3 / np.sqrt(size)):
        return ""
    return f"The signal of {names[channel]} shifts during the run, most in part {period + 1} of {_PERIODS}."
