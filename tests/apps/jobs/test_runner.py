"""The runner's rules."""

import io
import threading
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone

from apps.analyses.services import queue_analysis
from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Annotation, Patient, Sample
from apps.jobs import broker, recovery, turns
from apps.jobs.kinds import Stage, report_of
from apps.jobs.models import Job, Part
from apps.jobs.reports.terminal import print_report
from cytocore.errors import InputError
from tests.apps.jobs.squares import SquaresResult, finish, run_part


def lapse_leases():
    Part.objects.update(renewed=timezone.now() - timedelta(hours=1))


def test_outputs_keep_the_order_of_inputs_whatever_order_parts_run_in(job):
    assert finish(job).result["squares"] == [1, 4, 9]
    assert (job.status, job.headline, job.progress) == ("succeeded", "The sum is 14.", 1)
    assert not Part.objects.exists()


def test_a_message_delivered_twice_runs_once(job, kind):
    kind.during = lambda work: run_part(job.parts.get(input=work.input))
    assert finish(job).status == "succeeded"
    assert sorted(kind.commits) == [1, 4, 9]


def test_a_worker_whose_lease_lapsed_commits_nothing(job, kind):
    def freeze_until_recovered(work):
        lapse_leases()
        recovery.recover()

    kind.during = freeze_until_recovered
    run_part(job.parts.first())
    assert kind.commits == []
    kind.during = lambda work: None
    assert finish(job).result["squares"] == [1, 4, 9]


def test_a_job_fails_visibly_after_three_attempts(job):
    for status in ("queued", "queued", "failed"):
        turns.claim(job.parts.first().pk)
        lapse_leases()
        recovery.recover()
        job.refresh_from_db()
        assert job.status == status
    assert "3 times" in job.error


def test_only_a_queue_that_lost_messages_is_refilled(job, monkeypatch, django_capture_on_commit_callbacks):
    job.parts.update(queue="idle")  # no worker listens here
    for _ in range(2):
        lapse_leases()
        with django_capture_on_commit_callbacks(execute=True):
            recovery.recover()
        assert broker.waiting_messages("idle") == 3


@pytest.mark.parametrize(
    ("error", "told"), [(InputError("Too few."), "Too few."), (KeyError("Jane"), "KeyError"), (OSError(28, ""), "full")]
)
def test_a_failure_names_its_cause_and_no_patient(job, kind, caplog, error, told):
    def fail(work):
        raise error

    kind.during = fail
    assert told in finish(job).error
    assert job.status == "failed"
    assert "Jane" not in job.error + caplog.text


def test_a_full_database_is_not_taken_for_a_lost_worker(job, kind):
    def write(work):
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("DO 'BEGIN RAISE disk_full; END'")

    kind.during = write
    assert "database's disk is full" in finish(job).error


def test_ctrl_c_cancels_a_commands_job_even_before_it_is_published(
    transactional_db, kind, cohort, analyst, monkeypatch
):
    def interrupt(parts):
        raise KeyboardInterrupt

    monkeypatch.setattr(broker, "_publish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        call_command("run_job", kind.name, cohort=cohort.name, project=str(cohort.project_id), user=analyst.username)
    assert Job.objects.get().status == "cancelled"


def test_cancelling_discards_what_was_running(job, kind, analyst, member, api_as):
    assert api_as(member("analyst")).post(f"/api/v1/jobs/{job.pk}/cancel/").status_code == 403
    kind.during = lambda work: api_as(analyst).post(f"/api/v1/jobs/{job.pk}/cancel/")
    assert finish(job).status == "cancelled"
    assert kind.commits == []
    assert api_as(analyst).post(f"/api/v1/jobs/{job.pk}/cancel/").status_code == 409


def test_progress_weighs_stages_and_parts(job, analyst, api_as):
    run_part(job.parts.first())
    shown = api_as(analyst).get(f"/api/v1/jobs/{job.pk}/").json()
    assert (shown["progress"], shown["activity"]) == (pytest.approx(0.25), "Squaring")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"params": {"lable": "x"}}, "params.lable"),
        ({"params": {"label": "x"}}, "params.label"),
        ({"params": {"numbers": ["x"]}}, "params.numbers.0"),
        ({"kind": "cubes"}, "kind"),
        ({"cohort": 0}, "cohort"),
    ],
)
def test_a_bad_request_names_its_field_and_queues_nothing(kind, cohort, analyst, api_as, change, field):
    answer = api_as(analyst).post("/api/v1/jobs/", {"kind": "squares", "cohort": cohort.pk} | change)
    assert (answer.status_code, answer.json()["errors"][0]["field"]) == (400, field)
    assert not Job.objects.exists()


