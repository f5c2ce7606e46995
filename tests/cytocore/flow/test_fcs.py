import gzip
import io
import json

import flowio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import InputError, read_fcs
from cytocore.flow.fcs_writer import write_deidentified
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS, default_preset, preset_recipe
from cytocore.flow.quality import check_tube

EVENTS = np.arange(24).reshape(8, 3) * 10 + 1
SPILL = "2,FL1-A,FL2-A,1,0.2,0.1,1"


def test_every_vendor_file_gives_the_expected_events_and_passes_its_default_recipe(reference_data):
    folder = reference_data / "vendor-fcs"
    expectations = json.loads((folder / "expected.json").read_text())
    assert len(expectations) == 32
    for expected in expectations:
        file = read_fcs(folder / expected["file"])
        assert file.values.shape == (expected["events"], expected["channels"]), expected["file"]
        assert_allclose(file.values.mean(axis=0, dtype=float), expected["means"], rtol=1e-9, err_msg=expected["file"])
        recipe = preset_recipe(default_preset([file]), [file.metadata])
        assert preprocess(file, recipe).shape == file.values.T.shape


@pytest.mark.parametrize("dtype", ["<u1", "<u2", ">u2", "<u4", ">u4", "<u8", ">u8", "<f4", ">f4", "<f8", ">f8"])
def test_every_type_and_byte_order(fcs, dtype):
    assert_array_equal(read_fcs(fcs(EVENTS, dtype=dtype)).values, EVENTS)


@pytest.mark.parametrize("order", ["little", "big"])
def test_integers_of_mixed_and_odd_widths_lose_only_the_bits_above_their_range(fcs, order):
    rows = [(200, 2**24 - 1, 2**40 + 5), (1, 70_000, 3)]
    data = b"".join(a.to_bytes(1, order) + b.to_bytes(3, order) + (c | 2**47).to_bytes(6, order) for a, b, c in rows)
    widths = {"$P1B": 8, "$P2B": 24, "$P3B": 48, "$P1R": 256, "$P2R": 2**24, "$P3R": 2**41}
    file = fcs(rows, extra=widths, dtype="<u2" if order == "little" else ">u2", data=data)
    assert read_fcs(file).values.tolist() == [list(row) for row in rows]


def test_ten_bit_integers_whether_packed_or_rounded_up_to_bytes(fcs):
    widths = {f"$P{n}B": 10 for n in (1, 2, 3)}
    packed = int("".join(f"{value:010b}" for value in EVENTS.ravel()), 2).to_bytes(30, "big")
    assert_array_equal(read_fcs(fcs(EVENTS, extra=widths, dtype=">u2", data=packed)).values, EVENTS)
    assert_array_equal(read_fcs(fcs(EVENTS, extra=widths, dtype=">u2")).values, EVENTS)


def test_fcs_3_2_gives_each_channel_its_own_type(fcs):
    rows = np.array([(2**31 + 1, 0.5), (7, -1.25)], dtype="<u4,<f4")
    file = fcs(np.zeros((2, 2)), extra={"$P1DATATYPE": "I", "$P1R": 2**32}, data=rows.tobytes(), version=b"3.2")
    assert read_fcs(file).values.tolist() == [[2**31 + 1, 0.5], [7, -1.25]]


@pytest.mark.parametrize(("width", "data"), [(3, b"001020300  4"), ("*", b"1,20\r\n300 4")])
def test_events_written_as_text(fcs, width, data):
    file = fcs(np.zeros((2, 2)), extra={"$DATATYPE": "A", "$P1B": width, "$P2B": width}, data=data)
    assert read_fcs(file).values.tolist() == [[1, 20], [300, 4]]


