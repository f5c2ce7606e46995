"""The Python programs of release 0.1.0's docs, on simulated data. Its model files have tests of their own."""

from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

import cytocore
from cytocore import lasso_path
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import preset_recipe
from cytocore.flow.simulation import write_study
from cytocore.measurements import FeatureTable
from cytocore.predictors.registry import make_predictor
from cytocore.solver.selection import choose_lambda

NAMES = ["T1:CD3", "T1:CD4", "T2:CD34", "T2:CD38"]
LABELS, PATIENTS = ["normal", "AML"] * 15, [f"P{number}" for number in range(30)]
VALUES = np.random.default_rng(0).normal(size=(30, 4)) + np.outer(np.arange(30) % 2, [0, 0, 4, 0])


def test_evaluation():
    table = FeatureTable(NAMES, VALUES)
    result = cytocore.cross_validate(table, LABELS, PATIENTS, methods=["mean_lasso", "gmlvq"])
    assert result["methods"]["mean_lasso"]["auc_roc"] > 0.9
    assert cytocore.reduce_panel(table, LABELS, PATIENTS)["recommended"]


def test_flow_files(tmp_path):
    write_study(tmp_path, 2, 50, 0)
    tube = read_events(str(next(tmp_path.glob("*.fcs"))))
    events = preprocess(tube, preset_recipe("fluorescence", [tube.metadata]))
    assert events.dtype == np.float32 and len(events) == len(tube.channels) == tube.values.shape[1]


def test_methods():
    frame = pd.DataFrame(VALUES, columns=NAMES).assign(label=LABELS)
    features = frame.select_dtypes("number")
    table = FeatureTable(list(features), features.to_numpy())
    model = make_predictor("mean_lasso", criterion="deviance").fit(table, frame.label != "normal")
    assert model.predict_proba(table).shape == (30, 2)
    assert "T2" in model.needs_.tubes and model.path().best_subsets()[1].features == ["T2:CD34"]


def test_solver():
    path = lasso_path(VALUES, LABELS)
    assert path.converged.all() and len(path.lambdas) == len(path.coefficients)
    assert choose_lambda(VALUES, LABELS, PATIENTS).probabilities(VALUES[:3]).shape == (3, 2)


@pytest.mark.parametrize(
    "name", ["evaluation.validation.cross_validate", "expression.analysis.analyse", "flow.simulation.simulate_cohort"]
)
def test_names(name):
    assert callable(resolve_name(f"cytocore.{name}"))
