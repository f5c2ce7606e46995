"""Every refusal, from any layer, in one shape: a list of problems that each name their field."""

from collections.abc import Iterator

import msgspec
from django.core import exceptions as django
from django.db import DataError, IntegrityError, OperationalError
from django.db.models import ProtectedError, RestrictedError
from psycopg.errors import DeadlockDetected, ForeignKeyViolation
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from cytocore.errors import InputError

STALE_EDIT = "Someone else changed this after you opened it. Nothing was saved. Reload it and make your change again."


class Conflict(exceptions.APIException):
    status_code = 409
    default_code = "conflict"


class StaleEdit(exceptions.APIException):
    status_code = 412
    default_code = "stale"
    default_detail = STALE_EDIT


class Problem(msgspec.Struct):
    field: str | None  # nested fields are joined with dots
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


def problems(detail: object, field: str | None = None) -> Iterator[Problem]:
    """Flatten DRF's nested error detail."""
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from problems(inner, _nested_field(field, str(key)))
    elif isinstance(detail, list):
        for position, inner in enumerate(detail):
            yield from problems(inner, _nested_field(field, str(position)) if isinstance(inner, dict) else field)
    else:
        yield Problem(field, getattr(detail, "code", "invalid"), str(detail))


def _nested_field(outer: str | None, name: str) -> str | None:
    if name in ("non_field_errors", "__all__"):
        return outer
    return f"{outer}.{name}" if outer else name


def refusal_of(error: Exception) -> str | None:
    """What to tell the user of a page or a command, or None for a fault in the program."""
    if isinstance(error, InputError):
        return str(error)
    refusal = _as_api_error(error)
    return describe(refusal) if isinstance(refusal, exceptions.APIException) else None


def describe(error: InputError | exceptions.APIException) -> str:
    """The refusal as text, for a command or a page."""
    if isinstance(error, InputError):
        return str(error)
    return " ".join(map(str, problems(error.detail)))


def _as_api_error(error: Exception) -> Exception:
    match error:
        case InputError():
            return exceptions.ValidationError({error.field or "non_field_errors": str(error)})
        case django.ValidationError():
            return exceptions.ValidationError(serializers.as_serializer_error(error))
        case ProtectedError() | RestrictedError():
            return Conflict("Other records depend on this one, so it cannot be deleted.")
        case IntegrityError(__cause__=ForeignKeyViolation()) | OperationalError(__cause__=DeadlockDetected()):
            return Conflict("Someone else changed these records at the same moment. Nothing was saved. Try again.")
        case django.ObjectDoesNotExist():
            return exceptions.NotFound("This record has been deleted meanwhile.")
        case IntegrityError():
            return Conflict("This conflicts with a record that already exists.")
        case DataError():
            return exceptions.ParseError("A value is out of range.")
        case django.SuspiciousOperation() | RecursionError():
            return exceptions.ParseError("The request is too large or too deeply nested.")
    return error


def handle_api_error(error: Exception, context: dict[str, object]) -> Response | None:
    from rest_framework.views import exception_handler  # DRF's views import the settings that name this module

    response = exception_handler(_as_api_error(error), context)
    if response is not None:
        detail = response.data.get("detail", response.data) if isinstance(response.data, dict) else response.data
        response.data = {"errors": msgspec.to_builtins(list(problems(detail)))}
    return response
