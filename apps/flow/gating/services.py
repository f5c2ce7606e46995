"""Changing a cohort's recipe: its steps, its spillover matrix and its gates. Each change stores a new recipe."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import msgspec
from django.db import transaction

from apps.cohorts.models import Cohort, Sample
from apps.core.errors import StaleEdit
from apps.core.waiting import heavy_work
from apps.flow import models, panels
from apps.flow.gating import adjustments
from apps.flow.gating.labelling import UnclearTube, labelled, unusable
from apps.flow.tube_files import TubeFile
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.flow import plots
from cytocore.flow.acquisition import Metadata
from cytocore.flow.gate_imports import (
    UNFIT_MATRIX,
    ImportedGates,
    can_compensate,
    fits,
    matrices_of,
    with_stated_matrix,
)
from cytocore.flow.gates import Boolean, Gate, channels_of, lineage, with_channels
from cytocore.flow.gating_ml_reader import read_gating_ml
from cytocore.flow.gating_ml_writer import write_gating_ml
from cytocore.flow.matrix_files import read_matrix, write_matrix
from cytocore.flow.preprocessing import Preprocessor, check_recipe
from cytocore.flow.presets import preset_recipe
from cytocore.flow.recipes import Compensate, Margins, Recipe, Step, Transform, parse, selects
from cytocore.panels.panel import PanelTube

_TRIED_EVENTS = 20_000


def recipe_of(cohort: Cohort) -> models.Recipe:
    panel, recipe = panels.setup_of(cohort)
    if panel is None:
        raise InputError("This cohort has no flow-cytometry files. Import them first.")
    if recipe is None:
        raise InputError("This cohort's tubes were imported with different recipes. Choose one on its page.")
    return recipe


def change_recipe(
    *, user: User, cohort: Cohort, version: str = "", preset: str = "", steps: object = None, gates: object = None
) -> models.Recipe:
    """Replace the steps, by a preset's or by JSON, or the gates. `version` is the checksum that the user saw."""

    def change(recipe: Recipe) -> Recipe:
        if preset and steps is not None:
            raise InputError("Give a preset or steps, not both.", field="preset")
        if preset:
            recipe = with_steps(cohort, recipe, preset_recipe(preset, _metadata(cohort)).steps)
        if steps is not None:
            recipe = with_steps(cohort, recipe, parse({"steps": steps}, Recipe, "recipe").steps)
        if gates is not None:
            panel = panel_of(cohort)
            drawn = [labelled(gate, panel) for gate in parse(gates, tuple[Gate, ...], "list of gates")]
            if names := unusable(drawn, panel):
                raise InputError(f"No tube has all the channels of gate “{names[0]}” and its parents.", field="gates")
            recipe = recipe.with_gates(drawn)
        return recipe

    return _store(user, cohort, version, change)


def upload_matrix(*, user: User, cohort: Cohort, content: bytes) -> models.Recipe:
    def change(recipe: Recipe) -> Recipe:
        changed = with_steps(cohort, recipe, recipe.with_matrix(read_matrix(content)).steps)
        if all(metadata.compensated for metadata in _metadata(cohort)):
            raise InputError("This cohort's files are compensated already, so no matrix would be applied.")
        return changed

    return _store(user, cohort, "", change)


def import_gates(*, user: User, cohort: Cohort, content: bytes, tube: str = "") -> tuple[models.Recipe, dict[str, str]]:
    """Add a Gating-ML document's gates, which replace those of the same names. `tube` says what detectors measure.

    Also gives the gates that were left out, with the reasons.
    """
    left_out: dict[str, str] = {}

    def change(recipe: Recipe) -> Recipe:
        document = read_gating_ml(content)
        unchanged = _exported_as(cohort, recipe, document)
        imported = _for_cohort(cohort, recipe, document, tube)
        left_out.update(imported.left_out)
        if not imported.gates:
            name, reason = next(iter(left_out.items()))
            raise InputError(f"No gate of the file can be used. {name}: {reason}", field="file")
        new = (gate for gate in imported.gates if gate.name not in unchanged)
        return recipe.with_gates(list({gate.name: gate for gate in (*recipe.gates, *new)}.values()))

    return _store(user, cohort, "", change), left_out


