"""What a job leaves of a withdrawn patient, beyond its result."""

from apps.analyses.services import queue_analysis
from apps.analyses.withdrawal.services import withdraw
from apps.audit.models import Entry
from apps.cohorts.models import Patient
from apps.files import cache
from apps.jobs.models import Job
from tests.apps.jobs.squares import finish


def test_what_a_running_part_caches_after_the_sweep_is_erased(job, kind, member):
    path = cache.folder(job.project_id) / "statistics"

    def withdraw_then_write(work):
        withdraw(user=member("manager"), patient=Patient.objects.first())
        cache.clear_after_withdrawals()
        cache.cached_bytes(path, lambda: b"what the part had read")
        assert path.exists()

    kind.during = withdraw_then_write
    assert "has withdrawn" in finish(job).error
    assert not path.exists()


def test_a_key_that_a_script_made_of_the_patients_id_is_erased(kind, cohort, member):
    manager = member("manager")
    finish(queue_analysis(user=manager, cohort=cohort, kind="squares", params={}, idempotency_key="score-P77"))
    withdraw(user=manager, patient=Patient.objects.first())
    assert "P77" not in str([*Job.objects.values(), *Entry.objects.values()])
