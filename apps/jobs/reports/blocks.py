"""A result, for people. One description serves the admin, the printable report, the API and the terminal."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from html import escape
from itertools import islice
from math import isnan
from numbers import Integral, Real
from typing import TYPE_CHECKING, Self, TypeAlias

from django.utils.safestring import SafeString
from django_stubs_ext import StrOrPromise

from apps.projects.models import Action

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

PAGE_ROWS = 200
PAPER_COLUMNS = 14
SHORT_TEXT = 20  # letters: an interval or a name, which reads badly on two lines


class Link(str):
    """Text that leads somewhere on a page, and is plain text in a download."""

    url: str

    def __new__(cls, text: object, url: str) -> Self:
        link = super().__new__(cls, text)
        link.url = url
        return link


@dataclass
class Cell:
    text: str
    url: str = ""
    is_number: bool = False

    def html(self, *, linked: bool) -> str:
        content = escape(self.text)
        if self.url and linked:
            content = f'<a href="{escape(self.url)}">{content}</a>'
        if self.is_number:
            return f'<td class="number">{content}</td>'
        return f'<td class="short">{content}</td>' if len(self.text) <= SHORT_TEXT else f"<td>{content}</td>"

    @classmethod
    def of(cls, value: object, number_format: str = "") -> "Cell":
        match value:
            case None:
                return cls("")
            case bool():
                return cls("yes" if value else "no")
            case float() if number_format and not isnan(value):
                return cls(format(value, number_format), is_number=True)
            case Integral():
                return cls(str(value), is_number=True)
            case Real():
                return cls(_rounded(float(value)), is_number=True)
            case datetime():
                return cls(f"{value:%Y-%m-%d %H:%M}")
        return cls(str(value), getattr(value, "url", ""))


@dataclass
class Table:
    key: str  # names its download: letters, digits, "-" and "_"
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]] | Callable[[], Iterable[Sequence[object]]]
    note: str = ""
    wide: bool = False
    download_only: bool = False
    in_summary: bool = False  # printed by commands
    most_shown: int = PAGE_ROWS
    number_formats: Mapping[str, str] = field(default_factory=dict)  # by column, and "" for the rest; not in downloads

    template = "jobs/table.html"
    formats = ("csv", "xlsx")

    def all_rows(self) -> Iterable[Sequence[object]]:
        return self.rows() if callable(self.rows) else self.rows

    @cached_property
    def first_rows(self) -> list[list[Cell]]:
        formats = [self.number_formats.get(name, self.number_formats.get("", "")) for name in self.columns]
        return [list(map(Cell.of, row, formats)) for row in islice(self.all_rows(), self.most_shown + 1)]

    @property
    def shown(self) -> list[list[Cell]]:
        return self.first_rows[: self.most_shown]

    @property
    def is_cut(self) -> bool:
        return len(self.first_rows) > self.most_shown

    @property
    def body(self) -> SafeString:
        return _rows_as_html(self.shown, linked=True)

    @property
    def on_paper(self) -> list[tuple[list[Cell], SafeString]]:
        """Headers and bodies. A table that is too wide goes on below itself, with its first column again."""
        pieces = []
        for start in range(1, max(len(self.columns), 2), PAPER_COLUMNS - 1):
            header, *rows = ([row[0], *row[start : start + PAPER_COLUMNS - 1]] for row in [self.header, *self.shown])
            pieces.append((header, _rows_as_html(rows, linked=False)))
        return pieces

    @property
    def header(self) -> list[Cell]:
        numeric = {position for row in self.shown for position, cell in enumerate(row) if cell.is_number}
        return [Cell(name, is_number=position in numeric) for position, name in enumerate(self.columns)]

    def content(self, extension: str) -> bytes:
        from cytocore.tables import writing

        return (writing.to_csv if extension == "csv" else writing.to_xlsx)(self.columns, self.all_rows())


@dataclass
class Figure:
    key: str
    title: str
    draw: Callable[["Canvas"], object]  # onto a blank one
    data: Table | None = None
    note: str = ""
    wide: bool = False

    template = "jobs/figure.html"

    @property
    def formats(self) -> tuple[str, ...]:
        return ("svg", "png", *(Table.formats if self.data else ()))

    def content(self, extension: str) -> bytes:
        from cytocore.drawing import render

        if self.data and extension in Table.formats:
            return self.data.content(extension)
        return render(self.draw, extension)  # type: ignore[arg-type]

    def data_url(self) -> str:
        return "data:image/svg+xml;base64," + b64encode(self.content("svg")).decode()


@dataclass
class Facts:
    title: str
    items: Mapping[str, object]
    wide: bool = False

    template = "jobs/facts.html"
    formats = ()

    @property
    def shown(self) -> list[tuple[str, Cell]]:
        return [(name, Cell.of(value)) for name, value in self.items.items()]


@dataclass
class Text:
    title: str
    paragraphs: Sequence[str]
    wide: bool = True

    template = "jobs/text.html"
    formats = ()


class Widget:
    """A block that an app shows through a template of its own. It has nothing to download."""

    template: str
    formats = ()


Block: TypeAlias = Table | Figure | Facts | Text | Widget


@dataclass
class Button:
    label: str
    url: StrOrPromise
    post: bool = False
    primary: bool = False
    needs: Action = Action.VIEW  # the least that the reader must be allowed


@dataclass
class Report:
    headline: str
    blocks: list[Block] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    buttons: list[Button] = field(default_factory=list)
    methods: str = ""  # a paragraph fit for a manuscript
    provenance: Mapping[str, object] = field(default_factory=dict)

    @property
    def sections(self) -> list[Block]:
        methods = [Text("Methods", [self.methods])] if self.methods else []
        provenance = [Facts("Provenance", self.provenance, wide=True)] if self.provenance else []
        return [*self.blocks, *methods, *provenance]

    @property
    def files(self) -> dict[str, Table | Figure]:
        blocks = [block for block in self.blocks if isinstance(block, Table | Figure)]
        return {f"{block.key}.{extension}": block for block in blocks for extension in block.formats}


def _rows_as_html(rows: Iterable[Sequence[Cell]], *, linked: bool) -> SafeString:
    """A template takes many times as long for each cell, and a page may have thousands."""
    lines = ("".join(cell.html(linked=linked) for cell in row) for row in rows)
    return SafeString("".join(f"<tr>{line}</tr>\n" for line in lines))


def _rounded(number: float) -> str:
    if isnan(number):
        return ""
    return f"{number:.0f}" if abs(number) >= 1000 else f"{number:.4g}"
