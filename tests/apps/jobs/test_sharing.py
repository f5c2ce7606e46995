"""Many users on one installation: turns, the operator's queue, and what becomes of old jobs."""

from apps.analyses.services import queue_analysis
from apps.cohorts.models import Annotation, Cohort
from apps.jobs import runner, services, turns
from apps.jobs.artifacts import artifact_paths, save_artifact
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report, Table
from apps.projects.models import User
from apps.projects.services import create_project
from tests.apps.jobs.squares import finish


def queue(user, cohort, *numbers, **options):
    return queue_analysis(user=user, cohort=cohort, kind="squares", params={"numbers": list(numbers)}, **options)


def test_a_project_with_many_jobs_and_parts_holds_up_no_other(kind, cohort, analyst, member):
    other = Cohort.objects.create(project=create_project(user=analyst, name="other"), name="other")
    endless = queue(analyst, cohort, *range(50))
    crowd = [queue(analyst, cohort, 1) for _ in range(5)]
    small = queue(analyst, other, 2)
    for _ in range(4):
        runner.run_next("long")
    assert Job.objects.get(pk=small.pk).status == "succeeded"
    assert not Job.objects.filter(pk__in=[job.pk for job in [endless, *crowd]], status="succeeded").exists()


def test_within_a_project_a_free_worker_goes_to_the_job_that_has_none(kind, cohort, analyst):
    endless, small = queue(analyst, cohort, *range(50)), queue(analyst, cohort, 2)
    assert [turns.claim_next("long").job for _ in range(3)] == [endless, small, endless]


def test_an_operator_sees_and_cancels_any_job_and_nothing_of_its_data(job, analyst, api_as, admin_as):
    operator = User.objects.create(username="operator", is_superuser=True)
    Job.objects.update(subject="hush")
    api, page = api_as(operator), admin_as(operator).get("/admin/queue/").text
    assert "Squares" in page and "hush" not in page + api.get("/api/v1/queue/").text
    assert api_as(analyst).get("/api/v1/queue/").status_code == 403
    assert api.get(f"/api/v1/jobs/{job.pk}/").status_code == 404
    assert api.post(f"/api/v1/queue/{job.pk}/cancel/").json()["status"] == "cancelled"


def test_a_double_click_on_start_makes_one_job(kind, cohort, analyst, admin_as):
    client, address = admin_as(analyst), f"/admin/cohorts/cohort/{cohort.pk}/analyse/squares/"
    first, second, third = (client.post(address, {"numbers": "2", "csrfmiddlewaretoken": form}) for form in "aab")
    assert first["Location"] == second["Location"] != third["Location"]
    assert Job.objects.count() == 2


def test_an_ended_job_is_deleted_with_its_artifacts_and_then_its_cohort_can_be(
    job, kind, cohort, analyst, member, api_as, django_capture_on_commit_callbacks
):
    address = f"/api/v1/jobs/{job.pk}/"
    assert api_as(analyst).delete(address).status_code == 409
    kind.during = lambda work: save_artifact(work.job, "array", b"large", [])
    path = artifact_paths(finish(job))["array"]
    assert path.read_bytes() == b"large"
    assert api_as(member("analyst")).delete(address).status_code == 403
    with django_capture_on_commit_callbacks(execute=True):
        assert api_as(analyst).delete(address).status_code == 204
    assert not path.exists()
    assert api_as(member("manager")).delete(f"/api/v1/cohorts/{cohort.pk}/").status_code == 204


def test_lists_mark_an_outdated_result_and_one_click_runs_it_on_todays_cohort(job, cohort, analyst, admin_as):
    client, pages = admin_as(analyst), ["/admin/", "/admin/jobs/job/", cohort.get_absolute_url()]
    finish(job)
    assert not any("Cohort has changed" in client.get(page).text for page in pages)
    Annotation.objects.update(value="normal")
    assert all("Cohort has changed" in client.get(page).text for page in pages)
    assert f"/admin/jobs/job/{job.pk}/anew/" in client.get(job.get_absolute_url()).text
    anew = client.post(f"/admin/jobs/job/{job.pk}/anew/", follow=True).context["job"]
    assert {person["label"] for person in finish(anew).result["people"]} == {"normal"}


def test_a_job_on_some_samples_freezes_only_those_and_minds_no_other(kind, cohort, analyst):
    first, second = cohort.samples.all()
    job = finish(queue(analyst, cohort, 1, sample_ids=[first.pk]))
    assert [person["sample_id"] for person in job.result["people"]] == [first.pk]
    second.annotations.update(value="normal")
    assert not kind_of(job).outdated([job])
    first.annotations.update(value="normal")
    assert kind_of(job).outdated([job])


def test_a_long_table_can_be_searched_and_sorted_whole_and_a_wide_one_is_printed(job, kind, analyst, admin_as):
    rows = [[f"P{number}", *[number * 7 % 500] * 19] for number in range(500)]
    kind.present = lambda job: Report("Long.", [Table("long", "Long", [f"c{n}" for n in range(20)], rows)])
    client, address = admin_as(analyst), f"/admin/jobs/job/{finish(job).pk}/"

    def first_cells(**query):
        return [cell.text for cell in client.get(f"{address}tables/long/", query).context["listing"].table.shown[0][:2]]

    assert first_cells(sort=-2) == ["P357", "499"]
    assert first_cells(find="p444") == ["P444", "108"]
    assert first_cells(page=3)[0] == "P400"
    assert "c19" in client.get(f"{address}report/").text


def test_a_figure_is_drawn_once_until_the_project_changes(job, kind, analyst, admin_as):
    present, drawn = kind.present, []
    kind.present = lambda job: drawn.append(job) or present(job)
    client, address = admin_as(analyst), f"/admin/jobs/job/{finish(job).pk}/files/line.svg"
    assert client.get(address).content == client.get(address).content
    assert len(drawn) == 1
    Annotation.objects.update(value="normal")
    client.get(address)
    assert len(drawn) == 2


def test_cancelling_deletes_what_a_job_had_stored(job, analyst):
    save_artifact(job, "array", b"large", [])
    services.cancel(user=analyst, job=job)
    assert not job.artifacts.exists()
