"""Each sample's count and marker levels in each population, whether gates, a saved set or neither defines them."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet, EventDataSet, Member, TableDataSet
from cytocore.progress import Progress, counted, unreported

if TYPE_CHECKING:
    from cytocore.comparison.cells import CellSummary
    from cytocore.measurements import Channel, EventCohort
    from cytocore.populations.sets import TubePopulations


class PopulationTable(TableDataSet):
    """The shares and medians of gates or of a saved set of populations."""

    @property
    def within(self) -> str | None:
        """The gate or population that a saved set divides, unless it divides whole tubes."""
        return None

    @abstractmethod
    def summaries(self, members: Sequence[Member], progress: Progress = unreported) -> list["CellSummary"]:
        """One for each tube."""


def population_dataset(frozen: SnapshotContent, name: str | None) -> DataSet:
    """The named data set, or else the newest saved set of populations, the gates, or the events themselves."""
    tables = [dataset for dataset in frozen.datasets if isinstance(dataset, PopulationTable)]
    if tables and not name:
        return tables[-1]
    return frozen.dataset(name, ["events", "features"] if name else ["events"])


def summarise_populations(
    dataset: DataSet, members: Sequence[Member], seed: int = 0, progress: Progress = unreported
) -> list["CellSummary"]:
    """Among plain events, the populations are those that `find_populations` finds with its defaults."""
    from cytocore.populations.assignment import summarise

    if isinstance(dataset, PopulationTable):
        return dataset.summaries(members, progress)
    assert isinstance(dataset, EventDataSet)
    found = default_populations(dataset, members, seed)
    return [summarise(tube, cohort) for tube, cohort in counted(found, len(panel_of(dataset)), progress)]


def default_populations(
    events: EventDataSet, members: Sequence[Member], seed: int = 0, tubes: Collection[str] | None = None
) -> Iterator[tuple["TubePopulations", "EventCohort"]]:
    """Each tube's populations, with the events that they divide."""
    from cytocore.populations.discovery import draw_cells, learn_populations
    from cytocore.populations.markers import choose_markers

    for tube, markers in choose_markers(panel_of(events, tubes), None, events.states).items():
        cohort = events_with(events, members, tube, [marker.label for marker in markers])
        if any(cohort.samples):
            cells = draw_cells(cohort, tube, seed).values
            yield learn_populations(cells, cohort.panel[tube], markers, None, seed), cohort


def panel_of(events: EventDataSet, tubes: Collection[str] | None = None) -> Mapping[str, Sequence["Channel"]]:
    """The channels of these tubes, or of those in use, including any that a few samples lack."""
    return events.load([], tubes or list(events.load(events.members).panel)).panel


def events_with(events: EventDataSet, members: Sequence[Member], tube: str, labels: Sequence[str]) -> "EventCohort":
    """One tube of the members. A sample that lacks one of these channels counts as lacking the tube."""
    from cytocore.measurements import EventCohort

    needed = [f"{tube}:{label}" for label in labels]
    usable = [member for member in members if not events.missing(member, needed)]
    cohort = events.load(usable, [tube])
    samples = {member.sample_id: sample for member, sample in zip(usable, cohort.samples, strict=True)}
    return EventCohort(cohort.panel, [samples.get(member.sample_id, {}) for member in members])
