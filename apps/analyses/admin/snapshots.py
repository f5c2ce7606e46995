from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import URLPattern, path

from apps.analyses.models import Snapshot
from apps.analyses.snapshots import snapshot_table
from apps.cohorts import exports
from apps.cohorts.admin.lists import download_links
from apps.projects.pages import ReadOnlyAdmin
from apps.projects.requests import UserRequest


@admin.register(Snapshot)
class SnapshotAdmin(ReadOnlyAdmin[Snapshot]):
    list_display = ["__str__", "cohort", "job", "size", "withdrawn"]
    list_filter = ["cohort"]
    list_select_related = ["cohort", "job"]
    fields = ["cohort", "job", "digest", "size", "withdrawn", "download"]
    empty_hint = "Starting a job freezes its cohort in a snapshot."

    def get_queryset(self, request: UserRequest) -> QuerySet[Snapshot]:
        return super().get_queryset(request).select_related("job").defer(*Snapshot.BULKY, "job__result")

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.export_view)
        return [
            path("<int:object_id>/samples.<slug:extension>", view, name="analyses_snapshot_export"),
            *super().get_urls(),
        ]

    def export_view(self, request: UserRequest, object_id: int, extension: str) -> HttpResponse:
        return exports.download(snapshot_table(self.get_row(request, object_id)), extension)

    @admin.display(description="Its samples and labels")
    def download(self, snapshot: Snapshot) -> str:
        return download_links("admin:analyses_snapshot_export", snapshot)
