import csv
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import InputError, read_fcs
from cytocore.flow.flowjo import read_workspace
from cytocore.flow.gate_imports import merge
from cytocore.flow.gates import Axis, OwnScale, Polygon, Rectangle
from cytocore.flow.gating_ml_reader import read_gating_ml
from cytocore.flow.gating_ml_writer import write_gating_ml
from cytocore.flow.preprocessing import Preprocessor
from cytocore.flow.recipes import Recipe
from cytocore.flow.scales import Biex, Logicle
from tests.cytocore.flow.workspaces import polygon, population, rectangle, sample, workspace

SUITE = {1: "data1", 2: "data2", 3: "9399_1_3_NKR", 4: "9399_1_3_NKR", 5: "9399_1_3_NKR"}
SHORTENED = {
    "myPolygonGateWithCustomNonSquareSpectrumMatrixOnArcSinH": "myPolygonWCustNonSqSpecArcSinH",
    "myPolygonGateWithCustomNonSquareSpectrumMatrixInvertedAlready": "myPolygonWCustNonSqSpecInvAlrd",
    "myPolygonGateWithCustomNonSquareSpectrumMatrix": "myPolygonWithCustNonSqSpecMat",
    "myPolygonGateWithCustomSpilloverAndArcSinH": "myPolygonWCustSpillAndArcSinH",
    "myPolygonGateWithFCSSpilloverAndArcSinH": "myPolygonWFCSSpillAndArcSinH",
    "myPolygonGateWithCustomInvertedAlreadySpillover": "myPolygonWithCustInvAlrSpil",
    "myRectangleGate4LogicleArcSinHFCSCompensated": "myRect4LogicleArcSinHFCSComp",
    "myRectangleGate4bHyperlogArcSinHFCSCompensated": "myRect4bHyperlogArcSinHFCSComp",
}
EVENTS = np.array([[100, 0, 10], [100, 900, 20], [900, 450, 30], [900, 950, 40], [-50, -50, 50]])
NAMES = ["FL1-A", "FL2-A", "Time"]


def members(file, gates):
    return Preprocessor(file, Recipe()).gated([], gates)[1]


def test_all_gates_of_the_standards_suite_hold_the_events_that_it_states(reference_data):
    suite, compared = reference_data / "gating-ml-suite", 0
    for number, name in SUITE.items():
        content = (suite / f"Gating-MLFiles/gates{number}.xml").read_bytes()
        file, document = read_fcs(suite / f"FCSFiles/{name}.fcs"), read_gating_ml(content.replace(b"name>", b"note>"))
        assert document.left_out == {}
        recipe = Recipe.from_json(Recipe().with_gates(document.gates).to_json())
        exported = members(file, read_gating_ml(write_gating_ml([Preprocessor(file, recipe)])).gates)
        for gate, inside in members(file, recipe.gates).items():
            path = suite / f"ExpectedResults/set_{number}/Results_{SHORTENED.get(gate, gate)}.txt"
            assert_array_equal(exported[gate], inside, gate)
            if path.exists():
                stated = np.frombuffer(path.read_bytes().translate(None, b"\r\n"), np.uint8) == ord("1")
                assert_array_equal(inside, stated, gate)
                compared += 1
    assert compared == 188


def test_flowjos_gating_ml_sees_compensated_events_and_cytobanks_has_its_authors_names(reference_data):
    folder = reference_data / "workspaces"
    gates = read_gating_ml((folder / "flowsom/manualGating.xml").read_bytes()).gates
    assert {7505, 2452} <= {inside.sum() for inside in members(read_fcs(folder / "flowsom/68983.fcs"), gates).values()}
    tree = [(gate.name, gate.parent) for gate in read_gating_ml((folder / "cytobank/logtGml.xml").read_bytes()).gates]
    assert tree == [("cd3", None), *((f"tsub {corner}", "cd3") for corner in ("UR", "UL", "LL", "LR"))]


