"""The panel that an import's files go into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from apps.flow.importing.options import FlowOptions
from apps.flow.models import Panel
from apps.flow.panels import definitions_of, free_name, setup_of
from apps.imports.destination import Destination
from cytocore.errors import InputError
from cytocore.panels.assignment import Acquired, assign_tubes, tube_name
from cytocore.panels.dream6 import DETECTORS, DREAM6, is_dream6
from cytocore.panels.panel import PanelTube, has_same_dyes, likeness, locate, markers_of

BUILT_IN = "DREAM6"
PANELS_TRIED = 20


@dataclass
class Choice:
    panel: Panel
    tubes: list[PanelTube]  # all that the panel is to have
    names: list[str | None]  # of each file's tube


def choose_panel(destination: Destination, files: Sequence[Acquired], recipe_name: str) -> Choice:
    """The one asked for, the cohort's, the built-in one, one that the manager has resolved before, or a new one."""
    panels = Panel.objects.filter(project=destination.project)
    panel = setup_of(destination.cohort)[0]
    if asked := destination.draft.options_as(FlowOptions).panel:
        panel = panels.filter(pk=asked).first()
        if not panel:
            raise InputError("The chosen panel has been deleted. Choose another.")
    if not panel and _is_built_in(files, recipe_name):
        panel = panels.filter(name__iexact=BUILT_IN).first()
        if not panel:
            return _assign(panels.create(project=destination.project, name=BUILT_IN), DREAM6, files)
    if panel:
        return _assign(panel, list(definitions_of([panel.pk])[panel.pk].values()), files)
    if fitting := next(_fitting(destination, files), None):
        return fitting
    new = panels.create(project=destination.project, name=free_name(panels, destination.cohort.name))
    return _assign(new, [], files)


def _assign(panel: Panel, known: Sequence[PanelTube], files: Sequence[Acquired]) -> Choice:
    names, used = assign_tubes(files, known)
    return Choice(panel, list({tube.name: tube for tube in [*known, *used]}.values()), names)


def _is_built_in(files: Sequence[Acquired], recipe_name: str) -> bool:
    """By the files' markers. The challenge's own tables name none, so there the preset and the sheet tell."""
    kinds = {(id(file.layout), bool(file.stated)): file for file in files}
    fits = {
        key: is_dream6(file.layout)
        or (recipe_name == "dream6" and file.stated and [each.detector for each in file.layout] == DETECTORS)
        for key, file in kinds.items()
    }
    fitting = [file for file in files if fits[id(file.layout), bool(file.stated)]]
    return len(fitting) > len(files) / 2


def _fitting(destination: Destination, files: Sequence[Acquired]) -> Iterator[Choice]:
    """Detectors without markers may measure anything, so only named files share a panel with another cohort."""
    kinds = {(file.stated, id(file.layout)): file for file in files}.values()
    if not all(markers_of(file.layout) for file in kinds):
        return
    panels = Panel.objects.filter(project=destination.project).order_by("-pk")[:PANELS_TRIED]
    definitions = definitions_of(panel.pk for panel in panels)
    for panel in panels:
        known = list(definitions[panel.pk].values())
        if all(any(_fits(file, tube) for tube in known) for file in kinds):
            yield _assign(panel, known, files)


def _fits(file: Acquired, tube: PanelTube) -> bool:
    has_name = not file.stated or tube_name(file.stated) == tube.name
    places = locate(tube.features, file.layout)
    if not (has_name and len(places) == len(tube.features) and likeness(tube, file.layout) == 1):
        return False
    return has_same_dyes(tube, file.layout)
