"""Gates from a Gating-ML 2.0 document. Quadrants become rectangles."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar
from xml.etree.ElementTree import Element

import numpy as np
from msgspec.structs import replace

from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.flow.gate_imports import ImportedGates, free_name, renamed
from cytocore.flow.gates import (
    MAX_GATES,
    TOO_MANY_GATES,
    Axis,
    Boolean,
    Dye,
    Ellipse,
    Gate,
    Operand,
    OwnScale,
    Polygon,
    Ratio,
    Rectangle,
)
from cytocore.flow.markup import bound, channel_names, child, is_true, number, parse_xml, text, to_number, values
from cytocore.flow.scales import Arcsinh, Hyperlog, Linear, Log, Logicle, Scale
from cytocore.flow.spillover import Spectra, Spillover

Part = TypeVar("Part")

MAX_BYTES = 8 * 2**20
NAMESPACE = "http://www.isac-net.org/std/Gating-ML/v2.0/"


def read_gating_ml(content: bytes) -> ImportedGates:
    if len(content) > MAX_BYTES:
        raise InputError(f"A Gating-ML file may hold {MAX_BYTES >> 20} MB at most.")
    root = parse_xml(content, "Gating-ML")
    if root.tag == "Workspace":
        raise InputError("This is a FlowJo workspace. Import it together with its FCS files, as their sheet.")
    if root.tag != "Gating-ML" or NAMESPACE.encode() not in content.replace(b"\0", b""):
        raise InputError("This is not Gating-ML 2.0. Export the gates in that format.")
    found = _Document(root).read()
    if not found.gates:
        reasons = (f"{name}: {reason}" for name, reason in found.left_out.items())
        raise InputError(f"The Gating-ML file holds no gate that can be used. {next(reasons, '')}".strip())
    return found


def read_scale(element: Element) -> Scale:
    """One of the standard's transformations. FlowJo's workspaces spell some of theirs alike."""
    match element.tag:
        case "flin":
            return Linear(number(element, "T"), -number(element, "A"))
        case "flog":
            return Log(number(element, "T"), number(element, "M"))
        case "fasinh":
            return Arcsinh.from_decades(*(number(element, name) for name in "TMA"))
        case "logicle":
            return Logicle(*(number(element, name) for name in "TWMA"))
        case "hyperlog":
            return Hyperlog(*(number(element, name) for name in "TWMA"))
    raise InputError(f"The scale “{element.tag[:40]}” is not supported.")


class _Document:
    def __init__(self, root: Element) -> None:
        self.definitions = {(element.tag, element.get("id")): element for element in root}
        self.matrices: dict[str, tuple[Spillover | Spectra, list[str]]] = {}
        # By id: the element that names the gate, and the one that holds it, which differ for a quadrant.
        self.elements: dict[str, tuple[Element, Element]] = {}
        for gate in (element for element in root if element.tag.endswith("Gate")):
            for each in gate.findall("Quadrant") or [gate]:
                if (key := text(each, "id")) in self.elements:
                    raise InputError(f"Two gates are named “{key}”. Rename one of them.")
                self.elements[key] = each, gate
        if len(self.elements) > 5 * MAX_GATES:
            raise InputError(TOO_MANY_GATES)

    def read(self) -> ImportedGates:
        found = ImportedGates()
        for key, (element, holder) in self.elements.items():
            found.add(key, partial(self._gate, element, holder), outside=holder.get("eventsInside") == "0")
        populations = [key for key, (element, _) in self.elements.items() if element.find(".//gate_set_id") is not None]
        gates = _as_tree(found.gates, populations)
        # An id cannot hold a space or a plus sign, so programs keep the gate's real name beside it.
        names: dict[str, str] = {}
        for key in dict.fromkeys([*populations, *(gate.name for gate in gates), *found.left_out]):
            element, holder = self.elements.get(key) or (Element(""), Element(""))
            title = element.findtext("custom_info//name", "").strip() or holder.findtext("custom_info/cytobank/name")
            names[key] = free_name(title or key, names.values())
        labels = {
            names[key]: {text(each, "detector"): text(each, "label") for each in holder.findall("custom_info/channel")}
            for key, (_, holder) in self.elements.items()
            if key in names
        }
        left_out = {names[key]: reason for key, reason in found.left_out.items()}
        return ImportedGates([renamed(gate, names) for gate in gates], left_out, labels).settled()

    def _gate(self, element: Element, holder: Element) -> Gate:
        name, parent = text(element, "id"), holder.get("parent_id") or None
        if holder.findtext("custom_info/cytobank/fcs_file_filename"):
            raise InputError("It is tailored to one file. Adjust the gate for that sample on its tube's page.")
        dimensions = element.findall("dimension")
        axes = tuple(map(self._axis, dimensions))
        match element.tag:
            case "RectangleGate":
                bounds = tuple((bound(each, "min"), bound(each, "max")) for each in dimensions)
                return Rectangle(name=name, parent=parent, axes=axes, bounds=bounds)
            case "PolygonGate":
                corners = tuple(_pair(values(vertex)) for vertex in element.findall("vertex"))
                return Polygon(name=name, parent=parent, axes=_pair(axes), vertices=corners)
            case "EllipsoidGate":
                return Ellipse(
                    name=name,
                    parent=parent,
                    axes=axes,
                    centre=values(child(element, "mean")),
                    covariance=tuple(map(values, child(element, "covarianceMatrix"))),
                    distance_square=number(child(element, "distanceSquare"), "value"),
                )
            case "Quadrant":
                return replace(self._quadrant(element, holder), parent=parent)
            case "BooleanGate":
                operation = child(element, "*[gateReference]")
                operands = tuple(
                    Operand(text(each, "ref"), is_true(each, "use-as-complement") != (operation.tag == "not"))
                    for each in operation.findall("gateReference")
                )
                return Boolean(
                    name=name, parent=parent, operator="or" if operation.tag == "or" else "and", operands=operands
                )
        raise InputError(f"Gating-ML 2.0 has no {element.tag[:40]}.")

    def _quadrant(self, quadrant: Element, gate: Element) -> Rectangle:
        dividers = {divider.get("id"): divider for divider in gate.findall("divider")}
        axes, bounds = [], []
        for position in quadrant.findall("position"):
            if (divider := dividers.get(position.get("divider_ref"))) is None:
                raise InputError("It refers to a divider that its gate lacks.")
            at, cuts = number(position, "location"), [to_number(cut.text, cut) for cut in divider.findall("value")]
            below, above = [cut for cut in cuts if cut <= at], [cut for cut in cuts if cut > at]
            axes.append(self._axis(divider))
            bounds.append((max(below, default=None), min(above, default=None)))
        return Rectangle(name=text(quadrant, "id"), axes=tuple(axes), bounds=tuple(bounds))

    def _axis(self, dimension: Element) -> Axis:
        derived, ratio = dimension.find("new-dimension"), None
        limits: tuple[float | None, float | None] = (None, None)
        if derived is None:
            names = channel_names(dimension)
        else:
            definition = self._definition("transformation", text(derived, "transformation-ref"))
            ratio = child(definition, "fratio")
            names, limits = channel_names(ratio), _limits(definition)
        if len(names) != (1 if ratio is None else 2):
            raise InputError("A gate's dimension must name one channel, and a ratio two.")
        channels, own = self._compensated(names, dimension.get("compensation-ref"))
        if ratio is not None:
            own = replace(own, ratio=Ratio(channels[1], *(number(ratio, name) for name in "ABC")), bounds=limits)
        if reference := dimension.get("transformation-ref"):
            if limits != (None, None):
                raise InputError("A ratio with bounds cannot be transformed further.")
            definition = self._definition("transformation", reference)
            own = replace(own, scale=read_scale(child(definition, "*[@T]")), bounds=_limits(definition))
        return Axis(channels[0], own)

    def _compensated(self, names: list[str], reference: str | None) -> tuple[list[str], OwnScale]:
        """The detectors that a dimension's names stand for, and how they are compensated."""
        if reference in (None, "uncompensated", "FCS"):
            # FlowJo states no compensation, and marks the channel's name instead.
            is_marked = any(Detector(name).plain_name != name for name in names)
            return names, OwnScale(compensate=reference == "FCS" or is_marked)
        matrix, dyes = self._matrix(str(reference))
        if isinstance(matrix, Spillover):
            detectors = dict(zip(dyes, matrix.detectors, strict=True))
            return [detectors.get(name, name) for name in names], OwnScale(compensate=True, matrix=matrix)
        if set(names).isdisjoint(dyes):
            return names, OwnScale()
        if len(names) > 1:
            raise InputError("A ratio of dyes that are unmixed from a spectrum is not supported.")
        dye = Dye(matrix, dyes.index(names[0]))
        return [dye.brightest_detector], OwnScale(dye=dye)

    def _matrix(self, key: str) -> tuple[Spillover | Spectra, list[str]]:
        if key not in self.matrices:
            element = self._definition("spectrumMatrix", key)
            dyes, detectors = (tuple(channel_names(child(element, tag))) for tag in ("fluorochromes", "detectors"))
            rows = tuple(map(values, element.findall("spectrum")))
            if is_true(element, "matrix-inverted-already"):
                if {len(row) for row in rows} != {len(dyes)}:
                    raise InputError(f"Matrix “{key}” lacks a number for one of its dyes.")
                unmixing = Spectra(detectors, tuple(zip(*rows, strict=True)))
                rows = tuple(map(tuple, np.linalg.pinv(unmixing.rows).T.tolist()))
            if len(rows) != len(dyes):
                raise InputError(f"Matrix “{key}” lacks the spectrum of one of its dyes.")
            is_square = len(dyes) == len(detectors)
            self.matrices[key] = Spillover.checked(detectors, rows) if is_square else Spectra(detectors, rows), [*dyes]
        return self.matrices[key]

    def _definition(self, tag: str, key: str) -> Element:
        if (tag, key) not in self.definitions:
            raise InputError(f"It refers to the {tag} “{key}”, which the file does not define.")
        return self.definitions[tag, key]


def _limits(transformation: Element) -> tuple[float | None, float | None]:
    return bound(transformation, "boundMin"), bound(transformation, "boundMax")


def _as_tree(gates: list[Gate], populations: list[str]) -> list[Gate]:
    """Cytobank writes shapes with no parent, and each population as the intersection of all the shapes above it."""
    by_name = {gate.name: gate for gate in gates}
    chains = {
        frozenset(each.gate for each in gate.operands): gate.name
        for gate in map(by_name.get, populations)
        if isinstance(gate, Boolean) and gate.operator == "and" and not any(each.complement for each in gate.operands)
    }
    absorbed = set()
    for chain, name in chains.items():
        for last in sorted(chain.intersection(by_name)):
            above = chain - {last}
            if not above or above in chains:
                by_name[name] = replace(by_name[last], name=name, parent=chains.get(above))
                absorbed.add(last)
                break
    needed = {name for gate in by_name.values() for name in gate.references}
    return [gate for name, gate in by_name.items() if name in needed or name not in absorbed]


def _pair(parts: Sequence[Part]) -> tuple[Part, Part]:
    if len(parts) != 2:
        raise InputError("A polygon needs two dimensions, and each corner two coordinates.")
    return parts[0], parts[1]
