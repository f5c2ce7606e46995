import numpy as np
import pytest

from cytocore import InputError
from cytocore.expression.agreement import Findings, compare, pair_groups

MEANS = np.array([[0.9, 0.9, 0.9, 0.5], [0.1, 0.1, 0.1, 0.5]])
FIRST = Findings(["JAG1", "C5AR1", "CD9", "KIT"], ["APL", "AML"], MEANS, np.array([[True, True, True, False]]))


def test_groups_pair_by_name_whatever_their_order_and_signs_decide_the_verdict():
    means = np.array([[0.2, 0.8, 0.9], [0.7, 0.1, 0.1]])
    second = Findings(["JAG1", "C5AR1", "KIT"], ["aml", "apl"], means, np.ones((1, 3), bool))
    findings = compare(FIRST, second, pair_groups(FIRST, second))
    verdicts = {"JAG1": "agree", "C5AR1": "conflict", "CD9": "first only", "KIT": "second only"}
    assert {each.gene: each.verdict for each in findings} == verdicts
    assert (findings[0].first, findings[0].second) == pytest.approx((1.6, 1.0))


def test_groups_of_other_names_are_never_taken_for_each_other():
    with pytest.raises(InputError, match="counterpart"):
        pair_groups(FIRST, Findings(FIRST.genes, ["male", "female"], MEANS, FIRST.selected))
