"""Each sample's populations or gates, as features to compare: their abundances, and their markers' levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.comparison.features import Features, families_of
from cytocore.errors import InputError

FEWEST_EVENTS = 3  # of a population in a sample, for its medians to count
HALF_WEIGHT_EVENTS = 20  # with this many, a value has half the weight that it has with very many


@dataclass(frozen=True)
class CellSummary:
    """The gates or populations of one tube. A sample that lacks the tube has NaN throughout."""

    tube: str
    populations: Sequence[str]
    markers: Sequence[str]
    counts: FloatArray  # samples × populations
    totals: FloatArray  # samples × populations: the events of which each count is a share, such as a gate's parent
    medians: FloatArray  # samples × populations × markers, on the transformed scale; NaN where there are no events


@dataclass(frozen=True)
class CellFeature:
    tube: str
    population: str
    marker: str | None  # None for the population's abundance


def cell_features(summaries: Sequence[CellSummary]) -> tuple[Features[str], list[CellFeature]]:
    """Each population's abundance, as the log2 odds of its share, and each marker's median within it."""
    described, values, readings, weights = [], [], [], []
    for summary in summaries:
        tube, samples = summary.tube, len(summary.counts)
        shares, log_odds, expected = _abundances(summary)
        # All of a tube's events are always 100% of it.
        is_part = np.any(summary.counts < summary.totals, axis=0)
        described += [CellFeature(tube, name, None) for name in compress(summary.populations, is_part)]
        values.append(log_odds[:, is_part])
        readings.append(100 * shares[:, is_part])
        weights.append(_precision(expected[:, is_part]))

        described += [CellFeature(tube, name, marker) for name in summary.populations for marker in summary.markers]
        medians = np.where(summary.counts[:, :, None] >= FEWEST_EVENTS, summary.medians, np.nan)
        values.append(medians.reshape(samples, medians[0].size))
        readings.append(values[-1])
        weights.append(np.repeat(_precision(summary.counts), len(summary.markers), axis=1))

    if not described:
        raise InputError("These samples have no populations or gates to compare.")
    names = [_name(each, with_tube=len(summaries) > 1) for each in described]
    table = np.hstack(values)
    is_abundance = np.array([each.marker is None for each in described])
    families = np.where(is_abundance, np.iinfo(int).max, families_of(table))
    features = Features(names, table, np.hstack(weights), families, ~is_abundance, readings=np.hstack(readings))
    return features, described


def _abundances(summary: CellSummary) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The shares, their log2 odds, and the events that each sample would have at the population's usual share."""
    totals = np.ma.masked_invalid(np.where(summary.totals > 0, summary.totals, np.nan))
    shares = summary.counts / totals
    # Every sample gets the same addition, or a share of zero would depend on how many events were acquired.
    half_an_event = 0.5 / np.ma.median(totals, axis=0)
    log_odds = np.ma.log2((shares + half_an_event) / (1 - shares + half_an_event))
    usual = shares.mean(axis=0)
    expected = totals * (usual * (1 - usual) + half_an_event)
    return shares.filled(np.nan), log_odds.filled(np.nan), expected.filled(np.nan)


def _precision(events: FloatArray) -> FloatArray:
    """A value varies between patients, and by the chance of which events were drawn. Only the second shrinks."""
    return events / (events + HALF_WEIGHT_EVENTS)


def _name(feature: CellFeature, *, with_tube: bool) -> str:
    name = feature.population if feature.marker is None else f"{feature.marker} in {feature.population}"
    return f"{feature.tube}: {name}" if with_tube else name
