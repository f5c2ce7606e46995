import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.mixture import GaussianMixture

from cytocore import InputError, fit_mixture
from cytocore.expression.goodness import goodness_of_fit
from cytocore.expression.mixture import Mixture, fit_mixtures
from cytocore.expression.posteriors import bayes_rule


def draw(seed, weights, means, sds, count=4000):
    random = np.random.default_rng(seed)
    component = random.choice(len(weights), count, p=weights)
    return random.normal(np.array(means)[component], np.array(sds)[component])


def mixture_of(weights, means, sds):
    return Mixture(np.array(weights), np.array(means), np.array(sds), 0, 1)


def test_real_values_reach_the_known_maximum(reference_data):
    mixture = fit_mixture(np.loadtxt(reference_data / "reference/mixture_values.txt"), 2)
    assert mixture.log_likelihood == pytest.approx(-56023.37, abs=0.005)
    fitted = [*mixture.weights, *mixture.means, *mixture.sds, *mixture.borders]
    assert_allclose(fitted, [0.6614, 0.3386, 0.2969, 1.9578, 0.9220, 0.5496, 1.3847], atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_likelihood_is_exact_and_no_lower_than_that_of_converged_em(seed):
    random = np.random.default_rng(seed)
    values = draw(seed, [0.5, 0.3, 0.2], random.normal(0, 3, 3), random.uniform(0.3, 1, 3), 1000)
    mixture = fit_mixture(values, 3)
    densities = stats.norm.pdf(values[:, None], mixture.means, mixture.sds) @ mixture.weights
    assert mixture.log_likelihood == pytest.approx(np.log(densities).sum())
    peer = GaussianMixture(3, tol=1e-6, max_iter=300, random_state=0).fit(values[:, None])
    assert mixture.log_likelihood >= peer.score(values[:, None]) * len(values) - 1e-3


def test_units_and_missing_values_change_nothing():
    values = draw(0, [0.6, 0.4], [0, 3], [1, 0.5])
    moved = fit_mixture(np.r_[np.nan, 1e6 + 1e3 * values], 2)
    assert_allclose((moved.borders - 1e6) / 1e3, fit_mixture(values, 2).borders, atol=1e-4)


def test_bic_finds_the_number_of_components():
    mixtures = fit_mixtures(draw(1, [0.5, 0.3, 0.2], [0, 3, 6], [0.7, 0.7, 0.7]), range(1, 6))
    assert np.argmin([mixture.bic for mixture in mixtures]) == 2


@pytest.mark.parametrize(
    ("values", "components", "cause"),
    [([1, 1, 2], 2, "different values"), ([], 1, "different values"), ([1, 2, -np.inf], 1, "zeros"), ([1], 0, "1 to")],
)
def test_what_cannot_be_fitted_is_refused(values, components, cause):
    with pytest.raises(InputError, match=cause):
        fit_mixture(values, components)


def test_a_component_that_never_prevails_has_no_border():
    assert np.isnan(mixture_of([0.95, 0.05], [0, 0.5], [1, 0.9]).borders).all()


@pytest.mark.parametrize("sds", [(2, 0.3), (0.3, 2)])
def test_posteriors_rise_with_the_value_whichever_component_is_wider(sds):
    mixture = mixture_of([0.5, 0.5], [0, 2], sds)
    rule = bayes_rule(mixture, mixture)
    posteriors = rule.posteriors(np.linspace(-40, 40, 999))
    assert (np.diff(posteriors) >= 0).all()
    joint = stats.norm.pdf(1.0, [0, 2], sds)
    special = rule.posteriors(np.array([rule.border, 1.0, -np.inf, np.nan]))
    assert_allclose(special, [0.5, joint[1] / joint.sum(), 0, np.nan], atol=1e-5)


def test_more_components_divide_at_the_border_nearest_that_of_two():
    four = mixture_of([0.25] * 4, [0, 2, 4, 6], [0.5] * 4)
    assert bayes_rule(four, mixture_of([0.5, 0.5], [2, 7.4], [1, 1])).border == pytest.approx(5, abs=0.01)


def test_the_chi_square_test_rejects_only_a_wrong_mixture():
    values = draw(2, [0.6, 0.4], [0, 3], [1, 0.5])
    right, wrong = fit_mixture(values, 2), fit_mixture(values, 1)
    assert goodness_of_fit(right, values).p_value > 0.01
    rejected = goodness_of_fit(wrong, values)
    assert rejected.p_value < 1e-9
    assert rejected.largest_cdf_gap == pytest.approx(stats.kstest(values, wrong.cdf).statistic)


def test_two_groups_are_not_fitted_as_two_copies_of_one_gaussian():
    narrow = draw(0, [0.6, 0.4], [0, 1e5], [1, 0.5])
    assert_allclose(fit_mixture(narrow, 2).means, [0, 1e5], atol=0.2)
    tied = np.r_[np.zeros(900), draw(0, [1], [3], [1], 300)]
    assert_allclose(fit_mixture(tied, 2).means, [0, 3], atol=0.2)
