"""Gates as a Gating-ML 2.0 document, which names detectors and states each axis's compensation and scale."""

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from msgspec.structs import replace

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.gates import (
    MAX_VERTICES,
    Axis,
    Boolean,
    Ellipse,
    Gate,
    Mapper,
    OwnScale,
    Polygon,
    Rectangle,
    channels_of,
    with_channels,
)
from cytocore.flow.gating_ml_reader import NAMESPACE
from cytocore.flow.preprocessing import Preprocessor
from cytocore.flow.scales import Arcsinh, Biex, GateScale, Linear, Log, Scale
from cytocore.flow.spillover import Spectra, Spillover

_EDGE_POINTS = 8
_PREFIXES = {"gating": "gating", "transforms": "transformations", "data-type": "datatypes"}
_TAGS = {Rectangle: "RectangleGate", Polygon: "PolygonGate", Ellipse: "EllipsoidGate", Boolean: "BooleanGate"}


def write_gating_ml(files: Iterable[Preprocessor]) -> bytes:
    """The gates that apply to any of these tubes, each in the terms of the first file that has its channels."""
    gates: dict[str, Gate] = {}
    labels: dict[str, dict[str, str]] = {}
    for file in files:
        for gate in (gate for gate in file.applicable_gates() if gate.name not in gates):
            detectors = {name: file.metadata.detectors[file.required_column(name)].name for name in channels_of(gate)}
            gates[gate.name] = with_channels(_standardised(gate, file), detectors)
            labels[gate.name] = {detector: label for label, detector in detectors.items()}
    if not gates:
        raise InputError("No gate applies to this tube.")
    document = _Document(list(gates.values()), labels)
    indent(document.root)
    return tostring(document.root, encoding="utf-8", xml_declaration=True)