def test_an_idempotency_key_gives_one_job(kind, cohort, analyst, api_as):
    def post(**params):
        body = {"kind": "squares", "cohort": cohort.pk, "params": params}
        return api_as(analyst).post("/api/v1/jobs/", body, headers={"Idempotency-Key": "k"})

    first, second = post(label="label "), post(label="label ")
    assert (first.status_code, first["Location"]) == (202, second["Location"])
    assert first.json()["params"] == {"label": "Label", "numbers": [1, 2, 3]}
    assert post(numbers=[4]).status_code == 409
    assert Job.objects.count() == 1


def test_a_user_has_a_limited_number_of_open_jobs(job, cohort, analyst, api_as, settings):
    settings.JOBS_PER_USER = 1
    body = {"kind": "squares", "cohort": cohort.pk}
    assert api_as(analyst).post("/api/v1/jobs/", body).status_code == 429
    finish(job)
    assert api_as(analyst).post("/api/v1/jobs/", body).status_code == 202


def test_a_result_is_marked_when_its_cohort_changes_and_runs_again_as_it_was(job, analyst, api_as):
    api, address = api_as(analyst), f"/api/v1/jobs/{finish(job).pk}/"
    assert api.get(address).json()["cohort_changed"] is False
    Annotation.objects.update(value="normal")
    assert api.get(address).json()["cohort_changed"] is True
    again = Job.objects.get(pk=api.post(address + "again/").json()["id"])
    assert finish(again).result == job.result


def test_withdrawal_erases_and_marks_results_and_stops_open_jobs(job, cohort, analyst, member, api_as):
    finish(job)
    open_job = queue_analysis(user=analyst, cohort=cohort, kind="squares", params={})
    assert withdraw(user=member("manager"), patient=Patient.objects.first()) == 2
    shown = api_as(analyst).get(f"/api/v1/jobs/{job.pk}/").json()
    assert shown["withdrawn"] == 1
    assert [person["sample_id"] for person in shown["result"]["people"]] == [Sample.objects.get().pk]
    assert finish(open_job).status == "failed"
    assert api_as(analyst).post(f"/api/v1/jobs/{job.pk}/again/").status_code == 400


def test_the_form_starts_a_job_and_shows_a_refusal_at_its_field(kind, cohort, analyst, admin_as):
    client, address = admin_as(analyst), f"/admin/cohorts/cohort/{cohort.pk}/analyse/squares/"
    assert 'value="1, 2, 3"' in client.get(address).text
    assert list(client.post(address, {"numbers": "2, x"}).context["form"].errors) == ["numbers"]
    page = client.post(address, {"numbers": "2, 5", "label": "Label"}, follow=True)
    assert page.context["job"].params == {"label": "Label", "numbers": [2, 5]}


def test_users_text_stays_text_in_every_form_of_a_report(job, analyst, admin_as):
    client, address = admin_as(analyst), f"/admin/jobs/job/{finish(job).pk}/"
    for page in ("change/", "report/"):
        assert "&lt;b&gt;" in client.get(address + page).text
    assert "'=1+1" in client.get(address + "files/line.csv").text
    assert client.get(address + "files/line.png").content.startswith(b"\x89PNG")
    print_report(report_of(job), terminal := io.StringIO())
    assert "0.3333" in terminal.getvalue()
    assert "\x1b" not in terminal.getvalue()


@pytest.mark.django_db(transaction=True)
def test_waiting_ends_when_the_job_does(kind, cohort, analyst, api_as):
    kind.stages = [
        Stage("Adding", lambda work: SquaresResult(headline="Done.", squares=[], people=[]), queue="unheard")
    ]
    job = queue_analysis(user=analyst, cohort=cohort, kind="squares", params={})
    api = api_as(analyst)
    assert api.get(f"/api/v1/jobs/{job.pk}/result/?wait=0.05").status_code == 409
    threading.Timer(0.1, lambda: (finish(job), connection.close())).start()
    assert api.get(f"/api/v1/jobs/{job.pk}/result/?wait=60").json()["headline"] == "Done."
