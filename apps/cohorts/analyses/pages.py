"""The form that starts a job from its cohort."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from rest_framework.exceptions import APIException

from apps.cohorts.analyses.analysis import analyses
from apps.cohorts.analyses.services import queue_analysis
from apps.cohorts.analyses.snapshots import freeze
from apps.jobs.forms import ParamsForm
from apps.projects.models import Action
from apps.projects.pages import RestrictedAdmin
from cytocore.errors import InputError


class StartsAnalyses(RestrictedAdmin):
    """Gives the cohort's admin `admin:cohorts_cohort_analyse`. A query string fills the form in."""

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.analyse_view)
        return [path("<int:object_id>/analyse/<slug:kind>/", view, name="cohorts_cohort_analyse"), *super().get_urls()]

    def analyse_view(self, request: Any, object_id: int, kind: str) -> HttpResponse:
        cohort = self.get_row(request, object_id, Action.ANALYSE)
        analysis = analyses().get(kind)
        if analysis is None:
            raise Http404
        frozen = freeze(cohort)
        choices = analysis.choices(frozen)
        asked = {name: values if len(values) > 1 else values[0] for name, values in request.GET.lists()}
        form = ParamsForm(
            analysis.params(context={"user": request.user, "project": cohort.project}),
            request.POST or None,
            choices=choices,
            initial=analysis.initial(frozen) | asked,
        )
        if "dataset" in form.fields and len(choices["dataset"]) < 2:
            del form.fields["dataset"]
        if request.method == "POST" and form.is_valid():
            try:
                return redirect(queue_analysis(user=request.user, cohort=cohort, kind=kind, params=form.params))
            except (InputError, APIException) as error:
                form.refuse(error)
        context = {"form": form, "description": analysis.description, "back_url": cohort.get_absolute_url()}
        return self.render_page(request, "jobs/form.html", f"{analysis.title}: {cohort}", original=cohort, **context)
