"""A tube's file as the web process reads it: part by part."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from apps.flow.cache import original_path
from apps.flow.models import Tube
from cytocore.alignment.corrections import Correction
from cytocore.flow.acquisition import Acquisition, Metadata
from cytocore.flow.files import PART_VALUES, read_events, read_parts
from cytocore.flow.gates import Gate
from cytocore.flow.preprocessing import Preprocessor
from cytocore.flow.recipes import Recipe
from cytocore.panels.panel import Layout, as_resolved, locate


class TubeFile:
    def __init__(self, tube: Tube, corrections: Mapping[str, Correction] | None = None) -> None:
        self.corrections = corrections
        self.tube = tube
        self.panel_tube = tube.panel_tube.definition
        self.channels: Layout = as_resolved(self.panel_tube, tube.layout.definition)
        self.labels = [channel.label for channel in self.channels]

    @cached_property
    def features(self) -> list[int]:
        """The columns that analyses use, in the panel's order."""
        places = locate(self.panel_tube.channels, self.tube.layout.definition, trusted=True)
        return [column for place, column in sorted(places.items()) if self.panel_tube.channels[place].is_feature]

    @cached_property
    def first_part(self) -> Acquisition:
        return next(self._read())

    @property
    def metadata(self) -> Metadata:
        return self.first_part.metadata

    def parts(self) -> Iterator[Acquisition]:
        is_all_read = len(self.first_part.values) == self.tube.events
        return iter([self.first_part]) if is_all_read else self._read()

    def under(self, recipe: Recipe, adjusted: Sequence[Gate] = ()) -> Iterator[Preprocessor]:
        own = recipe.adjusted(adjusted).relabelled(self.panel_tube.former_labels)
        return (Preprocessor(part, own, self.labels, self.corrections) for part in self.parts())

    def _read(self) -> Iterator[Acquisition]:
        path = original_path(self.tube.project_id, self.tube.file.sha256)
        if self.tube.events * len(self.labels) <= PART_VALUES:
            return iter([read_events(path, self.tube.data_set - 1)])
        return read_parts(path, self.tube.data_set - 1, self.tube.events)
