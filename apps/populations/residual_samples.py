"""Which samples of a snapshot are normal marrows, which diagnostic samples, and which follow-ups of whom."""

import operator
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.panels.file_names import natural_order
from cytocore.tables.values import date_readings, parse_number

VISIT_NAMES = ("visit", "day", "timepoint", "time point", "date")
_CONDITION = re.compile(r"(.+?)\s*(!=|<=|>=|=|<|>)\s*(.*)")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    """Such as `visit = day 0`. It is judged on the frozen annotations, so that a job can run again."""

    name: str
    sign: str
    value: str

    @classmethod
    def parse(cls, text: str, frozen: SnapshotContent, field: str) -> "Condition":
        parts = _CONDITION.fullmatch(text.strip())
        if parts is None:
            raise InputError(f'"{text}" is not a condition such as "visit = day 0".', field=field)
        return cls(frozen.annotation(parts[1], field=field), parts[2], parts[3])

    def holds(self, member: Member) -> bool:
        own = member.annotations.get(self.name, "")
        if not own:  # a missing value meets only `name =`, and not even `name != x`
            return self.sign == "=" and not self.value
        if not self.value:
            return self.sign == "!="
        if self.sign in _COMPARISONS:
            left, right = _quantity(own), _quantity(self.value)
            return left is not None and right is not None and _COMPARISONS[self.sign](left, right)
        is_equal = any(_same(own, choice.strip()) for choice in self.value.split("|"))
        return is_equal if self.sign == "=" else not is_equal


@dataclass(frozen=True)
class Course:
    """One patient's samples: the diagnostic one, then the others in the order of their visits."""

    diagnosis: Member | None
    samples: list[Member]


def choose_normals(members: Sequence[Member], normal: Condition) -> list[Member]:
    """One sample for each person, since a limit of detection must tell how people differ."""
    first: dict[int, Member] = {}
    for member in filter(normal.holds, members):
        first.setdefault(member.patient_id, member)
    return list(first.values())


def courses(members: Sequence[Member], normal: Condition, diagnosis: Condition | None, visit: str) -> list[Course]:
    by_patient = defaultdict(list)
    for member in members:
        if not normal.holds(member):
            by_patient[member.patient_id].append(member)
    found = []
    for own in by_patient.values():
        own.sort(key=lambda member: visit_order(member.annotations.get(visit, "")))
        diagnostic = next(filter(diagnosis.holds, own), None) if diagnosis else None
        follow_ups = [member for member in own if member is not diagnostic]
        found.append(Course(diagnostic, [diagnostic, *follow_ups] if diagnostic else follow_ups))
    return found


def visit_order(visit: str) -> tuple[float, list[tuple[int, str]]]:
    """By date or number, and else so that "day 28" comes before "day 100"."""
    quantity = _quantity(visit)
    return (0, natural_order(visit)) if quantity is None else (quantity, [])


def _quantity(text: str) -> float | None:
    """A number, or a date as one that sorts like it."""
    if (number := parse_number(text)) is not None:
        return number
    readings = date_readings([text]) if text else []
    if len(readings) != 1:  # no date, or one whose day and month could be swapped
        return None
    day = readings[0][text][:10]
    return float(day.replace("-", ""))  # 2024-03-01 becomes 20240301


def _same(first: str, second: str) -> bool:
    if fold(first) == fold(second):
        return True
    quantity = _quantity(first)
    return quantity is not None and quantity == _quantity(second)
