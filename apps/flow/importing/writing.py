"""Stores a planned import. It runs in one transaction, which a preview rolls back."""

from collections import Counter
from dataclasses import replace

from apps.core import bulk
from apps.flow.gating.services import with_steps
from apps.flow.importing import summary
from apps.flow.importing.annotations import annotated
from apps.flow.importing.options import FlowOptions
from apps.flow.importing.panel_choice import choose_panel
from apps.flow.importing.planning import Entry, Plan
from apps.flow.importing.samples import as_rows, find_samples
from apps.flow.importing.workspaces import with_workspace
from apps.flow.models import AdjustedGate, Channel, Layout, Panel, PanelTube, Recipe, Tube
from apps.flow.panels import extend_panel, setup_of, store_layout, store_recipe, store_setup
from apps.flow.quality import compare_again
from apps.imports.destination import Destination, plural
from cytocore.errors import InputError
from cytocore.flow import recipes
from cytocore.panels.assignment import Acquired
from cytocore.panels.panel import markers_of
from cytocore.tables.sheets import SheetRow


def write(destination: Destination, plan: Plan) -> str:
    plan.entries = [entry for entry in plan.entries if _is_admitted(destination, entry)]
    entries = [entry for entry in plan.entries if not entry.outcome]
    stored = find_samples(destination, entries)
    gone = {entry for entry in entries if not destination.admits(SheetRow(entry.file.name, sample=entry.sample))}
    plan.entries = [entry for entry in plan.entries if entry not in gone]  # by the ids that their names give
    entries = [entry for entry in entries if entry.sample and entry.outcome != "duplicate" and entry not in gone]
    _keep_stored_channels(stored)
    # A file that is there already stays where it is, or where a manager has put it since.
    placed = [entry for entry in entries if entry not in stored or entry.outcome == "markers added"]
    files = [Acquired(entry.layout, entry.sample, entry.stated_tube) for entry in placed]
    panel, previous_recipe = setup_of(destination.cohort)
    steps_and_gates = _with_earlier_gates(destination, plan.part.choice.recipe, previous_recipe)
    tubes: dict[str, PanelTube] = {}
    if placed:
        choice = choose_panel(destination, files, plan.part.choice.name)
        panel, tubes = choice.panel, extend_panel(choice.panel, choice.tubes)
        for entry, name in zip(placed, choice.names, strict=True):
            entry.tube = name or ""
        _refuse_ambiguous([entry for entry in placed if not entry.tube])
    _mark_states(panel, entries)

    samples = destination.register(plan.sheet, annotated(destination, plan.sheet, as_rows(entries), entries))
    if previous_recipe and previous_recipe.definition == steps_and_gates:
        recipe = previous_recipe
    else:
        recipe = store_recipe(destination.project.pk, plan.part.choice.name, steps_and_gates.to_json())
    distinct = {id(entry.layout): entry.layout for entry in placed}
    layouts = {key: store_layout(destination.project.pk, layout) for key, layout in distinct.items()}
    new = [entry for entry in placed if entry not in stored]
    _insert(new, samples, tubes, layouts, recipe)
    left = _update(stored, samples, tubes, layouts)
    if left:  # a sample that was only a file's name is nobody once the file has gone
        emptied = destination.cohort.samples.filter(pk__in=left, tubes=None, patient__assumed=True)
        destination.cohort.samples.remove(*emptied)
    compare_again(left | {samples[entry.sample] for entry in entries if entry.outcome != "unchanged"})

    gated = with_workspace(destination, plan, steps_and_gates)
    if gated != steps_and_gates:
        recipe = store_recipe(destination.project.pk, f"{recipe.name} with FlowJo's gates", gated.to_json())
    if panel := panel or setup_of(destination.cohort)[0]:
        store_setup(destination.cohort, panel, recipe)
    summary.describe(destination, plan, recipe, previous_recipe)
    unchanged = Counter(entry.outcome for entry in entries)["unchanged"]
    return plural(len(entries) - unchanged, "file") + (f" ({unchanged:,} were there already)" if unchanged else "")


