import pytest

from cytocore.panels.file_names import pseudonym
from cytocore.panels.grouping import group_files
from cytocore.panels.matching import match_ids, match_names


@pytest.mark.parametrize(
    "name", ["0004.FCS", "0004.fcs", "0004", "4", "4.0", "4.csv", "fcs/0004.FCS", r"C:\x\0004.FCS"]
)
def test_a_sheet_may_spell_a_file_loosely(name):
    assert match_names(["fcs/0004.FCS", "fcs/0040.FCS"], ["44", name]).rows == {0: [1]}


def test_the_exact_spelling_wins():
    assert match_names(["01.fcs", "1.fcs"], ["1", "01"]).rows == {0: [1], 1: [0]}


def test_folders_tell_namesakes_apart():
    files = ["P1/tube1.fcs", "P2/tube1.fcs"]
    assert match_names(files, ["P2/tube1", "P1/tube1"]).rows == {0: [1], 1: [0]}
    assert match_names(files, ["tube1", "tube1"], [["P2"], ["P1"]]).rows == {0: [1], 1: [0]}


def test_another_patients_namesake_is_not_taken_for_an_absent_file():
    assert match_names(["P1/tube1.fcs"], ["P2/tube1.fcs"]).rows == {}


def test_a_row_that_fits_two_files_is_reported():
    assert match_names(["a/1.fcs", "b/1.fcs"], ["1"]).rivals == {0: 0, 1: 0}


def test_an_id_starts_a_name_only_as_a_whole():
    files = ["DC1_a.csv", "DC10_a.csv", "DC100_a.csv", "dc-01 b.csv"]
    assert match_ids(files, ["DC01", "DC10"]).rows == {0: [0], 1: [1], 3: [0]}


def test_a_folder_may_carry_the_id():
    assert match_ids(["1/1.fcs", "1/2.fcs", "2/1.fcs", "2/2.fcs"], ["1", "2"]).rows == {0: [0], 1: [0], 2: [1], 3: [1]}


def test_tubes_are_grouped_by_name_or_folder_when_their_stains_differ():
    assert (
        group_files(["P1_1.fcs", "P1_2.fcs", "P2 tube 1.fcs", "P2 tube 2.fcs"], "abab") == [("P1",)] * 2 + [("P2",)] * 2
    )
    assert group_files(["x/T.fcs", "x/B.fcs", "y/T.fcs", "y/B.fcs"], "abab") == [("x",)] * 2 + [("y",)] * 2


def test_files_of_one_stain_stay_apart():
    assert len(set(group_files(["2024_1.fcs", "2024_2.fcs", "x/2024_3.fcs"], "aaa"))) == 3


def test_a_batch_of_many_patients_is_no_sample():
    files = [f"run{run}_{n}.fcs" for run in (1, 2, 3) for n in (1, 2)] + [f"run4_{n}.fcs" for n in range(4)]
    assert len(set(group_files(files, "ababababab")[6:])) == 4


def test_a_name_that_may_be_a_persons_never_becomes_an_id():
    assert [pseudonym(name, "ab") for name in ("DC01_1", "sample12", "0004")] == ["DC01_1", "sample12", "0004"]
    assert pseudonym("Smith_John 1961", "ab").startswith("S-")
