"""FlowJo 10 workspaces: each sample's file, groups, matrix and gates, with the counts that FlowJo stored."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from cytocore.errors import InputError
from cytocore.flow.flowjo_shapes import SampleAxes, read_shape
from cytocore.flow.gate_imports import ImportedGates, free_name
from cytocore.flow.gates import Boolean, Gate, Operand, gate_key
from cytocore.flow.markup import child, parse_xml
from cytocore.flow.spillover import Spillover

MAX_BYTES = 200 * 2**20

_POPULATIONS = ("Population", "AndNode", "OrNode", "NotNode")
_UNUSED = {
    "Statistic": "statistics",
    "DerivedParameter": "derived parameters",
    "TColumnStat": "tables",
    "FigList/*": "layouts",
    "ExternalPopNode": "populations of plugins",
}

Lineage = tuple[str, ...]  # a population's name, after those of its ancestors


@dataclass(frozen=True, eq=False)
class WorkspaceSample:
    path: str  # of its file, on the computer that saved the workspace
    other_names: tuple[str, ...]  # in the workspace and in the file's $FIL, which outlast a renaming
    events: int | None
    groups: tuple[str, ...]
    is_control: bool  # FlowJo has it among those for compensation
    matrix: Spillover | None
    gates: ImportedGates
    counts: dict[str, int]  # by the gate's name

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Workspace:
    samples: list[WorkspaceSample]
    unused: list[str]  # what else it holds, in words

    def match(self, events: Mapping[str, int]) -> dict[str, WorkspaceSample]:
        """The sample of each of these files, which are given with their numbers of events."""
        by_file, by_other = defaultdict(list), defaultdict(list)
        for sample in self.samples:
            by_file[sample.file_name.casefold()].append(sample)
            for name in {name.casefold() for name in sample.other_names}:
                by_other[name].append(sample)
        found = {}
        for path, count in events.items():
            name = path.rpartition("/")[2].casefold().removesuffix(".gz")
            named = by_file[name] or [sample for sample in by_other[name] if sample.events in (None, count)]
            fits = {sample: (sample.events == count, _shared_folders(path, sample.path)) for sample in named}
            if fits:  # one file may have been added to the workspace twice
                found[path] = max(fits, key=lambda sample: (*fits[sample], len(sample.gates.gates)))
        # Of several files with one name, such as each patient's Tube_001.fcs, a sample describes only one.
        claims = defaultdict(list)
        for path, sample in found.items():
            claims[sample].append(((sample.events == events[path], _shared_folders(path, sample.path)), path))
        return {max(paths)[1]: sample for sample, paths in claims.items()}


def is_workspace(head: bytes) -> bool:
    return b"<Workspace" in head[:2000]


def read_workspace(content: bytes) -> Workspace:
    if len(content) > MAX_BYTES:
        raise InputError(f"A workspace may hold {MAX_BYTES >> 20} MB at most.")
    root = parse_xml(content, "FlowJo 10 workspace")
    elements = root.findall("SampleList/Sample[SampleNode]")
    if root.tag != "Workspace" or not elements:
        raise InputError("This is no FlowJo 10 workspace with samples. Open it in FlowJo 10, and save it as .wsp.")
    lineages = (lineage for element in elements for lineage, _ in _populations(child(element, "SampleNode")))
    names = _gate_names(list(dict.fromkeys(lineages)))
    groups, controls = _groups(root)
    samples = [_sample(element, names, groups, controls) for element in elements]
    return Workspace(samples, [words for path, words in _UNUSED.items() if root.find(f".//{path}") is not None])


def _groups(root: Element) -> tuple[dict[str, list[str]], set[str]]:
    """The groups that a user made, by the sample's id, and the ids of the compensation controls."""
    groups, controls = defaultdict(list), set()
    for group in root.findall("Groups/GroupNode/Group"):
        members = [each.get("sampleID", "") for each in group.findall("SampleRefs/SampleRef")]
        if group.get("role", "").endswith("compensation"):
            controls.update(members)
        elif (name := group.get("name", "").strip()) not in ("", "All Samples"):
            for member in members:
                groups[member].append(name)
    return groups, controls


def _sample(
    element: Element, names: dict[Lineage, str], groups: dict[str, list[str]], controls: set[str]
) -> WorkspaceSample:
    node, axes = child(element, "SampleNode"), SampleAxes(element)
    populations = dict(_populations(node))
    paths = {"/".join(lineage): names[lineage] for lineage in populations}
    gates, counts = ImportedGates(), {}
    for lineage, population in populations.items():
        name = names[lineage]
        is_outside = population.tag == "Population" and population.find("Gate/*[@eventsInside='0']") is not None
        gates.add(name, partial(_gate, population, name, names.get(lineage[:-1]), axes, paths), outside=is_outside)
        if (count := _count(population)) is not None:
            counts[name] = count
    address = next((each.get("uri", "") for each in element.findall("DataSet")), "")
    stated = (each.get("value", "") for each in element.findall("Keywords/Keyword[@name='$FIL']"))
    key = node.get("sampleID", "")
    return WorkspaceSample(
        path=unquote(address).replace("\\", "/").removeprefix("file:") or node.get("name", ""),
        other_names=(node.get("name", ""), *stated),
        events=_count(node),
        groups=tuple(groups.get(key, ())),
        is_control=key in controls,
        matrix=axes.spillover,
        gates=gates.settled(),
        counts=counts,
    )


def _gate(population: Element, name: str, parent: str | None, axes: SampleAxes, paths: dict[str, str]) -> Gate:
    if population.tag == "Population":
        return read_shape(child(population, "Gate/*"), name, parent, axes)
    wanted = [each.get("name", "").removeprefix("/") for each in population.findall("Dependents/Dependent")]
    if not wanted or not set(wanted) <= set(paths):
        raise InputError("It combines populations that the sample lacks.")
    operands = tuple(Operand(paths[path], complement=population.tag == "NotNode") for path in wanted)
    return Boolean(name=name, parent=parent, operator="or" if population.tag == "OrNode" else "and", operands=operands)


def _populations(node: Element, above: Lineage = ()) -> Iterator[tuple[Lineage, Element]]:
    for element in node.findall("Subpopulations/*"):
        if element.tag in _POPULATIONS:
            lineage = (*above, element.get("name") or "Unnamed")
            yield lineage, element
            yield from _populations(element, lineage)


def _gate_names(lineages: Sequence[Lineage]) -> dict[Lineage, str]:
    """A name that recurs in the tree takes as many of its ancestors' as tell it apart: "CD4/IFNg+", "CD8/IFNg+"."""
    if len(lineages) > 5_000:
        raise InputError("The workspace has more than 5,000 different populations, which is the limit.")
    endings = {lineage: ["/".join(lineage[start:]) for start in reversed(range(len(lineage)))] for lineage in lineages}
    uses = Counter(gate_key(ending) for each in endings.values() for ending in each)
    names: dict[Lineage, str] = {}
    for lineage, each in endings.items():
        names[lineage] = free_name(next((name for name in each if uses[gate_key(name)] == 1), each[-1]), names.values())
    return names


def _count(node: Element) -> int | None:
    """FlowJo writes -1 for one that it has not computed."""
    written = node.get("count", "")
    return int(written) if written.isdecimal() and len(written) < 15 else None


def _shared_folders(path: str, other: str) -> int:
    return len(set(path.casefold().split("/")) & set(other.casefold().split("/")))
