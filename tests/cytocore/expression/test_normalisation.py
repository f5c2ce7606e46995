from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cytocore.expression.simulation import simulate_expression
from cytocore.expression.table import ExpressionTable
from cytocore.measurements import FeatureTable
from cytocore.predictors.registry import make_predictor
from cytocore.predictors.storage import StoredModel, read_model, write_model
from cytocore.selection import take_columns

COHORT = simulate_expression(100)
GENES = list(COHORT.matrix.genes)
VALUES = np.where(COHORT.matrix.log10 < 0.1, -np.inf, COHORT.matrix.log10)
IS_MONOCYTIC = np.array(COHORT.subgroups) == "monocytic"
NEW = VALUES[40:]


@pytest.fixture(scope="module")
def model():
    """Of five genes, through a model file."""
    table = take_columns(ExpressionTable.of(FeatureTable(GENES, VALUES[:40])), ["CD14", "ITGAM", "CD34", "KIT", "CD9"])
    predictor = make_predictor("mean_lda").fit(table, IS_MONOCYTIC[:40])
    return read_model(write_model(StoredModel(predictor, ["other", "monocytic"]))).predictor


def test_a_sample_scores_the_same_alone_at_any_level_and_in_any_order_of_genes(model):
    together = model.predictions(FeatureTable(GENES, NEW))
    assert (together.calls == IS_MONOCYTIC[40:]).all()
    assert not any(together.withheld)
    for row in range(10):
        alone = FeatureTable(GENES[::-1], NEW[[row], ::-1] + row - 3)
        assert_allclose(model.decision_function(alone), together.scores[row], rtol=1e-6)


def test_an_undetected_gene_takes_the_floor_of_the_model(model):
    values = NEW[:2].copy()
    values[0, GENES.index("CD14")], values[1, 0] = -np.inf, -30
    prepared = model.prepare(FeatureTable(GENES, values)).data
    assert prepared.values[0, prepared.names.index("CD14")] == model.steps_[0].floor > 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: replace(table, values=table.values * np.log(2)), "Check the scale"),
        (lambda table: replace(table, values=table.values + np.random.default_rng(0).normal(0, 0.6, 394)), "SDs from"),
        (lambda table: replace(table, values=np.where(table.values < 2, -np.inf, table.values)), "Check its depth"),
        (lambda table: take_columns(table, ["CD14", "ITGAM", "CD34", "KIT", "CD9"]), "Import all genes"),
        (lambda table: take_columns(table, [gene for gene in GENES if gene != "CD14"]), "no value for CD14"),
    ],
)
def test_what_normalisation_cannot_mend_is_withheld(model, change, cause):
    assert all(cause in reason for reason in model.predictions(change(FeatureTable(GENES, NEW))).withheld)
