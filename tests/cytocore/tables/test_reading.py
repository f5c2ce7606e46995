import gzip
import io
import math
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from xlsxwriter import Workbook

from cytocore.errors import InputError
from cytocore.tables import reading
from cytocore.tables.reading import read_table, worksheets
from cytocore.tables.writing import to_csv, to_xlsx

CLEAN = "Patient,Site,Blasts\n007,Köln,12.5\n008,Besançon,0.25\n009,Paris,3\n"


def workbook(fill):
    content = io.BytesIO()
    with Workbook(content) as book:
        fill(book)
    return content.getvalue()


def numbers(*cells, delimiter=";"):
    text = "\n".join(f'p{row}{delimiter}"{cell}"' for row, cell in enumerate(cells))
    return read_table(f"id{delimiter}x\n{text}".encode()).numbers(1).tolist()


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("\n", ",,\r\n,,\r\n").encode(),
        f"AML study, 2024\n\n{CLEAN}Total,,15.75\n".encode(),
        f"Exported by,Ann,today\n\n{CLEAN}".encode(),
        f"#Id,Town,Share\n#STRING,STRING,NUMBER\n{CLEAN}".encode(),
        f"Study,AML,2024\nOperator,Ann,today\n{CLEAN}".encode(),
        f"{CLEAN}Mean,,5.25\nStd. Dev.,,6.4\nn,,3\n\nExported by Ann\n".encode(),
        CLEAN.replace("009", "Mittelwert (n=2),Köln,6.4\n009").encode(),
        f"{CLEAN}\n* AML, acute myeloid leukaemia, or else, healthy\nLegend:\nx,unsure\n".encode(),
        gzip.compress(CLEAN.encode()),
        to_xlsx(
            ["Patient", "Site", "Blasts"], [["007", "Köln", 12.5], ["008", "Besançon", "0,25"], ["009", "Paris", 3]]
        ),
    ],
    ids=range(19),
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    table = read_table(content)
    assert table.columns == ["Patient", "Site", "Blasts"]
    assert table.cells(0) == ("007", "008", "009")
    assert table.cells(1) == ("Köln", "Besançon", "Paris")
    assert table.numbers(2).tolist() == [12.5, 0.25, 3]


@pytest.mark.parametrize(
    "text",
    [
        "id,age,sex\nAB,50,m\nJK,60,f\nSD,55,",
        "id,age,sex\n1,50,m\n\nHealthy donors\nK1,40,",
        "id,age,sex\n1,50,m\nControls:\nold donor,40,f",
        "id,age,sex\nAML 1,50,m\nAML 2,60,f\nAML 3",
        "gate,id,x\nBlasts,P1,1\nTotal,P1,2\nBlasts,P2,3\nTotal,P2,4",
    ],
)
def test_rows_of_data_are_not_taken_for_notes_or_summaries(text):
    assert len(read_table(text.encode()).rows) == len(list(filter(None, text.splitlines()))) - 1


@pytest.mark.parametrize(
    "header", [",Blasts,,Lymph,\nSample,%,MFI,%,MFI", "Sample,Blasts,,Lymph,\n,%,MFI,%,MFI"], ids=["below", "above"]
)
def test_a_heading_of_two_rows_gives_whole_names(header):
    table = read_table(f"{header}\nP1,1,2,3,4\nP2,5,6,7,8\nP3,9,8,7,6".encode())
    assert table.columns == ["Sample", "Blasts %", "Blasts MFI", "Lymph %", "Lymph MFI"]
    assert table.cells(0) == ("P1", "P2", "P3")


def test_a_column_without_a_name_does_not_hide_the_header():
    assert read_table(b"Patient,,Dx\nP1,x,AML\nP2,y,AML").columns == ["Patient", "Column 2", "Dx"]


def test_fractions_among_percentages_are_refused():
    with pytest.raises(InputError, match=r"row 2: .* could be 0.45% or 45%"):
        numbers("0.45", "40.1 %")
    assert numbers("45.2", "40.1 %", "0.5") == [45.2, 40.1, 0.5]


def test_rows_keep_the_numbers_that_a_spreadsheet_shows():
    assert read_table(b"Title\n\nid,label\nA,x\n\nB,y\n", "s.csv").place(1) == "s.csv, row 6"


def test_row_names_as_r_writes_them_do_not_shift_the_columns():
    table = read_table(b'"a"\t"b"\n"P1"\t1.5\t2\n"P2"\t3.5\t4\n')
    assert table.columns == ["Column 1", "a", "b"]
    assert table.numbers(1).tolist() == [1.5, 3.5]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.200", "12,5"], [1200, 12.5]),
        (["1,200", "12.5"], [1200, 12.5]),
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1 234,5", "−2", "1,5E-3", "12 %"], [1234.5, -2, 0.0015, 12]),
    ],
)
def test_the_other_cells_tell_what_a_separator_means(cells, expected):
    assert numbers(*cells) == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [("1.200", "could be 1.2 or 1200"), ("1,200", "could be 1.2 or 1200"), ("1_2", "not a number"), ("<5", "not a n")],
)
def test_a_cell_that_is_no_certain_number_is_named(cell, message):
    with pytest.raises(InputError, match=f"row 3: .*{message}"):
        numbers("7", cell)


