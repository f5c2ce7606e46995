"""Stores the gates of a FlowJo workspace, and shows our counts beside those that FlowJo stored."""

from collections import Counter
from functools import partial

from apps.flow.gating import adjustments
from apps.flow.gating.labelling import labelled
from apps.flow.importing.planning import Entry, Plan
from apps.flow.models import PanelTube, Tube
from apps.flow.panels import definitions_of
from apps.imports.destination import Destination, plural
from cytocore.errors import InputError
from cytocore.flow.gate_imports import ImportedGates, merge
from cytocore.flow.gates import TOO_MANY_GATES, Gate
from cytocore.flow.recipes import Recipe

MOST_IN_SUMMARY = 40
TOLERANCE, LEAST_TOLERANCE = 0.005, 2  # a share of FlowJo's count, and events


def with_workspace(destination: Destination, plan: Plan, recipe: Recipe) -> Recipe:
    """The recipe with the workspace's further gates. A file in which one has another shape gets that as its own."""
    if plan.workspace is None:
        return recipe
    entries = [entry for entry in plan.entries if entry.stored_as and entry.in_workspace]
    if not plan.workspace.file.is_sheet:  # nobody asked for it, so it undoes no gating that was done since
        entries = [entry for entry in entries if entry.outcome == "imported"]
    trees = _labelled_trees(entries, recipe)
    gates, own = merge({entry: tree.gates for entry, tree in trees.items()}, recipe.gates)
    shared = {gate.name: gate for gate in gates}
    adjusted = _adjust(destination, own, shared, {gate.name for gate in recipe.gates})
    _describe_gates(destination, plan, trees, own, adjusted)
    _compare_counts(destination, own)
    if any(entry.reading.matrix == "differs" for entry in entries) and "FlowJo" not in plan.part.choice.reason:
        destination.warn(
            "The workspace compensates some files with another matrix than their own. Its gates use that one; "
            "features and plots follow the recipe."
        )
    return recipe.with_gates(gates)


def _labelled_trees(entries: list[Entry], recipe: Recipe) -> dict[Entry, ImportedGates]:
    tubes = dict(Tube.objects.filter(pk__in=[entry.stored_as for entry in entries]).values_list("pk", "panel_tube"))
    panel_of = dict(PanelTube.objects.filter(pk__in=tubes.values()).values_list("pk", "panel"))
    panels = definitions_of(set(panel_of.values()))
    trees = {}
    for entry in entries:
        if entry.in_workspace:
            panel = panels[panel_of[tubes[entry.stored_as]]]
            label = partial(labelled, panel=list(panel.values()), drawn_on=[panel[tubes[entry.stored_as]]])
            trees[entry] = entry.in_workspace.gates_for(entry.reading.matrix, recipe).converted(label)
    return trees


def _adjust(
    destination: Destination, own: dict[Entry, dict[str, Gate]], shared: dict[str, Gate], earlier: set[str]
) -> Counter[str]:
    """Gives how many files have a shape of their own, for each gate."""
    stored = adjustments.adjusted_gates(destination.cohort, [entry.stored_as for entry in own])
    new: dict[int, list[Gate]] = {}
    conflicts = []
    for entry, gates in own.items():
        present = shared | {gate.name: gate for gate in stored.get(entry.stored_as, ())}
        for gate in (gate for gate in gates.values() if gate != present[gate.name]):
            if entry.outcome != "imported" and gate.name in earlier:
                conflicts.append(f"Gate “{gate.name}” of {entry.file.name} has another shape than the stored one.")
                if destination.conflicts != "replace":
                    continue
            new.setdefault(entry.stored_as, []).append(gate)
    destination.settle(conflicts)
    adjustments.store(destination.cohort, new)
    return Counter(gate.name for gates in own.values() for gate in gates.values() if gate != shared[gate.name])


def _describe_gates(
    destination: Destination,
    plan: Plan,
    trees: dict[Entry, ImportedGates],
    own: dict[Entry, dict[str, Gate]],
    adjusted: Counter[str],
) -> None:
    assert plan.workspace
    file, workspace = plan.workspace.file, plan.workspace.workspace
    uses = Counter((gate.name, gate.parent or "") for gates in own.values() for gate in gates.values())
    left_out = Counter(pair for tree in trees.values() for pair in tree.left_out.items())
    surplus = (gate.name for entry, tree in trees.items() for gate in tree.gates if gate.name not in own[entry])
    left_out.update((name, TOO_MANY_GATES) for name in surplus)
    if file.is_sheet and left_out and not uses:
        name, reason = next(iter(left_out))
        raise InputError(f"{file.name}: no gate can be used. {name}: {reason}")
    if uses:
        destination.counts["Gates"] = len(uses)
        rows = [[name, parent, files, adjusted[name]] for (name, parent), files in uses.items()]
        columns = ["Gate", "Parent", "Files that have it in FlowJo", "With a shape of their own"]
        destination.table("gates", f"Gates of {file.name}", columns, rows, in_summary=True)
    if left_out:
        destination.warn(f"Left out: {plural(len({name for name, _ in left_out}), 'gate')} of the workspace.")
        reasons = [[name, files, reason] for (name, reason), files in left_out.items()]
        destination.table(
            "gates-left-out", "Gates that are left out", ["Gate", "Files", "Why"], reasons, in_summary=True
        )
    if absent := len(workspace.samples) - sum(bool(entry.in_workspace) for entry in plan.entries):
        destination.warn(f"The workspace names {plural(absent, 'file')} not among those given.")
    if others := sum(bool(entry.stored_as) and not entry.in_workspace for entry in plan.entries):
        destination.warn(f"The workspace lacks {plural(others, 'file')}. Each gate applies there in its usual shape.")
    if workspace.unused:
        destination.warn(f"Not used from the workspace: its {', '.join(workspace.unused)}.")


def _compare_counts(destination: Destination, own: dict[Entry, dict[str, Gate]]) -> None:
    rows, far = [], []
    for entry, gates in own.items():
        for name, gate in gates.items():
            theirs = entry.in_workspace.counts.get(name) if entry.in_workspace else None
            ours = entry.reading.counts.get(name)
            difference = None if theirs is None or ours is None else ours - theirs
            rows.append([entry.file.name, gate.name, theirs, ours, difference])
            if difference and abs(difference) > max(LEAST_TOLERANCE, TOLERANCE * (theirs or 0)):
                far.append(rows[-1])
    columns = ["File", "Gate", "FlowJo's count", "Our count", "Difference"]
    if far:
        has_others = any(entry.reading.data_sets > 1 for entry in own)
        destination.warn(
            f"{len(far):,} of {len(rows):,} counts differ from FlowJo's by more than 0.5% and 2 events. "
            "Look at those gates, and check that these are the files that the workspace was made with."
            + (" FlowJo may have read another of their data sets, such as an LMD's second." if has_others else "")
        )
        destination.table(
            "counts-differing", "Counts that differ", columns, far, in_summary=len(far) <= MOST_IN_SUMMARY
        )
    if rows:
        destination.counts["Counts that agree with FlowJo's"] = sum(row[-1] is not None for row in rows) - len(far)
        destination.table("counts", "Counts beside FlowJo's", columns, rows, in_summary=len(rows) <= MOST_IN_SUMMARY)
