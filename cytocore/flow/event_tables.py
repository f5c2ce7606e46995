"""Events as tables with a row for each: CSV, TSV and Parquet. A column of words is kept as a channel of NaN."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import MAX_NAME_LENGTH, Acquisition, Metadata, check_size
from cytocore.flow.detectors import Detector, marked_as_compensated
from cytocore.tables.reading import MAX_BYTES, read_table
from cytocore.tables.values import decimal_mark, fold, is_missing, parse_number, tidy

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

HEAD_BYTES = 32 * 1024
_HEAD_ROWS = 8
_LONGEST_CELL = 20  # bytes, on average
_PLAIN_NUMBER = {mark: re.compile(rf"-?\d+([{mark}]\d*)?([eE][+-]?\d+)?", re.ASCII) for mark in ".,"}
_BOOKKEEPERS_NEGATIVE = re.compile(r"\([\d.,]+\)|[\d.,]+-")
_NOT_EVENTS = (
    "This is neither an FCS file nor a table of events, which has a header and then a row of numbers for each."
)


@dataclass(frozen=True)
class PlainTable:
    """A table as programs write it, which Arrow can read at full speed."""

    metadata: Metadata
    delimiter: str
    decimal: str
    numeric: list[int]


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def plain_table(head: bytes) -> PlainTable | None:
    """The table's description, if its first line is a header and the next ones are beyond doubt."""
    with suppress(UnicodeDecodeError, csv.Error):
        lines = [line.decode("utf-8-sig") for line in head.split(b"\n", _HEAD_ROWS + 1)[:-1]]
        if len(lines) < 2:
            return None
        delimiter = next((mark for mark in "\t;" if mark in lines[1]), ",")
        header, *rows = csv.reader(lines, delimiter=delimiter, strict=True)
        names = [tidy(name) for name in header]
        if not rows or {len(row) for row in rows} != {len(names)} or len(set(map(fold, names))) < len(names):
            return None
        decimal = decimal_mark(cell for row in rows for cell in row) or ("," if delimiter == ";" else ".")
        columns = [[cell for cell in cells if cell not in ("", "NA", "NaN")] for cells in zip(*rows, strict=True)]
        if not all(columns):
            return None
        numeric = [place for place, cells in enumerate(columns) if all(map(_PLAIN_NUMBER[decimal].fullmatch, cells))]
        words = sum(all(map(_is_word, cells)) for cells in columns)
        if len(numeric) + words == len(names) and decimal != delimiter and _describes_events(names, numeric):
            return PlainTable(_metadata(names, numeric), delimiter, decimal, numeric)
    return None


def read_text(file: IO[bytes], head: bytes) -> Acquisition:
    import pyarrow as pa

    problem = ""
    if plain := plain_table(head):
        try:
            return _read_plain(file, plain)
        except pa.ArrowInvalid as error:
            problem = str(error)
    if problem and file.seek(0, 2) > MAX_BYTES:
        raise InputError(f"The table has a row that is not like its first ones ({problem[:200]}).")
    file.seek(0)
    table = read_table(file.read(MAX_BYTES + 1))
    names = ["" if table.is_unnamed(place) else name for place, name in enumerate(table.columns)]
    # Numbers in a bookkeeper's spelling must be refused by their cell, not taken for words and left out.
    numeric = [
        place
        for place in range(len(names))
        if table.is_numeric(place) or any(map(_BOOKKEEPERS_NEGATIVE.fullmatch, table.cells(place)[:100]))
    ]
    if not _describes_events(names, numeric):
        raise InputError(_NOT_EVENTS)
    return _acquisition(_metadata(names, numeric), {place: table.numbers(place) for place in numeric})


def parquet_metadata(file: IO[bytes]) -> Metadata:
    with _parquet(file) as parquet:
        return _describe_parquet(parquet)[0]


def read_parquet(file: IO[bytes]) -> Acquisition:
    with _parquet(file) as parquet:
        metadata, numeric = _describe_parquet(parquet)
        table = parquet.reader.read_all(_leaves(parquet, numeric), use_threads=False)
        return _acquisition(metadata, dict(zip(numeric, map(_floats, table.columns), strict=True)))


def _read_plain(file: IO[bytes], plain: PlainTable) -> Acquisition:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    check_size(file.seek(0, 2) // _LONGEST_CELL, 1)
    file.seek(0)
    names = [str(place) for place in range(len(plain.metadata.detectors))]
    wanted = [names[place] for place in plain.numeric]
    table = arrow_csv.read_csv(
        pa.BufferReader(file.read()),
        arrow_csv.ReadOptions(use_threads=False, skip_rows=1, column_names=names, block_size=2**23),
        arrow_csv.ParseOptions(delimiter=plain.delimiter),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.float64()), include_columns=wanted, decimal_point=plain.decimal
        ),
    )
    return _acquisition(plain.metadata, dict(zip(plain.numeric, map(_floats, table.columns), strict=True)))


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
    if not _describes_events(names, numeric):
        raise InputError(_NOT_EVENTS)
    return replace(_metadata(names, numeric), event_count=events), numeric


def _leaves(parquet: "ParquetFile", fields: Sequence[int]) -> list[int]:
    """Parquet numbers the leaves of nested columns too."""
    names = {parquet.schema_arrow[field].name for field in fields}
    return [leaf for leaf, path in enumerate(parquet.reader.column_paths) if len(path) == 1 and path[0] in names]


def _floats(column: "pa.ChunkedArray") -> FloatArray:
    """Through the buffers: Arrow's own conversion imports pandas, which takes longer than reading a hundred tubes."""
    import pyarrow as pa

    if column.type != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return array.to_numpy(zero_copy_only=False) if array.null_count else np.asarray(np.from_dlpack(array), np.float64)


def _is_word(cell: str) -> bool:
    return re.search(r"[^\W\deE]", cell) is not None and not is_missing(cell) and "inf" not in cell.lower()


def _describes_events(names: Sequence[str], numeric: Sequence[int]) -> bool:
    unnamed = sum(parse_number(name) is not None or parse_number(name, ",") is not None for name in names)
    return 2 * len(numeric) > len(names) >= 2 * unnamed and any(Detector(names[n]).is_measurement for n in numeric)


def _metadata(names: Sequence[str], numeric: Sequence[int]) -> Metadata:
    check_size(0, len(names))
    detectors = tuple(
        Detector(name[:MAX_NAME_LENGTH], declared_type="" if place in numeric else "Classification")
        for place, name in enumerate(names)
    )
    return Metadata("table", detectors, compensated=marked_as_compensated(detectors))


def _acquisition(metadata: Metadata, columns: dict[int, FloatArray]) -> Acquisition:
    events = len(next(iter(columns.values())))
    check_size(events, len(metadata.detectors))
    values = np.empty((len(metadata.detectors), events))
    for place, row in enumerate(values):
        row[:] = columns.get(place, np.nan)
    if np.isnan(values[next(iter(columns))]).any():  # spreadsheets leave rows of bare separators
        values = values[:, ~np.isnan(values).all(axis=0)]
    if not values.size:
        raise InputError("The file holds no events.")
    return Acquisition(replace(metadata, event_count=values.shape[1]), values.T)
