import pytest
from django.conf import settings
from django.db import connection

from apps.cohorts.models import Patient
from apps.flow.models import Tube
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


def test_a_withdrawn_patient_is_nowhere_and_every_result_still_opens(
    world, admin_as, django_capture_on_commit_callbacks
):
    patient, client = Patient.objects.last(), admin_as(world.users["manager"])
    tube = Tube.objects.filter(sample__patient=patient).last()
    traces = [patient.code, tube.file.sha256, tube.file_name]
    assert all(map(places_that_hold, traces))

    address = f"/admin/cohorts/patient/{patient.pk}/withdraw/"
    assert "Nothing was erased" in client.post(address, {"confirm": "yes"}).text
    with django_capture_on_commit_callbacks(execute=True):
        assert client.post(address, {"confirm": patient.code}).status_code == 302

    assert [places_that_hold(trace) for trace in traces] == [[], [], []]
    assert not (settings.CACHE_ROOT / str(world.project.pk)).exists()
    for job in Job.objects.all():
        page = client.get(f"/admin/jobs/job/{job.pk}/report/").text
        assert ("were withdrawn" in page) == hasattr(job, "snapshot")
