"""A text file or workbook of any size, as a stream of numbered lines."""

import csv
import gzip
import io
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from typing import BinaryIO, TypeAlias, cast

from cytocore.errors import InputError
from cytocore.progress import Progress, unreported
from cytocore.tables.layout import detect_delimiter, detect_encoding, tidy_row
from cytocore.tables.reading import MAX_BYTES

Line: TypeAlias = tuple[int, str]

MAX_CHARACTERS = 32 * 1024**3
MAX_LINE = 16 * 1024**2
MAX_LINES = 500_000_000
_CHUNK = 256 * 1024
_HEAD_BYTES = 32 * 1024
_HEAD_LINES = 120
_HEAD_CHARACTERS = 4 * 1024**2
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class NoTable(InputError):
    """The file is sound, but holds something other than text or a workbook."""


class Lines:
    """Lines that are not blank, without their endings. Iterating goes on where it last stopped."""

    def __init__(self, source: Iterator[Line], in_workbook: bool = False, notes: Sequence[str] = ()) -> None:
        self._source, self.in_workbook, self.notes = source, in_workbook, notes
        self._ahead: deque[Line] = deque()

    def __iter__(self) -> Iterator[Line]:
        while line := self._ahead.popleft() if self._ahead else next(self._source, None):
            yield line

    def peek(self) -> list[Line]:
        """The next lines, left in the stream."""
        size = sum(len(text) for _, text in self._ahead)
        while len(self._ahead) < (_HEAD_LINES if size < _HEAD_CHARACTERS else 5) and (line := next(self._source, None)):
            self._ahead.append(line)
            size += len(line[1])
        return list(self._ahead)

    def rest(self, most: int) -> list[Line]:
        lines = list(islice(chain(self._ahead, self._source), most + 1))
        self._ahead.clear()
        if len(lines) > most:
            raise InputError(f"A table may have {most:,} rows at most.")
        return lines

    def until(self, mark: str) -> "Lines":
        """The lines of a table that must end in `mark`."""

        def table() -> Iterator[Line]:
            for line in self:
                if line[1].startswith((mark, f'"{mark}')):
                    return
                yield line
            raise InputError(f'The file ends before "{mark}", so it is incomplete. Download it again.')

        return Lines(table(), self.in_workbook)

    @cached_property
    def delimiter(self) -> str:
        texts = [text for _, text in self.peek()]
        if self.in_workbook or sum("\t" in text for text in texts) > len(texts) / 2:
            return "\t"
        unquoted = [re.sub('"[^"]*"', "_", text) for text in texts[-5:]]
        if all(" " in text.strip() and not re.search("[,;\t]", text) for text in unquoted):  # R's write.table
            return " "
        # A bar joins a gene's symbol to its number.
        return detect_delimiter("\n".join(text.replace("|", "_") for text in texts if text[0] not in "#!^"))

    def cells(self, text: str) -> list[str]:
        if '"' not in text:
            return tidy_row(text.split(self.delimiter))
        try:
            return tidy_row(next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True)))
        except csv.Error as error:
            raise InputError(f"This is not a table: {error}.") from error


@contextmanager
def open_lines(file: BinaryIO, progress: Progress = unreported) -> Iterator[Lines]:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    if signature.startswith(_WORKBOOKS):
        yield _workbook_lines(file.read(MAX_BYTES + 1))
        return
    content = cast(BinaryIO, gzip.GzipFile(fileobj=file)) if signature.startswith(b"\x1f\x8b") else file
    try:
        head = content.read(_HEAD_BYTES)
        content.seek(0)
        text = io.TextIOWrapper(content, _encoding(head), "replace")
        try:
            yield Lines(_numbered(text, lambda: progress(file.tell() / size)))
        finally:
            text.detach()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError("The compressed file is damaged or incomplete. Download it again.") from error


def _workbook_lines(content: bytes) -> Lines:
    from cytocore.tables.workbooks import largest_worksheet

    if len(content) > MAX_BYTES:
        raise InputError(f"A workbook may hold {MAX_BYTES >> 20} MB at most. Save the matrix as CSV or TSV.")
    rows, notes = largest_worksheet(content)
    return Lines(((number, "\t".join(cells).replace('"', "'")) for number, cells in rows), True, notes)


def _encoding(head: bytes) -> str:
    if not head.strip():
        raise NoTable("The file is empty.")
    if head[257:262] == b"ustar":
        raise NoTable("This is a tar archive. Unpack it, and import its matrix, or its folder of samples.")
    try:
        return detect_encoding(head)
    except InputError as error:
        raise NoTable(str(error)) from error


def _numbered(text: io.TextIOWrapper, report: Callable[[], None]) -> Iterator[Line]:
    characters, number, unfinished = 0, 0, ""
    for chunk in chain(iter(lambda: text.read(_CHUNK), ""), ["\n"]):
        lines = chunk.split("\n")
        lines[0] = unfinished + lines[0]
        characters, unfinished = characters + len(chunk), lines.pop()
        if len(unfinished) > MAX_LINE:
            raise InputError(f"Row {number + 1} is longer than {MAX_LINE >> 20} MB, so this is no table.")
        if characters > MAX_CHARACTERS or number > MAX_LINES:
            raise InputError(f"A matrix may hold {MAX_CHARACTERS >> 30} GB of text and {MAX_LINES:,} lines.")
        yield from (line for line in enumerate(lines, number + 1) if line[1].lstrip(' \t,;"\ufeff\x1a'))
        number += len(lines)
        report()
