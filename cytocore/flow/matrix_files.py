"""Spillover matrices as the tables that FlowJo, Diva, CytExpert and R export."""

from itertools import zip_longest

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
    first = next((place for place, (_, cells) in enumerate(rows) if sum(map(_is_number, cells)) > 1), 0)
    if not first:
        raise InputError("The matrix needs a header that names the detectors, and a row of numbers for each.")
    header, body = rows[first - 1][1], rows[first:]
    size, columns = len(body), list(zip_longest(*(cells for _, cells in body), fillvalue=""))
    padding = [""] * (len(columns) - len(header))  # the column of row names may have no heading
    header = padding + header if all(header) and _is_number(columns[-1][0]) else header + padding
    numeric = [at for at, cells in enumerate(columns) if header[at] and 2 * sum(map(_is_number, cells)) >= size]
    if size > MAX_DETECTORS or len(numeric) != size or len(header) > len(columns) + 1:
        raise InputError(f"The matrix has {size} rows and {len(numeric)} named columns of numbers. It must be square.")
    detectors = [_detector(header[at]) for at in numeric]
    decimal = decimal_mark(cell for at in numeric for cell in columns[at]) or "."
    numbers = [[parse_number(columns[at][row], decimal) for at in numeric] for row in range(size)]
    for (number, _), values in zip(body, numbers, strict=True):
        if None in values:
            raise InputError(f"Row {number} of the matrix is not {size} numbers. Fill every cell.")
    keys = [name_key(name) for name in detectors]
    namings = ([name_key(_detector(cell)) for cell in cells] for cells in columns)
    order = next((names for names in namings if set(names) == set(keys)), keys)
    matrix = Spillover.checked(detectors, [numbers[order.index(key)] for key in keys])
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
