"""What the lists of this app share."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.http import Http404, HttpResponse
from django.urls import path, reverse
from django.utils.html import format_html_join

from apps.cohorts import exports
from apps.projects.pages import RestrictedAdmin


def per_project(count: Callable[[int], dict[int, int]]) -> Callable[[Any], str]:
    """A row's count, from counts that are fetched once for each project on the page."""
    counts = cache(count)
    return lambda row: f"{counts(row.project_id).get(row.pk, 0):,}"


class ExportsList(RestrictedAdmin):
    """A list whose rows, as filtered, download as a table."""

    list_before_template = "cohorts/list_exports.html"

    def table(self, rows: Any) -> Any:
        raise NotImplementedError

    def get_urls(self) -> list[Any]:
        view, name = self.admin_site.admin_view(self.export_view), f"cohorts_{self.opts.model_name}_export"
        return [path("export.<slug:extension>", view, name=name), *super().get_urls()]

    def export_view(self, request: Any, extension: str) -> HttpResponse:
        try:
            rows = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters as error:
            raise Http404 from error
        return exports.download(self.table(rows), extension)


def download_links(route: str, row: Any) -> str:
    files = ((reverse(route, args=[row.pk, extension]), extension.upper()) for extension in ("csv", "xlsx"))
    return format_html_join(" ", '<a class="cp-link" href="{}">{}</a>', files)
