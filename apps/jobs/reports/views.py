"""A row's report as a page, a printable file and downloads, in the admin and in the API."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict, TypeVar

from django.contrib.staticfiles import finders
from django.http import Http404, HttpResponse
from django.template.loader import render_to_string
from django.urls import URLPattern, path, reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.services import latest_change
from apps.core.renderers import attachment
from apps.core.waiting import heavy_work
from apps.files import cache
from apps.jobs.reports.blocks import Button, Report, Table
from apps.jobs.reports.listing import Listing
from apps.projects.models import Restricted
from apps.projects.pages import RestrictedAdmin
from apps.projects.requests import UserRequest
from apps.projects.viewsets import RestrictedViewSet
from cytocore import __version__

Row = TypeVar("Row", bound=Restricted)


class ReportContext(TypedDict):
    report: Report
    buttons: list[Button]
    report_url: str
    files_url: str
    tables_url: str


def printable(title: str, report: Report) -> HttpResponse:
    """One HTML file that needs nothing else."""
    style = Path(str(finders.find("core/workbench.css"))).read_text()
    context = {"title": title, "report": report, "style": style, "printing": True}
    with heavy_work():
        return HttpResponse(render_to_string("jobs/printable.html", context))


def report_file(row: Row, name: str, present: Callable[[Row], Report]) -> HttpResponse:
    """Figures are kept until anything in the project changes, so a page that is seen again draws nothing."""
    extension = name.rpartition(".")[2]

    def make() -> bytes:
        with heavy_work():
            block = present(row).files.get(name)
            if block is None:
                raise Http404("The report has no such file.")
            return block.content(extension)

    if extension not in ("svg", "png"):
        return attachment(name, make())
    inputs = [row._meta.label, row.pk, name, latest_change(row.project_id), __version__]
    path = cache.folder(row.project_id) / "figures" / hashlib.sha256(repr(inputs).encode()).hexdigest()
    return attachment(name, cache.cached_bytes(path, make))


class ReportPages(RestrictedAdmin[Row]):
    """Templates show the report with `jobs/report.html` and `report_context`."""

    def present(self, row: Row) -> Report:
        raise NotImplementedError

    def get_urls(self) -> list[URLPattern]:
        view, name = self.admin_site.admin_view, f"{self.opts.app_label}_{self.opts.model_name}"
        return [
            path("<int:object_id>/report/", view(self.printable_view), name=f"{name}_report"),
            path("<int:object_id>/files/<str:name>", view(self.file_view), name=f"{name}_file"),
            path("<int:object_id>/tables/<slug:key>/", view(self.table_view), name=f"{name}_table"),
            *super().get_urls(),
        ]

    def table_view(self, request: UserRequest, object_id: int, key: str) -> HttpResponse:
        """One table with all its rows, to search, sort and leaf through."""
        row = self.get_row(request, object_id)
        with heavy_work():
            table = self.present(row).files.get(f"{key}.csv")
            if not isinstance(table, Table):
                raise Http404("The report has no such table.")
            listing = Listing.of(table, request.GET)
        return self.render_page(request, "jobs/listing.html", table.title, listing=listing, original=row)

    def printable_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        row = self.get_row(request, object_id)
        return printable(str(row), self.present(row))

    def file_view(self, request: UserRequest, object_id: int, name: str) -> HttpResponse:
        return report_file(self.get_row(request, object_id), name, self.present)

    def report_context(self, request: UserRequest, row: Row) -> ReportContext:
        report = self.present(row)
        report_url = reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_report", args=[row.pk])
        return ReportContext(
            report=report,
            buttons=[button for button in report.buttons if request.user.may(button.needs, row.project_id)],
            report_url=report_url,
            files_url=report_url.removesuffix("report/") + "files/",
            tables_url=report_url.removesuffix("report/") + "tables/",
        )


class ReportFileSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    url = serializers.URLField()


class ReportEndpoints(RestrictedViewSet[Row]):
    def present(self, row: Row) -> Report:
        raise NotImplementedError

    @extend_schema(responses={(200, "text/html"): OpenApiTypes.STR})
    @action(detail=True)
    def report(self, request: Request, pk: str) -> HttpResponse:
        """A self-contained, printable report."""
        row = self.get_object()
        return printable(str(row), self.present(row))

    @extend_schema(responses=ReportFileSerializer(many=True), filters=False)
    @action(detail=True, pagination_class=None)
    def files(self, request: Request, pk: str) -> Response:
        """The report's figures and tables, in each format."""
        files = self.present(self.get_object()).files
        return Response(
            [
                {"name": name, "title": block.title, "url": request.build_absolute_uri(f"{name}/")}
                for name, block in files.items()
            ]
        )

    @extend_schema(
        parameters=[OpenApiParameter("name", str, OpenApiParameter.PATH)],
        responses={(200, "*/*"): OpenApiTypes.BINARY},
    )
    @action(detail=True, url_path=r"files/(?P<name>[^/]+)")
    def file(self, request: Request, pk: str, name: str) -> HttpResponse:
        """One figure or table."""
        return report_file(self.get_object(), name, self.present)
