import gzip
import io

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from cytocore import InputError
from cytocore.flow.files import read_events
from cytocore.flow.matrix_files import read_matrix, write_matrix

CLEAN = "FSC-A,CD3 µ,CD4\n" + "".join(f"{1000 + n},{n}.25,-0.5\n" for n in range(12))
VALUES = [[1000 + n, n + 0.25, -0.5] for n in range(12)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def as_parquet(columns):
    content = io.BytesIO()
    parquet.write_table(pa.table(columns), content)
    return content.getvalue()


SPELLINGS = {
    "csv": CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "tsv": CLEAN.replace(",", "\t").encode(),
    "decimal commas": GERMAN.encode(),
    "windows": GERMAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": gzip.compress(f"Exported events\n\n{CLEAN}".encode()),
    "empty rows": f"{CLEAN},,\n\n".encode(),
    "thousands": CLEAN.replace("1011", '"1,011"').encode(),
    "parquet": as_parquet(dict(zip(["FSC-A", "CD3 µ", "CD4"], zip(*VALUES, strict=True), strict=True))),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_table_gives_the_same_events(spelling):
    file = read_events(SPELLINGS[spelling])
    assert file.channels == ["FSC-A", "CD3 µ", "CD4"]
    assert_array_equal(file.values, VALUES)


@pytest.mark.parametrize(
    "content",
    [
        b",CD3,CD4,group\n0,1.5,2,blasts\n1,,4,T cells\n",
        b",CD3,CD4,group\n" + b"0,1.5,2,blasts\n" * 20,
        as_parquet({"__index_level_0__": [0], "CD3": [1.5], "CD4": [2], "group": [["a", "b"]]}),
    ],
)
def test_row_numbers_and_words_are_no_measurements(content):
    file = read_events(content)
    assert [detector.is_measurement for detector in file.metadata.detectors] == [False, True, True, False]
    assert_array_equal(file.values[0], [0, 1.5, 2, np.nan])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("10.25", "1O.25").encode(), 'row 12: "1O.25" in column "CD3 µ"'),
        (CLEAN.replace("-0.5", "(0.5)").encode(), 'row 2: .* in column "CD4"'),
        (CLEAN.partition("\n")[2].encode(), "header"),
        (b"file,label,age\na.fcs,AML,61\nb.fcs,normal,50\n", "neither an FCS file nor a table of events"),
        (SPELLINGS["parquet"][:-9], "truncated"),
    ],
)
def test_what_is_no_table_of_events_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        read_events(content)


@pytest.mark.parametrize(
    "text",
    [
        "FITC-A,PE-A\n1,0.2\n0.05,1\n",
        ",FITC-A :: CD3,PE-A :: CD4\nPE-A :: CD4,0.05,1\nFITC-A :: CD3,1,0.2\n",
        "Spillover of 3 May\n\nDye;FITC-A;PE-A\nFITC;100,0;20,0\nPE;5,0;100,0\n",
        '"FITC-A","PE-A"\n"1",1,0.2\n"2",0.05,1\n',
        "# FITC-A\tPE-A\n100%\t20%\n5%\t100%\n",
    ],
)
def test_a_matrix_reads_the_same_as_each_program_exports_it(text):
    matrix = read_matrix(text.encode())
    assert (matrix.detectors, matrix.rows) == (("FITC-A", "PE-A"), ((1, 0.2), (0.05, 1)))
    assert read_matrix(write_matrix(matrix)) == matrix


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A,B\n1,0.2\nNaN,1\n", "Row 3"),
        ("A,B,C\n1,0.2,0\n", "square"),
        ("1,0.2\n0.1,1\n", "header"),
        ("A,B\n1,1\n1,1\n", "cannot be inverted"),
        ("A,B\n1.02,-0.2\n-0.1,1.02\n", "inverted \\(compensation\\)"),
    ],
)
def test_a_bad_matrix_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_matrix(text.encode())
