"""Files whose keywords mislead, and what their values say."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import InputError, read_fcs
from cytocore.flow import files
from cytocore.flow.matrix_files import read_matrix
from cytocore.flow.plausibility import check_not_noise, value_scale
from cytocore.flow.preprocessing import check_recipe, preprocess
from cytocore.flow.presets import PRESETS, default_preset
from cytocore.flow.quality import check_tube
from cytocore.flow.recipes import Compensate, Linearise, Recipe
from cytocore.panels.names import is_feature, parse_channels

RANDOM = np.random.default_rng(0)
LINEAR = RANDOM.lognormal(6, 2, (300, 3))
COMPENSATE = Recipe((Linearise(), Compensate()))


def as_csv(values, header="FSC-A,CD3,CD4"):
    return "\n".join([header, *(",".join(map(repr, row)) for row in values.tolist()), ""]).encode()


@pytest.mark.parametrize(
    ("instrument", "preset"),
    [
        ("CytoFLEX S", "fluorescence"),
        ("Cytoflex LX", "fluorescence"),
        ("DVSSCIENCES-CYTOF-6.7", "mass"),
        ("CyTOF2", "mass"),
    ],
)
def test_only_a_mass_cytometer_calls_for_the_mass_preset(fcs, instrument, preset):
    assert default_preset([read_fcs(fcs(LINEAR, extra={"$CYT": instrument}))]) == preset


def test_every_reference_file_gets_the_preset_of_its_instrument(reference_data):
    mass = ("bcr-xl/", "batches/mass-controls/", "faults/cytof", "vendor-fcs/sample1.fcs")
    finished = ("b-all-hospitals/", "batches/hipc/", "batches/marrow/", "faults/fcs-already-transformed/")
    paths = [path for path in reference_data.rglob("*") if path.suffix.lower() in (".fcs", ".lmd")]
    assert len(paths) > 300
    for path in paths:
        name = path.relative_to(reference_data).as_posix()
        expected = "mass" if name.startswith(mass) else "none" if name.startswith(finished) else "fluorescence"
        assert default_preset([read_fcs(path)]) == expected, name


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_packed_bits_are_read_from_the_end_that_gives_a_signal(fcs, order, dtype):
    values = RANDOM.normal([200, 290, 150], 40, (400, 3)).astype(int)
    bits = values[..., None] >> np.arange(9) & 1
    data = np.packbits((bits if order == "little" else bits[..., ::-1]).ravel(), bitorder=order).tobytes()
    widths = {f"$P{n}{key}": size for n in (1, 2, 3) for key, size in (("B", 9), ("R", 512))}
    assert_array_equal(read_fcs(fcs(values, extra=widths, dtype=dtype, data=data)).values, values)


@pytest.mark.parametrize("wrong", ["text", "header"])
def test_of_two_places_that_fit_the_one_after_the_keywords_holds_the_events(fcs, wrong):
    file = fcs(LINEAR, **{wrong: lambda first, last: (first + 40, last + 40)}) + bytes(100)
    assert_allclose(read_fcs(file).values, LINEAR, rtol=1e-6)


def test_the_reference_faults_give_their_stated_means(reference_data):
    for name, means in {
        "packed-bits/sample01.fcs": [202.56, 288.77, 153.71, 165.53, 344.36],
        "two-offsets/tube.fcs": [100.5, 500, 900],
    }.items():
        assert_allclose(read_fcs(reference_data / "faults" / name).values.mean(axis=0), means, atol=0.006)


def test_values_tell_a_transformed_file_from_a_linear_one_with_the_same_keywords(fcs):
    keywords = {"transformation": "custom", "SPILL": "2,FL1-A,FL2-A,1,0.4,0.05,1"}
    names, finished = ["FSC-A", "FL1-A", "FL2-A"], np.column_stack([LINEAR[:, 0], np.arcsinh(LINEAR[:, 1:] / 150)])
    presets = [default_preset([read_fcs(fcs(values, names, keywords))]) for values in (LINEAR, finished)]
    assert presets == ["fluorescence", "none"]
    tables = (LINEAR, finished, RANDOM.integers(0, 1024, (300, 3)))
    scales = [value_scale(files.read_events(as_csv(values))) for values in tables]
    assert scales == ["linear", "transformed", "channel numbers"]


def test_a_linear_scale_to_1000_with_one_stained_channel_is_no_transformed_one(fcs):
    values = np.column_stack([RANDOM.lognormal(3, 1, 300), RANDOM.normal(0.3, 0.3, (300, 7))])
    ranges = {f"$P{n}R": 1000 for n in range(1, 9)}
    assert default_preset([read_fcs(fcs(values, [f"V{n}-A" for n in range(1, 9)], ranges))]) == "fluorescence"


def test_a_transformed_file_is_told_by_its_markers_whatever_else_it_has_kept(fcs):
    stains = {"Ir191Di": "DNA1", "Pt195Di": "Cisplatin", "Ce140Di": "Beads", "Nd144Di": "CD3", "Nd145Di": "CD4"}
    values = np.column_stack([LINEAR, np.arcsinh(LINEAR[:, :2] / 5)])
    assert value_scale(read_fcs(fcs(values, [*stains], {f"$P{n}S": s for n, s in enumerate(stains.values(), 1)}))) == (
        "transformed"
    )
    assert value_scale(read_fcs(fcs(np.log10(LINEAR), extra={f"$P{n}E": "4,1" for n in (1, 2, 3)}))) == "transformed"


def test_display_channels_that_were_saved_as_floats_of_one_range(fcs):
    values = RANDOM.normal(400, 100, (300, 3)).round()
    assert value_scale(read_fcs(fcs(values, extra={f"$P{n}R": 1024 for n in (1, 2, 3)}))) == "channel numbers"


def test_events_in_another_byte_order_are_noise(fcs):
    with pytest.raises(InputError, match="The events are noise"):
        check_not_noise(read_fcs(fcs(LINEAR, extra={"$BYTEORD": "4,3,2,1"})), [0, 1, 2])
    check_not_noise(read_fcs(fcs(LINEAR)), [0, 1, 2])
    integers = RANDOM.normal(20_000, 3000, (2000, 3))
    for order, codes in ("1,2,3,4", []), ("4,3,2,1", ["noise"]):
        keywords = {"$BYTEORD": order} | {f"$P{n}R": 65536 for n in (1, 2, 3)}
        assert [flag.code for flag in check_tube(read_fcs(fcs(integers, extra=keywords, dtype="<u2")))] == codes


@pytest.mark.parametrize("preset", ["none", "fluorescence"])
def test_a_value_that_no_instrument_gives_is_dropped_and_flagged(fcs, preset):
    spoilt = read_fcs(fcs(np.vstack([LINEAR, [1, 3e38, 1], [1, 1, -3e38]])))
    assert_array_equal(preprocess(spoilt, PRESETS[preset]), preprocess(read_fcs(fcs(LINEAR)), PRESETS[preset]))
    assert "such as 3e38, are dropped: 2." in check_tube(spoilt)[0].message


@pytest.mark.parametrize(("stem", "words"), [("B", "not unmixed"), ("Dye", "not compensated: the matrix holds no")])
def test_an_identity_matrix_compensates_nothing(fcs, stem, words):
    names, matrix = [f"{stem}{number}-A" for number in range(1, 15)], np.eye(14) + 1e-6 * np.eye(14, k=-13)
    spill = ",".join(["14", *names, *map(str, matrix.ravel())])
    assert words in check_recipe(read_fcs(fcs(np.ones((2, 14)), names, {"$SPILLOVER": spill})).metadata, COMPENSATE)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"$COMP": "3,1,0,0,0,1,0.2,0,0.1,1"}),
        ({}, {"$COMP": "100,0,0,0,100,20,0,10,100"}),
        ({"$DFC1TO2": 20, "$DFC2TO1": 10}, {"$COMP": "3,1,0,0,0,1,0.1,0,0.2,1"}),
        ({"$DFC1TO2": 20, "$DFC2TO1": 10}, {}),
    ],
)
def test_an_lmds_second_data_set_is_compensated_and_named(fcs, first, second):
    def displayed(length):
        keywords = first | {"$P1S": "CD4-PE", "$P2S": "CD3-FITC", "$NEXTDATA": f"{length:08}"}
        return fcs(LINEAR[:, :2], ["FL2 Log", "FL1 Log"], keywords)

    raw = fcs(LINEAR @ [[1, 0, 0], [0, 1, 0.2], [0, 0.1, 1]], ["FS", "FL1", "FL2"], second)
    file = read_fcs(displayed(len(displayed(0))) + raw, 1)
    assert [detector.stain for detector in file.metadata.detectors] == ["", "CD3-FITC", "CD4-PE"]
    assert_allclose(preprocess(file, COMPENSATE), LINEAR.T, rtol=1e-5, atol=0.01)


def test_an_lmds_raw_events_compensate_to_the_instruments_own(reference_data):
    displayed, raw = (preprocess(read_fcs(reference_data / "aml-raw/fcs/0004.FCS", n), COMPENSATE) for n in (0, 1))
    for own, ours in zip(displayed[2:], raw[2:], strict=False):
        assert np.median(ours[own > 3] / own[own > 3]) == pytest.approx(1024, rel=0.02)


def test_a_matrix_with_decimal_commas_is_refused_with_its_cause(fcs):
    with pytest.raises(InputError, match="decimal commas"):
        check_recipe(read_fcs(fcs(LINEAR, extra={"SPILL": "2,FL1-A,FL2-A,1,0,25,0,05,1"})).metadata, COMPENSATE)


def test_flowjos_matrix_file_and_a_matrix_with_a_channel_that_only_receives():
    def row(dye, values):
        cells = (f'<t:coefficient d:parameter="{name}" t:value="{value}"/>' for name, value in values.items())
        return f'<t:spillover d:parameter="{dye}">{"".join(cells)}</t:spillover>'

    rows = row("PE-A", {"PE-A": 1, "FITC-A": 0.05}) + row("FITC-A", {"FITC-A": 1, "PE-A": 0.25})
    matrix = read_matrix(f"<g:gatingML><t:spilloverMatrix>{rows}</t:spilloverMatrix></g:gatingML>".encode())
    assert (matrix.detectors, matrix.rows) == (("PE-A", "FITC-A"), ((1, 0.05), (0.25, 1)))
    wide = read_matrix(b",Nd142Di,Gd158Di,Nd143Di\nNd143Di,0.006,0,1\nNd142Di,1,0.025,0.02\n")
    assert wide.rows == ((1, 0.025, 0.02), (0, 1, 0), (0.006, 0, 1))


@pytest.mark.parametrize(
    ("written", "marker"),
    [
        (("FJComp-APC-A_CD34",), "CD34"),
        (("APC.A....CD34",), "CD34"),
        (("DL800.SA.Bio.CD15",), "CD15"),
        (("XY820.CD15",), "CD15"),
        (("HLA-A_B_C",), "HLA-A_B_C"),
        (("S100B-144 (v) (v2)",), "S100B"),
        (("Nd144Di", "S100B-144 (v) (v2)"), "S100B"),
        (("In115Di", "CD45-115"), "CD45"),
        (("CD 141",), "CD141"),
        (("Ter-119",), "Ter-119"),
    ],
)
def test_a_marker_is_found_in_a_joined_name(written, marker):
    assert parse_channels([written])[0].marker == marker


def test_dna_viability_and_empty_masses_are_no_features():
    stains = {"Ir191Di": "NA-191", "Ir193Di": "DNA2", "Pt195Di": "Cisplatin", "Ce140Di": "140", "Nd145Di": "145Nd"}
    channels = parse_channels([*stains.items(), ("Nd144Di", "CD3")])
    assert [each.marker for each in channels if is_feature(each, channels)] == ["CD3"]


@pytest.mark.parametrize("form", ["fcs", "csv"])
def test_a_file_read_in_parts_has_the_same_events(fcs, monkeypatch, form):
    monkeypatch.setattr(files, "PART_VALUES", 300)
    monkeypatch.setattr("cytocore.tables.lines._BLOCK", 1024)
    content = fcs(LINEAR) if form == "fcs" else as_csv(LINEAR)
    parts = [part.values for part in files.read_parts(content, 0, len(LINEAR))]
    assert len(parts) > 2
    assert_array_equal(np.vstack(parts), files.read_events(content).values)
