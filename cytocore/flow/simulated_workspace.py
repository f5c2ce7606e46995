"""A small FlowJo workspace for the simulated study, to try the import of gates on."""

from collections.abc import Iterable, Mapping
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from cytocore.flow.gating_ml_reader import NAMESPACE

# Linear values of tube 6's side scatter, CD45 and CD34.
BLASTS = {"FL3 Log": (35.0, 160.0), "SS Log": (15.0, 100.0)}
CD34_POSITIVE = {"FL4 Log": (200.0, 10_000.0)}


def simulated_workspace(file_names: Iterable[str]) -> bytes:
    root = Element("Workspace", {"xmlns:gating": f"{NAMESPACE}gating", "xmlns:data-type": f"{NAMESPACE}datatypes"})
    samples = SubElement(root, "SampleList")
    for number, name in enumerate(file_names, 1):
        sample = SubElement(samples, "Sample")
        SubElement(sample, "DataSet", uri=f"file:{quote(name)}", sampleID=str(number))
        node = SubElement(sample, "SampleNode", name=name, sampleID=str(number))
        _add_rectangle(_add_rectangle(node, "Blasts", BLASTS), "CD34+", CD34_POSITIVE)
    return tostring(root, encoding="utf-8", xml_declaration=True)


def _add_rectangle(parent: Element, name: str, sides: Mapping[str, tuple[float, float]]) -> Element:
    population = SubElement(SubElement(parent, "Subpopulations"), "Population", name=name, count="-1")
    gate = SubElement(SubElement(population, "Gate"), "gating:RectangleGate")
    for channel, (low, high) in sides.items():
        dimension = SubElement(gate, "gating:dimension", {"gating:min": str(low), "gating:max": str(high)})
        SubElement(dimension, "data-type:fcs-dimension", {"data-type:name": channel})
    return population
