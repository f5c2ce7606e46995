from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import InputError, read_fcs
from cytocore.flow.gate_statistics import GateStatistics, feature_names, summarise
from cytocore.flow.gates import Axis, Ellipse, Polygon, Rectangle
from cytocore.flow.gating_ml_reader import read_gating_ml
from cytocore.flow.gating_ml_writer import write_gating_ml
from cytocore.flow.plots import plot, rescaled
from cytocore.flow.polygons import locate
from cytocore.flow.preprocessing import Preprocessor, preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.recipes import Recipe

DOCUMENT = Path(__file__).with_name("gates.xml").read_bytes()
# FlowKit 1.3.2 on vendor-fcs/data1.fcs. The benchmark compares with it event by event.
FLOWKIT_COUNTS = {
    "Live cells": 5403, "Range": 283, "Early": 5175, "Box": 2651, "Bowtie": 2465, "Ellipse": 437, "Ellipsoid": 316,
    "Ratio": 6143, "LowHigh": 175, "MiddleLow": 2483, "HighLow": 131, "InQuadrant": 317, "Both": 2588, "Either": 229,
    "Outside": 7964,
}  # fmt: skip
NAMES = ["FSC-H", "SSC-H", "FL1-H", "FL2-H", "FL3-H", "FL4-H", "Time"]
XY = (Axis("FL1-A"), Axis("FL2-A"))


@pytest.fixture(scope="module")
def calibur(fcs):
    stored = np.random.default_rng(0).integers(0, 1023, (3000, 7))
    extra = {"$P1G": 4, "$P2G": 30, "SPILL": "2,FL1-H,FL2-H,1,0.2,0.1,1"} | {f"$P{n}E": "4,0" for n in (3, 4, 5, 6)}
    return read_fcs(fcs(stored, NAMES, extra, dtype="<u2"))


def members(file, recipe, gates):
    recipe = recipe.with_gates(gates)
    return Preprocessor(file, recipe).gated([], recipe.gates)[1]


def drawn(file, recipe):
    """One gate of each shape, in the middle of the events as this recipe gives them."""
    events = preprocess(file, recipe, [0, 2]).astype(float)
    low, middle, high = map(tuple, (np.quantile(events, [0.2, 0.5, 0.9], axis=1) + 1e-4).tolist())
    axes = (Axis("FSC-H"), Axis("FL1-H"))
    covariance = tuple(map(tuple, np.diag(np.subtract(middle, low) ** 2).tolist()))
    return [
        Rectangle(name="CD3+ (all)", axes=axes[1:], bounds=((low[1], None),)),
        Rectangle(name="Box", parent="CD3+ (all)", axes=axes, bounds=((low[0], high[0]), (None, high[1]))),
        Polygon(name="Triangle", axes=axes, vertices=(low, (high[0], middle[1]), (middle[0], high[1]))),
        Ellipse(name="Oval", axes=axes, centre=middle, covariance=covariance),
    ]


def test_counts_equal_flowkits(reference_data):
    found = members(read_fcs(reference_data / "vendor-fcs/data1.fcs"), Recipe(), read_gating_ml(DOCUMENT).gates)
    assert {name: inside.sum() for name, inside in found.items()} == FLOWKIT_COUNTS


def test_edges_follow_the_standard(fcs):
    file = read_fcs(fcs([[1, 1], [2, 1], [3, 1], [1, 3]]))
    gates = [
        Rectangle(name="range", axes=XY[:1], bounds=((1, 3),)),
        Ellipse(name="circle", parent="range", axes=XY, centre=(1, 1), covariance=((1, 0), (0, 1))),
    ]
    found = members(file, Recipe(), gates)
    assert found["range"].tolist() == [True, True, False, True]
    assert found["circle"].tolist() == [True, True, False, False]
    assert preprocess(file, Recipe().with_gates(gates).within_gate("circle")).tolist() == [[1, 2], [1, 1]]


