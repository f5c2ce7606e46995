"""Finding a tube's populations without labels: many fine clusters, merged where no valley parts them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.measurements import Channel, EventCohort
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


@dataclass(frozen=True)
class DrawnCells:
    """Events of one tube, drawn at random and from every sample alike."""

    values: FloatArray  # channels × cells
    samples: IntArray  # each cell's sample, by its place in the cohort


def draw_cells(cohort: EventCohort, tube: str, seed: int, progress: Progress = unreported) -> DrawnCells:
    rows = [row for row, sample in enumerate(cohort.samples) if tube in sample]
    quota = math.ceil(DRAWN_CELLS / max(len(rows), 1))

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
