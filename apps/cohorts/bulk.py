"""Inserts many rows in one statement, several times quicker than building a model for each."""

from typing import Any

from django.db import connection, models


def insert(model: type[models.Model], **columns: Any) -> list[int]:
    """A list gives each row its own value, and anything else all rows the same. Gives the new ids, in order."""
    count = next(len(values) for values in columns.values() if isinstance(values, list))
    if not count:
        return []
    fields: list[Any] = [model._meta.get_field(name) for name in columns]
    arrays = [
        [field.get_db_prep_save(value, connection) for value in values]
        if isinstance(values, list)
        else [field.get_db_prep_save(values, connection)] * count
        for field, values in zip(fields, columns.values(), strict=True)
    ]
    names = ", ".join(connection.ops.quote_name(field.column) for field in fields)
    # Without its length, since a cast to varchar(n) would cut a value that the column refuses.
    types = ", ".join(f"%s::{field.db_type(connection).partition('(')[0]}[]" for field in fields)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {model._meta.db_table} ({names}) SELECT * FROM unnest({types}) RETURNING id", arrays
        )
        return [row[0] for row in cursor.fetchall()]
