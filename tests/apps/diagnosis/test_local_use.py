import io
import shutil
from pathlib import Path

import pytest
from django.core.management import call_command

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Annotation, Patient
from apps.diagnosis.models import Prediction, TrainedModel
from apps.diagnosis.scoring import aligned_events
from apps.jobs.models import Job
from apps.projects.models import Project
from benchmarks.harness.installation import Client, Installation
from cytocore.flow.fcs import read_fcs
from cytocore.flow.fcs_writer import write_fcs


@pytest.fixture
def model(lab):
    lab.import_rows("aml", lab.simulated_rows())
    return lab.run("train", "aml", method="mean_lasso", folds=3)["model"]


def report(lab, row):
    return lab.api.get(f"/api/v1/predictions/{row['id']}/report/").text


def test_a_failed_evaluation_stays_on_every_report_and_a_recalibrated_version_calls_right(lab, model, admin_as):
    for name, seed in ("here", 1), ("today", 2):
        lab.import_rows(name, [row | {"T2:CD23-PE": row["T2:CD23-PE"] + 8} for row in lab.simulated_rows(12, seed)])
    evaluation = lab.job("evaluate", "here", model=model)
    assert evaluation["result"]["outcome"] == "failed"
    assert lab.api.delete(f"/api/v1/jobs/{evaluation['id']}/").status_code == 204
    row = lab.run("predict", "today", model=model)["predictions"][1]
    assert "failed an evaluation on “here”" in report(lab, row)
    client = admin_as(lab.user)
    assert "Failed an evaluation" in client.get("/admin/diagnosis/trainedmodel/").text

    job = lab.job("recalibrate", "here", model=model)
    found, version = job["result"]["recalibrated"], job["result"]["model"]
    assert (found["errors_before"], found["errors_after"]) == (8, 0)
    rows = lab.run("predict", "today", model=version)["predictions"]
    assert [row["call"] for row in rows] == ["AML", "normal", "normal"] * 4
    terms = sum(term["contribution"] for term in rows[0]["contributions"])
    assert rows[0]["baseline"] + terms == pytest.approx(rows[0]["decision_value"])
    assert "failed an evaluation" not in report(lab, rows[0])
    assert "shares patients" in lab.refusal("evaluate", "here", model=version)
    assert (
        "How this version was recalibrated" in client.get(TrainedModel.objects.get(pk=version).get_absolute_url()).text
    )
    assert "Calls before and after" in client.get(Job.objects.get(pk=job["id"]).get_absolute_url()).text
    listing = client.get("/admin/diagnosis/prediction/").text
    assert all(text in listing for text in ("today", "lab", "called above 0.5", "Withheld"))


def test_reports_tell_of_the_changes_that_concern_them_and_those_travel_with_the_model(lab, model, admin_as, make_lab):
    lab.import_rows("new", lab.simulated_rows(3, seed=1))
    row = lab.run("predict", "new", model=model)["predictions"][0]
    lab.import_rows("aml", lab.simulated_rows(3, seed=2))
    lab.import_rows("new", lab.simulated_rows(3, seed=3))
    assert " changed" not in report(lab, row)

    Annotation.objects.filter(name="label", value="AML", patient__code="P0-0").update(value="normal")
    Annotation.objects.filter(name="label", value="AML", sample__code="P0-0").update(value="normal")
    withdraw(user=lab.user, patient=Patient.objects.get(code="P0-1"))
    assert "out of date: 1 sample that it learned from" in report(lab, row)
    client = admin_as(lab.user)
    assert "Out of date" in client.get("/admin/diagnosis/trainedmodel/").text
    assert "Train on today" in client.get(TrainedModel.objects.get(pk=model).get_absolute_url()).text

    elsewhere = make_lab(Project.objects.create(name="elsewhere"))
    file = io.BytesIO(lab.api.get(f"/api/v1/models/{model}/export/").content)
    imported = elsewhere.api.post(
        "/api/v1/models/import/", {"project": elsewhere.project.pk, "file": file}, "multipart"
    )
    cautions = " ".join(imported.json()["cautions"])
    assert "1 sample of the model's training cohort withdrew" in cautions
    assert "out of date" in cautions
    page = admin_as(elsewhere.user).get(f"/admin/diagnosis/trainedmodel/{imported.json()['id']}/apply/", follow=True)
    assert "no cohort yet" in page.text


def test_quality_flags_reach_the_call(lab, tmp_path):
    call_command("simulate_flow", str(tmp_path / "all"), patients=12, events=300, stdout=io.StringIO())
    lab.command("import_flow", tmp_path / "all", "--sheet", tmp_path / "all/sheet.csv", "--cohort", "all")
    model = lab.run("train", "all", method="mean_lda", tubes=["T5"], repeats=0)["model"]
    header, *lines = (tmp_path / "all/sheet.csv").read_text().splitlines()
    rows = [dict(zip(header.split(","), line.split(","), strict=True)) for line in lines]
    ill, well, other = (
        [row for row in rows if row["tube"] == "T5" and (row["label"] == "normal") == is_normal][at]
        for is_normal, at in ((False, 0), (True, 0), (True, 1))
    )
    few = read_fcs(tmp_path / "all" / other["file"])
    with (tmp_path / "all" / other["file"]).open("wb") as file:
        write_fcs(file, few.values[:40].astype("float32"), dict(few.metadata.keywords))
    ill["file"], well["file"] = well["file"], ill["file"]
    (tmp_path / "swapped.csv").write_text("\n".join([header, *(",".join(row.values()) for row in rows)]))
    (tmp_path / "all/sheet.csv").unlink()
    lab.command("import_flow", tmp_path / "all", "--sheet", tmp_path / "swapped.csv", "--cohort", "today")

    job = lab.job("predict", "today", model=model)
    withheld = {row["patient"]: row["withheld"] for row in job["result"]["predictions"] if row["call"] is None}
    assert set(withheld) == {ill["patient"], well["patient"], other["patient"]}
    assert "may belong to another sample" in withheld[ill["patient"]]
    assert "too few events: 40" in withheld[other["patient"]]
    assert "few events in T5" in lab.api.get(f"/api/v1/jobs/{job['id']}/report/").text
    assert lab.api.get("/api/v1/predictions/?withheld=true").json()["count"] == 3


