import pytest
from django.conf import settings
from django.db import connection

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient, Sample
from apps.flow.models import Tube
from apps.imports import services as imports
from apps.imports import staging
from apps.jobs.models import Job

pytestmark = pytest.mark.django_db


def places_that_hold(text):
    found = []
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT 1 FROM {table} row WHERE strpos(row::text, %s) > 0", [text])
            found += [table] * bool(cursor.rowcount)
    files = [path for root in (settings.MEDIA_ROOT, settings.CACHE_ROOT) for path in root.rglob("*") if path.is_file()]
    return found + [path.name for path in files if text.encode() in path.read_bytes() or text in path.name]


def leave_traces(world, client, patient, tube):
    """A deleted sample's value in the trail, the id in a job's parameters, and the file in an unrelated upload."""
    body = {"patient": patient.pk, "code": "wrong", "annotations": {"note": "relapsed"}}
    sample = client.post("/api/v1/samples/", body, content_type="application/json").json()
    assert client.delete(f"/api/v1/samples/{sample['id']}/").status_code == 204
    job = Job.objects.get(kind="predict")
    Job.objects.filter(pk=job.pk).update(params=job.params | {"samples": [patient.code]})
    manager = world.users["manager"]
    draft = imports.create_import(user=manager, project=world.project, kind="import_flow", cohort_name="other")
    imports.add_files(user=manager, draft=draft, files=list(staging.on_disk(world.folder / "flow" / tube.file_name)))
    return "relapsed"


def test_a_withdrawn_patient_is_nowhere_and_every_result_still_opens(
    world, admin_as, django_capture_on_commit_callbacks
):
    patient, client = Patient.objects.last(), admin_as(world.users["manager"])
    tube = Tube.objects.filter(sample__patient=patient).last()
    traces = [patient.code, tube.file.sha256, tube.file_name, leave_traces(world, client, patient, tube)]
    assert all(map(places_that_hold, traces))

    address = f"/admin/cohorts/patient/{patient.pk}/withdraw/"
    assert "Nothing was erased" in client.post(address, {"confirm": "yes"}).text
    with django_capture_on_commit_callbacks(execute=True):
        assert client.post(address, {"confirm": patient.code}).status_code == 302

    assert [places_that_hold(trace) for trace in traces] == [[], [], [], []]
    assert not (settings.CACHE_ROOT / str(world.project.pk)).exists()
    for job in Job.objects.all():
        page = client.get(f"/admin/jobs/job/{job.pk}/report/").text
        assert ("were withdrawn" in page) == hasattr(job, "snapshot")


def test_results_forget_a_sample_and_a_file_that_were_filed_under_someone_else(world, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path  # the erasure of files cannot be rolled back
    first, second = Sample.objects.filter(tubes__isnull=False).distinct()[:2]
    patient = first.patient
    Sample.objects.filter(patient=patient).update(patient=second.patient)
    Tube.objects.filter(sample=second).update(sample=patient.samples.create(project=world.project, study=patient.study))
    withdraw(user=world.users["manager"], patient=patient)
    job = Job.objects.get(kind="predict")
    assert job.snapshot.withdrawn == 2
    assert len(job.result["predictions"]) == job.predictions.count() == job.snapshot.size - 2
