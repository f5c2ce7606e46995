"""A table of genes × samples or samples × genes, with whatever columns and rows of labels surround its numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, repeat

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.identifiers import Evidence, holds_entrez_ids, is_probe
from cytocore.expression.reading.collector import Collector
from cytocore.expression.reading.lines import Lines
from cytocore.expression.reading.numbers import RowParser
from cytocore.panels.vocabulary import spelling_key
from cytocore.tables.layout import find_header
from cytocore.tables.values import decimal_mark, is_missing, parse_number

_BLOCK_VALUES = 500_000
_PROBED_CELLS = 8  # of a column, to tell numbers from text

# Names of columns, as spelling keys.
ENTREZ_COLUMN = re.compile(r"(pr|ncbi)geneid|entrez(gene)?(id)?")
GENE_COLUMN = re.compile(
    r"(pr|hugo|hgnc|approved|external|ilmn|ensembl)?(gene)?(s|id|ids|symbol|name)?(version)?|identifier"
)
_PROBE_COLUMN = re.compile(r"idref|probe(set)?(id|name)?|(hybridization|compositeelement)ref")
_DESCRIBES_GENES = re.compile(
    r"(gene|effective|exon)?length|start|end|stop|chr(om(osome)?)?|strand|width|gc(content)?|gi|description"
    r"|.*(detection(pval(ue)?)?|abscall)|(row)?(total|sum|mean|average)"
)
_DESCRIBES_SAMPLES = re.compile(r"age|label|class|group|batch|sex|site|status|librarysize|libsize")
_NAMES_SAMPLES = re.compile(r"(sample|patient|subject|case|specimen)s?(id|name|code|barcode)?|barcode")
# Where a sample has several columns, the best of them; and its scale where the name tells it.
MEASURES = {
    "unstranded": "counts",
    "rawcount": "counts",
    "rawcounts": "counts",
    "expectedcount": "counts",
    "normalizedcount": "linear",
    "tpm": "linear",
    "fpkm": "linear",
    "rpkm": "linear",
}


@dataclass(frozen=True)
class Shape:
    """What a format says of its table. The rest is found from the cells."""

    genes_in: str = "auto"  # or rows, or columns
    label_columns: int = 0  # at least
    label_rows: int = 0  # below the header, at least
    numbers_are_probes: bool = False


def read_table(lines: Lines, collector: Collector, shape: Shape) -> None:
    head = [(number, lines.cells(text)) for number, text in lines.peek()]
    head = [(number, cells) for number, cells in head if cells]
    if not head:
        raise InputError("The table is empty.")
    position = 0 if shape.label_columns else find_header(head)
    start, header = head[position]
    body = [cells for _, cells in head[position + 1 :]]
    if not body:
        raise InputError("There are no rows below the header, so the table holds no values.")
    if not lines.in_workbook and header[0] and min(map(len, body[:5])) == len(header) + 1:
        header = ["", *header]  # R names no column of row names
    if len(header) < 2:
        raise InputError("The table has one column. A matrix has a column of genes, and one for each sample.")
    body = [cells[: len(header)] + [""] * (len(header) - len(cells)) for cells in body]
    next(number for number, _ in lines if number == start)
    table = _Table(lines, collector, header, body)
    if shape.genes_in == "columns" or (shape.genes_in == "auto" and table.has_genes_in_columns()):
        table.read_samples()
    else:
        table.read_genes(shape)


@dataclass
class _Table:
    lines: Lines
    collector: Collector
    header: list[str]
    head: list[list[str]]  # the first rows

    def has_genes_in_columns(self) -> bool:
        assignment = self.collector.assignment

        def share_of_genes(names: Sequence[str], numbers: bool) -> float:
            entrez = numbers and holds_entrez_ids(names)
            matches = [assignment.index.find([name], numbers_are_entrez=entrez) for name in names]
            sure = [match and match.evidence <= Evidence.CD_NAME for match in matches]
            other = [is_probe(name) or name.startswith("ENSG") or name in assignment.platform for name in names]
            found = sum(bool(a or b) for a, b in zip(sure, other, strict=True))
            return found / len(names) if found >= min(3, len(names)) else 0

        corner = spelling_key(self.header[0])
        about_genes = bool(corner not in ("", "id", "name") and _names_genes(corner))
        about_samples = bool(_NAMES_SAMPLES.fullmatch(corner))
        labels = [column for column in range(min(3, len(self.header))) if column == 0 or not self._is_numeric(column)]
        in_rows = max(share_of_genes([row[column] for row in self.head], not about_samples) for column in labels)
        return share_of_genes(self.header[1:], not about_genes and not in_rows) > in_rows

    def read_genes(self, shape: Shape) -> None:
        label_rows = self._label_rows(shape)
        keys = [spelling_key(name) for name in self.header]
        labels = {
            column
            for column, key in enumerate(keys)
            if column < max(shape.label_columns, 1)
            or (key and (_names_genes(key) or _DESCRIBES_GENES.fullmatch(key)))
            or not self._is_numeric(column)
        }
        columns = self._measured_columns([column for column in range(len(keys)) if column not in labels], label_rows)
        if not columns:
            raise InputError("No column holds numbers. A matrix has a column of genes, and one for each sample.")
        self._check_named(columns)
        self.collector.name_samples([self.header[column] for column in columns])
        for row in label_rows:
            for column in columns:
                self.collector.annotations[self.header[column]][row[0]] = row[column]

        texts = sorted(column for column in labels if not self._is_numeric(column))
        named = [column for column in sorted(labels) if keys[column] and _names_genes(keys[column])]
        id_columns = list(dict.fromkeys([0, *texts[:1], *named]))
        entrez = [
            ENTREZ_COLUMN.fullmatch(keys[column])
            or (holds_entrez_ids([row[column] for row in self.head]) and not (column == 0 and (texts or named[1:])))
            for column in id_columns
        ]
        entrez[0] = entrez[0] and not shape.numbers_are_probes and not _PROBE_COLUMN.fullmatch(keys[0])
        parser = self._parser(columns)
        block = np.empty((_BLOCK_VALUES // len(columns) + 1, len(columns)), np.float32)
        filled = 0
        for number in self._parsed(parser, cycle(block)):
            # The bar marks a number as an Entrez id, whatever the other columns hold.
            names = [parser.text(column) for column in id_columns]
            names[1:] = [
                f"{name}|" if flag and name else name for name, flag in zip(names[1:], entrez[1:], strict=True)
            ]
            self.collector.name_row(f"row {number}", names, numbers_are_entrez=bool(entrez[0]))
            filled += 1
            if filled == len(block):
                self.collector.add_rows(block)
                filled = 0
        if filled:
            self.collector.add_rows(block[:filled])

    def read_samples(self) -> None:
        keys = [spelling_key(name) for name in self.header]
        texts = [column for column in range(len(keys)) if not self._is_numeric(column)]
        named = [column for column, key in enumerate(keys[:10]) if _NAMES_SAMPLES.fullmatch(key)]
        named.sort(key=lambda column: not keys[column].startswith(("sample", "specimen")))
        if not (named or texts) and self.collector.assignment.index.find(self.header[:1]):
            raise InputError("No column names the samples. Put their ids in the first column.")
        id_column = named[0] if named else texts[0] if texts and (keys[0] == "" or texts[0] == 0) else 0
        notes = sorted({*texts, *named, *(c for c, key in enumerate(keys) if _DESCRIBES_SAMPLES.fullmatch(key))})
        columns = sorted(set(range(1, len(keys))) - {id_column, *notes})
        entrez = holds_entrez_ids([self.header[column] for column in columns])
        for column in columns:
            self.collector.name_row(f"column {column + 1}", [self.header[column]], numbers_are_entrez=entrez)
        parser, values = self._parser(columns), np.empty(len(columns), np.float32)
        for number in self._parsed(parser, repeat(values)):
            if not (name := parser.text(id_column)):
                raise InputError(f"Row {number} names no sample. Add its id, or delete the row.")
            if not _DESCRIBES_GENES.fullmatch(spelling_key(name)):
                self.collector.add_sample(name, values)
                self.collector.annotations[name] = {self.header[c]: parser.text(c) for c in notes if c != id_column}

    def _label_rows(self, shape: Shape) -> list[list[str]]:
        """Rows below the header that describe samples, taken out of the stream."""
        count = shape.label_rows
        while count < len(self.head) - 1 and not _mostly_numbers(self.head[count][1:][:500], least=0):
            count += 1
        rows = [self.lines.cells(text) for _, text in islice(self.lines, count)]
        self.head = self.head[count:]
        return [cells + [""] * (len(self.header) - len(cells)) for cells in rows]

    def _measured_columns(self, columns: list[int], label_rows: list[list[str]]) -> list[int]:
        """Firehose's second header row says what each column measures, and may list several for each sample."""
        if label_rows and _names_genes(spelling_key(label_rows[0][0])):
            measures = [spelling_key(cell) for cell in label_rows.pop(0)]
            self.collector.format = "Firehose"
            for measure, scale in MEASURES.items():
                if measure in measures:
                    self.collector.scale = scale
                    return [column for column in columns if measures[column] == measure]
        return columns

    def _check_named(self, columns: list[int]) -> None:
        if unnamed := [column for column in columns if not self.header[column]]:
            raise InputError(f"Column {unnamed[0] + 1} holds numbers but names no sample. Name it, or delete it.")
        if sum(bool(re.fullmatch(r"-?\d+[.,]\d+|0", self.header[column])) for column in columns) > len(columns) / 3:
            raise InputError("The first row holds values where the samples' ids should be. Add a header.")

    def _is_numeric(self, column: int) -> bool:
        cells = list(islice((row[column] for row in self.head if not is_missing(row[column])), _PROBED_CELLS))
        if cells and _mostly_numbers(cells[-1:]) and _mostly_numbers(cells[:1]):  # spares a wide table most of the work
            return True
        return _mostly_numbers(cells) if cells else bool(self.header[column])

    def _parser(self, columns: list[int]) -> RowParser:
        cells = chain.from_iterable(map(row.__getitem__, columns[:500]) for row in self.head)
        decimal = "." if self.lines.in_workbook else decimal_mark(cells)
        if not decimal:
            self._refuse_unclear_separators(columns)
        return RowParser(self.header, np.array(columns, int), self.lines.delimiter, decimal or ".")

    def _refuse_unclear_separators(self, columns: list[int]) -> None:
        """Where no cell tells the decimal mark, `1,234` has two readings, and among semicolons so has `1.234`."""
        marks = ".," if self.lines.delimiter == ";" else ","
        for cell in chain.from_iterable(map(row.__getitem__, columns[:500]) for row in self.head):
            if any(mark in cell for mark in marks) and parse_number(cell) is not None:
                raise InputError(
                    f'"{cell}" could have a decimal mark or a thousands separator. '
                    "Save the table without thousands separators, or as xlsx."
                )

    def _parsed(self, parser: RowParser, targets: Iterator[FloatArray]) -> Iterator[int]:
        """Parses each line into the next of `targets`, then yields its number."""
        width, least = len(self.header), parser.value_columns[-1] + 1
        target = next(targets)
        for number, text in self.lines:
            if text[0] == "#" and self.lines.delimiter not in text:
                continue
            try:
                count = parser.parse(text, target)
            except InputError as error:
                if self.lines.cells(text) == self.header:
                    continue
                raise InputError(f"Row {number}: {error}") from error
            if count > width or (count < least and not self.lines.in_workbook):
                raise InputError(
                    f"Row {number} has {count} cells, and the header has {width}. "
                    "Check that the file is complete, and that no cell holds the separator."
                )
            yield number
            target = next(targets)


def _names_genes(key: str) -> bool:
    return bool(key and (GENE_COLUMN.fullmatch(key) or ENTREZ_COLUMN.fullmatch(key) or _PROBE_COLUMN.fullmatch(key)))


def _mostly_numbers(cells: Sequence[str], least: float = 0.5) -> bool:
    present = [cell for cell in cells if not is_missing(cell) and cell not in "-−–—"]
    numbers = sum(
        cell.isdecimal() or cell.lower() == "-inf" or any(parse_number(cell, mark) is not None for mark in ".,")
        for cell in present
    )
    return not present or numbers > least * len(present)
