"""Opens any table, be it text, gzipped text or a workbook, as a stream of numbered lines, and finds its separator."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice, repeat
from typing import IO, NamedTuple, cast

import numpy as np

from cytocore.errors import InputError
from cytocore.progress import Progress, unreported
from cytocore.tables.values import tidy_row

MAX_CHARACTERS = 32 * 1024**3
MAX_LINE = 16 * 1024**2
MAX_LINES = 500_000_000
_FIRST_BLOCK = 4096  # characters; small, since the head is taken apart line by line
_BLOCK = 512 * 1024  # so that its arrays stay in the processor's cache
_HEAD_CHARACTERS = 4 * 1024**2
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# What office software writes. Among all that the detector knows, one "é" is too little to choose by.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_ENCODINGS = [*_UNICODE, "cp1252", "cp1251", "cp932", "gb18030", "cp949"]
_BLANK = re.compile(r'(?:[ \t,;\ufeff\x1a]|"")*+')


class NoTable(InputError):
    """The file is sound, but holds something other than text or a workbook."""


class Text(NamedTuple):
    """A line, or a block of whole lines, without the last line ending."""

    number: int  # of the first line
    text: str

    def lines(self) -> list["Text"]:
        """Those that are not blank."""
        return [Text(*line) for line in enumerate(self.text.split("\n"), self.number) if not _BLANK.fullmatch(line[1])]


class Lines:
    """The lines that are not blank. Reading goes on where it last stopped, line by line or in blocks."""

    def __init__(self, blocks: Iterator[Text], in_workbook: bool = False, notes: Sequence[str] = ()) -> None:
        self._blocks, self.in_workbook, self.notes = blocks, in_workbook, notes
        self._ahead: deque[Text] = deque()

    def __iter__(self) -> Iterator[Text]:
        while self._ahead or self._read_ahead():
            yield self._ahead.popleft()

    def peek(self, count: int = 120) -> list[Text]:
        """The next lines, left in the stream; fewer of them if they are very long."""
        while len(self._ahead) < count:
            is_enough = len(self._ahead) >= 5 and sum(len(text) for _, text in self._ahead) > _HEAD_CHARACTERS
            if is_enough or not self._read_ahead():
                break
        return list(islice(self._ahead, count))

    def skip_to(self, number: int) -> None:
        while self.peek(1) and self._ahead[0].number < number:
            self._ahead.popleft()

    def blocks(self) -> Iterator[Text]:
        """The rest, with its blank lines, so that each line's number follows from its place."""
        if self._ahead:
            texts = dict(self._ahead)
            self._ahead.clear()
            numbers = range(min(texts), max(texts) + 1)
            yield Text(numbers[0], "\n".join(texts.get(number, "") for number in numbers))
        while block := next(self._blocks, None):
            yield block

    def until(self, mark: str) -> "Lines":
        """The lines of a table that must end in a line with `mark`."""

        def table() -> Iterator[Text]:
            for number, text in self.blocks():
                inside, found, after = text.partition(mark)
                yield Text(number, inside.removesuffix('"') if found else inside)
                if found:
                    self._ahead.extend(Text(number + inside.count("\n") + 1, after.partition("\n")[2]).lines())
                    return
            raise InputError(f'The file ends before "{mark}", so it is incomplete. Download it again.')

        return Lines(table(), self.in_workbook)

    @cached_property
    def delimiter(self) -> str:
        return "\t" if self.in_workbook else find_delimiter([text for _, text in self.peek(40)])

    def cells(self, text: str) -> list[str]:
        if '"' not in text:
            return tidy_row(text.split(self.delimiter))
        try:
            return tidy_row(next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True)))
        except csv.Error as error:
            raise InputError(f"This is not a table: {error}.") from error

    def head(self, count: int = 120) -> list[tuple[int, list[str]]]:
        """The next rows and their numbers, left in the stream."""
        return [(number, cells) for number, text in self.peek(count) if (cells := self.cells(text))]

    def _read_ahead(self) -> bool:
        for block in self._blocks:
            if lines := block.lines():
                self._ahead.extend(lines)
                return True
        return False


