"""Spillover matrices as the tables that FlowJo, Diva, CytExpert and R export."""

from cytocore.errors import InputError
from cytocore.flow.detectors import Detector, name_key
from cytocore.flow.spillover import MAX_DETECTORS, Spillover
from cytocore.tables.reading import read_rows
from cytocore.tables.values import decimal_mark, parse_number
from cytocore.tables.writing import to_csv, unescape

MAX_BYTES = 4 * 2**20


def read_matrix(content: bytes) -> Spillover:
    """A header of detectors, then a row for each one's dye: in the header's order, or named in any order."""
    if len(content) > MAX_BYTES:
        raise InputError(f"A matrix file may hold {MAX_BYTES >> 20} MB at most.")
    rows = read_rows(content, "The matrix")
    first = next((place for place, (_, cells) in enumerate(rows) if len(cells) > 1 and _is_number(cells[-1])), 0)
    if not first:
        raise InputError("The matrix needs a header that names the detectors, and a row of numbers for each.")
    body = rows[first:]
    size, header = len(body), [cell for cell in rows[first - 1][1] if cell]
    if size > MAX_DETECTORS or not size <= len(header) <= size + 1 or len(body[0][1]) < size:
        raise InputError(f"The matrix has {size} rows and {len(header)} named columns. It must be square.")
    detectors = [_detector(cell) for cell in header[-size:]]
    decimal = decimal_mark(cell for _, cells in body for cell in cells[-size:]) or "."
    named: dict[str, list[float]] = {}
    numbers = []
    for number, cells in body:
        values = [parse_number(cell, decimal) for cell in cells[-size:]]
        if len(cells) != len(body[0][1]) or len(cells) > size + 1 or None in values:
            raise InputError(f"Row {number} of the matrix is not {size} numbers. Fill every cell.")
        numbers.append([value or 0.0 for value in values])
        named[name_key(_detector(cells[0]))] = numbers[-1]
    keys = [name_key(name) for name in detectors]
    matrix = Spillover.checked(detectors, [named[key] for key in keys] if set(keys) == set(named) else numbers)
    if any(abs(row[place] - 1) > 0.01 for place, row in enumerate(matrix.rows)):
        raise InputError(
            "A spillover matrix has 1, or 100%, all along its diagonal, and this one has not. "
            "Check the order of its rows, and that it is not the inverted (compensation) matrix."
        )
    return matrix


def write_matrix(matrix: Spillover) -> bytes:
    return to_csv(
        ["", *matrix.detectors], ([name, *row] for name, row in zip(matrix.detectors, matrix.rows, strict=True))
    )


def _is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")


def _detector(cell: str) -> str:
    """FlowJo writes "FITC-A :: CD3", and FlowKit starts its header with "#"."""
    return Detector(unescape(cell).removeprefix("#").partition("::")[0].strip()).plain_name
