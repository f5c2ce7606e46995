import csv

import numpy as np
import pytest
from flowutils import transforms
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import InputError, read_fcs
from cytocore.flow import preprocessing
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import check_recipe, preprocess
from cytocore.flow.presets import PRESETS, default_preset, preset_recipe
from cytocore.flow.recipes import Compensate, Linearise, Margins, Recipe, Transform
from cytocore.flow.scales import Arcsinh, Hyperlog, Linear, Log, Logicle
from cytocore.flow.spillover import Spillover

TRUE = np.array([[100.0, 0, 7], [0, 500, 8], [40, 40, 9]])
SPILLED = TRUE @ [[1, 0.2, 0], [0.1, 1, 0], [0, 0, 1]]
SPILL = "2,FL1-A,FL2-A,1,0.2,0.1,1"
MATRIX = Spillover.checked(["FL1-A", "FL2-A"], [[1, 0.2], [0.1, 1]])
COMPENSATE = Recipe((Linearise(), Compensate()))


def as_csv(names, values):
    return "\n".join([",".join(names), *(",".join(map(repr, row)) for row in values.tolist()), ""]).encode()


def test_dream6_reproduces_the_published_statistics(reference_data):
    with (reference_data / "aml-359/per_tube_statistics.csv").open() as file:
        rows = list(csv.DictReader(file))
    paths = sorted((reference_data / "aml-raw/fcs").iterdir())
    assert len(paths) == 29
    for path in paths:
        patient, tube = divmod(int(path.stem) - 1, 8)
        published = [row for row in rows if (row["subject"], row["tube"]) == (str(patient + 1), str(tube + 1))]
        events = preprocess(read_fcs(path), PRESETS["dream6"]).astype(float)
        assert_allclose(events.mean(axis=1), [float(row["mean"]) for row in published], rtol=1e-7)
        assert_allclose(events.std(axis=1, ddof=1), [float(row["sd"]) for row in published], rtol=1e-6)


def test_dream6_gives_the_same_for_each_form_in_which_the_study_circulates(fcs):
    names = ["FS Lin", "SS Log", "FL1 Log"]
    stored = np.random.default_rng(0).integers(0, 1024, (50, 3))
    expected = preprocess(read_fcs(fcs(stored, names, dtype="<u2")), PRESETS["dream6"])
    linearised = np.column_stack([stored[:, 0], 10 ** (stored[:, 1:] / 256)])
    for content in (as_csv(names, stored), fcs(linearised, names), as_csv(names, expected.T)):
        assert_array_equal(preprocess(read_events(content), PRESETS["dream6"]), expected)
    with pytest.raises(InputError, match="0 to 1023"):
        preprocess(read_fcs(fcs(stored * 100.5, names)), PRESETS["dream6"])


@pytest.mark.parametrize("dtype", ["<u2", "<f4"])
def test_log_amplification_and_gain_follow_the_standard(fcs, dtype):
    extra = {"$P1E": "4,0", "$P1G": 8, "$P2E": "2,0.5", "$P3G": 4}
    file = read_fcs(fcs([[512, 512, 512]], extra=extra, dtype=dtype))
    assert_allclose(preprocess(file, Recipe((Linearise(),)))[:, 0], [100, 5, 128])
    assert_array_equal(preprocess(file, PRESETS["none"]), 512)


def test_linear_floats_under_a_stale_log_keyword_are_refused(fcs):
    with pytest.raises(InputError, match="FL1-A claims log amplification"):
        preprocess(read_fcs(fcs([[9000.5]], extra={"$P1E": "4,1"})), PRESETS["fluorescence"])


@pytest.mark.parametrize(
    "extra",
    [
        {"$SPILLOVER": SPILL},
        {"SPILL": "2,FL2-A,FL1-A,1,0.1,0.2,1"},
        {"SPILL": "2,FL1-A,FL2-A,1,0.9,0,1", "$SPILLOVER": SPILL},
        {"SPILL": SPILL, "$SPILLOVER": "2,FL1-A,FL2-A,1,NaN,0,1"},
        {"SPILL": "2,1,2,100,20,10,100"},
    ],
)
def test_the_files_matrix_is_matched_by_detector(fcs, extra):
    assert_allclose(preprocess(read_fcs(fcs(SPILLED, extra=extra)), COMPENSATE), TRUE.T, atol=1e-4)


@pytest.mark.parametrize("spill", ["2,FL1-A,FL2-A,1,NaN,0,1", "2,FL1-A,FL9-A,1,0.2,0.1,1", "2,FL1-A,FL2-A,1,1,1,1"])
def test_an_unusable_matrix_is_refused_until_another_is_uploaded(fcs, spill):
    file = read_fcs(fcs(SPILLED, extra={"SPILL": spill}))
    with pytest.raises(InputError, match="spillover matrix"):
        check_recipe(file.metadata, COMPENSATE)
    assert_allclose(preprocess(file, COMPENSATE.with_matrix(MATRIX)), TRUE.T, atol=1e-4)


