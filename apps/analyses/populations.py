"""Each sample's count and marker levels in each population, whether gates, a saved set or neither defines them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet, Member, TableDataSet
from cytocore.progress import Progress, portion, unreported

if TYPE_CHECKING:
    from cytocore.comparison.cells import CellSummary


class PopulationTable(TableDataSet):
    """The shares and medians of gates or of a saved set of populations."""

    @abstractmethod
    def summaries(self, members: Sequence[Member], progress: Progress = unreported) -> list["CellSummary"]:
        """One for each tube."""


def population_source(frozen: SnapshotContent, name: str | None) -> DataSet:
    """The named data set, or else the newest saved set of populations, the gates, or the events themselves."""
    tables = [dataset for dataset in frozen.datasets if isinstance(dataset, PopulationTable)]
    if tables and not name:
        return tables[-1]
    return frozen.dataset(name, ["events", "features"] if name else ["events"])


def summarise_populations(
    source: DataSet, members: Sequence[Member], seed: int = 0, progress: Progress = unreported
) -> list["CellSummary"]:
    """Among plain events, the populations are those that `find_populations` finds with its defaults."""
    from cytocore.populations.assignment import summarise
    from cytocore.populations.discovery import choose_markers, draw_cells, learn_populations

    if isinstance(source, PopulationTable):
        return source.summaries(members, progress)
    cohort = source.load(members)
    markers = choose_markers(cohort.panel, None)
    summaries = []
    for done, (tube, own) in enumerate(markers.items()):
        if any(tube in sample for sample in cohort.samples):
            found = learn_populations(draw_cells(cohort, tube, seed).values, cohort.panel[tube], own, None, seed)
            summaries.append(
                summarise(found, cohort, portion(progress, done / len(markers), (done + 1) / len(markers)))
            )
    return summaries
