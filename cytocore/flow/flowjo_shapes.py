"""FlowJo's gates as ours. It stores corners as linear values, and joins them with straight lines on its display."""

from dataclasses import dataclass
from functools import cached_property
from xml.etree.ElementTree import Element

import numpy as np
from msgspec.structs import replace

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.flow.gates import Axis, Dye, Gate, OwnScale, Polygon, Rectangle
from cytocore.flow.gating_ml_reader import read_scale
from cytocore.flow.markup import bound, channel_names, child, is_true, number, to_number, values
from cytocore.flow.matrix_files import flowjo_rows, squared
from cytocore.flow.recipes import checked
from cytocore.flow.scales import Biex, GateScale, Linear, Log
from cytocore.flow.spillover import Spectra, Spillover

PIXELS = 256  # of a plot's side, in which ellipses and curly quadrants are measured
_ELLIPSE_CORNERS = 180
_CURL = 0.001  # pixels by which a curly quadrant's arm bends, per squared pixel of its length
_EDGE = 1 / 8192  # of an axis: half of one of its channels


@dataclass(frozen=True)
class _Dimension:
    channel: str
    compensation: OwnScale
    scale: GateScale | None  # None if the workspace states none that we know
    unit: float  # our linear value of FlowJo's 1

    def display(self, linear: FloatArray) -> FloatArray:
        """From 0 to 1 along the axis. Only a linear one goes on beyond its ends."""
        places = self._known_scale()(linear * self.unit)
        return places if isinstance(self.scale, Linear) else np.nan_to_num(places, nan=0).clip(0, 1)

    def axis(self, grid: int) -> Axis:
        """On the display, whose edges hold the events beyond them."""
        return Axis(self.channel, replace(self.compensation, scale=self._known_scale(), grid=grid, bounds=(0, 1)))

    def on_grid(self, linear: FloatArray, grid: int) -> FloatArray:
        return OwnScale(scale=self.scale, grid=grid).on_grid(self.display(linear))

    def range(self, low: float | None, high: float | None) -> tuple[float | None, float | None]:
        """In linear values. A side on the display's edge takes in the events that are piled there."""
        if self.scale and low is not None and self.display(np.array([low]))[0] < _EDGE:
            low = None
        if self.scale and high is not None and self.display(np.array([high]))[0] > 1 - _EDGE:
            high = None
        return None if low is None else low * self.unit, None if high is None else high * self.unit

    def _known_scale(self) -> GateScale:
        if self.scale is None:
            raise InputError(f"The workspace gives {self.channel} no scale that is supported.")
        return self.scale


class SampleAxes:
    """One sample's matrix and scales."""

    def __init__(self, sample: Element) -> None:
        self.matrix = sample.find("spilloverMatrix")
        self.scales = {each.get("name"): scale for scale in sample.findall("Transformations/*") for each in scale}
        self.timestep = sample.find("Keywords/Keyword[@name='$TIMESTEP']")

    @cached_property
    def spillover(self) -> Spillover | None:
        return None if self.matrix is None or is_true(self.matrix, "spectral") else squared(*flowjo_rows(self.matrix))

    def dimension(self, name: str) -> _Dimension:
        plain = self._without_mark(name)
        scale = self.scales.get(name, self.scales.get(plain))
        unit = self._seconds(scale) if Detector(plain).kind == "time" else 1
        channel, compensation = (plain, OwnScale()) if plain == name else self._compensated(plain)
        return _Dimension(channel, compensation, None if scale is None else _scale(scale, unit), unit)

    def _without_mark(self, name: str) -> str:
        if self.matrix is None:
            return Detector(name).plain_name
        return name.removeprefix(self.matrix.get("prefix", "Comp-")).removesuffix(self.matrix.get("suffix", ""))

    def _compensated(self, name: str) -> tuple[str, OwnScale]:
        if self.matrix is None or self.spillover:
            return f"Comp-{name}", OwnScale(compensate=True, matrix=self.spillover)
        detectors, rows = flowjo_rows(self.matrix)
        if name not in rows:
            raise InputError(f"The workspace's spectra lack {name}.")
        dye = Dye(Spectra(tuple(detectors), tuple(map(tuple, rows.values()))), list(rows).index(name))
        return name if name in detectors else dye.brightest_detector, OwnScale(dye=dye)

    def _seconds(self, scale: Element | None) -> float:
        """FlowJo stretches the clock by a gain of its own, to fit the times at which the run began and ended."""
        gain = 1 if scale is None else bound(scale, "gain") or 1
        step = (
            1 if self.timestep is None else to_number(self.timestep.get("value", "").replace(",", "."), self.timestep)
        )
        return 1 if gain == 1 else (step or 1) / gain


