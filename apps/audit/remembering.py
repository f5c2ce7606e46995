"""Counts that are kept until the trail shows a change to what they were counted from."""

from collections.abc import Callable, Collection
from typing import TypeVar

from django.core.cache import cache
from django.db.models import Model

from apps.audit.models import CHANGES_TO_DATA, Entry
from apps.audit.services import latest_change

Value = TypeVar("Value")
_MOST_CHANGES_LOOKED_AT = 500


def remembered(
    project_ids: Collection[int],
    key: str,
    compute: Callable[[], Value],
    reads: Collection[type[Model]] = (),
    seconds: int = 300,
) -> Value:
    """The value, computed again once these projects' rows of the models that it `reads`, or else of any, change.

    A slow transaction can commit an earlier entry of the trail unnoticed, so the value also expires.
    """
    now = {project: latest_change(project) for project in sorted(project_ids)}
    key = f"{key}:{','.join(map(str, now))}"
    if known := cache.get(key):
        then, value = known
        if not any(_has_changed(project, then[project], now[project], reads) for project in now):
            return value
    value = compute()
    cache.set(key, (now, value), seconds)
    return value


def _has_changed(project_id: int, then: int, now: int, reads: Collection[type[Model]]) -> bool:
    if then >= now or not reads:
        return then != now
    since = Entry.objects.filter(CHANGES_TO_DATA, project=project_id, pk__gt=then).values_list("model", flat=True)
    changed = list(since[:_MOST_CHANGES_LOOKED_AT])
    # An import is slow, so its entries may be older than `then`. Its last one is about the import itself.
    is_much = len(changed) == _MOST_CHANGES_LOOKED_AT or "imports.import" in changed
    return is_much or any(model._meta.label_lower in changed for model in reads)
