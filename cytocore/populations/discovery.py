"""Finding a tube's populations without labels: many fine clusters, merged where no valley parts them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.measurements import Channel, EventCohort
from cytocore.names import name_key
from cytocore.populations.assignment import populations_of
from cytocore.populations.kmeans import Ranges, kmeans, nearest
from cytocore.populations.merging import merge_order
from cytocore.populations.naming import suggest_names
from cytocore.populations.sets import Clustering, NamedPopulation, TubePopulations
from cytocore.progress import Progress, counted, unreported
from cytocore.threads import thread_map

DRAWN_CELLS = 100_000
FINE_CLUSTERS = 300
LEAST_CELLS_PER_CLUSTER = 25
ROUNDS = 8
USUAL_POPULATIONS = 20
LEAST_CELLS_PER_POPULATION = 500  # on average, where the number of populations is left to us
DECIMALS = 4  # of the stored centres

_PHOSPHO = re.compile(r"(?i:phospho)|p[-_ ]?([A-Z0-9]|p\d)")


@dataclass(frozen=True)
class DrawnCells:
    """Events of one tube, drawn at random and from every sample alike."""

    values: FloatArray  # channels × cells
    samples: IntArray  # each cell's sample, by its place in the cohort


def draw_cells(cohort: EventCohort, tube: str, seed: int, progress: Progress = unreported) -> DrawnCells:
    rows = [row for row, sample in enumerate(cohort.samples) if tube in sample]
    quota = -(-DRAWN_CELLS // max(len(rows), 1))

    def draw(row: int) -> FloatArray:
        events = cohort.samples[row][tube].events()
        total = events.shape[1]
        chosen = np.random.default_rng([seed, row]).choice(total, min(quota, total), replace=False)
        return events.take(np.sort(chosen), axis=1)

    parts = list(counted(thread_map(draw, rows), len(rows), progress))
    sizes = [part.shape[1] for part in parts]
    if not sum(sizes):
        raise InputError(f"No sample has an event in tube {tube}. Check the files and the gate.")
    return DrawnCells(np.hstack(parts), np.repeat(rows, sizes))


def choose_markers(
    panel: Mapping[str, Sequence[Channel]], names: Sequence[str] | None, states: Collection[str] = ()
) -> dict[str, list[Channel]]:
    """What to cluster, by tube: the named markers in the tubes that have them all, or else every tube's own."""
    if not names:
        return {tube: _type_markers(channels, states) for tube, channels in panel.items() if channels}

    def called(name: str, channels: Sequence[Channel]) -> list[Channel]:
        return [each for each in channels if name_key(name) in map(name_key, (each.marker, each.label))]

    tubes_with = {name: [tube for tube, channels in panel.items() if called(name, channels)] for name in names}
    if unknown := [name for name, tubes in tubes_with.items() if not tubes]:
        known = ", ".join(dict.fromkeys(channel.marker for channels in panel.values() for channel in channels))
        raise InputError(f"The samples do not all have {', '.join(unknown)}. They have: {known}.", field="markers")
    chosen = {
        tube: [each for each in channels if any(called(name, [each]) for name in names)]
        for tube, channels in panel.items()
        if all(tube in tubes for tubes in tubes_with.values())
    }
    if not chosen:
        places = "; ".join(f"{name} is in {', '.join(tubes)}" for name, tubes in tubes_with.items())
        raise InputError(f"Cells are clustered within a tube, and none has all of these: {places}.", field="markers")
    return chosen


def _type_markers(channels: Sequence[Channel], states: Collection[str]) -> list[Channel]:
    """Those that tell what a cell is. Markers of its state would part one cell type by treatment.

    Unless the panel names those, they are the phosphorylated proteins.
    """
    if states:
        return [channel for channel in channels if channel.label not in states] or list(channels)
    return [channel for channel in channels if not _PHOSPHO.match(channel.marker)] or list(channels)


def learn_populations(
    cells: FloatArray, channels: Sequence[Channel], markers: Sequence[Channel], count: int | None, seed: int
) -> TubePopulations:
    """Cluster `cells`, which have a row for each of `channels`, by `markers`."""
    events = cells[[channels.index(marker) for marker in markers]]
    labels = [marker.label for marker in markers]
    if count is None:
        count = int(np.clip(events.shape[1] // LEAST_CELLS_PER_POPULATION, 5, USUAL_POPULATIONS))
    ranges = _ranges(events, markers)
    points = ranges.place(events)
    fine = min(FINE_CLUSTERS, max(events.shape[1] // LEAST_CELLS_PER_CLUSTER, 2 * count))
    centres = kmeans(points, fine, ROUNDS, seed).astype(float).round(DECIMALS)
    centres = centres[:, np.unique(nearest(points, centres))]
    clustering = Clustering(
        labels,
        ranges.low.tolist(),
        ranges.width.tolist(),
        centres.tolist(),
        merge_order(points, centres.astype(np.float32)),
    )
    groups = clustering.groups(count)
    unnamed = TubePopulations(
        markers[0].tube, clustering, [NamedPopulation(str(place), group) for place, group in enumerate(groups)]
    )
    names = suggest_names(events, populations_of(unnamed, events, labels), len(groups), markers)
    return TubePopulations(unnamed.tube, clustering, list(map(NamedPopulation, names, groups)))


def _ranges(events: FloatArray, markers: Sequence[Channel]) -> Ranges:
    """Stains share a scale, so a narrow one is mostly noise, and is not stretched to the width of the others."""
    ranges = Ranges.of(events)
    width = ranges.width.astype(float)
    stains = [row for row, marker in enumerate(markers) if not marker.is_scatter]
    if stains:
        width[stains] = np.maximum(width[stains], np.quantile(width[stains], 0.75))
    return Ranges(ranges.low.astype(float), width)
