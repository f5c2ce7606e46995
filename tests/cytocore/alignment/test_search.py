"""The search's compiled parts, against the plain formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, rankdata

from cytocore.alignment.axes import Adjustment, Axes
from cytocore.alignment.judgement import _centred_ranks
from cytocore.alignment.placement import FARTHEST
from cytocore.alignment.reference import Pool
from cytocore.alignment.search import _Point
from cytocore.flow.scales import Arcsinh


def simulated(random, events=1500):
    return random.normal(0, 0.5, (3, events)) + np.array([[0, 3], [4, 1], [2, 5]])[:, random.integers(2, size=events)]


@pytest.mark.parametrize("size", [1e-7, 1e-2, 1, 1e4, 1e30])
def test_values_of_any_size_are_placed_as_numpys_arcsinh_places_them(size):
    linear = size * np.random.default_rng(0).standard_t(2, (2, 200))
    axes = Axes([Arcsinh(5), None], np.array([0.1 * np.arcsinh(size), size]), np.array([np.arcsinh(size), size]))
    gains, stretches, shifts = np.array([[0.7, 1], [1.1, 0.8], [0.2, -0.3]])[:, :, None]
    compressed = np.array([np.arcsinh(gains[0] * linear[0]), linear[1]])
    expected = (compressed - axes.centres[:, None]) / axes.spreads[:, None] * stretches + shifts
    adjustment = Adjustment(np.log(gains[:, 0]), np.log(stretches[:, 0]), shifts[:, 0])
    assert_allclose(axes.placed(linear, adjustment), expected.clip(-FARTHEST, FARTHEST), atol=1e-4)


def test_shares_and_densities_are_scipys():
    random = np.random.default_rng(0)
    mixture, events = Pool([simulated(random)], [None] * 3).reference.mixture, random.normal(size=(3, 1100))
    weights = random.dirichlet(np.ones(len(mixture.weights)))
    components = map(multivariate_normal, mixture.means, np.linalg.inv(mixture.precisions))
    logs = np.array([each.logpdf(events.T) for each in components]) + np.log(weights)[:, None]
    assignment = mixture.assign(events, weights)
    assert_allclose(assignment.shares, softmax(logs, axis=0), atol=1e-4)
    assert_allclose(assignment.mean_shares, softmax(logs, axis=0).mean(axis=1), atol=1e-5)
    assert_allclose(assignment.log_densities - 1.5 * np.log(2 * np.pi), logsumexp(logs, axis=0), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_the_slope_of_the_score(seed):
    random = np.random.default_rng(seed)
    reference = Pool([simulated(random)], [Arcsinh(5), Arcsinh(150), None]).reference
    search, parameters = reference.search(simulated(random)), random.normal(0, 0.1, (3, 3))
    parameters[0, 2] = 0  # a channel on an unknown scale has no gain

    def at(change):
        return _Point(search, parameters + change.reshape(3, 3), reference.mixture.weights, None)

    slopes = [(at(change).score - at(-change).score) / 2e-3 for change in 1e-3 * np.eye(9)]
    gradient, _ = at(np.zeros(9))._derivatives()
    assert_allclose(np.delete(gradient, 2), np.delete(slopes, 2), atol=0.02)


def test_tied_ranks_are_scipys():
    values = np.random.default_rng(0).integers(20, size=101)
    assert_allclose(_centred_ranks(values), rankdata(values) - 51)
