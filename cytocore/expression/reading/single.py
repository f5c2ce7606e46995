"""Tables of one sample each: counts of GDC, STAR, HTSeq or featureCounts, RSEM's results, a SOFT family's samples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.identifiers import holds_entrez_ids
from cytocore.expression.reading import headings
from cytocore.expression.reading.collector import MAX_ROWS, Collector
from cytocore.expression.reading.lines import Line, Lines
from cytocore.expression.reading.numbers import decimal_of, is_number, mostly_numbers, read_cell
from cytocore.expression.reading.scanner import LARGEST
from cytocore.panels.vocabulary import spelling_key
from cytocore.tables.layout import find_header

_MOST_COLUMNS = 12
_PROBED_ROWS = 30


@dataclass(frozen=True)
class Columns:
    first_row: int  # of values
    identifiers: list[int]
    value: int
    measure: str  # empty where the column's name says none


def find_columns(lines: Lines, *, any_name: bool) -> Columns | None:
    """The columns of one sample's table, if this is one. With `any_name`, any table with one column of values is."""
    head = [(number, cells) for number, text in lines.peek() if text[0] != "#" and (cells := lines.cells(text))]
    if len(head) < 2 or not 2 <= max(len(cells) for _, cells in head) <= _MOST_COLUMNS:
        return None
    (start, header), *body = head[find_header(head) :][:_PROBED_ROWS]
    if not body or len(header) < 2:
        return None
    numeric = [
        column
        for column in range(len(header))
        if mostly_numbers([cells[column] for _, cells in body if column < len(cells)])
    ]
    if header[0] == "N_unmapped" and len(header) == 4:  # STAR's own table: unstranded counts, then each strand's
        return Columns(start, [0], 1, "unstranded")
    if len(header) == 2 and 1 in numeric and header[0] and is_number(header[1]):
        return None if headings.names_genes(spelling_key(header[0])) else Columns(start, [0], 1, "")

    keys = [spelling_key(cell) for cell in header]
    if any(map(headings.SAMPLE.fullmatch, keys)):
        return None
    named = [column for column, key in enumerate(keys) if headings.names_genes(key)]
    identifiers = named if named and 0 in numeric else sorted({0, *named})
    others = [c for c, key in enumerate(keys) if c not in identifiers and not headings.ABOUT_GENES.fullmatch(key)]
    for measure in (*headings.MEASURES, "value"):
        is_telling = any_name or headings.MEASURES.get(measure) or len(others) == 1  # not a "count" among samples
        if is_telling and (found := [column for column in others if keys[column] == measure]):
            return Columns(body[0][0], identifiers, found[0], measure)
    is_alone = len(others) == 1 and others[0] in numeric
    return Columns(body[0][0], identifiers, others[0], "") if any_name and is_alone else None


class SampleTables:
    """Puts the samples side by side. The first one fixes the genes."""

    def __init__(self, collector: Collector, *, numbers_are_probes: bool = False) -> None:
        self.collector, self.numbers_are_probes = collector, numbers_are_probes
        self._first: tuple[str, pa.Array, str] | None = None

    def add(self, name: str, lines: Lines, columns: Columns) -> None:
        rows = [line for line in lines.rest(MAX_ROWS) if line[0] >= columns.first_row and line[1][0] != "#"]
        *identifiers, cells = _split(rows, lines.delimiter, [*columns.identifiers, columns.value])
        ids, values = identifiers[0], _numbers(cells, rows, lines)
        if self._first is None:
            self._first = name, ids, columns.measure
            self.collector.scale = headings.MEASURES.get(columns.measure, "")
            self._name_rows(rows, [column.to_pylist() for column in identifiers])
        first, first_ids, measure = self._first
        if columns.measure != measure:
            raise InputError(f"It measures something other than {first} does. Import each kind of file on its own.")
        self.collector.add_sample(name, values if ids == first_ids else _reordered(values, ids, first_ids, first))

    def _name_rows(self, rows: Sequence[Line], identifiers: list[list[str]]) -> None:
        entrez = not self.numbers_are_probes and holds_entrez_ids(identifiers[0][:200])
        for (number, _), *names in zip(rows, *identifiers, strict=True):
            self.collector.name_row(f"row {number}", [name.strip() for name in names], numbers_are_entrez=entrez)


def _split(rows: Sequence[Line], delimiter: str, columns: Sequence[int]) -> list[pa.Array]:
    names = [f"f{column}" for column in columns]
    try:
        table = csv.read_csv(
            pa.py_buffer("\n".join([text for _, text in rows]).encode() + b"\n"),
            csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, pa.ArrowKeyError) as error:
        raise InputError(f"The table cannot be read: {str(error)[:200]}. Check that the file is complete.") from error
    if len(table) != len(rows):
        raise InputError("A cell runs over several lines. Look for a stray quotation mark.")
    return [column.combine_chunks() for column in table.columns]


def _numbers(cells: pa.Array, rows: Sequence[Line], lines: Lines) -> FloatArray:
    decimal = "." if lines.in_workbook else decimal_of(cells[:2000].to_pylist(), lines.delimiter)
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            values = cells.cast(pa.float32()).to_numpy()
            if not (values > LARGEST).any():
                return values
    values = np.empty(len(cells), np.float32)
    for position, ((number, _), cell) in enumerate(zip(rows, cells.to_pylist(), strict=True)):
        try:
            values[position] = read_cell(cell.strip(), decimal)
        except InputError as error:
            raise InputError(f"Row {number}: {error}") from error
    return values


def _reordered(values: FloatArray, ids: pa.Array, first_ids: pa.Array, first: str) -> FloatArray:
    positions = {name: position for position, name in enumerate(ids.to_pylist())}
    wanted = first_ids.to_pylist()
    if len(ids) != len(wanted) or len(positions) != len(ids) or not all(name in positions for name in wanted):
        raise InputError(
            f"Its {len(ids):,} genes are not the {len(wanted):,} of {first}. It is incomplete, or comes from another "
            "platform or gene model: import it on its own."
        )
    return values[[positions[name] for name in wanted]]
