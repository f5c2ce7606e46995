"""Withdrawal beside other people's data and other people's work. The data is simulated."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connection, transaction

from apps.analyses.services import queue_analysis
from apps.analyses.withdrawal import services
from apps.audit.models import Entry
from apps.cohorts.models import Cohort, Patient, Sample, Study
from apps.files import cache, storage
from apps.files import services as files
from apps.files.models import StoredFile
from apps.flow.models import Tube
from benchmarks.harness.installation import until
from cytocore.flow.simulation import write_study


@pytest.fixture
def manager(member):
    return member("manager")


@pytest.fixture
def two_studies(worker, project, manager, tmp_path):
    """One folder, imported into two cohorts. Gives the first patient as each study has them."""
    write_study(tmp_path, 3, 50, 0)
    for cohort in "first", "second":
        place = {"project": str(project.pk), "user": manager.username, "stdout": StringIO()}
        call_command("import_flow", str(tmp_path), cohort=cohort, **place)
    return list(Patient.objects.filter(code=Patient.objects.first().code))


def exists(stored):
    return storage.local_path(stored.key).exists()


def test_the_preview_finds_the_patient_in_another_study_whose_data_goes_only_when_asked(two_studies, manager, api_as):
    patient, twin = two_studies
    api, address = api_as(manager), f"/api/v1/patients/{patient.pk}/withdraw/"
    preview = api.get(address).json()
    assert preview["erased"]["tubes"] == 8
    assert [(each["id"], each["study"], each["same_data"]) for each in preview["lookalikes"]] == [
        (twin.pk, "second", True)
    ]

    assert api.post(address, {"confirm": patient.code}).json()["lookalikes_left"] == [twin.pk]
    kept = [tube.file for tube in Tube.objects.filter(sample__patient=twin)]
    assert len(kept) == 8 and all(map(exists, kept))

    other, others_twin = Patient.objects.filter(code=Patient.objects.last().code)
    theirs = [tube.file for tube in Tube.objects.filter(sample__patient=other)]
    api.post(f"/api/v1/patients/{other.pk}/withdraw/", {"confirm": other.code, "also": [others_twin.pk]})
    assert not Patient.objects.filter(code=other.code).exists()
    until(lambda: not any(map(exists, theirs)), 10)


def test_a_job_that_is_queued_during_a_withdrawal_waits_and_lacks_the_patient(two_studies, manager, monkeypatch):
    patient, is_erasing = two_studies[0], threading.Event()

    def wait_for_the_job(withdrawal):
        is_erasing.set()
        with connection.cursor() as cursor:
            until(lambda: cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone(), 30)

    def queue():
        is_erasing.wait(30)
        try:
            return queue_analysis(
                user=manager, cohort=Cohort.objects.get(name="first"), kind="extract_features", params={}
            )
        finally:
            connection.close()

    monkeypatch.setattr(services, "ERASERS", [wait_for_the_job, *services.ERASERS])
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(queue)
        services.withdraw(user=manager, patient=patient)
    assert {member.patient for member in job.result().snapshot.frozen.members} == {"SIM0002", "SIM0003"}


def test_files_follow_the_commit(transactional_db, project):
    kept = files.store(project.pk, b"kept")
    with transaction.atomic():
        stray = files.store(project.pk, b"stray")
        files.release([kept.pk])
        transaction.set_rollback(True)
    files.sweep()
    assert (exists(kept), exists(stray)) == (True, False)

    with files.no_deletions(), ThreadPoolExecutor(1) as another_user:
        another_user.submit(lambda: (files.release([kept.pk]), connection.close())).result()
        assert exists(kept)
    files.sweep()
    assert not exists(kept) and not StoredFile.objects.exists()


def test_a_stand_in_patient_leaves_the_trail_and_the_act_is_found_there(project, manager, member, admin_as):
    study = Study.objects.create(project=project, name="study")
    stand_in, patient = (
        Patient.objects.create(project=project, study=study, code=code, assumed=code == "GSM77")
        for code in ("GSM77", "P1")
    )
    Sample.objects.create(project=project, study=study, patient=stand_in, code="GSM77")
    Sample.objects.update(patient=patient)
    stand_in.delete()
    owner = admin_as(member("owner"))
    admin_as(manager).get(patient.get_absolute_url())
    assert manager.username in owner.get(f"/admin/cohorts/patient/{patient.pk}/readers/").text

    services.withdraw(user=manager, patient=patient)
    assert "GSM77" not in str(list(Entry.objects.values_list("before", "after")))
    found = owner.get("/admin/audit/entry/", {"q": "withdrawal"}).context["cl"].result_list
    assert [(entry.user, str(entry)) for entry in found] == [(manager, f"Withdrew patient {patient.pk}")]


def test_over_its_limit_the_cache_loses_what_was_used_longest_ago(settings, tmp_path):
    settings.CACHE_ROOT, settings.CACHE_MAX_BYTES = tmp_path, 500
    for age in range(10):
        cache.cached_bytes(path := cache.folder(1) / str(age), lambda: b"x" * 100)
        os.utime(path, (1000 - age, 1000 - age))
    cache.evict()
    assert sorted(path.name for path in cache.folder(1).iterdir()) == ["0", "1", "2", "3"]


def test_a_scratch_file_outlasts_a_withdrawals_sweep_and_not_its_writer(settings, tmp_path):
    settings.MEDIA_ROOT, settings.CACHE_ROOT = tmp_path / "files", tmp_path / "cache"
    with storage.scratch_file() as path:
        left_by_a_killed_worker = shutil.copytree(path.parent, path.parent.with_name("killed"))
        for folder in path.parent, left_by_a_killed_worker:
            os.utime(folder, (0, 0))
        cache.clear(1)
        storage.sweep_partial_files()
        assert path.exists() and not left_by_a_killed_worker.exists()


@pytest.mark.parametrize("folder", [storage.FETCHED, storage.PARSED])
def test_a_copy_goes_once_another_host_has_deleted_the_file(project, settings, tmp_path, folder):
    settings.CACHE_ROOT = tmp_path
    StoredFile.objects.create(project=project, sha256="a" * 64, size=1)
    (fetched := cache.folder(project.pk) / folder / "aa").mkdir(parents=True)
    for name in "a" * 64, "aa" + "b" * 62, "tmp-arriving":
        (fetched / name).touch()
    cache.delete_stale_copies()
    assert sorted(path.name for path in fetched.iterdir()) == ["a" * 64, "tmp-arriving"]
