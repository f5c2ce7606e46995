"""Puts the trail's triggers on every audited table, so that no way of writing can skip it."""

from collections.abc import Iterator
from pathlib import Path

from django.apps import apps
from django.db import connection
from django.db.models import Model
from psycopg import sql

from apps.projects.documents import DocumentField
from apps.projects.models import Project

TRANSITIONS = {
    "insert": "NEW TABLE new_rows",
    "update": "OLD TABLE old_rows NEW TABLE new_rows",
    "delete": "OLD TABLE old_rows",
}


def install(**_: object) -> None:
    tables = set(connection.introspection.table_names())
    if "audit_entry" not in tables:
        return
    statements = [Path(__file__).with_suffix(".sql").read_text()]
    for model in apps.get_models(include_auto_created=True):
        declarer = model._meta.auto_created  # a many-to-many table follows the model that declares it
        owner = declarer if isinstance(declarer, type) else model
        if getattr(owner, "audited", False) and model._meta.db_table in tables:
            statements += _triggers(model, owner)
    with connection.cursor() as cursor:
        cursor.execute("\n".join(statements))


def _triggers(model: type[Model], owner: type[Model]) -> Iterator[str]:
    documents = [field.column for field in model._meta.concrete_fields if isinstance(field, DocumentField)]
    values = [
        model._meta.label_lower,
        _project(model, owner),
        getattr(model, "trail_subject", "NULL"),
        _sample(model),
        *documents,
        *getattr(model, "values_kept_from_trail", ()),
    ]
    arguments = ", ".join(map(sql.quote, values))
    for event, transition in TRANSITIONS.items():
        yield (
            f"CREATE OR REPLACE TRIGGER audit_{event} AFTER {event} ON {model._meta.db_table} "
            f"REFERENCING {transition} EXECUTE FUNCTION audit_record({arguments});"
        )


def _project(model: type[Model], owner: type[Model]) -> str:
    if owner is not model and hasattr(owner, "project"):
        link = f"(whole ->> '{owner._meta.model_name}_id')::bigint"
        return f"(SELECT project_id FROM {owner._meta.db_table} WHERE id = {link})"
    return f"(whole ->> '{'id' if model is Project else 'project_id'}')::bigint"


def _sample(model: type[Model]) -> str:
    """A row may belong to a sample through its parent, as an adjusted gate does through its tube."""
    if model._meta.label_lower == "cohorts.sample":
        return "(whole ->> 'id')::bigint"
    if not hasattr(model, "sample_id"):
        for field in model._meta.concrete_fields:
            parent = field.related_model
            if isinstance(parent, type) and hasattr(parent, "sample_id") and not field.null:
                link = f"(whole ->> '{field.column}')::bigint"
                return f"(SELECT sample_id FROM {parent._meta.db_table} WHERE id = {link})"
    return "(whole ->> 'sample_id')::bigint"
