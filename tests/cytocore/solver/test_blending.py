import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from cytocore.errors import InputError
from cytocore.measurements import FeatureTable
from cytocore.predictors.auto import LEVELS, feature_sets, normal_scores
from cytocore.predictors.registry import make_predictor
from cytocore.predictors.storage import StoredModel, read_model, write_model
from cytocore.solver import blending, calibration
from tests.cytocore.predictors import real_cohorts
from tests.cytocore.predictors.cohorts import held_out_scores, splits


def table(values):
    return FeatureTable([f"M{column}" for column in range(values.shape[1])], values)


@pytest.mark.parametrize("sizes", [(30, 30), (200, 2), (20, 9, 3, 40)])
def test_calibration_reaches_the_optimum_of_its_objective(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    truth = np.eye(len(sizes))[y]
    scores = np.random.default_rng(0).normal(size=(4, *truth.shape)) + np.multiply.outer([-3, 0, 1, 20], truth)
    doubt = 0.5 / (np.array(sizes)[y, None] + 1)
    targets = np.where(truth, 1 - doubt, doubt / (len(sizes) - 1))
    found = calibration.calibrate(scores, y)
    for own, slope, intercepts in zip(scores, found.slopes, found.intercepts, strict=True):

        def objective(point, own=own):
            prior = calibration.PRIOR_PRECISION * (point[0] - calibration.PRIOR_SLOPE) ** 2 / 2
            return prior - (targets * log_softmax(point[0] * own + point[1:], axis=1)).sum()

        bounds = [(calibration.LEAST_SLOPE, None)] + [(None, None)] * len(sizes)
        assert (
            objective(np.r_[slope, intercepts]) <= minimize(objective, np.ones(len(bounds)), bounds=bounds).fun + 1e-5
        )
        assert slope > 0


@pytest.mark.parametrize("features", [5, 50])
def test_shrinkage_lda_is_its_formula_for_tall_and_wide_data(features):
    y = np.arange(21) % 3
    X = np.random.default_rng(0).normal(size=(21, features)) + y[:, None]
    centres = np.array([X[y == label].mean(axis=0) for label in range(3)])
    within = np.cov((X - centres[y]).T, ddof=0)
    for shrinkage, found in zip(blending.SHRINKAGES, blending._shrinkage_lda(X, np.eye(3)[y]), strict=True):
        shrunk = (1 - shrinkage) * within + shrinkage * np.diag(np.diag(within) + 0.01)
        expected = np.linalg.solve(shrunk, (centres - centres.mean(axis=0)).T)
        assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_close_to_the_true_ones(classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(2400, 12))
    true = softmax(X[:, :classes] * 1.5 + np.arange(classes), axis=1)
    y = (true.cumsum(axis=1) < random.random((len(X), 1))).sum(axis=1)
    predictor = make_predictor("auto").fit(table(X[:400]), y[:400])
    assert np.abs(predictor.predict_proba(table(X[400:])) - true[400:]).mean() < 0.05
    assert sum(predictor.blend().values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("carriers", "shift", "spoil", "winner"),
    [(2, 2.0, np.copy, "lasso"), (300, 0.3, np.copy, "LDA"), (8, 1.3, lambda X: np.exp(4 * X), "as ranks")],
)
def test_the_blend_follows_the_kind_of_signal(carriers, shift, spoil, winner):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 300))
    X[:, :carriers] += shift * y[:, None]
    X = spoil(X)
    predictor = make_predictor("auto").fit(table(X[:60]), y[:60])
    assert sum(weight for part, weight in predictor.blend().items() if winner in part) > 0.8
    assert roc_auc_score(y[60:], predictor.decision_function(table(X[60:]))) > 0.9


