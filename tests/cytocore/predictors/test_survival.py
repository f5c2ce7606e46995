"""Methods that learn from a time with an event, on simulated cohorts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytocore.errors import InputError
from cytocore.predictors.registry import METHODS, make_predictor
from cytocore.predictors.storage import StoredModel, read_model, write_model
from cytocore.targets import RISK_GROUPS, define_survival
from tests.cytocore.predictors.cohorts import make_cohort, splits


def followed(log_hazards, seed=0):
    random = np.random.default_rng(seed)
    death, loss = random.exponential(np.exp(-log_hazards)), random.exponential(3, len(log_hazards))
    return define_survival(np.minimum(death, loss), death <= loss)


def with_a_risky_population():
    """Every other patient has 3% of CD34-high cells, and seven times the hazard."""

    def draw(random, tube, label):
        events = random.normal(random.normal(0.3, 0.02, (3, 1)), 0.05, (3, 400))
        events[1, : 12 * label] += 0.5
        return events

    cohort, has_it = make_cohort({"T": ["SSC", "CD34", "CD3"]}, draw, samples=60)
    return cohort, followed(2.0 * has_it)


@pytest.mark.parametrize("method", ["auto", "mean_lasso", "group_lasso"])
def test_the_risk_at_a_time_is_near_the_true_one(method):
    X = np.random.default_rng(1).normal(size=(500, 10))
    log_hazards = X[:, 0] - 0.5 * X[:, 1]
    predictor = make_predictor(method).fit(X[:300], followed(log_hazards[:300]))
    true = 1 - np.exp(-np.outer(np.exp(log_hazards[300:]), [0.3, 1]))
    assert np.abs(predictor.risk_at(X[300:], [0.3, 1]) - true).mean() < 0.05
    assert predictor.predict(3 * np.eye(10)[:2]).tolist() == ["higher risk", "lower risk"]


@pytest.mark.parametrize("method", ["auto", "populations"])
def test_a_population_that_carries_risk_is_named(method):
    cohort, survival = with_a_risky_population()
    predictor = make_predictor(method).fit(cohort, survival)
    copy = read_model(write_model(StoredModel(predictor, list(RISK_GROUPS)))).predictor
    assert_array_equal(copy.risk_at(cohort, 0.5), predictor.risk_at(cohort, 0.5))
    first = copy.populations()[0]
    assert "CD34 high" in first.phenotype and RISK_GROUPS[first.enriched_in] == "higher risk"


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.survival])
def test_a_fold_is_the_model_of_its_training_samples_alone(method):
    cohort, survival = with_a_risky_population()
    train, test = splits(survival.event)[0]
    [result] = make_predictor(method).score_folds(cohort, survival, None, [(train, test)])
    alone = make_predictor(method).fit(cohort.take(train), survival.take(train))
    assert_allclose(result.predictions.scores, alone.decision_function(cohort.take(test)), atol=1e-7)


def test_auto_takes_ridge_where_many_features_each_say_a_little():
    random = np.random.default_rng(0)
    hidden = random.normal(size=80)
    X = 0.3 * np.outer(hidden, random.normal(size=400)) + random.normal(size=(80, 400))
    parts = make_predictor("auto").fit(X, followed(hidden)).blend()
    assert sum(weight for name, weight in parts.items() if name.endswith("ridge")) > 0.8


def test_other_methods_name_those_that_can():
    with pytest.raises(InputError, match="Use auto, mean_lasso, group_lasso, populations"):
        make_predictor("mean_lda").fit(np.eye(4), followed(np.zeros(4)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "mean_lasso", "group_lasso"])
@pytest.mark.parametrize("features", [1, 40])
@pytest.mark.parametrize(
    ("time", "event", "spread"),
    [
        ([1, 2, 3, 4, 5, 6], [1, 1, 0, 0, 0, 0], 1),
        ([1, 2, 3, 4, 5, 6], [0, 0, 0, 0, 1, 1], 1),
        ([0, 0, 3, 4, 5, 6], [1, 1, 1, 1, 1, 1], 0),
        ([2, 2, 2, 2, 2, 2], [1, 1, 1, 1, 1, 1], 1),
    ],
)
def test_a_cohort_that_says_next_to_nothing_still_gives_risks(method, features, time, event, spread):
    X = spread * np.random.default_rng(0).normal(size=(6, features))
    risks = make_predictor(method).fit(X, define_survival(time, event)).risk_at(X, max(time))
    assert ((risks > 0) & (risks <= 1)).all()
