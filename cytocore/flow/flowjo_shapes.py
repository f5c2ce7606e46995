"""FlowJo's gates as ours. It stores corners as linear values, and joins them with straight lines on its display."""

from xml.etree.ElementTree import Element

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.flowjo_axes import Dimension, SampleAxes
from cytocore.flow.gates import Axis, Gate, Polygon, Rectangle
from cytocore.flow.markup import bound, channel_names, child, values

PIXELS = 256  # of a plot's side, in which ellipses and curly quadrants are measured
_ELLIPSE_CORNERS = 180
_CURL = 0.001  # pixels by which a curly quadrant's arm bends, per squared pixel of its length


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
        across, up = _points(element)
        corners = np.array([x.on_grid(across, grid), y.on_grid(up, grid)])
    else:  # on a grid, the events on an edge that two quadrants share would count in both
        across, up = _points(element)
        corners, grid = _reaching_the_edges(np.array([x.display(across), y.display(up)])), 0
    vertices = tuple(zip(*corners.tolist(), strict=True))
    return Polygon(name=name, parent=parent, axes=(x.axis(grid), y.axis(grid)), vertices=vertices)


def _reaching_the_edges(places: FloatArray) -> FloatArray:
    """The four quadrants share out all events, so also those that are piled on the display's edges."""
    places = np.where(places < 0.5 / PIXELS, places.clip(max=0), places)
    return np.where(places > 1 - 1.5 / PIXELS, places.clip(min=1), places)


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


def _curly_quadrant(x: Dimension, y: Dimension, sides: list[tuple[float | None, float | None]]) -> FloatArray:
    """The arms that run right and up from the centre bend towards each other, as spillover spreads the events."""
    (left, right), (bottom, top) = sides
    if (left is None) == (right is None) or (bottom is None) == (top is None):
        raise InputError("It has no centre.")
    across = x.display(np.array([right if left is None else left]))[0].clip(0, 1)
    up = y.display(np.array([top if bottom is None else bottom]))[0].clip(0, 1)
    run = np.linspace(0, 1, 41)
    bend = _CURL * PIXELS * run**2
    rightwards, upwards = [*zip(across + run, up + bend, strict=True)], [*zip(across + bend, up + run, strict=True)]
    horizontal = [(across, up), (-1, up)] if left is None else rightwards
    vertical = [(across, up), (across, -1)] if bottom is None else upwards
    corner = (-1 if left is None else 3, -1 if bottom is None else 3)
    return np.array([*horizontal, corner, *reversed(vertical[1:])]).T
