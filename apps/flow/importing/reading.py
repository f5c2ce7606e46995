"""Reads each file of an import once, and keeps the little that the rest of the import needs."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from apps.files.models import storage_key
from apps.files.storage import local_path
from apps.flow import models
from apps.flow.importing.sheets import find_matrix, may_be_sheet
from apps.flow.panels import setup_of
from apps.flow.quality import Flags, examine, written_channels
from apps.imports.models import Import
from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition
from cytocore.flow.fcs_text import is_fcs
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import check_recipe
from cytocore.flow.presets import default_preset, describe_instrument, preset_recipe
from cytocore.flow.recipes import Recipe
from cytocore.panels.names import WrittenChannel
from cytocore.progress import Progress, counted
from cytocore.threads import thread_map

FILES_THAT_CHOOSE_THE_RECIPE = 16


class Reading(msgspec.Struct, array_like=True):
    file: int  # the ImportFile's id
    format: str  # "fcs", "table", or empty if it is neither
    problem: str = ""
    channels: tuple[WrittenChannel, ...] = ()
    events: int = 0
    data_set: int = 1
    data_sets: int = 1
    instrument: str = ""
    compensation: str = ""
    flags: Flags = []
    sketch: bytes = b""


class Part(msgspec.Struct):
    recipe: Recipe
    recipe_name: str
    called_for: str  # the preset that suits the files, whichever recipe was chosen
    readings: list[Reading]


def read_part(draft: Import, file_ids: Sequence[int] | None, progress: Progress) -> Any:
    """A `Part` as JSON, of these files or of all. Every part of an import comes to the same recipe."""
    files = draft.files.filter(is_sheet=False).order_by("name").values_list("pk", "stored__sha256")
    keys = {pk: storage_key(draft.project_id, sha256) for pk, sha256 in files}
    data_set = draft.options["data_set"]
    spread = list(keys.values())[:: len(keys) // FILES_THAT_CHOOSE_THE_RECIPE + 1]
    described = [metadata for key in spread if (metadata := _describe(key, data_set))]
    recipe, name = _choose_recipe(draft, described)
    chosen = [(pk, keys[pk]) for pk in (keys if file_ids is None else file_ids)]
    readings = counted(thread_map(partial(_read, recipe, data_set), chosen), len(chosen), progress)
    return msgspec.to_builtins(Part(recipe, name, "", list(readings)))


def _choose_recipe(draft: Import, files: list[Acquisition]) -> tuple[Recipe, str]:
    preset, cohort = draft.options["preset"], draft.existing_cohort()
    own = setup_of(cohort)[1] if cohort else None
    if draft.options["recipe"]:
        own = models.Recipe.objects.filter(project=draft.project_id, pk=draft.options["recipe"]).first()
        if preset or not own:
            raise InputError("Choose either a preset or one of the project's recipes.")
    # A preset is fitted to the files' range. Named again for more files, it must not change the cohort's scale.
    if own and (not preset or own.name.split()[0] == preset):
        recipe, name = own.definition, own.name
    else:
        name = preset or default_preset(files)
        recipe = preset_recipe(name, [file.metadata for file in files])
    if matrix := next(filter(None, map(find_matrix, draft.sheet_files())), None):
        return recipe.with_matrix(matrix), f"{name.removesuffix(' with a matrix')} with a matrix"
    return recipe, name


def _describe(key: str, data_set: int) -> Acquisition | None:
    with suppress(InputError, FileNotFoundError):
        file = read_events(local_path(key), data_set - 1)
        if file.metadata.format == "fcs" or not may_be_sheet(written_channels(file.metadata)):
            return file
    return None


def _read(recipe: Recipe, data_set: int, file: tuple[int, str]) -> Reading:
    pk, key = file
    try:
        source = local_path(key).open("rb")
    except FileNotFoundError:
        return Reading(pk, "fcs", "Its upload was interrupted. Upload it again.")
    with source:
        reading = Reading(pk, "fcs" if is_fcs(source.read(64)) else "", data_set=data_set)
        try:
            acquisition = read_events(source, data_set - 1)
            metadata = acquisition.metadata
            reading.format, reading.channels = metadata.format, written_channels(metadata)
            reading.events, reading.data_sets = len(acquisition.values), metadata.datasets
            reading.instrument = describe_instrument(metadata)
            reading.compensation = check_recipe(metadata, recipe)
            reading.flags, reading.sketch = examine(acquisition, recipe)
        except InputError as error:
            reading.problem = str(error)
    return reading