def _standardised(gate: Gate, file: Preprocessor) -> Gate:
    if isinstance(gate, Boolean):
        return gate
    if isinstance(gate, Polygon) and any(axis.own and isinstance(axis.own.scale, Biex) for axis in gate.axes):
        gate = gate.subdivided(min(_EDGE_POINTS, MAX_VERTICES // len(gate.vertices)))
    axes, mappers = zip(*(_standard_axis(axis, file) for axis in gate.axes), strict=True)
    moved = gate.mapped([mapper or np.asarray for mapper in mappers]) if any(mappers) else gate
    return replace(moved, axes=axes)


def _without_biex(channel: str, own: OwnScale, biex: Biex) -> tuple[Axis, Mapper]:
    """The standard lacks FlowJo's scale. On an arcsinh of about its shape, short edges run about the same way."""
    target = Arcsinh(cofactor=-2 * biex.width_basis)

    def mapper(coordinates: FloatArray) -> FloatArray:
        return target(biex.inverse(coordinates))

    low, high = mapper(np.array([0.0, 1.0])).tolist()
    return Axis(channel, replace(own, scale=target, bounds=(low, high))), mapper


def _standard_axis(axis: Axis, file: Preprocessor) -> tuple[Axis, Mapper | None]:
    """The axis as a function of the file's linear values, and how coordinates move if the recipe's is no such thing."""
    step = file.compensation
    own = axis.own or OwnScale(compensate=step is not None, matrix=step.matrix if step else None)
    if file.metadata.compensated:  # another program would compensate it again
        own = replace(own, compensate=False, matrix=None)
    if isinstance(own.scale, Biex):
        return _without_biex(axis.channel, own, own.scale)
    if axis.own:
        return Axis(axis.channel, own), None
    column = file.required_column(axis.channel)
    conversion, standard = file.conversions[column], file.metadata.detectors[column].amplifier
    scale = conversion.scale
    if conversion.amplifier == standard:
        return Axis(axis.channel, replace(own, scale=scale)), None

    # The recipe reads stored numbers in its own way, so give the standard's values a scale of the same shape.
    span = np.array(standard.range or 1.0)
    target: Scale | None = None
    if standard.decades and not conversion.amplifier.decades:
        target = Log(float(standard(span)), standard.decades)
    elif scale:
        stretch = float(standard(span) / conversion.amplifier(span))
        length = "cofactor" if isinstance(scale, Arcsinh) else "top"
        target = replace(scale, **{length: getattr(scale, length) * stretch})

    def mapper(coordinates: FloatArray) -> FloatArray:
        linear = file.to_linear(column, coordinates)
        moved = target(linear) if target else linear
        return np.where(np.isfinite(moved), moved, coordinates)  # below all events, where the axis has no inverse

    return Axis(axis.channel, replace(own, scale=target)), mapper


class _Document:
    def __init__(self, gates: Sequence[Gate], labels: dict[str, dict[str, str]]) -> None:
        self.labels = labels
        namespaces = {f"xmlns:{prefix}": NAMESPACE + name for prefix, name in _PREFIXES.items()}
        self.root = Element("gating:Gating-ML", namespaces)
        self.ids: dict[Hashable, str] = {}
        for gate in gates:
            self._new_id(gate.name, gate.name)
        self.root.extend([self._gate(gate) for gate in gates])

    def _new_id(self, key: Hashable, wish: str) -> str:
        stem = re.sub(r"[^\w.-]", "_", wish.replace("+", "pos"), flags=re.ASCII)
        name = stem if stem[0].isalpha() and stem != "root" else f"_{stem}"
        while name in self.ids.values():
            name += "_"
        self.ids[key] = name
        return name

    def _gate(self, gate: Gate) -> Element:
        element = _add(None, f"gating:{_TAGS[type(gate)]}", id=self.ids[gate.name], parent_id=self.ids.get(gate.parent))
        notes = _add(element, "data-type:custom_info")
        SubElement(notes, "name").text = gate.name
        for detector, label in self.labels[gate.name].items():  # a detector measures another marker in each tube
            SubElement(notes, "channel", detector=detector, label=label)
        if isinstance(gate, Boolean):
            self._operation(element, gate)
        elif isinstance(gate, Rectangle):
            for axis, (low, high) in zip(gate.axes, gate.bounds, strict=True):
                self._dimension(element, axis, min=low, max=high)
        else:
            for axis in gate.axes:
                self._dimension(element, axis)
            if isinstance(gate, Polygon):
                for vertex in gate.vertices:
                    _values(_add(element, "gating:vertex"), "gating:coordinate", vertex)
            else:
                _values(_add(element, "gating:mean"), "gating:coordinate", gate.centre)
                matrix = _add(element, "gating:covarianceMatrix")
                for row in gate.covariance:
                    _values(_add(matrix, "gating:row"), "gating:entry", row)
                _values(element, "gating:distanceSquare", [gate.distance_square])
        return element

    def _operation(self, element: Element, gate: Boolean) -> None:
        first, *others = gate.operands
        if first.complement and not others:
            _add(_add(element, "gating:not"), "gating:gateReference", ref=self.ids[first.gate])
            return
        operation = _add(element, f"gating:{gate.operator}")
        for operand in gate.operands if others else (first, first):  # the standard wants at least two
            complement = "true" if operand.complement else None
            _add(operation, "gating:gateReference", ref=self.ids[operand.gate], use_as_complement=complement)

    def _dimension(self, gate: Element, axis: Axis, **bounds: float | None) -> None:
        own = axis.own or OwnScale()
        if matrix := own.dye.spectra if own.dye else own.matrix:
            compensation = self._matrix(matrix)
        else:
            compensation = "FCS" if own.compensate else "uncompensated"
        scale = own.scale or (Linear(1) if any(bound is not None for bound in own.bounds) else None)
        transformation = self._scale(scale, own.bounds) if scale else None
        dimension = _add(
            gate, "gating:dimension", compensation_ref=compensation, transformation_ref=transformation, **bounds
        )
        if not (ratio := own.ratio):
            _channels(dimension, [_dyes(own.dye.spectra)[own.dye.row]] if own.dye else axis.channels)
            return
        if axis not in self.ids:
            parent = _add(self.root, "transforms:transformation", id=self._new_id(axis, "Ratio"))
            fraction = _add(parent, "transforms:fratio", A=ratio.factor, B=ratio.offset, C=ratio.divisor_offset)
            _channels(fraction, axis.channels)
        _add(dimension, "data-type:new-dimension", transformation_ref=self.ids[axis])

    def _scale(self, scale: GateScale, bounds: tuple[float | None, float | None]) -> str:
        if (scale, bounds) not in self.ids:
            key = self._new_id((scale, bounds), f"{type(scale).__name__}{len(self.ids)}")
            parent = _add(self.root, "transforms:transformation", id=key, boundMin=bounds[0], boundMax=bounds[1])
            if isinstance(scale, Linear):
                _add(parent, "transforms:flin", T=scale.top, A=-scale.bottom)
            elif isinstance(scale, Log):
                _add(parent, "transforms:flog", T=scale.top, M=scale.decades)
            elif isinstance(scale, Arcsinh):
                rise, ln10 = scale.divisor - scale.shift, math.log(10)
                _add(
                    parent, "transforms:fasinh", T=scale.cofactor * math.sinh(rise), M=rise / ln10, A=scale.shift / ln10
                )
            elif not isinstance(scale, Biex):
                tag = f"transforms:{type(scale).__name__.lower()}"
                _add(parent, tag, T=scale.top, W=scale.width, M=scale.decades, A=scale.negative)
        return self.ids[scale, bounds]

    def _matrix(self, matrix: Spillover | Spectra) -> str:
        if matrix not in self.ids:
            element = _add(self.root, "transforms:spectrumMatrix", id=self._new_id(matrix, "Spillover"))
            _channels(_add(element, "transforms:fluorochromes"), _dyes(matrix))
            _channels(_add(element, "transforms:detectors"), matrix.detectors)
            for row in matrix.rows:
                spectrum = _add(element, "transforms:spectrum")
                for value in row:
                    _add(spectrum, "transforms:coefficient", value=value)
        return self.ids[matrix]


def _dyes(matrix: Spillover | Spectra) -> Sequence[str]:
    return matrix.detectors if isinstance(matrix, Spillover) else [f"Dye {row + 1}" for row in range(len(matrix.rows))]


def _add(parent: Element | None, tag: str, **attributes: str | float | None) -> Element:
    """Attributes lie in their element's namespace, and all but `parent_id` are spelled with hyphens."""
    prefix = tag.partition(":")[0]
    written = {
        f"{prefix}:{name if name == 'parent_id' else name.replace('_', '-')}": str(value)
        for name, value in attributes.items()
        if value is not None
    }
    return Element(tag, written) if parent is None else SubElement(parent, tag, written)


def _values(parent: Element, tag: str, values: Iterable[float]) -> None:
    for value in values:
        SubElement(parent, tag, {"data-type:value": str(value)})


def _channels(parent: Element, names: Iterable[str]) -> None:
    for name in names:
        _add(parent, "data-type:fcs-dimension", name=name)
