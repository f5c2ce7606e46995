"""The recipe of an import, and the checks that the files' values suit it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from apps.flow import models
from apps.flow.cache import original_path, read_original
from apps.flow.importing.options import FlowOptions
from apps.flow.importing.sheets import find_matrix, may_be_sheet
from apps.flow.panels import setup_of
from apps.imports.models import Import
from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition, written_channels
from cytocore.flow.fcs import read_fcs_parts
from cytocore.flow.flowjo import Workspace
from cytocore.flow.plausibility import FINISHED_SCALES
from cytocore.flow.presets import default_preset, is_preset, preset_reason, preset_recipe
from cytocore.flow.recipes import Antilog, Compensate, Recipe, Transform

FILES_THAT_CHOOSE = 16
WHOLE_FILES_THAT_CHOOSE = 3  # tables and gzipped files, whose first events cannot be read alone
VALUES_THAT_CHOOSE = 200_000
SCALES_IN_WORDS = {
    "linear": "linear values",
    "channel numbers": "channel numbers of a display, such as 0 to 1023",
    "transformed": "values that are transformed already",
}


class RecipeChoice(msgspec.Struct):
    recipe: Recipe
    name: str
    reason: str


class _Values(NamedTuple):
    """What some files' values are like."""

    scale: str
    format: str

    @property
    def are_finished(self) -> bool:
        """A table's channel numbers may still await the recipe."""
        return self.scale == "transformed" or (self.scale in FINISHED_SCALES and self.format == "fcs")


def choose_recipe(draft: Import, hashes: Sequence[str], workspace: Workspace | None) -> RecipeChoice:
    """Every part of an import comes to the same one. The cohort's gates join it when it is stored."""
    options, cohort = draft.options_as(FlowOptions), draft.existing_cohort()
    preset = options.preset
    own = setup_of(cohort)[1] if cohort else None
    if options.recipe:
        asked = models.Recipe.objects.filter(project=draft.project_id, pk=options.recipe).first()
        if preset or not asked:
            raise InputError("Choose either a preset or one of the project's recipes.")
        choice = RecipeChoice(asked.definition, asked.name, "You chose this recipe")
    # A preset is fitted to the files' range. Named again for more files, it must not change the cohort's scale.
    elif own and (not preset or is_preset(own.definition, preset)):
        choice = RecipeChoice(own.definition, own.name, "The cohort has this recipe already")
    else:
        choice = _preset_for(_some_files(draft, hashes), preset, workspace)
    if matrix := next(filter(None, map(find_matrix, draft.sheet_files())), None):
        name = f"{choice.name.removesuffix(' with a matrix')} with a matrix"
        return RecipeChoice(choice.recipe.with_matrix(matrix), name, choice.reason)
    return choice


def check_scales(draft: Import, recipe: Recipe, files: Iterable[tuple[str, str, str]]) -> None:
    """Refuse values that no one recipe makes comparable. Each file is given by its name, format and value scale."""
    if recipe.step(Antilog) or draft.options_as(FlowOptions).mixed_scales:  # dream6 recognises each form of its files
        return
    sets: dict[_Values, list[str]] = defaultdict(list)
    for name, file_format, scale in files:
        sets[_Values(scale, file_format)].append(name)
    finished = [values for values in sets if values.are_finished]
    if cohort := draft.existing_cohort():
        stored = models.Tube.objects.filter(sample__cohorts=cohort, exclusion="").order_by()
        for key in stored.values_list("value_scale", "format").distinct():
            sets[_Values(*key)].append("the cohort's earlier files")
    for one in sets:
        for other in (other for other in sets if _conflict(one, other)):
            lines = [f"{SCALES_IN_WORDS[each.scale].capitalize()}: {_few(sets[each])}." for each in (one, other)]
            advice = (
                "Nothing was imported. Export all files in one way, or import each set into a cohort of its own. If "
                "they are alike, and some merely unstained, choose to import even if they seem to lie on two scales."
            )
            raise InputError("\n".join(["The files' values lie on two scales.", *lines, advice]))
    if finished and recipe.step(Transform) and not draft.options_as(FlowOptions).chooses_recipe:
        raise InputError(
            f"The cohort's recipe transforms its files, and these hold {SCALES_IN_WORDS[finished[0].scale]}: "
            f"{_few(sets[finished[0]])}. Nothing was imported. Import their originals, or start another cohort."
        )


def _conflict(one: _Values, other: _Values) -> bool:
    scales = {one.scale, other.scale}
    # An FCS file that is linear once its amplification is undone may store the very numbers that a table holds.
    return len(scales - {""}) == 2 and (one.format == other.format or "transformed" in scales)


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _preset_for(files: list[Acquisition], asked: str | None, workspace: Workspace | None) -> RecipeChoice:
    name = asked or default_preset(files)
    recipe = preset_recipe(name, [file.metadata for file in files])
    reason = "You chose this preset" if asked else preset_reason(name, files)
    if workspace and recipe.step(Compensate) and (matrix := workspace.matrix_for([file.metadata for file in files])):
        return RecipeChoice(recipe.with_matrix(matrix), f"{name} with a matrix", f"{reason}; the matrix is FlowJo's")
    return RecipeChoice(recipe, name, reason)


def _some_files(draft: Import, hashes: Sequence[str]) -> list[Acquisition]:
    """The first events of files from all over the import. FCS files decide, if there are any."""
    spread, data_set = hashes[:: len(hashes) // FILES_THAT_CHOOSE + 1], draft.options_as(FlowOptions).data_set
    starts, wholes = [], []
    for sha256 in spread:
        with suppress(InputError):
            parts = read_fcs_parts(original_path(draft.project_id, sha256), data_set - 1, VALUES_THAT_CHOOSE)
            starts.append(next(parts))
    if starts:
        return starts
    for sha256 in spread:
        with suppress(InputError):
            file = read_original(draft.project_id, sha256, data_set)
            if file.metadata.format == "fcs" or not may_be_sheet(written_channels(file.metadata)):
                wholes.append(file)
        if len(wholes) == WHOLE_FILES_THAT_CHOOSE:
            break
    return wholes
