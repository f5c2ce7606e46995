"""Whether the label can be told from an annotation alone, such as the site, the instrument or the batch."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import chi2_contingency

from cytocore.arrays import FloatArray, IntArray
from cytocore.evaluation.ranking import area_under_roc
from cytocore.evaluation.results import Confounding
from cytocore.targets import Classes

WORRYING_AUC = 0.65
SIGNIFICANCE = 0.01
NUMERIC_BINS = 5


def check_confounding(target: Classes, annotations: Mapping[str, Sequence[str | float | None]]) -> list[Confounding]:
    """One row for each annotation that varies, the most telling first. Samples without a value take no part."""
    rows = []
    for name, values in annotations.items():
        known = np.flatnonzero([value is not None for value in values])
        groupings = _groupings([value for value in values if value is not None]) if len(known) else []
        if found := [row for levels in groupings if (row := _association(name, target.take(known), levels))]:
            rows.append(max(found, key=lambda row: (row.confounded, row.auc_roc)))
    return sorted(rows, key=lambda row: -row.auc_roc)


def _groupings(values: list[str | float]) -> list[IntArray]:
    """Numbers may name batches or measure a drift, so many different ones are tried both as they are and in bins."""
    array = np.array(values)
    groupings = [array]
    if array.dtype.kind in "fiu" and len(np.unique(array)) > NUMERIC_BINS:
        groupings.append(np.searchsorted(np.quantile(array, np.arange(1, NUMERIC_BINS) / NUMERIC_BINS), array))
    return [np.unique(each, return_inverse=True)[1] for each in groupings]


def _association(name: str, target: Classes, levels: IntArray) -> Confounding | None:
    present, codes = np.unique(target.codes, return_inverse=True)
    if len(present) < 2 or levels.max() == 0:
        return None
    target = Classes(tuple(target.classes[code] for code in present), codes, target.patients)
    # A patient counts once, however many samples they gave.
    weights = np.eye(len(present))[codes] / np.bincount(target.patients)[target.patients, None]
    counts = _sum_by(levels, weights)
    p_value = float(chi2_contingency(counts, correction=False).pvalue)

    # Each sample is scored by the classes of the other patients at its level, as a model that knew nothing else would.
    visits = np.unique(target.patients * len(counts) + levels, return_inverse=True)[1]
    others = counts[levels] - _sum_by(visits, weights)[visits] + counts.sum(axis=0) / counts.sum()
    scored = [target.classes.index(name) for name in target.scored_classes]
    shares = (others / others.sum(axis=1, keepdims=True)).round(9).T[scored]
    area = max(_area_between_levels(target, shares, levels), 0.5)
    confounded = area >= WORRYING_AUC and p_value < SIGNIFICANCE
    return Confounding(annotation=name, levels=len(counts), auc_roc=area, p_value=p_value, confounded=confounded)


def _area_between_levels(target: Classes, shares: FloatArray, levels: IntArray) -> float:
    """Pairs at one level are ties. Left out of their own counts, its cases would all rank below its controls."""

    def area(scores: FloatArray) -> float:
        return area_under_roc(target, np.broadcast_to(scores, shares.shape)[None]).value

    # The last two differ only in the pairs at one level: the first ranks them by their shares, the second ties them.
    return area(shares) - area(2 * levels + shares) + area(levels.astype(float))


def _sum_by(groups: IntArray, weights: FloatArray) -> FloatArray:
    return np.column_stack([np.bincount(groups, column) for column in weights.T])
