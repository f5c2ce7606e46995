"""Feature tables, and their card on a cohort's page."""

from collections.abc import Sequence

from django.contrib import admin
from django.http import HttpResponse
from django.template.loader import render_to_string
from django.urls import URLPattern, path

from apps.cohorts import deletion, exports
from apps.cohorts.admin.lists import download_links
from apps.cohorts.admin.people import links
from apps.cohorts.models import Cohort, Sample
from apps.imports import feature_tables
from apps.imports.feature_tables import tables_of
from apps.imports.models import FeatureSet
from apps.jobs.reports.blocks import Table
from apps.projects.pages import DeletedObjects, RestrictedAdmin
from apps.projects.requests import UserRequest


@admin.register(FeatureSet)
class FeatureSetAdmin(RestrictedAdmin[FeatureSet]):
    list_display = ["name", "width", "download", "project", "created"]
    list_filter = ["project"]
    list_select_related = ["project"]
    search_fields = ["name"]
    fields = ["name", "project", "download", "width", "feature_names"]
    readonly_fields = ["download", "width", "feature_names"]
    actions = None
    empty_hint = "Import a table of statistics from a gating program, with a row for each sample."
    filled_by_imports = True

    def has_add_permission(self, request: UserRequest, obj: FeatureSet | None = None) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.export_view)
        return [
            path("<int:object_id>/values.<slug:extension>", view, name="imports_featureset_export"),
            *super().get_urls(),
        ]

    def export_view(self, request: UserRequest, object_id: int, extension: str) -> HttpResponse:
        table, cohort = self.get_row(request, object_id), request.GET.get("cohort", "")
        samples = Sample.objects.filter(cohorts=int(cohort)) if cohort.isdecimal() else Sample.objects.all()
        return exports.download(feature_tables.export(table, samples), extension)

    def download(self, table: FeatureSet) -> str:
        return download_links("admin:imports_featureset_export", table)

    @admin.display(description="Features")
    def feature_names(self, table: FeatureSet) -> str:
        return ", ".join(table.features[:500]) + (", …" if table.width > 500 else "")

    def get_deleted_objects(self, tables: Sequence[FeatureSet], request: UserRequest) -> DeletedObjects:
        listed = [f"The table {table}, with every sample's values" for table in tables]
        return (
            listed,
            {"feature tables": len(tables)},
            set(),
            [links([job]) for job in deletion.jobs_using(tables)],
        )

    def delete_model(self, request: UserRequest, table: FeatureSet) -> None:
        feature_tables.delete_table(user=request.user, table=table)


def tables_section(cohort: Cohort, request: UserRequest) -> str:
    tables = list(tables_of(cohort))
    context = {"tables": tables, "cohort": cohort, "formats": Table.formats}
    return render_to_string("imports/tables.html", context) if tables else ""
