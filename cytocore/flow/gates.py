"""Gates as data. Edges follow Gating-ML 2.0: a lower bound belongs to its gate, an upper bound does not."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Annotated, Literal, Protocol, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.scales import Biex, GateScale, Log, Number, Tabulated
from cytocore.flow.spillover import Spectra, Spillover

MAX_GATES = 200
TOO_MANY_GATES = f"A recipe can hold at most {MAX_GATES} gates."
MAX_VERTICES = 1_000
MAX_AXES = 16
TABLE_ERROR = 2e-5  # more than any tabulated scale departs from the exact one
ELLIPSE_EVENTS = 4096  # at a time, so that their arithmetic stays in the processor's cache
PICKED_SHARE = 0.75  # of the events; a parent with less has its own picked out for its children

Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=100, pattern=r"\A[^\x00-\x1f]*\Z")]
Points: TypeAlias = Sequence[FloatArray]  # float64 coordinates, an array for each axis
Mapper: TypeAlias = Callable[[FloatArray], FloatArray]


class Data(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Ratio(Data, frozen=True):
    """factor × (channel − offset) / (divisor − divisor_offset)."""

    divisor: Name
    factor: Number = 1
    offset: Number = 0
    divisor_offset: Number = 0


class Dye(Data, frozen=True):
    """One of the dyes that several detectors are unmixed into."""

    spectra: Spectra
    row: int

    def __post_init__(self) -> None:
        if not 0 <= self.row < len(self.spectra.rows):
            raise InputError("A gate names a dye that its spectra lack.")

    @property
    def brightest_detector(self) -> str:
        return self.spectra.detectors[int(np.argmax(self.spectra.rows[self.row]))]


class OwnScale(Data, frozen=True, omit_defaults=True):
    """How an imported gate reaches its coordinates from a file's linear values, whatever the recipe does."""

    compensate: bool = False
    matrix: Spillover | None = None  # None: the file's own
    ratio: Ratio | None = None
    scale: GateScale | None = None
    bounds: tuple[Number | None, Number | None] = (None, None)
    dye: Dye | None = None  # in place of the channel, which is then the dye's brightest detector
    grid: Annotated[int, Meta(ge=0, le=1 << 20)] = 0  # FlowJo places events on so many steps from 0 to 1

    def __post_init__(self) -> None:
        if self.matrix:
            _check_matrix(self.matrix)

    @property
    def is_tabulated(self) -> bool:
        """Whether a table gives the coordinates to within `TABLE_ERROR`."""
        return isinstance(self.scale, Tabulated) and not (self.ratio or self.grid)

    def on_grid(self, coordinates: FloatArray) -> FloatArray:
        """FlowJo looks up the step below on a biex axis, and takes the nearest on any other."""
        rounding = 0 if isinstance(self.scale, Biex) else 0.5
        return np.floor(coordinates * self.grid + rounding) / self.grid

    def confined(self, coordinates: FloatArray) -> FloatArray:
        """Events within the bounds, and on the grid if there is one."""
        if self.bounds[0] is not None and isinstance(self.scale, Log):  # a negative value lies below the axis
            coordinates = np.fmax(coordinates, self.bounds[0])
        if self.grid:
            last_step = 1 if isinstance(self.scale, Biex) else 1 - 1 / self.grid
            return self.on_grid(coordinates).clip(0, last_step)
        return coordinates if self.bounds == (None, None) else np.clip(coordinates, *self.bounds)


@lru_cache(maxsize=64)  # all of a document's axes share a few
def _check_matrix(matrix: Spillover) -> None:
    Spillover.checked(matrix.detectors, matrix.rows)


class Axis(Data, frozen=True):
    channel: Name  # a label of the panel, or a detector
    own: OwnScale | None = None  # None: the values that the recipe gives

    @property
    def channels(self) -> list[str]:
        if self.own and self.own.ratio:
            return [self.channel, self.own.ratio.divisor]
        return [self.channel]


