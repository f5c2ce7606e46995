"""Tables of one sample each: counts of GDC, STAR, HTSeq or featureCounts, RSEM's results, a SOFT family's samples."""

from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.identifiers import holds_entrez_ids
from cytocore.expression.reading import headings
from cytocore.expression.reading.collector import MAX_ROWS, Collector
from cytocore.names import name_key
from cytocore.tables.layout import find_header
from cytocore.tables.lines import Lines
from cytocore.tables.numbers import NumberReader
from cytocore.tables.values import few, is_number, mostly_numbers

_MOST_COLUMNS = 24  # of a file that may also be a matrix
_PROBED_ROWS = 30


@dataclass(frozen=True)
class Columns:
    names: list[str]  # empty ones, where there is no header
    first_row: int  # of values
    identifiers: list[int]
    value: int
    measure: str  # empty where the column's name says none


def find_columns(lines: Lines, *, any_name: bool, scale: str = "") -> Columns | None:
    """The columns of one sample's table, if this is one. With `any_name`, any table with one column of values is.

    Of several measures, one on the stated `scale` is preferred.
    """
    if not any_name and any(len(lines.cells(text)) > _MOST_COLUMNS for _, text in lines.peek()[-2:]):
        return None
    if not (head := [(number, cells) for number, cells in lines.head() if not cells[0].startswith("#")]):
        return None
    (start, header), *body = head[find_header(head) :][:_PROBED_ROWS]
    if not body or len(header) < 2:
        return None

    def is_numeric(column: int) -> bool:
        return mostly_numbers(cells[column] for _, cells in body if column < len(cells))

    if header[0] == "N_unmapped" and len(header) == 4:  # STAR's own table: unstranded counts, then each strand's
        return Columns([""] * 4, start, [0], 1, "unstranded")
    if len(header) == 2 and is_numeric(1) and header[0] and is_number(header[1]):
        return None if headings.names_genes(name_key(header[0])) else Columns([""] * 2, start, [0], 1, "")

    keys = [name_key(cell) for cell in header]
    if any(map(headings.SAMPLE.fullmatch, keys)):
        return None
    named = [column for column, key in enumerate(keys) if headings.names_genes(key)]
    identifiers = named if named and is_numeric(0) else sorted({0, *named})
    others = [c for c, key in enumerate(keys) if c not in identifiers and not headings.ABOUT_GENES.fullmatch(key)]
    preferred = [measure for measure, its_scale in headings.MEASURES.items() if scale and its_scale == scale]
    for measure in (*preferred, *headings.MEASURES, "value"):
        is_telling = any_name or headings.MEASURES.get(measure) or len(others) == 1  # not a "count" among samples
        if is_telling and (found := [column for column in others if keys[column] == measure]):
            return Columns(header, body[0][0], identifiers, found[0], measure)
    is_alone = len(others) == 1 and is_numeric(others[0])
    return Columns(header, body[0][0], identifiers, others[0], "") if any_name and is_alone else None


class SampleTables:
    """Puts the samples side by side. The first one fixes the genes."""

    def __init__(self, collector: Collector, *, numbers_are_probes: bool = False) -> None:
        self.collector, self.numbers_are_probes = collector, numbers_are_probes
        self._first: tuple[str, list[str], str] | None = None

    def add(self, name: str, lines: Lines, columns: Columns) -> None:
        numbers, identifiers, values = _read(lines, columns)
        if self._first is None:
            self._first = name, identifiers[0], columns.measure
            self._describe(numbers, identifiers, columns)
        first, first_ids, measure = self._first
        if columns.measure != measure:
            raise InputError(f"It measures something other than {first} does. Import each kind of file on its own.")
        is_in_order = identifiers[0] == first_ids
        self.collector.add_sample(name, values if is_in_order else _reordered(values, identifiers[0], first_ids, first))

    def _describe(self, numbers: list[int], identifiers: list[list[str]], columns: Columns) -> None:
        self.collector.scale = headings.MEASURES.get(columns.measure, "")
        entrez = not self.numbers_are_probes and holds_entrez_ids(identifiers[0][:200])
        for number, *names in zip(numbers, *identifiers, strict=True):
            self.collector.name_row(f"row {number}", names, numbers_are_entrez=entrez)
        used = (*columns.identifiers, columns.value)
        if unused := [name for column, name in enumerate(columns.names) if name and column not in used]:
            self.collector.notes.append(f'The column "{columns.names[columns.value]}" was read, and not {few(unused)}.')


def _read(lines: Lines, columns: Columns) -> tuple[list[int], list[list[str]], FloatArray]:
    """The rows' numbers, each column of identifiers, and the values."""
    lines.skip_to(columns.first_row)
    reader = NumberReader(
        lines, columns.names, [cells for _, cells in lines.head()], [columns.value], columns.identifiers
    )
    numbers: list[int] = []
    identifiers: list[list[str]] = [[] for _ in columns.identifiers]
    values = []
    for rows in map(reader.read, lines.blocks()):
        numbers += rows.numbers
        values.append(rows.values[:, 0])
        for names, more in zip(identifiers, rows.texts, strict=True):
            names += more
        if len(numbers) > MAX_ROWS:
            raise InputError(f"A table may have {MAX_ROWS:,} rows at most.")
    return numbers, identifiers, np.concatenate(values)


def _reordered(values: FloatArray, ids: list[str], wanted: list[str], first: str) -> FloatArray:
    positions = {name: position for position, name in enumerate(ids)}
    if len(ids) != len(wanted) or len(positions) != len(ids) or not all(name in positions for name in wanted):
        raise InputError(
            f"Its {len(ids):,} genes are not the {len(wanted):,} of {first}. It is incomplete, or comes from another "
            "platform or gene model: import it on its own."
        )
    return values[[positions[name] for name in wanted]]
