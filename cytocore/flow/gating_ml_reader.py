"""Gates from a Gating-ML 2.0 document. Quadrants become rectangles."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np

from cytocore.errors import InputError
from cytocore.flow.gates import MAX_GATES, Gate, in_order
from cytocore.flow.recipes import parse
from cytocore.flow.spillover import Spillover

MAX_BYTES = 8 * 2**20
NAMESPACE = "http://www.isac-net.org/std/Gating-ML/v2.0/"

_SCALES = {"T": "top", "W": "width", "M": "decades", "A": "negative"}


def read_gating_ml(content: bytes) -> list[Gate]:
    if len(content) > MAX_BYTES:
        raise InputError(f"A Gating-ML file may hold {MAX_BYTES >> 20} MB at most.")
    parser = XMLParser(target=_LocalNames())
    try:
        parser.feed(content)
        root = parser.close()
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"This is not a Gating-ML file ({error}).") from None
    if root.tag != "Gating-ML" or NAMESPACE.encode() not in content.replace(b"\0", b""):
        raise InputError("This is not Gating-ML 2.0. Export the gates in that format, not as a workspace.")
    document = _Document(root)
    gates = list(parse(list(document.gates()), tuple[Gate, ...], "set of gates"))
    if not gates:
        raise InputError("The Gating-ML file holds no gate.")
    return in_order(gates)


class _LocalNames(TreeBuilder):
    """No two of the standard's namespaces share a name, and programs differ in which they put where."""

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        return super().start(_local(tag), {_local(name): value for name, value in attributes.items()})

    def end(self, tag: str, /) -> Element:
        return super().end(_local(tag))

    def doctype(self, *_: object) -> None:
        raise ValueError("it declares a document type")


class _Document:
    def __init__(self, root: Element) -> None:
        self.elements = [element for element in root if element.tag.endswith("Gate")]
        self.definitions = {(element.tag, element.get("id")): element for element in root}
        self.matrices: dict[str, tuple[dict[str, Any], dict[str, str]]] = {}
        named = [each for gate in self.elements for each in gate.findall("Quadrant") or [gate]]
        if len(named) > MAX_GATES:
            raise InputError(f"A recipe can hold at most {MAX_GATES} gates.")
        # An id cannot hold a space or a plus sign, so programs keep the gate's real name beside it.
        titles = {_text(each, "id"): " ".join(each.findtext("custom_info//name", "").split()) for each in named}
        uses = Counter(title.casefold() for title in titles.values())
        self.names = {key: title if title and uses[title.casefold()] == 1 else key for key, title in titles.items()}

    def gates(self) -> Iterator[dict[str, Any]]:
        for element in self.elements:
            parent = element.get("parent_id")
            for key, shape in self._shapes(element):
                yield {"name": self.names[key], "parent": self.names.get(parent or "", parent), **shape}

    def _shapes(self, gate: Element) -> Iterator[tuple[str, dict[str, Any]]]:
        key, dimensions = _text(gate, "id"), gate.findall("dimension")
        axes = [self._axis(dimension) for dimension in dimensions]
        match gate.tag:
            case "RectangleGate":
                bounds = [[_optional(dimension, side) for side in ("min", "max")] for dimension in dimensions]
                yield key, {"type": "rectangle", "axes": axes, "bounds": bounds}
            case "PolygonGate":
                yield key, {"type": "polygon", "axes": axes, "vertices": list(map(_values, gate.findall("vertex")))}
            case "EllipsoidGate":
                shape = {
                    "centre": _values(_child(gate, "mean")),
                    "covariance": list(map(_values, _child(gate, "covarianceMatrix"))),
                    "distance_square": _number(_child(gate, "distanceSquare"), "value"),
                }
                yield key, {"type": "ellipse", "axes": axes, **shape}
            case "QuadrantGate":
                for quadrant in gate.findall("Quadrant"):
                    yield _text(quadrant, "id"), self._quadrant(gate, quadrant)
            case "BooleanGate":
                operation = _child(gate, "*[gateReference]")
                operands = [
                    {
                        "gate": self.names.get(_text(reference, "ref"), reference.get("ref")),
                        "complement": _is_true(reference, "use-as-complement") != (operation.tag == "not"),
                    }
                    for reference in operation
                ]
                yield key, {"type": "boolean", "operator": operation.tag.replace("not", "and"), "operands": operands}
            case _:
                raise InputError(f"Gating-ML 2.0 has no {gate.tag[:40]}.")

    def _quadrant(self, gate: Element, quadrant: Element) -> dict[str, Any]:
        dividers = {divider.get("id"): divider for divider in gate.findall("divider")}
        axes, bounds = [], []
        for position in quadrant.findall("position"):
            if (divider := dividers.get(position.get("divider_ref"))) is None:
                raise InputError(f"Quadrant “{quadrant.get('id')}” refers to a divider that its gate lacks.")
            at, cuts = _number(position, "location"), [_float(cut.text, cut) for cut in divider.findall("value")]
            axes.append(self._axis(divider))
            bounds.append(
                [max((c for c in cuts if c <= at), default=None), min((c for c in cuts if c > at), default=None)]
            )
        return {"type": "rectangle", "axes": axes, "bounds": bounds}

    def _axis(self, dimension: Element) -> dict[str, Any]:
        compensation = dimension.get("compensation-ref", "uncompensated")
        own: dict[str, Any] = {"compensate": compensation != "uncompensated"}
        detector_of: dict[str, str] = {}
        if compensation not in ("uncompensated", "FCS"):
            own["matrix"], detector_of = self._matrix(compensation)
        source, clipped = dimension, None
        if (derived := dimension.find("new-dimension")) is not None:
            clipped = self._definition("transformation", _text(derived, "transformation-ref"))
            source = _child(clipped, "fratio")
        channels = [detector_of.get(name, name) for name in _channels(source)]
        if len(channels) != (1 if derived is None else 2):
            raise InputError("A gate's dimension must name one channel, and a ratio two.")
        if derived is not None:
            factor, offset, divisor_offset = (_number(source, name) for name in "ABC")
            own["ratio"] = {
                "divisor": channels[1],
                "factor": factor,
                "offset": offset,
                "divisor_offset": divisor_offset,
            }
        if reference := dimension.get("transformation-ref"):
            if clipped is not None and _bounds(clipped) != [None, None]:
                raise InputError("A ratio with bounds cannot be transformed further.")
            clipped = self._definition("transformation", reference)
            own["scale"] = _scale(_child(clipped, "*[@T]"))
        if clipped is not None:
            own["bounds"] = _bounds(clipped)
        return {"channel": channels[0], "own": own}

    def _matrix(self, key: str) -> tuple[dict[str, Any], dict[str, str]]:
        if key not in self.matrices:
            element = self._definition("spectrumMatrix", key)
            dyes, detectors = (_channels(_child(element, tag)) for tag in ("fluorochromes", "detectors"))
            if len(dyes) != len(detectors):
                raise InputError(f"Matrix “{key}” unmixes a spectrum. Gate files that the instrument has unmixed.")
            matrix = Spillover.checked(detectors, list(map(_values, element.findall("spectrum"))))
            if _is_true(element, "matrix-inverted-already"):
                matrix = Spillover.checked(detectors, np.linalg.inv(matrix.matrix))
            self.matrices[key] = vars(matrix), dict(zip(dyes, detectors, strict=True))
        return self.matrices[key]

    def _definition(self, tag: str, key: str) -> Element:
        if (tag, key) not in self.definitions:
            raise InputError(f"A gate refers to the {tag} “{key}”, which the file does not define.")
        return self.definitions[tag, key]


