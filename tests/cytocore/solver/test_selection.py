import numpy as np
import pytest
from numpy.testing import assert_allclose

from cytocore import InputError, lasso_path
from cytocore.solver.folds import assign_folds
from cytocore.solver.selection import choose_lambda


def simulate(classes=2):
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 12))
    return X, (2 * X[:, :classes] + random.gumbel(size=(90, classes))).argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("criterion", ["error", "deviance"])
def test_the_curve_is_that_of_a_plain_loop_over_folds(criterion, classes):
    X, y = simulate(classes)
    selection = choose_lambda(X, y, folds=3, criterion=criterion, seed=4)
    lambdas, folds = selection.path.lambdas, assign_folds(y, folds=3, seed=4)
    losses = np.empty((len(lambdas), len(y)))
    for held in folds == np.arange(3)[:, None]:
        path = lasso_path(X[~held], y[~held], lambdas)
        for step in range(len(lambdas)):
            p = path.probabilities(X[held], step)
            deviance = -2 * np.log(np.maximum(p[np.arange(len(p)), y[held]], 1e-5))
            losses[step, held] = deviance if criterion == "deviance" else p.argmax(axis=1) != y[held]
    curve = losses.mean(axis=1)
    assert_allclose(selection.losses, curve)
    assert lambdas[selection.step] == lambdas[curve == curve.min()].max()
    fold_means = [losses[:, folds == fold].mean(axis=1) for fold in range(3)]
    assert_allclose(selection.standard_errors, np.std(fold_means, axis=0, ddof=1) / np.sqrt(3), atol=1e-12)


def test_the_one_standard_error_rule_takes_the_sparsest_model_within_reach():
    selection = choose_lambda(*simulate(), criterion="deviance", one_standard_error=True)
    best = selection.losses.argmin()
    limit = selection.losses[best] + selection.standard_errors[best]
    assert 0 < selection.step < best
    assert selection.losses[selection.step] <= limit < selection.losses[: selection.step].min()


def test_a_patients_replicates_do_not_vouch_for_each_other():
    random = np.random.default_rng(0)
    patients = np.arange(40).repeat(4)
    X, y = random.normal(size=(40, 60))[patients], patients % 2
    assert choose_lambda(X, y).losses.min() < 0.05
    assert choose_lambda(X, y, patients).losses.min() > 0.25


def test_inner_folds_shrink_and_one_patient_is_too_few():
    X, _ = simulate()
    assert choose_lambda(X, np.arange(90) < 2).folds == 2
    with pytest.raises(InputError, match="only one patient"):
        choose_lambda(X, np.arange(90) < 1)


@pytest.mark.parametrize("sizes", [(3, 3), (2, 2)])
def test_a_few_plain_cases_do_not_give_the_empty_model(sizes):
    y = np.repeat([0, 1], sizes)
    selections = []
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(len(y), 12))
        X[:, :6] += 4 * y[:, None]
        selections.append(choose_lambda(X, y))
    assert all(each.coefficients[:6].any() for each in selections)
    assert "deviance" in {each.criterion for each in selections}
