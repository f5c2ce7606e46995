"""A job's parameters, declared once for its code, the API's schema, the admin's form and the command line."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypedDict, dataclass_transform

import msgspec
from rest_framework import serializers

from apps.core.serializers import StrictSerializer

# The stubs of Django REST framework allow only text in a style.
Style = dict[str, Any]
ADVANCED: Style = {"advanced": True}


class Optionality(TypedDict):
    default: None
    allow_null: bool
    style: Style


def optional(placeholder: str = "", *, advanced: bool = False) -> Optionality:
    """The arguments of a field that may be left out. The form shows the placeholder in it."""
    style: Style = {"advanced": advanced}
    if placeholder:
        style["placeholder"] = placeholder
    return {"default": None, "allow_null": True, "style": style}


def asked(field: serializers.Field) -> Any:
    """Declares a parameter that users give through this field. Its default also fills in jobs that predate it."""
    if field.required:
        return dataclasses.field(metadata={"field": field})
    return dataclasses.field(default_factory=lambda: copy.copy(field.default), metadata={"field": field})


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Params:
    """Every subclass is a frozen dataclass, whose fields are each `asked`."""

    shown_first: ClassVar[tuple[str, ...]] = ()  # on the form; the others follow as they are declared

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def fields(cls) -> dict[str, serializers.Field]:
        declared = {each.name: each.metadata["field"] for each in dataclasses.fields(cls) if each.metadata}
        return {name: declared[name] for name in [*cls.shown_first, *declared]}

    @classmethod
    def serializer(cls, data: object = serializers.empty, **context: object) -> serializers.Serializer:
        serializer = StrictSerializer(data=data, context=context)
        for name, field in cls.fields().items():
            serializer.fields[name] = copy.deepcopy(field)
        return serializer

    @classmethod
    def from_json(cls, stored: Mapping[str, object]) -> Self:
        return msgspec.convert(stored, cls)

    def to_json(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in [*self.shown_first, *vars(self)]}