def find_delimiter(lines: Sequence[str]) -> str:
    """The mark that most lines hold, and hold equally often. A decimal comma loses, because the header lacks it."""
    lines = [line for line in lines if line[0] not in "#!^"] or lines
    unquoted = [re.sub('"[^"]*"', '"', line) if '"' in line else line for line in lines]

    def support(mark: str) -> int:
        counts = Counter(line.count(mark) for line in unquoted if mark in line)
        return counts.total() + max(counts.values(), default=0)

    best = max("\t;,|", key=support)
    if support(best) <= len(lines) and all('" ' in line or line.strip().count(" ") > 1 for line in unquoted[-5:]):
        return " "  # R's write.table
    return best if support(best) else ","


@contextmanager
def open_lines(
    file: IO[bytes],
    progress: Progress = unreported,
    *,
    worksheet: str = "",
    is_sheet: bool = False,
    head_bytes: int = 4 * 1024**2,
) -> Iterator[Lines]:
    """The first `head_bytes` of a text tell its encoding. A later letter in another one reads as U+FFFD.

    Of a workbook, the named worksheet; else for a sheet of samples the first with ids; else the largest.
    """
    size = file.seek(0, io.SEEK_END)
    is_gzipped = _start(file, 2) == b"\x1f\x8b"
    if is_workbook(file):
        from cytocore.tables.workbooks import Workbook

        text, notes = Workbook(file).read(worksheet, prefers_ids=is_sheet)
        yield Lines(_blocks(iter(lambda: "".join(islice(text, 50)), ""), lambda: None), True, notes)
        return
    content = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_gzipped else file
    try:
        decoded = io.TextIOWrapper(content, _encoding(_start(content, head_bytes)), "replace")
        try:
            sizes = chain([_FIRST_BLOCK], repeat(_BLOCK))
            chunks = iter(lambda: decoded.read(next(sizes)), "")
            yield Lines(_blocks(chunks, lambda: progress(file.tell() / size)))
        finally:
            decoded.detach()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError("The compressed file is damaged or incomplete. Copy or download it again.") from error


def is_workbook(file: IO[bytes]) -> bool:
    return _start(file, 4) in _WORKBOOK_SIGNATURES


def _start(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def _encoding(head: bytes) -> str:
    import chardet

    if not head.strip():
        raise NoTable("The file is empty.")
    if head[257:262] == b"ustar":
        raise NoTable("This is a tar archive. Unpack it, and import what it holds.")
    if re.match(rb"(?i)\W{0,99}<(!doctype|\?xml|html|table)", head):  # laboratory systems export these as .xls
        raise NoTable("This is a web page or XML, not a table. Open it in a spreadsheet and save it as xlsx.")
    found = chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_ENCODINGS, compat_names=False)
    if not found["encoding"]:
        raise NoTable("This is not a table. Save it as CSV, TSV, xlsx or xls.")
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"]  # accents may still follow


def _blocks(chunks: Iterator[str], report: Callable[[], None]) -> Iterator[Text]:
    characters, number, unfinished = 0, 1, ""
    for chunk in chunks:
        characters += len(chunk)
        text, newline, unfinished = (unfinished + chunk).rpartition("\n")
        if len(unfinished) > MAX_LINE:
            raise InputError(f"Row {number} is longer than {MAX_LINE >> 20} MB, so this is no table.")
        if characters > MAX_CHARACTERS or number > MAX_LINES:
            raise InputError(f"A file may hold {MAX_CHARACTERS >> 30} GB of text and {MAX_LINES:,} lines.")
        if newline:
            yield Text(number, text)
            number += _count_lines(text)
        report()
    if unfinished:
        yield Text(number, unfinished)


def _count_lines(text: str) -> int:
    """Five times as fast as `str.count`, which would be a tenth of reading a table of numbers."""
    return int(np.count_nonzero(np.frombuffer(text.encode(errors="replace"), np.uint8) == ord("\n"))) + 1