@pytest.mark.parametrize("units", [(1, 1), (1e5, 1e-3), (1, 0)], ids=["square", "long", "flat"])
@pytest.mark.parametrize("corners", [3, 4, 12])
def test_a_polygon_holds_its_corners_and_knows_every_point_near_an_edge(corners, units):
    random, slack = np.random.default_rng(corners), 1e-4
    starts = random.integers(0, 65, (corners, 2)) * units
    vertices, ends = tuple(map(tuple, starts.tolist())), np.roll(starts, -1, axis=0)
    assert Polygon(name="p", axes=XY, vertices=vertices).contains(starts.T.astype(float)).all()
    on_edges = np.linspace(starts, ends, 500).reshape(-1, 2)
    x, y = (on_edges + random.uniform(-0.99 * slack, 0.99 * slack, on_edges.shape)).T
    assert locate(vertices, x, y, slack)[1].all()


@pytest.mark.parametrize("least", [-3, 0, 1, 9], ids=["nearly all", "half", "few", "none"])
def test_a_child_holds_the_events_of_its_shape_that_are_in_its_parent(fcs, least):
    values = np.random.default_rng(0).normal(size=(9000, 2)).astype(np.float32)
    gates = [
        Rectangle(name="parent", axes=XY[:1], bounds=((least, None),)),
        Ellipse(name="oval", parent="parent", axes=XY, centre=(1, 0), covariance=((4, 0), (0, 1))),
        Rectangle(name="upper", parent="parent", axes=XY[1:], bounds=((0, None),)),
    ]
    found = members(read_fcs(fcs(values)), Recipe(), gates)
    x, y = values.T.astype(float)
    assert_array_equal(found["oval"], (x >= least) & ((x - 1) ** 2 / 4 + y**2 <= 1))
    assert_array_equal(found["upper"], (x >= least) & (y >= 0))


def test_imported_gates_survive_export_and_storage_and_ignore_the_recipe(calibur):
    gates = read_gating_ml(DOCUMENT).gates
    recipe = Recipe.from_json(PRESETS["fluorescence"].with_gates(gates).to_json())
    again = members(calibur, recipe, read_gating_ml(write_gating_ml([Preprocessor(calibur, recipe)])).gates)
    for name, inside in members(calibur, Recipe(), gates).items():
        assert_array_equal(again[name], inside)


@pytest.mark.parametrize("preset", PRESETS)
def test_exported_drawn_gates_hold_the_same_events(calibur, preset):
    recipe = PRESETS[preset].with_gates(drawn(calibur, PRESETS[preset]))
    again = members(calibur, recipe, read_gating_ml(write_gating_ml([Preprocessor(calibur, recipe)])).gates)
    for name, inside in members(calibur, recipe, recipe.gates).items():
        assert inside.sum() > 100
        assert (again[name] != inside).sum() <= (preset == "dream6")  # whose scale Gating-ML cannot state exactly


def test_a_drawn_rectangle_keeps_its_events_on_another_scale(calibur):
    old, new = (Preprocessor(calibur, PRESETS[name]) for name in ("none", "mass"))
    gates = drawn(calibur, old.recipe)
    moved = members(calibur, new.recipe, [rescaled(gate, old, new) for gate in gates])
    assert_array_equal(moved["Box"], members(calibur, old.recipe, gates)["Box"])


def test_only_the_gate_that_is_kept_changes_the_digest(calibur):
    recipe = Recipe().with_gates(drawn(calibur, Recipe()))
    assert recipe.digest == Recipe().digest != recipe.within_gate("Box").digest


def test_shares_and_medians_pool_replicates(fcs):
    gates = [
        Rectangle(name="big", axes=XY[:1], bounds=((2, None),)),
        Rectangle(name="bright", parent="big", axes=XY[1:], bounds=((25, None),)),
        Rectangle(name="empty", parent="big", axes=XY[1:], bounds=((99, None),)),
    ]
    files = [read_fcs(fcs(values)) for values in ([[1, 10], [2, 20]], [[3, 30], [7, 40]])]
    summary = summarise(gates, (Preprocessor(file, Recipe()).gated([1], gates) for file in files))
    statistics = GateStatistics(gates, summary)
    assert_array_equal(statistics.medians[:, 0], [30, 35, np.nan])
    assert_allclose(statistics.shares_of_all, [0.75, 0.5, 0])
    assert_allclose(statistics.features(), [0.75, 30, 2 / 3, 35, 0, 30])
    assert feature_names("T1", gates, ["CD3"])[:2] == ["T1:big:share", "T1:CD3 in big:median"]


