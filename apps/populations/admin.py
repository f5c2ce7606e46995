from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from rest_framework import serializers

from apps.cohorts.models import Cohort
from apps.jobs.forms import ParamsForm
from apps.jobs.reports.blocks import Report
from apps.jobs.reports.views import ReportPages
from apps.populations import services
from apps.populations.models import PopulationSet, current_sets
from apps.populations.reports.sets import set_report
from apps.projects.models import Action
from apps.projects.pages import ReadOnlyAdmin
from apps.projects.requests import UserRequest
from cytocore.errors import InputError


class ApplicationSerializer(serializers.Serializer):
    cohort = serializers.IntegerField(help_text="Its samples need the same tubes and markers.")


@admin.register(PopulationSet)
class PopulationSetAdmin(ReportPages, ReadOnlyAdmin):
    list_display = ["name", "version", "cohort", "author", "created"]
    list_filter = ["cohort", "project"]
    list_select_related = ["cohort", "author"]
    search_fields = ["name", "cohort__name"]
    empty_hint = "Open a cohort, choose Find populations, and save what it finds."

    def get_queryset(self, request: UserRequest) -> QuerySet[PopulationSet]:
        return super().get_queryset(request).defer("content", "reading")

    def present(self, row: PopulationSet) -> Report:
        return set_report(row)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view
        return [
            path("<int:object_id>/apply/", view(self.apply_view), name="populations_populationset_apply"),
            path("<int:object_id>/remove/", view(self.remove_view), name="populations_populationset_remove"),
            *super().get_urls(),
        ]

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        saved = self.get_row(request, object_id)
        context = self.report_context(request, saved)
        return self.render_page(request, "populations/set.html", str(saved), original=saved, **context)

    def apply_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        saved = self.get_row(request, object_id, Action.ANALYSE)
        cohorts = Cohort.objects.restrict(request.user).filter(project=saved.project_id)
        form = ParamsForm(
            ApplicationSerializer(), request.POST or None, choices={"cohort": list(cohorts.values_list("pk", "name"))}
        )
        if request.method == "POST" and form.is_valid():
            try:
                cohort = cohorts.get(pk=form.params["cohort"])
                return redirect(services.save_set(user=request.user, based_on=saved, cohort=cohort))
            except InputError as error:
                form.refuse(error)
        description = (
            "The cohort gets this version as its own. Its events go to the same clusters, under the same recipe."
        )
        context = {"form": form, "description": description, "back_url": saved.get_absolute_url(), "submit": "Apply"}
        return self.render_page(request, "jobs/form.html", f"Apply {saved}", original=saved, **context)

    def remove_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        saved = self.get_row(request, object_id, Action.ANALYSE)
        if request.method != "POST":
            return self.render_page(request, "populations/remove.html", f"Delete {saved.name}", original=saved)
        services.delete_set(user=request.user, version=saved)
        messages.success(request, f"“{saved.name}” was deleted.")
        return redirect(saved.cohort)


def sets_section(cohort: Cohort, request: UserRequest) -> str:
    sets = list(current_sets(cohort).defer("content", "reading"))
    return render_to_string("populations/section.html", {"sets": sets}) if sets else ""