@pytest.mark.parametrize("recipe", [COMPENSATE, COMPENSATE.with_matrix(MATRIX)])
def test_nothing_is_compensated_twice(fcs, recipe):
    marked = ["Comp-FL1-A", "Comp-FL2-A", "FL3-A"]
    exports = [fcs(TRUE, marked, {"SPILL": SPILL}), fcs(TRUE, extra={"$DFC1TO2": 20}), as_csv(marked, TRUE)]
    for file in map(read_events, exports):
        assert_array_equal(preprocess(file, recipe), TRUE.T)
        assert "already" in check_recipe(file.metadata, recipe)


@pytest.mark.parametrize(
    ("scale", "plain"),
    [
        (Logicle(), lambda x: transforms.logicle(x, None)),
        (Logicle(1e4, 1, 4, 0.5), lambda x: transforms.logicle(x, None, 1e4, 4, 1, 0.5)),
        (Hyperlog(), lambda x: transforms.hyperlog(x, None)),
        (Arcsinh(5), lambda x: np.arcsinh(x / 5)),
        (Log(1e4, 4), lambda x: np.log10(np.maximum(x, 1)) / 4),
        (Linear(100, -100), lambda x: (x + 100) / 200),
    ],
)
def test_scales_equal_their_formulas_for_floats_and_integers(fcs, scale, plain):
    floats = np.sinh(np.random.default_rng(0).uniform(-12, 17, (2000, 1))).astype(np.float32)
    for values, dtype in (floats, "<f4"), (np.arange(1024)[:, None], "<u2"):
        found = preprocess(read_fcs(fcs(values, dtype=dtype)), Recipe((Transform(scale),)))
        assert_allclose(found[0], plain(values[:, 0].astype(float)), rtol=2e-7, atol=2e-7)


def test_margins_and_missing_values_are_dropped_but_floats_above_the_range_are_not(fcs):
    values = [[1023, 1, 1], [5, 1, 1023], [6, 2000, 1], [7, 3, np.nan], [8, 3, np.inf]]
    file = read_fcs(fcs(values, ["FSC-A", "SSC-A", "FL1-A"]))
    assert preprocess(file, Recipe((Margins(), Transform(Logicle()))))[0].tolist() == [5, 6]


def test_the_result_does_not_depend_on_the_blocks(fcs, monkeypatch):
    file = read_fcs(fcs(np.random.default_rng(0).integers(900, 1024, (500, 3)), extra={"SPILL": SPILL}, dtype="<u2"))
    recipe = Recipe((Margins("all"), *PRESETS["fluorescence"].steps))
    whole = preprocess(file, recipe, [2, 0])
    monkeypatch.setattr(preprocessing, "BLOCK", 64)
    assert_array_equal(preprocess(file, recipe, [2, 0]), whole)


def test_the_default_follows_from_the_files(fcs):
    mass = read_fcs(fcs(TRUE, ["Time", "Nd142Di", "Yb176Di"]))
    light = read_fcs(fcs(TRUE, extra={f"$P{n}E": "4,0" for n in (1, 2, 3)}))
    table = read_events(as_csv("abc", TRUE))
    assert [default_preset([each]) for each in (mass, light, table)] == ["mass", "fluorescence", "none"]
    assert preset_recipe("fluorescence", [light.metadata]).steps[-1] == Transform(Logicle(top=10_000), "markers")


def test_a_stored_recipe_keeps_opening():
    stored = {
        "version": 1,
        "steps": [
            {"step": "linearise"},
            {"step": "compensate", "matrix": {"detectors": ["FL1-A", "FL2-A"], "rows": [[1, 0.2], [0.1, 1]]}},
            {"step": "transform", "scale": {"type": "logicle", "top": 262144}, "channels": "fluorescence"},
        ],
    }
    recipe = PRESETS["fluorescence"].with_matrix(MATRIX)
    assert Recipe.from_json(stored) == Recipe.from_json(recipe.to_json()) == recipe
    assert Recipe.from_json(stored).digest == recipe.digest != PRESETS["fluorescence"].digest


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"steps": [{"step": "linearise"}, {"step": "compensate"}, {"step": "compensate"}]}, "at most once"),
        ({"steps": [{"step": "transform", "scale": {"type": "logicle", "width": 3}}]}, "W ≤ M / 2"),
        ({"steps": [{"step": "transform", "scale": {"type": "arcsinh", "cofactor": 0}}]}, "cofactor"),
        ({"within": "Blasts"}, "no gate “Blasts”"),
        ({"version": 3}, "version"),
        ([], "not a valid recipe"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        Recipe.from_json(data)


def test_a_scatter_has_one_scale_whether_a_file_recorded_it_linearly_or_logarithmically(fcs):
    names = ["FSC-A", "SSC-A", "FL1-A"]
    linear = read_fcs(fcs([[5, 100, 7]], names))
    logarithmic = read_fcs(fcs([[5, 512, 7]], names, {"$P2E": "4,1"}, dtype="<u2"))
    for first, is_transformed in (linear, False), (logarithmic, True):
        recipe = preset_recipe("fluorescence", [first.metadata])
        one, other = (preprocess(file, recipe)[1, 0] for file in (linear, logarithmic))
        assert one == pytest.approx(other, abs=1e-4)
        assert (one < 1) == is_transformed
