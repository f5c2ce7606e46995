"""Stored files in an S3-compatible bucket. The address, region and keys come from boto3's own AWS_ variables."""

import os
import threading

from boto3.resources.base import ServiceResource
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from storages.backends.s3 import S3Storage


class BucketStorage(S3Storage):
    max_memory_size = 32 * 2**20  # a larger file is read through the disk
    client_config = Config(connect_timeout=5, retries={"mode": "standard", "max_attempts": 4}, max_pool_connections=32)
    transfer_config = TransferConfig(use_threads=False)  # callers already move several files at once
    _shared: ServiceResource | None
    _turn: threading.Lock

    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        self._disconnect()
        # Children that shared their parent's open connection would read each other's answers.
        os.register_at_fork(after_in_child=self._disconnect)

    @property
    def connection(self) -> ServiceResource:
        """One for all threads, not one for each: making it takes longer than fetching many files."""
        with self._turn:
            self._shared = self._shared or super().connection
            return self._shared

    def _disconnect(self) -> None:
        self._shared = None
        self._bucket = None
        self._connections = threading.local()
        self._turn = threading.Lock()