@pytest.mark.parametrize("preset", ["fluorescence", "none"])
def test_a_plot_counts_every_event_and_outlines_enclose_their_gates(calibur, preset):
    gates = [*drawn(calibur, PRESETS[preset]), *read_gating_ml(DOCUMENT).gates[:1]]
    file = Preprocessor(calibur, PRESETS[preset].with_gates(gates), NAMES)
    outlined = set()
    for x, y in (2, 0), (0, 1):
        shown = plot(lambda: [file], range(7), x, y, "Box")
        events, inside = file.gated([x, y], gates)
        assert np.sum(shown.density) == sum(shown.histograms[3].counts) == inside["Box"].sum()
        for gate in shown.gates:
            if gate.outline is not None and not gate.parent:
                enclosed = Outline(gate.outline).contains_points(events.T)
                assert (enclosed != inside[gate.name]).sum() <= 5
                outlined.add(gate.name)
    assert outlined == {"CD3+ (all)", "Triangle", "Oval", "Live cells"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"<g:Gating-ML", b'<!DOCTYPE g [<!ENTITY a "b">]><g:Gating-ML', "document type"),
        (b"</g:Gating-ML>", b"", "not a Gating-ML file"),
        (b"/v2.0/", b"/v1.5/", "not Gating-ML 2.0"),
        (b'g:id="Cells"', b'g:id="Cells" g:parent_id="Box"', "within itself"),
        (b'g:id="Ratio"', b'g:id="Range"', "Two gates are named"),
    ],
)
def test_a_bad_document_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_gating_ml(DOCUMENT.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'g:parent_id="Early"', b'g:parent_id="Late"', "“Late”, which is no gate"),
        (b't:id="log"', b't:id="other"', "does not define"),
        (b'g:min="5"', b'g:min="five"', "“five” for a number"),
        (b'd:value="0.02"', b'd:value="0"', "a width and a height"),
    ],
)
def test_a_bad_gate_is_left_out_with_its_cause_and_the_others_are_read(old, new, cause):
    found = read_gating_ml(DOCUMENT.replace(old, new))
    assert cause in " ".join(found.left_out.values())
    assert {gate.name for gate in found.gates} == set(FLOWKIT_COUNTS) - set(found.left_out) != set()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from([b"", b"0", b"-1", b"NaN", b"1e300", b"Cells", b"log"]))
def test_any_attribute_gives_gates_or_a_clear_error(calibur, random, value):
    parts = DOCUMENT.split(b'"')
    parts[random.randrange(1, len(parts), 2)] = value
    try:
        file = Preprocessor(calibur, Recipe().with_gates(read_gating_ml(b'"'.join(parts)).gates))
        assert plot(lambda: [file], range(7), 2, 3).events == 3000
        assert read_gating_ml(write_gating_ml([file])).gates
    except InputError as error:
        assert str(error)


def test_a_plot_with_costly_gates_tests_only_some_events(calibur, monkeypatch):
    monkeypatch.setattr("cytocore.flow.plots.MOST_EDGE_TESTS", 250_000)  # this gate takes 3 million on all 3,000 events
    zigzag = tuple((float(corner), 1000.0 * (corner % 2)) for corner in range(1000))
    gates = [Polygon(name="Zigzag", axes=(Axis("FSC-H"), Axis("SSC-H")), vertices=zigzag)]
    file = Preprocessor(calibur, PRESETS["none"].with_gates(gates), NAMES)
    shown = plot(lambda: [file], range(7), 0, 1, "")
    assert (shown.one_in, np.sum(shown.density)) == (13, 231)
