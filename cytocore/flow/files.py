"""Reading a file of events, whose format is told by its content and never by its name."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, cast

from cytocore.errors import InputError
from cytocore.flow import event_tables
from cytocore.flow.acquisition import Acquisition, Source, opened
from cytocore.flow.fcs import read_fcs, read_fcs_parts, read_fcs_stamp
from cytocore.flow.fcs_text import is_fcs

MAX_EXPANDED_BYTES = 4 * 2**30
MAX_EXPANSION = 100  # times its own size; measurements shrink less than tenfold
PART_VALUES = 2_000_000
_ALWAYS_ALLOWED = 16 * 2**20


def read_events(source: Source, dataset: int = 0) -> Acquisition:
    """FCS, LMD, CSV, TSV or Parquet, gzipped or not, with its values as stored."""
    with _expanded(source) as (file, head):
        if is_fcs(head):
            return read_fcs(file, dataset)
        _check_single(dataset)
        return event_tables.read_parquet(file) if event_tables.is_parquet(head) else event_tables.read_text(file)


def read_parts(source: Source, dataset: int = 0, events: int | None = None) -> Iterator[Acquisition]:
    """The events of `read_events`: in consecutive parts, if the file was read before and had so many `events`."""
    if events is None:
        yield read_events(source, dataset)
        return
    with opened(source) as stored:
        file = cast("IO[bytes]", gzip.GzipFile(fileobj=stored, mode="rb")) if _is_gzip(stored) else stored
        head = file.read(event_tables.HEAD_BYTES)
        if is_fcs(head):
            yield from read_fcs_parts(file, dataset, PART_VALUES)
            return
        if event_tables.is_parquet(head):
            parts: Iterator[Acquisition] = map(read_events, _smaller_tables(file))
        else:
            parts = event_tables.text_parts(stored, PART_VALUES // 4)
        for part in parts:
            yield Acquisition(replace(part.metadata, event_count=events), part.values)


def _smaller_tables(file: IO[bytes]) -> Iterator[bytes]:
    from pyarrow import Table, parquet

    whole = parquet.ParquetFile(file)
    for batch in whole.iter_batches(PART_VALUES // (4 * len(whole.schema)) + 1, use_threads=False):
        part = io.BytesIO()
        parquet.write_table(Table.from_batches([batch]), part, compression="none", use_dictionary=False)
        yield part.getvalue()


def read_stamp(source: Source, dataset: int = 0) -> str | None:
    """When the file was acquired, if it says so. That can identify a patient, so store only a keyed hash of it."""
    with opened(source) as stored:
        file = io.BytesIO(_gunzip(stored, event_tables.HEAD_BYTES)) if _is_gzip(stored) else stored
        if not is_fcs(file.read(event_tables.HEAD_BYTES)):
            return None
    with _expanded(source) as (file, _):
        return read_fcs_stamp(file, dataset)


@contextmanager
def _expanded(source: Source) -> Iterator[tuple[IO[bytes], bytes]]:
    with opened(source) as file:
        if _is_gzip(file):
            limit = min(_ALWAYS_ALLOWED + MAX_EXPANSION * file.seek(0, 2), MAX_EXPANDED_BYTES)
            content = _gunzip(file, limit + 1)
            if len(content) > limit:
                raise InputError(
                    f"The file expands more than {MAX_EXPANSION} times or to over {MAX_EXPANDED_BYTES >> 30} GB, "
                    "which is the limit."
                )
            file = io.BytesIO(content)
        head = file.read(event_tables.HEAD_BYTES)
        if not head:
            raise InputError("The file is empty.")
        file.seek(0)
        yield file, head


def _is_gzip(file: IO[bytes]) -> bool:
    signature = file.read(2)
    file.seek(0)
    return signature == b"\x1f\x8b"


def _gunzip(file: IO[bytes], most: int) -> bytes:
    file.seek(0)
    content = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as stream:
            while content.write(stream.read(min(most - content.tell(), 2**22))):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("The gzip file is truncated or damaged. Copy it again.") from None
    return content.getvalue()


def _check_single(dataset: int) -> None:
    if dataset:
        raise InputError(f"A table holds one data set, so there is no data set {dataset + 1}.")