def _scale(element: Element) -> dict[str, Any]:
    if element.tag == "flin":
        return {"type": "linear", "top": _number(element, "T"), "bottom": -_number(element, "A")}
    if element.tag == "fasinh":
        top, decades, negative = (_number(element, name) for name in "TMA")
        if not 0 < decades < 20:
            raise InputError("An arcsinh scale needs 0 < M < 20.")
        cofactor, ln10 = top / math.sinh(decades * math.log(10)), math.log(10)
        return {
            "type": "arcsinh",
            "cofactor": cofactor,
            "shift": negative * ln10,
            "divisor": (decades + negative) * ln10,
        }
    names = "TM" if element.tag == "flog" else "TWMA"
    return {"type": element.tag.removeprefix("f"), **{_SCALES[name]: _number(element, name) for name in names}}


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _child(element: Element, path: str) -> Element:
    if (child := element.find(path)) is None:
        raise InputError(f"The {element.tag} “{element.get('id', '')}” in the Gating-ML file is incomplete.")
    return child


def _text(element: Element, attribute: str) -> str:
    if not (value := element.get(attribute)):
        raise InputError(f"A {element.tag} in the Gating-ML file lacks its “{attribute}”.")
    return value


def _float(text: str | None, element: Element) -> float:
    try:
        return float(text or "")
    except ValueError:
        raise InputError(f"A {element.tag} in the Gating-ML file has “{(text or '')[:30]}” for a number.") from None


def _number(element: Element, attribute: str) -> float:
    return _float(_text(element, attribute), element)


def _optional(element: Element, attribute: str) -> float | None:
    value = _number(element, attribute) if attribute in element.attrib else math.inf
    return None if abs(value) > 1e30 else value


def _bounds(transformation: Element) -> list[float | None]:
    return [_optional(transformation, side) for side in ("boundMin", "boundMax")]


def _is_true(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("true", "1")


def _values(element: Element) -> list[float]:
    return [_number(child, "value") for child in element]


def _channels(element: Element) -> list[str]:
    return [_text(child, "name") for child in element.findall("fcs-dimension")]
