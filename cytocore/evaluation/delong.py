"""The area under the ROC curve, its variance, and the test of two areas on the same samples.

After DeLong, DeLong and Clarke-Pearson (Biometrics 1988), with Obuchowski's extension (Biometrics 1997) to
patients who gave several samples.
"""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import as_labels, as_numbers


@dataclass(frozen=True)
class RocArea:
    value: float
    deviations: FloatArray  # each patient's independent share of the estimate's error

    @property
    def variance(self) -> float:
        return float(self.deviations @ self.deviations)


@dataclass(frozen=True)
class DelongTest:
    auc_a: float
    auc_b: float
    z: float
    p_value: float

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([asdict(self)])


def roc_area(is_case: BoolArray, scores: FloatArray, patients: IntArray) -> RocArea:
    """The chance that a case outscores a control, ties counting half. `patients` are numbered from 0."""
    placements = np.empty(len(scores))
    placements[is_case] = _share_below(scores[~is_case], scores[is_case])
    placements[~is_case] = 1 - _share_below(scores[is_case], scores[~is_case])
    area = float(placements[is_case].mean())
    deviations = placements - area
    for side in (is_case, ~is_case):
        people = len(np.unique(patients[side]))
        deviations[side] *= np.sqrt(people / max(people - 1, 1)) / side.sum()
    return RocArea(area, np.bincount(patients, deviations).astype(float))


def mean_area(areas: list[RocArea]) -> RocArea:
    """The mean of areas measured on the same patients, however they are correlated."""
    return RocArea(float(np.mean([area.value for area in areas])), np.mean([area.deviations for area in areas], axis=0))


def compare_areas(a: RocArea, b: RocArea) -> DelongTest:
    difference, error = a.value - b.value, float(np.linalg.norm(a.deviations - b.deviations))
    if abs(difference) < 1e-12:
        return DelongTest(a.value, b.value, 0.0, 1.0)
    if error < 1e-12:
        # As when one score is perfect and the other constant. All patients favour one method: that is a sign test.
        return DelongTest(a.value, b.value, difference * np.inf, 0.5 ** (len(a.deviations) - 1))
    return DelongTest(a.value, b.value, difference / error, float(2 * ndtr(-abs(difference) / error)))


def delong_test(
    y: ArrayLike, scores_a: ArrayLike, scores_b: ArrayLike, patients: ArrayLike | None = None
) -> DelongTest:
    """The paired two-sided test that two scores have the same area. The greater of `y`'s two values marks a case.

    Parameters
    ----------
    y : array of two classes
    scores_a, scores_b : array
        Higher for a likelier case.
    patients : array, optional
        Each sample's patient, where some have several samples.

    Returns
    -------
    DelongTest
        With `auc_a`, `auc_b`, `z`, `p_value` and `to_frame()`.

    Examples
    --------
    >>> test = delong_test([0, 0, 1, 1], [1, 2, 3, 4], [1, 3, 2, 4])
    >>> test.auc_a, test.auc_b
    (1.0, 0.75)
    """
    classes, codes = np.unique(as_labels(y), return_inverse=True)
    if len(classes) != 2 or np.bincount(codes).min() < 2:
        raise InputError("DeLong's test needs exactly two classes, with at least two samples in each.")
    scores = [as_numbers(values, "scores") for values in (scores_a, scores_b)]
    if any(values.shape != codes.shape or np.isnan(values).any() for values in scores):
        raise InputError(f"DeLong's test needs one score from each method for each of the {len(codes)} samples.")
    ids = np.arange(len(codes)) if patients is None else as_labels(patients, "patient id")
    people = np.unique(ids, return_inverse=True)[1]
    if len(people) != len(codes):
        raise InputError(f"There are {len(codes)} labels but {len(people)} patient ids.")
    if any(np.ptp(people[codes == code]) == 0 for code in (0, 1)):
        raise InputError("DeLong's test needs at least two patients in each class.")
    return compare_areas(*(roc_area(codes == 1, values, people) for values in scores))


def _share_below(others: FloatArray, scores: FloatArray) -> FloatArray:
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (2 * len(others))
