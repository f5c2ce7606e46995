"""The cohort's page, from which all work starts."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from django.contrib import admin
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse

from apps.cohorts.admin.lists import Column, per_project
from apps.cohorts.admin.people import links
from apps.cohorts.admin.samples import CLASS_FILTER
from apps.cohorts.models import Cohort
from apps.cohorts.summaries import CohortSummary, cohort_sizes, cohort_summary
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Table
from apps.projects.extensions import sections
from apps.projects.models import Action
from apps.projects.pages import DeletedObjects, RestrictedAdmin
from apps.projects.requests import UserRequest

MOST_BALANCES = 4
MOST_CLASSES = 8
MOST_JOBS = 6


class Bar(NamedTuple):
    label: str
    samples: int
    share: float
    url: str


@admin.register(Cohort)
class CohortAdmin(RestrictedAdmin[Cohort]):
    fields = ["project", "name", "description"]
    list_filter = ["project"]
    list_select_related = ["project"]
    search_fields = ["name", "description"]
    list_before_template = "cohorts/cohort_tools.html"
    empty_hint = "Import files, a feature table or an expression matrix to make the first."
    filled_by_imports = True

    def get_list_display(self, request: UserRequest) -> list[Column[Cohort]]:
        size = admin.display(description="Samples")(per_project(cohort_sizes))
        return ["name", size, "description", "project", "created"]

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view
        return [
            path("<int:object_id>/edit/", view(self.edit_view), name="cohorts_cohort_edit"),
            *super().get_urls(),
        ]

    def edit_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        return super().change_view(request, str(self.get_row(request, object_id, Action.CURATE).pk))

    def response_post_save_change(self, request: UserRequest, cohort: Cohort) -> HttpResponse:
        return redirect(cohort)

    response_post_save_add = response_post_save_change

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        if request.method == "POST":
            return super().change_view(request, object_id)
        cohort = self.get_row(request, object_id)
        summary = cohort_summary(cohort)
        balances = _balances(cohort, summary)
        context = {
            "cohort": cohort,
            "summary": summary,
            "may_curate": request.user.may(Action.CURATE, cohort.project_id),
            "samples_url": _samples_url(cohort),
            "import_query": urlencode({"project": cohort.project_id, "cohort_name": cohort.name}),
            "balances": list(balances.items()),
            "other_annotations": [each.name for each in summary.annotations if each.name not in balances],
            "formats": Table.formats,
            "left": sections(cohort, request, "left"),
            "right": sections(cohort, request, "right"),
            "sections": sections(cohort, request),
        }
        return self.render_page(request, "cohorts/cohort.html", cohort.name, original=cohort, **context)

    def get_deleted_objects(self, cohorts: Sequence[Cohort], request: UserRequest) -> DeletedObjects:
        listed = [f"The cohort {cohort}. Its samples stay in their study." for cohort in cohorts]
        results = Job.objects.filter(snapshot__cohort__in=cohorts).defer("result")[:MOST_JOBS]
        return listed, {"cohorts": len(cohorts)}, set(), [links([job]) for job in results]


def _samples_url(cohort: Cohort, query: dict[str, str] | None = None) -> str:
    return f"{reverse('admin:cohorts_sample_changelist')}?{urlencode({'cohort': cohort.pk, **(query or {})})}"


def _balances(cohort: Cohort, summary: CohortSummary) -> dict[str, list[Bar]]:
    balances = {}
    for annotation in [each for each in summary.annotations if each.classes][:MOST_BALANCES]:
        classes = annotation.classes.most_common()
        bars = [(value, count, {CLASS_FILTER + annotation.name: value}) for value, count in classes[:MOST_CLASSES]]
        if rest := classes[MOST_CLASSES:]:
            bars.append((f"{len(rest)} more", sum(count for _, count in rest), {}))
        if missing := summary.samples - annotation.samples:
            bars.append(("no value", missing, {"where": f"{annotation.name} ="}))
        shown = [
            Bar(value, count, count / summary.samples, _samples_url(cohort, query)) for value, count, query in bars
        ]
        balances[annotation.name] = shown
    return balances
