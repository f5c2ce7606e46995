"""Sheets, events and matrices agree on what a cell means."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import InputError
from cytocore.expression import storage
from cytocore.expression.identifiers import GeneIndex
from cytocore.expression.reading.matrices import Options, Source, read_matrix
from cytocore.flow.files import read_events
from cytocore.tables.reading import read_table

NO_GENES = GeneIndex([])


def of_sheet(content):
    return read_table(content).numbers(2)


def of_events(content):
    return read_events(content).values[:, 2]


def of_matrix(content):
    values = io.BytesIO()
    index = read_matrix([Source("m", lambda: io.BytesIO(content))], NO_GENES, values, Options("linear")).index
    return storage.read_rows(values, index, range(index.row_count))[1]


def table(cells, delimiter=","):
    rows = [["name", "FSC", "SSC"], *([f"r{row}_at", "7", cell] for row, cell in enumerate(cells))]
    return "".join(delimiter.join(row) + "\n" for row in rows).encode()


READERS = pytest.mark.parametrize("read", [of_sheet, of_events, of_matrix])


@READERS
@pytest.mark.parametrize("seed", range(2))
def test_numbers_are_read_as_python_reads_them(read, seed):
    random = np.random.default_rng(seed)
    numbers = random.normal(size=300) * 10.0 ** random.integers(-25, 25, 300)
    cells = [format(x, random.choice(["", ".3f", ".20f", "e", ".0f", "+g", ".2E", " 12g"])) for x in numbers]
    cells += ["0", "123456789", ".5", "5.", '"-7.25"', "0." + "3" * 120]
    expected = [float(cell.strip('"')) for cell in cells]
    assert_allclose(read(table(cells)), expected, rtol=1e-7 if read is of_matrix else 0)


@READERS
@pytest.mark.parametrize("gap", ["", "NA", "ND", "n.d.", "--", "inf", "#DIV/0!"])
def test_a_gap_is_a_gap_in_every_table(read, gap):
    assert_array_equal(read(table(["1.5", gap, *["2"] * 30, gap])), [1.5, np.nan, *[2] * 30, np.nan])


@READERS
@pytest.mark.parametrize(
    ("delimiter", "cells"), [(";", ["0,5", "1.250", "1 000,5"]), (",", ["0.5", '"1,250"', "1000.5 "])]
)
def test_the_other_cells_tell_what_a_separator_means(read, delimiter, cells):
    assert_array_equal(read(table(cells, delimiter)), [0.5, 1250, 1000.5])


@READERS
@pytest.mark.parametrize(
    ("cell", "cause"),
    [("3e38", "too large"), ("-3.4E+38", "too large"), ("1906-05-04", "shows as a date"), ("1O", "not a number")],
)
def test_a_cell_that_is_no_measurement_is_named(read, cell, cause):
    with pytest.raises(InputError, match=f'(?i)row 202: "{cell[:3]}.* in column "SSC" .*{cause}'):
        read(table([*["1.5"] * 200, cell, "2"]))


@READERS
def test_other_numbers_may_follow_many_counts(read):
    assert_array_equal(read(table([*["7"] * 600, "-2", "0.5", "1e3"]))[-4:], [7, -2, 0.5, 1000])
