"""Writes many rows in one statement, several times quicker than the ORM's own ways."""

from collections.abc import Mapping, Sequence

from django.db import connection, connections, models


def insert(model: type[models.Model], **columns: object) -> list[int]:
    """A list gives each row its own value, and anything else all rows the same. Gives the new ids, in order."""
    count = next(len(values) for values in columns.values() if isinstance(values, list))
    if not count:
        return []
    lists = {name: values if isinstance(values, list) else [values] * count for name, values in columns.items()}
    names, rows, arrays = _as_rows(model, lists)
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {model._meta.db_table} ({names}) SELECT * FROM {rows} RETURNING id", arrays)
        return [row[0] for row in cursor.fetchall()]


def update(model: type[models.Model], changed: Sequence[models.Model], columns: Sequence[str]) -> None:
    if not changed:
        return
    names, rows, arrays = _as_rows(model, {name: [getattr(row, name) for row in changed] for name in ("id", *columns)})
    settings = ", ".join(f'"{name}" = new."{name}"' for name in columns)
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {model._meta.db_table} old SET {settings} FROM {rows} new ({names}) WHERE old.id = new.id", arrays
        )


def _as_rows(model: type[models.Model], columns: Mapping[str, Sequence[object]]) -> tuple[str, str, list[list[object]]]:
    database = connections["default"]  # looked up once, and not through the proxy for every value
    by_name = {name: field for field in model._meta.concrete_fields for name in (field.name, field.attname)}
    fields = [by_name[name] for name in columns]
    arrays = [
        [field.get_db_prep_save(value, database) for value in values]
        for field, values in zip(fields, columns.values(), strict=True)
    ]
    # Without its length, since a cast to varchar(n) would cut a value that the column refuses.
    types = ", ".join(f"%s::{str(field.db_type(database)).partition('(')[0]}[]" for field in fields)
    return ", ".join(f'"{field.column}"' for field in fields), f"unnest({types})", arrays
