from dataclasses import replace

import msgspec
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

import cytocore
from cytocore.errors import InputError
from cytocore.evaluation.design import plan
from cytocore.evaluation.fitting import fit, score_folds
from cytocore.evaluation.held_out import Repeat
from cytocore.evaluation.interpretation import interpret
from cytocore.evaluation.panel_order import Costs
from cytocore.evaluation.reduction import Reduction
from cytocore.evaluation.validation import Runner, Trial, as_measurements, assess, ranking_of, report
from cytocore.measurements import FeatureTable
from cytocore.predictors.registry import make_predictor
from cytocore.targets import define_classes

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
        for train, test in plan(define_classes(labels), folds=5, seed=3).splits(repeat):
            model = LinearDiscriminantAnalysis().fit(table.values[train], y[train])
            scores[test] = model.decision_function(table.values[test])
        areas.append(roc_auc_score(y, scores))
    assert result["methods"]["mean_lda"]["auc_roc"] == pytest.approx(np.mean(areas))


def test_no_number_depends_on_how_the_work_is_split():
    table, labels = simulated()
    design, predictor = plan(define_classes(labels), folds=3, repeats=3), make_predictor("mean_lasso")
    runner = Runner(predictor, table, design)
    pieces = {repeat: msgspec.json.encode(runner.run([repeat])[0]) for repeat in (2, 0, 1)}
    repeats = [msgspec.json.decode(pieces[repeat], type=Repeat) for repeat in range(3)]
    split = report(design, {"mean_lasso": Trial(repeats, runner.verdict())})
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
    design = plan(define_classes(["AML" if p % 2 else "normal" for p in patients], patients), sites=sites, repeats=2)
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
        plan(define_classes(list(labels), positive="A"), **options)


def test_shuffles_keep_each_patient_whole_and_each_sites_mix():
    patients = np.repeat(np.arange(24), 2)
    target = define_classes(["AML" if p % 3 == 0 else "normal" for p in patients], patients)
    sites = (patients < 9).astype(str)
    codes = plan(target, sites=sites).shuffled(0).target.codes
    assert (codes != target.codes).any()
    assert (codes[::2] == codes[1::2]).all()
    assert codes[patients < 9].sum() == target.codes[patients < 9].sum()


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
    reduction = Reduction(make_predictor("mean_lda"), table, plan(define_classes(labels), folds=3, repeats=2), Costs())
    assert reduction.run([0, 1]) == reduction.run([0]) + reduction.run([1])


def test_a_model_is_assessed_on_other_patients_and_interpreted():
    table, labels = simulated(shifts=[("T2:CD20-PE", 8)])
    predictor = make_predictor("mean_lasso").fit(table, define_classes(labels))
    new, truth = simulated(shifts=[("T2:CD20-PE", 3)], seed=1)
    found = assess(define_classes(truth), "mean_lasso", predictor.predictions(new)).methods["mean_lasso"]
    assert found.errors == np.sum(predictor.predict(new) != truth) > 0
    assert found.tells
    assert interpret(predictor, ["normal", "AML"]).coefficients[0].feature == "T2:CD20-PE"


def test_two_settings_of_one_method_are_both_reported():
    methods = [cytocore.GMLVQ(steps=2), cytocore.GMLVQ(steps=5), "mean_lda", "mean_lda"]
    result = cytocore.cross_validate(*simulated(), methods=methods, folds=3, repeats=1)
    assert list(result.to_frame().index) == ["gmlvq (steps=2)", "gmlvq (steps=5)", "mean_lda", "mean_lda #2"]


def test_a_weak_cohort_has_one_verdict_whatever_the_seed_and_the_repeats():
    table, labels = simulated(samples=54, shifts=[("T2:CD20-PE", 0.1)])
    found = [
        cytocore.cross_validate(table, labels, methods=["mean_lda"], folds=3, seed=seed, repeats=repeats).methods[
            "mean_lda"
        ]
        for seed, repeats in [(0, 1), (0, 10), (1, 1), (2, 1), (3, 2)]
    ]
    assert found[0].verdict.repeats == 10
    assert all(each.verdict == found[0].verdict for each in found)
    assert len({each.auc_roc for each in found}) == 5


def test_noise_seldom_tells_and_its_interval_says_the_same():
    def found(seed):
        values = np.random.default_rng(seed).normal(size=(24, 50))
        runner = Runner(make_predictor("mean_lda"), as_measurements(values), plan(define_classes([0, 1] * 12), folds=4))
        verdict = runner.verdict()
        return verdict.tells, ranking_of(runner.design.target, runner.done).interval_under(verdict)[0] > 0.5

    verdicts = np.array([found(seed) for seed in range(100)])
    assert verdicts[:, 0].sum() <= 4
    assert not (verdicts[:, 1] & ~verdicts[:, 0]).any()


