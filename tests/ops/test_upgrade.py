"""A backup that release 0.1.0 made of simulated data, with a result of each kind of job that it had."""

import lzma
from pathlib import Path

import pytest

from benchmarks.harness.installation import Client, Installation

JOBS = 19


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("upgrade")) as site:
        backup = site.folder / "backup.tar"
        backup.write_bytes(
            lzma.decompress(Path(__file__).with_name("version_1").joinpath("backup.tar.xz").read_bytes())
        )
        site.hold_servers()
        site.run("restore", backup)
        site.run("verify_files")
        client = Client(site.serve("--processes=1"), *site.tokens())
        client.installation = site
        yield client


def old_jobs(api):
    jobs = api.api("GET", "jobs/?ordering=id")["results"][:JOBS]
    assert len(jobs) == JOBS
    return jobs


def opens(api, path):
    response = api.get(f"{api.site}/api/v1/{path}")
    assert response.status_code == 200, (path, response.text[:300])
    return response


def test_every_result_model_and_prediction_opens(api):
    for job in old_jobs(api):
        shown = opens(api, f"jobs/{job['id']}/").json()
        assert (shown["status"], shown["result"]["headline"]) == ("succeeded", job["headline"])
        assert "<h2>" in opens(api, f"jobs/{job['id']}/report/").text
    for kind, count in ("models", 4), ("predictions", 26), ("matrices", 1):
        rows = api.api("GET", f"{kind}/?ordering=id")["results"][:count]
        assert len(rows) == count
        for row in rows[:4]:
            opens(api, f"{kind}/{row['id']}/report/")


def test_a_cohort_that_nobody_edited_has_not_changed(api):
    unedited = [job for job in old_jobs(api) if job["cohort"] and job["subject"] != "table"]
    assert not [job["kind"] for job in unedited if opens(api, f"jobs/{job['id']}/").json()["cohort_changed"]]


@pytest.mark.parametrize("cohort", ["flow", "new"])
def test_an_old_model_gives_its_old_scores(api, cohort):
    (old,) = [job for job in old_jobs(api) if (job["kind"], job["subject"]) == ("predict", cohort)]
    before = {row["sample"]: row["score"] for row in api.result(old["id"])["predictions"]}
    now = api.result(api.queue("predict", old["cohort"], model=old["params"]["model"]))["predictions"]
    scores = {row["sample"]: row["score"] for row in now if row["score"] is not None}
    assert scores and scores == pytest.approx({sample: before[sample] for sample in scores})


def test_an_old_evaluation_shows_on_its_model(api):
    (job,) = [job for job in old_jobs(api) if job["kind"] == "evaluate"]
    (evaluation,) = api.api("GET", f"models/{job['params']['model']}/")["evaluations"]
    assert (evaluation["job"], evaluation["cohort"]) == (job["id"], job["subject"])
    assert evaluation["headline"] == job["headline"]
    assert evaluation["outcome"] == ("held" if " tells " in job["headline"] else "inconclusive")


def test_the_trail_still_names_every_record(api):
    models = {model for (model,) in api.installation.sql("SELECT DISTINCT model FROM audit_entry")}
    assert "imports.import" in models and "cohorts.import" not in models


def test_every_old_analysis_can_be_queued_again_with_its_parameters(api):
    for job in [job for job in old_jobs(api) if job["snapshot"] and not job["withdrawn"]]:
        again = api.api("POST", f"jobs/{job['id']}/again/")
        api.post(f"{api.site}/api/v1/jobs/{again['id']}/cancel/")
        given = {name: value for name, value in job["params"].items() if value is not None}
        assert {name: again["params"][name] for name in given} == given
