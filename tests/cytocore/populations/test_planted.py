"""A simulated population of 1%, CD34 and CD117 high, in half the patients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from cytocore.drawing import render
from cytocore.flow.simulation import simulate_cohort
from cytocore.populations.drawing import draw_population
from cytocore.predictors.registry import make_predictor
from cytocore.predictors.storage import StoredModel, read_model, write_model
from cytocore.selection import select


@pytest.fixture(scope="module")
def planted():
    cohort, y = simulate_cohort(70, 3000, planted=True)
    cohort = select(cohort, tubes=["T3", "T6"])
    return (cohort.take(range(30)), y[:30]), (cohort.take(range(30, 70)), y[30:])


def test_the_means_miss_it(planted):
    training, (cohort, y) = planted
    predictor = make_predictor("mean_lasso").fit(*training)
    assert roc_auc_score(y, predictor.decision_function(cohort)) < 0.75
    assert predictor.populations() == []
    assert predictor.shares(cohort).shape == (40, 0)


@pytest.mark.parametrize("method", ["populations", "auto"])
def test_it_is_found_named_counted_and_drawn(planted, method):
    training, (cohort, y) = planted
    predictor = read_model(write_model(StoredModel(make_predictor(method).fit(*training), ["no", "yes"]))).predictor
    assert_array_equal(predictor.predict(cohort), y)
    found = predictor.populations()[0]
    assert (found.tube, found.enriched_in) == ("T6", 1)
    assert {"CD34 high", "CD117 high"} <= set(found.phenotype.split(", "))
    assert_allclose(found.class_shares[:, 1], [0, 0.01], atol=0.003)
    assert_allclose(predictor.shares(cohort)[:, 0], 0.01 * y, atol=0.006)
    contributions = predictor.contributions(cohort)
    assert contributions.names[np.abs(contributions.values).sum(axis=0).argmax()].startswith("T6:CD")

    backbone, markers = found.plots
    assert (backbone.x, backbone.y) == ("CD45-ECD", "SSC")
    assert markers.population.sum() / markers.everything.sum() == pytest.approx(0.005, abs=0.002)
    assert found.phenotype.encode() in render(lambda figure: draw_population(figure, found, ["no", "yes"]), "svg")
