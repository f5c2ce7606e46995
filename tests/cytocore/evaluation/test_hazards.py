import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from cytocore.evaluation.concordance import c_index
from cytocore.evaluation.hazards import hazard_ratios, kaplan_meier
from cytocore.measurements import FeatureTable
from cytocore.solver.risk_sets import RiskSets
from cytocore.targets import define_survival


def simulated(patients=60, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(patients, 3))
    time = np.ceil(10 * random.exponential(np.exp(-values[:, 0] - values[:, 1] / 2)))
    return values, time, random.random(patients) < 0.7


def test_single_features_equal_r_survival(reference_data):
    data = pd.read_csv(reference_data / "reference/cox_input.csv", index_col=0)
    expected = pd.read_csv(reference_data / "reference/cox_single_features.csv", index_col=0)
    genes = data.drop(columns=["time", "event"])
    rows = hazard_ratios(FeatureTable(genes.columns, genes), define_survival(data.time, data.event))
    by_name = {row.feature: row for row in rows}
    assert len(expected) == 10
    for row in map(by_name.get, expected.index):
        found = row.coefficient, row.standard_error, row.p_value, row.c_index, row.logrank_p
        assert found == pytest.approx(tuple(expected.loc[row.feature]), rel=1e-5)
    assert [row.q_value for row in rows] == pytest.approx(stats.false_discovery_control([r.p_value for r in rows]))


def test_an_adjusted_ratio_maximises_the_partial_likelihood():
    values, time, event = simulated()

    def loss(coefficients):
        scores = values[:, :2] @ coefficients
        return sum(np.log(np.exp(scores[time >= time[row]]).sum()) - scores[row] for row in np.flatnonzero(event))

    [row] = hazard_ratios(FeatureTable(["a"], values[:, :1]), define_survival(time, event), values[:, 1:2])
    assert row.coefficient == pytest.approx(optimize.minimize(loss, [0, 0]).x[0], rel=1e-4)


def test_copies_add_no_evidence_and_a_gap_leaves_out_only_its_patient():
    values, time, event = simulated()
    [expected] = hazard_ratios(FeatureTable(["a"], values[1:, :1]), define_survival(time[1:], event[1:]))
    values[0, 0], values[:, 2] = np.nan, 7
    copies = np.repeat(np.arange(60), 3)
    table = FeatureTable(["a", "b", "constant"], values[copies])
    first, second = hazard_ratios(table, define_survival(time[copies], event[copies], copies))
    assert (first.coefficient, first.p_value) == pytest.approx((expected.coefficient, expected.p_value))
    assert second.feature == "b"


def test_a_feature_that_parts_the_patients_perfectly_is_significant():
    time = np.arange(1.0, 21)
    [row] = hazard_ratios(FeatureTable(["early"], (time <= 10)[:, None]), define_survival(time, np.ones(20)))
    assert row.p_value < 1e-5
    assert row.hazard_ratio > 100


def test_only_patients_of_one_fold_are_compared():
    survival = define_survival([1, 2, 3, 4], [1, 1, 1, 0])
    risks = np.array([1.0, 0, 11, 10])
    assert c_index(survival, risks) == pytest.approx(2 / 6)
    assert c_index(survival, risks, np.array([0, 0, 1, 1])) == 1
    assert c_index(survival, risks, np.arange(4)) is None


def test_a_curve_worked_by_hand():
    survival = define_survival([1, 2, 2, 3, 5], [1, 0, 1, 1, 0])
    curve = kaplan_meier("all", survival)
    assert curve.survival == pytest.approx([0.8, 0.6, 0.3, 0.3])
    assert (curve.at_risk, curve.censored, curve.median) == ([5, 4, 2, 1], [0, 1, 0, 1], 3)
    assert RiskSets.of(survival).null_residuals() == pytest.approx([0.8, -0.45, 0.55, 0.05, -0.95])
