"""Hosts that share only PostgreSQL, Redis and a real S3 server; and a backup of them, restored elsewhere."""

import json
import sys
import tarfile
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from benchmarks.harness.installation import Installation, until
from cytocore.flow.simulation import write_study
from cytoplatform.embedded.programs import program_folder
from cytoplatform.operations.storage import BucketStorage

BUCKET, KEY, SECRET = "originals", "test-key", "test-secret"
PREDICT = ["run_job", "predict", "--cohort=study", '--params={"model": 1}', "--json"]


def start_servers(site, ports):
    """The installation's own, and SeaweedFS on loopback. Gives a client of the latter."""
    names = [f"-{part}.port{grpc}" for part in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")]
    (data := site.folder / "seaweed").mkdir()
    site.start(
        *["server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"],
        *[f"-dir={data}", "-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=0", "-master.peers=none"],
        *[f"{name}={port}" for name, port in zip(names, ports, strict=True)],
        program=[program_folder("seaweedfs=4") / "weed"],
        WEED_MASTER_VOLUME_GROWTH_COPY_1="1",
    )
    sockets = [f"seaweedfs-*-{port}.sock" for port in ports]
    site.cleanup.callback(lambda: [path.unlink() for name in sockets for path in Path("/tmp").glob(name)])
    site.hold_servers()
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    once = Config(retries={"max_attempts": 0}, proxies={})
    s3 = boto3.client("s3", endpoint_url=site.environment["AWS_ENDPOINT_URL"], config=once, **keys)
    until(lambda: succeeds(s3.create_bucket))
    return s3


def wait_until_writable(s3):
    """Once it has made its first volume, a new SeaweedFS delays or refuses writes until it is 15 seconds old."""
    for _ in range(2):
        until(lambda: succeeds(s3.put_object, Key="probe", Body=b"probe"))
    s3.delete_object(Bucket=BUCKET, Key="probe")


def succeeds(request, **arguments):
    with suppress(BotoCoreError, ClientError):
        return request(Bucket=BUCKET, **arguments)


@pytest.fixture(scope="module")
def site(tmp_path_factory, free_ports, held_worker):
    ports = free_ports(8)
    settings = {
        "CYTOPLATFORM_EMBEDDED_WORKERS": "false",
        "CYTOPLATFORM_S3_BUCKET": BUCKET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[0]}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    with Installation(tmp_path_factory.mktemp("hosts"), **settings) as site:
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
        site.run("import_flow", "study", "--sheet=study/sheet.csv", "--preset=dream6", "--cohort=study")

        (gate / "before commit").touch()
        params = {"label": "label", "method": "mean_lasso", "repeats": 2, "folds": 2}
        training = site.start("run_job", "train", "--cohort=study", f"--params={json.dumps(params)}")
        until(lambda: len(list((gate / "held").iterdir())) == 2 or training.poll() is not None)
        site.parts_at_once = site.sql("SELECT count(*) FROM jobs_part WHERE status = 'running'")[0][0]
        (gate / "before commit").unlink()
        assert training.wait(300) == 0, training.log.read_text()
        site.predictions = scores(site.run(*PREDICT))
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
