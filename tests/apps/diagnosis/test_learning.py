from datetime import date, timedelta

import numpy as np
import pytest
from django.urls import reverse

import cytocore
from apps.cohorts.models import Cohort
from apps.jobs.kinds import report_of
from apps.jobs.models import Job
from cytocore.measurements import FeatureTable


def test_a_job_in_parts_gives_the_librarys_numbers_and_lists_whom_it_left_out(lab):
    rows = lab.simulated_rows()
    rows[1]["label"], rows[2]["T1:FSC"] = "", ""
    lab.import_rows("aml", rows)
    params = {"methods": ["mean_lda", "mean_lasso"], "folds": 3, "repeats": 3, "permutations": 3, "seed": 5}
    result = lab.run("cross_validate", "aml", **params)

    kept = rows[:1] + rows[3:]
    names = list(rows[0])[2:]
    table = FeatureTable(names, np.array([[row[name] for name in names] for row in kept]))
    expected = cytocore.cross_validate(table, [row["label"] for row in kept], **params)
    assert result["methods"] == expected["methods"]
    assert result["positive"] == "AML"
    assert {row["sample"]: row["reason"] for row in result["left_out"]} == {
        "P0-1": 'has no value for "label"',
        "P0-2": "has no value for T1:FSC",
    }


def test_what_cannot_work_is_refused_before_it_is_queued(lab):
    rows = lab.simulated_rows(12)
    for number, row in enumerate(rows):
        row |= {"arm": "AB"[number % 2], "tissue": "marrow", "site": "north" if number % 3 else "south"}
    lab.import_rows("aml", rows)
    lab.import_rows("twins", [*rows, rows[0] | {"patient": "twin"}])
    jobs = Job.objects.count()
    for params, message in [
        ({"label": "tissue"}, 'params.label: Every labelled sample is "marrow"'),
        ({"label": "arm"}, "params.positive: Say which class is the disease"),
        ({"positive": "ALL"}, 'params.positive: No sample is labelled "ALL"'),
        ({"folds": 5}, 'params.folds: Too few patients: "AML" has 4'),
        ({"methods": ["vilar"]}, "params.methods: vilar needs each tube's events"),
        ({"channels": ["CD99"]}, "params.channels: The data have no channel CD99"),
        ({"hold_out": "site"}, 'params.hold_out: Every "normal" sample comes from "north"'),
        ({"methods": ["mean_lda"], "steps": 9}, "params.steps: steps is a setting of gmlvq only"),
    ]:
        assert lab.refusal("cross_validate", "aml", **params).startswith(message)
    assert "under two patients, P0-0 and twin" in lab.refusal("cross_validate", "twins")
    assert "no tube or antibody T9" in lab.refusal("reduce_panel", "aml", costs={"T9": 1})
    assert Job.objects.count() == jobs


def test_a_form_shows_what_a_link_filled_in_and_takes_tubes_by_number(lab, admin_as):
    lab.import_rows("aml", lab.simulated_rows(12))
    form = reverse("admin:cohorts_cohort_analyse", args=[Cohort.objects.get().pk, "train"])
    client = admin_as(lab.user)
    assert "<details open" not in client.get(form).text
    assert "<details open" in client.get(f"{form}?tubes=T2").text
    assert 'Correct <a href="#id_tubes">' in client.post(form, {"method": "mean_lda", "tubes": "9"}).text
    assert lab.run("train", "aml", method="mean_lda", tubes=[2], repeats=0)["tubes"] == ["T2"]


