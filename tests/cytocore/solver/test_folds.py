import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cytocore import InputError
from cytocore.solver.folds import assign_folds, most_folds


@pytest.mark.parametrize("patients", [None, np.arange(359).repeat(2)])
def test_folds_are_stratified_even_and_seeded(patients):
    repeats = 1 if patients is None else 2
    y = (np.arange(359) < 43).repeat(repeats)
    folds = assign_folds(y, patients, seed=(1, 2))
    assert set(np.bincount(folds[y]) // repeats) == {4, 5}
    assert set(np.bincount(folds) // repeats) == {35, 36}
    assert_array_equal(folds, assign_folds(y, patients, seed=(1, 2)))
    assert np.mean(folds == assign_folds(y, patients, seed=(1, 3))) < 0.3


def test_patients_stay_together_and_training_sets_keep_every_class_when_diagnoses_change():
    for seed in range(200):
        random = np.random.default_rng(seed)
        patients = random.integers(0, random.integers(4, 30), 40)
        y = random.choice(3, 40, p=[0.75, 0.15, 0.1])
        if most_folds(y, patients) < 2:
            continue
        folds = assign_folds(y, patients, seed=seed)
        assert all(len(set(folds[patients == patient])) == 1 for patient in patients)
        assert np.bincount(folds).all()
        assert all(set(y[folds != fold]) == set(y) for fold in set(folds))


def test_folds_shrink_to_the_patients_of_the_rarest_class():
    y, patients = ["AML"] * 6 + ["normal"] * 20, [*"aabbcc", *map(str, range(20))]
    assert most_folds(y, patients) == 3
    assert set(assign_folds(y, patients)[:6]) == set(assign_folds(y, patients)) == {0, 1, 2}


def test_a_class_of_one_patient_is_named():
    with pytest.raises(InputError, match='"AML" has only one patient'):
        assign_folds(["AML", "AML", "normal", "normal"], [1, 1, 2, 3])