class _Gate(Data, frozen=True, kw_only=True, tag=str.lower):
    name: Name
    parent: Name | None = None

    @property
    def references(self) -> list[str]:
        """The gates that must be known before this one."""
        return [self.parent] if self.parent else []

    def _require(self, condition: object, need: str) -> None:
        if not condition:
            raise InputError(f"Gate “{self.name}” needs {need}.")


class Rectangle(_Gate, frozen=True, kw_only=True):
    """With one axis, a range. A bound of None is open."""

    axes: Annotated[tuple[Axis, ...], Meta(min_length=1, max_length=MAX_AXES)]
    bounds: tuple[tuple[Number | None, Number | None], ...]

    def __post_init__(self) -> None:
        self._require(len(self.bounds) == len(self.axes), "a lower and an upper bound for each axis")
        self._require(all(a is None or b is None or a < b for a, b in self.bounds), "lower bounds below its upper ones")

    def contains(self, points: Points) -> BoolArray:
        inside = np.ones(len(points[0]), dtype=bool)
        for values, (low, high) in zip(points, self.bounds, strict=True):
            if low is not None:
                inside &= values >= low
            inside &= values < (np.inf if high is None else high)  # a ratio over zero lies beyond every range
        return inside

    def estimate(self, points: Points) -> tuple[BoolArray, BoolArray]:
        """Which points are inside, and which are so near the edge that `TABLE_ERROR` could change that."""
        near = np.zeros(len(points[0]), dtype=bool)
        for values, bounds in zip(points, self.bounds, strict=True):
            for bound in (bound for bound in bounds if bound is not None):
                near |= (values > bound - TABLE_ERROR) & (values < bound + TABLE_ERROR)
        return self.contains(points), near

    def mapped(self, mappers: Sequence[Mapper]) -> "Rectangle":
        bounds = (
            tuple(None if bound is None else float(mapper(np.array([bound]))[0]) for bound in pair)
            for pair, mapper in zip(self.bounds, mappers, strict=True)
        )
        return replace(self, bounds=tuple(bounds))


class Polygon(_Gate, frozen=True, kw_only=True):
    """It includes its edge. Where it overlaps itself, the even-odd rule decides."""

    axes: tuple[Axis, Axis]
    vertices: Annotated[tuple[tuple[Number, Number], ...], Meta(min_length=3, max_length=MAX_VERTICES)]

    def contains(self, points: Points) -> BoolArray:
        odd, on_edge = self._locate(points, 0)
        return odd | on_edge

    def estimate(self, points: Points) -> tuple[BoolArray, BoolArray]:
        return self._locate(points, TABLE_ERROR)

    def _locate(self, points: Points, slack: float) -> tuple[BoolArray, BoolArray]:
        from cytocore.flow.polygons import locate  # numba is loaded only where there are polygons

        return locate(self.vertices, points[0], points[1], slack)

    def subdivided(self, parts: int) -> "Polygon":
        """With each edge in so many parts. One that is straight on the gate's own scale is curved on another."""
        corners = np.array(self.vertices)
        points = np.linspace(corners, np.roll(corners, -1, axis=0), parts, endpoint=False, axis=1).reshape(-1, 2)
        return replace(self, vertices=tuple(map(tuple, points.tolist())))

    def mapped(self, mappers: Sequence[Mapper]) -> "Polygon":
        columns = (mapper(column).tolist() for mapper, column in zip(mappers, np.array(self.vertices).T, strict=True))
        return replace(self, vertices=tuple(zip(*columns, strict=True)))


