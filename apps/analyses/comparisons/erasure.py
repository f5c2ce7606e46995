"""What a withdrawal takes from a comparison, beyond the patient's own rows."""

from collections.abc import Collection

from apps.analyses.comparisons import wording
from apps.analyses.comparisons.results import ComparisonResult

WITHDRAWN = "Withdrawn"
NOBODY_LEFT = "all patients of a group have withdrawn"


def forget_groups(result: ComparisonResult, names: Collection[str]) -> None:
    """The name and the effects of a group that held only withdrawn patients are their own values."""
    emptied = set()
    for number, comparison in enumerate(result.comparisons):
        if comparison.group in names:
            comparison.group = WITHDRAWN
            emptied.add(number)
        if comparison.against in names:
            comparison.against = WITHDRAWN
            emptied.add(number)
    for test in result.tests:
        if test.comparison in emptied:
            test.effect = test.effect_ci = test.p_value = test.q_value = None
            test.reason = NOBODY_LEFT
    result.tests.sort(key=lambda test: test.p_value is None)
    not_compared = tuple(wording.not_compared(name) for name in names)
    result.warnings = [warning for warning in result.warnings if not warning.startswith(not_compared)]
    result.headline = wording.headline(result)
