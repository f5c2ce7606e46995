"""What travels with a model. It names no patient, and is checked field by field when a model is imported."""

import hashlib
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct, field

from apps.analyses.targets import FollowUp
from cytocore.evaluation.results import Summary

FEWEST_EVENTS = 200  # in a tube on which a call rests, unless the training samples had fewer

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Range: TypeAlias = tuple[float, float, float]  # at 5, 50 and 95% of a class's training samples
Quantiles: TypeAlias = tuple[float, float, float, float, float]  # at 1, 10, 50, 90 and 99% of a channel's events
Outcome: TypeAlias = Literal["held", "failed", "inconclusive"]


class Recalibrated(Struct):
    """How a version came from the one before."""

    cohort: Name
    date: Name
    patients_by_class: dict[str, Count]
    errors_before: int
    errors_after: int  # each patient called by a recalibration on the others
    sensitivity: Share | None = None  # that its threshold aims at


class Origin(Struct):
    label: Name
    cohort: Name
    snapshot: Name
    trained: Name
    software: Name
    sample_count: Count
    patients_by_class: dict[str, Count]
    preprocessing: list[str]
    validation: Summary | None
    warnings: list[str]
    methods: str
    follow_up: FollowUp | None = None  # of a model of a time to an event, whose `label` names the event
    recalibrations: list[Recalibrated] = []
    # What had happened to its training samples by the time that it left the installation that trained it.
    withdrawn: Annotated[int, Meta(ge=0)] = 0
    corrected: Annotated[int, Meta(ge=0)] = 0


class AlignmentFacts(Struct):
    agreement: float  # the share of the training samples' calls that survive alignment
    is_safe: bool


class Card(Struct):
    classes: list[str]
    positive: str | None
    source: Literal["events", "features"]
    tubes: list[str]
    needs: list[str]
    parameters: dict[str, bool | int | float | str]
    origin: Origin
    threshold: float | None = None  # of two classes: a higher probability, or score, is called positive
    alignment: AlignmentFacts | None = None


class Profile(Struct):
    """What the training samples were like, for reading a new sample against them. Release 0.1.0 stored none."""

    markers: dict[str, dict[str, Range]] = {}  # by marker and class
    channels: dict[str, Quantiles] = {}  # of the median sample
    # Half of what small training tubes held. Where that is not known, half of what the quality check expects.
    fewest_events: Annotated[int, Meta(ge=1, le=FEWEST_EVENTS)] = FEWEST_EVENTS // 2


class Tested(Struct):
    """An evaluation, as it travels."""

    cohort: Name
    date: date
    outcome: Outcome
    headline: Annotated[str, Meta(max_length=2000)]


class Context(Struct):
    """The `context` of an exported model's file."""

    version: Literal[1, 2]
    name: Name
    notes: Annotated[str, Meta(max_length=100_000)]
    origin: Origin
    definition: dict[str, object]
    fingerprints: list[Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]]
    profile: Profile = field(default_factory=Profile)
    evaluations: Annotated[list[Tested], Meta(max_length=1000)] = []


def fingerprints(hashes: Iterable[str]) -> list[str]:
    """Enough to recognise the same measurements again, without giving away the keys of stored files."""
    return [hashlib.sha256(f"trained on {each}".encode()).hexdigest()[:16] for each in hashes]