class Ellipse(_Gate, frozen=True, kw_only=True):
    """The points whose squared Mahalanobis distance from the centre is at most `distance_square`."""

    axes: Annotated[tuple[Axis, ...], Meta(min_length=2, max_length=MAX_AXES)]
    centre: tuple[Number, ...]
    covariance: tuple[tuple[Number, ...], ...]
    distance_square: Annotated[float, Meta(gt=0, le=1e30)] = 1

    def __post_init__(self) -> None:
        sizes = {len(self.axes), len(self.centre), len(self.covariance), *map(len, self.covariance)}
        self._require(len(sizes) == 1, "a centre and a covariance matrix of the size of its axes")
        # The standard's own tests hold matrices that describe no ellipsoid, so any that can be inverted will do.
        matrix = np.array(self.covariance)
        has_size = np.isfinite(matrix).all() and (matrix.diagonal() > 0).all() and np.linalg.det(matrix) != 0
        self._require(has_size and np.isfinite(np.linalg.inv(matrix)).all(), "both a width and a height")

    def contains(self, points: Points) -> BoolArray:
        return self.estimate(points)[0]

    def estimate(self, points: Points) -> tuple[BoolArray, BoolArray]:
        inverse, centre = np.linalg.inv(self.covariance), np.array(self.centre)[:, None]
        curvature = np.abs(inverse).sum()
        inside, near = np.empty((2, len(points[0])), dtype=bool)
        for first in range(0, len(inside), ELLIPSE_EVENTS):
            part = slice(first, first + ELLIPSE_EVENTS)
            offsets = np.array([values[part] for values in points]) - centre
            slopes = (inverse + inverse.T) @ offsets
            excess = np.einsum("ij,ij->j", slopes, offsets) / 2 - self.distance_square
            reach = TABLE_ERROR * np.abs(slopes).sum(axis=0) + TABLE_ERROR**2 * curvature
            inside[part], near[part] = excess <= 0, np.abs(excess) <= reach
        return inside, near

    def mapped(self, mappers: Sequence[Mapper]) -> "Ellipse":
        radii = np.sqrt(np.diag(self.covariance) * self.distance_square)
        spans = zip(mappers, self.centre, radii, strict=True)
        low, high = np.array([mapper(np.array([at - radius, at + radius])) for mapper, at, radius in spans]).T
        stretch = (high - low) / (2 * radii)
        covariance = (np.outer(stretch, stretch) * self.covariance).tolist()
        return replace(self, centre=tuple(((low + high) / 2).tolist()), covariance=tuple(map(tuple, covariance)))


class Operand(Data, frozen=True):
    gate: Name
    complement: bool = False


class Boolean(_Gate, frozen=True, kw_only=True):
    operator: Literal["and", "or"]
    operands: Annotated[tuple[Operand, ...], Meta(min_length=1, max_length=MAX_GATES)]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return ()

    @property
    def references(self) -> list[str]:
        return [*super().references, *(operand.gate for operand in self.operands)]

    def combine(self, members: Mapping[str, BoolArray]) -> BoolArray:
        operands = np.array([~members[each.gate] if each.complement else members[each.gate] for each in self.operands])
        return np.logical_and.reduce(operands) if self.operator == "and" else np.logical_or.reduce(operands)


Shape: TypeAlias = Rectangle | Polygon | Ellipse
Gate: TypeAlias = Shape | Boolean


def gate_key(name: str) -> str:
    """Names that differ only in case and spaces would be one data set to whoever types them."""
    return "".join(name.casefold().split())


def in_order(gates: Sequence[Gate]) -> list[Gate]:
    """Each gate after those it refers to. Refuses what is no hierarchy."""
    if len(gates) > MAX_GATES:
        raise InputError(TOO_MANY_GATES)
    named = {gate.name: gate for gate in gates}
    seen = set()
    for gate in gates:
        if (key := gate_key(gate.name)) in seen:
            raise InputError(f"Two gates are named “{gate.name}”. Rename one of them.")
        seen.add(key)
    ordered: dict[str, Gate] = {}

    def add(gate: Gate, waiting: frozenset[str]) -> None:
        if gate.name in waiting:
            raise InputError(f"Gate “{gate.name}” lies within itself.")
        for name in gate.references:
            if name not in named:
                raise InputError(f"Gate “{gate.name}” refers to “{name}”, which is no gate.")
            if name not in ordered:
                add(named[name], waiting | {gate.name})
        ordered[gate.name] = gate

    for gate in gates:
        add(gate, frozenset())
    return list(ordered.values())


