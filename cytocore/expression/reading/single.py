"""Tables of one sample each: GDC's STAR counts, RSEM's results, HTSeq's counts, and the samples of a SOFT family."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.identifiers import holds_entrez_ids
from cytocore.expression.reading.collector import MAX_ROWS, Collector
from cytocore.expression.reading.lines import Lines
from cytocore.expression.reading.table import GENE_COLUMN, MEASURES
from cytocore.panels.vocabulary import spelling_key
from cytocore.tables.values import decimal_mark, parse_number

_MOST_COLUMNS = 12


@dataclass(frozen=True)
class Columns:
    names: list[str]
    has_header: bool
    identifiers: list[int]
    value: int
    decimal: str

    @property
    def measure(self) -> str:
        return spelling_key(self.names[self.value]) if self.has_header else ""


def find_columns(lines: Lines, *, any_name: bool) -> Columns | None:
    """The columns of one sample's table, if this is one. With `any_name`, any table of two columns is."""
    rows = [lines.cells(text) for _, text in lines.peek() if not text.startswith("#")]
    if len(rows) < 2 or not 2 <= len(rows[0]) <= _MOST_COLUMNS:
        return None
    keys = [spelling_key(cell) for cell in rows[0]]
    decimal = decimal_mark(cell for row in rows for cell in row[1:]) or "."
    numeric = all(len(row) == 2 and parse_number(row[1], decimal) is not None for row in rows[1:10])
    if len(keys) == 2 and numeric and parse_number(rows[0][1], decimal) is not None:
        return Columns(["gene", "value"], False, [0], 1, decimal)
    measure = next((measure for measure in (*MEASURES, "value") if measure in keys[1:]), None)
    if measure is None and not (any_name and len(keys) == 2 and numeric):
        return None
    identifiers = [0, *(column for column, key in enumerate(keys) if column and key and GENE_COLUMN.fullmatch(key))]
    return Columns(rows[0], True, identifiers, keys.index(measure) if measure else 1, decimal)


class SampleTables:
    """Puts the samples side by side. The first one fixes the genes."""

    def __init__(self, collector: Collector, *, numbers_are_probes: bool = False) -> None:
        self.collector, self.numbers_are_probes = collector, numbers_are_probes
        self._first: tuple[str, pa.Array, str] | None = None

    def add(self, name: str, lines: Lines, columns: Columns) -> None:
        number, text = next(line for line in lines if not line[1].startswith("#"))
        table = _parse(([] if columns.has_header else [text]) + lines.rest(MAX_ROWS), lines.delimiter, columns)
        ids = table[0].combine_chunks()
        values = table[-1].to_numpy()
        if self._first is None:
            self._first = name, ids, columns.measure
            self.collector.scale = MEASURES.get(columns.measure, "")
            self._name_rows(number + columns.has_header, [column.to_pylist() for column in table.columns[:-1]])
        first, first_ids, measure = self._first
        if columns.measure != measure:
            raise InputError(f"It measures something other than {first} does. Import each kind of file on its own.")
        self.collector.add_sample(name, values if ids == first_ids else _reordered(values, ids, first_ids, first))

    def _name_rows(self, start: int, identifiers: list[list[str]]) -> None:
        entrez = not self.numbers_are_probes and holds_entrez_ids(identifiers[0][:200])
        for number, names in enumerate(zip(*identifiers, strict=True), start):
            self.collector.name_row(f"row {number}", [name.strip() for name in names], numbers_are_entrez=entrez)


def _parse(texts: Sequence[str], delimiter: str, columns: Columns) -> pa.Table:
    types = {str(column): pa.string() for column in columns.identifiers} | {str(columns.value): pa.float32()}
    try:
        table = csv.read_csv(
            pa.py_buffer("\n".join(texts).encode()),
            csv.ReadOptions(column_names=[str(column) for column in range(len(columns.names))], use_threads=False),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(include_columns=list(types), column_types=types, decimal_point=columns.decimal),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"The table cannot be read: {str(error)[:200]}. Check that the file is complete.") from error
    if np.isposinf(table[-1].to_numpy()).any():
        raise InputError("The table holds an infinite value. Correct the cell, or empty it.")
    return table


def _reordered(values: FloatArray, ids: pa.Array, first_ids: pa.Array, first: str) -> FloatArray:
    positions = {name: position for position, name in enumerate(ids.to_pylist())}
    wanted = first_ids.to_pylist()
    if len(ids) != len(wanted) or len(positions) != len(ids) or not all(name in positions for name in wanted):
        raise InputError(
            f"Its {len(ids):,} genes are not the {len(wanted):,} of {first}. It is incomplete, or comes from another "
            "platform or gene model: import it on its own."
        )
    return values[[positions[name] for name in wanted]]
