"""FlowJo 10 workspaces: each sample's file, groups, matrix and gates, with the counts that FlowJo stored."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
from msgspec.structs import replace

from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition, Metadata
from cytocore.flow.flowjo_axes import SampleAxes
from cytocore.flow.flowjo_shapes import read_shape
from cytocore.flow.gate_imports import (
    UNFIT_MATRIX,
    ImportedGates,
    can_compensate,
    fits,
    free_name,
    matrices_of,
    with_stated_matrix,
)
from cytocore.flow.gates import MAX_GATES, TOO_MANY_GATES, Boolean, Gate, Operand, gate_key
from cytocore.flow.markup import child, parse_xml
from cytocore.flow.preprocessing import Preprocessor
from cytocore.flow.recipes import Recipe
from cytocore.flow.spillover import Spillover

MAX_BYTES = 200 * 2**20

_POPULATIONS = ("Population", "AndNode", "OrNode", "NotNode")
_UNUSED = {
    "Keywords": "keywords (give annotations in a sheet)",
    "Statistic": "statistics",
    "DerivedParameter": "derived parameters",
    "TColumnStat": "tables",
    "FigList/*": "layouts",
    "ExternalPopNode": "populations of plugins",
}

# A file's matrix beside its sample's or, where the sample has none, whether the file can do without.
FileMatrix = Literal["same", "differs", "unfit", "usable", "none"]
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

    def compare_matrix(self, file: Metadata) -> FileMatrix:
        if not all(fits(matrix, file) for matrix in set().union(*map(matrices_of, self.gates.gates))):
            return "unfit"
        if self.matrix is None:
            return "usable" if can_compensate(file) else "none"
        return "same" if file.spillover and file.spillover.resembles(self.matrix) else "differs"

    def gates_for(self, file_matrix: FileMatrix, recipe: Recipe) -> ImportedGates:
        """Where the matrix is the file's own, the gates say so, and then suit every file."""

        def convert(gate: Gate) -> Gate:
            if file_matrix == "unfit" and matrices_of(gate):
                raise InputError(UNFIT_MATRIX)
            if file_matrix != "same" or isinstance(gate, Boolean):
                return with_stated_matrix(gate, recipe, files_can_compensate=file_matrix != "none")
            axes = (replace(axis, own=axis.own and replace(axis.own, matrix=None)) for axis in gate.axes)
            return replace(gate, axes=tuple(axes))

        return self.gates.converted(convert)

    def count(self, acquisition: Acquisition, recipe: Recipe) -> dict[str, int]:
        """Our count of each gate whose channels the file has, among all of its events."""
        gates = self.gates_for(self.compare_matrix(acquisition.metadata), recipe).gates
        file = Preprocessor(acquisition, Recipe(gates=tuple(gates)))
        counts: Counter[str] = Counter()
        for _, members in file.gated_blocks([], file.applicable_gates()):
            counts.update({name: int(np.count_nonzero(inside)) for name, inside in members.items()})
        return dict(counts)

    def fit(self, path: str, events: int) -> tuple[bool, int]:
        """How well it describes a file of its name."""
        return self.events == events, len(set(path.casefold().split("/")) & set(self.path.casefold().split("/")))


@dataclass(frozen=True)
class Workspace:
    samples: list[WorkspaceSample]
    unused: list[str]  # what else it holds, in words

    def sample_of(self, path: str, events: int | None = None) -> WorkspaceSample | None:
        """The sample that describes this file best."""
        name = path.rpartition("/")[2].casefold().removesuffix(".gz")
        named = self._by_name.get(name, [])
        candidates = [sample for sample in named if sample.file_name.casefold() == name]
        if not candidates:
            candidates = [sample for sample in named if events is None or sample.events in (None, events)]
        # One file may have been added to the workspace twice.
        return max(candidates, key=lambda each: (*each.fit(path, events or 0), len(each.gates.gates)), default=None)

    def match(self, events: Mapping[str, int]) -> dict[str, WorkspaceSample]:
        """The sample of each of these files, which are given with their numbers of events.

        Of several files with one name, such as each patient's Tube_001.fcs, a sample describes only one.
        """
        claims = defaultdict(list)
        for path, count in events.items():
            if sample := self.sample_of(path, count):
                claims[sample].append((sample.fit(path, count), path))
        return {max(paths)[1]: sample for sample, paths in claims.items()}

    def matrix_for(self, files: Sequence[Metadata]) -> Spillover | None:
        """The one matrix that all samples have in place of their files' own, if there is one and it fits these."""
        matrices = {sample.matrix for sample in self.samples if not sample.is_control}
        if len(matrices) != 1 or (matrix := matrices.pop()) is None:
            return None
        if any(file.spillover and file.spillover.resembles(matrix) for file in files):
            return None
        return matrix if all(fits(matrix, file) for file in files) else None

    @cached_property
    def _by_name(self) -> dict[str, list[WorkspaceSample]]:
        found = defaultdict(list)
        for sample in self.samples:
            for name in {name.casefold() for name in (sample.file_name, *sample.other_names)}:
                found[name].append(sample)
        return found


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"A workspace may hold {MAX_BYTES >> 20} MB at most.")


def read_workspace(content: bytes) -> Workspace:
    check_size(len(content))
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
        if len(gates.gates) >= MAX_GATES - 1:
            gates.left_out[name] = TOO_MANY_GATES
            continue
        is_outside = population.tag == "Population" and population.find("Gate/*[@eventsInside='0']") is not None
        gates.add(name, partial(_gate, population, name, names.get(lineage[:-1]), axes, paths), outside=is_outside)
        if (count := _count(population)) is not None:
            counts[name] = count
    address = next((each.get("uri", "") for each in element.findall("DataSet")), "")
    key = node.get("sampleID", "")
    return WorkspaceSample(
        path=unquote(address).replace("\\", "/").removeprefix("file:") or node.get("name", ""),
        other_names=(node.get("name", ""), axes.keywords.text("$FIL")),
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
