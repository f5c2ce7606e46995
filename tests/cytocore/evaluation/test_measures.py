import csv
from itertools import combinations
from math import comb, log10

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit
from sklearn import metrics

import cytocore
from cytocore.errors import InputError
from cytocore.evaluation import intervals
from cytocore.evaluation.confounding import check_confounding
from cytocore.evaluation.delong import roc_area
from cytocore.evaluation.dream import dream_score
from cytocore.evaluation.held_out import HeldOut
from cytocore.evaluation.performance import validate_classes
from cytocore.evaluation.ranking import rank, verdict_of
from cytocore.targets import define_classes, define_survival


def validate(target, log_odds, calls):
    zeros = np.zeros(calls.shape, dtype=int)
    held_out = HeldOut(log_odds, calls, zeros, zeros, zeros, True)
    return validate_classes(target, {"one": held_out}, {"one": verdict_of(0.5, 1)}, None)


def test_delong_matches_r_proc(reference_data):
    scores = np.genfromtxt(reference_data / "reference/delong_scores.csv", delimiter=",", names=True)
    expected = list(csv.DictReader((reference_data / "reference/delong_expected.csv").read_text().splitlines()))
    assert expected
    for row in expected:
        test = cytocore.delong_test(scores["aml"], scores[row["a"]], scores[row["b"]])
        assert (test.auc_a, test.auc_b, test.p_value) == pytest.approx(
            [float(row[key]) for key in ("auc_a", "auc_b", "p")], rel=1e-9
        )


def test_copies_of_a_patients_sample_add_no_evidence():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    a, b = rng.normal(size=(2, 40)) + np.outer([2, 1], y)
    copies = np.repeat(np.arange(40), 5)
    repeated = cytocore.delong_test(y[copies], a[copies], b[copies], patients=copies)
    assert repeated.p_value == pytest.approx(cytocore.delong_test(y, a, b).p_value)
    assert cytocore.delong_test(y, a, 2 * a).p_value == 1


@pytest.mark.parametrize(("y", "scores"), [([1, 1, 1, 1], [1, 2, 3, 4]), ([0, 0, 1, 1], [1, 2, np.nan, 4])])
def test_delong_refuses_what_it_cannot_test(y, scores):
    with pytest.raises(InputError):
        cytocore.delong_test(y, scores, [4, 3, 2, 1])


@pytest.mark.parametrize("seed", range(5))
def test_two_class_measures_match_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(80) < 0.3
    scores = ((rng.random((3, 80)) + 0.6 * y) / 1.6).round(1).clip(0.1, 0.9)
    target = define_classes(["AML" if case else "normal" for case in y])
    summary = validate(target, logit(scores)[:, None], (scores > 0.5).astype(int))["methods"]["one"]
    for key, measure in {
        "auc_roc": metrics.roc_auc_score,
        "auc_pr": metrics.average_precision_score,
        "brier_score": metrics.brier_score_loss,
        "sensitivity": lambda y, repeat: metrics.recall_score(y, repeat > 0.5),
        "specificity": lambda y, repeat: metrics.recall_score(~y, repeat <= 0.5),
        "confusion": lambda y, repeat: metrics.confusion_matrix(y, repeat > 0.5),
    }.items():
        np.testing.assert_allclose(summary[key], np.mean([measure(y, repeat) for repeat in scores], axis=0))
    drawn = summary["by_class"]["AML"]["curves"]
    assert 1 - np.trapezoid(drawn["false_positive_rate"], drawn["sensitivity"]) == pytest.approx(
        summary["auc_roc"], 1e-4
    )
    assert np.trapezoid(drawn["precision"], drawn["sensitivity"]) == pytest.approx(summary["auc_pr"], 1e-4)
    bins = summary["by_class"]["AML"]["calibration"]
    assert sum(row["observed"] * row["samples"] for row in bins) == pytest.approx(y.sum())


