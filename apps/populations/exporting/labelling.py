"""The populations that an export gives each cell: a saved set's, the last that were found, or new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from apps.analyses.datasets import Member
from apps.analyses.populations import default_populations, events_with
from apps.flow.cache import CachedTube, Replicate
from apps.flow.snapshots import FlowEvents
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job, Status
from apps.populations.datasets import PopulationEvents, clustered_channels, events_as, events_of, frozen_sets
from apps.populations.explorer import TubeView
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

NO_POPULATION = -1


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
        sets = {each.name: each for each in frozen_sets(export.snapshot.frozen)}
        if set_name in sets:
            saved = sets[set_name]
            job = jobs.filter(pk=saved.job).first() if saved.job else None
            title = f"{saved.name}, version {saved.version}"
            reading = saved.reading
            found = saved.tubes
        elif job := jobs.filter(snapshot__cohort=export.snapshot.cohort_id, pk__lt=export.pk).order_by("pk").last():
            title = f"as job {job.pk} found them"
            reading = events_of(job).definition()
            found = [tube.definition for tube in kind_of(job).result(job).tubes]
        else:
            title = "found with the default settings"
            reading = flow.definition()
            found = [tube for tube, _ in default_populations(flow, flow.members, tubes=tubes)]
        return cls(title, events_as(flow, reading), {each.tube: each for each in found if each.tube in tubes}, job)

    def read_maps(self) -> None:
        for name, tube in self.tubes.items():
            self.maps[name] = self._explorers_map(tube) or self._new_map(tube)

    def _explorers_map(self, tube: TubePopulations) -> MapReader | None:
        """None once its job is deleted, or all its patients have withdrawn."""
        if self.job is None:
            return None
        try:
            view = TubeView.of(self.job, kind_of(self.job).result(self.job), tube.tube)
            return MapReader(view.map.cells, tube.clustering, view.labels)
        except InputError:
            return None

    def _new_map(self, tube: TubePopulations) -> MapReader:
        cohort = events_with(self.events, self.events.members, tube.tube, tube.clustering.markers)
        labels = [channel.label for channel in cohort.panel[tube.tube]]
        cells = map_cells(draw_cells(cohort, tube.tube, seed=0), tube, labels, seed=0)
        return MapReader(cells, tube.clustering, labels)

    def label(
        self, member: Member, name: str, file: Replicate, acquisition: Acquisition
    ) -> tuple[IntArray, FloatArray]:
        """For each row of the file: its population's number or `NO_POPULATION`, and its place on the map or NaN."""
        populations = np.full(len(acquisition.values), NO_POPULATION, dtype=np.int16)
        places = np.full((len(populations), 2), np.nan, dtype=np.float32)
        tube = self.tubes.get(name)
        if tube is None or self.events.missing(member, clustered_channels(tube)):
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
        if isinstance(self.events, PopulationEvents):
            events, selections = self.events.whole(), self.events.selections
        else:
            events, selections = self.events, ()
        tube, labels = cached_tube(events, member, name)
        own = next(each for each in tube.replicates if (each.sha256, each.data_set) == (file.sha256, file.data_set))
        preprocessor = Preprocessor(acquisition, tube.recipe, own.labels, own.corrections)
        within = tube.recipe.within
        gates = with_adjustments(lineage(tube.recipe.gates, within), own.adjusted) if within else []
        values, in_gates = preprocessor.gated(own.columns, gates)
        inside = in_gates[within] if within else np.ones(values.shape[1], dtype=bool)
        for selection in selections:
            inside &= populations_of(selection.tube, values, labels) == selection.place
        return np.flatnonzero(preprocessor.kept_rows(own.columns))[inside], values.compress(inside, axis=1), labels


def cached_tube(events: FlowEvents, member: Member, name: str) -> tuple[CachedTube, list[str]]:
    """A tube that the member has, and the labels of its channels."""
    cohort = events.load([member], [name])
    tube = cohort.samples[0][name]
    assert isinstance(tube, CachedTube)
    return tube, [channel.label for channel in cohort.panel[name]]
