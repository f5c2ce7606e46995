import io
import re
import shutil
import zipfile
import zlib

import pytest
from django.core.management import CommandError
from django.db import DatabaseError, transaction
from django.db.models import F
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from apps.audit.models import Entry
from apps.cases.models import Arrival, Case, SignedReport
from apps.cases.recognition import sample_path
from apps.cases.reports.fonts import markup
from apps.cases.reports.pictures import draw_picture
from apps.cases.services import progress
from apps.cases.services.folders import Watcher
from apps.cases.services.intake import open_intake
from apps.cohorts.models import Cohort
from apps.diagnosis.models import Prediction, TrainedModel
from apps.files.models import StoredFile
from apps.jobs.models import Job
from benchmarks.harness.installation import until


@pytest.mark.parametrize(
    ("name", "tubes", "expected"),
    [
        ("P12_T4.fcs", 7, ["P12"]),
        ("P12_D28_T4.fcs", 1, ["P12_D28"]),
        ("2024-05-01/Specimen_001_Tube_002_017.fcs", 7, ["2024-05-01", "Specimen_001"]),
        ("P12 myeloid.LMD", 3, ["P12"]),
        ("P12/Tube_1.fcs", 7, ["P12"]),
        ("P12/myeloid.fcs", 7, ["P12"]),
        ("AML2024_001.fcs", 1, ["AML2024_001"]),
        ("0004.FCS", 7, ["0004"]),
    ],
)
def test_a_files_name_tells_its_sample(name, tubes, expected):
    assert sample_path(name, tubes) == expected


def test_users_text_stays_text_in_a_pdf_and_loses_no_letter():
    assert markup("<b>Δημήτρης & Иванова</b>\n") == "&lt;b&gt;Δημήτρης &amp; Иванова&lt;/b&gt;<br/>"
    assert markup("患") == "[U+60A3]" or markup("患").endswith('">患</font>')
    assert markup("a\x07") == "a[U+0007]"


def test_a_picture_keeps_its_pixels_and_colours_in_a_pdf():
    picture, png = Image.frombytes("P", (2, 2), bytes([0, 1, 2, 1])), io.BytesIO()
    picture.putpalette(bytes.fromhex("ffffff d55e00 0072b2"))
    picture.save(png, "PNG")
    canvas = Canvas(io.BytesIO())
    for _ in range(2):
        draw_picture(canvas, png.getvalue(), 100)
    (stored,) = re.findall(rb"/Indexed /DeviceRGB 2 <(\w+)>.*?stream\n(.*?)endstream", canvas.getpdfdata(), re.DOTALL)
    assert (stored[0], zlib.decompress(stored[1])) == (b"ffffffd55e000072b2", picture.tobytes())


