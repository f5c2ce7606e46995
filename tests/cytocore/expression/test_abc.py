import json

import numpy as np
import pytest

from cytocore import InputError, abc_analysis


def sets(values):
    result = abc_analysis(values)
    return result.a.tolist(), result.b.tolist(), result.c.tolist()


def test_the_sets_are_those_of_r(reference_data):
    cases = json.loads((reference_data / "reference/abc.json").read_text())
    assert len(cases) == 24
    for case in cases:
        assert sets(case["input"]) == tuple(sorted(case[name]) for name in "ABC"), case["name"]


@pytest.mark.parametrize(("values", "largest"), [([100, 1, 1], [0]), ([1, 9, 9, 9, 9, 2], [1, 2, 3, 4])])
def test_the_largest_values_form_a_where_r_leaves_it_empty(values, largest):
    assert sets(values)[0] == largest


@pytest.mark.parametrize("values", [[], [3], [2, 2, 2], [0, 0], [-1, -2, 0]])
def test_equal_values_have_no_important_few(values):
    assert sets(values) == ([], list(range(len(values))), [])


@pytest.mark.parametrize("seed", range(20))
def test_the_sets_are_ordered_and_hold_all_but_the_missing(seed):
    random = np.random.default_rng(seed)
    values = random.lognormal(size=random.integers(4, 300))
    values[0] = np.nan
    a, b, c = sets(values)
    assert sorted(a + b + c) == list(range(1, len(values)))
    assert values[a].min() > values[b + c].max()
    assert values[a + b].min() > values[c].max(initial=0)
    assert sets(values * 1024) == (a, b, c)


def test_infinite_values_are_refused():
    with pytest.raises(InputError, match="finite"):
        abc_analysis([1, np.inf])
