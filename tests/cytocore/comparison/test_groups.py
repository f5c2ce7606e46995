import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from cytocore import InputError
from cytocore.comparison.batches import balance, names_a_batch
from cytocore.comparison.cells import CellSummary, cell_features
from cytocore.comparison.design import design_groups
from cytocore.comparison.features import table_features
from cytocore.comparison.groups import compare_groups, moderated_tests
from cytocore.comparison.linear import fit_features

GROUPS = np.arange(24) % 2


def two_groups(groups=GROUPS):
    return design_groups((groups == 1).tolist(), range(len(groups)))


def test_the_tests_are_those_of_limma(reference_data):
    values = pd.read_csv(reference_data / "gse33223/expression.tsv", sep="\t", index_col=0).T
    groups = pd.read_csv(reference_data / "gse33223/groups.tsv", sep="\t", index_col=0).group[values.index]
    expected = pd.read_csv(reference_data / "reference/limma_gse33223.csv", index_col=0).drop(columns="t")
    assert_allclose(
        compare_groups(values, groups, "d").to_frame().loc[expected.index, expected.columns], expected, 1e-6
    )


def test_one_feature_has_students_test_and_interval_with_or_without_pairs():
    values = np.random.default_rng(0).normal(size=24)
    for paired, test in (None, stats.ttest_ind), (np.arange(24) // 2, stats.ttest_rel):
        found, expected = compare_groups(values[:, None], GROUPS, 1, paired=paired), test(values[1::2], values[::2])
        assert_allclose(
            [found.p_values, found.low, found.high], np.c_[[expected.pvalue, *expected.confidence_interval()]]
        )


def test_weights_gaps_pairs_and_covariates_give_the_least_squares_of_the_full_design():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(24, 20)), random.uniform(0.2, 2, (24, 20))
    values[random.random(values.shape) < 0.1] = np.nan
    pairs, covariates = np.arange(24) // 2, {"age": random.normal(size=24), "site": random.choice(list("abc"), 24)}
    design = design_groups((GROUPS == 1).tolist(), range(24), pairs.tolist(), covariates)
    fit, full = fit_features(design, values, weights), np.c_[design.columns, np.eye(12)[pairs]]
    for column, (y, root) in enumerate(zip(values.T, np.sqrt(weights.T), strict=True)):
        x, y = (full * root[:, None])[~np.isnan(y)], (y * root)[~np.isnan(y)]
        coefficients, _, rank, _ = np.linalg.lstsq(x, y)
        assert fit.effects[column] == pytest.approx(coefficients[0])
        assert fit.unscaled_variances[column] == pytest.approx(np.linalg.pinv(x.T @ x)[0, 0])
        assert fit.variances[column] == pytest.approx(np.sum((y - x @ coefficients) ** 2) / (len(y) - rank))


def test_replicates_of_a_patient_add_no_evidence():
    values = np.random.default_rng(0).normal(size=(24, 30))
    thrice = np.repeat(np.arange(24), 3)
    repeated = compare_groups(values[thrice], GROUPS[thrice], 1, patients=thrice)
    assert_allclose(repeated.p_values, compare_groups(values, GROUPS, 1).p_values)


def test_patients_in_both_groups_are_paired_or_else_left_out():
    assert design_groups([True, False] * 3, list("aabbcc")).paired_by_patient
    assert list(design_groups([True, False] * 4, list("aabcdefg")).left_out) == [0, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariates": {"age": np.arange(24), "plate": list("ABCD") * 6}}, 'confounded with "plate"'),
        ({"paired": GROUPS}, "No pair has a sample in both"),
        ({"patients": np.where(GROUPS, 100, np.arange(24))}, "at least 2 patients"),
        ({"covariates": {"age": [1, 2]}}, "age has the shape"),
    ],
)
def test_designs_that_cannot_answer_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        compare_groups(np.ones((24, 3)), GROUPS, 1, **options)


def test_a_batch_is_known_by_its_name_and_judged_by_the_groups_in_it():
    assert all(map(names_a_batch, ["Batch", "HOSPITAL", "seq_run", "AcquisitionDate", "plate2"]))
    assert not any(map(names_a_batch, ["Platelets", "Relapse site", "Label", "Sex"]))
    confounded = list("ABCD") * 6
    assert balance(two_groups(), confounded) == "confounded"
    assert balance(two_groups(), ["B", *confounded[1:]]) == "uneven"
    assert balance(two_groups(), sorted(confounded)) == balance(two_groups(), list(map(str, range(24)))) == "even"


def test_a_test_that_cannot_be_made_says_why():
    values = np.random.default_rng(0).normal(size=(24, 4))
    values[:, 1], values[3::2, 2] = 5, np.nan
    frame = compare_groups(values, GROUPS, 1).to_frame()
    assert frame.q_value.isna().tolist() == [False, True, True, False]
    assert "same value" in frame.reason[1]
    assert "fewer than 2 patients" in frame.reason[2]


def test_a_column_in_other_units_keeps_its_finding():
    values = np.random.default_rng(0).normal(size=(24, 300))
    values[:, 0] = (values[:, 0] + 3 * GROUPS) * 1e-4
    assert moderated_tests(table_features(list(map(str, range(300))), values), two_groups()).q_values[0] < 0.01


def test_counts_differ_neither_by_depth_nor_by_a_few_abundant_genes():
    random = np.random.default_rng(0)
    means = random.lognormal(4, 1.5, 2000) * np.where(GROUPS, 4, 1)[:, None]
    means[GROUPS == 1, :20] *= 60
    means[:, -1] = 0.05
    tests = compare_groups(random.poisson(means * random.gamma(10, 0.1, means.shape)), GROUPS, 1, counts=True)
    assert (tests.q_values[:20] < 0.001).all()
    assert np.mean(tests.p_values[20:] < 0.05) == pytest.approx(0.05, abs=0.015)
    assert np.median(tests.effects[:20]) == pytest.approx(np.log2(60), abs=0.15)
    assert tests.untested[1999] == "too few reads"


def simulated_cells(random, gain=1.0, shift=0.0):
    totals = random.integers(300, 6000, (24, 1)).repeat(8, axis=1)
    shares = np.geomspace(0.002, 0.3, 8) * random.lognormal(0, 0.25, (24, 8))
    shares[:, 4] *= gain**GROUPS
    counts = random.binomial(totals, shares).astype(float)
    medians = random.normal(size=(24, 8, 3)) * np.sqrt(0.04 + 1 / np.maximum(counts, 1))[:, :, None]
    medians[:, 6, 1] += shift * GROUPS
    return CellSummary("T1", list("ABCDEFGH"), ["CD3", "pS6", "CD19"], counts, totals, medians)


def test_a_planted_abundance_and_marker_level_come_first():
    features, described = cell_features([simulated_cells(np.random.default_rng(0), gain=2, shift=0.8)])
    tests = moderated_tests(features, two_groups())
    first = sorted(np.argsort(tests.p_values)[:2])
    assert [(described[each].population, described[each].marker) for each in first] == [("E", None), ("G", "pS6")]
    assert (tests.low[first] < [1, 0.8]).all()
    assert (tests.high[first] > [1, 0.8]).all()


def test_cells_that_do_not_differ_rarely_give_a_finding():
    random = np.random.default_rng(0)
    runs = [moderated_tests(cell_features([simulated_cells(random)])[0], two_groups()) for _ in range(150)]
    assert np.mean([np.nanmin(tests.q_values) < 0.05 for tests in runs]) <= 0.06
