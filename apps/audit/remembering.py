"""Counts that are kept until the trail shows a change to what they were counted from."""

from collections.abc import Callable, Collection
from typing import TypeVar

from django.core.cache import cache
from django.db.models import Model

from apps.audit.models import CHANGES_TO_DATA, Act, Entry
from apps.audit.services import settled_position

Value = TypeVar("Value")
_MOST_CHANGES_LOOKED_AT = 500
_KEPT_SECONDS = 300  # since the trail leaves some tables out


def remembered(
    project_ids: Collection[int],
    key: str,
    compute: Callable[[], Value],
    reads: Collection[type[Model]] = (),
    columns: Collection[str] = (),
) -> Value:
    """The value, computed again once these projects' rows of the models that it `reads`, or else of any, change.

    If `columns` are named, an update of other columns is no change.
    """
    key = f"{key}:{','.join(map(str, sorted(project_ids)))}"
    if known := cache.get(key):
        position, changes, value = known
        if changes is not None and changes == _changes_since(project_ids, position, reads, columns):
            return value
    position = settled_position()
    changes = _changes_since(project_ids, position, reads, columns)
    value = compute()
    cache.set(key, (position, changes, value), _KEPT_SECONDS)
    return value


def _changes_since(
    project_ids: Collection[int], position: int, reads: Collection[type[Model]], columns: Collection[str]
) -> set[int] | None:
    """The ids of their entries. None if there are too many to look through."""
    since = Entry.objects.filter(CHANGES_TO_DATA, project__in=project_ids, pk__gt=position).order_by()
    entries = list(since.values_list("pk", "model", "action", "fields")[:_MOST_CHANGES_LOOKED_AT])
    if len(entries) == _MOST_CHANGES_LOOKED_AT:
        return None
    models = {model._meta.label_lower for model in reads}

    def matters(model: str, action: str, fields: list[str]) -> bool:
        if models and model not in models:
            return False
        return action != Act.UPDATE or not columns or any(field in columns for field in fields)

    return {pk for pk, model, action, fields in entries if matters(model, action, fields)}
