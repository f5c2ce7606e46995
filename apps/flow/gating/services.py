"""Changing a cohort's recipe: its steps, its spillover matrix and its gates. Each change stores a new recipe."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db import transaction

from apps.cohorts.models import Cohort
from apps.core.errors import StaleEdit
from apps.flow import models, panels
from apps.flow.services import read_tube
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.flow import plots
from cytocore.flow.detectors import Detector, find_column
from cytocore.flow.gates import Gate, applicable, channels_of, with_channels
from cytocore.flow.gating_ml_reader import read_gating_ml
from cytocore.flow.gating_ml_writer import write_gating_ml
from cytocore.flow.matrix_files import read_matrix, write_matrix
from cytocore.flow.preprocessing import Preprocessor, check_recipe
from cytocore.flow.presets import preset_recipe
from cytocore.flow.recipes import Compensate, Margins, Recipe, Step, Transform, parse, selects
from cytocore.panels.panel import PanelTube


def recipe_of(cohort: Cohort) -> models.Recipe:
    panel, recipe = panels.setup_of(cohort)
    if panel is None:
        raise InputError("This cohort has no flow-cytometry files. Import them first.")
    if recipe is None:
        raise InputError("This cohort's tubes were imported with different recipes. Choose one on its page.")
    return recipe


def change_recipe(
    *, user: User, cohort: Cohort, version: str = "", preset: str = "", steps: Any = None, gates: Any = None
) -> models.Recipe:
    """Replace the steps, by a preset's or by JSON, or the gates. `version` is the checksum that the user saw."""

    def change(recipe: Recipe) -> Recipe:
        if preset and steps is not None:
            raise InputError("Give a preset or steps, not both.", field="preset")
        if preset:
            files = (read_tube(tube)[0].metadata for tube in _examples(cohort))
            recipe = _with_steps(cohort, recipe, preset_recipe(preset, files).steps)
        if steps is not None:
            recipe = _with_steps(cohort, recipe, parse({"steps": steps}, Recipe, "recipe").steps)
        if gates is not None:
            tubes = _panel_tubes(cohort)
            recipe = _with_gates(recipe, _labelled(parse(gates, tuple[Gate, ...], "list of gates"), tubes), tubes)
        return recipe

    return _store(user, cohort, version, change)


def upload_matrix(*, user: User, cohort: Cohort, content: bytes) -> models.Recipe:
    def change(recipe: Recipe) -> Recipe:
        changed = _with_steps(cohort, recipe, recipe.with_matrix(read_matrix(content)).steps)
        if all(read_tube(tube)[0].metadata.compensated for tube in _examples(cohort)):
            raise InputError("This cohort's files are compensated already, so no matrix would be applied.")
        return changed

    return _store(user, cohort, "", change)


def import_gates(*, user: User, cohort: Cohort, content: bytes, tube: str = "") -> models.Recipe:
    """Add a Gating-ML document's gates, which replace those of the same names. `tube` says what detectors measure."""

    def change(recipe: Recipe) -> Recipe:
        tubes = _panel_tubes(cohort)
        meant = [each for each in tubes if not tube or each.name.casefold() == tube.casefold()]
        if not meant:
            raise InputError(f"The panel has no tube {tube}.", field="tube")
        gates = {gate.name: gate for gate in (*recipe.gates, *_labelled(read_gating_ml(content), meant))}
        return _with_gates(recipe, list(gates.values()), tubes)

    return _store(user, cohort, "", change)


def export_gates(recipe: models.Recipe, tube: models.Tube) -> bytes:
    acquisition, _, labels = read_tube(tube)
    return write_gating_ml(Preprocessor(acquisition, recipe.definition, labels))


def export_matrix(recipe: models.Recipe, tube: models.Tube) -> bytes:
    """The uploaded matrix, or else that of the tube's file."""
    step = recipe.definition.step(Compensate)
    if not (matrix := (step and step.matrix) or read_tube(tube)[0].metadata.spillover):
        raise InputError("No matrix has been uploaded, and the file holds none.")
    return write_matrix(matrix)


def example_of(cohort: Cohort, tube: str = "") -> models.Tube:
    """A file of the named tube of the panel, or of the first."""
    found = (each for each in _examples(cohort) if not tube or each.panel_tube.name.casefold() == tube.casefold())
    if not (example := next(found, None)):
        raise InputError(f"This cohort has no file of tube {tube}.", field="tube")
    return example


def plot_tube(tube: models.Tube, recipe: models.Recipe, x: str = "", y: str = "", gate: str = "") -> dict[str, Any]:
    acquisition, features, labels = read_tube(tube)
    file = Preprocessor(acquisition, recipe.definition, labels)
    detectors = acquisition.metadata.detectors
    clocks = [column for column, detector in enumerate(detectors) if detector.kind == "time"]
    measured = [column for column, detector in enumerate(detectors) if detector.is_measurement]
    columns = list(dict.fromkeys([*features, *measured, *clocks]))
    side = next((column for column in columns if detectors[column].kind == "side_scatter"), columns[:2][-1])
    # CD45 against side scatter is where a haematologist starts.
    first = [column for column in columns if labels[column].partition("-")[0] == "CD45"]
    first += [column for column in columns if detectors[column].kind == "forward_scatter"]
    first += [column for column in columns if column != side]
    across = file.required_column(x) if x else next(iter(first), side)
    up = file.required_column(y) if y else side
    return plots.plot(file, list(dict.fromkeys([*columns, across, up])), across, up, gate)


