"""Populations of events that are at hand as arrays or DataFrames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import column_names
from cytocore.measurements import Channel, EventCohort, MemoryTube
from cytocore.panels.names import Kind, parse_channels
from cytocore.populations.assignment import grouped, populations_of
from cytocore.populations.discovery import DrawnCells, draw_cells, learn_populations
from cytocore.populations.maps import map_cells
from cytocore.populations.markers import choose_markers
from cytocore.populations.sets import TubePopulations
from cytocore.threads import thread_map

Events: TypeAlias = pd.DataFrame | FloatArray  # events × channels

_TUBE = "T1"


@dataclass(frozen=True)
class FoundPopulations:
    """What `find_populations` gives."""

    populations: TubePopulations
    channels: list[str]
    labels: list[IntArray]  # for each sample, each event's place in `names`
    drawn: DrawnCells
    seed: int

    @property
    def names(self) -> list[str]:
        """The suggested names of the populations."""
        return self.populations.names

    def predict(self, sample: Events) -> IntArray:
        """The place in `names` of each event of a new sample, which has the same channels."""
        return populations_of(self.populations, _events(sample, self.channels), self.channels)

    def to_frame(self) -> pd.DataFrame:
        """Samples × populations: the share of each sample's events, from 0 to 1."""
        counts = np.array([np.bincount(labels, minlength=len(self.names)) for labels in self.labels])
        return pd.DataFrame(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), columns=self.names)

    def map(self) -> pd.DataFrame:
        """A t-SNE map of up to 100,000 events: a row for each, with its `x`, `y`, `sample` and `population`."""
        cells = map_cells(self.drawn, self.populations, self.channels, self.seed)
        names = pd.Categorical.from_codes(grouped(self.populations, cells.clusters), self.names)
        return pd.DataFrame({"x": cells.places[0], "y": cells.places[1], "sample": cells.samples, "population": names})


def find_populations(
    samples: Events | list[Events],
    markers: Sequence[str] | None = None,
    populations: int | None = None,
    seed: int = 0,
) -> FoundPopulations:
    """Cluster events without labels, keeping rare populations.

    Parameters
    ----------
    samples : table of events × channels, or a list of them
        On a transformed scale. The columns of a DataFrame name the markers; those of an array are called "C1", "C2"
        and so on.
    markers : list of str, optional
        Those to cluster by. By default all but phosphorylated proteins.
    populations : int, optional
        How many to find. By default 20, or fewer where there are under 10,000 events.
    seed : int
        The same seed gives the same populations.

    Returns
    -------
    FoundPopulations
        With the populations' `names`, each event's `labels`, `to_frame()`, `map()` and `predict(sample)`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, cytocore
    >>> events = np.random.default_rng(0).normal(size=(5000, 2))
    >>> events[:50, 0] += 10
    >>> found = cytocore.find_populations(pd.DataFrame(events, columns=["CD34", "CD45"]), populations=2)
    >>> float(found.to_frame().loc[0, "CD34+"])
    0.01
    """
    tables = list(samples) if isinstance(samples, list | tuple) else [samples]
    if not tables or np.ndim(tables[0]) != 2:
        raise InputError("Give a table of events × channels, or a list of such tables.")
    if populations is not None and populations < 1:
        raise InputError("Ask for at least one population.")
    numbers = [f"C{number}" for number in range(1, np.shape(tables[0])[1] + 1)]
    labels = column_names(tables[0]) or numbers
    channels = [
        Channel(_TUBE, name.marker or label, label, name.kind is Kind.SCATTER)
        for label, name in zip(labels, parse_channels([(label, "", "") for label in labels]), strict=True)
    ]
    events = [_events(table, labels) for table in tables]
    cohort = EventCohort({_TUBE: channels}, [{_TUBE: MemoryTube(each)} for each in events])
    drawn = draw_cells(cohort, _TUBE, seed)
    found = learn_populations(drawn.values, channels, choose_markers(cohort.panel, markers)[_TUBE], populations, seed)
    members = list(thread_map(lambda each: populations_of(found, each, labels), events))
    return FoundPopulations(found, labels, members, drawn, seed)


def _events(table: Events, channels: Sequence[str]) -> FloatArray:
    """Channels × events."""
    if isinstance(table, pd.DataFrame):
        named = table.rename(columns=str)
        if lacking := [channel for channel in channels if channel not in named]:
            raise InputError(f"A sample lacks {', '.join(lacking)}.")
        table = named[list(channels)]
    try:
        events = np.asarray(table, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"The events must be numbers only ({error}).") from None
    if events.shape[1:] != (len(channels),) or not np.isfinite(events).all():
        raise InputError(f"Each event needs a finite value in each of {len(channels)} channels.")
    return np.ascontiguousarray(events.T)
