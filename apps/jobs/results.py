"""What a job gives: a typed, versioned structure, which the API publishes with its schema."""

import copy
from collections.abc import Collection, Iterator
from typing import Self, TypedDict, TypeVar

import msgspec

Value = TypeVar("Value")


class SampleIds(TypedDict):
    sample_id: int
    sample: str
    patient: str


class SampleRow(msgspec.Struct, kw_only=True):
    """Whatever a result says of one person is such a row, in a list. That is how withdrawal finds it."""

    sample_id: int
    sample: str
    patient: str


class Result(msgspec.Struct, kw_only=True):
    """JSON has no NaN or infinity, so a number that can be undefined is declared `float | None`.

    When a kind's result changes so that stored ones no longer fit, it raises the default of `version`, and its
    `upgrade` converts them.
    """

    version: int = 1
    headline: str

    def without(self, sample_ids: Collection[int]) -> Self:
        """The result once these samples are withdrawn.

        Override it to blank as well what describes them alone, such as a count of one or the mean of their group.
        """
        return _without(self, sample_ids)


def sample_rows(value: object) -> Iterator[SampleRow]:
    if isinstance(value, SampleRow):
        yield value
    elif isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            yield from sample_rows(getattr(value, name))
    elif isinstance(value, list | dict):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from sample_rows(entry)


def _without(value: Value, sample_ids: Collection[int]) -> Value:
    value = copy.copy(value)
    if isinstance(value, msgspec.Struct):
        for name in value.__struct_fields__:
            msgspec.structs.force_setattr(value, name, _without(getattr(value, name), sample_ids))
    elif isinstance(value, dict):
        value.update({key: _without(entry, sample_ids) for key, entry in value.items()})
    elif isinstance(value, list):
        kept = [entry for entry in value if not (isinstance(entry, SampleRow) and entry.sample_id in sample_ids)]
        value[:] = [_without(entry, sample_ids) for entry in kept]
    return value
