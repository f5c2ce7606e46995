"""`cytocore.client` against a live site with real workers."""

import doctest
import subprocess
import sys

import pytest

from apps.imports.models import Import
from apps.projects.services import issue_token
from benchmarks.harness.installation import simulated_table
from cytocore import InputError
from cytocore.client import ApiError, Client, JobFailed, uploads
from cytocore.flow.simulation import write_study


@pytest.fixture
def site(worker, live_server, member, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    return Client(live_server.url, issue_token(user=member(), name="test").secret)


def test_the_client_loads_nothing_of_the_server():
    check = "import cytocore.client, sys; sys.exit(bool({'django', 'celery', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_example_of_its_docstring_runs(worker, live_server, member, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "means.csv").write_text(simulated_table(20, 3))
    names = {"Client": Client, "url": live_server.url, "token": issue_token(user=member(), name="test").secret}
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(Client.__doc__, names, "", None, None))
    assert (outcome.attempted, outcome.failed) == (4, 0)


def test_an_interrupted_upload_is_resumed_with_only_what_is_missing(site, tmp_path, monkeypatch):
    write_study(tmp_path / "study", 3, 50, 0)
    send, batches = uploads._send, []

    def send_until_the_line_drops(connection, draft, batch, *rest):
        batches.append([file.name for file in batch])
        if len(batches) == 2:
            raise ConnectionError
        send(connection, draft, batch, *rest)

    monkeypatch.setattr(uploads, "FILES_IN_A_REQUEST", 10)
    monkeypatch.setattr(uploads, "_send", send_until_the_line_drops)
    with pytest.raises(ConnectionError):
        site.import_flow(tmp_path / "study", cohort="study")
    result = site.import_flow(tmp_path / "study", cohort="study")

    assert "24 files" in result["headline"] and Import.objects.count() == 1
    assert not set(batches[0]) & {name for batch in batches[2:] for name in batch}
    assert len(site.frame("samples", cohort="study")) == 3


def test_jobs_run_by_names_and_give_frames_figures_and_plain_errors(site, tmp_path):
    (table := tmp_path / "table.csv").write_text(simulated_table(20, 3))
    assert not site.import_features(table, cohort="aml", dry_run=True)["committed"]
    with pytest.raises(InputError, match='no cohort "aml"'):
        site.run("train", cohort="aml")
    site.import_features(table, cohort="aml")

    training = site.run("train", cohort="AML", method="mean_lda", folds=2, repeats=1, name="first")
    training.figure(next(iter(training.figures))).save(tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert len(training.table(next(iter(training.tables)))) > 0
    assert len(site.run("predict", cohort="aml", model="First").to_frame()) == 20

    with pytest.raises(ApiError, match=r'params\.model: There is none named "second"\. There are: first'):
        site.run("predict", cohort="aml", model="second")
    table.write_text("patient,label\n")
    with pytest.raises(JobFailed, match=r"table\.csv"):
        site.import_features(table, cohort="other")
