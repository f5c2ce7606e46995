from datetime import date, timedelta

import numpy as np
import pytest

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.jobs.kinds import report_of, result_of
from apps.jobs.models import Job

QUICK = {"folds": 3, "repeats": 1}


def followed(lab, name, patients=60, seed=0, columns=None):
    """Simulated patients whose CD34 carries risk. `columns` writes a patient's days and event as a sheet might."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(patients, 3))
    days = np.ceil(300 * random.exponential(np.exp(-2 * values[:, 0]))).astype(int).tolist()
    columns = columns or (lambda days, died: {"Time": days, "Status": int(died)})
    rows = [
        {"patient": f"{name}-{number}", "CD34": cd34, "CD33": cd33, "CD13": cd13}
        for number, (cd34, cd33, cd13) in enumerate(values.tolist())
    ]
    lab.import_rows(name, rows)
    sheet = [
        {"patient": row["patient"], "Age": int(random.integers(20, 80))} | columns(min(own, 900), own < 900)
        for row, own in zip(rows, days, strict=True)
    ]
    lab.annotate(name, sheet)
    return np.minimum(days, 900).tolist(), [own < 900 for own in days]


def test_a_time_and_a_status_are_taken_for_survival_and_a_model_of_it_is_tested_elsewhere(lab):
    days, died = followed(lab, "aml")
    result = lab.run("cross_validate", "aml", methods=["mean_lasso"], **QUICK)
    assert "tells higher from lower risk of “Status”" in result["headline"]
    assert [(row["time"], row["event"]) for row in result["samples"]] == list(zip(days, died, strict=True))
    found = result["methods"]["mean_lasso"]
    assert found["c_index_ci"][0] > 0.7
    assert found["added_value"][0]["annotations"] == ["Age"]
    assert [row["feature"] for row in result["hazard_ratios"] if row["q_value"] < 0.001] == ["CD34"]

    as_label = lab.run("cross_validate", "aml", label="Status", methods=["mean_lda"], **QUICK)
    assert "looks like the event of the time “Time”" in as_label["warnings"][0]
    assert [row["annotation"] for row in as_label["confounding"]] == ["Age"]
    assert "gmlvq cannot learn from a time" in lab.refusal("train", "aml", method="gmlvq")
    assert "does not go with" in lab.refusal("train", "aml", label="Status", time="Time", event="Status")

    reduced = lab.run("reduce_panel", "aml", **QUICK)
    assert reduced["recommended"]["antibodies"] == ["CD34"]
    followed(lab, "other", 30, seed=1)
    assert lab.run("evaluate", "other", model=reduced["model"])["c_index"] > 0.75
    rows = lab.run("predict", "other", model=reduced["model"], time=300)["predictions"]
    risks = [row["risk"] for row in sorted(rows, key=lambda row: row["score"] or 0) if row["call"]]
    assert risks == sorted(risks) and risks[0] < 0.3 and risks[-1] > 0.9
    assert np.mean(risks) == pytest.approx(np.mean(np.array(days) <= 300), abs=0.15)
    assert "% by the time 300" in lab.api.get(f"/api/v1/predictions/{rows[0]['id']}/report/").text
    assert "followed for at most 900" in lab.refusal("predict", "other", model=reduced["model"], time=901)

    withdraw(user=lab.user, patient=Patient.objects.get(code="aml-7"))
    job = Job.objects.get(kind="reduce_panel")
    curves = result_of(job).validation.methods["mean_lasso"].risk_groups
    assert sum(curve.patients for curve in curves) == 59
    for name in "risk-groups-mean_lasso.svg", "hazards.svg", "frontier.svg":
        assert b"<svg" in report_of(job).files[name].content("svg")


def dated(days, died):
    start = date(2020, 1, 1) + timedelta(days % 50)
    end = f"{start + timedelta(days):%d.%m.%Y}"
    return {"Diagnosis date": f"{start:%d.%m.%Y}", "Death": end if died else "", "Last contact": "" if died else end}


@pytest.mark.parametrize(
    ("columns", "params", "question"),
    [
        (dated, {"time": "Last contact", "event": "Death"}, {"time": "Age", "event": "Death"}),
        (lambda days, died: {"futime": f"{days} d", "fustat": 1 + died}, {"event_values": ["2"]}, {}),
    ],
)
def test_dates_and_other_codings_give_the_same_times_and_events(lab, columns, params, question):
    days, died = followed(lab, "aml", 24, columns=columns)
    assert lab.refusal("cross_validate", "aml", **question).startswith("params.time" if question else "params.event_v")
    result = lab.run("cross_validate", "aml", methods=["mean_lasso"], **params, **QUICK)
    assert [(row["time"], row["event"]) for row in result["samples"]] == list(zip(days, died, strict=True))
    assert result["follow_up"]["unit"] == "days"
