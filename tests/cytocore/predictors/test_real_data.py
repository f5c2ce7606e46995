"""Published figures and independent answers, on public data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from cytocore.predictors.registry import make_predictor
from cytocore.selection import take_columns
from cytocore.statistics.tables import pooled_moments
from tests.cytocore.predictors import real_cohorts
from tests.cytocore.predictors.cohorts import held_out_scores, splits

PAPERS_METHODS = ["mean_lasso", "edf_lasso", "mean_lda", "vilar", "gmlvq"]

# Table 3 of Manninen et al.: what each size adds to the one before.
TABLE_3 = {
    2: ["T6:CD34-PC5", "T6:SSC"],
    5: ["T4:CD16-PC5", "T6:CD38-PC7", "T4:CD56-PC7"],
    6: ["T6:CD117-PE"],
    7: ["T4:CD13-PE"],
    8: ["T5:CD33-PC7"],
    9: ["T4:CD15-FITC"],
    10: ["T7:CD10-PC7"],
    11: ["T7:CD19-PE"],
    12: ["T7:CD5-FITC"],
    13: ["T1:IgG1-PC7"],
    15: ["T5:SSC", "T1:IgG1-PE"],
}
TABLE_3_SIZE_4 = {"T4:CD16-PC5", "T6:CD34-PC5", "T6:SSC", "T4:CD15-FITC"}


@pytest.fixture(scope="module")
def aml_path(reference_data):
    return make_predictor("mean_lasso").fit(*real_cohorts.aml_table(reference_data / "aml-359/means.csv")).path()


def test_the_best_subsets_are_the_papers(aml_path):
    subsets = {len(subset.features): set(subset.features) for subset in aml_path.best_subsets()}
    expected = set()
    for size, added in TABLE_3.items():
        expected.update(added)
        assert subsets[size] == expected


def test_the_papers_subset_of_four_lies_on_the_path(aml_path):
    assert TABLE_3_SIZE_4 in [set(np.array(aml_path.names)[step > 0]) for step in aml_path.magnitudes]


def test_patient_5s_moments_are_biehls(reference_data):
    published, _ = real_cohorts.aml_table(reference_data / "aml-moments/features.csv", subjects=[5])
    names = [name.replace("FS:", "FSC:").replace("SS:", "SSC:") for name in published.names]
    ours = pooled_moments(real_cohorts.aml_patient_5(reference_data))
    units = [1022 if name in ("FSC:mean", "FSC:sd", "FSC:median", "FSC:iqr") else 1 for name in names]
    assert len(ours.names) == 186
    assert_allclose(take_columns(ours, names).values / units, published.values, rtol=1e-5, atol=1e-6)


def test_gmlvq_on_biehls_features(reference_data):
    table, y = real_cohorts.aml_table(reference_data / "aml-moments/features.csv")
    assert roc_auc_score(y, held_out_scores(make_predictor("gmlvq"), table, y, splits(y, 10))) >= 0.985


@pytest.mark.parametrize("method", PAPERS_METHODS)
@pytest.mark.parametrize(("name", "least"), [("aml_tube4", 0.99), ("crohn", 0.95), ("hiv", 0.7)])
def test_every_method_of_the_paper_learns_from_real_events(reference_data, method, name, least):
    cohort, y = getattr(real_cohorts, name)(reference_data)
    assert roc_auc_score(y, held_out_scores(make_predictor(method), cohort, y, splits(y, 5))) >= least


def test_channels_that_barely_vary_leave_a_fold_the_same_in_any_company(reference_data):
    cohort, y = real_cohorts.hiv(reference_data)  # its markers lie within 1% of 13.8
    predictor, folds = make_predictor("edf_lasso"), splits(y, 4)
    for fold, in_company in zip(folds, predictor.score_folds(cohort, y, None, folds), strict=True):
        [alone] = predictor.score_folds(cohort, y, None, [fold])
        assert_array_equal(alone.predictions.scores, in_company.predictions.scores)


@pytest.mark.parametrize("method", [*PAPERS_METHODS, "group_lasso"])
def test_four_enterotypes_are_told_apart_better_than_by_the_commonest(reference_data, method):
    cohort, sheet = real_cohorts.crohn_people(reference_data, 2)
    y = np.unique(sheet.Enterotype, return_inverse=True)[1]
    scores = held_out_scores(make_predictor(method), cohort, y, splits(y, 3))
    assert scores.shape == (95, 4)
    assert (scores.argmax(axis=1) == y).sum() > np.bincount(y).max() + 5
