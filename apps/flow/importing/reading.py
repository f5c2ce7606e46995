"""Reads each file of an import once, and keeps the little that the rest of the import needs."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from apps.files.models import storage_key
from apps.files.storage import local_path
from apps.flow.cache import read_original
from apps.flow.importing.options import FlowOptions
from apps.flow.importing.recipe_choice import RecipeChoice, choose_recipe
from apps.flow.importing.sheets import find_workspace
from apps.flow.models import Flag
from apps.flow.quality import examine
from apps.imports.models import Import
from cytocore.errors import InputError
from cytocore.flow.acquisition import written_channels
from cytocore.flow.fcs_text import is_fcs
from cytocore.flow.flowjo import FileMatrix, Workspace
from cytocore.flow.plausibility import value_scale
from cytocore.flow.preprocessing import check_recipe
from cytocore.flow.presets import describe_instrument
from cytocore.flow.recipes import Recipe
from cytocore.panels.names import WrittenChannel
from cytocore.progress import Progress, counted
from cytocore.threads import one_blas_thread, thread_map


class Reading(msgspec.Struct, array_like=True):
    file: int  # the ImportFile's id
    format: str  # "fcs", "table", or empty if it is neither
    problem: str = ""
    channels: tuple[WrittenChannel, ...] = ()
    events: int = 0
    data_set: int = 1
    data_sets: int = 1
    instrument: str = ""
    value_scale: str = ""
    compensation: str = ""
    unused: tuple[str, ...] = ()
    flags: list[Flag] = []
    sketch: bytes = b""
    # Where a workspace describes the file: how its matrix compares with the file's, and the events in its gates.
    matrix: FileMatrix = "none"
    counts: dict[str, int] = {}


class Part(msgspec.Struct):
    choice: RecipeChoice
    readings: list[Reading]


class _File(NamedTuple):
    pk: int  # the ImportFile's
    name: str
    project_id: int
    sha256: str


def read_part(draft: Import, file_ids: Sequence[int] | None, progress: Progress) -> Part:
    """Of these files, or of all."""
    rows = draft.files.filter(is_sheet=False).order_by("name").values_list("pk", "name", "stored__sha256")
    files = {pk: _File(pk, name, draft.project_id, sha256) for pk, name, sha256 in rows}
    found = find_workspace(draft)
    workspace = found.workspace if found else None
    choice = choose_recipe(draft, [file.sha256 for file in files.values()], workspace)
    chosen = list(files.values()) if file_ids is None else [files[pk] for pk in file_ids]
    read = partial(_read, choice.recipe, draft.options_as(FlowOptions).data_set, workspace)
    with one_blas_thread():
        return Part(choice, list(counted(thread_map(read, chosen), len(chosen), progress)))


def _read(recipe: Recipe, data_set: int, workspace: Workspace | None, file: _File) -> Reading:
    try:
        with local_path(storage_key(file.project_id, file.sha256)).open("rb") as source:
            reading = Reading(file.pk, "fcs" if is_fcs(source.read(64)) else "", data_set=data_set)
    except FileNotFoundError:
        return Reading(file.pk, "fcs", "Its upload was interrupted. Upload it again.")
    try:
        acquisition = read_original(file.project_id, file.sha256, data_set)
        metadata = acquisition.metadata
        reading.format, reading.channels = metadata.format, written_channels(metadata)
        reading.events, reading.data_sets = len(acquisition.values), metadata.datasets
        reading.instrument, reading.unused = describe_instrument(metadata), metadata.unused
        reading.compensation = check_recipe(metadata, recipe)
        reading.flags, reading.sketch = examine(acquisition, recipe)
        reading.value_scale = value_scale(acquisition)
        if workspace and (sample := workspace.sample_of(file.name, reading.events)):
            reading.matrix, reading.counts = sample.compare_matrix(metadata), sample.count(acquisition, recipe)
    except InputError as error:
        reading.problem = str(error)
    return reading
