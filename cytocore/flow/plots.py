"""What the tube page draws: densities, histograms, ticks and the outlines of gates, all on the recipe's scale."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.gates import Axis, Boolean, Ellipse, Gate, Polygon, Rectangle
from cytocore.flow.preprocessing import Preprocessor
from cytocore.flow.scales import Linear, Scale

DENSITY_BINS = 192
HISTOGRAM_BINS = 64
HISTOGRAM_EVENTS = 100_000  # of a larger tube they are evenly spaced ones; the density and the gates count all
MOST_EDGE_TESTS = 2e9  # a few seconds' work

_EDGE_POINTS = 16
_ELLIPSE_POINTS = 48
_LIMIT_EVENTS = 20_000
_FAR = 1e12
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Limits = tuple[float, float]
Parts = Callable[[], Iterable[Preprocessor]]  # a file's events in consecutive parts, as often as they are asked for


class Tick(Struct):
    at: float
    text: str


class PlotAxis(Struct):
    label: str
    limits: Limits
    ticks: list[Tick]


class Histogram(Struct):
    label: str
    limits: Limits
    counts: list[int]


class PlottedGate(Struct):
    name: str
    parent: str | None
    events: int
    share: float  # of its parent
    outline: list[list[float]] | None
    drawn: Gate | None  # as the page can edit it
    adjusted: bool = False
    pooled_share: float | None = None  # over the sample's replicates, if it has several


class Plot(Struct):
    events: int
    all_events: int
    one_in: int  # above 1, only that part of the events was counted
    x: PlotAxis
    y: PlotAxis
    density: list[list[int]]
    histograms: list[Histogram]
    gates: list[PlottedGate]


def plot(parts: Parts, columns: Sequence[int], x: int, y: int, within: str | None = None) -> Plot:
    """The events of one gate, or all: a histogram of each of `columns`, and the density of two of them.

    It holds one block of events at a time.
    """
    file = next(iter(parts()))
    gates, total = file.applicable_gates(), file.metadata.event_count or 0
    if within and within not in (gate.name for gate in gates):
        raise InputError(f"No gate “{within}” applies to this tube.", field="gate")
    some = np.hstack([part.subsample(total // _LIMIT_EVENTS + 1).gated(columns, [])[0] for part in parts()])
    if not some.shape[1]:
        raise InputError("No event is left once those at the margins or with a missing value are dropped.")
    limits = {column: _limits(file, column, row) for column, row in zip(columns, some, strict=True)}

    density = np.zeros(DENSITY_BINS**2, dtype=np.int64)
    histograms = np.zeros((len(columns), DENSITY_BINS), dtype=np.int64)
    counts: Counter[str | None] = Counter()
    for events, members in _blocks(parts, columns, gates):
        counts.update(_counts(events, members))
        shown = events.compress(members[within], axis=1) if within else events
        across, up = (_bins(shown[columns.index(column)], *limits[column]) for column in (x, y))
        density += np.bincount(up * DENSITY_BINS + across, minlength=DENSITY_BINS**2)
        stride = total * shown.shape[1] // (max(events.shape[1], 1) * HISTOGRAM_EVENTS) + 1
        for histogram, column, row in zip(histograms, columns, shown[:, ::stride], strict=True):
            histogram += np.bincount(_bins(row, *limits[column]), minlength=DENSITY_BINS)

    def axis(column: int) -> PlotAxis:
        return PlotAxis(file.labels[column], limits[column], ticks(file.conversions[column].scale, *limits[column]))

    return Plot(
        events=counts[within or None],
        all_events=counts[None],
        one_in=_one_in(gates, total),
        x=axis(x),
        y=axis(y),
        density=density.reshape(DENSITY_BINS, -1).tolist(),
        histograms=[
            Histogram(file.labels[column], limits[column], row.reshape(HISTOGRAM_BINS, -1).sum(axis=1).tolist())
            for column, row in zip(columns, histograms, strict=True)
        ],
        gates=[
            PlottedGate(
                gate.name,
                gate.parent,
                counts[gate.name],
                counts[gate.name] / max(counts[gate.parent], 1),
                _outline(gate, file, {x: limits[x], y: limits[y]}),
                as_drawn(gate, file),
            )
            for gate in gates
        ],
    )


def count_gates(parts: Parts, columns: Sequence[int]) -> Counter[str | None]:
    """The events in each gate, and under None all of them."""
    counts: Counter[str | None] = Counter()
    for events, members in _blocks(parts, columns, next(iter(parts())).applicable_gates()):
        counts.update(_counts(events, members))
    return counts


def rescaled(gate: Gate, old: Preprocessor, new: Preprocessor) -> Gate:
    """A drawn gate with its corners at the same signals under another recipe."""

    def move(axis: Axis, coordinates: FloatArray) -> FloatArray:
        column = old.required_column(axis.channel)
        if axis.own or old.conversions[column] == new.conversions[column]:
            return coordinates
        moved = new.from_linear(column, old.to_linear(column, coordinates))
        if not np.isfinite(moved).all():
            raise InputError(f"Gate “{gate.name}” reaches beyond the new scale. Delete or redraw it first.")
        return moved

    return gate if isinstance(gate, Boolean) else gate.mapped([partial(move, axis) for axis in gate.axes])


def as_drawn(gate: Gate, file: Preprocessor) -> Rectangle | Polygon | Ellipse | None:
    """The gate with its corners on the recipe's scale, if a plot can show it."""
    if isinstance(gate, Boolean) or len(gate.axes) > 2:
        return None
    if isinstance(gate, Ellipse) and np.linalg.eigvalsh(np.add(gate.covariance, np.transpose(gate.covariance)))[0] <= 0:
        return None
    scales = [axis.own for axis in gate.axes if axis.own]
    if not scales:
        return gate
    if any(own.ratio or own.dye for own in scales):
        return None

    def move(axis: Axis, coordinates: FloatArray) -> FloatArray:
        if not axis.own:
            return coordinates
        with np.errstate(all="ignore"):
            linear = axis.own.scale.inverse(coordinates) if axis.own.scale else coordinates
        return np.nan_to_num(file.from_linear(file.required_column(axis.channel), linear), nan=-_FAR).clip(-_FAR, _FAR)

    try:
        moved = _as_polygon(gate) if isinstance(gate, Ellipse) else gate
        moved = moved.mapped([partial(move, axis) for axis in gate.axes])
    except InputError:  # all of it lies off the recipe's scale
        return None
    return replace(moved, axes=tuple(Axis(axis.channel) for axis in gate.axes))


