"""Saved populations as data sets, as gates are: the events within each, and the statistics of all."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from django.db.models import QuerySet

from apps.analyses.analysis import params_of
from apps.analyses.content import SnapshotContent, SnapshotPart
from apps.analyses.datasets import DataSet, Member
from apps.analyses.params import AnalysisParams
from apps.analyses.populations import PopulationTable, events_with
from apps.cohorts.models import Cohort, Sample
from apps.flow.freezing import FlowPart
from apps.flow.snapshots import PART as FLOW
from apps.flow.snapshots import FlowEvents
from apps.jobs.models import Job
from apps.populations.models import current_sets
from cytocore.errors import InputError
from cytocore.panels.panel import PanelTube
from cytocore.populations.sets import TubePopulations
from cytocore.progress import Progress, portion, unreported

if TYPE_CHECKING:
    from cytocore.comparison.cells import CellSummary
    from cytocore.measurements import EventCohort, FeatureTable

PART = "populations"


class FrozenSet(msgspec.Struct):
    name: str
    version: int
    job: int | None
    reading: dict[str, object]  # the `definition` of the events among which it was found
    tubes: list[TubePopulations]


class Selection(msgspec.Struct, frozen=True):
    """One population of a set."""

    tube: TubePopulations
    place: int

    def __post_init__(self) -> None:
        if not 0 <= self.place < len(self.tube.populations):
            raise ValueError("the set has no such population")


class PopulationReading(msgspec.Struct, omit_defaults=True):
    """What populations add to the definition that a trained model carries."""

    within_populations: list[Selection] = []  # each among the events of the one before
    populations: list[TubePopulations] = []


class PopulationsPart(SnapshotPart):
    name = PART
    describes_samples = False

    def freeze(self, cohort: Cohort, samples: QuerySet[Sample]) -> tuple[object, dict[int, object]]:
        sets = [
            FrozenSet(each.name, each.version, each.job_id, each.reading, each.tubes) for each in current_sets(cohort)
        ]
        return msgspec.to_builtins(sets), {}

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        if FLOW not in frozen.parts:
            return []
        flow, *of_gates = FlowPart().open(frozen)
        sets = [
            SavedPopulations(events_as(flow, each.reading), each.tubes, table_name(each.name))
            for each in frozen_sets(frozen)
        ]
        uses = Counter(dataset.name.casefold() for dataset in of_gates)
        uses.update(f"within {name}".casefold() for saved in sets for tube in saved.tubes for name in tube.names)
        within = []
        for saved in sets:
            for tube in saved.tubes:
                for place, population in enumerate(tube.names):
                    name = f"within {population}"
                    if uses[name.casefold()] > 1:
                        name += f" in {tube.tube} of {saved.name}"
                    within.append(PopulationEvents.of(saved.events, [Selection(tube, place)], name))
        return [*within, *sets]


def frozen_sets(frozen: SnapshotContent) -> list[FrozenSet]:
    return frozen.part(PART, list[FrozenSet], [])


def clustered_channels(tube: TubePopulations) -> list[str]:
    """What a sample needs for these populations, each as `tube:marker`."""
    return [f"{tube.tube}:{marker}" for marker in tube.clustering.markers]


def events_of(job: Job) -> FlowEvents:
    events = job.snapshot.frozen.dataset(params_of(job, AnalysisParams).dataset, ["events"])
    assert isinstance(events, FlowEvents)
    return events


def events_as(flow: DataSet, reading: dict[str, object]) -> FlowEvents:
    """The events under a set's own recipe. Unlike a model, a set describes a cohort with its batches corrected."""
    events = flow.read_as(reading)
    assert isinstance(flow, FlowEvents) and isinstance(events, FlowEvents)
    return replace(events, batches=flow.batches)


def read_with_populations(flow: FlowEvents, definition: dict[str, object]) -> DataSet | None:
    try:
        reading = msgspec.convert(definition, PopulationReading)
    except msgspec.ValidationError as error:
        raise InputError(f"The model's populations cannot be read: {error}.") from None
    events = flow
    if reading.within_populations:
        events = PopulationEvents.of(flow, reading.within_populations, flow.name)
    if reading.populations:
        return SavedPopulations(events, reading.populations, PART)
    return events if reading.within_populations else None


