"""Gates on their way in from another program. One that cannot be used is left out, with the reason."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from cytocore.errors import InputError
from cytocore.flow.acquisition import Metadata
from cytocore.flow.detectors import Detector
from cytocore.flow.gates import MAX_GATES, TOO_MANY_GATES, Axis, Boolean, Gate, Operand, channels_of, gate_key, in_order
from cytocore.flow.recipes import Compensate, Recipe, checked
from cytocore.flow.spillover import Spectra, Spillover

Key = TypeVar("Key", bound=Hashable)

UNFIT_MATRIX = "Its matrix needs detectors that the files lack."
_LONGEST_NAME = 85  # which leaves room for a suffix


@dataclass
class ImportedGates:
    gates: list[Gate] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by the gate's name
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by gate and detector, where the file says

    def add(self, name: str, make: Callable[[], Gate], *, outside: bool = False) -> None:
        """Add the gate that `make` gives. With `outside`, the population is what that gate does not hold."""
        try:
            gate = checked(make())
        except InputError as error:
            self.left_out[name] = str(error)
            return
        if outside:
            inside = replace(gate, name=f"{name} (inside)")
            self.gates.append(inside)
            gate = Boolean(name=name, parent=gate.parent, operator="and", operands=(Operand(inside.name, True),))
        self.gates.append(gate)

    def converted(self, convert: Callable[[Gate], Gate]) -> "ImportedGates":
        """With each gate passed through `convert`, which may refuse it."""
        found = ImportedGates([], dict(self.left_out), self.labels)
        for gate in self.gates:
            try:
                found.gates.append(convert(gate))
            except InputError as error:
                found.left_out[gate.name] = str(error)
        return found.settled()

    def settled(self) -> "ImportedGates":
        """In order, and without the gates that depend on one that is left out."""
        gates, left_out = {gate.name: gate for gate in self.gates}, dict(self.left_out)
        if len(self.gates) > MAX_GATES:
            raise InputError(TOO_MANY_GATES)
        while lacking := {name: other for name in gates for other in gates[name].references if other not in gates}:
            for name, other in lacking.items():
                state = "is left out" if other in left_out else "is no gate"
                left_out[name] = f"It depends on “{other}”, which {state}."
                del gates[name]
        return ImportedGates(in_order([gate for gate in self.gates if gate.name in gates]), left_out, self.labels)


def with_stated_matrix(gate: Gate, recipe: Recipe, *, files_can_compensate: bool) -> Gate:
    """A gate on "Comp-FITC-A" must see compensated events: by the uploaded matrix, or else by the files' own."""
    step = recipe.step(Compensate)

    def compensated(axis: Axis) -> Axis:
        is_marked = any(Detector(name).plain_name != name for name in axis.channels)
        if not (is_marked and axis.own and not axis.own.matrix):
            return axis
        if step and step.matrix:
            return replace(axis, own=replace(axis.own, matrix=step.matrix))
        if not files_can_compensate:
            raise InputError(f"It lies on {axis.channel}, and the files hold no spillover matrix. Upload one first.")
        return axis

    return gate if isinstance(gate, Boolean) else replace(gate, axes=tuple(map(compensated, gate.axes)))


def matrices_of(gate: Gate) -> set[Spillover | Spectra]:
    """Those that it brings along."""
    scales = [axis.own for axis in gate.axes if axis.own]
    return {own.matrix for own in scales if own.matrix} | {own.dye.spectra for own in scales if own.dye}


def fits(matrix: Spillover | Spectra, file: Metadata) -> bool:
    """Whether the file has the detectors that the matrix needs, or is compensated and needs no matrix."""
    try:
        matrix.unmixing(file.detectors)
    except InputError:
        return file.compensated and isinstance(matrix, Spillover)
    return True


def can_compensate(file: Metadata) -> bool:
    """Whether it holds a matrix or compensated channels."""
    return bool(file.spillover or file.compensated or any(each.plain_name != each.name for each in file.detectors))


def free_name(wish: str, taken: Iterable[str]) -> str:
    keys, stem = set(map(gate_key, taken)), " ".join(wish.split())[-_LONGEST_NAME:].strip() or "Unnamed"
    names = (f"{stem} ({number})" if number > 1 else stem for number in count(1))
    return next(name for name in names if gate_key(name) not in keys)


def renamed(gate: Gate, names: Mapping[str, str]) -> Gate:
    """The same gate where it, or those that it refers to, have other names."""
    gate = replace(
        gate, name=names.get(gate.name, gate.name), parent=gate.parent and names.get(gate.parent, gate.parent)
    )
    if isinstance(gate, Boolean):
        operands = (replace(each, gate=names.get(each.gate, each.gate)) for each in gate.operands)
        return replace(gate, operands=tuple(operands))
    return gate


def merge(
    files: Mapping[Key, Sequence[Gate]], present: Sequence[Gate]
) -> tuple[list[Gate], dict[Key, dict[str, Gate]]]:
    """One tree from each file's ordered gates, and each file's gates in its terms, by the names that they had.

    The tree keeps the `present` gates, and has the commonest shape of each further one. Two panels may use one name
    for gates on different markers: those become two gates. Gates beyond the most that a recipe holds are in neither.
    """
    tree = {gate.name: gate for gate in present}
    shapes: dict[str, Counter[Gate]] = defaultdict(Counter)
    own: dict[Key, dict[str, Gate]] = {}
    for key, gates in files.items():
        names: dict[str, str] = {}
        own[key] = {}
        for gate in gates:
            if not names.keys() >= set(gate.references):
                continue
            placed = renamed(gate, names)
            stem = re.compile(rf"{re.escape(gate.name)}( \(\d+\))?")
            same = (name for name, other in tree.items() if stem.fullmatch(name) and _means_the_same(placed, other))
            name = next(same, None) or free_name(gate.name, tree)
            if name not in tree and len(tree) >= MAX_GATES:
                continue
            names[gate.name] = name
            own[key][gate.name] = replace(placed, name=name)
            tree.setdefault(name, own[key][gate.name])
            shapes[name][own[key][gate.name]] += 1
    commonest = {name: counts.most_common(1)[0][0] for name, counts in shapes.items()}
    return in_order(list((tree | commonest | {gate.name: gate for gate in present}).values())), own


def _means_the_same(one: Gate, other: Gate) -> bool:
    return set(channels_of(one)) == set(channels_of(other)) and one.references == other.references
