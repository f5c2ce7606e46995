"""The XML of Gating-ML and of FlowJo, read without its namespaces."""

import re
from functools import lru_cache
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cytocore.errors import InputError

MAX_DEPTH = 200
MAX_ELEMENTS = 1_500_000
# A workspace repeats every keyword of every file, patients' names among them.
_KEPT_KEYWORDS = re.compile(r"\$(FIL|TIMESTEP|P\d{1,4}[NEG])")


def parse_xml(content: bytes, what: str) -> Element:
    """No two of these namespaces share a name, programs differ in which they put where, and .mtx declares none."""
    tree, parser = _Tree(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = tree.open, tree.shut
    parser.CharacterDataHandler, parser.buffer_text = tree.data, True
    parser.StartDoctypeDeclHandler = _refuse_doctype
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"This is not a {what} file ({error}).") from None
    return tree.close()


class _Tree(TreeBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.path: list[Element] = []
        self.count = 0

    def open(self, tag: str, attributes: dict[str, str]) -> None:
        self.count += 1
        if len(self.path) >= MAX_DEPTH or self.count > MAX_ELEMENTS:
            raise ValueError(f"it nests deeper than {MAX_DEPTH}, or has more than {MAX_ELEMENTS:,} elements")
        self.path.append(self.start(_local(tag), {_local(name): value for name, value in attributes.items()}))

    def shut(self, _: str) -> None:
        element = self.end(self.path.pop().tag)
        if self.path and element.tag == "Keyword" and not _KEPT_KEYWORDS.fullmatch(element.get("name", "")):
            del self.path[-1][-1]
            self.count -= 1


def _refuse_doctype(*_: object) -> None:
    raise ValueError("it declares a document type")


@lru_cache(maxsize=512)
def _local(name: str) -> str:
    return name.rpartition(":")[2]


def child(element: Element, path: str) -> Element:
    if (found := element.find(path)) is None:
        raise InputError(f"A {element.tag} in the file is incomplete.")
    return found


def text(element: Element, attribute: str) -> str:
    if not (value := element.get(attribute)):
        raise InputError(f"A {element.tag} in the file lacks its “{attribute}”.")
    return value


def to_number(written: str | None, element: Element) -> float:
    try:
        return float(written or "")
    except ValueError:
        raise InputError(f"A {element.tag} in the file has “{(written or '')[:30]}” for a number.") from None


def number(element: Element, attribute: str) -> float:
    return to_number(text(element, attribute), element)


def bound(element: Element, attribute: str) -> float | None:
    """None where it is absent, or as good as infinite."""
    value = number(element, attribute) if attribute in element.attrib else None
    return None if value is None or abs(value) > 1e30 else value


def values(element: Element) -> tuple[float, ...]:
    return tuple(number(each, "value") for each in element)


def channel_names(element: Element) -> list[str]:
    return [text(each, "name") for each in element.findall("fcs-dimension")]


def is_true(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("true", "1")