def test_forms_take_what_people_type_and_what_buttons_fill_in(lab, admin_as):
    rows = lab.simulated_rows(18)
    for number, row in enumerate(rows):
        row["label"] = ["AML, NOS", "normal", "MDS"][number % 3]
    lab.import_rows("aml", rows)
    client = admin_as(lab.user)
    form = reverse("admin:cohorts_cohort_analyse", args=[Cohort.objects.get().pk, "cross_validate"])
    assert "Tick at least one" in client.post(form, {"label": "label"}).text

    typed = {"classes": ["aml", "NOS", "normal"], "folds": 3, "repeats": 1, "sensitivity": 0.9}
    job = lab.job("cross_validate", "aml", methods=["gmlvq", "mean_lasso"], steps=5, inner_folds=2, **typed)
    assert job["result"]["classes"] == ["normal", "AML, NOS"]
    assert "6 patients of the class AML, NOS can promise a sensitivity of 86%" in " ".join(job["result"]["warnings"])
    for button in report_of(Job.objects.get(pk=job["id"])).buttons[:2]:
        filled = client.get(button.url).context["form"]
        values = {field.name: field.value() for field in filled if field.value() not in (None, False)}
        assert client.post(button.url, values | {"repeats": 1, "costs": "2 = 10"}).status_code == 302
        assert lab.api.get(f"/api/v1/jobs/{Job.objects.latest('pk').pk}/?wait=60").json()["status"] == "succeeded"


def test_patients_may_share_a_row_of_coarse_numbers(lab):
    rows = [
        {"patient": f"P{n}", "label": ["AML", "normal"][n % 2], "CD34": 40.5 - n % 2 * 30 + n % 3} for n in range(12)
    ]
    lab.import_rows("aml", rows)
    assert lab.run("cross_validate", "aml", methods=["mean_lda"], repeats=1)["methods"]["mean_lda"]["errors"] == 0


def test_a_site_that_gives_the_label_away_is_named_in_the_headline_and_can_be_held_out(lab):
    rows = lab.simulated_rows(60)
    for number, row in enumerate(rows):
        site = "ABC"[number // 3 % 3] if number < 18 else "A" if row["label"] == "AML" else "BC"[number % 2]
        drawn = date(2021 if row["label"] == "AML" else 2023, 1, 1) + timedelta(number)
        row |= {"site": site, "sex": "FM"[number % 2], "drawn": drawn}
    lab.import_rows("aml", rows)
    result = lab.run("cross_validate", "aml", methods=["mean_lda"], repeats=1)
    assert "“drawn” alone also predicts the label" in result["headline"]
    assert any("The label can be told from “site” alone" in warning for warning in result["warnings"])
    assert [row["annotation"] for row in result["confounding"] if row["confounded"]] == ["drawn", "site"]
    held_out = lab.run("cross_validate", "aml", methods=["mean_lda"], hold_out="Site")
    assert [row["site"] for row in held_out["methods"]["mean_lda"]["by_site"]] == ["A", "B", "C"]
    assert (held_out["folds"], held_out["repeats"]) == (3, 1)


def test_a_reduced_panels_model_scores_samples_that_have_only_that_panel(lab):
    lab.import_rows("aml", lab.simulated_rows(45))
    result = lab.run("reduce_panel", "aml", method="mean_lda", folds=3, repeats=2)
    assert result["headline"].startswith("Tube 2 is enough, with 1 of the 4 antibodies")
    assert [point["tubes"] for point in result["frontier"]] == [["T2"], ["T1", "T2"]]
    rows = lab.simulated_rows(6, seed=1)
    lab.import_rows("new", [{key: row[key] for key in ("patient", "T2:FSC", "T2:CD23-PE")} for row in rows])
    predictions = lab.run("predict", "new", model=result["model"])["predictions"]
    assert [row["call"] for row in predictions] == [row["label"] for row in rows]


def test_the_aml_study_is_diagnosed_and_gives_the_papers_subsets(lab, reference_data):
    lab.command("import_features", reference_data / "aml-359/means.csv", "--cohort", "aml")
    result = lab.run("train", "aml", label="label", method="mean_lasso", repeats=2)
    assert result["validation"]["methods"]["mean_lasso"]["auc_roc"] == pytest.approx(0.985, abs=0.01)
    subsets = {row["size"]: set(row["features"]) for row in result["subsets"]}
    assert subsets[5] == {"T6:SSC", "T4:CD16-PC5", "T6:CD34-PC5", "T6:CD38-PC7", "T4:CD56-PC7"}
