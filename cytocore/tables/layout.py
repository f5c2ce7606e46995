"""Where in a table its header lies."""

from collections.abc import Sequence
from statistics import median_high
from typing import TypeAlias

from cytocore.tables.roles import names_an_id
from cytocore.tables.values import is_number, parse_number, shape

NumberedRow: TypeAlias = tuple[int, list[str]]

HEAD_ROWS = 200  # the header is looked for among these


def find_header(rows: Sequence[NumberedRow]) -> int:
    """The position of the first row that is as wide as the data, titles, comments and export details aside."""
    head = rows[:HEAD_ROWS]
    filled = [len(cells) - cells.count("") for _, cells in head]
    width = max(median_high(filled[len(head) // 2 :]), min(max(filled), 2))
    # A table with row names has no name for that column: its cell is empty or, as R writes it, absent.
    wide = [
        position
        for position, (_, cells) in enumerate(head)
        if filled[position] >= width
        or (filled[position] == width - 1 and (not cells[0] or _heads_row_names(head, position)))
    ]
    comments = [position for position in wide if head[position][1][0].startswith("#")]
    if comments[:2] == wide[:2]:  # one such row is a header, as in "#SampleID"
        wide = [position for position in wide if position not in comments] or wide
    # A column without a name, or a heading over several, leaves the header narrower than its rows.
    if _starts_rows_of_ids(head, wide[0]):
        for position in range(max(wide[0] - 2, 0), wide[0]):
            if filled[position] > 1 and names_an_id(head[position][1]):
                return position
    if not names_an_id(head[wide[0]][1]) or head[wide[0]][1][0].endswith(":"):
        for position in wide[1:15]:
            follows_gap = head[position][0] > head[position - 1][0] + 1
            if (follows_gap and names_an_id(head[position][1])) or _heads_first_ids(head, position):
                return position
    return wide[0]


def _starts_rows_of_ids(rows: Sequence[NumberedRow], position: int) -> bool:
    shapes = [shape(next(filter(None, cells))) for _, cells in rows[position : position + 2]]
    return len(shapes) == 2 and shapes[0] == shapes[1] and "0" in shapes[0]


def _heads_first_ids(rows: Sequence[NumberedRow], position: int) -> bool:
    """Whether ids start right below this row, and those above it are details such as "Operator, JS"."""
    cells = rows[position][1]
    is_header = names_an_id(cells[:1]) and not any(map(is_number, cells))
    follows_ids = any("0" in shape(above[0]) for _, above in rows[:position])
    return is_header and not follows_ids and _starts_rows_of_ids(rows, position + 1)


def _heads_row_names(rows: Sequence[NumberedRow], position: int) -> bool:
    header, below = rows[position][1], rows[position + 1 : position + 2]
    return (
        bool(below)
        and all(parse_number(cell) is None for cell in header)
        and any(parse_number(cell) is not None for cell in below[0][1])
        and len(header) > 1
    )
