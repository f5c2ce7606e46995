"""Populations found without labels, and what users do to them."""

import anndata
import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from cytocore.errors import InputError
from cytocore.flow.fcs import read_fcs
from cytocore.flow.simulation import simulate_cohort
from cytocore.measurements import Channel
from cytocore.populations.anndata_files import AnnDataWriter, column_names
from cytocore.populations.assignment import populations_of, summarise
from cytocore.populations.discovery import draw_cells, learn_populations
from cytocore.populations.edits import Edit, edited
from cytocore.populations.markers import choose_markers
from cytocore.populations.notebook import find_populations
from cytocore.populations.sets import TubePopulations

MARKERS = ["CD3", "CD4", "CD8", "CD19", "CD34", "pS6"]
KINDS = {"helper": ("CD3", "CD4"), "killer": ("CD3", "CD8"), "B": ("CD19",), "stem": ("CD34",)}


def blood(seed, sizes=(6000, 3000, 980, 20)):
    random = np.random.default_rng(seed)
    kinds = random.permutation(np.repeat(np.arange(4), sizes))
    levels = np.array([[4.0 * (marker in positive) for marker in MARKERS] for positive in KINDS.values()])
    events = pd.DataFrame(levels[kinds] + random.normal(0, 0.4, (len(kinds), 6)), columns=MARKERS)
    events["pS6"] += 6 * random.integers(2, size=len(kinds))
    return events, kinds


@pytest.fixture(scope="module")
def found():
    return find_populations([blood(0)[0], blood(1)[0]], populations=4)


def test_cell_types_are_found_and_named_whatever_their_state(found):
    assert adjusted_rand_score(blood(0)[1], found.labels[0]) > 0.999
    shares = found.to_frame().mean().round(3).to_dict()
    assert shares == {
        "CD4 T cells (CD3+ CD4+)": 0.6,
        "CD8 T cells (CD3+ CD8+)": 0.3,
        "B cells (CD19+)": 0.098,
        "CD34+": 0.002,
    }


def test_they_apply_to_a_new_sample_with_its_columns_in_any_order(found):
    events, kinds = blood(2, (10, 10, 10, 900))
    assert adjusted_rand_score(kinds, found.predict(events[MARKERS[::-1]])) == 1


def test_stored_populations_sort_events_alike(found):
    stored = msgspec.json.decode(msgspec.json.encode(found.populations), type=TubePopulations)
    assert_array_equal(populations_of(stored, blood(0)[0].to_numpy(np.float32).T, MARKERS), found.labels[0])


def test_the_map_gives_each_population_an_island():
    cells = find_populations(blood(0, (300, 200, 100, 20))[0], populations=4).map()
    places = cells[["x", "y"]].to_numpy()
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(len(places)) * 9
    assert (cells.population.to_numpy()[distances.argmin(axis=1)] == cells.population).mean() > 0.99