def read_shape(element: Element, name: str, parent: str | None, axes: SampleAxes) -> Gate:
    written = element.findall("dimension")
    dimensions = [axes.dimension(channel) for each in written for channel in channel_names(each)[:1]]
    if len(dimensions) != len(written):
        raise InputError("It lies on a derived parameter.")
    sides = [(bound(each, "min"), bound(each, "max")) for each in written]
    if element.tag == "RectangleGate":
        bounds = tuple(dimension.range(*pair) for dimension, pair in zip(dimensions, sides, strict=True))
        unscaled = tuple(Axis(dimension.channel, dimension.compensation) for dimension in dimensions)
        return Rectangle(name=name, parent=parent, axes=unscaled, bounds=bounds)
    if len(dimensions) != 2 or element.tag not in ("PolygonGate", "EllipsoidGate", "CurlyQuad"):
        raise InputError(f"FlowJo's {element.tag[:40]} is not supported.")
    x, y = dimensions
    if element.tag == "CurlyQuad":
        corners, grid = _curly_quadrant(x, y, sides), 0
    elif element.tag == "EllipsoidGate":
        corners, grid = _ellipse(_points(child(element, "edge"))), PIXELS
    elif element.get("quadId", "-1") == "-1":
        grid = int(np.nan_to_num(bound(element, "gateResolution") or PIXELS).clip(2, 1 << 20))
        corners = np.array([each.on_grid(linear, grid) for each, linear in zip((x, y), _points(element), strict=True)])
    else:  # on a grid, the events on an edge that two quadrants share would count in both
        grid = 0
        corners = np.array([each.display(linear) for each, linear in zip((x, y), _points(element), strict=True)])
    vertices = tuple(zip(*corners.tolist(), strict=True))
    return Polygon(name=name, parent=parent, axes=(x.axis(grid), y.axis(grid)), vertices=vertices)


def _scale(element: Element, unit: float) -> GateScale | None:
    """None for a kind that we do not know, or one with senseless numbers, such as the clock of an empty run."""
    try:
        if element.tag == "linear":
            scale: GateScale = Linear(number(element, "maxRange") * unit, number(element, "minRange") * unit)
        elif element.tag == "log":
            decades = min(number(element, "decades"), 30)
            scale = Log(number(element, "offset") * 10**decades, decades)
        elif element.tag == "biex":
            scale = Biex(*(number(element, name) for name in ("maxRange", "width", "pos", "neg")))
        else:
            scale = read_scale(element)
        return checked(scale)
    except InputError:
        return None


def _points(element: Element) -> FloatArray:
    """x and y of its vertices."""
    points = [values(vertex) for vertex in element.findall("vertex")]
    if len(points) < 3 or {len(point) for point in points} != {2}:
        raise InputError("Its corners are incomplete.")
    return np.array(points).T


def _ellipse(ends: FloatArray) -> FloatArray:
    """The outline, on whole pixels, from the two ends of each axis. FlowJo too gates an ellipse as a polygon."""
    if ends.shape[1] != 4:
        raise InputError("Its corners are incomplete.")
    first, opposite, side, other_side = ends[0] + 1j * ends[1]
    a, b = abs(first - opposite) / 2, abs(side - other_side) / 2
    if not (a > 0 and b > 0):
        raise InputError("It has no area.")
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    radii = a * b / np.hypot(b * np.cos(angles), a * np.sin(angles))
    outline = (first + opposite) / 2 + radii * np.exp(1j * (angles + np.angle(first - opposite)))
    return np.floor(np.array([outline.real, outline.imag]) + 0.5) / PIXELS


def _curly_quadrant(x: _Dimension, y: _Dimension, sides: list[tuple[float | None, float | None]]) -> FloatArray:
    """The arms that run right and up from the centre bend towards each other, as spillover spreads the events."""
    (left, right), (bottom, top) = sides
    if (left is None) == (right is None) or (bottom is None) == (top is None):
        raise InputError("It has no centre.")
    across = x.display(np.array([right if left is None else left]))[0]
    up = y.display(np.array([top if bottom is None else bottom]))[0]
    run = np.linspace(0, 1, 41)
    bend = _CURL * PIXELS * run**2
    rightwards, upwards = [*zip(across + run, up + bend, strict=True)], [*zip(across + bend, up + run, strict=True)]
    horizontal = [(across, up), (-1, up)] if left is None else rightwards
    vertical = [(across, up), (across, -1)] if bottom is None else upwards
    corner = (-1 if left is None else 3, -1 if bottom is None else 3)
    return np.array([*horizontal, corner, *reversed(vertical[1:])]).T
