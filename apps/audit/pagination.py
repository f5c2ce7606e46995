"""Pages of lists so long that counting them takes longer than the page."""

import hashlib
from collections.abc import Sequence
from functools import partial

from django.apps import apps
from django.core.paginator import EmptyPage, Page, Paginator
from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.audit.remembering import remembered
from apps.core.filters import Pagination
from apps.projects.models import Action, User


class CountSparingPaginator(Paginator):
    """Whether a page has a next one never rests on a remembered count, so a reader who follows them misses no row."""

    def __init__(self, rows: QuerySet, per_page: int, user: User) -> None:
        super().__init__(rows, per_page)
        self.rows = rows
        self.project_ids = user.project_ids(Action.VIEW)

    def page(self, number: int | str) -> Page:
        if not str(number).isdecimal() or not 0 < int(number) < 10**9:
            return super().page(number)
        start = (int(number) - 1) * self.per_page
        rows = list(self.rows[start : start + self.per_page + 1])
        if start and not rows:
            raise EmptyPage
        seen = start + len(rows)
        self.count = max(seen, self._remembered_count()) if len(rows) > self.per_page else seen
        return Page(rows[: self.per_page], int(number), self)

    def _remembered_count(self) -> int:
        sql, params = self.rows.query.sql_with_params()
        reads = [model for model in apps.get_models(include_auto_created=True) if f'"{model._meta.db_table}"' in sql]
        key = "count:" + hashlib.sha256(repr([sql, params]).encode()).hexdigest()
        return remembered(self.project_ids, key, self.rows.count, reads, seconds=60)


class LongListPagination(Pagination):
    """For models whose changes the trail records: a count is kept until the next one, and for a minute at most."""

    def paginate_queryset(
        self, queryset: QuerySet | Sequence, request: Request, view: APIView | None = None
    ) -> list | None:
        assert isinstance(request.user, User)
        self.django_paginator_class = partial(CountSparingPaginator, user=request.user)  # type: ignore[assignment]
        return super().paginate_queryset(queryset, request, view)
