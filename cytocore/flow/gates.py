"""Gates as data. Edges follow Gating-ML 2.0: a lower bound belongs to its gate, an upper bound does not."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.scales import Number, Scale
from cytocore.flow.spillover import Spillover

MAX_GATES = 200
MAX_VERTICES = 1_000
MAX_AXES = 16

Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=100, pattern=r"\A[^\x00-\x1f]*\Z")]
Mapper: TypeAlias = Callable[[FloatArray], FloatArray]


class Data(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Ratio(Data, frozen=True):
    """factor × (channel − offset) / (divisor − divisor_offset)."""

    divisor: Name
    factor: Number = 1
    offset: Number = 0
    divisor_offset: Number = 0


class OwnScale(Data, frozen=True):
    """How Gating-ML reaches a gate's coordinates from a file's linear values, whatever the recipe does."""

    compensate: bool = False
    matrix: Spillover | None = None  # None: the file's own
    ratio: Ratio | None = None
    scale: Scale | None = None
    bounds: tuple[Number | None, Number | None] = (None, None)

    def __post_init__(self) -> None:
        if self.matrix:
            Spillover.checked(self.matrix.detectors, self.matrix.rows)


class Axis(Data, frozen=True):
    channel: Name  # a label of the panel, or a detector
    own: OwnScale | None = None  # None: the values that the recipe gives

    @property
    def channels(self) -> list[str]:
        return [self.channel, *([self.own.ratio.divisor] if self.own and self.own.ratio else [])]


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

    def contains(self, points: FloatArray) -> BoolArray:
        inside = np.ones(points.shape[1], dtype=bool)
        for values, (low, high) in zip(points, self.bounds, strict=True):
            if low is not None:
                inside &= values >= low
            if high is not None:
                inside &= values < high
        return inside

    def mapped(self, mappers: Sequence[Mapper]) -> "Rectangle":
        bounds = (
            tuple(None if bound is None else float(mapper(np.array([bound]))[0]) for bound in pair)
            for pair, mapper in zip(self.bounds, mappers, strict=True)
        )
        return replace(self, bounds=tuple(bounds))


class Polygon(_Gate, frozen=True, kw_only=True):
    axes: tuple[Axis, Axis]
    vertices: Annotated[tuple[tuple[Number, Number], ...], Meta(min_length=3, max_length=MAX_VERTICES)]

    def contains(self, points: FloatArray) -> BoolArray:
        from flowutils.gating import points_in_polygon

        vertices = np.array(self.vertices, dtype=np.float64)
        inside = ((points >= vertices.min(axis=0)[:, None]) & (points <= vertices.max(axis=0)[:, None])).all(axis=0)
        if len(near := np.flatnonzero(inside)):
            inside[near] = points_in_polygon(vertices, np.column_stack([row.take(near) for row in points]))
        return inside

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
        matrix = np.array(self.covariance)
        self._require(np.linalg.eigvalsh(matrix + matrix.T).min() > 0, "a positive definite covariance matrix")

    def contains(self, points: FloatArray) -> BoolArray:
        offsets = points - np.array(self.centre)[:, None]
        return ((np.linalg.inv(self.covariance) @ offsets) * offsets).sum(axis=0) <= self.distance_square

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


Gate: TypeAlias = Rectangle | Polygon | Ellipse | Boolean


def in_order(gates: Sequence[Gate]) -> list[Gate]:
    """Each gate after those it refers to. Refuses what is no hierarchy."""
    if len(gates) > MAX_GATES:
        raise InputError(f"A recipe can hold at most {MAX_GATES} gates.")
    named = {gate.name: gate for gate in gates}
    seen = set()
    for gate in gates:
        if (key := "".join(gate.name.casefold().split())) in seen:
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


def memberships(
    gates: Sequence[Gate], events: int, coordinates: Callable[[Axis, IntArray], FloatArray]
) -> dict[str, BoolArray]:
    """Which events lie in each of the ordered gates. Only a parent's events are placed on its children's axes."""
    members: dict[str, BoolArray] = {}

    @cache
    def rows(parent: str | None) -> IntArray:
        return np.flatnonzero(members[parent]) if parent else np.arange(events)

    @cache
    def placed(axis: Axis, parent: str | None) -> FloatArray:
        return coordinates(axis, rows(parent))

    for gate in gates:
        if isinstance(gate, Boolean):
            operands = np.array(
                [members[each.gate].take(rows(gate.parent)) ^ each.complement for each in gate.operands]
            )
            inside = operands.all(axis=0) if gate.operator == "and" else operands.any(axis=0)
        else:
            inside = gate.contains(np.array([placed(axis, gate.parent) for axis in gate.axes], dtype=np.float64))
        members[gate.name] = np.zeros(events, dtype=bool)
        members[gate.name][rows(gate.parent)] = inside
    return members
