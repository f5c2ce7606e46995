"""What the tube page draws: densities, histograms, ticks and the outlines of gates, all on the recipe's scale."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.gates import Axis, Boolean, Ellipse, Gate, Polygon, Rectangle
from cytocore.flow.preprocessing import Preprocessor
from cytocore.flow.scales import Linear

DENSITY_BINS = 192
HISTOGRAM_BINS = 64
HISTOGRAM_EVENTS = 100_000  # of a larger tube they are evenly spaced ones; the density and the gates count all

_EDGE_POINTS = 16  # an edge that is straight on a gate's own scale is curved on another
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def plot(file: Preprocessor, columns: Sequence[int], x: int, y: int, within: str | None = None) -> dict[str, Any]:
    """The events of one gate, or all: a histogram of each of `columns`, and the density of two of them."""
    gates = file.applicable_gates()
    events, members = file.gated(columns, gates)
    if not events.shape[1]:
        raise InputError("No event is left once those at the margins or with a missing value are dropped.")
    if within and within not in members:
        raise InputError(f"No gate “{within}” applies to this tube.", field="gate")
    limits = {column: _limits(file, column, row) for column, row in zip(columns, events, strict=True)}
    shown = np.flatnonzero(members[within]) if within else np.arange(events.shape[1])
    across, up = (_bins(events[columns.index(column), shown], *limits[column]) for column in (x, y))
    some = events[:, shown[:: len(shown) // HISTOGRAM_EVENTS + 1]]
    bins = {column: _bins(row, *limits[column]) for column, row in zip(columns, some, strict=True)}
    counts = {name: int(np.count_nonzero(inside)) for name, inside in members.items()}
    return {
        "events": len(shown),
        "all_events": events.shape[1],
        "x": {"label": file.labels[x], "limits": limits[x], "ticks": _ticks(file, x, *limits[x])},
        "y": {"label": file.labels[y], "limits": limits[y], "ticks": _ticks(file, y, *limits[y])},
        "density": np.bincount(up * DENSITY_BINS + across, minlength=DENSITY_BINS**2).reshape(DENSITY_BINS, -1),
        "histograms": [
            {
                "label": file.labels[column],
                "limits": limits[column],
                "counts": np.bincount(bins[column], minlength=DENSITY_BINS).reshape(HISTOGRAM_BINS, -1).sum(axis=1),
            }
            for column in columns
        ],
        "gates": [
            {
                "name": gate.name,
                "parent": gate.parent,
                "events": counts[gate.name],
                "share": counts[gate.name] / max(counts[gate.parent] if gate.parent else events.shape[1], 1),
                "outline": _outline(gate, file, {x: limits[x], y: limits[y]}),
            }
            for gate in gates
        ],
    }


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


def _limits(file: Preprocessor, column: int, values: FloatArray) -> tuple[float, float]:
    """Nearly all events, and the instrument's whole range unless they would then fill only a corner of it."""
    low, high = np.quantile(values[:: len(values) // 20_000 + 1], [0.001, 0.999]).tolist()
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


def _ticks(file: Preprocessor, column: int, low: float, high: float) -> list[dict[str, Any]]:
    """Powers of ten of the signal on a curved scale, round numbers on a straight one."""
    scale = file.conversions[column].scale
    if scale is None or isinstance(scale, Linear):
        magnitude = 10 ** np.floor(np.log10((high - low) / 6))
        step = next(magnitude * factor for factor in (1, 2, 5, 10) if (high - low) / (magnitude * factor) <= 7)
        places = (np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0).tolist()
        return [{"at": at, "text": _short(at)} for at in places]
    powers = range(9, -2, -1)
    signals = [0, *(sign * 10.0**power for power in powers for sign in (1, -1))]
    texts = ["0", *(f"{sign}10{str(power).translate(_SUPERSCRIPTS)}" for power in powers for sign in ("", "−"))]
    ticks: list[dict[str, Any]] = []
    for at, text in zip(scale(np.array(signals)).tolist(), texts, strict=True):
        if low <= at <= high and all(abs(at - tick["at"]) > (high - low) / 14 for tick in ticks):
            ticks.append({"at": at, "text": text})
    return sorted(ticks, key=lambda tick: tick["at"])


def _short(number: float) -> str:
    size, unit = next(((size, unit) for size, unit in ((1e6, "M"), (1e4, "k")) if abs(number) >= size), (1, ""))
    return f"{number / (1e3 if unit == 'k' else size):.6g}{unit}"


def _outline(gate: Gate, file: Preprocessor, limits: dict[int, tuple[float, float]]) -> FloatArray | None:
    """Points (x, y) around the gate, if it lies in the plot's channels."""
    columns = [file.required_column(axis.channel) for axis in gate.axes]
    if isinstance(gate, Boolean) or len(limits) < 2 or len(set(columns) & set(limits)) < len(columns):
        return None
    if any(axis.own and axis.own.ratio for axis in gate.axes):
        return None
    points = dict(zip(columns, _boundary(gate), strict=False))
    for column, axis in zip(columns, gate.axes, strict=True):
        if axis.own:
            with np.errstate(all="ignore"):
                linear = axis.own.scale.inverse(points[column]) if axis.own.scale else points[column]
            points[column] = np.nan_to_num(file.from_linear(column, linear), nan=-np.inf)
    across = _boundary(gate)[-1]  # a range spans all of the other axis
    return np.column_stack([points.get(c, across).clip(2 * lo - hi, 2 * hi - lo) for c, (lo, hi) in limits.items()])


def _boundary(gate: Rectangle | Polygon | Ellipse) -> FloatArray:
    if isinstance(gate, Rectangle):
        (left, right), (bottom, top) = (
            (-np.inf if low is None else low, np.inf if high is None else high)
            for low, high in (*gate.bounds, (None, None))[:2]
        )
        return np.array([[left, right, right, left], [bottom, bottom, top, top]])
    if isinstance(gate, Ellipse):
        angles = np.linspace(0, 2 * np.pi, 4 * _EDGE_POINTS, endpoint=False)
        covariance = np.array(gate.covariance)
        radii = np.linalg.cholesky((covariance + covariance.T) / 2 * gate.distance_square)
        return np.array(gate.centre)[:, None] + radii @ [np.cos(angles), np.sin(angles)]
    corners = np.array(gate.vertices)
    steps = _EDGE_POINTS if any(axis.own for axis in gate.axes) else 1
    return np.linspace(corners, np.roll(corners, -1, axis=0), steps, endpoint=False, axis=1).reshape(-1, 2).T
