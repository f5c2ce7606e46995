from collections import Counter

import pytest

from apps.imports.annotating import likely_typos


@pytest.mark.parametrize(("lone", "usual"), [("amll", "aml"), ("nromal", "normal"), ("Helthy", "Healthy")])
def test_a_lone_class_spelled_like_a_common_one_is_queried(lone, usual):
    assert likely_typos("label", Counter({usual: 8, lone: 1})) == [
        f'Only one sample has the label "{lone}", and 8 have "{usual}". Is it a typing error?'
    ]


@pytest.mark.parametrize(
    ("lone", "usual"),
    [("ALL", "AML"), ("T-ALL", "B-ALL"), ("abnormal", "normal"), ("batch 12", "batch 11"), ("NPM1 -", "NPM1 +")],
)
def test_a_rare_class_is_not_taken_for_a_typo(lone, usual):
    assert likely_typos("label", Counter({usual: 8, lone: 1})) == []