def test_every_count_that_flowjo_stored_is_ours(reference_data):
    folder = reference_data / "workspaces"
    with (folder / "counts.csv").open() as table:
        rows = list(csv.DictReader(table))
    found = {}
    for path in {row["workspace"] for row in rows}:
        samples = read_workspace((folder / path).read_bytes())
        for name in {row["file"] for row in rows if row["workspace"] == path}:
            file = read_fcs((folder / path).with_name(name))
            found[path, name] = samples.sample_of(name, len(file.values)).count(file, Recipe())
    ours = [found[row["workspace"], row["file"]][row["population"].rpartition(" > ")[2]] for row in rows]
    assert ours == [int(row["flowjo_count"]) for row in rows]


def test_a_polygon_holds_its_edge_and_equals_an_independent_test():
    axes, random = (Axis("x"), Axis("y")), np.random.default_rng(0)
    triangle = Polygon(name="t", axes=axes, vertices=((0, 0), (4, 2), (0, 4)))
    assert triangle.contains(np.array([[2, 1], [2, 3], [0, 2], [4, 2], [4, 4.0]]).T).tolist() == [1, 1, 1, 1, 0]
    for corners in 3, 10, 1000:
        vertices, points = random.normal(size=(corners, 2)), random.normal(size=(2000, 2))
        polygon = Polygon(name="p", axes=axes, vertices=tuple(map(tuple, vertices.tolist())))
        assert_array_equal(polygon.contains(points.T), Outline(vertices).contains_points(points))


def test_an_event_on_the_edge_of_a_tabulated_scale_is_placed_exactly(fcs):
    values, scale = np.linspace(1000, 1000.01, 50)[:, None], Logicle()
    edges = scale(values[:, 0])
    axes = (Axis("FL1-A", OwnScale(scale=scale)),)
    gates = [Rectangle(name=str(at), axes=axes, bounds=((edge, None),)) for at, edge in enumerate(edges.tolist())]
    found = members(read_fcs(fcs(values, dtype="<f8")), gates)
    assert [inside.sum() for inside in found.values()] == list(range(50, 0, -1))


def test_the_biex_scale_equals_flowkits():
    """FlowKit 1.3.2's WSPBiexTransform, over 4,096."""
    signals = np.array([-100.0, 0, 100, 1e4, 2e5])
    assert_allclose(
        Biex(262144, -100, 4.41854, 0.5)(signals), [0.2878477, 0.3049316, 0.3220156, 0.7020489, 0.9757495], atol=1e-6
    )


def counts(fcs, *populations, **options):
    found = read_workspace(workspace(sample("a.fcs", *populations, **options))).samples[0]
    return found.count(read_fcs(fcs(EVENTS, NAMES, {"$TIMESTEP": 0.1})), Recipe()), found.gates.left_out


def test_a_workspaces_tree_with_repeated_names_booleans_and_a_gate_that_is_unknown(fcs):
    bright = population("Bright", rectangle({"FL2-A": (500, None)}))
    found, left_out = counts(
        fcs,
        population("Left", rectangle({"FL1-A": (0, 500)}), bright),
        population("Right", rectangle({"FL1-A": (0, 500)}, inside=0), bright),
        '<OrNode name="Either"><Dependents><Dependent name="Left/Bright"/><Dependent name="Right/Bright"/>'
        "</Dependents></OrNode>",
        '<NotNode name="Neither"><Dependents><Dependent name="Either"/></Dependents></NotNode>',
        population("Odd", "<gating:Blob/>", bright),
    )
    expected = {"Left": 3, "Left/Bright": 1, "Right": 2, "Right/Bright": 1, "Either": 2, "Neither": 3}
    assert found == expected | {"Right (inside)": 3}  # a side on the plot's edge takes in the event beyond it
    assert list(left_out) == ["Odd", "Odd/Bright"]


def test_a_workspaces_matrix_and_clock(fcs):
    found, _ = counts(
        fcs,
        population("Raw", rectangle({"FL2-A": (400, None)})),
        population("Compensated", rectangle({"Comp-FL2-A": (400, None)})),
        population("Early", rectangle({"Time": (None, 5)})),
        spillover=0.5,
    )
    assert found == {"Raw": 3, "Compensated": 2, "Early": 2}