def test_calls_hold_on_another_export_whose_training_file_is_recognised(lab, reference_data, tmp_path):
    tube4, raw = reference_data / "aml-tube4", reference_data / "aml-raw"
    (tmp_path / "raw").mkdir()
    lines = [line.split(",") for line in (raw / "files.csv").read_text().splitlines()[1:]]
    labels = {patient: label for _, tube, patient, label in lines if tube == "4"}
    for file, tube, patient, _ in lines:
        if tube == "4":
            shutil.copy(raw / f"fcs/{int(file):04}.FCS", tmp_path / f"raw/{patient}.fcs")
    (tmp_path / "raw.csv").write_text("\n".join(["file,patient,Label", *(f"{p}.fcs,{p},{labels[p]}" for p in labels)]))
    lab.command("import_flow", tube4, "--sheet", tube4 / "fcs_info.csv", "--cohort", "tube4")
    lab.command("import_flow", tmp_path / "raw", "--sheet", tmp_path / "raw.csv", "--cohort", "raw")
    model = lab.run("train", "tube4", repeats=0)["model"]

    rows = lab.run("predict", "raw", model=model)["predictions"]
    assert sum(row["call"] is None for row in rows) <= 2
    assert sum(row["call"] not in (None, labels[row["patient"]]) for row in rows) <= 2
    assert [row["patient"] for row in rows if row["in_training"]] == ["9"]
    [alone] = lab.run("predict", "raw", model=model, samples=["1"])["predictions"]
    assert (alone["call"], alone["score"]) == ("normal", rows[0]["score"])
    assert "before and after alignment" in report(lab, alone)
    [sample] = aligned_events(Prediction.objects.get(pk=alone["id"])).samples
    assert next(iter(sample.values())).events()[4].mean() == pytest.approx(0.8, abs=0.06)
    evaluation = lab.run("evaluate", "raw", model=model)
    assert ([row["patient"] for row in evaluation["left_out"]], evaluation["sample_count"]) == (["9"], 12)


def test_a_model_exported_by_an_installation_of_release_0_1_0_gives_the_scores_that_it_gave_there(lab):
    with (Path(__file__).parent / "exported_by_0_1_0.json").open("rb") as file:
        model = lab.api.post("/api/v1/models/import/", {"project": lab.project.pk, "file": file}, "multipart").json()
    lab.import_rows("new", lab.simulated_rows(4, seed=1))
    rows = lab.run("predict", "new", model=model["id"])["predictions"]
    there = [0.6046567700005865, 0.22949805984278812, 0.22986653257420334, 0.6216475384259199]
    assert [row["score"] for row in rows] == pytest.approx(there, rel=1e-12)
    assert "Sample P1-0 is called AML" in report(lab, rows[0])


def test_a_model_aligns_alike_on_another_installation(lab, tmp_path):
    call_command("simulate_flow", str(tmp_path / "all"), patients=10, events=300, stdout=io.StringIO())
    lab.command("import_flow", tmp_path / "all", "--sheet", tmp_path / "all/sheet.csv", "--cohort", "all")
    model = lab.run("train", "all", method="mean_lda", tubes=["T5"], repeats=0)["model"]
    call_command("simulate_flow", str(tmp_path / "new"), patients=4, events=300, instrument=2, stdout=io.StringIO())
    importing = ("import_flow", tmp_path / "new", "--sheet", tmp_path / "new/sheet.csv", "--cohort", "new")
    lab.command(*importing)
    here = lab.run("predict", "new", model=model)["predictions"]
    assert any(row["call"] and channel["aligned"] for row in here for channel in row["channels"]), here

    (tmp_path / "elsewhere").mkdir()
    with Installation(tmp_path / "elsewhere") as site:
        api = Client(site.serve("--processes=1"), *site.tokens())
        site.run(*importing)
        [cohort] = api.api("GET", "cohorts/")["results"]
        content = lab.api.get(f"/api/v1/models/{model}/export/").content
        imported = api.api("POST", "models/import/", data={"project": cohort["project"]}, files={"file": content})
        there = api.result(api.queue("predict", cohort["id"], model=imported["id"]))["predictions"]
    assert [(row["score"], row["channels"]) for row in there] == [(row["score"], row["channels"]) for row in here]


def test_a_score_that_is_no_probability_or_is_of_three_classes_can_be_read_against_its_call(lab):
    rows = lab.simulated_rows()
    lab.import_rows("two", rows)
    model = lab.run("train", "two", method="gmlvq", repeats=0)["model"]
    calls = lab.run("predict", "two", model=model)["predictions"]
    assert [row["score"] > row["threshold"] for row in calls] == [row["call"] == "AML" for row in calls]
    assert f"a score of {calls[0]['threshold']:.3g}" in report(lab, calls[0])

    rows = lab.simulated_rows(seed=1)
    for row in rows[1::3]:
        row["label"], row["T1:FSC"] = "ALL", row["T1:FSC"] + 8
    lab.import_rows("three", rows)
    model = lab.run("train", "three", method="mean_lda", repeats=0)["model"]
    for row in lab.run("predict", "three", model=model)["predictions"]:
        assert (row["scored_class"], row["score"]) == (row["call"], max(row["probabilities"].values()))
