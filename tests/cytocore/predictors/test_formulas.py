"""Each fast method equals the plain statement of its formulas."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from cytocore.measurements import FeatureTable
from cytocore.predictors import edf_lasso, projection
from cytocore.predictors.gmlvq import least_error_threshold
from cytocore.predictors.novelty import TrainingRange
from cytocore.predictors.registry import make_predictor
from cytocore.predictors.vilar_grids import histogram_channels
from cytocore.solver.selection import choose_lambda
from cytocore.statistics.expansion import Expansion, project
from cytocore.statistics.histograms import histogram
from cytocore.statistics.moments import six_moments
from cytocore.statistics.scatter import scatter
from cytocore.statistics.tables import feature_table, pooled_moments
from cytocore.statistics.tallies import tally
from tests.cytocore.predictors import plain
from tests.cytocore.predictors.cohorts import dream_like, held_out_scores, make_cohort, splits


def random_table(samples, features, classes, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(samples) % classes
    values = random.normal(size=(samples, features)) + random.normal(0, 0.6, (classes, features))[y]
    return FeatureTable([f"f{column}" for column in range(features)], 5 + values * np.arange(1, features + 1)), y


@pytest.mark.parametrize("count", [4, 5, 6, 7, 1001])
def test_moments_equal_scipys(count):
    events = np.random.default_rng(count).lognormal(size=(3, count)).astype(np.float32) - 2
    assert_allclose(six_moments(events), plain.moments(events), rtol=1e-10, atol=1e-12)


def test_undefined_moments_are_zero():
    assert_array_equal(six_moments(np.full((1, 999), 0.1, np.float32)), [np.float32([0.1, 0, 0, 0, 0.1, 0])])
    assert_array_equal(six_moments(np.float32([[3]])), [[3, 0, 0, 0, 3, 0]])
    assert_allclose(six_moments(np.float32([[1, 3]])), [[2, 2**0.5, 0, 0, 2, 2]])


def test_channels_of_every_tube_are_pooled_event_by_event():
    cohort, _ = dream_like(samples=2)
    table = pooled_moments(cohort)
    first, second = (tube.events() for tube in cohort.samples[1].values())
    shared, own = [0, 1, 4], [2, 3, 5, 6]
    parts = np.hstack([first[shared], second[shared]]), first[own], second[own]
    assert_allclose(table.values[1], np.vstack([plain.moments(part) for part in parts]).ravel(), rtol=1e-9)
    assert table.names[12:19:6] == ["CD45:mean", "T1:CD7:mean"]


def test_pooled_moments_follow_a_replaced_tube():
    cohort, _ = dream_like(samples=2)
    before = pooled_moments(cohort).values[0, 0]
    cohort.samples[0]["T2"] = cohort.samples[1]["T2"]
    pooled = np.hstack([tube.events()[0] for tube in cohort.samples[0].values()])
    assert before != pooled_moments(cohort).values[0, 0] == pytest.approx(pooled.mean(dtype=float))


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
def test_histograms_equal_numpys_also_on_the_edges(axes):
    random = np.random.default_rng(axes)
    edges = np.array([np.linspace(0.01, 0.91, 10), np.arange(10.0) - 4, np.geomspace(0.1, 5, 10), np.arange(10) / 8])
    events = np.array([random.choice([*row, *random.uniform(row[0] - 0.2, row[-1] + 0.2, 40)], 5000) for row in edges])
    events, rows = events.astype(np.float32), [3, 0, 2, 1][:axes]
    expected = np.histogramdd(events[rows].T.astype(float), list(edges[rows]))[0]
    assert_array_equal(histogram(events, rows, edges[rows]), expected.ravel())


def heavy_tailed(width):
    def draw(random, tube, label):
        return random.standard_t(5, (width, 1100)) + random.normal(0.5 * label, 0.2, (width, 1))

    return make_cohort({"T": [f"M{number}" for number in range(width)]}, draw, samples=12)


@pytest.mark.parametrize("extreme_events", [64, 1], ids=["ends guessed well", "ends guessed badly"])
@pytest.mark.parametrize("make", [dream_like, lambda: heavy_tailed(3), lambda: heavy_tailed(13)])
def test_edf_lasso_equals_its_plain_statement(make, extreme_events, monkeypatch):
    monkeypatch.setattr(projection, "EXTREME_EVENTS", extreme_events)
    monkeypatch.setattr(projection, "TUBES_AT_ONCE", 5)
    monkeypatch.setattr(projection, "RIDGE", 0)
    monkeypatch.setattr(edf_lasso, "PROJECTIONS_AT_ONCE", 2)
    cohort, y = make()
    folds = splits(y)
    scores = held_out_scores(make_predictor("edf_lasso", criterion="deviance"), cohort, y, folds)
    for train, test in folds:
        by_tube = [[sample[tube].events() for sample in cohort.samples] for tube in cohort.panel]
        distances = np.hstack([plain.edf_distances(tubes, y, train) for tubes in by_tube])
        chosen = choose_lambda(distances[train], y[train], criterion="deviance")
        assert chosen.coefficients.any()
        assert_allclose(scores[test], distances[test] @ chosen.coefficients + chosen.intercept, rtol=1e-6)


def test_vilar_equals_its_plain_statement():
    cohort, y = dream_like()
    cohort.samples[0]["T1"].values[0] = 50  # all outside: these histograms count for nothing
    folds = splits(y)
    scores = held_out_scores(make_predictor("vilar", preparation=[]), cohort, y, folds)
    samples = [[tube.events() for tube in sample.values()] for sample in cohort.samples]
    for train, test in folds:
        assert_allclose(scores[test], plain.vilar_log_odds(samples, y, train)[test], rtol=1e-9)


@pytest.mark.parametrize(
    ("panel", "expected"),
    [
        ({"T": ["A", "B"]}, ["A", "B"]),
        ({"T": ["FSC", "SSC"]}, ["SSC FSC"]),
        ({"T": ["A", "CD45", "SSC"]}, ["SSC CD45 A"]),
        ({"T": ["FSC", "A", "CD3"], "U": ["CD3", "B"]}, ["CD3 FSC A", "CD3 B"]),
    ],
)
def test_vilars_backbone_comes_from_the_panel(panel, expected):
    cohort, _ = make_cohort(panel, None, samples=0)
    assert [" ".join(channel.marker for channel in each) for each in histogram_channels(cohort)] == expected


def test_an_extreme_patient_moves_no_edge_of_vilars_and_still_counts():
    cohort, y = make_cohort({"T": ["A"]}, lambda random, *_: random.uniform(2.1, 4.9, (1, 200)), samples=12)
    cohort.samples[1]["T"].values[:] += 10
    cohort.samples[3]["T"].values[:] += 20
    scores = held_out_scores(make_predictor("vilar", preparation=[]), cohort, y, splits(y, 6))
    assert set(np.argsort(scores)[-2:]) == {1, 3}
    assert len(cohort.samples[0]["T"].statistics) == 2  # its summary, and one histogram for all folds


@pytest.mark.parametrize(("samples", "features", "classes"), [(30, 6, 2), (12, 40, 2), (30, 5, 3)])
def test_gmlvq_equals_its_plain_statement(samples, features, classes):
    table, y = random_table(samples + 6, features, classes)
    fitted = make_predictor("gmlvq", steps=25).fit(table.take(range(samples)), y[:samples])
    z = (table.values - table.values[:samples].mean(axis=0)) / table.values[:samples].std(axis=0)
    prototypes, omega = plain.gmlvq(z[:samples], y[:samples], steps=25)
    d = (((z[:, None] - prototypes) @ omega.T) ** 2).sum(axis=2)
    rival = np.column_stack([np.delete(d, label, axis=1).min(axis=1) for label in range(classes)])
    expected = (rival - d) / (rival + d)
    assert_allclose(fitted.decision_function(table), expected[:, 1] if classes == 2 else expected, atol=1e-6)
    assert_allclose(fitted.weights().values, np.diag(omega.T @ omega), atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_no_threshold_makes_fewer_training_errors(seed):
    random = np.random.default_rng(seed)
    scores, y = random.uniform(-0.9, 0.9, 15).round(1), random.integers(2, size=15)
    least = min(((scores > threshold) != y).sum() for threshold in np.arange(-0.95, 1, 0.1))
    assert ((scores > least_error_threshold(scores, y)) != y).sum() == least


@pytest.mark.parametrize("classes", [2, 3])
def test_mean_lda_equals_scikit_learns(classes):
    table, y = random_table(41, 5, classes)
    reference = LinearDiscriminantAnalysis(solver="lsqr").fit(table.values, y)
    unbiased = np.linalg.inv(reference.covariance_ * len(y) / (len(y) - classes))
    offsets = table.values[:, None] - reference.means_
    joint = reference.priors_ * np.exp(-np.einsum("skf,fg,skg->sk", offsets, unbiased, offsets) / 2)
    probabilities = make_predictor("mean_lda").fit(table, y).predict_proba(table)
    assert_allclose(probabilities, joint / joint.sum(axis=1, keepdims=True), atol=1e-8)


def test_mean_lda_shrinks_the_covariance_of_a_wide_table():
    table, y = random_table(12, 30, 2)
    z = (table.values - table.values.mean(axis=0)) / table.values.std(axis=0)
    centres = np.array([z[y == label].mean(axis=0) for label in (0, 1)])
    covariance = (z - centres[y]).T @ (z - centres[y]) / 10
    trace, squares = np.trace(covariance), np.trace(covariance @ covariance)
    shrinkage = min((squares + trace**2) / (11 * (squares - trace**2 / 30)), 1)
    shrunk = (1 - shrinkage) * covariance + shrinkage * trace / 30 * np.eye(30)
    expected = np.linalg.solve(shrunk, centres[1] - centres[0])
    assert_allclose(make_predictor("mean_lda").fit(table, y).weights().values, expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_mean_lasso_is_the_penalised_fit_of_the_means(classes):
    cohort, y = dream_like(samples=45, classes=classes, events=50, effect=0.04)
    fitted = make_predictor("mean_lasso").fit(cohort, y)
    means = np.array([np.hstack([t.events().mean(axis=1, dtype=float) for t in s.values()]) for s in cohort.samples])
    z = (means - means.mean(axis=0)) / means.std(axis=0)
    penalty = fitted.path().lambdas[fitted.path().chosen]
    reference = LogisticRegression(C=1 / (penalty * len(y)), l1_ratio=1, solver="saga", tol=1e-8, max_iter=20_000)
    assert fitted.weights().values.any()
    assert_allclose(fitted.predict_proba(cohort), reference.fit(z, y).predict_proba(z), atol=2e-3)


def test_about_one_gaussian_sample_in_a_hundred_is_flagged_as_novel():
    tables = (random_table(220, 10, 1, seed)[0] for seed in range(40))
    found = [TrainingRange.of(table.take(range(20))).departures(table.take(range(20, 220))) for table in tables]
    assert 0.003 < np.mean([[bool(departures) for departures in each] for each in found]) < 0.015


def test_group_lasso_keeps_or_drops_whole_tubes():
    cohort, y = dream_like(samples=40)
    fitted = make_predictor("group_lasso").fit(feature_table(cohort), y)
    kept = np.count_nonzero(fitted.path().coefficients.reshape(-1, 2, 7), axis=2)
    assert set(kept.ravel()) == {0, 7}
    assert fitted.needs_.tubes == ["T2"]


@pytest.mark.parametrize("classes", [2, 3])
def test_edf_lasso_credits_the_markers_that_carry_the_class(classes):
    cohort, y = dream_like(classes=classes)
    contributions = make_predictor("edf_lasso").fit(cohort, y).contributions(cohort)
    sizes = np.abs(contributions.values).reshape(len(y), len(contributions.names), -1).sum(axis=(0, 2))
    carriers = np.isin(contributions.names, ["T2:CD34", "T2:CD117"][: classes - 1])
    assert sizes[carriers].sum() > 0.75 * sizes.sum()


def test_a_shift_in_one_channel_moves_the_expanded_columns_in_its_name_alone():
    events = np.random.default_rng(0).uniform(0.5, 1.5, (3, 20_000)).astype(np.float32)
    expansion = Expansion.for_channels(3)
    expansion = replace(expansion, centre=expansion.means(events))
    events[1] += 0.5
    shifts = expansion.shifts_by_channel(events)
    assert_allclose(shifts.sum(axis=0), expansion.means(events), atol=1e-12)
    assert_allclose(shifts[1], expansion.means(events), atol=1e-3)


@pytest.mark.parametrize("cancelling", [0, 1e3, 1e7])
def test_tallies_are_those_of_double_precision(cancelling):
    random = np.random.default_rng(0)
    events = random.uniform(0.2, 1, (2, 5001)).astype(np.float32)
    events[1] = events[0] + np.float32(1 / (1 + cancelling)) * events[1]
    expansion = Expansion.for_channels(2)
    directions = random.normal(0, 3, (9, 6))
    directions[:2] += [[cancelling], [-cancelling]]
    places = np.hstack(list(project(events, expansion, directions)))
    offsets = 10 - np.median(places, axis=1)
    bins = np.searchsorted([-1e-7, *np.arange(20) + 1e-7], places + offsets[:, None])
    expected = [np.bincount(own, minlength=22) for own in bins]
    assert_array_equal(tally(events, expansion, directions, offsets, 20), expected)


@pytest.mark.parametrize(("channels", "count"), [(1, 1), (2, 457), (7, 1000), (12, 50), (13, 50)])
@pytest.mark.parametrize("level", [0, 1e4], ids=["around zero", "far from zero"])
def test_a_tubes_scatter_is_that_of_its_expanded_columns(channels, count, level):
    events = np.random.default_rng(channels).normal(level, 2, (channels, count)).astype(np.float32)
    expansion = Expansion.for_channels(channels)
    columns = np.hstack(list(project(events, expansion, np.eye(len(expansion.centre)))))
    centred = columns - columns.mean(axis=1, keepdims=True)
    expected, upper = centred @ centred.T, np.triu_indices(len(columns))
    sizes = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    [found_count], means, products = np.split(scatter(events), [1, 1 + len(columns)])
    assert found_count == count
    assert_allclose(means, columns.mean(axis=1), rtol=1e-10)
    assert (np.abs(products - expected[upper]) <= 1e-10 * sizes[upper]).all()


def test_constant_columns_get_no_weight():
    def draw(random, tube, label):
        marker = random.uniform(1, 2 + label, 500)
        return np.array([marker, marker, np.full(500, 0.3)])

    cohort, y = make_cohort({"T": ["A", "B", "C"]}, draw, samples=12)
    [tube] = make_predictor("edf_lasso").fit(cohort, y).model_.tubes
    c, reciprocal_of_c, square_of_c, a_over_b, b_over_a = 2, 5, 8, 10, 11
    assert not tube.projections[0].direction[[c, reciprocal_of_c, square_of_c, a_over_b, b_over_a]].any()
