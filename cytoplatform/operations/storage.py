from typing import Any

from botocore.config import Config
from storages.backends.s3 import S3Storage

SPOOL_BYTES = 32 * 2**20


class BucketStorage(S3Storage):
    """An S3-compatible bucket, with the limits that large files and a worker's lease call for."""

    def get_default_settings(self) -> dict[str, Any]:
        return super().get_default_settings() | {
            "max_memory_size": SPOOL_BYTES,  # a larger file is read through the disk
            "client_config": Config(connect_timeout=5, retries={"mode": "standard", "max_attempts": 4}),
        }
