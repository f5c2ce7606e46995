"""Pages of lists so long that counting them takes longer than the page."""

import hashlib
import re
from collections.abc import Sequence
from functools import partial

from django.apps import apps
from django.core.exceptions import EmptyResultSet
from django.core.paginator import EmptyPage, Page, Paginator
from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.audit.remembering import remembered
from apps.core.filters import Pagination
from apps.projects.models import Action, User
from apps.projects.pages import RestrictedAdmin, Row
from apps.projects.requests import UserRequest


def remembered_count(rows: QuerySet, user: User) -> int:
    """Counted again once the trail shows a change to a table and a column that the query names."""
    try:
        sql, params = rows.order_by().values("pk").query.sql_with_params()
    except EmptyResultSet:
        return 0
    names = set(re.findall(r'"(\w+)"', sql))
    reads = [model for model in apps.get_models(include_auto_created=True) if model._meta.db_table in names]
    key = "count:" + hashlib.sha256(repr([sql, params]).encode()).hexdigest()
    return remembered(user.project_ids(Action.VIEW), key, rows.count, reads, names)


class LongListAdmin(RestrictedAdmin[Row]):
    """For models whose changes the trail records."""

    def get_paginator(
        self, request: UserRequest, rows: QuerySet, per_page: int, orphans: int = 0, allow_empty_first_page: bool = True
    ) -> Paginator:
        paginator = Paginator(rows, per_page, orphans, allow_empty_first_page)
        paginator.count = remembered_count(rows, request.user)
        return paginator


class CountSparingPaginator(Paginator):
    """Whether a page has a next one never rests on a remembered count, so a reader who follows them misses no row."""

    def __init__(self, rows: QuerySet, per_page: int, user: User) -> None:
        super().__init__(rows, per_page)
        self.rows, self.user = rows, user

    def page(self, number: int | str) -> Page:
        if not str(number).isdecimal() or not 0 < int(number) < 10**9:
            return super().page(number)
        start = (int(number) - 1) * self.per_page
        rows = list(self.rows[start : start + self.per_page + 1])
        if start and not rows:
            raise EmptyPage
        seen = start + len(rows)
        self.count = max(seen, remembered_count(self.rows, self.user)) if len(rows) > self.per_page else seen
        return Page(rows[: self.per_page], int(number), self)


class LongListPagination(Pagination):
    """For models whose changes the trail records: a count is kept until the next one."""

    def paginate_queryset(
        self, queryset: QuerySet | Sequence, request: Request, view: APIView | None = None
    ) -> list | None:
        assert isinstance(request.user, User)
        self.django_paginator_class = partial(CountSparingPaginator, user=request.user)  # type: ignore[assignment]
        return super().paginate_queryset(queryset, request, view)
