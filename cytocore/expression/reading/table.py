"""A table of genes × samples or samples × genes, with whatever columns and rows of labels surround its numbers."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from cytocore.errors import InputError
from cytocore.expression.identifiers import Evidence, holds_entrez_ids, is_probe
from cytocore.expression.reading import headings
from cytocore.expression.reading.collector import Collector
from cytocore.names import name_key
from cytocore.tables.layout import find_header
from cytocore.tables.lines import Lines
from cytocore.tables.numbers import NumberReader, Rows
from cytocore.tables.roles import is_numbering
from cytocore.tables.values import few, is_no_number, is_number, mostly_numbers
from cytocore.tables.values import shape as shape_of

_PROBED_CELLS = 8  # of a column, to tell numbers from text
_MOST_LABEL_COLUMNS = 30  # that are searched for genes
_CMAP_MISSING = "-666"


@dataclass(frozen=True)
class Shape:
    """What a format says of its table. The rest is found from the cells."""

    genes_in: str = "auto"  # or rows, or columns
    label_columns: int = 0  # at least
    label_rows: int = 0  # below the header, at least
    numbers_are_probes: bool = False


def read_table(lines: Lines, collector: Collector, shape: Shape) -> None:
    head = lines.head()
    if not head:
        raise InputError("The table is empty.")
    position = 0 if shape.label_columns else find_header(head)
    start, header = head[position]
    body = [cells for _, cells in head[position + 1 :]]
    if not body:
        raise InputError("There are no rows below the header, so the table holds no values.")
    if position:
        collector.notes.append(f"The header is in row {start}, and the rows above it were not read as data.")
    header_line = next(text for number, text in lines if number == start)
    if not lines.in_workbook and header[0] and min(map(len, body[:5])) == len(header) + 1:
        is_padded = header_line.rstrip(' "').endswith(lines.delimiter)
        if is_padded and is_number(body[0][1]) and _names_ids(header[0]):
            header = [*header, ""]
        else:
            header = ["", *header]  # R names no column of row names
            if is_padded:  # as a spreadsheet saves R's file
                collector.notes.append(f'The header is one name short, so "{header[1]}" was taken to head column 2.')
    if len(header) < 2:
        raise InputError("The table has one column. A matrix has a column of genes, and one for each sample.")
    if not shape.label_columns and headings.is_long_form(header):
        raise InputError(
            "The table has a row for each pair of a gene and a sample. Spread it into a matrix, with a row for each "
            "gene and a column for each sample."
        )
    body = [cells[: len(header)] + [""] * (len(header) - len(cells)) for cells in body]
    table = _Table(lines, collector, header_line, header, body)
    if shape.genes_in == "columns" or (shape.genes_in == "auto" and table.has_genes_in_columns()):
        table.read_samples()
    else:
        table.read_genes(shape)


def _names_ids(name: str) -> bool:
    key = name_key(name)
    return headings.names_genes(key) or bool(headings.SAMPLE.fullmatch(key))


def _describes_genes(name: str) -> bool:
    key = name_key(name)
    return headings.names_genes(key) or bool(headings.ABOUT_GENES.fullmatch(key))


@dataclass
class _Table:
    lines: Lines
    collector: Collector
    header_line: str
    header: list[str]
    head: list[list[str]]  # the first rows

    @cached_property
    def keys(self) -> list[str]:
        return [name_key(name) for name in self.header]

    def has_genes_in_columns(self) -> bool:
        about_genes = self.keys[0] not in ("id", "name") and headings.names_genes(self.keys[0])
        about_samples = bool(headings.SAMPLE.fullmatch(self.keys[0]))
        labels = [column for column in range(min(3, len(self.header))) if column == 0 or not self._is_numeric(column)]
        in_rows = max(self._share_of_genes(self._cells(column), numbers=not about_samples) for column in labels)
        probed = range(0, len(self.header), len(self.header) // 1000 + 1)
        names = headings.without_r_prefix([self.header[c] for c in probed if self.keys[c] and self._is_numeric(c)])
        return self._share_of_genes(names, numbers=not about_genes and not in_rows) > in_rows

    def read_genes(self, shape: Shape) -> None:
        label_rows = self._label_rows(shape)
        self._take_ids_from(label_rows)
        labels = self._label_columns(shape)
        samples = self._samples([column for column in range(len(self.header)) if column not in labels], label_rows)
        self.collector.name_samples(list(samples.values()))
        for row in label_rows:
            for column, sample in samples.items():
                self.collector.annotations[sample][row[0]] = "" if row[column] == _CMAP_MISSING else row[column]

        columns, (id_columns, entrez) = list(samples), self._id_columns(labels, shape)
        if aside := [self.header[column] for column in labels if column not in id_columns and self.header[column]]:
            self.collector.notes.append(f"These columns describe genes, and are no samples: {few(aside)}.")
        # The bar marks a number as an Entrez id, whatever the other columns hold.
        marked = [position for position, flag in enumerate(entrez) if flag and position]
        for rows in self._parsed(columns, id_columns):
            for number, *names in zip(rows.numbers, *rows.texts, strict=True):
                for position in marked:
                    if names[position]:
                        names[position] += "|"
                self.collector.name_row(f"row {number}", names, numbers_are_entrez=entrez[0])
            self.collector.add_rows(rows.values)

    def read_samples(self) -> None:
        keys, index = self.keys, self.collector.assignment.index
        while len(self.head) > 1 and _describes_genes(self.head[0][0]):
            self._pass_over(next(iter(self.lines))[0], self.head.pop(0)[0])
        texts = [column for column in range(len(keys)) if not self._is_numeric(column)]
        named = [column for column, key in enumerate(keys) if headings.SAMPLE.fullmatch(key)]
        named.sort(key=lambda column: not keys[column].startswith(("sample", "specimen")))
        starts_with_a_gene = self._share_of_genes(self.header[:1], numbers=False) and 0 not in texts
        if not (named or texts) and index.find(self.header[:1]):
            raise InputError("No column names the samples. Put their ids in the first column.")
        id_column = 0
        if named:
            id_column = named[0]
        elif texts and (not keys[0] or starts_with_a_gene):
            id_column = texts[0]
        facts = [column for column, name in enumerate(self.header) if self.collector.describes_samples(name)]
        notes = sorted({*texts, *named, *facts})
        columns = sorted(set(range(0 if starts_with_a_gene else 1, len(keys))) - {id_column, *notes})
        genes = headings.without_r_prefix([self.header[column] for column in columns])
        entrez = holds_entrez_ids(genes)
        for column, gene in zip(columns, genes, strict=True):
            self.collector.name_row(f"column {column + 1}", [gene], numbers_are_entrez=entrez)
        notes = [column for column in notes if column != id_column]
        has_summaries = not headings.mostly_summaries(self._cells(id_column))
        for rows in self._parsed(columns, [id_column, *notes]):
            for number, values, name, *said in zip(rows.numbers, rows.values, *rows.texts, strict=True):
                if not name:
                    raise InputError(f"Row {number} names no sample. Add its id, or delete the row.")
                if _describes_genes(name) or (has_summaries and headings.is_summary(name)):
                    self._pass_over(number, name)
                else:
                    self.collector.add_sample(name, values)
                    self.collector.annotations[name] = {self.header[c]: s for c, s in zip(notes, said, strict=True)}

    def _pass_over(self, row: int, name: str) -> None:
        self.collector.notes.append(f'Row {row}, "{name}", describes genes, and is no sample.')

    def _take_ids_from(self, label_rows: list[list[str]]) -> None:
        """Where the header repeats a few groups, and the samples' ids stand below it, the two change places."""
        if not label_rows or headings.ABOUT_SAMPLES.fullmatch(name_key(label_rows[0][0])):
            return
        count = len(self.header) - 1
        if 1 < len(set(self.header[1:])) <= count / 2 and len(set(label_rows[0][1:])) == count:
            self.header, label_rows[0] = label_rows[0], [self.header[0] or "group", *self.header[1:]]
            del self.keys

    def _label_rows(self, shape: Shape) -> list[list[str]]:
        """Rows below the header that describe samples, taken out of the stream."""
        columns = [
            column
            for column, key in enumerate(self.keys[:500])
            if not headings.names_genes(key) and any(is_number(row[column]) for row in self.head[-10:])
        ]

        def holds_labels(row: list[str]) -> bool:
            known = headings.ABOUT_SAMPLES.fullmatch(name_key(row[0]))
            return bool(known) or not mostly_numbers([row[column] for column in columns], least=0)

        count = shape.label_rows
        while count < len(self.head) - 1 and holds_labels(self.head[count]):
            count += 1
        rows = [self.lines.cells(text) for _, text in islice(self.lines, count)]
        self.head = self.head[count:]
        return [cells + [""] * (len(self.header) - len(cells)) for cells in rows]

    def _label_columns(self, shape: Shape) -> list[int]:
        has_summaries = not headings.mostly_summaries(self.header[1:])
        labels = [
            column
            for column, name in enumerate(self.header)
            if column < shape.label_columns
            or _describes_genes(name)
            or (has_summaries and headings.is_summary(name))
            or not self._is_numeric(column)
        ]
        if 0 in labels or (labels and self._starts_with_a_sample(labels)):
            return labels
        if "0" in shape_of(self.header[0]) and shape_of(self.header[0]) == shape_of(self.header[-1]):
            raise InputError(f'No column names the genes: "{self.header[0]}" is like a sample. Add one, or rename it.')
        return [0, *labels]

    def _starts_with_a_sample(self, labels: list[int]) -> bool:
        """Numbers in the first column are ids, unless the genes stand further right and they look like values."""
        has_genes = any(self._share_of_genes(self._cells(c), numbers=False) for c in labels[:_MOST_LABEL_COLUMNS])
        if not (has_genes and self.keys[0]) or is_numbering(self.header[0]):
            return False
        first, second = self._cells(0), self._cells(1)
        could_be_ids = all(map(str.isdecimal, first)) and len(set(first)) == len(first)
        return not could_be_ids or (1 not in labels and all(map(str.isdecimal, second)))

    def _id_columns(self, labels: list[int], shape: Shape) -> tuple[list[int], list[bool]]:
        """The columns that name a row's gene, and whether each one's numbers are Entrez ids."""
        texts = [column for column in labels[:_MOST_LABEL_COLUMNS] if not self._is_numeric(column)]
        named = [column for column in labels if headings.names_genes(self.keys[column])]
        symbols = [
            column
            for column in texts
            if self._share_of_genes([cell for cell in self._cells(column) if " " not in cell], numbers=False) > 0.3
        ]
        unnamed = [0] if 0 in labels and (0 in texts or self.keys[0] or not (texts or named)) else []
        first_text = [column for column in texts if not headings.LOCATION.fullmatch(self.keys[column])][:1]
        columns = list(dict.fromkeys([*unnamed, *first_text, *named, *symbols])) or texts[:1]
        has_others = any(columns)
        entrez = [
            bool(headings.ENTREZ.fullmatch(self.keys[column]))
            or (holds_entrez_ids(self._cells(column)) and not (column == 0 and has_others))
            for column in columns
        ]
        if shape.numbers_are_probes or headings.PROBE.fullmatch(self.keys[columns[0]]):
            entrez[0] = False
        return columns, entrez

    def _samples(self, columns: list[int], label_rows: list[list[str]]) -> dict[int, str]:
        """Each sample's column. Of several, Firehose's second header row or their own names tell the best."""
        if not columns:
            raise InputError(
                "No column holds numbers. A matrix has a column of genes, and one for each sample. "
                "Give a sheet or a platform table as such, beside its matrix."
            )
        if unnamed := [column for column in columns if not self.header[column]]:
            raise InputError(f"Column {unnamed[0] + 1} holds numbers but names no sample. Name it, or delete it.")
        if sum(bool(re.fullmatch(r"-?\d+[.,]\d+|0", self.header[column])) for column in columns) > len(columns) / 3:
            raise InputError("The first row holds values where the samples' ids should be. Add a header.")
        as_named = {column: self.header[column] for column in columns}
        if label_rows and any(headings.names_genes(name_key(cell)) for cell in label_rows[0]):
            second_header, self.collector.format = label_rows.pop(0), "Firehose"
            measured = {column: (name, name_key(second_header[column])) for column, name in as_named.items()}
        else:
            measured = {column: headings.sample_and_measure(name) for column, name in as_named.items()}
            if len({measure for _, measure in measured.values()} - {""}) < 2:
                return as_named
        for best, scale in headings.MEASURES.items():
            if chosen := {column: name for column, (name, measure) in measured.items() if measure == best}:
                self.collector.scale = scale
                if others := [name for column, name in as_named.items() if column not in chosen]:
                    self.collector.notes.append(f'The columns of "{best}" were read, and not {len(others)} others.')
                return chosen
        return as_named

    def _share_of_genes(self, names: Sequence[str], *, numbers: bool) -> float:
        assignment = self.collector.assignment
        entrez = numbers and holds_entrez_ids(names)
        matches = [assignment.index.find([name], numbers_are_entrez=entrez) for name in names]
        sure = [match and match.evidence <= Evidence.CD_NAME for match in matches]
        other = [is_probe(name) or name.startswith("ENSG") or name in assignment.platform for name in names]
        found = sum(bool(a or b) for a, b in zip(sure, other, strict=True))
        return found / len(names) if found and found >= min(3, len(names)) else 0

    def _cells(self, column: int) -> list[str]:
        return [row[column] for row in self.head]

    def _is_numeric(self, column: int) -> bool:
        if self.head[0][column].isdecimal() and self.head[-1][column].isdecimal():  # spares a wide table the work
            return True
        cells = list(islice((row[column] for row in self.head if not is_no_number(row[column])), _PROBED_CELLS))
        if cells and is_number(cells[0]) and is_number(cells[-1]):
            return True
        return mostly_numbers(cells) if cells else bool(self.header[column])

    def _parsed(self, columns: list[int], texts: list[int]) -> Iterator[Rows]:
        """Block by block, the next ones being parsed meanwhile."""
        if not columns:
            raise InputError("No column holds numbers. A matrix has a column of samples, and one for each gene.")
        reader = NumberReader(self.lines, self.header, self.head, columns, texts, header_line=self.header_line)
        ahead: list[Future[Rows]] = []
        with ThreadPoolExecutor(2) as background:
            for block in self.lines.blocks():
                ahead.append(background.submit(reader.read, block))
                if len(ahead) > 3:
                    yield ahead.pop(0).result()
            yield from (rows.result() for rows in ahead)
        if remarks := list(map(str, sorted(reader.passed_over))):
            self.collector.notes.append(
                f"These rows are remarks or repeat the header, and were left out: {few(remarks)}."
            )
