"""Whether a difference between groups could as well be one between batches."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from cytocore.comparison.design import Design
from cytocore.tables.roles import words
from cytocore.targets import number_patients

_BATCH = re.compile(
    r"\b(batch|site|cent(er|re)|hospital|lab|laboratory|plate|run|chip|lane|flow ?cell|lot|operator|instrument"
    r"|cytometer|scanner|(acquisition|processing|staining|experiment|scan) (date|day))\d*\b"
)
_OF_THE_BODY = re.compile(r"\b(tumou?r|biopsy|relapse|primary|disease|body|anatomic(al)?|metasta\w+|germinal)\b")
_UNEVEN = 0.1  # the p-value below which the groups are not spread evenly over the batches


def names_a_batch(annotation: str) -> bool:
    """Whether the name tells how, where or when samples were measured."""
    text = words(annotation)
    return bool(_BATCH.search(text)) and not _OF_THE_BODY.search(text)


def balance(design: Design, batches: Sequence[str | None]) -> Literal["even", "uneven", "confounded"]:
    """How the groups are spread over the samples' batches. They are confounded if no batch holds both."""
    known = {
        (unit, batches[row])
        for row, unit in zip(design.units.rows, design.units.numbers.tolist(), strict=True)
        if batches[row] is not None
    }
    names, groups = [name for _, name in known], [design.is_positive[unit] for unit, _ in known]
    if len(set(names)) < 2 or len(set(groups)) < 2:
        return "even"
    numbers = number_patients(names)
    table = np.column_stack([np.bincount(numbers, np.equal(groups, side)) for side in (False, True)])
    if table.sum() < 2 * len(table):  # nearly every patient has a value of their own, which is an id and no batch
        return "even"
    if not table.all(axis=1).any():
        return "confounded"
    # scipy.stats has this test, but takes longer to import than a job takes to queue.
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    p_value = chdtrc(len(table) - 1, np.sum((table - expected) ** 2 / expected))
    return "uneven" if p_value < _UNEVEN else "even"