def test_a_folders_files_become_cases_once_and_what_is_wrong_shows(lab, member, api_as, admin_as):
    lab.train()
    with pytest.raises(CommandError, match="only by approved models"):
        lab.watch_once()
    lab.set_status("approved")
    first, _ = lab.write_tubes(lab.inbox, lab.ill[-1], "P1")
    _, cut = lab.write_tubes(lab.inbox, lab.healthy[-1], "P2")
    whole = cut.read_bytes()
    cut.write_bytes(whole[:3000])
    lab.write_tubes(lab.inbox, lab.healthy[-2], "Maria Meier 3", events=60)
    (lab.inbox / "plots.pdf").write_bytes(b"%PDF-1.4\n\x00\x01")
    before = {path: (path.stat().st_mtime_ns, path.stat().st_nlink) for path in lab.inbox.iterdir()}

    lab.watch_once()

    cases = lab.cases()
    (sparse,) = (case for code, case in cases.items() if code.startswith("S-"))
    assert (cases["P1"]["status"], cases["P1"]["call"]) == ("to review", "aml")
    assert cases["P1"]["abnormal_percent"] == pytest.approx(100 * lab.ill[-1].blast_share, abs=12)
    assert cases["P2"]["status"] == "incomplete"
    assert "T6" in cases["P2"]["reasons"][0]
    assert (sparse["status"], sparse["call"]) == ("held", "")
    assert set(lab.problems()) == {"P2_T6.fcs", "plots.pdf"}
    assert before == {path: (path.stat().st_mtime_ns, path.stat().st_nlink) for path in lab.inbox.iterdir()}
    viewer = member("viewer")
    seen = admin_as(viewer).get("/admin/cases/case/").text + api_as(viewer).get("/api/v1/case-files/").text
    seen += admin_as(viewer).get(f"/admin/cases/case/{sparse['id']}/change/").text
    assert "neither a file of events" in seen
    assert "2 files could not be used" in seen
    assert "Meier" not in seen

    cut.write_bytes(whole)
    first.touch()
    shutil.copy(first, lab.inbox / "P9_T4.fcs")
    lab.write_tubes(lab.inbox / "again", lab.healthy[-2], "P3")
    (lab.inbox / "sheet.csv").write_text("file,patient,sample,site\nP1_T4.fcs,X1,P1,Ulm\nP1_T6.fcs,X1,P1,Ulm\n")
    lab.watch_once()
    lab.watch_once()

    cases = lab.cases()
    assert (cases["P2"]["status"], cases["P2"]["call"], cases["P2"]["abnormal_percent"]) == (
        "to review",
        "normal",
        None,
    )
    assert "not scored twice" in lab.problems()["P9_T4.fcs"]["problem"]
    assert Prediction.objects.count() == len(cases) == 4
    sample = Case.objects.get(code="P1").sample
    assert (sample.patient.code, sample.values["site"]) == ("X1", "Ulm")

    lab.write_tubes(lab.inbox, lab.healthy[-1], "P2", tubes=["T4"], events=700)
    lab.watch_once()
    assert lab.cases()["P2"]["status"] == "held"
    assert lab.api.post(f"/api/v1/case-files/{lab.problems()['P2_T4.fcs']['id']}/use/").status_code == 202
    until(lambda: lab.cases()["P2"]["status"] == "to review", 60)
    assert [tube.events > 650 for tube in Case.objects.get(code="P2").findings.tubes] == [True, False]


def test_a_dropped_case_is_signed_amended_counted_and_withdrawn(lab, member, api_as, admin_as):
    lab.train()
    lab.set_status("approved")
    paths = lab.write_tubes(lab.inbox, lab.ill[-1], "P1") + lab.write_tubes(lab.inbox, lab.healthy[-1], "P2")
    files = [io.BytesIO(path.read_bytes()) for path in paths]
    dropped = {"cohort": "cases", "model": lab.model, "files": files, "paths": [path.name for path in paths]}
    arrived = lab.api.post("/api/v1/cases/drop/", dropped, "multipart")
    assert arrived.status_code == 202
    ill, healthy = (lab.api.get(f"/api/v1/cases/{file['case']}/?wait=60").json() for file in arrived.json()[::2])
    assert [(case["code"], case["status"]) for case in (ill, healthy)] == [("P1", "to review"), ("P2", "to review")]
    assert lab.api.get(f"/api/v1/cases/{ill['id']}/?wait=61").status_code == 400
    markers = lab.api.get(f"/api/v1/cases/{ill['id']}/").json()["markers"]
    assert len(markers) == 11
    assert all((each["direction"] == "high") == (each["value"] > each["high"]) for each in markers)
    assert {"high", "low"} & {each["direction"] for each in markers if each["drove_call"]}

    assert api_as(member("viewer")).post(f"/api/v1/cases/{ill['id']}/sign/", {}, "json").status_code == 403
    assert lab.sign(healthy, conclusion="aml").json()["errors"][0]["field"] == "comment"
    assert lab.sign(ill, prediction=healthy["prediction"]).status_code == 409
    signed = lab.sign(ill).json()
    assert (signed["version"], signed["decision"], signed["conclusion"]) == (1, "agree", "aml")
    assert lab.sign(ill).status_code == 409
    pdf = lab.api.get(f"/api/v1/case-reports/{signed['id']}/pdf/").content
    assert pdf.startswith(b"%PDF") and pdf.count(b"/Subtype /Image") >= 4

    amendment = {"amends": 1, "conclusion": "inconclusive", "comment": "<b>Петрова</b> asked again. " * 300}
    assert admin_as(lab.user).post(f"/admin/cases/case/{ill['id']}/change/", amendment).status_code == 302
    assert lab.sign(healthy).status_code == 201
    day = zipfile.ZipFile(io.BytesIO(lab.api.get("/api/v1/case-reports/download/").content))
    assert [name[-6:] for name in day.namelist()] == ["v1.pdf", "v2.pdf", "v1.pdf"]
    assert day.read(day.namelist()[0]) == pdf
    with pytest.raises(DatabaseError, match="never changes"), transaction.atomic():
        SignedReport.objects.update(comment=F("conclusion"))
    assert Entry.objects.filter(model="cases.signedreport", action="insert", user=lab.user).count() == 3

    (period,) = lab.api.get(f"/api/v1/models/{lab.model}/use/").json()["periods"]
    assert [period[key] for key in ("cases", "withheld", "reviewed", "overruled")] == [2, 0, 2, 1]
    assert "T6:CD34-PC5" in period["drift"]
    assert "In use, by day" in admin_as(lab.user).get(f"/admin/diagnosis/trainedmodel/{lab.model}/change/").text

    case = Case.objects.get(code="P1")
    theirs = [*case.arrivals.values_list("file", flat=True), *case.reports.values_list("file", flat=True)]
    withdrawal = lab.api.post(f"/api/v1/patients/{case.sample.patient_id}/withdraw/", {"confirm": "P1"}, "json")
    assert withdrawal.status_code == 200
    lab.watch_once()
    assert list(lab.cases()) == ["P2"]
    assert not StoredFile.objects.filter(pk__in=theirs).exists()
    left = [*Entry.objects.values_list("before", "after"), *Arrival.objects.values(), *Job.objects.values()]
    assert "Петрова" not in str(left)
    assert "P1'" not in str(left) and "P1_T" not in str(left)


