"""What the lists of this app share."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Model, QuerySet
from django.http import Http404, HttpResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html_join

from apps.audit.pagination import LongListAdmin
from apps.cohorts import exports
from apps.jobs.reports.blocks import Table
from apps.projects.models import ProjectOwned
from apps.projects.requests import UserRequest

Row = TypeVar("Row", bound=ProjectOwned)
# A column of a list: the name of a field or a method, or a function of the row.
Column = str | Callable[[Row], str]


def per_project(count: Callable[[int], dict[int, int]]) -> Callable[[ProjectOwned], str]:
    """A row's count, from counts that are fetched once for each project on the page."""
    counts = cache(count)
    return lambda row: f"{counts(row.project_id).get(row.pk, 0):,}"


class ExportsList(LongListAdmin[Row]):
    """A list whose rows, as filtered, download as a table."""

    list_before_template = "cohorts/list_exports.html"

    def table(self, rows: QuerySet[Row]) -> Table:
        raise NotImplementedError

    def get_urls(self) -> list[URLPattern]:
        view, name = self.admin_site.admin_view(self.export_view), f"cohorts_{self.opts.model_name}_export"
        return [path("export.<slug:extension>", view, name=name), *super().get_urls()]

    def export_view(self, request: UserRequest, extension: str) -> HttpResponse:
        try:
            rows = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters as error:
            raise Http404 from error
        return exports.download(self.table(rows), extension)


def download_links(route: str, row: Model) -> str:
    files = ((reverse(route, args=[row.pk, extension]), extension.upper()) for extension in ("csv", "xlsx"))
    return format_html_join(" ", '<a class="cp-link" href="{}">{}</a>', files)