def test_gates_whose_matrix_does_not_fit_or_that_are_too_many_are_left_out(fcs):
    gates = [population(f"G{number}", rectangle({"FL2-A": (400, None)})) for number in range(210)]
    compensated = population("Compensated", rectangle({"Comp-FL2-A": (400, None)}))
    (found,) = read_workspace(workspace(sample("a.fcs", compensated, *gates, spillover=0.5))).samples
    counted = found.count(read_fcs(fcs(EVENTS[:, 1:], NAMES[1:])), Recipe())
    assert "Compensated" not in counted and counted["G0"] == 3
    assert "at most 200 gates" in found.gates.left_out["G209"]


def test_curly_quadrants_share_out_every_event(fcs):
    sides = [{"FL1-A": x, "FL2-A": y} for x in ((None, 300), (300, None)) for y in ((None, 420), (420, None))]
    quadrants = (rectangle(each).replace("RectangleGate", "CurlyQuad") for each in sides)
    found, _ = counts(fcs, *(population(f"Q{number}", gate) for number, gate in enumerate(quadrants)))
    assert list(found.values()) == [2, 1, 1, 1]  # (900, 450) lies under the arm that bends up from 420


LOG = 'log offset="1" decades="4"'
SCALES = [
    'linear minRange="0" maxRange="10000" gain="1"',
    LOG,
    'biex maxRange="10000" neg="0" width="-10" pos="4"',
    'logicle T="10000" W="0.5" M="4.5" A="0"',
    'fasinh T="10000" M="4" A="0.5"',
]


def counted(fcs, events, *gates, keywords=None, **options):
    """The events in each gate, of a file that has the same keywords as its sample in the workspace."""
    keywords = {"$P1N": "FL1-A", "$P2N": "FL2-A"} | (keywords or {})
    populations = (population(f"G{number}", gate) for number, gate in enumerate(gates))
    (found,) = read_workspace(workspace(sample("a.fcs", *populations, keywords=keywords, **options))).samples
    return list(found.count(read_fcs(fcs(np.array(events), NAMES[:2], keywords)), Recipe()).values())


@pytest.mark.parametrize("scale", SCALES)
def test_flowjos_gates_hold_the_same_events_whatever_gain_the_file_states(fcs, scale):
    events = np.random.default_rng(0).lognormal(6, 1, (500, 2))
    gates = [
        rectangle({"FL1-A": (300, 2000)}),
        polygon(NAMES[:2], [(100, 100), (3000, 200), (500, 3000)]),
        rectangle({"Comp-FL2-A": (200, None)}),
    ]
    plain = counted(fcs, events, *gates, scale=scale, spillover=0.5)
    assert plain[0] == ((events[:, 0] >= 300) & (events[:, 0] < 2000)).sum() and 100 < plain[1] < 450
    assert plain[2] == (events[:, 1] - 0.5 * events[:, 0] >= 200).sum()
    assert counted(fcs, events, *gates, scale=scale, spillover=0.5, keywords={"$P1G": 2, "$P2G": 8}) == plain