def test_missing_numbers_are_nan():
    assert all(map(math.isnan, numbers("1", "NA", "#DIV/0!", "-", "inf", "####", "*")[1:]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"id,label\n", "no rows below"),
        (b'id,label\nA,x\nB,"y\nC,z\nD,z\n', "Row 3 .* quotation mark"),
        (b"id,label\nA,x\nB,AML, M3\nC,z\nD,z\n", "Row 3 has 3 cells"),
        (b"<html><table>\n<tr><td>id</td></tr>\n<tr><td>P1</td></tr>", "web page"),
        (b"PK\x03\x04broken", "damaged"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or incomplete"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=f"^s.csv: .*{message}"):
        read_table(content, "s.csv")


@pytest.mark.parametrize(("limit", "message"), [("MAX_BYTES", "MB at most"), ("MAX_CELLS", "cells at most")])
def test_limits_hold_after_unpacking(monkeypatch, limit, message):
    monkeypatch.setattr(reading, limit, 1000)
    with pytest.raises(InputError, match=message):
        read_table(gzip.compress(b"a,b\n" * 1000))


def test_a_workbook_gives_its_sheet_of_ids_with_merged_cells_filled():
    def fill(book):
        book.add_worksheet("Read me").write_column(0, 0, ["Patient", "Drawn"] * 9)
        sheet = book.add_worksheet("Data")
        sheet.write_row(2, 1, ["Patient", "Drawn"])
        sheet.merge_range(3, 1, 4, 1, 17)
        sheet.write_column(3, 2, [date(2024, 1, 2), date(2024, 3, 4)], book.add_format({"num_format": "d/m/yy"}))

    table = read_table(workbook(fill), "s.xlsx")
    assert table.rows == [["17", "2024-01-02"], ["17", "2024-03-04"]]
    assert table.row_numbers == [4, 5]
    assert 'not "Read me"' in table.notes[0]


@pytest.mark.parametrize("stray", ["AW1000000", "XFD1048576", "B900000"])
def test_a_workbook_costs_what_its_filled_cells_cost(stray):
    def fill(book):
        for sheet in book.add_worksheet(), book.add_worksheet(), book.add_worksheet():
            sheet.write_column(0, 0, ["id", "P1", "P2"])
            sheet.write(stray, 1)

    table = read_table(workbook(fill))
    assert table.rows == [["P1"], ["P2"]]
    assert f"far outside the table were left out: {stray}" in table.notes[0]


def test_a_worksheet_that_is_too_large_to_hold_is_refused_unread():
    def fill(book):
        sheet = book.add_worksheet()
        for place in range(100):
            sheet.write(100 * place, 100 * place, 1)

    with pytest.raises(InputError, match="may span 8,000,000 cells"):
        read_table(workbook(fill))


def test_each_worksheet_can_be_read():
    def fill(book):
        for name in "AML", "empty", "healthy":
            book.add_worksheet(name).write_column(0, 0, [] if name == "empty" else ["id", f"{name} 1"])

    assert worksheets(workbook(fill)) == ["AML", "healthy"]
    assert read_table(workbook(fill), worksheet="healthy").rows == [["healthy 1"]]


@pytest.mark.parametrize("mark", ['""""', "〃", "''", "Ditto"])
def test_a_ditto_mark_repeats_the_cell_above(mark):
    table = read_table(f"id,label,x\nP1,AML,1.5\nP2,{mark},2.5\nP3,{mark},{mark}\nP4,normal,3".encode())
    assert table.cells(1) == ("AML", "AML", "AML", "normal")
    assert table.numbers(2).tolist() == [1.5, 2.5, 2.5, 3]


@pytest.mark.parametrize("write", [to_csv, to_xlsx])
def test_an_export_holds_no_formula_and_reads_back_unchanged(write):
    rows = [["P1", "=1+1", -0.1], ["P2", "+", 1e-300], ["P3", "@x", 1.234]]
    content = write(["id", "label", "x"], rows)
    table = read_table(content)
    assert b",=" not in content or write is to_xlsx
    assert table.cells(1) == ("=1+1", "+", "@x")
    assert_array_equal(table.numbers(2), [-0.1, 1e-300, 1.234])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.binary(max_size=60) | st.text('ab1,;.\t"\n\r #\0é', max_size=60).map(str.encode))
def test_any_bytes_give_a_rectangle_or_a_message(content):
    try:
        table = read_table(content)
    except InputError as error:
        assert str(error).startswith("The table: ")
    else:
        assert {len(row) for row in table.rows} == {len(set(table.columns))}
