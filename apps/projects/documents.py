"""JSON documents that are read and written whole."""

from typing import Any, TypeVar

import msgspec
from django.db import models

from apps.core.encoding import encode

Document = TypeVar("Document")


class DocumentField(models.Field[Document, Document]):
    """Unlike jsonb it keeps the order of keys, and takes NumPy values. NaN and infinities are stored as null."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "editable": False})

    def get_internal_type(self) -> str:
        return "TextField"

    def get_placeholder(self, *_: object) -> str:
        """Having one keeps `bulk_create` from packing documents into an array, whose quotes psycopg escapes slowly."""
        return "%s"

    def from_db_value(self, value: str | None, *_: object) -> object:
        return None if value is None else msgspec.json.decode(value)

    def get_prep_value(self, value: object) -> str | None:
        return None if value is None else encode(value).decode()
