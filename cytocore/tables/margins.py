"""What people and programs write around a table's rows: headings of two rows, summaries and notes."""

import re
from collections.abc import Sequence
from itertools import groupby, takewhile, zip_longest

from cytocore.tables.layout import NumberedRow
from cytocore.tables.roles import names_an_id, words
from cytocore.tables.values import is_no_number, is_number, shape

_SUMMARY = re.compile(
    r"((grand |sub ?)?totals?|sum|mean|average|median|geo ?mean|std? ?dev|standard deviation"
    r"|mittelwert|summe|gesamt|moyenne|promedio)( n \d+)?"
)
_SHORT_SUMMARY = re.compile(r"sd|sem?|cv|n|count|min(imum)?|max(imum)?|range|stabw")
_LONGEST_TITLE = 30
_MARKED_NOTE = re.compile(r"[*†‡`]|# |[^\W\d_]+:( |$)")
_CODE = re.compile(r"(?=.*\d)(?=.*[^\W\d_])\w\S*")


def split_header(rows: Sequence[NumberedRow], position: int) -> tuple[list[str], list[NumberedRow]]:
    """The columns' names and the rows below them. "Blasts" above "%" and "MFI" gives "Blasts %" and "Blasts MFI"."""
    (number, header), body = rows[position], list(rows[position + 1 :])
    repeated = [header]  # as where tables were pasted below each other
    named = list(filter(None, header))
    if len(body) > 1 and _continues_header(header, body[0][1], body[1][1]):
        repeated.append(body[0][1])
        header = _joined(header, body[0][1])
    elif len(set(named)) < len(named) and position and rows[position - 1][0] == number - 1:
        joined = _joined(rows[position - 1][1], header)
        if len(set(joined)) == len(joined):
            header = [own if header.count(own) == 1 and own else both for own, both in zip_longest(header, joined)]
    return header, [row for row in body if row[1] not in repeated]


def _continues_header(header: list[str], cells: list[str], below: list[str]) -> bool:
    """A row without an id that has words where the next one has numbers."""
    ids = [cell for name, cell in zip(header, cells, strict=False) if names_an_id([name])]
    pairs = [(cell, other) for cell, other in zip(cells, below, strict=False) if not is_no_number(cell)]
    has_units = any(is_number(other) for _, other in pairs) and not any(map(is_number, cells))
    return bool(ids) and not any(ids) and has_units


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    names, group = [], ""
    for above, below in zip_longest(upper, lower, fillvalue=""):
        group = above or (group if below else "")
        says_more = not (is_no_number(below) or group.endswith(f" {below}") or group == below)
        names.append(f"{group} {below}".strip() if says_more else group)
    return names


def trim(header: list[str], body: list[NumberedRow]) -> tuple[list[NumberedRow], list[str]]:
    """The rows without notes below them and summaries among them, and what was left out."""
    end = _end_of_data(header, body)
    notes = [f"The text from row {body[end][0]} on is a note, and was left out."] if end < len(body) else []
    body = body[:end]
    summaries = _summaries(header, body)
    if len(summaries) == len(body):
        return body, notes
    notes += [f"Row {number} is a summary of the others, and was left out." for number in sorted(summaries)]
    return [row for row in body if row[0] not in summaries], notes


def _end_of_data(header: list[str], body: list[NumberedRow]) -> int:
    """A note starts with a mark or is a lone phrase, and nothing from there on looks like the table's rows."""
    shapes = {shape(_title(cells)) for _, cells in body[: min((len(body) + 1) // 2, 1000)]}
    end = len(body)
    for position in range(len(body) - 1, 0, -1):
        cells = body[position][1]
        title, filled = _title(cells), _filled(cells)
        if shape(title) in shapes or _CODE.fullmatch(title):
            break
        if _MARKED_NOTE.match(title) or (" " in title and filled == 1 < _filled(header)):
            end = position
        elif filled >= _filled(header) and title.count(" ") < 2:
            break
    return end


def _summaries(header: list[str], body: list[NumberedRow]) -> set[int]:
    """Among ids, "Mean" is a summary anywhere. Under another heading, only in the last rows and beside numbers."""
    ids = [column for column, name in enumerate(header) if names_an_id([name]) or not (column or name)]
    found: set[int] = set()
    for is_titled, group in groupby(body, lambda row: _summary_title(row[1]) != ""):
        run = list(group)
        if is_titled and any(_is_certain(cells, body[0][1]) for _, cells in run):
            found.update(number for number, cells in run if cells.index(_title(cells)) in ids)
            if run[-1] is body[-1]:
                found.update(number for number, _ in takewhile(lambda row: _holds_numbers(row[1]), reversed(run)))
    return found


def _summary_title(cells: list[str]) -> str:
    title = _title(cells)
    if len(title) > _LONGEST_TITLE or title[-1].isdigit():
        return ""
    title = words(title)
    return title if _SUMMARY.fullmatch(title) or _SHORT_SUMMARY.fullmatch(title) else ""


def _is_certain(cells: list[str], first: list[str]) -> bool:
    """Where the ids are initials, "SD" alone is somebody's."""
    return bool(_SUMMARY.fullmatch(_summary_title(cells))) or shape(_title(cells)) != shape(_title(first))


def _holds_numbers(cells: list[str]) -> bool:
    return all(is_no_number(cell) or is_number(cell) for cell in list(filter(None, cells))[1:])


def _title(cells: list[str]) -> str:
    return next(filter(None, cells))


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")
