import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cytocore.errors import InputError
from cytocore.panels.assignment import Acquired, assign_tubes
from cytocore.panels.channel_sheet import read_channel_sheet
from cytocore.panels.dream6 import DETECTORS, DREAM6, is_dream6
from cytocore.panels.names import parse_channels
from cytocore.panels.panel import differences, locate, pair_tubes, tube_like


def layout(*markers):
    return tuple(parse_channels([("FSC-A", ""), *((f"FL{n}-A", marker) for n, marker in enumerate(markers, 1))]))


def dream6_layout(markers):
    return tuple(parse_channels(list(zip(DETECTORS, ["", "", *markers], strict=True))))


T_CELLS, B_CELLS = layout("CD45", "CD3", "CD4", "CD8"), layout("CD45", "CD19", "Kappa", "Lambda")


def test_markers_tell_the_tubes_apart_without_a_sheet():
    files = [Acquired(stain, sample) for sample in "abc" for stain in (T_CELLS, B_CELLS)]
    names, tubes = assign_tubes(files, [])
    assert names == ["T1", "T2"] * 3
    assert [channel.label for channel in tubes[1].features] == ["FSC-A", "CD45", "CD19", "Kappa", "Lambda"]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.permutations(["cd45 ", "CD3-FITC", "CD4", "CD8a"]))
def test_channels_are_matched_by_marker_in_any_order(markers):
    tube, found = tube_like("T1", T_CELLS), layout(*markers)
    places = locate(tube.channels, found, trusted=True)
    assert [found[places[place]].marker for place in range(5)] == ["FSC", "CD45", "CD3", "CD4", "CD8"]


def test_markers_overrule_a_slip_in_the_sheet():
    files = [Acquired(stain, sample, tube) for sample in "abc" for stain, tube in ((T_CELLS, "1"), (B_CELLS, "2"))]
    files += [Acquired(B_CELLS, "d", "1"), Acquired(T_CELLS, "d", "2")]
    assert assign_tubes(files, [])[0][-2:] == ["T2", "T1"]


def test_the_sheet_tells_apart_tubes_of_one_stain():
    files = [Acquired(T_CELLS, sample, tube) for sample in "ab" for tube in ("unstimulated", "PMA")]
    assert assign_tubes(files, [])[0] == ["unstimulated", "PMA"] * 2


def test_a_file_that_fits_two_tubes_is_left_open():
    known = [tube_like("rest", T_CELLS), tube_like("PMA", T_CELLS)]
    assert assign_tubes([Acquired(T_CELLS, "a")], known)[0] == [None]


def test_a_marker_that_many_files_lack_is_no_feature():
    other = layout("CD45", "CD3", "CD4", "CD56")
    _, (tube,) = assign_tubes([Acquired(T_CELLS, "a"), Acquired(T_CELLS, "b"), Acquired(other, "c")], [])
    assert [channel.label for channel in tube.channels if not channel.is_feature] == ["CD8", "CD56"]


def test_another_marker_on_the_same_detector_is_never_taken_for_it():
    tube, other = tube_like("T1", T_CELLS), layout("CD45", "CD3", "CD4", "CD56")
    assert 4 not in locate(tube.channels, other, trusted=True)
    assert list(differences(tube, other)) == ["has CD56 in place of CD8"]


def test_dream6_is_known_by_its_markers_and_sets_its_eighth_tube_aside():
    fourth = dream6_layout(["CD15 FITC", "cd13-PE", "CD45-ECD", "cd16 PE-Cy5", "CD56-PC7"])
    control = dream6_layout(["", "", "7AAD", "", ""])
    assert is_dream6(fourth) and not is_dream6(T_CELLS)
    names, tubes = assign_tubes([Acquired(fourth, "1"), Acquired(control, "1")], DREAM6)
    assert names == ["T4", "T8"]
    assert [tube.set_aside for tube in tubes] == [False, True]


def test_tables_without_markers_take_those_of_their_stated_tube():
    bare = dream6_layout([""] * 5)
    names, (tube,) = assign_tubes([Acquired(bare, "1", "4")], DREAM6)
    assert names == ["T4"]
    assert locate(tube.channels, bare, trusted=True) == {place: place for place in range(7)}


