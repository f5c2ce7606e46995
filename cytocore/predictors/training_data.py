"""The checks on what a predictor is given to learn from."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from cytocore.arrays import IntArray, LabelArray
from cytocore.errors import InputError
from cytocore.inputs import as_labels
from cytocore.measurements import EventCohort, Measurements
from cytocore.predictors.model import Labels
from cytocore.predictors.needs import check_complete
from cytocore.selection import listed
from cytocore.targets import RISK_GROUPS, Classes, Survival, Target


def check_training_data(
    data: Measurements, y: ArrayLike | Target, groups: ArrayLike | None
) -> tuple[LabelArray, Labels, IntArray]:
    """The classes, what `Predictor.learn` takes as `y`, and each sample's patient as a number."""
    classes, labels = _read_labels(y)
    if groups is None:
        groups = y.patients if isinstance(y, Target) else np.arange(len(data))
    patients = np.unique(as_labels(groups, "group"), return_inverse=True)[1]
    if len(labels) != len(data) or patients.shape != (len(data),):
        raise InputError(f"Each of the {len(data)} samples needs one label and one group.")
    if isinstance(labels, Survival):
        labels = replace(labels, patients=patients)
    _check_measurements(data)
    return classes, labels, patients


def _read_labels(y: ArrayLike | Target) -> tuple[LabelArray, Labels]:
    if isinstance(y, Survival):
        return np.array(RISK_GROUPS), y
    if isinstance(y, Classes):
        if absent := [name for name, count in y.patients_by_class().items() if not count]:
            raise InputError(f"No sample is of the class {listed(absent)}.", field="label")
        return np.array(y.classes), y.codes
    # As an array of text, a list would have made a class of "nan".
    labels = as_labels(y if isinstance(y, list) else column_or_1d(y, warn=True))
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError("The samples are all of one class. At least two classes are needed.", field="label")
    return classes, codes


def _check_measurements(data: Measurements) -> None:
    """A table's values are checked later, because a fitted step may fill its gaps."""
    if not (data.panel if isinstance(data, EventCohort) else data.names):
        raise InputError("There is no measurement to learn from.")
    if isinstance(data, EventCohort):
        check_complete(data)
    elif twice := [name for name, count in Counter(data.names).items() if count > 1]:
        raise InputError(f"More than one column is named {listed(twice)}. Give each feature its own name.")
