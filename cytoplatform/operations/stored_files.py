"""Checks original files against the hashes that name them."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO

from django.core.files.storage import default_storage

from apps.files.models import StoredFile

READERS = 8  # hashing and the network both release the GIL


class Damaged(Exception):
    """A stored file is missing, or is not what was stored."""


def sha256_of(content: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while block := content.read(2**20):
        digest.update(block)
    content.seek(0)
    return digest.hexdigest()


@contextmanager
def open_verified(file: StoredFile) -> Iterator[IO[bytes]]:
    try:
        content = default_storage.open(file.key)
    except FileNotFoundError:
        raise Damaged(f"{file.key} is missing") from None
    with content:
        if sha256_of(content) != file.sha256:
            raise Damaged(f"{file.key} has changed")
        yield content


def faults_of(files: Iterable[StoredFile]) -> Iterator[str | None]:
    pool = ThreadPoolExecutor(READERS)
    try:
        yield from pool.map(_fault_of, files)
    finally:
        pool.shutdown(cancel_futures=True)


def _fault_of(file: StoredFile) -> str | None:
    try:
        with open_verified(file):
            return None
    except Damaged as damage:
        return str(damage)
