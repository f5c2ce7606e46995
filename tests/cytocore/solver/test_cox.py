import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cytocore import InputError, cox_path
from cytocore.solver.folds import inner_survival_folds
from cytocore.solver.risk_sets import BaselineHazard
from cytocore.solver.selection import choose_cox_lambda
from cytocore.targets import define_survival


def simulate(samples, features, seed=0, signal=1.0):
    """Times are rounded, so many are tied."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(samples, features)) + random.normal(size=(samples, 1))
    time = random.exponential(np.exp(signal * (X[:, 1] - X[:, 0]))).round(1)
    event = random.random(samples) < 0.7
    event[0] = True
    return X * 10.0 ** random.uniform(-3, 3, features), time, event


def plain_loss(scores, time, event):
    return sum(np.logaddexp.reduce(scores[time >= time[row]]) - scores[row] for row in np.flatnonzero(event))


def plain_gradient(Z, beta, time, event):
    scores, gradient = Z @ beta, np.zeros(len(beta))
    for row in np.flatnonzero(event):
        at_risk = time >= time[row]
        gradient += np.average(Z[at_risk], 0, np.exp(scores[at_risk] - scores[at_risk].max())) - Z[row]
    return gradient / len(Z)


@pytest.mark.parametrize("penalty", ["lasso", "group lasso", "ridge"])
@pytest.mark.parametrize(("samples", "features", "signal"), [(80, 12, 1), (30, 90, 1), (30, 6, 30), (5, 4, 0)])
def test_every_model_on_the_path_is_optimal(samples, features, signal, penalty):
    X, time, event = simulate(samples, features, signal=signal)
    X[:, 3] = 7
    groups = np.arange(features) // (2 if penalty == "group lasso" else 1)
    path = cox_path(X, time, event, groups=groups if penalty == "group lasso" else None, ridge=penalty == "ridge")
    assert path.converged.all() and path.coefficients[1].any()
    varies = np.arange(features) != 3
    Z, groups = ((X - path.means) / path.scales)[:, varies], groups[varies]
    for step in range(0, len(path.lambdas), 7):
        beta = (path.coefficients[step] * path.scales)[varies]
        gradient = plain_gradient(Z, beta, time, event) / path.lambdas[step]
        if penalty == "ridge":
            assert np.abs(gradient + beta).max() < 5e-4
            continue
        for group in set(groups):
            g, b = gradient[groups == group], beta[groups == group]
            weight, norm = np.sqrt(b.size), np.linalg.norm(b)
            assert (np.linalg.norm(g + weight * b / norm) if norm else np.linalg.norm(g) - weight) < 2.02e-3


def test_the_path_is_glmnets(reference_data):
    table = pd.read_csv(reference_data / "reference/cox_input.csv")
    expected = pd.read_csv(reference_data / "reference/cox_glmnet_path.csv", index_col="lambda")
    X = table[expected.columns]
    assert cox_path(X, table.time, table.event).lambdas[0] == pytest.approx(expected.index[0])
    found = cox_path(X, table.time, table.event, expected.index).to_frame()
    assert ((found - expected) * X.std(ddof=0)).abs().max(axis=None, skipna=False) < 0.002


def test_lambda_is_chosen_by_the_cross_validated_partial_likelihood():
    X, time, event = simulate(60, 8)
    survival = define_survival(time, event)
    chosen = choose_cox_lambda(X, survival, folds=3)
    fold_of, loss = inner_survival_folds(survival, 3, 0), 0
    for train in (fold_of != fold for fold in range(3)):
        scores = cox_path(X[train], time[train], event[train], chosen.path.lambdas[chosen.step]).scores(X, 0)
        loss += plain_loss(scores, time, event) - plain_loss(scores[train], time[train], event[train])
    assert chosen.losses.min() == chosen.losses[chosen.step] == pytest.approx(2 * loss / 60, rel=1e-3)
    assert chosen.coefficients[0] > 0 > chosen.coefficients[1]


def test_the_baseline_is_breslows():
    survival = define_survival([1, 2, 2, 3, 5], [1, 1, 1, 0, 0])
    baseline = BaselineHazard.of(survival, np.log([2, 1, 1, 3, 1]))
    hazards = 2 * np.array([[0, 1 / 8, 1 / 8 + 2 / 6, 1 / 8 + 2 / 6]])
    assert_allclose(baseline.risk(np.log([2]), [0.5, 1, 2, 5]), 1 - np.exp(-hazards))
    with pytest.raises(InputError, match="followed for at most 5"):
        baseline.risk(np.zeros(1), 6)


@pytest.mark.parametrize("ridge", [False, True])
@pytest.mark.parametrize("features", [1, 9])
def test_features_that_never_vary_give_empty_models(ridge, features):
    assert not cox_path(np.ones((4, features)), [1, 2, 3, 4], [1, 0, 1, 1], ridge=ridge).coefficients.any()