def test_cases_that_stray_either_way_are_found_and_explained():
    random = np.random.default_rng(0)
    y, X = (np.arange(400) % 3 == 0).astype(int), random.normal(size=(400, 30))
    X[:, 7] += y * random.choice([-6, 6], 400)
    predictor = read_model(
        write_model(StoredModel(make_predictor("auto").fit(table(X[:45]), y[:45]), ["a", "b"]))
    ).predictor
    assert roc_auc_score(y[45:], predictor.decision_function(table(X[45:]))) > 0.97
    assert predictor.weights().names[predictor.weights().values.argmax()] == "M7 (deviation)"
    contributions = predictor.contributions(table(X[45:]))
    assert contributions.names[np.abs(contributions.values).sum(axis=0).argmax()] == "M7"


@pytest.mark.parametrize("sizes", [(10, 3), (3, 3), (12, 5, 3)])
def test_a_tiny_wide_cohort_with_copies_and_constants_is_ranked_well_and_without_certainty(sizes):
    random = np.random.default_rng(0)
    y = np.r_[np.repeat(np.arange(len(sizes)), sizes), np.arange(90) % len(sizes)]
    X = random.normal(size=(len(y), 200)) + random.normal(0, 0.5, (len(sizes), 200))[y]
    X, n = np.hstack([X, X[:, :50], np.ones((len(y), 20))]), sum(sizes)
    probabilities = make_predictor("auto").fit(table(X[:n]), y[:n]).predict_proba(table(X[n:]))
    assert roc_auc_score(y[n:] == y.max(), probabilities[:, -1]) > 0.95
    assert probabilities.min() > 1e-3


def test_a_patients_repeated_samples_do_not_make_noise_look_certain():
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(40), 4)
    X = random.normal(size=(40, 100))[patients] + random.normal(0, 0.05, (160, 100))
    predictor = make_predictor("auto").fit(table(X), patients % 2, patients)
    assert np.abs(predictor.predict_proba(table(random.normal(size=(200, 100)))) - 0.5).mean() < 0.15


def test_two_patients_a_class_are_the_least():
    values = np.array([[0.0], [1.0], [0.1], [1.1]])
    assert make_predictor("auto").fit(table(values), [0, 1, 0, 1]).predict(table(values)).tolist() == [0, 1, 0, 1]
    with pytest.raises(InputError, match="only one patient"):
        make_predictor("auto").fit(table(values), [0, 1, 0, 0])


def test_ranks_rise_with_the_value_and_ties_share_one():
    training = np.r_[np.zeros(60), np.arange(1.0, 41)][:, None]
    scores = normal_scores(np.array([[-1e9], [0], [5], [30], [1e3], [1e9]]), np.quantile(training, LEVELS, axis=0))[
        :, 0
    ]
    assert (np.diff(scores[:5]) > 0).all()
    assert scores[4] == scores[5] == pytest.approx(-scores[0])


def test_feature_sets_grow_and_never_repeat():
    assert list(feature_sets(["T1:A", "B"])) == ["All features"]
    assert list(feature_sets(["A:mean", "A:sd"])) == ["Means", "All features"]
    assert list(feature_sets(["A:mean", "A:skew"])) == ["Means", "All features"]
    assert [len(columns) for columns in feature_sets(["A:mean", "A:sd", "A:skew"]).values()] == [1, 2, 3]


def test_auto_beats_the_paper_and_not_chance_on_the_aml_study(reference_data):
    features, y = real_cohorts.aml_table(reference_data / "aml-359/means_and_sds.csv")
    scores = [held_out_scores(make_predictor("auto"), features, y, splits(y, 10, seed)) for seed in range(2)]
    assert np.mean([roc_auc_score(y, each) for each in scores]) >= 0.993
    assert np.mean([np.sum((each > 0) != y) for each in scores]) <= 4
    shuffled = np.random.default_rng(0).permutation(y)
    assert (
        0.37
        < roc_auc_score(shuffled, held_out_scores(make_predictor("auto"), features, shuffled, splits(shuffled)))
        < 0.63
    )


@pytest.mark.parametrize(("name", "least"), [("crohn", 0.985), ("hiv", 0.85), ("aml_tube4", 0.99)])
def test_auto_on_real_events(reference_data, name, least):
    cohort, y = getattr(real_cohorts, name)(reference_data)
    assert roc_auc_score(y, held_out_scores(make_predictor("auto"), cohort, y, splits(y, 10))) >= least
