"""Spillover matrices as the files that FlowJo, Diva, CytExpert and R export."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from xml.etree.ElementTree import Element

import numpy as np

from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.flow.markup import number, parse_xml, text
from cytocore.flow.spillover import MAX_DETECTORS, Spillover
from cytocore.names import name_key
from cytocore.tables.reading import read_rows
from cytocore.tables.values import decimal_mark, parse_number
from cytocore.tables.writing import to_csv, unescape

MAX_BYTES = 4 * 2**20


def read_matrix(content: bytes) -> Spillover:
    """FlowJo's .mtx, or a table: a header of detectors, then a row for each one's dye, in that order or named."""
    if len(content) > MAX_BYTES:
        raise InputError(f"A matrix file may hold {MAX_BYTES >> 20} MB at most.")
    matrix = _from_xml(content) if b"spilloverMatrix" in content else _from_table(content)
    if any(abs(row[place] - 1) > 0.01 for place, row in enumerate(matrix.rows)):
        raise InputError(
            "A spillover matrix has 1, or 100%, all along its diagonal, and this one has not. "
            "Check the order of its rows, and that it is not the inverted (compensation) matrix."
        )
    return matrix


def flowjo_rows(element: Element) -> tuple[list[str], dict[str, list[float]]]:
    """The detectors of one of FlowJo's `spilloverMatrix` elements, and each dye's row over them."""
    rows = {
        text(row, "parameter"): {text(cell, "parameter"): number(cell, "value") for cell in row}
        for row in element.findall("spillover")
    }
    detectors = list(dict.fromkeys(name for row in rows.values() for name in row))
    if len(detectors) > MAX_DETECTORS:
        raise InputError(f"A spillover matrix needs 1 to {MAX_DETECTORS} detectors.")
    return detectors, {dye: [row.get(name, 0.0) for name in detectors] for dye, row in rows.items()}


def squared(detectors: Sequence[str], rows: Mapping[str, Sequence[float]]) -> Spillover:
    """The matrix of rows that are named after their detectors. One that only receives spillover spills nothing."""
    named = {name_key(name): row for name, row in rows.items()}
    if not named or not set(named) <= set(map(name_key, detectors)):
        raise InputError("The matrix has a row that is named after none of its detectors.")
    whole = 100 if all(100 in row for row in named.values()) else 1
    identity = whole * np.eye(len(detectors))
    return Spillover.checked(detectors, [named.get(name_key(name), identity[at]) for at, name in enumerate(detectors)])


def _from_xml(content: bytes) -> Spillover:
    elements = parse_xml(content, "FlowJo matrix").iter("spilloverMatrix")
    matrices = {squared(*flowjo_rows(element)) for element in elements}
    if len(matrices) != 1:
        raise InputError(f"The file holds {len(matrices)} matrices. Export the one that you mean.")
    return matrices.pop()


def _from_table(content: bytes) -> Spillover:
    rows = read_rows(content, "The matrix")
    first = next((place for place, (_, cells) in enumerate(rows) if sum(map(_is_number, cells)) > 1), 0)
    if not first:
        raise InputError("The matrix needs a header that names the detectors, and a row of numbers for each.")
    header, body = rows[first - 1][1], rows[first:]
    size, columns = len(body), list(zip_longest(*(cells for _, cells in body), fillvalue=""))
    padding = [""] * (len(columns) - len(header))  # the column of row names may have no heading
    header = padding + header if all(header) and _is_number(columns[-1][0]) else header + padding
    numeric = [at for at, cells in enumerate(columns) if header[at] and 2 * sum(map(_is_number, cells)) >= size]
    detectors = [_detector(header[at]) for at in numeric]
    keys = set(map(name_key, detectors))
    namings = ([_detector(cell) for cell in cells] for cells in columns)
    dyes = next((names for names in namings if len(keys.intersection(map(name_key, names))) == size), detectors)
    if len(numeric) > MAX_DETECTORS or len(dyes) != size or len(header) > len(columns) + 1:
        raise InputError(
            f"The matrix has {size} rows and {len(numeric)} named columns of numbers. It must be square, "
            "or name each row after one of its columns."
        )
    decimal = decimal_mark(cell for at in numeric for cell in columns[at]) or "."
    found = {}
    for row, ((line, _), dye) in enumerate(zip(body, dyes, strict=True)):
        cells = (parse_number(columns[at][row], decimal) for at in numeric)
        found[dye] = [value for value in cells if value is not None]
        if len(found[dye]) < len(numeric):
            raise InputError(f"Row {line} of the matrix is not {len(numeric)} numbers. Fill every cell.")
    return squared(detectors, found)


def write_matrix(matrix: Spillover) -> bytes:
    return to_csv(
        ["", *matrix.detectors], ([name, *row] for name, row in zip(matrix.detectors, matrix.rows, strict=True))
    )


def _is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")


def _detector(cell: str) -> str:
    """FlowJo writes "FITC-A :: CD3", and FlowKit starts its header with "#"."""
    return Detector(unescape(cell).removeprefix("#").partition("::")[0].strip()).plain_name