def test_one_lucky_feature_among_hundreds_does_not_tell():
    random = np.random.default_rng(0)
    table, target = as_measurements(random.normal(size=(24, 300))), define_classes(random.permutation([0, 1] * 12))
    runner = Runner(make_predictor("mean_lasso"), table, plan(target))
    assert not runner.verdict().tells
    assert ranking_of(target, runner.done).p_value(cross_validated=True) < 0.025


@pytest.mark.parametrize("method", ["mean_lda", "gmlvq"])
def test_a_threshold_chosen_in_the_folds_gives_new_patients_the_sensitivity(method):
    table, labels = simulated(samples=200, shifts=[("T2:CD20-PE", 1.5)])
    options = {"methods": [method], "folds": 3, "repeats": 1}
    usual = cytocore.cross_validate(table, labels, **options).methods[method]
    keen = cytocore.cross_validate(table, labels, sensitivity=0.95, **options).methods[method]
    assert usual.sensitivity < 0.85 < 0.9 < keen.sensitivity
    assert keen.threshold < usual.threshold
    assert keen.auc_roc == usual.auc_roc
    model = fit(make_predictor(method), table, plan(define_classes(labels), sensitivity=0.95))
    new, truth = simulated(samples=2000, shifts=[("T2:CD20-PE", 1.5)], seed=1)
    assert np.mean(model.predict(new)[np.array(truth) == "AML"] == "AML") == pytest.approx(0.95, abs=0.04)


def test_held_out_labels_cannot_move_a_folds_threshold():
    table, labels = simulated()
    design = plan(define_classes(labels), folds=3, sensitivity=0.9)
    train, test = design.splits(0)[0]
    codes = design.target.codes.copy()
    codes[test] = 1 - codes[test]
    flipped = replace(design, target=replace(design.target, codes=codes))
    [first], [second] = (
        score_folds(make_predictor("mean_lda"), table, each, [(train, test)]) for each in (design, flipped)
    )
    assert first.predictions.threshold == second.predictions.threshold != 0


def test_the_recommended_panel_holds_only_what_its_model_reads():
    table, labels = simulated(samples=90, shifts=[("T2:CD20-PE", 9)])
    table = FeatureTable(
        ["T1:CD1", "T1:CD2", "T1:CD3", "T2:CD4", "T2:CD20", *[f"T2:CD{n}" for n in range(5, 9)]], table.values
    )
    costs = Costs(antibody=0)
    reduction = Reduction(make_predictor("mean_lasso"), table, plan(define_classes(labels), folds=3, repeats=1), costs)
    reduction.sizes["antibodies"] = []
    found, model = reduction.recommend(reduction.run([0]), margin=0.01)
    assert found.recommended.antibodies == model.needs_.names == ["T2:CD20"]
    assert len(found.recommended.unused) == 5
    assert found["recommended"]["chosen"] == [{"name": "T2:CD20", "frequency": 1}]


@pytest.fixture(scope="module")
def followed():
    random = np.random.default_rng(0)
    values, age = random.normal(size=(120, len(NAMES))), random.normal(size=120)
    time = random.exponential(np.exp(-1.2 * values[:, NAMES.index("T2:CD20-PE")] - 0.7 * age))
    return FeatureTable(NAMES, values), age, {"time": np.minimum(time, 2.5), "event": time < 2.5}


def test_a_marker_of_risk_orders_patients_and_adds_to_age_but_not_to_itself(followed):
    table, age, target = followed
    covariates = {"age": age, "marker": table.values[:, NAMES.index("T2:CD20-PE")], "sex": ["f", "m", None] * 40}
    result = cytocore.cross_validate(table, **target, folds=4, repeats=1, covariates=covariates)
    found = result.methods["mean_lasso"]
    assert found.tells and 0.6 < found.c_index_ci[0] < found.c_index < found.c_index_ci[1] < 0.9
    lower, higher = found.risk_groups
    assert higher.median < lower.median and lower.patients + higher.patients == 120
    to_age, to_marker, to_sex, to_all = found.added_value
    assert to_age.p_value < 1e-4 and to_age.c_index_with_model > to_age.c_index_alone + 0.1
    assert to_marker.p_value > 0.05
    assert (to_sex.patients, to_all.annotations) == (80, ["age", "marker", "sex"])


def test_a_panel_is_reduced_for_a_time_to_an_event(followed):
    table, _, target = followed
    result = cytocore.reduce_panel(table, **target, folds=3, repeats=1)
    assert result.recommended.antibodies == ["T2:CD20-PE"]
    assert result.to_frame().c_index.min() > 0.65


def test_a_perfect_ranking_has_a_summary_for_the_models_card():
    values = np.random.default_rng(0).normal(size=(60, 1))
    values[:20] += 7
    result = cytocore.cross_validate(values, ["AML"] * 20 + ["normal"] * 40, methods=["mean_lda"], repeats=1)
    assert result.summary("mean_lda").auc_pr == 1