@dataclass
class PopulationEvents(FlowEvents):
    selections: Sequence[Selection] = ()

    @classmethod
    def of(cls, events: FlowEvents, selections: Sequence[Selection], name: str) -> "PopulationEvents":
        same = {field.name: getattr(events, field.name) for field in fields(events)}
        earlier = same.pop("selections", ())
        return replace(cls(**same), selections=[*earlier, *selections], name=name, derived=True)

    @cached_property
    def tubes(self) -> dict[str, PanelTube]:
        return {name: tube for name, tube in super().tubes.items() if name == self._tube}

    def definition(self) -> dict[str, object]:
        return super().definition() | msgspec.to_builtins(PopulationReading(list(self.selections)))

    def missing(self, member: Member, tubes: Collection[str] | None = None) -> list[str]:
        needed = [f"{self._tube}:{marker}" for each in self.selections for marker in each.tube.clustering.markers]
        return list(dict.fromkeys([*super().missing(member, tubes), *super().missing(member, needed)]))

    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "EventCohort":
        from cytocore.populations.assignment import PopulationTube

        cohort = super().load(members, tubes)
        labels = [channel.label for channel in cohort.panel.get(self._tube, ())]
        samples = [dict(sample) for sample in cohort.samples]
        for sample in filter(None, samples):
            for each in self.selections:
                sample[self._tube] = PopulationTube(sample[self._tube], labels, each.tube, each.place)
        return replace(cohort, samples=samples)

    def whole(self) -> FlowEvents:
        """The events among which the first population lies."""
        return FlowEvents(**{field.name: getattr(self, field.name) for field in fields(FlowEvents)})

    @property
    def _tube(self) -> str:
        return self.selections[0].tube.tube


@dataclass
class SavedPopulations(PopulationTable):
    """Each population's share and medians."""

    events: FlowEvents
    tubes: Sequence[TubePopulations]
    name: str
    derived: bool = True

    def __post_init__(self) -> None:
        self.members = self.events.members

    @property
    def within(self) -> str | None:
        if isinstance(self.events, PopulationEvents):
            last = self.events.selections[-1]
            return last.tube.names[last.place]
        return self.events.recipe.within

    def definition(self) -> dict[str, object]:
        return self.events.definition() | msgspec.to_builtins(PopulationReading(populations=list(self.tubes)))

    def hashes(self, member: Member) -> list[str]:
        return self.events.hashes(member)

    def missing(self, member: Member, tubes: Collection[str] | None = None) -> list[str]:
        return self.events.missing(member, self._needed(tubes))

    def doubts(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> list[str]:
        return self.events.doubts(members, self._needed(tubes))

    def summaries(self, members: Sequence[Member], progress: Progress = unreported) -> list["CellSummary"]:
        count = len(self.tubes)
        return [
            self._summary(tube, members, portion(progress, done / count, (done + 1) / count))
            for done, tube in enumerate(self.tubes)
        ]

    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "FeatureTable":
        from cytocore.populations.assignment import feature_table

        return feature_table([self._summary(tube, members, unreported) for tube in self._wanted(tubes)], len(members))

    def _summary(self, tube: TubePopulations, members: Sequence[Member], progress: Progress) -> "CellSummary":
        from cytocore.populations.assignment import summarise

        return summarise(tube, events_with(self.events, members, tube.tube, tube.clustering.markers), progress)

    def _wanted(self, tubes: Collection[str] | None) -> list[TubePopulations]:
        if tubes is None:
            return list(self.tubes)
        names = {name.partition(":")[0] for name in tubes}
        return [tube for tube in self.tubes if tube.tube in names]

    def _needed(self, tubes: Collection[str] | None) -> list[str]:
        return [tube.tube for tube in self._wanted(tubes)]


def table_name(set_name: str) -> str:
    return f"{set_name} (populations)"