@heavy_work()
def export_gates(cohort: Cohort, tube: str = "") -> bytes:
    """The gates that apply to the named tube of the panel, or to any."""
    return _exported(cohort, recipe_of(cohort).definition, tube)


@heavy_work()
def export_matrix(recipe: models.Recipe, tube: models.Tube | None) -> bytes:
    """The uploaded matrix, or else that of the tube's file."""
    step = recipe.definition.step(Compensate)
    if step and step.matrix:
        return write_matrix(step.matrix)
    if tube is None:
        raise InputError("No matrix has been uploaded, and the cohort has no files.")
    matrix = TubeFile(tube).metadata.spillover
    if not matrix:
        raise InputError("No matrix has been uploaded, and the file holds none.")
    return write_matrix(matrix)


@transaction.atomic
def adjust_gate(*, user: User, cohort: Cohort, sample: Sample, gate: object) -> None:
    """Give one of the cohort's gates another shape in this sample's tubes."""
    recipe = _locked(user, cohort).definition
    panel = panel_of(cohort)
    shape = labelled(parse([gate], list[Gate], "gate")[0], panel)
    shared = lineage(recipe.gates, shape.name)[-1]
    if isinstance(shape, Boolean) or set(channels_of(shape)) != set(channels_of(labelled(shared, panel))):
        raise InputError(f"An adjusted gate lies on the same channels as “{shared.name}”.", field="gate")
    tubes = models.Tube.objects.filter(sample=sample, sample__cohorts=cohort).values_list("pk", flat=True)
    if not tubes:
        raise InputError("The cohort has no tube of this sample.", field="sample")
    adjustments.store(cohort, {tube: [shape] for tube in tubes})


def reset_gate(*, user: User, cohort: Cohort, sample: Sample, name: str) -> None:
    """Have the sample use the cohort's shape of the gate again."""
    require(user, Action.CURATE, cohort.project_id)
    models.AdjustedGate.objects.filter(cohort=cohort, tube__sample=sample, name=name).delete()


def examples(cohort: Cohort, tube: str = "") -> list[models.Tube]:
    """One file of the named tube of the panel, or of each."""
    tubes = models.Tube.objects.filter(sample__cohorts=cohort).select_related("panel_tube", "layout", "file")
    if tube:
        tubes = tubes.filter(panel_tube__name__iexact=tube)
    found = list(tubes.order_by("panel_tube_id", "exclusion", "pk").distinct("panel_tube_id"))
    if tube and not found:
        raise InputError(f"This cohort has no file of tube {tube}.", field="tube")
    return found


def panel_of(cohort: Cohort) -> list[PanelTube]:
    panel, _ = panels.setup_of(cohort)
    return list(panels.definitions_of([panel.pk])[panel.pk].values()) if panel else []


def with_steps(cohort: Cohort, recipe: Recipe, steps: tuple[Step, ...]) -> Recipe:
    """Tries the steps on a file of each tube, and moves drawn gates to their scale, the adjusted ones too."""
    if steps == recipe.steps:
        return recipe
    lists = (step.channels for step in steps if isinstance(step, Margins | Transform))
    unknown = {name for channels in lists if not isinstance(channels, str) for name in channels}
    moved: dict[str, Gate] = {}
    for file in map(TubeFile, examples(cohort)):
        try:
            check_recipe(file.metadata, Recipe(steps))
            one_in = len(file.first_part.values) // _TRIED_EVENTS + 1
            new = next(file.under(Recipe(steps))).subsample(one_in)
            if file.features and not new.events(file.features).size:
                raise InputError("These steps would leave no event.")
        except InputError as error:
            raise InputError(f"{file.tube}: {error}") from None
        named = list(zip(file.metadata.detectors, file.labels, strict=True))
        unknown -= {name for name in unknown if any(selects((name,), *channel) for channel in named)}
        unknown -= set(file.panel_tube.former_labels)
        old = next(file.under(recipe))
        moved = {gate.name: gate for gate in _moved(recipe.gates, file, old, new)} | moved
        rows = models.AdjustedGate.objects.filter(cohort=cohort, tube__panel_tube=file.tube.panel_tube_id)
        for tube, gates in adjustments.adjusted_gates(cohort, set(rows.values_list("tube", flat=True))).items():
            adjustments.store(cohort, {tube: list(_moved(gates, file, old, new))})
    if unknown:
        raise InputError(f"A step names the channel {min(unknown)}, which the panel lacks.", field="steps")
    return Recipe(steps, tuple(moved.get(gate.name, gate) for gate in recipe.gates), recipe.within)


