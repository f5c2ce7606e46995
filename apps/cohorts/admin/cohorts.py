"""The cohort's page, from which all work starts; snapshots; and feature tables."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import path, reverse
from django.utils.html import format_html_join

from apps.cohorts import deletion, exports
from apps.cohorts.admin.lists import per_project
from apps.cohorts.admin.people import links
from apps.cohorts.admin.samples import CLASS_FILTER
from apps.cohorts.analyses.analysis import analyses
from apps.cohorts.analyses.pages import StartsAnalyses
from apps.cohorts.features.source import tables_of
from apps.cohorts.models import AnnotationKind, Cohort, FeatureSet, Sample, Snapshot
from apps.cohorts.overview import FORMATS, MOST_SAMPLES, overview_file
from apps.cohorts.sections import COHORT_SECTIONS
from apps.cohorts.summaries import CohortSummary, cohort_sizes, cohort_summary
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Table
from apps.projects.models import Action
from apps.projects.pages import ReadOnlyAdmin, RestrictedAdmin
from cytocore.errors import InputError

MOST_BALANCES = 4
MOST_CLASSES = 8
MOST_JOBS = 6


@admin.register(Cohort)
class CohortAdmin(StartsAnalyses):
    fields = ["project", "name", "description"]
    list_filter = ["project"]
    list_select_related = ["project"]
    search_fields = ["name", "description"]
    list_before_template = "cohorts/cohort_tools.html"
    empty_hint = "Import files, a feature table or an expression matrix to make the first."
    filled_by_imports = True

    def get_list_display(self, request: Any) -> list[Any]:
        size = admin.display(description="Samples")(per_project(cohort_sizes))
        return ["name", size, "description", "project", "created"]

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view
        return [
            path("<int:object_id>/edit/", view(self.edit_view), name="cohorts_cohort_edit"),
            path("<int:object_id>/overview.<slug:extension>", view(self.overview_view), name="cohorts_cohort_overview"),
            *super().get_urls(),
        ]

    def edit_view(self, request: Any, object_id: int) -> HttpResponse:
        return super().change_view(request, str(self.get_row(request, object_id, Action.CURATE).pk))

    def response_post_save_change(self, request: Any, cohort: Cohort) -> Any:
        return redirect(cohort)

    response_post_save_add = response_post_save_change

    def change_view(self, request: Any, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "POST":
            return super().change_view(request, object_id, *args, **kwargs)
        cohort = self.get_row(request, object_id)
        summary = cohort_summary(cohort)
        kinds = set(summary.datasets.values())
        if kinds == {"expression"}:  # its CD genes then serve as features
            kinds.add("features")
        may_analyse = request.user.may(Action.ANALYSE, cohort.project_id)
        balances = _balances(cohort, summary)
        colours = [each.name for each in summary.annotations if each.kind != AnnotationKind.TEXT]
        context = {
            "cohort": cohort,
            "summary": summary,
            # An analysis that names no source, such as a prediction, reads what a model was trained on.
            "analyses": [
                kind
                for kind in sorted(analyses().values(), key=lambda kind: kind.place)
                if may_analyse and kinds & set(kind.sources or ("events", "features"))
            ],
            "may_curate": request.user.may(Action.CURATE, cohort.project_id),
            "samples_url": _samples_url(cohort),
            "import_query": urlencode({"project": cohort.project_id, "cohort_name": cohort.name}),
            "balances": list(balances.items()),
            "other_annotations": [each.name for each in summary.annotations if each.name not in balances],
            "colours": colours,
            "overview_query": urlencode(
                {"colour": next(iter(colours), ""), "dataset": next(iter(summary.datasets), "")}
            ),
            "formats": Table.formats,
            "figure_formats": FORMATS,
            "most_plotted": MOST_SAMPLES,
            "tables": tables_of(cohort) if "features" in kinds else [],
            "jobs": Job.objects.filter(snapshot__cohort=cohort).defer("result")[:MOST_JOBS],
            "sections": [section(cohort, request) for section in COHORT_SECTIONS],
        }
        return self.render_page(request, "cohorts/cohort.html", cohort.name, original=cohort, **context)

    def get_deleted_objects(self, cohorts: Any, request: Any) -> Any:
        listed = [f"The cohort {cohort}. Its samples stay in their study." for cohort in cohorts]
        results = Job.objects.filter(snapshot__cohort__in=cohorts).defer("result")[:MOST_JOBS]
        return listed, {"cohorts": len(cohorts)}, set(), [links([job]) for job in results]

    def overview_view(self, request: Any, object_id: int, extension: str) -> HttpResponse:
        cohort = self.get_row(request, object_id)
        try:
            return overview_file(cohort, request.GET.get("dataset"), request.GET.get("colour"), extension)
        except InputError as error:  # the page has only an image to say it in
            return HttpResponse(render_to_string("cohorts/notice.svg", {"text": str(error)}), "image/svg+xml")


def _samples_url(cohort: Cohort, query: dict[str, str] | None = None) -> str:
    return f"{reverse('admin:cohorts_sample_changelist')}?{urlencode({'cohort': cohort.pk, **(query or {})})}"


def _balances(cohort: Cohort, summary: CohortSummary) -> dict[str, list[Any]]:
    balances = {}
    for annotation in [each for each in summary.annotations if each.classes][:MOST_BALANCES]:
        classes = annotation.classes.most_common()
        bars = [(value, count, {CLASS_FILTER + annotation.name: value}) for value, count in classes[:MOST_CLASSES]]
        if rest := classes[MOST_CLASSES:]:
            bars.append((f"{len(rest)} more", sum(count for _, count in rest), {}))
        if missing := summary.samples - annotation.samples:
            bars.append(("no value", missing, {"where": f"{annotation.name} ="}))
        shown = [(value, count, count / summary.samples, _samples_url(cohort, query)) for value, count, query in bars]
        balances[annotation.name] = shown
    return balances


@admin.register(Snapshot)
class SnapshotAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "cohort", "job", "size", "withdrawn"]
    list_filter = ["cohort"]
    list_select_related = ["cohort", "job"]
    fields = ["cohort", "job", "digest", "size", "withdrawn", "download"]
    empty_hint = "Starting a job freezes its cohort in a snapshot."

    def get_queryset(self, request: Any) -> Any:
        return super().get_queryset(request).select_related("job").defer("content", "job__result")

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.export_view)
        return [
            path("<int:object_id>/samples.<slug:extension>", view, name="cohorts_snapshot_export"),
            *super().get_urls(),
        ]

    def export_view(self, request: Any, object_id: int, extension: str) -> HttpResponse:
        return exports.download(exports.snapshot_table(self.get_row(request, object_id)), extension)

    @admin.display(description="Its samples and labels")
    def download(self, snapshot: Snapshot) -> str:
        return _download_links("admin:cohorts_snapshot_export", snapshot)


@admin.register(FeatureSet)
class FeatureSetAdmin(RestrictedAdmin):
    list_display = ["name", "width", "download", "project", "created"]
    list_filter = ["project"]
    list_select_related = ["project"]
    search_fields = ["name"]
    fields = ["name", "project", "download", "width", "feature_names"]
    readonly_fields = ["download", "width", "feature_names"]
    actions = None
    empty_hint = "Import a table of statistics from a gating program, with a row for each sample."
    filled_by_imports = True

    def has_add_permission(self, request: Any, obj: Any = None) -> bool:
        return False

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.export_view)
        return [
            path("<int:object_id>/values.<slug:extension>", view, name="cohorts_featureset_export"),
            *super().get_urls(),
        ]

    def export_view(self, request: Any, object_id: int, extension: str) -> HttpResponse:
        table, cohort = self.get_row(request, object_id), request.GET.get("cohort", "")
        samples = Sample.objects.filter(cohorts=cohort) if cohort.isdecimal() else Sample.objects.all()
        return exports.download(exports.feature_table(table, samples), extension)

    def download(self, table: FeatureSet) -> str:
        return _download_links("admin:cohorts_featureset_export", table)

    @admin.display(description="Features")
    def feature_names(self, table: FeatureSet) -> str:
        return ", ".join(table.features[:500]) + (", …" if table.width > 500 else "")

    def get_deleted_objects(self, tables: Any, request: Any) -> Any:
        listed = [f"The table {table}, with every sample's values" for table in tables]
        return (
            listed,
            {"feature tables": len(tables)},
            set(),
            [links([job]) for job in deletion.jobs_using_tables(tables)],
        )

    def delete_model(self, request: Any, table: FeatureSet) -> None:
        deletion.delete_feature_table(user=request.user, table=table)


def _download_links(route: str, row: Any) -> str:
    files = ((reverse(route, args=[row.pk, extension]), extension.upper()) for extension in ("csv", "xlsx"))
    return format_html_join(" ", '<a class="cp-link" href="{}">{}</a>', files)
