"""The populations that an export gives each cell: a saved set's, the last that were found, or new ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from apps.analyses.datasets import Member
from apps.analyses.populations import default_populations, events_with
from apps.flow.cache import CachedTube, Replicate
from apps.flow.snapshots import FlowEvents
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job, Status
from apps.populations.artifacts import read_map
from apps.populations.datasets import PopulationEvents, events_as, events_of, frozen_sets
from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition
from cytocore.flow.gates import lineage, with_adjustments
from cytocore.flow.preprocessing import Preprocessor
from cytocore.populations.assignment import clusters_of, grouped, points_of, populations_of
from cytocore.populations.cells import MapReader
from cytocore.populations.discovery import draw_cells
from cytocore.populations.maps import map_cells
from cytocore.populations.sets import TubePopulations

NONE = -1


@dataclass
class Labeller:
    title: str
    events: FlowEvents
    tubes: dict[str, TubePopulations]
    job: Job | None  # that has their map
    maps: dict[str, MapReader] = field(default_factory=dict)

    @classmethod
    def of(cls, export: Job, flow: FlowEvents, tubes: Sequence[str], set_name: str | None) -> "Labeller":
        jobs = Job.objects.filter(project=export.project_id, kind="find_populations", status=Status.SUCCEEDED)
        if saved := next((each for each in frozen_sets(export.snapshot.frozen) if each.name == set_name), None):
            title, reading, found = f"{saved.name}, version {saved.version}", saved.reading, saved.tubes
            job = jobs.filter(pk=saved.job).first() if saved.job else None
        elif job := jobs.filter(snapshot__cohort=export.snapshot.cohort_id, pk__lt=export.pk).order_by("pk").last():
            title, found = f"as job {job.pk} found them", [tube.definition for tube in kind_of(job).result(job).tubes]
            reading = events_of(job).definition()
        else:
            title, reading = "found with the default settings", flow.definition()
            found = [tube for tube, _ in default_populations(flow, flow.members, tubes=tubes)]
        return cls(title, events_as(flow, reading), {each.tube: each for each in found if each.tube in tubes}, job)

    def read_maps(self) -> None:
        """The explorer's own, while its job has them."""
        for name, tube in self.tubes.items():
            if self.job:
                with suppress(InputError):
                    shown = next(
                        each for each in kind_of(self.job).result(self.job).tubes if each.definition.tube == name
                    )
                    labels = [channel.label for channel in shown.channels]
                    self.maps[name] = MapReader(read_map(self.job, name).cells, tube.clustering, labels)
                    continue
            cohort = events_with(self.events, self.events.members, name, tube.clustering.markers)
            labels = [channel.label for channel in cohort.panel[name]]
            cells = map_cells(draw_cells(cohort, name, seed=0), tube, labels, seed=0)
            self.maps[name] = MapReader(cells, tube.clustering, labels)

    def label(
        self, member: Member, name: str, file: Replicate, acquisition: Acquisition
    ) -> tuple[IntArray, FloatArray]:
        """For each row of the file: its population's place or `NONE`, and its place on the map or NaN."""
        populations = np.full(len(acquisition.values), NONE, dtype=np.int16)
        places = np.full((len(populations), 2), np.nan, dtype=np.float32)
        tube = self.tubes.get(name)
        if tube is None or self.events.missing(member, [f"{name}:{marker}" for marker in tube.clustering.markers]):
            return populations, places
        rows, values, labels = self._events(member, name, file, acquisition)
        clusters = clusters_of(tube.clustering, values, labels)
        populations[rows] = grouped(tube, clusters)
        if name in self.maps:
            places[rows] = self.maps[name].places_of(points_of(tube.clustering, values, labels), clusters)
        return populations, places

    def _events(
        self, member: Member, name: str, file: Replicate, acquisition: Acquisition
    ) -> tuple[IntArray, FloatArray, list[str]]:
        """The rows, values and channels of the events that the populations divide, under their own recipe."""
        selections = self.events.selections if isinstance(self.events, PopulationEvents) else ()
        events = self.events.whole() if isinstance(self.events, PopulationEvents) else self.events
        tube, labels = cached_tube(events, member, name)
        own = next(each for each in tube.replicates if (each.sha256, each.data_set) == (file.sha256, file.data_set))
        preprocessor, within = Preprocessor(acquisition, tube.recipe, own.labels, own.corrections), tube.recipe.within
        gates = with_adjustments(lineage(tube.recipe.gates, within), own.adjusted) if within else []
        values, members = preprocessor.gated(own.columns, gates)
        inside = members[within] if within else np.ones(values.shape[1], dtype=bool)
        for selection in selections:
            inside &= populations_of(selection.tube, values, labels) == selection.place
        return np.flatnonzero(preprocessor.kept_rows(own.columns))[inside], values.compress(inside, axis=1), labels


def cached_tube(events: FlowEvents, member: Member, name: str) -> tuple[CachedTube, list[str]]:
    """A tube that the member has, and the labels of its channels."""
    cohort = events.load([member], [name])
    tube = cohort.samples[0][name]
    assert isinstance(tube, CachedTube)
    return tube, [channel.label for channel in cohort.panel[name]]