def test_many_class_measures_match_scikit_learn():
    rng = np.random.default_rng(1)
    y = rng.integers(4, size=90)
    shares = rng.dirichlet(np.ones(4), 90) * 0.8 + 0.2 * np.eye(4)[y]
    target = define_classes([f"type {code}" for code in y])
    found = validate(target, logit(shares).T[None], shares.argmax(axis=1)[None])
    summary = found["methods"]["one"]
    assert summary["auc_roc"] == pytest.approx(metrics.roc_auc_score(y, shares, multi_class="ovr"))
    assert summary["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, shares.argmax(axis=1)))
    assert [row["missed_by_all"] for row in found["samples"]] == list(shares.argmax(axis=1) != y)
    assert [row.methods["one"].call_score for row in found.samples] == pytest.approx(shares.max(axis=1))


@pytest.mark.parametrize(("cases", "controls", "shift"), [(10, 10, 3.0), (20, 100, 1.0)])
def test_roc_intervals_cover_the_true_area(cases, controls, shift):
    rng = np.random.default_rng(0)
    is_case = np.arange(cases + controls) < cases
    covered = 0
    for _ in range(300):
        area = roc_area(is_case, rng.normal(size=len(is_case)) + shift * is_case, np.arange(len(is_case)))
        low, high = intervals.roc_interval(area, cases, controls)
        covered += low <= stats.norm.cdf(shift / np.sqrt(2)) <= high
    assert covered / 300 >= 0.94


def test_wilson_interval_matches_scipy():
    assert intervals.wilson_interval(39 / 43, 43) == pytest.approx(
        stats.binomtest(39, 43).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("ranks", [(1, 2, 3, 4), (1, 2, 3, 7), (1, 3, 6, 12), (4, 9, 15, 20)])
def test_dream_score_matches_counting_every_ranking(ranks):
    found = np.arange(1, 5)
    rankings = np.array([ranks, *combinations(range(1, 23), 4)])
    areas = np.array([1 - (rankings - found).mean(axis=1) / 18, (found / rankings).mean(axis=1)])
    tails = np.mean(areas[:, 1:] >= areas[:, :1] - 1e-12, axis=1)
    assert dream_score(*areas[:, 0], 4, 18) == pytest.approx(-np.log10(tails).mean(), abs=0.06)


@pytest.mark.parametrize(("cases", "controls"), [(43, 316), (250, 300)])
def test_a_perfect_ranking_scores_the_number_of_rankings(cases, controls):
    assert dream_score(1, 1, cases, controls) == pytest.approx(log10(comb(cases + controls, cases)), abs=0.05)


@pytest.mark.parametrize("areas", [(0.3, 0.2), (0.6, 0.5), (0.95, 0.9), (0.999, 0.998)])
def test_the_dream_score_of_a_large_cohort_does_not_depend_on_its_shortcut(areas, monkeypatch):
    searched = dream_score(*areas, 60, 90)
    monkeypatch.setattr("cytocore.evaluation.dream.SEARCH_PATIENTS", 6)
    assert dream_score(*areas, 60, 90) == pytest.approx(searched, abs=0.1)


def test_only_an_annotation_that_tells_the_label_is_a_confounder():
    rng = np.random.default_rng(0)
    sick = np.arange(80) < 30
    patients = np.repeat(np.arange(80), 3)
    annotations = {
        "site": np.where(sick ^ (rng.random(80) < 0.1), "north", "south"),
        "age": rng.normal(50, 8, 80) + 20 * sick,
        "sex": rng.choice(["f", "m"], 80),
        "barcode": np.arange(80).astype(str),
        "subtype": np.where(sick, rng.choice(["M1", "M2"], 80), None),
    }
    target = define_classes(np.where(sick, "AML", "normal")[patients].tolist(), patients.tolist())
    rows = check_confounding(target, {name: values[patients].tolist() for name, values in annotations.items()})
    assert {row.annotation: row.confounded for row in rows} == {
        "site": True,
        "age": True,
        "sex": False,
        "barcode": False,
    }
    site = next(row for row in rows if row.annotation == "site")
    table = stats.contingency.crosstab(annotations["site"], sick).count
    assert site.p_value == pytest.approx(stats.chi2_contingency(table, correction=False).pvalue)


def test_numbered_batches_and_a_drift_are_found_and_unrelated_numbers_seldom():
    random = np.random.default_rng(0)
    target = define_classes(np.repeat(np.arange(40) % 2, 4))
    unrelated = {f"noise {number}": random.integers(20, 80, 160).tolist() for number in range(100)}
    annotations = {"run": np.repeat(np.arange(40), 4).tolist(), "day": (target.codes + random.random(160)).tolist()}
    found = {row.annotation for row in check_confounding(target, annotations | unrelated) if row.confounded}
    assert {"run", "day"} <= found
    assert len(found) <= 4


def test_a_site_has_the_auc_that_it_would_have_for_new_patients():
    sick = np.arange(200) < 100
    north = np.arange(200) % 100 < np.where(sick, 70, 25)
    rows = check_confounding(define_classes(sick), {"site": north.tolist(), "sex": (np.arange(200) % 2).tolist()})
    assert [(row.auc_roc, row.confounded) for row in rows] == [
        (pytest.approx(metrics.roc_auc_score(sick, north)), True),
        (0.5, False),
    ]


@pytest.mark.parametrize("kind", ["two classes", "four classes", "times"])
def test_the_variance_by_chance_is_that_of_random_scores(kind):
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(40), random.integers(1, 4, 40))
    if kind == "times":
        target = define_survival(random.exponential(size=40)[patients], (random.random(40) < 0.7)[patients], patients)
    else:
        target = define_classes(random.integers(2 if kind == "two classes" else 4, size=40)[patients], patients)
    columns, fold_of = 4 if kind == "four classes" else 1, (patients % 3)[None]
    rankings = []
    for _ in range(300):
        scores = random.normal(size=(columns, 40))[:, patients]
        rankings.append(rank(target, (scores - scores.mean(axis=0) if columns > 1 else scores)[None], fold_of))
    assert np.var([each.area.value for each in rankings]) == pytest.approx(rankings[0].chance_variance, rel=0.25)
