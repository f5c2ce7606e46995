import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import zscore

from cytocore.overview import project


@pytest.mark.parametrize("shape", [(3, 2), (40, 5), (30, 3000)])
def test_the_components_are_those_of_the_standardised_features(shape):
    random = np.random.default_rng(0)
    values = random.normal(size=(shape[0], 2)) @ random.normal(size=(2, shape[1])) + random.normal(size=shape)
    left, sizes, _ = np.linalg.svd(zscore(values), full_matrices=False)
    found = project(values)
    assert_allclose(np.abs(found.points), np.abs(left[:, :2] * sizes[:2]), atol=1e-3)
    assert_allclose(found.shares, sizes[:2] ** 2 / np.sum(sizes**2), atol=1e-6)


@pytest.mark.parametrize(("column", "shares"), [([1, 2, 4, np.nan], [1, 0]), ([7, 7, 7, np.nan], [0, 0])])
def test_fewer_than_two_varying_features_still_give_a_picture(column, shares):
    found = project(np.column_stack([column, np.ones(4)]))
    assert_allclose(found.shares, shares, atol=1e-12)
    assert_allclose(found.points[3], [0, 0], atol=1e-12)
