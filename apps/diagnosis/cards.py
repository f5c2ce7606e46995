"""What travels with a model. It names no patient, and is checked field by field when a model is imported."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from apps.analyses.targets import FollowUp
from cytocore.evaluation.results import Summary

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Count = Annotated[int, Meta(ge=1, le=10**9)]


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


class Context(Struct):
    """The `context` of an exported model's file."""

    version: Literal[1]
    name: Name
    notes: Annotated[str, Meta(max_length=100_000)]
    origin: Origin
    definition: dict[str, Any]
    fingerprints: list[Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]]


def fingerprints(hashes: Iterable[str]) -> list[str]:
    """Enough to recognise the same measurements again, without giving away the keys of stored files."""
    return [hashlib.sha256(f"trained on {each}".encode()).hexdigest()[:16] for each in hashes]