def lineage(gates: Sequence[Gate], name: str) -> list[Gate]:
    """The named gate, last, and all that it depends on."""
    if name not in (gate.name for gate in gates):
        known = ", ".join(gate.name for gate in gates) or "none"
        raise InputError(f"There is no gate “{name}”. The recipe's gates: {known}.", field="gate")
    needed, found = {name}, []
    for gate in reversed(in_order(gates)):
        if gate.name in needed:
            needed.update(gate.references)
            found.append(gate)
    return found[::-1]


def applicable(gates: Sequence[Gate], has_channel: Callable[[str], bool]) -> list[Gate]:
    """The gates, in order, that a tube has all the channels for."""
    found: dict[str, Gate] = {}
    for gate in in_order(gates):
        if all(name in found for name in gate.references) and all(map(has_channel, channels_of(gate))):
            found[gate.name] = gate
    return list(found.values())


def channels_of(gate: Gate) -> list[str]:
    return [channel for axis in gate.axes for channel in axis.channels]


def with_channels(gate: Gate, names: Mapping[str, str]) -> Gate:
    """The same gate, with its channels called by other names."""

    def renamed(axis: Axis) -> Axis:
        own = axis.own
        if own and own.ratio:
            own = replace(own, ratio=replace(own.ratio, divisor=names.get(own.ratio.divisor, own.ratio.divisor)))
        return Axis(names.get(axis.channel, axis.channel), own)

    return gate if isinstance(gate, Boolean) else replace(gate, axes=tuple(map(renamed, gate.axes)))


def with_adjustments(gates: Sequence[Gate], adjusted: Sequence[Gate]) -> list[Gate]:
    """The gates as one file has them: those that were adjusted for it take the place of their namesakes."""
    own = {gate.name: gate for gate in adjusted}
    return [replace(own[gate.name], parent=gate.parent) if gate.name in own else gate for gate in gates]


class Coordinates(Protocol):
    def __call__(self, axis: Axis, rows: IntArray | None, *, exact: bool) -> FloatArray:
        """Where these events, or all, lie on the axis."""


def memberships(gates: Sequence[Gate], events: int, coordinates: Coordinates) -> dict[str, BoolArray]:
    """Which events lie in each of the ordered gates."""
    members: dict[str, BoolArray] = {}
    placed: dict[tuple[Axis, str | None], FloatArray] = {}
    last_gate_on = {(axis, gate.parent): gate.name for gate in gates for axis in gate.axes}

    @cache
    def rows_of(parent: str | None) -> IntArray | None:
        """The events to place on its children's axes: all, unless it holds so few that picking them out pays."""
        if parent and np.count_nonzero(members[parent]) < PICKED_SHARE * events:
            return np.flatnonzero(members[parent])
        return None

    def place(gate: Shape) -> Points:
        """Coordinates are kept only while a later gate needs them: fresh memory costs more than most gates do."""
        keys = [(axis, gate.parent) for axis in gate.axes]
        for axis, parent in keys:
            if (axis, parent) not in placed:
                placed[axis, parent] = coordinates(axis, rows_of(parent), exact=False)
        points = [placed[key] for key in keys]
        for key in set(keys):
            if last_gate_on[key] == gate.name:
                del placed[key]
        return points

    def in_shape(gate: Shape, rows: IntArray | None) -> BoolArray:
        if not any(axis.own and axis.own.is_tabulated for axis in gate.axes):
            return gate.contains(place(gate))
        inside, near_edge = gate.estimate(place(gate))
        near = np.flatnonzero(near_edge)
        if len(near):
            doubtful = near if rows is None else rows[near]
            inside[near] = gate.contains([coordinates(axis, doubtful, exact=True) for axis in gate.axes])
        return inside

    for gate in gates:
        if isinstance(gate, Boolean):
            inside = gate.combine(members)
        elif (rows := rows_of(gate.parent)) is None:
            inside = in_shape(gate, None)
        else:
            inside = np.zeros(events, dtype=bool)
            inside[rows] = in_shape(gate, rows)
        members[gate.name] = inside & members[gate.parent] if gate.parent else inside
    return members
