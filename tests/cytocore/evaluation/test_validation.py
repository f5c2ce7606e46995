import json

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

import cytocore
from cytocore.errors import InputError
from cytocore.evaluation.design import plan
from cytocore.evaluation.interpretation import evaluate, interpret, score_samples
from cytocore.evaluation.outcome import define_outcome
from cytocore.evaluation.panel_order import Costs
from cytocore.evaluation.reduction import Reduction
from cytocore.evaluation.validation import report, run_repeats
from cytocore.measurements import FeatureTable
from cytocore.predictors.registry import make_predictor

NAMES = [f"T{tube}:{label}" for tube in (1, 2, 3) for label in ("FSC", f"CD{tube}0-PE", f"CD{tube}1-FITC")]


def simulated(samples=60, shifts=(("T2:CD20-PE", 2.0),), classes=("normal", "AML"), seed=0):
    codes = np.arange(samples) % len(classes)
    values = np.random.default_rng(seed).normal(size=(samples, len(NAMES)))
    for name, shift in shifts:
        values[:, NAMES.index(name)] += shift * codes
    return FeatureTable(NAMES, values), [classes[code] for code in codes]


def test_the_estimate_equals_scikit_learns_on_the_same_folds():
    table, labels = simulated()
    result = cytocore.cross_validate(table, labels, methods=["mean_lda"], folds=5, repeats=2, seed=3)
    y, areas = np.array(labels) == "AML", []
    for repeat in range(2):
        scores = np.empty(len(y))
        for train, test in plan(define_outcome(labels), folds=5, seed=3).splits(repeat):
            model = LinearDiscriminantAnalysis().fit(table.values[train], y[train])
            scores[test] = model.decision_function(table.values[test])
        areas.append(roc_auc_score(y, scores))
    assert result["methods"]["mean_lda"]["auc_roc"] == pytest.approx(np.mean(areas))


def test_no_number_depends_on_how_the_work_is_split():
    table, labels = simulated()
    design, predictor = plan(define_outcome(labels), folds=3, repeats=3), make_predictor("mean_lasso")
    pieces = {repeat: json.loads(json.dumps(run_repeats(predictor, table, design, [repeat]))) for repeat in (2, 0, 1)}
    split = report(design, {"mean_lasso": pieces[0] + pieces[1] + pieces[2]})
    assert split == cytocore.cross_validate(table, labels, folds=3, repeats=3)
    assert split["methods"]["mean_lasso"]["chosen"]["tubes"][0] == {"name": "T2", "frequency": 1}


def test_copies_of_a_patient_cannot_vouch_for_each_other():
    table, labels = simulated(samples=12, shifts=())
    copies = np.repeat(np.arange(12), 6)
    arguments = table.take(copies), [labels[row] for row in copies]
    leaky = cytocore.cross_validate(*arguments, methods=["mean_lda"], repeats=2)
    grouped = cytocore.cross_validate(*arguments, copies.astype(str), methods=["mean_lda"], repeats=2)
    assert leaky["methods"]["mean_lda"]["auc_roc"] > 0.9 > 0.75 > grouped["methods"]["mean_lda"]["auc_roc"]
    assert grouped["folds"] == 6


@pytest.mark.parametrize("site_count", [3, 14])
def test_a_held_out_site_and_its_patients_are_never_trained_on(site_count):
    random = np.random.default_rng(site_count)
    patients, sites = random.integers(90, size=120), random.integers(site_count, size=120).astype(str)
    design = plan(define_outcome(["AML" if p % 2 else "normal" for p in patients], patients), sites=sites, repeats=2)
    for repeat in range(design.repeats):
        splits = design.splits(repeat)
        assert sorted(np.concatenate([test for _, test in splits])) == list(range(120))
        for train, test in splits:
            assert not set(sites[train]) & set(sites[test])
            assert not set(patients[train]) & set(patients[test])


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("AAnnnnnn", {}, '"A" has 2'),
        ("AAAAnnnnnn", {"folds": 5}, '"A" has 4, and cross-validation with 5 folds'),
        ("AAAnnnnnn", {"folds": 2}, 'leaves 1 "A"'),
        ("AAAnnnn", {"sites": "xxxxyyy"}, 'Every "A" sample comes from "x"'),
        ("AAAnnnn", {"sites": "xxyxxyy"}, 'holding out "x" leaves 1 "A"'),
    ],
)
def test_a_design_that_cannot_be_learned_from_is_refused(labels, options, message):
    with pytest.raises(InputError, match=message):
        plan(define_outcome(list(labels), positive="A"), **options)