def _with_earlier_gates(destination: Destination, chosen: recipes.Recipe, previous: Recipe | None) -> recipes.Recipe:
    """Other steps cost the cohort no gate. Only a recipe that was asked for, and has gates, replaces them."""
    if previous is None or not previous.definition.gates or previous.definition == chosen:
        return chosen
    if destination.draft.options_as(FlowOptions).recipe and chosen.gates:
        AdjustedGate.objects.filter(cohort=destination.cohort).delete()
        return chosen
    return with_steps(destination.cohort, previous.definition, chosen.steps)


def _mark_states(panel: Panel | None, entries: list[Entry]) -> None:
    if labels := set().union(*(entry.states for entry in entries)):
        Channel.objects.filter(panel_tube__panel=panel, label__in=labels, is_state=False).update(is_state=True)


def _is_admitted(destination: Destination, entry: Entry) -> bool:
    return destination.admits(replace(entry.row or SheetRow(), file=entry.file.name), entry.file.stored.sha256)


def _keep_stored_channels(stored: dict[Entry, Tube]) -> None:
    """A stored file's channels change only when a channel sheet now names more of them."""
    layouts = Layout.objects.in_bulk({tube.layout_id for tube in stored.values()})
    named = {pk: len(markers_of(layout.definition)) for pk, layout in layouts.items()}
    for entry, tube in stored.items():
        entry.stored_as = tube.pk
        if entry.reading.data_set == tube.data_set and len(markers_of(entry.layout)) > named[tube.layout_id]:
            entry.outcome = "markers added"


def _refuse_ambiguous(entries: list[Entry]) -> None:
    if entries:
        raise InputError(
            f"{entries[0].file.name} fits several tubes of the panel, which have the same channels. "
            f"Nothing was imported. Say in a sheet's tube column which tube each such file is ({len(entries):,})."
        )


def _insert(
    entries: list[Entry],
    samples: dict[str, int],
    tubes: dict[str, PanelTube],
    layouts: dict[int, Layout],
    recipe: Recipe,
) -> None:
    read = ("format", "data_set", "data_sets", "events", "instrument", "value_scale", "flags", "sketch")
    ids = bulk.insert(
        Tube,
        sample_id=[samples[entry.sample] for entry in entries],
        project_id=recipe.project_id,
        panel_tube_id=[tubes[entry.tube].pk for entry in entries],
        layout_id=[layouts[id(entry.layout)].pk for entry in entries],
        recipe_id=recipe.pk,
        file_id=[entry.file.stored_id for entry in entries],
        file_name=[entry.file.name for entry in entries],
        sample_stated=[entry.sample_stated for entry in entries],
        exclusion="",
        **{name: [getattr(entry.reading, name) for entry in entries] for name in read},
    )
    for entry, pk in zip(entries, ids, strict=True):
        entry.stored_as, entry.outcome = pk, "imported"


def _update(
    stored: dict[Entry, Tube], samples: dict[str, int], tubes: dict[str, PanelTube], layouts: dict[int, Layout]
) -> set[int]:
    """Gives the samples that lost a tube."""
    left, changed = set(), []
    for entry, tube in stored.items():
        before = (tube.sample_id, tube.sample_stated, tube.panel_tube_id, tube.layout_id)
        left |= {tube.sample_id} - {samples[entry.sample]}
        tube.sample_id, tube.sample_stated = samples[entry.sample], tube.sample_stated or entry.sample_stated
        if entry.tube:
            tube.panel_tube_id, tube.layout_id = tubes[entry.tube].pk, layouts[id(entry.layout)].pk
        if before != (tube.sample_id, tube.sample_stated, tube.panel_tube_id, tube.layout_id):
            changed.append(tube)
    Tube.objects.bulk_update(changed, ["sample", "sample_stated", "panel_tube", "layout"], batch_size=500)
    return left
