"""Events as tables with a row for each: CSV, TSV and Parquet. A column of words is kept as a channel of NaN."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, TYPE_CHECKING

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import MAX_NAME_LENGTH, Acquisition, Metadata, check_size
from cytocore.flow.detectors import Detector, marked_as_compensated
from cytocore.tables.lines import Lines, open_lines
from cytocore.tables.reading import MAX_BYTES, Table, read_table, table_of
from cytocore.tables.values import Notation, is_no_number, is_number, tidy

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

HEAD_BYTES = 2048
_HEAD_ROWS = 16
_BOOKKEEPERS_NEGATIVE = re.compile(r"\([\d.,]+\)|[\d.,]+-")
_NOT_EVENTS = (
    "This is neither an FCS file nor a table of events, which has a header and then a row of numbers for each."
)


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def read_text(file: IO[bytes]) -> Acquisition:
    (whole,) = text_parts(file, math.inf)
    return whole


def text_parts(file: IO[bytes], most_values: float) -> Iterator[Acquisition]:
    """In bulk or, if somebody has edited the table, as a whole with its notes and summaries."""
    done = 0
    try:
        with open_lines(file, head_bytes=HEAD_BYTES) as lines:
            for part in _read_in_bulk(lines, most_values):
                yield part
                done += len(part.values)
        return
    except InputError:
        if file.seek(0, 2) > MAX_BYTES:
            raise
    file.seek(0)
    table = read_table(file.read())
    metadata, numeric = _describe(table)
    values = np.column_stack([table.numbers(place) for place in numeric])
    if len(values) > done:
        yield _acquisition(metadata, numeric, [values[done:]])


def _head(lines: Lines) -> Table:
    table = table_of(lines.head(_HEAD_ROWS), "The table", "" if lines.in_workbook else lines.delimiter)
    if any(all(map(is_no_number, table.cells(place))) for place in range(len(table.columns))):
        raise InputError("A column is empty in the first rows. Remove it.")
    return table


def _read_in_bulk(lines: Lines, most_values: float) -> Iterator[Acquisition]:
    from cytocore.tables.numbers import NumberReader

    head = _head(lines)
    metadata, numeric = _describe(head)
    notation = Notation.of([row[place] for row in head.rows for place in numeric], head.delimiter)
    reader = NumberReader(lines, head.columns, numeric, [], notation, np.float64)
    lines.skip_to(head.row_numbers[0])
    blocks: list[FloatArray] = []
    for block in lines.blocks():
        check_size(block.number, len(head.columns))
        values = reader.read(block).values
        if values.size and sum(each.size for each in blocks) > most_values:
            yield _acquisition(metadata, numeric, blocks)
            blocks = []
        blocks.append(values)
    yield _acquisition(metadata, numeric, blocks)


def _describe(table: Table) -> tuple[Metadata, list[int]]:
    names = ["" if table.is_unnamed(place) else name for place, name in enumerate(table.columns)]
    # Numbers in a bookkeeper's spelling must be refused by their cell, not taken for words and left out.
    numeric = [
        place
        for place in range(len(names))
        if table.is_numeric(place) or any(map(_BOOKKEEPERS_NEGATIVE.fullmatch, table.cells(place)[:100]))
    ]
    return _metadata(names, numeric), numeric


def read_parquet(file: IO[bytes]) -> Acquisition:
    with _parquet(file) as parquet:
        metadata, numeric = _describe_parquet(parquet)
        table = parquet.reader.read_all(_leaves(parquet, numeric), use_threads=False)
        columns = [column.cast("float64", safe=False).to_numpy() for column in table.columns]
        return _acquisition(metadata, numeric, [np.array(columns).T])


@contextmanager
def _parquet(file: IO[bytes]) -> Iterator["ParquetFile"]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        yield ParquetFile(file)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError):
        raise InputError("The Parquet file is truncated or damaged. Copy or export it again.") from None


def _describe_parquet(parquet: "ParquetFile") -> tuple[Metadata, list[int]]:
    from pyarrow import types

    fields = parquet.schema_arrow
    events = sum(parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups))
    check_size(events, len(fields))
    names = [re.sub(r"^__index_level_\d+__$", "", tidy(field.name)) for field in fields]
    kinds = (types.is_integer, types.is_floating, types.is_decimal)
    numeric = [place for place, field in enumerate(fields) if any(is_kind(field.type) for is_kind in kinds)]
    return replace(_metadata(names, numeric), event_count=events), numeric


def _leaves(parquet: "ParquetFile", fields: Sequence[int]) -> list[int]:
    """Parquet numbers the leaves of nested columns too."""
    names = {parquet.schema_arrow[field].name for field in fields}
    return [leaf for leaf, path in enumerate(parquet.reader.column_paths) if len(path) == 1 and path[0] in names]


def _metadata(names: Sequence[str], numeric: Sequence[int]) -> Metadata:
    check_size(0, len(names))
    is_headed = 2 * len(numeric) > len(names) >= 2 * sum(map(is_number, names))
    if not (is_headed and any(Detector(names[place]).is_measurement for place in numeric)):
        raise InputError(_NOT_EVENTS)
    detectors = tuple(
        Detector(name[:MAX_NAME_LENGTH], declared_type="" if place in numeric else "Classification")
        for place, name in enumerate(names)
    )
    return Metadata("table", detectors, compensated=marked_as_compensated(detectors))


def _acquisition(metadata: Metadata, numeric: list[int], blocks: Sequence[FloatArray]) -> Acquisition:
    """From blocks of events × numeric columns."""
    events = sum(map(len, blocks))
    check_size(events, len(metadata.detectors))
    values, start = np.empty((len(metadata.detectors), events)), 0
    values[[place for place in range(len(values)) if place not in numeric]] = np.nan
    for block in blocks:
        values[numeric, start : start + len(block)] = block.T
        start += len(block)
    if np.isnan(values[numeric[0]]).any():
        values = values[:, ~np.isnan(values).all(axis=0)]
    if not values.size:
        raise InputError("The file holds no events.")
    return Acquisition(replace(metadata, event_count=values.shape[1]), values.T)
