"""What an analysis is to predict or compare, read from annotations as people write them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Self

from msgspec import Struct
from rest_framework import serializers

from apps.analyses.analysis import params_of
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.analyses.params import AnnotationField
from apps.cohorts.models import AnnotationKind
from apps.jobs.forms import Choices
from apps.jobs.models import Job
from apps.jobs.params import Params, asked, optional
from apps.jobs.results import SampleIds
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables import follow_up as spelling
from cytocore.tables.values import is_missing, number_of

if TYPE_CHECKING:
    from cytocore.targets import Survival

DIAGNOSIS_NAMES = ("label", "diagnosis", "class", "condition", "disease", "health status")
OTHER_LABEL_NAMES = ("status", "outcome", "group")


class FollowUpParams(Params):
    time: str | None = asked(
        AnnotationField(
            help_text="In place of a label: how long each patient was followed, or the date on which that ended.",
            **optional(),
        )
    )
    event: str | None = asked(
        AnnotationField(
            help_text="Whether follow-up ended in the event, such as death or relapse, or the date of that event.",
            **optional(),
        )
    )
    start: str | None = asked(
        AnnotationField(
            help_text="If the time is a date: the date from which it is counted, such as that of the diagnosis.",
            **optional(advanced=True),
        )
    )
    event_values: list[str] | None = asked(
        serializers.ListField(
            child=serializers.CharField(),
            allow_empty=False,
            help_text="The values that mean the event happened, where they could be read either way. Others are "
            "censored.",
            **optional(advanced=True),
        )
    )

    def following(self, follow_up: "FollowUp") -> Self:
        """With these settled. A coding that needed no question is left to be read anew, as a cohort gains values."""
        return replace(self, time=follow_up.time, event=follow_up.event, start=follow_up.start)


class FollowUp(Struct, kw_only=True):
    """How a cohort's annotations give a time to an event."""

    time: str
    event: str
    start: str | None = None  # if `time` holds dates
    event_values: list[str] | None = None  # None if `event` holds the event's date
    unit: str | None = None  # "days", "weeks", "months" or "years", where the sheet says

    @classmethod
    def settle(cls, frozen: SnapshotContent, params: FollowUpParams) -> "FollowUp":
        """What the parameters leave open is taken from the cohort, or else asked for."""
        time, event = params.time, params.event
        if not (time and event):
            pairs = [pair for pair in follow_ups(frozen) if time == pair[0] or event == pair[1]]
            if len(pairs) != 1:
                raise InputError('A time to an event needs both "time" and "event".', field="event" if time else "time")
            time, event = pairs[0]
        if time == event:
            raise InputError("The time and the event must be two annotations.", field="event")
        has_dates = frozen.annotations[time] == AnnotationKind.DATE
        if not has_dates and params.start:
            raise InputError(f'"{time}" holds no dates, so it needs no start.', field="start")
        if not has_dates and not any(map(spelling.parse_duration, _values(frozen, time))):
            raise InputError(f'"{time}" holds neither durations nor dates.', field="time")
        if frozen.annotations[event] != AnnotationKind.DATE:
            event_values = _event_values(frozen, event, params.event_values)
        elif has_dates:
            event_values = None
        else:
            raise InputError(f'"{event}" holds dates, so the time must be the date of the last contact.', field="time")
        return cls(
            time=time,
            event=event,
            start=_start(frozen, params.start, {time, event}) if has_dates else None,
            event_values=event_values,
            unit="days" if has_dates else spelling.time_unit(time, _values(frozen, time)),
        )

    @property
    def time_label(self) -> str:
        if self.start:
            return f"Days from {self.start}"
        return f"{self.time} ({self.unit})" if self.unit and self.unit not in self.time.casefold() else self.time

    def lacks(self, member: Member) -> str | None:
        """Why the member cannot take part, if so."""
        needed = [self.start, self._end(member), None if self.event_values is None else self.event]
        for name in filter(None, needed):
            if is_missing(member.annotations.get(name, "")):
                return f'has no value for "{name}"'
        duration = self._duration(member)
        if duration is None:
            return f'has no exact duration in "{self.time}"'
        return "has a follow-up that ends before it starts" if duration < 0 else None

    def target(self, members: Sequence[Member]) -> "Survival":
        """Of members who lack nothing."""
        from cytocore.targets import define_survival

        times = [self._duration(member) or 0.0 for member in members]
        events = [self._had_event(member) for member in members]
        return define_survival(times, events, [member.patient_id for member in members])

    def _had_event(self, member: Member) -> bool:
        if self.event_values is None:
            return bool(member.annotations.get(self.event))
        return member.annotations[self.event] in self.event_values

    def _end(self, member: Member) -> str:
        """The annotation that ends this member's follow-up."""
        return self.event if self.event_values is None and self._had_event(member) else self.time

    def _duration(self, member: Member) -> float | None:
        end = member.annotations[self._end(member)]
        if self.start:
            return (date.fromisoformat(end) - date.fromisoformat(member.annotations[self.start])).days
        return spelling.duration_in(self.unit, end)


def follow_up_of(job: Job) -> FollowUp | None:
    params = params_of(job, FollowUpParams)
    return FollowUp.settle(job.snapshot.frozen, params) if params.time else None


