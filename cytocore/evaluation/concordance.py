"""Harrell's C: of two patients, how often the one who had the event first was given the higher risk."""

from collections.abc import Iterator

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.targets import Survival

PAIRS_AT_ONCE = 2**22


def pair_counts(survival: Survival, risks: FloatArray, fold_of: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each sample, the pairs in which it is the earlier, those in which it is the later, and those ordered rightly.

    Only samples of one fold are paired, as the risks of different folds share no baseline. Tied risks count half.
    """
    earlier, later, right = np.zeros((3, len(survival)))
    for fold in np.unique(fold_of):
        rows = np.flatnonzero(fold_of == fold)
        for first, is_pair in _pairs(survival, rows):
            agreement = is_pair * (1 + np.sign(risks[first, None] - risks[rows])) / 2
            earlier[first] += is_pair.sum(axis=1)
            later[rows] += is_pair.sum(axis=0)
            right[first] += agreement.sum(axis=1)
            right[rows] += agreement.sum(axis=0)
    return earlier, later, right


def c_index(survival: Survival, risks: FloatArray, fold_of: IntArray | None = None) -> float | None:
    """None if no two patients can be compared."""
    earlier, _, right = pair_counts(survival, risks, np.zeros(len(risks), dtype=int) if fold_of is None else fold_of)
    return float(right.sum() / (2 * earlier.sum())) if earlier.any() else None


def _pairs(survival: Survival, rows: IntArray) -> Iterator[tuple[IntArray, BoolArray]]:
    """Some of the rows that had the event, and for each the rows of other patients that are known to outlast it."""
    time, event, patients = survival.time, survival.event, survival.patients
    with_event = rows[event[rows]]
    for first in np.array_split(with_event, len(with_event) * len(rows) // PAIRS_AT_ONCE + 1):
        outlasts = (time[rows] > time[first, None]) | ((time[rows] == time[first, None]) & ~event[rows])
        yield first, outlasts & (patients[rows] != patients[first, None])
