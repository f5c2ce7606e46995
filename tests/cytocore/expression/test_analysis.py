import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

from cytocore import InputError, abc_analysis
from cytocore.expression import ward
from cytocore.expression.analysis import Settings, analyse
from cytocore.expression.differences import differences, select
from cytocore.expression.matrix import PERCENTILES, ExpressionMatrix, percentiles
from cytocore.expression.simulation import simulate_expression
from cytocore.progress import unreported

QUICK = Settings(resamples=10)


def test_ward_cut_at_four_recovers_the_classes_of_the_mile_study(reference_data):
    distances = pd.read_csv(reference_data / "mile-distances/distances.tsv.gz", sep="\t", index_col=0)
    classes = pd.read_csv(reference_data / "mile-distances/classes.tsv", sep="\t").label.str.removesuffix(" outlier")
    assert adjusted_rand_score(classes, ward.cut(ward.ward_tree_of_distances(distances.to_numpy()), 4)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_both_ways_to_the_tree_give_that_of_scipy(seed):
    points = np.random.default_rng(seed).random((300, 8))
    assert_allclose(ward.ward_tree(points), hierarchy.ward(points))
    assert_allclose(ward.ward_tree_in_linear_memory(points, unreported), hierarchy.ward(points))


def test_identical_samples_still_give_the_clusters_asked_for():
    tree = ward.ward_tree_in_linear_memory(np.repeat(np.eye(2), 20, axis=0), unreported)
    assert hierarchy.is_valid_linkage(tree)
    assert len(set(ward.cut(tree, 4))) == 4


def test_a_mixture_without_a_border_selects_nothing_and_known_groups_get_tests():
    random = np.random.default_rng(0)
    log10 = 2 + 0.3 * random.laplace(size=150) + random.laplace(scale=0.1, size=(30, 150))
    log10[:10, 7] += 0.6
    matrix = ExpressionMatrix(list(map(str, range(30))), [f"G{number}" for number in range(150)], log10)
    analysis = analyse(matrix, QUICK, known=["AML"] * 10 + ["ALL"] * 20)
    frame = analysis.to_frame()
    assert not analysis.holds
    assert not frame.selected.any()
    assert frame[frame.q_value < 0.01].gene.tolist() == ["G7"]


def test_subgroups_found_from_the_genes_get_no_p_values():
    cohort = simulate_expression(40)
    known = [None if name == "immature" else name for name in cohort.subgroups]
    frame = analyse(cohort.matrix, Settings(clusters=1, resamples=10), known=known).to_frame()
    assert_array_equal(frame.p_value.isna(), frame.second == "Others")


def test_differences_follow_their_formulas_and_skip_missing_values():
    posteriors = np.array([[0.9], [0.7], [np.nan], [0.1], [0.2], [0.3]])
    result = differences(posteriors, np.array([0, 0, 0, 1, 1, 1]))
    assert result.p_deg[0, 0] == pytest.approx(2 * (0.8 - 0.2))
    assert result.cohens_d[0, 0] == pytest.approx(0.6 / np.sqrt((0.02 + 0.02) / 3))


def test_selection_is_three_rounds_of_abc_on_set_a():
    p_deg = np.random.default_rng(0).laplace(scale=0.2, size=(3, 300))
    left = np.abs(p_deg).ravel()
    for _ in range(3):
        last, left = left, left[abc_analysis(left).a]
    assert_array_equal(select(p_deg).selected, np.abs(p_deg) >= left.min())
    assert select(p_deg, keep_b=True).selected.sum() == len(last) - len(abc_analysis(last).c)


def test_selection_stops_when_too_few_are_left():
    selection = select(np.array([[1.9, 0.1, 0.1, 0.05, 0.02, 0.01]]))
    assert len(selection.rounds) == 1
    assert np.flatnonzero(selection.selected).tolist() == [0]


@pytest.mark.parametrize("seed", range(2))
def test_planted_subgroups_and_markers_are_recovered(seed):
    cohort = simulate_expression(90, seed=seed)
    analysis = analyse(cohort.matrix, QUICK)
    assert adjusted_rand_score(cohort.subgroups, analysis.groups) == 1
    assert analysis.subgroups.stability.verdict == "stable"
    selected = analysis.selection.selected.any(axis=0)
    assert set(np.array(cohort.matrix.genes)[selected]) == set().union(*cohort.markers.values())
    assert analysis.frequencies[selected].min() > 0.8 > analysis.frequencies[~selected].max()


@pytest.mark.parametrize("outlier", [False, True])
def test_pure_noise_is_called_unstable(outlier):
    matrix = simulate_expression(60, planted=False).matrix
    matrix.log10[0, :20] += 2 * outlier
    assert analyse(matrix, QUICK).subgroups.stability.verdict == "unstable"


def test_known_groups_are_held_fixed_while_the_rest_are_clustered():
    cohort = simulate_expression(60)
    known = ["APL" if name == "promyelocytic" else None for name in cohort.subgroups]
    analysis = analyse(cohort.matrix, QUICK, known=known)
    assert len(analysis.subgroups.rows) == known.count(None)
    assert_array_equal(analysis.groups == 0, np.array(known) == "APL")
    assert adjusted_rand_score(cohort.subgroups, analysis.groups) == 1


@pytest.mark.parametrize(
    ("known", "clusters", "cause"),
    [(["a"] * 10, None, "one group"), (["a"] * 8 + [None] * 2, None, "at least 4"), (None, 10, "at most 9")],
)
def test_designs_with_nothing_to_compare_are_refused(known, clusters, cause):
    with pytest.raises(InputError, match=cause):
        analyse(simulate_expression(10).matrix, Settings(clusters=clusters), known=known)


def test_the_smallest_group_that_selects_genes_selects_them_in_subsamples_too():
    cohort = simulate_expression(60)
    rows = [row for row, name in enumerate(cohort.subgroups) if name != "promyelocytic"]
    rows += [row for row, name in enumerate(cohort.subgroups) if name == "promyelocytic"][:3]
    analysis = analyse(cohort.matrix.of_samples(rows), QUICK, known=[cohort.subgroups[row] for row in rows])
    assert analysis.frequencies[cohort.matrix.genes.index("JAG1")] > 0.5


def test_percentiles_are_those_of_numpy_among_the_values_measured():
    values = np.random.default_rng(0).normal(size=(20, 4))
    values[:7, 1] = values[:, 2] = np.nan
    assert_allclose(percentiles(values)[:, [0, 1, 3]], np.nanpercentile(values[:, [0, 1, 3]], PERCENTILES, axis=0))
    assert np.isnan(percentiles(values)[:, 2]).all()


def test_stray_samples_select_no_genes():
    cohort = simulate_expression(60)
    cohort.matrix.log10[0] += 2
    analysis = analyse(cohort.matrix, QUICK, known=["stray", *cohort.subgroups[1:]])
    selected = np.array(cohort.matrix.genes)[analysis.selection.selected.any(axis=0)]
    assert set(selected) == set().union(*cohort.markers.values())


def test_the_heights_between_neighbouring_leaves_are_those_of_the_tree():
    tree = ward.ward_tree(np.random.default_rng(0).random((30, 3)))
    leaves, heights = ward.leaves_and_heights(tree)
    assert_allclose(heights[:-1], squareform(hierarchy.cophenet(tree))[leaves[:-1], leaves[1:]])


def test_values_rounded_to_whole_numbers_are_refused():
    linear = np.rint(10 ** np.random.default_rng(0).normal(0.5, 1, (10, 100)))
    matrix = ExpressionMatrix(
        list("ABCDEFGHIJ"), list(map(str, range(100))), np.log10(np.where(linear, linear, np.nan))
    )
    with pytest.raises(InputError, match=r"equal 0.00 in log10.*rounded"):
        analyse(matrix)
