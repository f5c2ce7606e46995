import io
import json
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest
from django.conf import settings as live_settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from apps.analyses.snapshots import freeze
from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Cohort, Patient, Sample
from apps.files.models import StoredFile
from apps.imports import services, staging
from apps.imports.models import FeatureSet, Import
from cytocore.errors import InputError

TABLE = "patient,Surname,label,sex,T1:CD3,T2:CD4\nP01,Lovelace,AML,F,0.5,1.5\nP02,Babbage,normal,M,2.5,3.5\n"


def stored_files(project):
    return [path for path in (Path(live_settings.MEDIA_ROOT) / str(project.pk)).rglob("*") if path.is_file()]


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def facts(cohort="aml"):
    return {each.sample: each.annotations for each in freeze(Cohort.objects.get(name=cohort)).members}


def values(frozen):
    source = frozen.dataset(None, ["features"])
    return source.load(source.members).values.tolist()


@pytest.fixture
def manager(member):
    return member("manager")


@pytest.fixture
def run(worker, project, manager, tmp_path):
    """Imports text as a command does, and gives the result."""

    def run(text, *arguments, command="import_features", name="table.csv"):
        (tmp_path / name).write_text(text)
        printed = io.StringIO()
        common = ["--cohort=aml", f"--project={project.pk}", f"--user={manager}", "--json"]
        call_command(command, tmp_path / name, *common, *arguments, stdout=printed)
        return json.loads(printed.getvalue())

    return run


@pytest.fixture
def draft(project, manager):
    return services.create_import(user=manager, project=project, kind="import_features", cohort_name="aml")


def test_one_patients_table_is_not_named_after_its_file(run):
    run("patient,T1:CD3,T2:CD4\nP01,0.5,1.5\n", name="Lovelace.csv")
    assert FeatureSet.objects.get().name == "aml"


def test_a_preview_or_a_refusal_keeps_nothing_and_a_repeat_changes_nothing(run, project):
    preview = run(TABLE, "--dry-run")
    with pytest.raises(CommandError, match="row 4: P01 is also in row 2"):
        run(TABLE + "P01,Lovelace,AML,F,9.5,9.5\n")
    assert not any(model.objects.exists() for model in (Cohort, Sample, Import, StoredFile))
    assert stored_files(project) == []

    assert run(TABLE)["counts"] == preview["counts"]
    before = freeze(Cohort.objects.get())
    assert facts() == {"P01": {"label": "AML", "sex": "F"}, "P02": {"label": "normal", "sex": "M"}}
    assert values(before) == [[0.5, 1.5], [2.5, 3.5]]
    run("T2:CD4;Label;T1:CD3;Patient\n1,5;aml;0,5;p1\n3,5;Normal;2,5;p2\n", name="again.csv")
    assert freeze(Cohort.objects.get()).digest == before.digest


def test_stored_values_are_replaced_only_when_asked_and_snapshots_keep_theirs(run):
    run(TABLE)
    before = freeze(Cohort.objects.get())
    relabelled, remeasured = TABLE.replace("normal", "AML"), TABLE.replace("3.5", "7.5")
    with pytest.raises(CommandError, match='row 3: the label of sample P02 is "AML" here, and "normal" is stored'):
        run(relabelled)
    with pytest.raises(CommandError, match="row 3: the features of P02 differ"):
        run(remeasured)
    run(relabelled, "--conflicts=keep")
    assert freeze(Cohort.objects.get()).digest == before.digest

    run(relabelled.replace("3.5", "7.5"), "--conflicts=replace")
    assert facts()["P02"]["label"] == "AML"
    assert (values(before)[1], values(freeze(Cohort.objects.get()))[1]) == ([2.5, 3.5], [2.5, 7.5])


def test_ids_merge_within_a_study_only_and_more_rows_join_their_table(run):
    run(TABLE)
    run(TABLE, "--cohort=other")
    run("patient,T1:CD3,T2:CD4\nP03,4.5,5.5\n", name="batch 2.csv")
    assert (Patient.objects.count(), FeatureSet.objects.count()) == (5, 1)
    assert values(freeze(Cohort.objects.get(name="aml")))[2] == [4.5, 5.5]


def test_patients_and_labels_can_come_later(run):
    first = run("sample,CD3\nS1,0.5\nS2,1.5\nS3,2.5\n")
    assert "each sample counts as a patient" in first["warnings"][0]
    run("sample,patient\nS1,007\nS2,007\nS3,008\n", command="import_sheet")
    later = run("Subject;Diagnosis\n7;AML\n9;normal\n", command="import_sheet")
    assert list(Patient.objects.values_list("code", "assumed")) == [("007", False), ("008", False)]
    assert facts() == {"S1": {"Diagnosis": "AML"}, "S2": {"Diagnosis": "AML"}, "S3": {}}
    assert later["tables"][-1]["rows"] == [["9", "table.csv, row 3"]]
    with pytest.raises(CommandError, match="No row names a sample of this cohort"):
        run("sample,site\nX,Ulm\n", command="import_sheet")


