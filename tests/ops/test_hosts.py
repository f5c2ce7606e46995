"""Hosts that share only PostgreSQL, Redis and a real S3 server; and a backup of them, restored elsewhere."""

import json
import sys
import tarfile
from multiprocessing import get_context

import pytest

from benchmarks.harness.installation import Installation, until
from cytocore.flow.simulation import write_study
from cytoplatform.operations.storage import BucketStorage
from tests.ops.s3 import BUCKET, s3_settings, start_servers, wait_until_writable

IMPORT = ["import_flow", "study", "--sheet=study/sheet.csv", "--preset=dream6", "--cohort=study"]
PREDICT = ["run_job", "predict", "--cohort=study", '--params={"model": 1}', "--json"]


@pytest.fixture(scope="module")
def site(tmp_path_factory, free_ports, held_worker):
    ports = free_ports(8)
    with Installation(
        tmp_path_factory.mktemp("hosts"), CYTOPLATFORM_EMBEDDED_WORKERS="false", **s3_settings(ports)
    ) as site:
        site.s3 = start_servers(site, ports)
        gate = site.folder / "gate"
        (gate / "held").mkdir(parents=True)
        site.workers = [
            site.start("worker", "--processes=1", program=held_worker, GATE=str(gate), CYTOPLATFORM_HOME=host)
            for host in ("host-1", "host-2")
        ]
        write_study(site.folder / "study", 10, 100, 0)
        site.empty = site.cleanup.enter_context(Installation(tmp_path_factory.mktemp("empty")))
        site.empty.hold_servers()
        wait_until_writable(site.s3)
        site.run(*IMPORT)

        (gate / "before commit").touch()
        params = {"label": "label", "method": "mean_lasso", "repeats": 2, "folds": 2}
        training = site.start("run_job", "train", "--cohort=study", f"--params={json.dumps(params)}")
        until(lambda: len(list((gate / "held").iterdir())) == 2 or training.poll() is not None)
        site.parts_at_once = site.sql("SELECT count(*) FROM jobs_part WHERE status = 'running'")[0][0]
        (gate / "before commit").unlink()
        assert training.wait(300) == 0, training.log.read_text()
        site.predictions = scores(site.run(*PREDICT))
        site.run(*IMPORT)  # again, now that every file is in the bucket
        site.run("backup", "backup.tar")
        yield site


def scores(output):
    return {row["sample"]: (row["call"], row["score"]) for row in json.loads(output)["predictions"]}


def keys_in(site):
    return [entry["Key"] for entry in site.s3.list_objects_v2(Bucket=BUCKET)["Contents"]]


def test_one_job_spreads_over_two_hosts_that_each_fill_their_own_cache(site):
    assert site.parts_at_once == 2
    assert all(
        any(file.is_file() for file in site.folder.glob(f"{host}/cache/1/**/*")) for host in ("host-1", "host-2")
    )
    assert len(keys_in(site)) == 10 * 8
    assert not list(site.folder.glob("*/files/*"))


def test_an_import_of_files_that_the_bucket_holds_already_adds_nothing(site):
    assert site.sql("SELECT status FROM jobs_job WHERE kind = 'import_flow'") == [("succeeded",)] * 2
    assert site.sql("SELECT count(*) FROM flow_tube") == [(10 * 8,)]


def test_a_forked_worker_shares_no_connection_with_its_parent(site, monkeypatch):
    for name in (
        "AWS_ENDPOINT_URL",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_EC2_METADATA_DISABLED",
        "no_proxy",
    ):
        monkeypatch.setenv(name, site.environment[name])
    storage, key = BucketStorage(bucket_name=BUCKET), keys_in(site)[0]
    assert storage.exists(key) and not storage.exists("absent")
    parents = storage.connection
    child = get_context("fork").Process(
        target=lambda: sys.exit(storage.connection is parents or not storage.exists(key))
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_backup_restored_into_an_empty_installation_gives_the_same_predictions(site):
    backup, restored = site.folder / "backup.tar", site.empty
    assert backup.stat().st_mode & 0o077 == 0
    with tarfile.open(backup) as archive:
        last_file = archive.getmembers()[-2]
    damaged = bytearray(backup.read_bytes())
    damaged[last_file.offset_data] ^= 1
    (restored.folder / "damaged.tar").write_bytes(damaged)

    assert f"{last_file.name} has changed. Nothing was restored" in restored.attempt("restore", "damaged.tar").stderr
    assert not any(path.is_file() for path in restored.home.path.glob("files/**/*"))

    assert "80 files" in restored.run("restore", backup)
    trail = "SELECT count(*) FROM audit_entry"
    assert restored.sql(trail) == site.sql(trail)
    assert len(site.predictions) == 10
    assert scores(restored.run(*PREDICT)) == site.predictions
    assert "holds data" in restored.attempt("restore", backup).stderr


def test_verifying_names_each_changed_and_each_missing_file(site):
    changed, missing, *_ = keys_in(site)
    site.s3.put_object(Bucket=BUCKET, Key=changed, Body=b"something else")
    site.s3.delete_object(Bucket=BUCKET, Key=missing)
    failed = site.attempt("verify_files")
    assert failed.returncode == 1
    assert "2 of 80 stored files are damaged" in failed.stderr
    assert f"{changed} has changed" in failed.stderr
    assert f"{missing} is missing" in failed.stderr
