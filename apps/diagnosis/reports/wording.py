"""Small phrases that the reports share."""

import re
from collections.abc import Mapping, Sequence

from apps.core.wording import joined, plural
from cytocore.evaluation.results import Interval
from cytocore.predictors.registry import METHODS


def named(name: str) -> str:
    """A class such as "+" or "1" would get lost in a sentence."""
    return name if name[:1].isalpha() else f"“{name}”"


def patients(by_class: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {named(name)}" for name, number in by_class.items())


def steps(preprocessing: Sequence[str]) -> str:
    return " ".join(step.rstrip(".") + "." for step in preprocessing)


def interval(limits: Interval) -> str:
    return f"{limits[0]:.3f} to {limits[1]:.3f}"


def title(method: str) -> str:
    return METHODS[method].title


def tubes(names: Sequence[str]) -> str:
    if len(names) > 6:
        return plural(len(names), "tube")
    numbers = [re.sub(r"^T(?=\d+$)", "", name) for name in names]
    return f"{'tube' if len(names) == 1 else 'tubes'} {joined(numbers)}"
