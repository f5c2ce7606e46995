"""Whether the label can be told from an annotation alone, such as the site, the instrument or the batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc

from cytocore.arrays import FloatArray, IntArray
from cytocore.evaluation.outcome import Outcome
from cytocore.evaluation.performance import area_under_roc

WORRYING_AUC = 0.65
SIGNIFICANCE = 0.01
NUMERIC_BINS = 5


def check_confounding(
    outcome: Outcome, annotations: Mapping[str, Sequence[str | float | None]]
) -> list[dict[str, Any]]:
    """One row for each annotation that varies, the most telling first. Samples without a value take no part."""
    rows = []
    for name, values in annotations.items():
        known = np.flatnonzero([value is not None for value in values])
        groupings = _groupings([value for value in values if value is not None]) if len(known) else []
        if found := [row for levels in groupings if (row := _association(outcome.take(known), levels))]:
            rows.append({"annotation": name} | max(found, key=lambda row: (row["confounded"], row["auc_roc"])))
    return sorted(rows, key=lambda row: -row["auc_roc"])


def _groupings(values: list[Any]) -> list[IntArray]:
    """Numbers may name batches or measure a drift, so many different ones are tried both as they are and in bins."""
    array = np.array(values)
    groupings = [array]
    if array.dtype.kind in "fiu" and len(np.unique(array)) > NUMERIC_BINS:
        groupings.append(np.searchsorted(np.quantile(array, np.arange(1, NUMERIC_BINS) / NUMERIC_BINS), array))
    return [np.unique(each, return_inverse=True)[1] for each in groupings]


def _association(outcome: Outcome, levels: IntArray) -> dict[str, Any] | None:
    present, codes = np.unique(outcome.codes, return_inverse=True)
    if len(present) < 2 or levels.max() == 0:
        return None
    outcome = Outcome(tuple(outcome.classes[code] for code in present), codes, outcome.patients)
    # A patient counts once, however many samples they gave.
    weights = np.eye(len(present))[codes] / np.bincount(outcome.patients)[outcome.patients, None]
    counts = _sum_by(levels, weights)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    p_value = float(chdtrc((len(counts) - 1) * (len(present) - 1), np.sum((counts - expected) ** 2 / expected)))

    # Each sample is scored by the classes of the other patients at its level, as a model that knew nothing else would.
    visits = np.unique(outcome.patients * len(counts) + levels, return_inverse=True)[1]
    others = counts[levels] - _sum_by(visits, weights)[visits] + counts.sum(axis=0) / counts.sum()
    shares = (others / others.sum(axis=1, keepdims=True)).round(9).T[-len(outcome.scored_classes) :]
    area = max(_area_between_levels(outcome, shares, levels), 0.5)
    return {
        "levels": len(counts),
        "auc_roc": area,
        "p_value": p_value,
        "confounded": area >= WORRYING_AUC and p_value < SIGNIFICANCE,
    }


def _area_between_levels(outcome: Outcome, shares: FloatArray, levels: IntArray) -> float:
    """Pairs at one level are ties. Left out of their own counts, its cases would all rank below its controls."""

    def area(scores: np.ndarray) -> float:
        return area_under_roc(outcome, np.broadcast_to(scores, shares.shape)[None]).value

    # The last two differ only in the pairs at one level: the first ranks them by their shares, the second ties them.
    return area(shares) - area(2 * levels + shares) + area(levels)


def _sum_by(groups: IntArray, weights: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column) for column in weights.T])