@pytest.mark.parametrize("events", [np.zeros((1, 1)), np.zeros((40, 3)), np.arange(9.0)[:, None]])
def test_few_or_identical_events_are_no_error(events):
    found = find_populations(events)
    assert found.to_frame().sum(axis=1).item() == pytest.approx(1)
    assert np.isfinite(found.map()[["x", "y"]]).all(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_the_planted_one_per_cent_is_a_population_of_its_own(seed):
    cohort, y = simulate_cohort(10, 3000, seed, planted=True)
    channels = cohort.panel["T6"]
    summary = summarise(
        learn_populations(draw_cells(cohort, "T6", seed).values, channels, channels, None, seed), cohort
    )
    shares = summary.counts / summary.totals
    planted = np.abs(shares - 0.01 * y[:, None]).max(axis=0).argmin()
    assert_allclose(shares[:, planted], 0.01 * y, atol=0.005)
    assert "CD34" in summary.populations[planted]


def test_splitting_undoes_merging(found):
    helpers, killers = sorted(name for name in found.names if "T cells" in name)
    (merged,) = edited([found.populations], [Edit("merge", [helpers, killers], name="T cells")])
    assert len(merged.names) == 3
    for marker in None, "CD4":
        (split,) = edited([merged], [Edit("split", ["t cells"], marker=marker)])
        assert sorted(sorted(each.clusters) for each in split.populations) == sorted(
            sorted(each.clusters) for each in found.populations.populations
        )
    assert sorted(split.populations[split.place_of("T cells CD4 high")].clusters) == sorted(
        found.populations.populations[found.populations.place_of(helpers)].clusters
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Edit("rename", ["CD34+"], name="b cells (cd19+)"), "Two populations are called"),
        (Edit("rename", ["CD34+"], name=" "), "its new name"),
        (Edit("merge", ["CD34+", "cd34+"]), "at least two"),
        (Edit("split", ["Blasts"]), "has no population"),
        (Edit("split", ["B cells (CD19+)"], marker="pS6"), "that was clustered"),
        (Edit("split", ["CD34+"], tube="T9"), "Name one of the tubes"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why(found, edit, message):
    with pytest.raises(InputError, match=message):
        edited([found.populations], [edit])


def test_markers_choose_the_tubes_that_have_them_all():
    tubes = {"T1": ["CD45", "CD3"], "T2": ["CD45", "HLA-DR"]}
    panel = {tube: [Channel(tube, each, f"{each}-PE") for each in markers] for tube, markers in tubes.items()}
    assert choose_markers(panel, ["hla dr", "CD45-PE"]) == {"T2": panel["T2"]}
    with pytest.raises(InputError, match="CD3 is in T1; HLA-DR is in T2"):
        choose_markers(panel, ["CD3", "HLA-DR"])
    with pytest.raises(InputError, match="do not all have CD4"):
        choose_markers(panel, ["CD4"])


def test_anndata_reads_what_was_appended(tmp_path):
    names = column_names(["sample", "CD4/CD8", "_index"])
    types = [pd.CategoricalDtype(["é", "b"]), bool, float]
    obs = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in zip(names, types, strict=True)})
    with AnnDataWriter(tmp_path / "a.h5ad", obs, pd.DataFrame(index=["CD3", "CD4"]), {}, has_map=True) as writer:
        writer.append(np.ones((2, 2)), dict(zip(names, [0, [True, False], 1.5], strict=True)), np.zeros((2, 2)))
        writer.append(np.ones((0, 2)), dict(zip(names, [1, [], 2], strict=True)))
        writer.append(np.full((1, 2), 7), dict(zip(names, [-1, True, np.nan], strict=True)))
    cells = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert_array_equal(cells.X, [[1, 1], [1, 1], [7, 7]])
    assert_array_equal(cells.obsm["X_tsne"][:, 0], [0, 0, np.nan])
    assert list(cells.obs_names) == ["0", "1", "2"]
    assert cells.obs["sample"].tolist()[:2] == ["é", "é"] and cells.obs["sample"].isna().tolist()[2]
    assert cells.obs["CD4|CD8"].tolist() == [True, False, True]


def test_the_panels_markers_of_state_replace_the_guess_from_names():
    panel = {"T1": [Channel("T1", each, each) for each in ("CD3", "Ki-67", "pS6", "pp38", "PD-1", "perforin")]}
    assert [each.label for each in choose_markers(panel, None)["T1"]] == ["CD3", "Ki-67", "PD-1", "perforin"]
    assert [each.label for each in choose_markers(panel, None, ["Ki-67", "pp38"])["T1"]][:2] == ["CD3", "pS6"]


@pytest.mark.parametrize(("name", "flowsom"), [("marrow", 0.80), ("hipc", 0.73)])
def test_published_labels_are_matched_as_well_as_flowsom_matches_them(reference_data, name, flowsom):
    """flowsom's adjusted Rand indices are those that `benchmarks/explorer.py` measured."""
    files = sorted((reference_data / "batches" / name).glob("*.fcs"))
    truth = np.concatenate([pd.read_csv(file.with_suffix(".labels.csv.gz"))["label"] for file in files])
    found = find_populations([read_fcs(file).values for file in files])
    assert adjusted_rand_score(truth, np.concatenate(found.labels)) > flowsom