def _moved(gates: Sequence[Gate], file: TubeFile, old: Preprocessor, new: Preprocessor) -> Iterator[Gate]:
    """Those of the gates whose channels the file has, on the new scale."""
    for gate in gates:
        own = with_channels(gate, file.panel_tube.former_labels)
        if not isinstance(gate, Boolean) and all(old.column(name) is not None for name in channels_of(own)):
            yield msgspec.structs.replace(plots.rescaled(own, old, new), axes=gate.axes)


def _locked(user: User, cohort: Cohort) -> models.Recipe:
    require(user, Action.CURATE, cohort.project_id)
    Cohort.objects.select_for_update(no_key=True).get(pk=cohort.pk)
    return recipe_of(cohort)


@heavy_work()
@transaction.atomic
def _store(user: User, cohort: Cohort, version: str, change: Callable[[Recipe], Recipe]) -> models.Recipe:
    before = _locked(user, cohort)
    changed = change(before.definition)
    if changed == before.definition:  # also the second half of a double click
        return before
    if version and version != before.checksum:
        raise StaleEdit
    adjustments.follow_gates(cohort, before.definition.gates, changed.gates)
    name = f"Edited for {cohort}"[:200]
    after = panels.set_recipe(user=user, cohort=cohort, recipe=changed, name=name)
    # Results keep their own copy, so the drafts that gating leaves behind serve nobody.
    drafts = models.Recipe.objects.filter(pk=before.pk, name__startswith=name, setups=None)
    if not models.Tube.objects.filter(recipe=before).exists():
        deleted, _ = drafts.delete()
        if deleted and after.name.startswith(name):  # it takes the draft's name, and not the next number
            after.name = before.name
            after.save(update_fields=["name"])
    return after


def _metadata(cohort: Cohort, tube: str = "") -> list[Metadata]:
    return [TubeFile(each).metadata for each in examples(cohort, tube)]


def _exported(cohort: Cohort, recipe: Recipe, tube: str = "") -> bytes:
    return write_gating_ml(next(TubeFile(each).under(recipe)) for each in examples(cohort, tube))


def _exported_as(cohort: Cohort, recipe: Recipe, document: ImportedGates) -> set[str]:
    """The names of the gates that the document holds just as we export them. They stay as they were drawn."""
    if not document.labels.keys() & {gate.name for gate in recipe.gates}:
        return set()
    ours = read_gating_ml(_exported(cohort, recipe))
    same = set(ours.gates) & set(document.gates)
    return {gate.name for gate in same if ours.labels.get(gate.name) == document.labels.get(gate.name)}


def _for_cohort(cohort: Cohort, recipe: Recipe, document: ImportedGates, tube: str) -> ImportedGates:
    panel = panel_of(cohort)
    drawn_on = [each for each in panel if each.name.casefold() == tube.casefold()]
    if tube and not drawn_on:
        raise InputError(f"The panel has no tube {tube}.", field="tube")
    files = _metadata(cohort, tube)
    questions = []  # `converted` leaves out a gate that is refused, but this doubt must reach the user

    def convert(gate: Gate) -> Gate:
        gate = with_stated_matrix(gate, recipe, files_can_compensate=any(map(can_compensate, files)))
        if not all(any(fits(matrix, file) for file in files) for matrix in matrices_of(gate)):
            raise InputError(UNFIT_MATRIX)
        try:
            return labelled(gate, panel, drawn_on, document.labels.get(gate.name))
        except UnclearTube as question:
            questions.append(question)
            raise

    imported = document.converted(convert)
    if questions:
        raise questions[0]
    apart = unusable(imported.gates, panel)
    left_out = imported.left_out | dict.fromkeys(apart, "No tube has all of its channels and its parents'.")
    return replace(imported, gates=[gate for gate in imported.gates if gate.name not in apart], left_out=left_out)
