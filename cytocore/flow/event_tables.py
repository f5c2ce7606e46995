"""Events as tables with a row for each: CSV, TSV and Parquet. A column of words is kept as a channel of NaN."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import MAX_NAME_LENGTH, Acquisition, Metadata, check_size
from cytocore.flow.detectors import Detector, marked_as_compensated
from cytocore.tables.lines import Lines, open_lines
from cytocore.tables.reading import MAX_BYTES, Table, read_table, table_of
from cytocore.tables.values import is_no_number, is_number, tidy

HEAD_BYTES = 2048
_HEAD_ROWS = 16
_BOOKKEEPERS_NEGATIVE = re.compile(r"\([\d.,]+\)|[\d.,]+-")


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


def _read_in_bulk(lines: Lines, most_values: float) -> Iterator[Acquisition]:
    from cytocore.tables.numbers import NumberReader

    head = table_of(lines.head(_HEAD_ROWS), "The table", lines)
    if any(all(map(is_no_number, head.cells(place))) for place in range(len(head.columns))):
        raise InputError("A column is empty in the first rows. Remove it.")
    metadata, numeric = _describe(head)
    reader = NumberReader(lines, head.columns, head.rows, numeric, [], np.float64)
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
    from pyarrow import ArrowException, parquet, types

    try:
        stored = parquet.ParquetFile(file)
        fields = stored.schema_arrow
        check_size(sum(stored.metadata.row_group(at).num_rows for at in range(stored.num_row_groups)), len(fields))
        kinds = (types.is_integer, types.is_floating, types.is_decimal)
        numeric = [place for place, field in enumerate(fields) if any(is_kind(field.type) for is_kind in kinds)]
        metadata = _metadata([re.sub(r"^__index_level_\d+__$", "", tidy(field.name)) for field in fields], numeric)
        # Parquet numbers the leaves of nested columns too.
        paths = [[fields[place].name] for place in numeric]
        leaves = [leaf for leaf, path in enumerate(stored.reader.column_paths) if path in paths]
        columns = stored.reader.read_all(leaves, use_threads=False).columns
        return _acquisition(metadata, numeric, [np.array([each.to_numpy() for each in columns], float).T])
    except InputError:
        raise
    except (ArrowException, OSError, ValueError):
        raise InputError("The Parquet file is truncated or damaged. Copy or export it again.") from None


def _metadata(names: Sequence[str], numeric: Sequence[int]) -> Metadata:
    check_size(0, len(names))
    is_headed = 2 * len(numeric) > len(names) >= 2 * sum(map(is_number, names))
    if not (is_headed and any(Detector(names[place]).is_measurement for place in numeric)):
        raise InputError("This is neither an FCS file nor a table of events: a header, then a row of numbers for each.")
    detectors = tuple(
        Detector(name[:MAX_NAME_LENGTH], declared_type="" if place in numeric else "Classification")
        for place, name in enumerate(names)
    )
    return Metadata("table", detectors, compensated=marked_as_compensated(detectors))


def _acquisition(metadata: Metadata, numeric: list[int], blocks: Sequence[FloatArray]) -> Acquisition:
    """From blocks of events × numeric columns."""
    events, channels = sum(map(len, blocks)), len(metadata.detectors)
    check_size(events, channels)
    values = numbers = np.concatenate([np.empty((0, len(numeric))), *blocks])
    if len(numeric) < channels:
        values = np.full((events, channels), np.nan)
        values[:, numeric] = numbers
    if np.isnan(numbers[:, 0]).any():  # spreadsheets leave rows of bare separators
        values = values[~np.isnan(numbers).all(axis=1)]
    if not values.size:
        raise InputError("The file holds no events.")
    return Acquisition(replace(metadata, event_count=len(values)), values)
