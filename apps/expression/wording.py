from collections.abc import Sequence
from typing import Any

from apps.expression.models import ExpressionAnalysis

TWO_DECIMALS = {"": ".2f"}


def in_words(names: Sequence[str], most: int = 30) -> str:
    """`A, B and C`, or `A, B and 7 more`."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def strongest(gene: dict[str, Any], pairs: Sequence[Sequence[int]], names: Sequence[str]) -> dict[str, Any]:
    """A selected gene's largest difference, from the higher group to the lower."""
    pair = max(range(len(pairs)), key=lambda each: abs(gene["p_deg"][each] or 0) * gene["selected"][each])
    p_deg, cohens_d = gene["p_deg"][pair], gene["cohens_d"][pair]
    higher, lower = pairs[pair][:: -1 if p_deg and p_deg < 0 else 1]
    return {
        "higher_in": names[higher],
        "lower_in": names[lower],
        "p_deg": p_deg and abs(p_deg),
        "cohens_d": cohens_d and abs(cohens_d),
    }


def unstable_warning(analysis: ExpressionAnalysis) -> list[str]:
    result = analysis.job.result
    if result["stability"]["verdict"] == "unstable" and not result["groups"][-1]["known"]:
        return [f"The subgroups of {analysis} are unstable, so its genes may be chance findings."]
    return []
