"""What a typed cell means: missing values, numbers in any country's spelling, dates, and spellings of one class."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from cytocore.errors import InputError
from cytocore.names import DASHES, fold

LARGEST = 1e30  # beyond it lie only the codes that programs write for "no value", such as 3.4e38

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "n.d.", "?", ".", "unknown", "missing"}
    | {"n.a", "n.d", "n/d", "n.k.", "k.a.", "unk", "tbd", "pending"}
    | {f"not {word}" for word in ("available", "applicable", "known", "done", "tested", "determined", "evaluated")}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"[not available]", "[not applicable]", "[not evaluated]", "[unknown]"}
)
# Gating programs write the last three for a statistic of no events.
_NO_NUMBER = frozenset(
    {"-", "--", "−", "–", "—", "---", "nd", "inf", "+inf", "-inf", "infinity", "-infinity", "*", "•", "####"}
)
_ABBREVIATIONS = {"y": "yes", "n": "no", "pos": "positive", "neg": "negative", "m": "male", "f": "female"}
_INVISIBLE = dict.fromkeys([*range(9), *range(14, 32), 0x7F, 0xAD, 0x200B, 0x2060, 0xFEFF])
_DITTO_MARKS = frozenset({'"', '""', "''", "〃", "“", "”", "„", "″", '-"-', '- " -', "-//-", "ditto", "dito", "idem"})
_BOUND = re.compile(r"(<=|>=|[<>≤≥]|) ?(.*)", re.DOTALL)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d( [\d:.]+)?|\d\d:\d\d:\d\d[\d.]*")
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
_DATE = re.compile(  # two numbers need a mark between them
    r"(?i)(\d{1,4}(?!\d)|[a-z]{3,9}(?=\W))([-/., ]*)(\d{1,2}(?!\d)|[a-z]{3,9})[-/., ]*(\d{1,4})(?:[ T]00:00(?::00)?)?"
)
_SHORT_DATE = re.compile(r"\d+/\d+/\d\d|\d\d\.\d\d\.\d\d")  # `3-12-45` and `1.2.10` are more likely codes
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: str(number) for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}


def tidy(text: str) -> str:
    """A cell without what cannot be seen in it."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def tidy_row(cells: list[str]) -> list[str]:
    whole = "".join(cells)
    if " " in whole or not (whole.isascii() and whole.isprintable()):  # rows of plain numbers need nothing
        cells = [tidy(cell) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_ditto(text: str) -> bool:
    return text.lower() in _DITTO_MARKS


def is_missing(text: str) -> bool:
    """`+` and `-` are labels, and "none" is an answer: none of them is missing."""
    return text.strip().lower() in _MISSING


def is_no_number(text: str) -> bool:
    """Whether this, in a column of numbers, says that there is none."""
    return is_missing(text) or text.lower() in _NO_NUMBER


def is_number(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text)) or any(parse_number(text, mark) is not None for mark in ".,")


def mostly_numbers(cells: Iterable[str], least: float = 0.5) -> bool:
    """Whether any other value is a slip. A date before 1930 is a number that a spreadsheet has formatted so."""
    present = [cell for cell in cells if not is_no_number(cell)]
    numbers = sum(is_number(cell) or bool(_DATE_OR_TIME.fullmatch(cell) and "1899" < cell < "1930") for cell in present)
    return not present or numbers > least * len(present)


def shape(text: str) -> str:
    """What the ids of one column have in common: `P7` and `AML12` both give "a0"."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", text))


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The number that `text` spells with this decimal mark, if it spells one."""
    text = unicodedata.normalize("NFKC", text).translate(DASHES).removesuffix("%").strip()
    if not _SPELLINGS[decimal].fullmatch(text):
        return None
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(",", "."))


def split_bound(text: str) -> tuple[str, str]:
    """`> 89` as its sign and the rest. Anything else has an empty sign."""
    sign, rest = _BOUND.findall(text)[0]
    return sign.replace("≤", "<=").replace("≥", ">="), rest


def standard_number(text: str) -> str:
    """A typed number or bound as annotations store it, such as `1234.5` or `>89`; empty unless it is a certain one."""
    sign, rest = split_bound(text)
    readings = {parse_number(rest, mark) for mark in (".," if "," in rest else ".")}
    numbers = [number for number in readings if number is not None and math.isfinite(number)]
    return sign + shown(numbers[0]) if len(numbers) == 1 else ""


def number_of(value: str) -> float:
    """Of an annotation of numbers. In a calculation a bound counts as its limit: `>89` as 89."""
    return float(value.lstrip("<>="))