def test_a_models_tube_is_found_under_another_name():
    theirs = (tube_like("T1", B_CELLS), tube_like("T2", T_CELLS))
    assert pair_tubes((tube_like("T1", T_CELLS),), theirs) == {"T1": "T2"}
    assert pair_tubes((tube_like("T1", T_CELLS),), theirs[:1]) == {}


def test_one_file_never_stands_for_two_tubes_of_one_stain():
    wanted = (tube_like("rest", T_CELLS), tube_like("PMA", T_CELLS))
    assert pair_tubes(wanted, (tube_like("rest", T_CELLS),)) == {"rest": "rest"}
    assert pair_tubes(wanted, (tube_like("T1", T_CELLS),)) == {}


def test_a_panel_pairs_with_itself():
    assert pair_tubes(DREAM6, DREAM6) == {tube.name: tube.name for tube in DREAM6}


def test_a_channel_sheet_names_markers_by_file_tube_or_for_all():
    rows = [["", "", "FL1.A", "CD45"], ["", "2", "FL2-A", "CD3"], ["007.LMD", "", "FL2-A", "CD19"]]
    sheet = read_channel_sheet(["File", "Tube", "Channel", "Antigen"], rows, ["FL1-A", "FL2-A"])

    def markers(*file):
        return [marker for _, marker, _ in sheet.describe([("FL1-A", "", ""), ("FL2-A", "own", "")], *file)]

    assert markers("x/7.csv.gz", "2") == ["CD45", "CD19"]
    assert markers("8.csv", "Tube 02") == ["CD45", "CD3"]
    assert markers("8.csv") == ["CD45", "own"]


def test_a_sample_sheet_is_no_channel_sheet():
    assert read_channel_sheet(["name", "description"], [["P1", "relapse"]], ["FL1-A"]) is None


def test_a_channel_sheet_may_not_contradict_itself():
    with pytest.raises(InputError, match='FL1 is "CD3" in one row and "CD4"'):
        read_channel_sheet(["name", "desc"], [["FL1", "CD3"], ["FL1", "CD4"]], ["FL1"])


@pytest.mark.parametrize(
    "text",
    [
        "Tube,Fluorochrome,Antigen\n1,FITC,CD3\n1,PE,CD4\n2,FITC,CD19\n2,PE,-",
        "Tube,FITC,PE\n1,CD3,CD4\n2,CD19,-",
        "Detector,Tube 1,Tube 2\nFITC-A,CD3,CD19\nPE-A,CD4,",
    ],
)
def test_a_panel_may_be_typed_as_a_list_or_as_a_grid(text):
    columns, *rows = (line.split(",") for line in text.splitlines())
    sheet = read_channel_sheet(columns, rows, ["FITC-A", "PE-A"])
    written = [("FITC-A", "", ""), ("PE-A", "", "")]
    stains = [[stain for _, stain, _ in sheet.describe(written, "a.fcs", tube)] for tube in ("1", "T02")]
    assert stains == [["CD3", "CD4"], ["CD19", ""]]
    assert [sheet.omits("a.fcs", tube) for tube in ("1", "3", "")] == [False, True, True]


def test_a_stain_is_one_tube_whichever_pulse_signals_were_recorded():
    def recorded(signals):
        stains = {"FSC": "", "FITC": "CD3", "PE": "CD4"}
        return tuple(parse_channels([(f"{name}-{each}", stains[name]) for each in signals for name in stains]))

    names, [tube] = assign_tubes([Acquired(recorded(each), each) for each in ("AHW", "A", "H")], [])
    assert names == ["T1"] * 3
    assert [channel.label for channel in tube.features] == ["CD3-FITC", "CD4-PE"]
    assert "has CD3-FITC-H, which is read as CD3-FITC" in differences(tube, recorded("H"))


def test_a_marker_read_as_a_bare_detector_is_a_difference():
    assert list(differences(tube_like("T1", layout("")), layout("CD3"))) == ["has CD3, which is read as FL1-A"]
