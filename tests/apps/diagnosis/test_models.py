import io
import json
import shutil

import pytest
from django.contrib import admin

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.diagnosis.models import Prediction, TrainedModel
from apps.jobs.kinds import report_of
from apps.jobs.models import Job
from apps.projects.models import Project


@pytest.fixture
def model(lab):
    lab.import_rows("aml", lab.simulated_rows())
    return lab.run("train", "aml", method="mean_lasso", folds=3)["model"]


def upload(lab, content):
    return lab.api.post("/api/v1/models/import/", {"project": lab.project.pk, "file": io.BytesIO(content)}, "multipart")


def test_predictions_flag_odd_and_seen_samples_and_refuse_missing_markers_by_name(lab, model):
    rows = lab.simulated_rows(4, seed=1)
    rows[1]["T2:CD23-PE"], rows[2]["T2:CD23-PE"] = 90, ""
    lab.import_rows("new", [*rows, lab.simulated_rows()[0] | {"patient": "renamed"}])
    result = lab.run("predict", "new", model=model)
    flags = {row["sample"]: (row["unlike_training"], row["in_training"]) for row in result["predictions"]}
    assert flags == {"P1-0": (False, False), "P1-1": (True, False), "P1-3": (False, False), "renamed": (False, True)}
    odd = result["predictions"][1]
    assert (odd["call"], odd["score"], odd["probabilities"], odd["contributions"]) == (None, None, None, [])
    assert "most in T2:CD23-PE" in odd["withheld"]
    assert [(row["sample"], row["reason"]) for row in result["left_out"]] == [("P1-2", "has no value for T2:CD23-PE")]

    (alone,) = lab.run("predict", "new", model=model, samples=["p1-0"])["predictions"]
    assert alone["score"] == result["predictions"][0]["score"]
    report = lab.api.get(f"/api/v1/predictions/{alone['id']}/report/").text
    assert "Sample P1-0 is called AML" in report
    assert "mainly from high T2:CD23-PE" in report
    assert "research use only" in report
    assert "has no value for T2:CD23-PE" in lab.post("predict", "new", model=model, samples=["P1-2"]).json()["error"]


def test_only_a_cohort_that_is_really_held_out_can_test_a_model(lab, model):
    rows = lab.simulated_rows(12, seed=1)
    lab.import_rows("other", [row | {"label": {"AML": "aml", "normal": "Healthy"}[row["label"]]} for row in rows])
    lab.import_rows("copy", [*rows, lab.simulated_rows()[0] | {"patient": "renamed"}])
    lab.import_rows("wider", [rows[0] | {"label": "ALL"}, *rows[1:]])
    result = lab.run("evaluate", "other", model=model)
    assert (result["auc_roc"], result["errors"], result["sample_count"]) == (1, 0, 12)
    assert "shares patients with the model's training data" in lab.refusal("evaluate", "aml", model=model)
    assert "in 1 of its samples (renamed)" in lab.refusal("evaluate", "copy", model=model)
    assert 'no class "ALL"' in lab.refusal("evaluate", "wider", model=model)


def test_managers_approve_and_retire_and_a_retired_model_scores_nobody(lab, model, member, api_as, admin_as):
    def move(status, api=lab.api):
        return api.patch(f"/api/v1/models/{model}/", {"status": status}, "json").status_code

    assert move("approved", api_as(member("analyst"))) == 403
    assert [move("approved"), move("draft")] == [200, 400]
    assert lab.api.delete(f"/api/v1/models/{model}/").status_code == 409
    assert move("retired") == 200
    assert "retired" in lab.refusal("predict", "aml", model=model)
    page = admin_as(lab.user).get(f"/admin/diagnosis/trainedmodel/{model}/apply/", follow=True).text
    assert "This model is retired" in page
    assert move("draft") == 200
    assert lab.api.delete(f"/api/v1/models/{model}/").status_code == 204
    assert report_of(Job.objects.get(kind="train")).buttons == []


def test_an_exported_model_scores_the_same_elsewhere_and_names_no_patient(lab, model, make_lab):
    content = lab.api.get(f"/api/v1/models/{model}/export/").content
    assert b"P0-" not in content
    elsewhere = make_lab(Project.objects.create(name="elsewhere"))
    elsewhere.import_rows("aml", lab.simulated_rows())
    assert "no record with the id" in elsewhere.refusal("predict", "aml", model=model)
    imported = upload(elsewhere, content).json()
    assert (imported["status"], imported["digest"]) == ("draft", TrainedModel.objects.get(pk=model).digest)
    there = elsewhere.run("predict", "aml", model=imported["id"])["predictions"]
    here = lab.run("predict", "aml", model=model)["predictions"]
    assert [row["score"] for row in there] == [row["score"] for row in here]
    assert all(row["in_training"] for row in there)
    assert "imported on" in elsewhere.api.get(f"/api/v1/models/{imported['id']}/report/").text

    document = json.loads(content)
    document["context"]["origin"]["validation"]["auc_roc"] = "high"
    for damaged in content[:-9], b"label,score", json.dumps(document).encode():
        assert upload(elsewhere, damaged).json()["errors"][0]["field"] == "file"


def test_every_page_and_file_survives_a_withdrawal_and_forgets_the_patient(lab, model, admin_as):
    lab.run("cross_validate", "aml", methods=["mean_lda", "gmlvq"], folds=3, repeats=1, permutations=2)
    lab.run("reduce_panel", "aml", method="mean_lda", folds=3, repeats=1)
    lab.run("predict", "aml", model=model)
    withdraw(user=lab.user, patient=Patient.objects.get(code="P0-21"))
    client, drawn = admin_as(lab.user), set()
    jobs = Job.objects.filter(snapshot__isnull=False)
    for row in [*jobs, TrainedModel.objects.get(pk=model), Prediction.objects.first()]:
        page = client.get(row.get_absolute_url()).text
        assert "withdr" in page
        assert "P0-21" not in page
        for name, block in admin.site.get_model_admin(type(row)).present(row).files.items():
            if name.endswith(".csv"):
                assert b"P0-21" not in block.content("csv")
            elif name.endswith(".svg") and name not in drawn:
                drawn.add(name)
                assert b"<svg" in block.content("svg")
    assert len(drawn) == 9


def test_instrument_files_give_a_model_that_reads_new_files_through_its_own_recipe(lab, reference_data, tmp_path):
    source = reference_data / "aml-tube4"
    for name, part in ("train", range(4, 18)), ("new", [1, 2, 3, 18, 19, 20]):
        (tmp_path / name).mkdir()
        for number in part:
            shutil.copy(source / f"sample{number}.fcs", tmp_path / name)
    for cohort, folder, preset in (
        ("train", "train", "fluorescence"),
        ("new", "new", "fluorescence"),
        ("raw", "new", "none"),
    ):
        lab.command(
            "import_flow", tmp_path / folder, "--sheet", source / "fcs_info.csv", "--cohort", cohort, "--preset", preset
        )
    model = lab.run("train", "train", method="edf_lasso", repeats=0)["model"]
    new, raw = (lab.run("predict", cohort, model=model)["predictions"] for cohort in ("new", "raw"))
    assert [row["score"] for row in new] == [row["score"] for row in raw]
    assert lab.run("evaluate", "new", model=model)["auc_roc"] == 1
