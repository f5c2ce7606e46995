import numpy as np
import pytest
from scipy import stats

from cytocore.expression.survival import survival_by_group
from cytocore.targets import define_survival


def test_the_logrank_test_is_that_of_scipy_and_a_patient_counts_once():
    random = np.random.default_rng(0)
    groups = np.arange(60) % 2 * 2
    time, event = random.exponential(10 + 4 * groups).round(), random.random(60) < 0.7
    twice = np.r_[np.arange(60), np.arange(60)]
    curves, p_value = survival_by_group(define_survival(time[twice], event[twice], twice), groups[twice], list("ABC"))
    expected = stats.logrank(
        *(stats.CensoredData.right_censored(time[own], ~event[own]) for own in (groups == 0, groups == 2))
    )
    assert p_value == pytest.approx(expected.pvalue)
    assert {group: curve.patients for group, curve in curves.items()} == {0: 30, 2: 30}
