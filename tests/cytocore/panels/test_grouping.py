from cytocore.panels.file_names import pseudonym
from cytocore.panels.grouping import group_files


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


def test_a_replicate_does_not_split_its_patient():
    files = [f"{folder}/{tube}.fcs" for folder in "xyz" for tube in "TB"] + ["z/T again.fcs"]
    assert group_files(files, "abababa")[4:] == [("z",)] * 3
