"""Waits and plots in numbers leave the web server free for others."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from apps.core import waiting
from apps.imports.importer import importers
from apps.jobs.models import Job
from apps.projects.submissions import only_once
from benchmarks.harness.installation import until


def test_only_a_few_plots_are_drawn_at_once():
    drawing, may_end = [], threading.Event()

    def plot(number):
        with waiting.heavy_work(), waiting.heavy_work():
            drawing.append(number)
            may_end.wait(30)

    with ThreadPoolExecutor(16) as pool:
        pool.map(plot, range(16))
        try:
            until(lambda: waiting._places._value == waiting.MOST_WAITING - 14 and len(drawing) == 2, 10)
        finally:
            may_end.set()
    assert len(drawing) == 16


def test_a_waiting_request_gives_its_connection_back_unless_its_form_holds_a_lock_on_it(analyst, rf, monkeypatch):
    pooled = Mock(in_atomic_block=False)
    monkeypatch.setattr(waiting, "connection", pooled)
    request = rf.post("/admin/", {"csrfmiddlewaretoken": "text"})
    request.user = analyst
    only_once(request, waiting.release_connection)
    assert pooled.close.call_count == 0
    waiting.release_connection()
    assert pooled.close.call_count == 1


def test_when_too_many_wait_a_new_job_is_still_accepted(kind, cohort, analyst, api_as, monkeypatch):
    monkeypatch.setattr(waiting, "_places", threading.Semaphore(0))
    api = api_as(analyst)
    answer = api.post("/api/v1/jobs/?wait=40", {"kind": "squares", "cohort": cohort.pk})
    assert (answer.status_code, answer.json()["id"]) == (202, Job.objects.get().pk)
    assert api.get(f"{answer['Location']}?wait=40").status_code == 429


def test_no_import_runs_on_the_queue_of_predictions():
    assert {stage.queue for importer in importers().values() for stage in importer.stages} == {"long"}