def are_fractions_beside(bare: Iterable[float], percentages: Iterable[float]) -> bool:
    """A spreadsheet stores 45% as 0.45, but not in the cells or files where it is text."""
    positive = [number for number in bare if number > 0]
    return bool(positive) and max(positive) <= 1 and any(number > 1 for number in percentages)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that can be read in only one way: `0,5` tells, `1,500` does not."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


@dataclass(frozen=True)
class Notation:
    """How the numbers of a table or a column are written. All readers ask it what a cell means."""

    decimal: str | None  # None where no cell tells
    points_are_decimal: bool  # else `1.234` may be 1234

    @classmethod
    def of(cls, cells: Sequence[str], delimiter: str, otherwise: str | None = None) -> "Notation":
        """From some of the cells. A workbook has no `delimiter`, and `otherwise` is the mark of the other columns."""
        decimal = decimal_mark(cells) or otherwise
        if decimal or not delimiter:
            return cls(decimal, decimal == "." or not delimiter)
        # Among many whole numbers, three digits after every point are no result of rounding.
        whole, pointed = sum(map(str.isdecimal, cells)) - cells.count("0"), "".join(cells).count(".")
        return cls(None, delimiter != ";" and min(whole, pointed) < 10)

    @property
    def plain_mark(self) -> str:
        """The mark that is a decimal one wherever it stands alone in a number, if there is one."""
        return "." if self.points_are_decimal else self.decimal or ""

    def read(self, cell: str) -> float:
        """NaN for a gap, and −∞ as the logarithm of zero. An error's message goes on from the cell's name."""
        if is_no_number(cell):
            return -math.inf if cell.lower().startswith("-inf") else math.nan
        readings = {mark: number for mark in ".," if (number := parse_number(cell, mark)) is not None}
        mark = "." if self.points_are_decimal and "," not in cell else self.decimal
        numbers = [readings[mark]] if mark in readings else sorted(set(readings.values()))
        if len(numbers) > 1:
            raise InputError(
                f"could be {numbers[0]:g} or {numbers[1]:g}. Save it without thousands separators, or as xlsx."
            )
        if not numbers and _DATE_OR_TIME.fullmatch(cell):
            raise InputError("is a number that a spreadsheet shows as a date or a time. Format the cell as a number.")
        if not numbers:
            raise InputError("is not a number. Correct the cell, or empty it.")
        if abs(numbers[0]) > LARGEST:
            raise InputError("is too large for a measurement, and probably stands for no value. Empty the cell.")
        return numbers[0]


def date_readings(texts: Iterable[str]) -> list[dict[str, str]]:
    """Each different way to read all the texts as dates, from text to ISO date. Two ways mean that it is ambiguous."""
    readings: list[dict[str, str]] = []
    distinct = set(texts)
    for day_first in (True, False):
        with suppress(ValueError):
            reading = {text: _iso_date(text, day_first) for text in distinct}
            if reading not in readings:
                readings.append(reading)
    return readings


def _iso_date(text: str, day_first: bool) -> str:
    """Each cell may have its own spelling. `day_first` decides only where that leaves the order open."""
    if not (found := _DATE.fullmatch(text)):
        raise ValueError(text)
    first, mark, second, year = found.groups()
    if (first + second).isdigit() and 4 not in (len(first), len(year)) and not _SHORT_DATE.fullmatch(text):
        raise ValueError(text)
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, year
    elif first.isalpha() or (second.isdigit() and "." not in mark and not day_first):
        month, day = first, second
    else:
        day, month = first, second
    spelled = f"{day} {_MONTH_NUMBERS.get(month.lower(), month)} {year}"
    return datetime.strptime(spelled, "%d %m %y" if len(year) == 2 else "%d %m %Y").date().isoformat()


def class_key(text: str) -> str:
    """As `fold`, and `Y` is `yes` and `1.0` is `1`."""
    key = fold(text)
    return _ABBREVIATIONS.get(key) or re.sub(r"^(\d+)[.,]0$", r"\1", key)


def usual_spellings(texts: Iterable[str], key: Callable[[str], str] = fold) -> dict[str, str]:
    """From each text to the most frequent spelling of its class."""
    counts = Counter(texts)
    usual: dict[str, str] = {}
    for text, _ in counts.most_common():
        usual.setdefault(key(text), text)
    return {text: usual[key(text)] for text in counts}


def few(items: Sequence[str]) -> str:
    return ", ".join(items[:10]) + (f" and {len(items) - 10} more" if len(items) > 10 else "")


def shown(value: str | float) -> str:
    return value if isinstance(value, str) else repr(value).removesuffix(".0")