def ticks(scale: Scale | None, low: float, high: float) -> list[Tick]:
    """Powers of ten of the signal on a curved scale, round numbers on a straight one."""
    if scale is None or isinstance(scale, Linear):
        magnitude = 10 ** np.floor(np.log10((high - low) / 6))
        step = next(magnitude * factor for factor in (1, 2, 5, 10) if (high - low) / (magnitude * factor) <= 7)
        places = (np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0).tolist()
        return [Tick(at, _short(at)) for at in places]
    powers = range(9, -2, -1)
    signals = [0, *(sign * 10.0**power for power in powers for sign in (1, -1))]
    texts = ["0", *(f"{sign}10{str(power).translate(_SUPERSCRIPTS)}" for power in powers for sign in ("", "−"))]
    found: list[Tick] = []
    for at, text in zip(scale(np.array(signals)).tolist(), texts, strict=True):
        if low <= at <= high and all(abs(at - tick.at) > (high - low) / 14 for tick in found):
            found.append(Tick(at, text))
    return sorted(found, key=lambda tick: tick.at)


def _blocks(
    parts: Parts, columns: Sequence[int], gates: Sequence[Gate]
) -> Iterator[tuple[FloatArray, dict[str, BoolArray]]]:
    for part in parts():
        yield from part.subsample(_one_in(gates, part.metadata.event_count or 0)).gated_blocks(columns, gates)


