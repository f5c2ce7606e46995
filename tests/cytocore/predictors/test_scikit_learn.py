"""The predictors behave as scikit-learn's users expect."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import cytocore
from cytocore.measurements import SampleError
from cytocore.predictors.registry import METHODS
from cytocore.predictors.storage import StoredModel, read_model, write_model
from tests.cytocore.predictors.cohorts import dream_like

ON_TABLES = [
    cytocore.Auto(),
    cytocore.MeanLasso(inner_folds=2),
    cytocore.GroupLasso(inner_folds=2),
    cytocore.MeanLDA(),
    cytocore.GMLVQ(steps=10),
]

EXPECTED_FAILURES = {
    "gmlvq": {"check_classifiers_train": "As published, it calls by a learned threshold_, not by the score's sign."}
}


def patients():
    random = np.random.default_rng(0)
    labels = pd.Series(["normal", "AML"] * 20)
    frame = pd.DataFrame(random.normal(size=(40, 3)), columns=["CD3", "CD34", "CD45"])
    frame["CD34"] += 4 * (labels == "AML")
    return frame, labels


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ON_TABLES, ids=lambda estimator: estimator.name)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert failed.keys() == EXPECTED_FAILURES.get(estimator.name, {}).keys(), failed


@pytest.mark.parametrize("estimator", ON_TABLES, ids=lambda estimator: estimator.name)
def test_a_data_frame_with_named_classes_goes_through_a_pipeline(estimator):
    frame, labels = patients()
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator)
    assert cross_val_score(pipeline, frame, labels, cv=2, scoring="roc_auc").min() > 0.95
    assert (pipeline.fit(frame, labels).predict(frame) == labels).mean() > 0.9
    assert estimator.weights().to_frame().abs().idxmax().item() == "CD34"


def test_a_grid_search_takes_numpys_numbers():
    search = GridSearchCV(cytocore.GMLVQ(), {"steps": np.arange(5, 7)}, cv=2, error_score="raise").fit(*patients())
    assert search.best_score_ > 0.9


def test_scikit_learn_can_split_a_cohort_of_events():
    assert cross_val_score(cytocore.Vilar(), *dream_like(), cv=2, scoring="roc_auc", error_score="raise").min() > 0.9


def test_scikit_learn_can_split_a_feature_table_and_search_numpys_truth_values():
    frame, labels = patients()
    table, grid = cytocore.FeatureTable(list(frame), frame), {"one_standard_error": np.array([False, True])}
    search = GridSearchCV(cytocore.MeanLasso(inner_folds=2), grid, cv=2, error_score="raise").fit(table, labels)
    assert search.best_estimator_.weights().names == list(frame)


@pytest.mark.parametrize("question", ["weights", "path", "populations", "blend"])
def test_a_predictor_that_is_not_fitted_says_so(question):
    with pytest.raises(NotFittedError):
        getattr(cytocore.MeanLasso(), question)()


@pytest.mark.parametrize("missing", [None, np.nan])
def test_samples_without_a_patient_are_not_taken_for_one_patient(missing):
    with pytest.raises(cytocore.InputError, match="Sample 1 has no group"):
        cytocore.MeanLDA().fit(*patients(), groups=[missing, missing, *range(38)])


def test_the_refusal_of_a_sample_can_come_back_from_another_process():
    error = pickle.loads(pickle.dumps(SampleError(2, "lacks tube T4.")))
    assert (error.row, str(error)) == (2, "The sample in position 3 lacks tube T4.")


def test_an_aligner_can_be_cloned():
    assert clone(cytocore.Aligner([None, None])).scales == [None, None]


def test_cross_validation_takes_one_method_alone_and_refuses_another_librarys():
    assert list(cytocore.cross_validate(*patients(), methods="mean_lda", repeats=1).methods) == ["mean_lda"]
    with pytest.raises(cytocore.InputError, match="not a Pipeline"):
        cytocore.cross_validate(*patients(), methods=[make_pipeline(cytocore.MeanLDA())])


def test_a_stored_model_finds_a_data_frames_columns_by_name():
    frame, labels = patients()
    model = cytocore.MeanLDA().fit(frame, labels)
    copy = read_model(write_model(StoredModel(model, model.classes_.tolist()))).predictor
    rearranged = frame.iloc[:, ::-1].assign(unused=np.nan)
    assert_allclose(copy.predict_proba(rearranged), model.predict_proba(frame))


@pytest.mark.parametrize("classes", [["normal", "AML"], ["normal", "AML", "ALL", "CLL"]])
def test_results_become_data_frames(classes):
    frame, labels = patients()[0], classes * (40 // len(classes))
    model = cytocore.MeanLasso(inner_folds=2).fit(frame, labels)
    predictions = model.predictions(frame).to_frame()
    assert predictions.call.tolist() == model.predict(frame).tolist()
    assert_allclose(predictions["probability of normal"], model.predict_proba(frame)[:, -1])
    assert "CD34" in model.contributions(frame).to_frame() and "CD34" in model.path().to_frame()
    assert list(cytocore.lasso_path(frame, labels).to_frame()) == list(frame)
    assert cytocore.choose_lambda(frame, labels, folds=2).to_frame().chosen.sum() == 1


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_the_constructor_and_the_docstring_follow_from_the_declared_parameters(method):
    estimator = method.load()
    assert getattr(cytocore, estimator.__name__) is estimator
    declared = {"seed", "preparation", *(parameter.name for parameter in method.parameters)}
    assert inspect.signature(estimator).parameters.keys() == declared
    assert all(f"\n{name} : " in estimator.__doc__ for name in declared)


def test_frames_of_results_keep_the_samples_index():
    frame, labels = patients()
    model = cytocore.MeanLasso().fit(frame, labels)
    shuffled = frame.sample(frac=1, random_state=0)
    calls = model.predictions(shuffled).to_frame()["call"]
    pd.testing.assert_series_equal(calls.sort_index(), model.predictions(frame).to_frame()["call"])
    assert model.contributions(shuffled).to_frame().index.equals(shuffled.index)
