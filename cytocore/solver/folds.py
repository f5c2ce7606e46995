"""Stratified folds that keep each patient's samples together."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import IntArray
from cytocore.errors import InputError
from cytocore.targets import Survival, count_patients


def most_folds(y: ArrayLike, patients: ArrayLike | None = None) -> int:
    """The number of patients in the rarest class: more folds would leave one without that class."""
    return int(np.count_nonzero(_count_samples(y, patients)[1], axis=0).min())


def assign_folds(
    y: ArrayLike, patients: ArrayLike | None = None, folds: int = 10, seed: int | Sequence[int] = 0
) -> IntArray:
    """Each sample's fold, from 0. The number of folds shrinks to fit the rarest class.

    `patients` may be any grouping, such as sites. Every training set holds every class.
    """
    if folds < 2:
        raise InputError("Cross-validation needs at least two folds.", field="folds")
    patient_of, counts = _count_samples(y, patients)
    carriers = np.count_nonzero(counts, axis=0)
    if carriers.min() < 2:
        rarest = np.unique(np.asarray(y))[carriers.argmin()]
        raise InputError(f'Class "{rarest}" has only one patient. Cross-validation needs at least two in each class.')
    folds = min(folds, int(carriers.min()))
    random = np.random.default_rng(seed)
    if counts.max() == 1 and len(counts) == len(patient_of):
        # With one sample each, dealing the patients out class by class balances both the classes and the folds.
        fold_of: IntArray = np.empty(len(counts), dtype=np.int64)
        fold_of[np.lexsort((random.random(len(counts)), counts.argmax(axis=1)))] = np.arange(len(counts)) % folds
        return fold_of[patient_of]
    for _ in range(100):
        fold_of = _balance(counts, folds, random)
        if all(len(set(fold_of[present])) > 1 for present in counts.T > 0):
            return np.unique(fold_of, return_inverse=True)[1][patient_of]
    raise InputError(f"No split into {folds} folds keeps every class in every training set. Merge the rarest classes.")


def inner_folds(y: ArrayLike, patients: ArrayLike | None, folds: int, seed: int | Sequence[int]) -> IntArray:
    """`assign_folds` within a training set, to tune a model."""
    if most_folds(y, patients) < 2:
        raise InputError(
            "A class has only one patient to train on, and tuning the model needs two. "
            "Add patients, or merge or leave out the rarest class."
        )
    return assign_folds(y, patients, folds, seed)


def inner_survival_folds(survival: Survival, folds: int, seed: int | Sequence[int]) -> IntArray:
    """Folds that share the events evenly, and each have one."""
    with_event = count_patients(survival, survival.event)
    if with_event < 2:
        raise InputError("Only one patient to train on had the event, and tuning the model needs two. Add patients.")
    folds = min(folds, with_event)
    return assign_folds(survival.strata(folds), survival.patients, folds, seed)


def _count_samples(y: ArrayLike, patients: ArrayLike | None) -> tuple[IntArray, IntArray]:
    """Each sample's patient as a number, and the count of samples by patient and class."""
    classes, codes = np.unique(np.asarray(y), return_inverse=True)
    if not len(codes):
        raise InputError("There are no labelled samples to split into folds.")
    patient_of = np.arange(len(codes)) if patients is None else np.unique(np.asarray(patients), return_inverse=True)[1]
    if len(patient_of) != len(codes):
        raise InputError(f"There are {len(codes)} labels but {len(patient_of)} patient ids.")
    counts = np.zeros((patient_of.max() + 1, len(classes)), dtype=np.int64)
    np.add.at(counts, (patient_of, codes), 1)
    return patient_of, counts


def _balance(counts: IntArray, folds: int, random: np.random.Generator) -> IntArray:
    """Give each patient, those of rare classes first, to the fold that has least of their classes."""
    present = counts > 0
    rarity = present / present.sum(axis=0)
    # Patients come before samples, so that the order can be random and repeats really differ.
    carriers, sizes = np.zeros((folds, counts.shape[1])), np.zeros(folds)
    fold_of = np.empty(len(counts), dtype=np.int64)
    for patient in np.lexsort((random.random(len(counts)), -rarity.max(axis=1))):
        fold = fold_of[patient] = np.lexsort((sizes, carriers @ rarity[patient] ** 2))[0]
        carriers[fold] += present[patient]
        sizes[fold] += counts[patient].sum()
    return fold_of
