import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from apps.analyses.services import queue_analysis
from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Cohort, Patient
from apps.imports.services import import_paths
from apps.jobs.kinds import report_of
from apps.jobs.waiting import wait
from cytocore import InputError


def import_other(lab, kind, cohort, path):
    job = wait(
        import_paths(
            user=lab.user,
            project=lab.project,
            kind=kind,
            cohort=cohort,
            paths=[path],
            sheets=[],
            options={},
            commit=True,
        ),
        120,
    )
    assert job.error == ""


def frame_of(job):
    return pd.DataFrame(job.result["tests"]).set_index("feature")


def test_all_rows_of_a_matrix_get_the_frame_of_limma(lab, reference_data):
    lab.load("gse", reference_data / "gse33223/expression.tsv", reference_data / "gse33223/groups.tsv")
    expected = pd.read_csv(reference_data / "reference/limma_gse33223.csv", index_col=0).drop(columns="t")
    job = lab.run("compare_groups", "gse")
    assert_allclose(frame_of(job).loc[expected.index, expected.columns], expected, rtol=1e-4, atol=1e-6)
    assert job.headline.startswith("296 of 4,114 genes differ by group, between d and c")


def test_stimulation_shows_as_ps6_in_b_cells(lab, reference_data, api_as):
    import_other(lab, "import_flow", "bcr", reference_data / "bcr-xl")
    job = lab.run("compare_groups", "bcr", groups="condition", paired="patient_id")
    assert job.result["comparisons"] == [
        {"group": "BCRXL", "against": "Ref", "patients": [4, 4], "paired": "patient", "covariates": []}
    ]
    strongest = [each for each in job.result["tests"][:5] if "pS6" in (each["marker"] or "")]
    assert strongest[0]["population"].startswith("B cells")
    assert strongest[0]["effect"] > 2
    assert None in {each["marker"] for each in job.result["tests"]}
    assert api_as(lab.user).get(f"/api/v1/jobs/{job.pk}/report/").text.count("data:image/svg+xml") == 3


def test_batches_are_adjusted_for_or_refused_and_many_groups_meet_their_control(lab):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(60, 8)), columns=[f"CD{number}" for number in range(1, 9)])
    diagnosis, is_late = np.repeat(["normal", "AML", "ALL"], 20), np.r_[[0] * 17, [1] * 20, [0] * 13, [1] * 10]
    table.CD1 += 3 * is_late
    table.CD2 += 2 * (diagnosis == "ALL")
    table["CD9"] = 1.5
    table.insert(0, "patient", [f"P{number}" for number in range(60)])
    table = table.assign(diagnosis=diagnosis, batch=np.where(is_late, "B", "A"), arm=np.where(is_late, "x", "y"))
    import_other(lab, "import_features", "table", lab.write("table.csv", table.to_csv(index=False)))

    def findings(job):
        groups = [each["group"] for each in job.result["comparisons"]]
        return {
            (each["feature"], groups[each["comparison"]])
            for each in job.result["tests"]
            if (each["q_value"] or 1) < 0.01
        }

    job = lab.run("compare_groups", "table", groups="diagnosis")
    assert findings(job) == {("CD2", "ALL")}
    assert {each["against"] for each in job.result["comparisons"]} == {"normal"}
    assert job.result["tests"][-1]["reason"] == "the same value in every patient"
    column = job.result["features"].index("CD2")
    assert_allclose([each["values"][column] for each in job.result["samples"]], table.CD2, rtol=1e-5)
    assert all(
        block.content(name.split(".")[1])
        for name, block in report_of(job).files.items()
        if name.endswith(("svg", "csv"))
    )
    assert ("CD1", "AML") in findings(lab.run("compare_groups", "table", groups="diagnosis", adjust_batches=False))

    for params, cause in [
        ({"groups": "arm"}, "confounded with batch"),
        ({"groups": "diagnosis", "positive": "CML"}, "There are: ALL, AML, normal"),
        ({"groups": "diagnosis", "covariates": ["diagnosis"]}, "confounded"),
        ({"groups": "diagnosis", "paired": True}, "No pair"),
        ({"groups": "diagnosis", "cd_genes": True}, "no expression matrix"),
    ]:
        with pytest.raises(InputError, match=cause):
            queue_analysis(user=lab.user, cohort=Cohort.objects.get(), kind="compare_groups", params=params)


def test_a_group_whose_patients_have_all_withdrawn_leaves_the_comparison(lab):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(14, 3)), columns=["CD1", "CD2", "CD3"])
    table.insert(0, "patient", [f"P{number}" for number in range(14)])
    table["diagnosis"] = ["Rarity"] * 2 + ["normal", "AML"] * 6
    import_other(lab, "import_features", "table", lab.write("table.csv", table.to_csv(index=False)))
    each, alone = (lab.run("compare_groups", "table", groups="diagnosis", positive=name) for name in (None, "rarity"))
    for code in "P0", "P1":
        withdraw(user=lab.user, patient=Patient.objects.get(code=code))

    for job in each, alone:
        job.refresh_from_db()
        assert "rarity" not in str([job.params, job.result, job.headline]).lower()
        assert report_of(job).files["tests.csv"].content("csv")
    assert [test["effect"] is None for test in each.result["tests"]] == [False] * 3 + [True] * 3