def test_a_file_that_is_still_being_copied_waits_and_a_restart_loses_nothing(lab, monkeypatch):
    lab.train()
    lab.set_status("approved")
    model = TrainedModel.objects.get()
    intake = open_intake(user=lab.user, project=lab.project, cohort="cases", model=model, normals=Cohort.objects.get())
    _, second = lab.write_tubes(lab.inbox, lab.ill[-1], "P1")
    whole = second.read_bytes()
    second.write_bytes(whole[:3000].ljust(len(whole), b"\0"))
    with monkeypatch.context() as patch:
        patch.setattr("apps.cases.services.folders.STILL_SECONDS", 600)
        assert Watcher(intake, lab.inbox).look()
    assert not Arrival.objects.exists()

    Watcher(intake, lab.inbox).look()
    progress.advance_due()
    assert lab.cases()["P1"]["reasons"] == ["1 of 2 tubes have arrived."]
    assert "not finished" in lab.problems()["P1_T6.fcs"]["problem"]

    second.write_bytes(whole)
    Watcher(intake, lab.inbox).look()  # and it dies before it can start the case
    lab.watch_once()
    assert lab.cases()["P1"]["status"] == "to review"
    assert not lab.problems()
    assert Case.objects.get().findings.normals > len(lab.healthy)  # all of the named cohort, not the model's own


def test_residual_disease_is_measured_and_shown_on_the_patients_page(lab, admin_as):
    patient, undiagnosed = lab.ill[:2]
    follow_ups = [patient.follow_up(4, 0.02), patient.follow_up(1, 0), undiagnosed.follow_up(1, 0)]
    lab.import_study([*lab.healthy[:6], patient, *follow_ups], events=3000)
    with pytest.raises(CommandError, match="at least 3 people"):
        lab.run("residual_disease", normal="label = healthy")

    result = lab.run("residual_disease", normal="Label = Normal", diagnosis="visit = day 0", threshold=1)

    _, negative, relapse, unknown = result["samples"]
    assert [row["visit"] for row in result["samples"]] == ["day 0", "day 28", "day 112", "day 28"]
    assert (negative["status"], relapse["status"]) == ("not detected", "detected")
    assert negative["percent"] < negative["limit"] < 1 < relapse["percent"] < 3
    assert unknown["basis"] == "unlike normal"
    assert "no diagnostic sample" in unknown["reason"]
    (row,) = lab.api.get(f"/api/v1/patients/?search={patient.name}").json()["results"]
    course = lab.api.get(f"/api/v1/patients/{row['id']}/course/").json()
    assert [visit["status"] for visit in course] == ["detected", "not detected", "detected"]
    browser = admin_as(lab.user)
    assert browser.get(f"/admin/cohorts/patient/{row['id']}/change/").text.count("data:image/png") >= 6
    assert b"day 112" in browser.get(f"/admin/cohorts/patient/{row['id']}/course.svg").content
