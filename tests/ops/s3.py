"""A real S3 server on loopback."""

from contextlib import suppress
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from benchmarks.harness.installation import until
from cytoplatform.embedded.programs import program_folder

BUCKET, KEY, SECRET = "originals", "test-key", "test-secret"


def s3_settings(ports):
    return {
        "CYTOPLATFORM_S3_BUCKET": BUCKET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[0]}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }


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