def likely_label(frozen: SnapshotContent) -> str | None:
    """The annotation with a label's usual name, or the only one. The event of a follow-up is no label."""
    events = {event for _, event in follow_ups(frozen)}
    names = [name for name in frozen.categorical if name not in events]
    by_spelling = {name.casefold().replace("_", " "): name for name in names}
    usual = DIAGNOSIS_NAMES if events else DIAGNOSIS_NAMES + OTHER_LABEL_NAMES
    found = [by_spelling[name] for name in usual if name in by_spelling]
    if events:
        return next((name for name in found if len(_values(frozen, name)) > 1), None)
    return next(iter(found), names[0] if len(names) == 1 else None)


def likely_follow_up(frozen: SnapshotContent) -> FollowUpParams | None:
    """Overall survival, or the cohort's only follow-up."""
    pairs = follow_ups(frozen)
    pairs = [pair for pair in pairs if spelling.is_overall_survival(pair[0])] or pairs
    if len(pairs) != 1:
        return None
    time, event = pairs[0]
    return FollowUpParams(time=time, event=event)


def follow_ups(frozen: SnapshotContent) -> list[tuple[str, str]]:
    """The annotations that look like a time with its event, by their names and their values."""
    dates = {name for name, kind in frozen.annotations.items() if kind == AnnotationKind.DATE}
    times = [
        name
        for name in frozen.annotations
        if spelling.names_a_time(name) and (name in dates or spelling.are_durations(_values(frozen, name)))
    ]
    events = [
        name
        for name in frozen.categorical
        if spelling.names_an_event(name) and spelling.are_event_codes(_values(frozen, name))
    ]
    return spelling.pair_up([name for name in times if name not in events], events)


def follow_up_choices(frozen: SnapshotContent) -> dict[str, Choices]:
    """What a form offers for the `FollowUpParams`."""
    dates = [name for name, kind in frozen.annotations.items() if kind == AnnotationKind.DATE]
    durations = [
        name
        for name, kind in frozen.annotations.items()
        if kind == AnnotationKind.NUMBER or (name not in dates and spelling.names_a_time(name))
    ]
    offered = {"time": durations + dates, "event": frozen.categorical + dates, "start": dates}
    return {
        field: [(name, name) for name in dict.fromkeys(names)] or [("", "None")] for field, names in offered.items()
    }


def typed_values(frozen: SnapshotContent, members: Sequence[Member], name: str) -> list[str | float | None]:
    """Each member's value: text for a category, and a number for a number or a date. A bound counts as its limit."""
    kind, texts = frozen.annotations[name], [member.annotations.get(name) for member in members]
    if kind == AnnotationKind.NUMBER:
        return [number_of(text) if text else None for text in texts]
    if kind == AnnotationKind.DATE:
        return [date.fromisoformat(text).toordinal() if text else None for text in texts]
    return [text or None for text in texts]


def emptied_classes(frozen: SnapshotContent, name: str | None, leaving: Sequence[SampleIds]) -> set[str]:
    """The annotation's values that no member has but those who are leaving."""
    if name is None:
        return set()
    gone = {sample["sample_id"] for sample in leaving}
    values = {member.sample_id: member.annotations[name] for member in frozen.members if name in member.annotations}
    return set(values.values()) - {value for sample_id, value in values.items() if sample_id not in gone}


def match_values(typed: Sequence[str], present: Sequence[str], refusal: str, field: str) -> list[str]:
    """The values that were meant. A form splits its text at commas, so "AML, NOS" may come in pieces."""

    def key(text: str) -> str:
        return re.sub(r"\s*,\s*", ",", fold(text))

    known = {key(value): value for value in present}
    matched, rest = [], list(typed)
    while rest:
        joined = [key(",".join(rest[:count])) for count in range(len(rest) + 1)]
        count = max((count for count, text in enumerate(joined) if count and text in known), default=0)
        if not count:
            raise InputError(refusal.format(value=rest[0], known=", ".join(sorted(present)[:30])), field=field)
        matched.append(known[joined[count]])
        rest = rest[count:]
    return matched


def _values(frozen: SnapshotContent, name: str) -> list[str]:
    """The different ones, in order."""
    return sorted(text for text in {each.annotations.get(name, "") for each in frozen.members} if not is_missing(text))


def _event_values(frozen: SnapshotContent, event: str, given: Sequence[str] | None) -> list[str]:
    present = _values(frozen, event)
    if given:
        return match_values(given, present, 'No event is "{value}". The values are: {known}.', "event_values")
    if (found := spelling.event_values(event, present)) is None:
        raise InputError(
            f'Say which values of "{event}" mean that the event happened: set "event_values" to one or more of '
            f"{', '.join(present[:12])}. The others count as censored.",
            field="event_values",
        )
    return found


def _start(frozen: SnapshotContent, given: str | None, ends: set[str]) -> str:
    dates = [name for name, kind in frozen.annotations.items() if kind == AnnotationKind.DATE and name not in ends]
    likely = [given] if given else [name for name in dates if spelling.names_a_start(name)]
    if len(likely) != 1 or likely[0] not in dates:
        raise InputError(
            f'The time is a date, so set "start" to the date from which it is counted. The other dates are: '
            f"{', '.join(dates) or 'none'}.",
            field="start",
        )
    return likely[0]
