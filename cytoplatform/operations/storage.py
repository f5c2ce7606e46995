"""Original files in an S3-compatible bucket. The address, region and keys come from boto3's own AWS_ variables."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import Any

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import ClientError
from django.core.files import File
from django.core.files.storage import Storage

SPOOL_BYTES = 32 * 2**20  # a larger file is read through the disk
CLIENT = Config(connect_timeout=5, retries={"mode": "standard", "max_attempts": 4}, max_pool_connections=32)
TRANSFER = TransferConfig(use_threads=False)  # callers already move several files at once


class BucketStorage(Storage):
    _client: Any
    _turn: threading.Lock

    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        self._forget_client()
        # Children that shared their parent's open connection would read each other's answers.
        os.register_at_fork(after_in_child=self._forget_client)

    @property
    def client(self) -> Any:
        """One for all threads: making it takes longer than fetching many files."""
        with self._turn:
            self._client = self._client or boto3.Session().client("s3", config=CLIENT)
            return self._client

    def exists(self, name: str) -> bool:
        try:
            with _missing_as_file(name):
                self.client.head_object(Bucket=self.bucket, Key=name)
        except FileNotFoundError:
            return False
        return True

    def delete(self, name: str) -> None:
        self.client.delete_object(Bucket=self.bucket, Key=name)

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name  # a key is its content's hash

    def _open(self, name: str, mode: str) -> File:
        content = SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115
        with _missing_as_file(name):
            self.client.download_fileobj(self.bucket, name, content, Config=TRANSFER)
        content.seek(0)
        return File(content, name)

    def _save(self, name: str, content: File) -> str:
        self.client.upload_fileobj(content, self.bucket, name, Config=TRANSFER)
        return name

    def _forget_client(self) -> None:
        self._client = None
        self._turn = threading.Lock()


@contextmanager
def _missing_as_file(name: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:
            raise FileNotFoundError(name) from error
        raise