@pytest.mark.parametrize(
    "offsets",
    [
        {"header": lambda a, b: (a, b + 1), "text": lambda a, b: (a, b + 1)},
        {"header": lambda a, b: (a, b - 1), "text": lambda a, b: (a, b - 1)},
        {"header": lambda a, b: (a + 8, b)},
        {"text": lambda a, b: (a + 8, b)},
        {"header": lambda a, b: (0, 0)},
        {"text": lambda a, b: ()},
    ],
)
def test_the_offsets_that_fit_the_event_count_are_used(fcs, offsets):
    assert_array_equal(read_fcs(fcs(EVENTS, **offsets)).values, EVENTS)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (
            lambda fcs: fcs(EVENTS, text=lambda a, b: (a + 4, b + 4), header=lambda a, b: (a + 2, b + 2)) + bytes(8),
            "two places",
        ),
        (lambda fcs: fcs(EVENTS)[:-5], "truncated"),
        (lambda fcs: fcs(EVENTS)[:100], "truncated"),
        (lambda fcs: gzip.compress(fcs(EVENTS))[:-20], "truncated"),
        (lambda fcs: fcs(EVENTS, extra={"$TOT": 9}) + bytes(100), "event count"),
        (lambda fcs: fcs(EVENTS, extra={"$TOT": 6}), "event count"),
        (lambda fcs: fcs(EVENTS, extra={"$TOT": 0}), "no events"),
        (lambda fcs: fcs(EVENTS, extra={"$TOT": 10**12}), "more than"),
        (lambda fcs: fcs(EVENTS, extra={"$MODE": "U"}), "histograms"),
        (lambda fcs: gzip.compress(bytes(40 * 2**20), 6), "expands"),
        (lambda fcs: b"", "empty"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(fcs, build, cause):
    content = build(fcs)
    with pytest.raises(InputError, match=cause):
        read_events(content)


def test_untidy_keywords_read_like_clean_ones(fcs):
    extra = {"$P1S": "CD16/56 µ".encode("cp1252"), "$TOT": None, " $tot ": "  8 ", "$P2S": "", "$P3S": " CD3\0"}
    metadata = read_fcs(fcs(EVENTS, extra=extra)).metadata
    assert [detector.stain for detector in metadata.detectors] == ["CD16/56 µ", "", "CD3"]
    assert metadata.event_count == 8


def test_a_delimiter_that_was_not_doubled_loses_no_later_keyword(fcs):
    content = fcs(EVENTS, extra={"$P1S": "CD16%56", "$DATE": "1%2%2020", "NOTE": "a%b", "$P2S": "CD3"})
    head, data = content[: -EVENTS.size * 4], content[-EVENTS.size * 4 :]
    assert [each.stain for each in read_fcs(head.replace(b"%", b"/") + data).metadata.detectors] == [
        "CD16/56",
        "CD3",
        "",
    ]


def test_the_first_data_set_is_the_default_and_others_can_be_chosen(fcs):
    length = len(fcs(EVENTS, extra={"$NEXTDATA": "0000"}))
    content = fcs(EVENTS, extra={"$NEXTDATA": f"{length:04}"}) + fcs(EVENTS[:2] + 1, dtype=">u2")
    assert read_fcs(content).metadata.datasets == 2
    assert_array_equal(read_fcs(content).values, EVENTS)
    assert_array_equal(read_events(gzip.compress(content), dataset=1).values, EVENTS[:2] + 1)
    with pytest.raises(InputError, match="no data set 3"):
        read_fcs(content, dataset=2)


def test_floats_above_the_range_and_repeated_names_are_kept(fcs):
    file = read_fcs(fcs([[5e6, -3]], names=["FL1", "FL1"]))
    assert (file.channels, file.values.tolist()) == (["FL1", "FL1"], [[5e6, -3]])


def test_a_deidentified_copy_has_the_same_science_and_no_identifier(fcs):
    secret = dict.fromkeys(["$FIL", "$SRC", "$SMNO", "$OP", "$COM", "$DATE", "PATIENT ID", "@SAMPLEID1"], "Jane Doe")
    extra = {**secret, "SPILL": SPILL, "$P1S": "CD3", "$P2E": "4,0", "$P3G": 2}
    original = read_fcs(fcs(EVENTS, extra=extra, dtype=">u2"))
    assert "Jane" not in repr(original.metadata)
    copy = io.BytesIO()
    write_deidentified(original, copy)
    assert b"Jane" not in copy.getvalue()
    assert read_fcs(copy).metadata.detectors == original.metadata.detectors
    assert_array_equal(*(preprocess(file, PRESETS["fluorescence"]) for file in (original, read_fcs(copy))))
    assert list(flowio.FlowData(copy).events) == EVENTS.ravel().tolist()


def survives(content):
    try:
        file = read_events(content)
        assert len(file.values) == file.metadata.event_count > 0
        check_tube(file)
        write_deidentified(file, io.BytesIO())
        assert np.isfinite(preprocess(file, PRESETS["fluorescence"])).all()
    except InputError as error:
        assert str(error)


KEYWORDS = st.sampled_from(
    ["$PAR", "$TOT", "$BYTEORD", "$DATATYPE", "$NEXTDATA", "$BEGINDATA", "$ENDDATA", "$BEGINSTEXT", "$ENDSTEXT"]
    + [f"$P1{key}" for key in ("B", "R", "E", "G", "N", "DATATYPE")]
    + ["SPILL", "$TIMESTEP"]
)
VALUES = st.one_of(
    st.none(),
    st.integers(-2, 700),
    st.floats(),
    st.sampled_from(["I", "A", "D", "*", "2,1", "3,4,1,2", "19,1e8", "1,FL1-A,0", "Time", "9" * 400]),
    st.text(max_size=4),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    extra=st.dictionaries(KEYWORDS, VALUES, max_size=4),
    edits=st.lists(st.tuples(st.integers(6, 400), st.integers(0, 255)), max_size=4),
    dtype=st.sampled_from(["<f4", ">u2"]),
)
def test_damaged_files_give_events_or_a_clear_error(fcs, extra, edits, dtype):
    content = bytearray(fcs(EVENTS, extra={"SPILL": SPILL, **extra}, dtype=dtype))
    for place, byte in edits:
        content[place % len(content)] = byte
    survives(bytes(content))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from([b"", b"FCS3.0    ", b"PAR1", b"\x1f\x8b", b"a,b\n1,2\n"]), st.binary(max_size=100))
def test_any_bytes_give_events_or_a_clear_error(start, rest):
    survives(start + rest)
