"""What a typed cell means: missing values, numbers in any country's spelling, dates, and spellings of one class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "n.d.", "?", ".", "unknown", "missing"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"[not available]", "[not applicable]", "[not evaluated]", "[unknown]"}
)
_INVISIBLE = dict.fromkeys([*range(9), *range(14, 32), 0x7F, 0xAD, 0x200B, 0x2060, 0xFEFF])
_DASHES = str.maketrans("−–—‐‑", "-----")
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
_DATE_FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d{mark}%m{mark}%Y" for mark in "-/."),
    *(f"%m{mark}%d{mark}%Y" for mark in "-/"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%d/%m/%y", "%m/%d/%y"),
]


def tidy(text: str) -> str:
    """A cell without what cannot be seen in it."""
    if text.isascii() and text.isprintable():
        return text.strip()
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """A key under which `AML`, `aml ` and `Aml.` are equal."""
    key = " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES).casefold().split())
    return key.removesuffix(".") or key


def is_missing(text: str) -> bool:
    """`+` and `-` are labels, and "none" is an answer: none of them is missing."""
    return text.strip().lower() in _MISSING


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The number that `text` spells with this decimal mark, if it spells one."""
    text = unicodedata.normalize("NFKC", text).translate(_DASHES).removesuffix("%").strip()
    if not _SPELLINGS[decimal].fullmatch(text):
        return None
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(",", "."))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that can be read in only one way: `0,5` tells, `1,500` does not."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def date_readings(texts: Iterable[str]) -> list[dict[str, str]]:
    """Each different way to read all the texts as dates, from text to ISO date. Two ways mean that it is ambiguous."""
    readings: list[dict[str, str]] = []
    distinct = set(texts)
    for spelling in _DATE_FORMATS:
        with suppress(ValueError):
            reading = {text: _iso_date(text, spelling) for text in distinct}
            if reading not in readings:
                readings.append(reading)
    return readings


def _iso_date(text: str, spelling: str) -> str:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):  # a spreadsheet converts some cells of a column and leaves others
        spelling = "%Y-%m-%d"
    return datetime.strptime(text, spelling).date().isoformat()


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """From each text to the most frequent spelling of its class."""
    counts = Counter(texts)
    usual: dict[str, str] = {}
    for text, _ in counts.most_common():
        usual.setdefault(fold(text), text)
    return {text: usual[fold(text)] for text in counts}