@pytest.mark.parametrize("scale", SCALES)
def test_spider_quadrants_share_out_the_events_beyond_the_plot_too(fcs, scale):
    events = [[x, y] for x in (-5000, 0, 50, 5000, 20_000) for y in (-5000, 50, 20_000)]
    low = 1 if scale == LOG else 0 if "linear" in scale else -4000
    spans = (low, 300), (300, 9990)
    corners = ([(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for x0, x1 in spans for y0, y1 in spans)
    quadrants = (polygon(NAMES[:2], each, number) for number, each in enumerate(corners))
    assert counted(fcs, events, *quadrants, scale=scale) == [6, 3, 4, 2]


def test_a_log_axis_takes_the_nearest_step_and_leaves_corners_beyond_its_end(fcs):
    steps = 10 ** (np.array([[63.4, 100], [63.6, 100], [128.4, 100], [128.6, 100]]) / 64)
    assert counted(fcs, steps[1:3], box := polygon(NAMES[:2], [(10, 1), (100, 1), (100, 99), (10, 99)]), scale=LOG) == [
        2
    ]
    assert counted(fcs, steps[[0, 3]], box, scale=LOG) == [0]
    wedge = polygon(NAMES[:2], [(1, 1), (1e8, 1e4), (1e8, 1)])  # with its corners on the edge, it would reach 1e3
    assert counted(fcs, [[1e3, 20], [1e3, 100]], wedge, scale=LOG) == [1]


def test_only_a_linear_axis_piles_events_on_its_top(fcs):
    found = [counted(fcs, [[20_000, 1]], rectangle({"FL1-A": (100, 10_000)}), scale=scale) for scale in SCALES[:3]]
    assert found == [[1], [0], [0]]


def test_a_matrix_that_cannot_be_applied_costs_only_the_gates_on_it(fcs):
    gates = [population(name, rectangle({name: (400, None)})) for name in ("FL2-A", "Comp-FL1-A")]
    broken = sample("a.fcs", *gates, spillover="NaN")
    weighted = sample("a.fcs", *gates, spillover=0.5, matrix_kind='spectral="1" weightOptAlgorithmType="WLS"')
    one_dye = re.sub(r'<transforms:spillover data-type:parameter="FL2-A">.*?</transforms:spillover>', "", weighted)
    for written, reason in (broken, "missing or infinite"), (one_dye, "with weights"):
        (found,) = read_workspace(workspace(written)).samples
        assert [gate.name for gate in found.gates.gates] == ["FL2-A"]
        assert reason in found.gates.left_out["Comp-FL1-A"]
    (found,) = read_workspace(workspace(one_dye.replace("WLS", "OLS"))).samples
    dye = np.linalg.lstsq([[1], [0.5]], EVENTS[:, :2].T)[0]
    assert found.count(read_fcs(fcs(EVENTS, NAMES)), Recipe())["Comp-FL1-A"] == (dye >= 400).sum() == 3


def test_files_of_one_name_find_their_samples_by_folder():
    found = read_workspace(workspace(sample("P1/Tube 1.fcs"), sample("P2/Tube 1.fcs")))
    matched = found.match(dict.fromkeys(["x/P2/tube 1.fcs", "x/P1/Tube 1.fcs", "x/P3/Tube 1.fcs", "other.fcs"], 5))
    assert {path[2:4]: each.path[-13:-11] for path, each in matched.items()} == {"P1": "P1", "P2": "P2"}


def test_the_commonest_shape_is_the_cohorts_and_other_markers_make_another_gate():
    def gate(channel, low):
        return [Rectangle(name="Q1", axes=(Axis(channel),), bounds=((low, None),))]

    tree, own = merge({"a": gate("CD3", 1), "b": gate("CD3", 2), "c": gate("CD3", 2), "d": gate("CD19", 1)}, [])
    assert [(each.name, each.bounds[0][0]) for each in tree] == [("Q1", 2), ("Q1 (2)", 1)]
    assert merge({"d": gate("CD19", 5)}, tree)[0] == tree
    assert own["d"]["Q1"].name == "Q1 (2)"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from(["", "0", "-1", "NaN", "1e300", "inf", "Time"]))
def test_any_attribute_of_a_workspace_gives_gates_or_a_clear_error(fcs, random, value):
    corners = "".join(
        f'<gating:vertex><gating:coordinate value="{x}"/><gating:coordinate value="{y}"/></gating:vertex>'
        for x, y in ((0, 0), (900, 10), (500, 500), (10, 900))
    )
    box = rectangle({"Comp-FL1-A": (0, 500), "Time": (1, 9)})
    polygon = box.replace("RectangleGate", "PolygonGate").replace(
        "</gating:PolygonGate>", f"{corners}</gating:PolygonGate>"
    )
    parts = (
        workspace(sample("a.fcs", population("A", box, population("B", polygon)), spillover=0.1)).decode().split('"')
    )
    parts[random.randrange(1, len(parts), 2)] = value
    try:
        found = read_workspace('"'.join(parts).encode()).samples[0]
        assert all(0 <= count <= 5 for count in found.count(read_fcs(fcs(EVENTS, NAMES)), Recipe()).values())
    except InputError as error:
        assert str(error)