def test_shuffles_keep_each_patient_whole_and_each_sites_mix():
    patients = np.repeat(np.arange(24), 2)
    outcome = define_outcome(["AML" if p % 3 == 0 else "normal" for p in patients], patients)
    sites = (patients < 9).astype(str)
    codes = plan(outcome, sites=sites).shuffled(0).outcome.codes
    assert (codes != outcome.codes).any()
    assert (codes[::2] == codes[1::2]).all()
    assert codes[patients < 9].sum() == outcome.codes[patients < 9].sum()


def test_the_permutation_test_tells_signal_from_noise():
    def p_value(**simulation):
        result = cytocore.cross_validate(
            *simulated(**simulation), methods=["mean_lda"], folds=3, repeats=1, permutations=9
        )
        return result["methods"]["mean_lda"]["permutation_test"]["p_value"]

    assert p_value() == 0.1
    assert 0.35 < np.mean([p_value(shifts=(), seed=seed) for seed in range(12)]) < 0.75


def test_reduction_finds_the_one_telling_antibody_and_heeds_its_cost():
    table, labels = simulated(samples=120, shifts=[("T2:CD20-PE", 7), ("T3:CD31-FITC", 6)])
    options = {"method": "mean_lda", "folds": 3, "repeats": 1}
    result = cytocore.reduce_panel(table, labels, **options)
    assert [point["tube_count"] for point in result["frontier"]] == [1, 2, 3]
    assert result["recommended"]["channels"] == ["T2:FSC", "T2:CD20-PE"]
    priced = cytocore.reduce_panel(table, labels, costs=Costs(named={"cd20": 50}), **options)
    assert (priced["recommended"]["antibodies"], priced["recommended"]["cost"]) == (["T3:CD31-FITC"], 2)
    with pytest.raises(InputError, match="no tube or antibody CD99"):
        cytocore.reduce_panel(table, labels, costs=Costs(named={"CD99": 1}), **options)


def test_panels_chosen_from_noise_stay_at_chance():
    names = [f"gene{number}" for number in range(300)]
    table = FeatureTable(names, np.random.default_rng(1).normal(size=(60, 300)))
    result = cytocore.reduce_panel(table, ["AML", "normal"] * 30, method="mean_lda", folds=4, repeats=1)
    assert np.mean([point["auc_roc"] for point in result["antibody_frontier"]]) < 0.65


def test_a_reduction_is_the_same_in_pieces():
    table, labels = simulated()
    reduction = Reduction(make_predictor("mean_lda"), table, plan(define_outcome(labels), folds=3, repeats=2), Costs())
    assert reduction.run([0, 1]) == reduction.run([0]) + reduction.run([1])


@pytest.mark.parametrize("classes", [("normal", "AML"), ("M1", "M2", "M3")])
def test_new_samples_get_calls_whose_contributions_add_up(classes):
    table, labels = simulated(shifts=[("T2:CD20-PE", 8)], classes=classes)
    predictor = make_predictor("mean_lasso").fit(table, define_outcome(labels).codes)
    new, truth = simulated(shifts=[("T2:CD20-PE", 8)], classes=classes, seed=1)
    rows = score_samples(predictor, new, classes)
    agreed = sum(row["call"] == label for row, label in zip(rows, truth, strict=True))
    assert agreed >= 57
    assert evaluate(predictor, new, define_outcome(truth))["methods"]["mean_lasso"]["errors"] == 60 - agreed
    for row in rows:
        total = row["baseline"] + sum(term["contribution"] for term in row["contributions"])
        assert total == pytest.approx(row["decision_value"])
    assert interpret(predictor, classes)["coefficients"][0]["feature"] == "T2:CD20-PE"
