"""Cards that later apps add to the pages of a cohort and of a sample."""

from collections.abc import Callable
from typing import Any, TypeAlias

Section: TypeAlias = Callable[[Any, Any], str]  # the row and the request give safe HTML, or nothing

COHORT_SECTIONS: list[Section] = []
SAMPLE_SECTIONS: list[Section] = []


def cohort_section(section: Section) -> Section:
    COHORT_SECTIONS.append(section)
    return section


def sample_section(section: Section) -> Section:
    SAMPLE_SECTIONS.append(section)
    return section
