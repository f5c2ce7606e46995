import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from cytocore import InputError, lasso_path


def simulate(samples, features, classes=2, seed=0, signal=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(samples, features)) + random.normal(size=(samples, 1))
    y = (signal * X[:, :3] @ random.normal(size=(3, classes)) + random.gumbel(size=(samples, classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return X * 10.0 ** random.uniform(-3, 3, features) + random.normal(size=features), y


def worst_violation(path, X, y, groups=None):
    """The optimality conditions, stated plainly, in units of λ."""
    standardised = (X - X.mean(axis=0)) / path.scales
    worst = 0.0
    for step, penalty in enumerate(path.lambdas):
        residuals = path.probabilities(X, step) - (y[:, None] == path.classes)
        residuals = residuals[:, 1:] if len(path.classes) == 2 else residuals
        gradient = standardised.T @ residuals / len(X) / penalty
        beta = path.coefficients[step].reshape(gradient.shape) * path.scales[:, None]
        if groups is None:
            violations = np.where(beta == 0, np.abs(gradient) - 1, np.abs(gradient + np.sign(beta))).ravel()
        else:
            violations = []
            for group in set(groups):
                g, b = gradient[groups == group], beta[groups == group]
                weight, norm = np.sqrt(b.size), np.linalg.norm(b)
                violations.append(np.linalg.norm(g + weight * b / norm) if norm else np.linalg.norm(g) - weight)
        rounding = 2e-7 / penalty  # the solver holds the standardised features in single precision
        worst = max(worst, max(*violations, *np.abs(residuals.mean(axis=0)) / penalty) - rounding)
    return worst


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("samples", "features", "signal"), [(120, 12, 1), (30, 90, 1), (40, 6, 50), (6, 4, 0)])
def test_every_model_on_the_path_is_optimal(samples, features, signal, classes, grouped):
    for seed in range(2):
        X, y = simulate(samples, features, classes, seed, signal)
        groups = np.random.default_rng(seed).integers(0, max(2, features // 4), features) if grouped else None
        path = lasso_path(X, y, groups=groups)
        assert path.converged.all()
        assert worst_violation(path, X, y, groups) < 2.02e-3
        assert not path.coefficients[0].any()
        assert path.coefficients[1].any()


@pytest.mark.parametrize(("options", "bound"), [({}, 0.02), ({"tolerance": 1e-7}, 1e-4)])
def test_the_path_is_glmnets(reference_data, options, bound):
    table = pd.read_csv(reference_data / "aml-359/means.csv")
    expected = pd.read_csv(reference_data / "reference/glmnet_path.csv").to_numpy()
    X = table.iloc[:, 3:].to_numpy()
    path = lasso_path(X, table.label.str.lower() == "aml", **options)
    assert_allclose(path.lambdas, expected[:, 0], rtol=1e-9)
    assert np.abs((path.coefficients - expected[:, 2:]) * X.std(axis=0)).max() < bound
    assert_allclose(path.intercepts + path.coefficients @ path.means, expected[:, 1:] @ [1, *path.means], atol=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_vanishing_penalty_gives_plain_logistic_regression(classes):
    X, y = simulate(300, 4, classes)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(X, y).predict_proba(X)
    assert_allclose(lasso_path(X, y, [1e-8]).probabilities(X, 0), expected, atol=1e-5)


def test_the_intercept_is_not_penalised():
    X, _ = simulate(100, 3)
    assert_allclose(lasso_path(X, np.arange(100) < 7, [10.0]).intercepts, np.log(7 / 93))


def test_constant_columns_and_copies_change_nothing():
    X, y = simulate(80, 5)
    plain = lasso_path(X, y)
    padded = lasso_path(np.column_stack([X, np.full(80, 0.1), np.zeros(80), X[:, 0], 100 - 3 * X[:, 1]]), y)
    assert not padded.coefficients[:, 5:].any()
    assert_allclose(padded.coefficients[:, :5], plain.coefficients)


def test_near_copies_and_outliers_converge():
    X, y = simulate(80, 5)
    X[0, 1] *= 1e6
    X = np.column_stack([X, X[:, 0].astype(np.float32), X[:, 2] + 1e-4 * X[:, 2].std() * np.sin(np.arange(80))])
    path = lasso_path(X, y)
    assert path.converged.all()
    assert worst_violation(path, X, y) < 2.02e-3


@pytest.mark.parametrize("features", [0, 2])
def test_features_that_never_vary_give_the_class_shares(features):
    X = np.ones((4, features))
    assert_allclose(lasso_path(X, list("aaab")).probabilities(X, -1), [[0.75, 0.25]] * 4)


def test_separable_classes_end_the_path_early_with_finite_coefficients():
    path = lasso_path(np.r_[1:6, 11:16][:, None], np.arange(10) >= 5)
    assert len(path.lambdas) < 100
    assert path.deviance_explained[-2] < 0.999 < path.deviance_explained[-1]
    assert np.isfinite(path.coefficients).all()


def test_given_penalties_are_answered_in_their_order_even_from_a_cold_start():
    X, y = simulate(60, 20, signal=20)
    path = lasso_path(X, y, [1e-5, 0.1, 1e-5, 0.003])
    assert_array_equal(path.lambdas, [1e-5, 0.1, 1e-5, 0.003])
    assert worst_violation(path, X, y) < 2.02e-3
    assert worst_violation(lasso_path(X, y, [1e-5]), X, y) < 2.02e-3


def test_a_tolerance_that_cannot_be_met_is_reported():
    assert not lasso_path(*simulate(50, 5), [0.01], tolerance=1e-30).converged.any()


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[1.0], [np.nan]], [0, 1], {}, "Feature 1 of sample 2"),
        ([[1.0], [2.0]], [1, 1], {}, "two classes"),
        ([[1.0], [2.0]], [0, np.nan], {}, "Sample 2 has no label"),
        ([[1.0], [2.0]], [0, 1, 1], {}, "one row for each of 3 samples"),
        ([[1.0], [2.0]], [0, 1], {"lambdas": [0.1, 0]}, "positive"),
        ([[1.0], [2.0]], [0, 1], {"groups": [1, 2]}, "group labels"),
    ],
)
def test_bad_input_is_named(X, y, options, message):
    with pytest.raises(InputError, match=message):
        lasso_path(X, y, **options)