@transaction.atomic
def _store(user: User, cohort: Cohort, version: str, change: Callable[[Recipe], Recipe]) -> models.Recipe:
    require(user, Action.CURATE, cohort.project_id)
    Cohort.objects.select_for_update(no_key=True).get(pk=cohort.pk)
    before = recipe_of(cohort)
    if version and version != before.checksum:
        raise StaleEdit
    name = f"Edited for {cohort}"[:200]
    after = panels.set_recipe(user=user, cohort=cohort, recipe=change(before.definition), name=name)
    # Results keep their own copy, so the drafts that gating leaves behind serve nobody.
    drafts = models.Recipe.objects.filter(pk=before.pk, name__startswith=name, setups=None)
    if not models.Tube.objects.filter(recipe=before).exists() and drafts.delete()[0] and after.name.startswith(name):
        after.name = before.name
        after.save(update_fields=["name"])
    return after


def _examples(cohort: Cohort) -> list[models.Tube]:
    """One file of each tube of the panel."""
    tubes = models.Tube.objects.filter(sample__cohorts=cohort).select_related("panel_tube", "layout", "file")
    return list(tubes.order_by("panel_tube_id", "exclusion", "pk").distinct("panel_tube_id"))


def _panel_tubes(cohort: Cohort) -> list[PanelTube]:
    panel, _ = panels.setup_of(cohort)
    return list(panels.definitions_of([panel.pk])[panel.pk].values()) if panel else []


def _with_steps(cohort: Cohort, recipe: Recipe, steps: tuple[Step, ...]) -> Recipe:
    """Tries the steps on a file of each tube, and moves drawn gates to their scale."""
    moved: dict[str, Gate] = {}
    lists = (step.channels for step in steps if isinstance(step, Margins | Transform))
    unknown = {name for channels in lists if not isinstance(channels, str) for name in channels}
    for tube in _examples(cohort):
        acquisition, features, labels = read_tube(tube)
        try:
            check_recipe(acquisition.metadata, Recipe(steps))
            new = Preprocessor(acquisition, Recipe(steps), labels)
            if features and not new.events(features).size:
                raise InputError("These steps would leave no event.")
        except InputError as error:
            raise InputError(f"{tube}: {error}") from None
        named = list(zip(acquisition.metadata.detectors, labels, strict=True))
        unknown = {name for name in unknown if not any(selects((name,), *channel) for channel in named)}
        if recipe.gates:
            old = Preprocessor(acquisition, recipe, labels)
            moved = {gate.name: plots.rescaled(gate, old, new) for gate in old.applicable_gates()} | moved
    if unknown:
        raise InputError(f"A step names the channel {min(unknown)}, which the panel lacks.", field="steps")
    return Recipe(steps, tuple(moved.get(gate.name, gate) for gate in recipe.gates), recipe.within)


def _with_gates(recipe: Recipe, gates: Sequence[Gate], tubes: Sequence[PanelTube]) -> Recipe:
    labels = ({channel.label for channel in tube.channels} for tube in tubes)
    usable = {gate.name for own in labels for gate in applicable(gates, own.__contains__)}
    if unusable := [gate.name for gate in gates if gate.name not in usable]:
        raise InputError(f"No tube has all the channels of gate “{unusable[0]}” and its parents.", field="gates")
    return recipe.with_gates(gates)


def _labelled(gates: Sequence[Gate], tubes: Sequence[PanelTube]) -> list[Gate]:
    """Gates name channels by the panel's labels, since one detector measures another marker in each tube."""
    names = {name for gate in gates for name in channels_of(gate)}
    labels = {name: _label(name, tubes) for name in sorted(names)}
    return [with_channels(gate, labels) for gate in gates]


def _label(name: str, tubes: Sequence[PanelTube]) -> str:
    if any(channel.label == name for tube in tubes for channel in tube.channels):
        return name
    found = {}
    for tube in [tube for tube in tubes if not tube.set_aside] or tubes:
        namings = [[getattr(channel, part) for channel in tube.channels] for part in ("label", "detector", "marker")]
        if (column := find_column(Detector(name).plain_name, namings)) is not None:
            found[tube.channels[column].label] = tube.name
    if len(found) > 1:
        meanings = " and ".join(f"{label} in {tube}" for label, tube in list(found.items())[:2])
        raise InputError(f"{name} is {meanings}. Say which tube the gates were drawn on.", field="tube")
    if not found:
        raise InputError(f"A gate uses the channel {name}, which the panel lacks.", field="gates")
    return next(iter(found))
