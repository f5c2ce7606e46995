import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from cytocore.populations.atlas import Atlas
from cytocore.populations.kmeans import Ranges, kmeans, nearest
from cytocore.populations.microclusters import condense, condense_cohort
from cytocore.populations.phenotypes import phenotypes
from tests.cytocore.predictors.cohorts import make_cohort


@pytest.mark.parametrize(("channels", "points", "centres"), [(1, 5, 1), (2, 1025, 7), (7, 2500, 1024), (40, 300, 90)])
def test_each_point_goes_to_its_nearest_centre(channels, points, centres):
    points, centres = (np.random.default_rng(n).random((channels, n), dtype=np.float32) for n in (points, centres))
    distances = cdist(points.T, centres.T)
    assert_allclose(distances[np.arange(len(distances)), nearest(points, centres)], distances.min(axis=1), rtol=1e-4)


def test_there_are_no_more_centres_than_distinct_points():
    points = np.tile(np.float32([[0, 1, 0], [0, 0, 1]]), 50)
    assert sorted(kmeans(points, 10, rounds=3, seed=0).T.tolist()) == [[0, 0], [0, 1], [1, 0]]


def test_ranges_ignore_units_and_wild_values():
    values = np.random.default_rng(0).normal(size=(1, 1000))
    wild = np.column_stack([1e5 + 1e3 * values, [1e30]])
    assert_allclose(Ranges.of(wild).place(wild)[0], [*Ranges.of(values).place(values)[0], 2], atol=0.03)


@pytest.mark.parametrize("count", [256, 1024])
@pytest.mark.parametrize("events", [1, 256, 257, 1100, 9000])
def test_condensing_keeps_every_event(events, count):
    values = np.random.default_rng(0).lognormal(size=(5, events)).astype(np.float32)
    condensed = condense(values, count)
    assert condensed.shape == (6, count)
    assert_allclose(condensed[-1].sum(), 1, rtol=1e-5)
    assert_allclose(condensed[:-1] @ condensed[-1], values.mean(axis=1), rtol=1e-5)


def test_condensing_keeps_a_population_of_one_in_a_thousand_apart():
    random = np.random.default_rng(0)
    values = random.normal(size=(7, 30_000)).astype(np.float32)
    values[:3, random.choice(30_000, 30, replace=False)] += 9
    condensed = condense(values, 256)
    assert condensed[-1, condensed[0] > 5].sum() == pytest.approx(0.001, rel=0.2)


def test_populations_nest_and_are_named_by_what_sets_them_apart():
    def draw(random, tube, label):
        kinds = np.repeat([[0.1, 0.5, 0.1], [0.1, 0.5, 0.9], [0.9, 0.5, 0.5]], [200, 200, 100 * label], axis=0)
        return kinds.T + random.normal(0, [[0.02], [0], [0.02]], kinds.T.shape)

    cohort, y = make_cohort({"T": ["CD34", "SSC", "CD45"]}, draw, samples=6)
    tube = condense_cohort(cohort, 256).tubes["T"]
    atlas = Atlas.learn(tube, y, clusters=3, seed=0)
    shares, names = atlas.shares(tube), phenotypes(atlas)
    assert_array_equal(atlas.members.sum(axis=1), [1, 1, 1, 2])
    assert_allclose(shares[:, :3].sum(axis=1), 1, rtol=1e-5)
    assert_allclose(shares[:, names.index("CD34 high, CD45 dim")], 0.2 * y, rtol=1e-5)
    assert "CD45 high, CD34 low" in names
