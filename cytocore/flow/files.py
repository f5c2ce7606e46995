"""Reading a file of events, whose format is told by its content and never by its name."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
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
_GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


def read_events(source: Source, dataset: int = 0) -> Acquisition:
    """FCS, LMD, CSV, TSV or Parquet, gzipped or not, with its values as stored."""
    with opened(source) as stored:
        file = _expanded(stored)
        if not (head := _head(file)):
            raise InputError("The file is empty.")
        if is_fcs(head):
            return read_fcs(file, dataset)
        if dataset:
            raise InputError(f"A table holds one data set, so there is no data set {dataset + 1}.")
        return event_tables.read_parquet(file) if event_tables.is_parquet(head) else event_tables.read_text(file)


def read_parts(source: Source, dataset: int, events: int) -> Iterator[Acquisition]:
    """The same in consecutive parts, of a file that was read before and had so many `events`."""
    with opened(source) as stored:
        file = _streamed(stored)
        if is_fcs(head := _head(file)):
            parts = read_fcs_parts(file, dataset, PART_VALUES)
        elif event_tables.is_parquet(head):
            parts = (read_events(table) for table in _smaller_tables(file))
        else:
            parts = event_tables.text_parts(stored, PART_VALUES // 4)
        for part in parts:
            yield Acquisition(replace(part.metadata, event_count=events), part.values)


def read_stamp(source: Source, dataset: int = 0) -> str | None:
    """When a file that was read before was acquired. That can identify a patient, so store only a keyed hash of it."""
    with opened(source) as stored:
        file = _streamed(stored)
        return read_fcs_stamp(file, dataset) if is_fcs(_head(file)) else None


def is_binary(source: Source) -> bool:
    """Whether the file is FCS, LMD or Parquet, gzipped or not. Any other is read as text."""
    with opened(source) as stored, suppress(*_GZIP_ERRORS):
        head = _head(_streamed(stored))
        return is_fcs(head) or event_tables.is_parquet(head)
    return False


def _smaller_tables(file: IO[bytes]) -> Iterator[bytes]:
    from pyarrow import Table, parquet

    whole = parquet.ParquetFile(file)
    for batch in whole.iter_batches(PART_VALUES // (4 * len(whole.schema)) + 1, use_threads=False):
        part = io.BytesIO()
        parquet.write_table(Table.from_batches([batch]), part, compression="none", use_dictionary=False)
        yield part.getvalue()


def _head(file: IO[bytes]) -> bytes:
    head = file.read(event_tables.HEAD_BYTES)
    file.seek(0)
    return head


def _streamed(stored: IO[bytes]) -> IO[bytes]:
    is_gzip = _head(stored).startswith(b"\x1f\x8b")
    return cast("IO[bytes]", gzip.GzipFile(fileobj=stored, mode="rb")) if is_gzip else stored


def _expanded(stored: IO[bytes]) -> IO[bytes]:
    limit = min(_ALWAYS_ALLOWED + MAX_EXPANSION * stored.seek(0, 2), MAX_EXPANDED_BYTES)
    stored.seek(0)
    if (stream := _streamed(stored)) is stored:
        return stored
    content = io.BytesIO()
    try:
        while content.write(stream.read(2**22)):
            if content.tell() > limit:
                raise InputError(
                    f"The file expands more than {MAX_EXPANSION} times or to over {MAX_EXPANDED_BYTES >> 30} GB, "
                    "which is the limit."
                )
    except _GZIP_ERRORS:
        raise InputError("The gzip file is truncated or damaged. Copy it again.") from None
    content.seek(0)
    return content
