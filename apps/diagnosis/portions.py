"""How the folds of a job that learns are shared out among its parts."""

from math import ceil
from operator import itemgetter
from typing import Literal, TypeAlias

from django.conf import settings
from msgspec import Struct

from apps.analyses.analysis import params_of
from apps.diagnosis.params import CrossValidationParams, LearningParams
from apps.jobs.models import Job
from cytocore.predictors.registry import METHODS, Method

MOST_IN_A_PART = 10  # repeats or permutations; projects take turns between parts
Unit: TypeAlias = Literal["repeats", "permutations"]


class Portion(Struct):
    """A part's share of one method's repeats or permutations."""

    method: str
    unit: Unit
    start: int
    stop: int


def split_folds(job: Job) -> list[Portion]:
    """The methods take turns, so that early parts tell how long all will take."""
    params = params_of(job, LearningParams)
    totals: dict[Unit, int] = {"repeats": params.first_repeats}
    if isinstance(params, CrossValidationParams):
        totals["permutations"] = params.permutations
    parts: list[tuple[float, Portion]] = []
    for method in params.method_names:
        for unit, total in totals.items():
            count = _part_count(METHODS[method], unit, total)
            for part in range(count):
                start, stop = total * part // count, total * (part + 1) // count
                parts.append((part / count, Portion(method, unit, start, stop)))
    return [portion for _, portion in sorted(parts, key=itemgetter(0))]


def _part_count(method: Method, unit: Unit, total: int) -> int:
    """A method that reads every event anew does so once for all the repeats of a part, but for each permutation."""
    if method.rereads_events and unit == "permutations":
        return total
    wanted = settings.PARTS_PER_METHOD // 2 if method.rereads_events else settings.PARTS_PER_METHOD
    return min(total, max(wanted, ceil(total / MOST_IN_A_PART)))
