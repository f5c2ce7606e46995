"""What every request's parameters are checked by."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.validators import UniqueTogetherValidator

CSRF_FIELD = "csrfmiddlewaretoken"  # the admin posts forms to the API


class StrictSerializer(serializers.Serializer):
    """Refuses a key that it does not know: ignoring a misspelt `read_only` would do the opposite of what was meant."""

    def to_internal_value(self, data: object) -> dict[str, object]:
        if isinstance(data, Mapping) and (unknown := [name for name in data if name not in (*self.fields, CSRF_FIELD)]):
            known = ", ".join(name for name, field in self.fields.items() if not field.read_only) or "none"
            message = [f"No such parameter. There are: {known}."]
            raise serializers.ValidationError(dict.fromkeys(unknown, message), "unknown")
        return super().to_internal_value(data)


class StrictModelSerializer(StrictSerializer, serializers.ModelSerializer):
    def get_unique_together_validators(self) -> list[UniqueTogetherValidator]:
        return []  # `check_constraints` names the field


def check_constraints(row: models.Model) -> None:
    """A broken constraint is reported on the last field that it covers: the name, and not its project or study."""
    for constraint in row._meta.constraints:
        try:
            constraint.validate(type(row), row)
        except ValidationError as error:
            fields, expressions = getattr(constraint, "fields", ()), getattr(constraint, "expressions", ())
            covered = [*fields, *(each.source_expressions[0].name for each in expressions[-1:])]  # Lower("name")
            field = covered[-1] if covered else "non_field_errors"
            raise serializers.ValidationError({field: error.messages}, "unique" if covered else "invalid") from None


def valid_data(serializer: serializers.Serializer) -> Any:
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


def valid_body(serializer: type[serializers.Serializer], request: Request, *, partial: bool = False) -> Any:
    return valid_data(serializer(data=request.data, context={"request": request}, partial=partial))


def valid_query(serializer: type[serializers.Serializer], request: Request) -> Any:
    return valid_data(serializer(data=request.query_params, context={"request": request}))