def test_a_zip_is_uploaded_fixed_in_place_committed_and_then_forgotten(worker, project, manager, api_as):
    api = api_as(manager)
    created = api.post("/api/v1/imports/", {"project": project.pk, "kind": "import_features", "cohort_name": "aml"})
    url = f"/api/v1/imports/{created.json()['id']}/"
    archive = zipped(**{"run/t.csv": TABLE, "__MACOSX/run/._t.csv": "x", "run/.DS_Store": "x"})
    sheet = SimpleUploadedFile("s.csv", b"patient,label\nP02,AML\n")
    api.post(f"{url}files/", {"data": SimpleUploadedFile("run.zip", archive), "sheet": sheet}, format="multipart")

    assert "s.csv, row 2: the label of patient P02" in api.post(f"{url}preview/?wait=60").json()["error"]
    assert {file["name"] for file in api.get(f"{url}files/").json()["results"]} == {"run/t.csv", "s.csv"}
    correction = {"file": "s.csv", "row": 2, "column": "label", "value": "normal"}
    assert api.patch(url, {"options": {"corrections": [correction]}}).json()["state"] == "draft"
    assert api.post(f"{url}commit/?wait=60").json()["state"] == "imported"
    assert api.post(f"{url}commit/").status_code == 409
    services.discard_stale()
    assert stored_files(project) == []

    withdraw(user=manager, patient=Patient.objects.get(code="P02"))
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT count(*) FROM {table} row WHERE row::text ~ '\\mP02\\M|Babbage|Lovelace'")
            assert cursor.fetchone() == (0,), table
    assert values(freeze(Cohort.objects.get())) == [[0.5, 1.5]]


def test_limits_are_enforced_before_anything_is_stored(draft, manager, api_as, settings):
    def upload(*sizes):
        files = [SimpleUploadedFile(f"{size}.csv", b"x" * size) for size in sizes]
        return api_as(manager).post(f"/api/v1/imports/{draft.pk}/files/", {"data": files}, format="multipart")

    settings.IMPORT_MAX_FILES, settings.IMPORT_MAX_BYTES = 2, 2000
    assert "2 files at most" in upload(1, 2, 3).json()["errors"][0]["message"]
    assert upload(3000).status_code == 413
    assert not StoredFile.objects.exists()
    assert (upload(1200).status_code, upload(1100).status_code) == (200, 400)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"not a zip", "is damaged"),
        (zipped(**{"inner.zip": "x"}), "holds another zip"),
        (zipped(a="0" * 10**6), "200 t"),
    ],
    ids=["damaged", "nested", "bomb"],
)
def test_a_bad_zip_is_refused_by_name(draft, monkeypatch, content, message):
    monkeypatch.setattr(staging, "FREE_EXPANSION", 1000)
    staging.stage(draft, [staging.Incoming("a.zip", len(content), lambda: io.BytesIO(content))])
    with pytest.raises(InputError, match=f"a.zip .*{message}"), staging.in_zip(draft.files.get()):
        pass


def test_a_file_goes_when_the_last_import_that_holds_it_does(transactional_db, draft, project, manager):
    other = services.create_import(user=manager, project=project, kind="import_sheet", cohort_name="aml")
    for each in (draft, other):
        staging.stage(each, [staging.Incoming(staging.clean_name("../../t.csv"), 2, lambda: io.BytesIO(b"id"))])
    services.discard_import(user=manager, draft=draft)
    assert [path.read_bytes() for path in stored_files(project)] == [b"id"]
    Import.objects.update(created=timezone.now() - services.DRAFT_LIFE - timedelta(1))
    services.discard_stale()
    assert stored_files(project) == []


def test_a_file_that_grows_while_it_is_stored_is_refused(transactional_db, draft, project):
    contents = iter([b"id\n", b"id\nP1\n"])
    with pytest.raises(InputError, match="changed while it was being copied"):
        staging.stage(draft, [staging.Incoming("t.csv", 3, lambda: io.BytesIO(next(contents)))])
    assert (stored_files(project), draft.files.count()) == ([], 0)


def test_only_managers_see_imports(draft, member, api_as, admin_as):
    analyst = member("analyst")
    assert api_as(analyst).get(f"/api/v1/imports/{draft.pk}/").status_code == 404
    assert admin_as(analyst).get(draft.get_absolute_url()).status_code == 404
    asked = {"project": draft.project_id, "kind": "import_sheet", "cohort_name": "x"}
    assert api_as(analyst).post("/api/v1/imports/", asked).status_code == 403
