"""A population's plots and typical shares, from the training samples."""

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, IntArray, evenly
from cytocore.measurements import EventCohort
from cytocore.populations.atlas import Atlas
from cytocore.populations.phenotypes import profiles
from cytocore.populations.population import Plot, Population

BINS = 48
SAMPLES_PER_CLASS = 12
EVENTS_PER_SAMPLE = 4000


def portray(
    atlas: Atlas, index: int, phenotype: str, shares: FloatArray, cohort: EventCohort, y: IntArray
) -> Population:
    """The atlas's population `index`, of which the cohort's samples hold `shares`."""
    classes = [np.flatnonzero(y == label) for label in range(y.max() + 1)]
    shown = [row for rows in classes for row in evenly(rows[np.argsort(-shares[rows])], SAMPLES_PER_CLASS)]
    events = np.hstack([evenly(cohort.samples[row][atlas.tube].events(), EVENTS_PER_SAMPLE) for row in shown])
    inside = atlas.members[index, atlas.clusters_of(events)] > 0
    return Population(
        atlas.tube,
        phenotype,
        enriched_in=int(np.argmax([shares[rows].mean() for rows in classes])),
        class_shares=np.array([np.quantile(shares[rows], [0.25, 0.5, 0.75]) for rows in classes]),
        plots=[_plot(atlas, pair, events, inside) for pair in _telling_pairs(atlas, index)],
    )


def _telling_pairs(atlas: Atlas, index: int) -> list[list[int]]:
    """The most distinctive channels, and CD45 against side scatter, where cytometrists look first."""
    order = np.argsort(-profiles(atlas)[1][index], kind="stable").tolist()
    markers = [channel.marker for channel in atlas.channels]
    backbone = [markers.index(marker) for marker in ("CD45", "SSC") if marker in markers]
    if len(backbone) == 2:
        order = backbone + [channel for channel in order if channel not in backbone]
    if len(order) % 2:
        order.append(order[0])
    return [order[start : start + 2] for start in range(0, min(len(order), 4), 2)]


def _plot(atlas: Atlas, pair: list[int], events: FloatArray, inside: BoolArray) -> Plot:
    values = events[pair].astype(float)
    # A rare population often lies in the far tail of the whole, and must not be cut off with it.
    ends = [np.quantile(some, [0.001, 0.999], axis=1) for some in (values, values[:, inside]) if some.size]
    low, high = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
    width = np.where(high > low, high - low, 1)
    across, up = np.clip((values - low[:, None]) / width[:, None] * BINS, 0, BINS - 1).astype(int)
    bins = across * BINS + up
    everything = np.bincount(bins, minlength=BINS**2).reshape(BINS, BINS)
    population = np.bincount(bins[inside], minlength=BINS**2).reshape(BINS, BINS)
    x, y = (atlas.channels[channel].label for channel in pair)
    return Plot(x, y, np.column_stack([low, low + width]), everything, population)