def _one_in(gates: Sequence[Gate], events: int) -> int:
    """An event is tested against each edge at its height, and a polygon that zigzags has hundreds there."""
    heights = (np.array(gate.vertices)[:, 1] for gate in gates if isinstance(gate, Polygon))
    tests = len(gates) + sum(np.abs(np.diff(each)).sum() / (np.ptp(each) or 1) + len(each) / 256 for each in heights)
    return int(events * tests // MOST_EDGE_TESTS) + 1


def _counts(events: FloatArray, members: dict[str, BoolArray]) -> dict[str | None, int]:
    return {None: events.shape[1], **{name: int(np.count_nonzero(inside)) for name, inside in members.items()}}


def _limits(file: Preprocessor, column: int, values: FloatArray) -> Limits:
    """Nearly all events, and the instrument's whole range unless they would then fill only a corner of it."""
    low, high = np.quantile(values, [0.001, 0.999]).tolist()
    if top := file.metadata.detectors[column].amplifier.top:
        floor = file.metadata.detectors[column].amplifier(np.zeros(1))[0]
        first, last = file.from_linear(column, np.array([floor, top])).tolist()
        if high - low > (last - first) / 4:
            low, high = min(low, first), max(high, last)
    margin = 0.02 * (high - low) or max(abs(high), 1) / 2
    return low - margin, high + margin


def _bins(values: FloatArray, low: float, high: float) -> IntArray:
    """What lies beyond the limits piles up on the edge."""
    return ((values.astype(np.float64) - low) * (DENSITY_BINS / (high - low))).clip(0, DENSITY_BINS - 1).astype(np.intp)


def _short(number: float) -> str:
    if abs(number) >= 1e6:
        return f"{number / 1e6:.6g}M"
    return f"{number / 1e3:.6g}k" if abs(number) >= 1e4 else f"{number:.6g}"


def _outline(gate: Gate, file: Preprocessor, limits: dict[int, Limits]) -> list[list[float]] | None:
    """Points (x, y) around the gate, if it lies in the plot's channels."""
    columns = [file.required_column(axis.channel) for axis in gate.axes]
    if len(limits) < 2 or len(set(columns) & set(limits)) < len(columns):
        return None
    if isinstance(gate, Polygon) and any(axis.own for axis in gate.axes):
        gate = gate.subdivided(min(_EDGE_POINTS, 1 + 256 // len(gate.vertices)))
    if (drawn := as_drawn(gate, file)) is None:
        return None
    corners = _corners(drawn)
    points = dict(zip(columns, corners, strict=False))
    # A range spans all of the other axis.
    clipped = []
    for column, (low, high) in limits.items():
        width = high - low
        clipped.append(points.get(column, corners[1]).clip(low - width, high + width))
    return np.column_stack(clipped).tolist()


def _corners(gate: Rectangle | Polygon | Ellipse) -> FloatArray:
    if not isinstance(gate, Rectangle):
        return np.array((_as_polygon(gate) if isinstance(gate, Ellipse) else gate).vertices).T
    spans = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in gate.bounds]
    left, right = spans[0]
    bottom, top = spans[1] if len(spans) > 1 else (-np.inf, np.inf)
    return np.array([[left, right, right, left], [bottom, bottom, top, top]])


def _as_polygon(gate: Ellipse) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    covariance = np.array(gate.covariance)
    variances, directions = np.linalg.eigh((covariance + covariance.T) / 2 * gate.distance_square)
    x, y = np.array(gate.centre)[:, None] + directions * np.sqrt(variances.clip(0)) @ [np.cos(angles), np.sin(angles)]
    vertices = tuple(zip(x.tolist(), y.tolist(), strict=True))
    return Polygon(name=gate.name, parent=gate.parent, axes=(gate.axes[0], gate.axes[1]), vertices=vertices)
