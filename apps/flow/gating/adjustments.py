"""Gates that are adjusted for single samples. They concern a patient, so they lie outside the recipe."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from apps.cohorts.models import Cohort
from apps.flow.models import AdjustedGate
from cytocore.flow.gates import Gate, channels_of
from cytocore.flow.recipes import parse


def adjusted_gates(cohort: Cohort, tube_ids: Iterable[int]) -> dict[int, list[Gate]]:
    """By the tube's id."""
    found = defaultdict(list)
    for row in AdjustedGate.objects.filter(cohort=cohort, tube__in=tube_ids):
        found[row.tube_id].append(gate_of(row))
    return found


def gate_of(row: AdjustedGate) -> Gate:
    return parse([row.content], list[Gate], "gate")[0]


def store(cohort: Cohort, gates: Mapping[int, Sequence[Gate]]) -> None:
    """Each tube's gates take the place of any that it has of the same names."""
    rows = (
        AdjustedGate(
            project_id=cohort.project_id, cohort=cohort, tube_id=tube, name=gate.name, content=msgspec.to_builtins(gate)
        )
        for tube, own in gates.items()
        for gate in own
    )
    AdjustedGate.objects.bulk_create(
        rows, batch_size=200, update_conflicts=True, unique_fields=["cohort", "tube", "name"], update_fields=["content"]
    )


def follow_gates(cohort: Cohort, before: Sequence[Gate], after: Sequence[Gate]) -> None:
    """Adjustments stay with a gate that is reshaped or renamed, and go with one that is deleted or put elsewhere."""
    old = {gate.name: gate for gate in before}
    new = {gate.name: gate for gate in after}
    gone, added = old.keys() - new.keys(), new.keys() - old.keys()
    # One gate that goes as another comes is taken for the same gate, renamed.
    renamed = {gone.pop(): added.pop()} if len(gone) == len(added) == 1 else {}
    rows = AdjustedGate.objects.filter(cohort=cohort)
    for name in set(rows.values_list("name", flat=True)):
        successor = new.get(renamed.get(name, name))
        if name not in old or not successor or set(channels_of(successor)) != set(channels_of(old[name])):
            rows.filter(name=name).delete()
        elif successor.name != name:
            store(cohort, {row.tube_id: [replace(gate_of(row), name=successor.name)] for row in rows.filter(name=name)})
            rows.filter(name=name).delete()
