import pandas as pd

from cytocore.evaluation.hazards import hazard_ratios
from cytocore.flow.simulation import simulate_cohort, simulate_patients, write_outcomes
from cytocore.predictors.registry import make_predictor
from cytocore.selection import select
from cytocore.targets import define_survival


def test_a_simulated_population_that_carries_risk_is_found_and_named(tmp_path):
    write_outcomes(tmp_path, simulate_patients(80, planted=True))
    outcomes = pd.read_csv(tmp_path / "outcomes.csv")
    survival = define_survival(outcomes.months, outcomes.status == "dead")
    cohort = select(simulate_cohort(80, 1000, planted=True)[0], tubes=["T6"])
    model = make_predictor("populations", clusters=40, inner_folds=4).fit(cohort, survival)
    first = hazard_ratios(model.population_table(cohort), survival)[0]
    assert first.hazard_ratio > 1.5 and first.q_value < 0.01
    assert "CD117" in first.feature
    assert model.populations()[0].enriched_in == 1
    assert "CD117" in model.populations()[0].name
