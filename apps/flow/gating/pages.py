"""A tube's plots, on which gates are drawn, and the recipe of the cohort that it is seen in."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import path, reverse
from rest_framework.exceptions import APIException

from apps.cohorts.models import Cohort
from apps.core.errors import describe
from apps.core.renderers import attachment
from apps.flow.gating import steps
from apps.flow.gating.api import PRESETS, GatesUploadSerializer, MatrixUploadSerializer, valid
from apps.flow.models import Setup, Tube
from apps.jobs.forms import ParamsForm
from apps.projects.models import Action, require
from apps.projects.pages import RestrictedAdmin
from cytocore.errors import InputError

MAX_SIBLINGS = 40


class GatingPages(RestrictedAdmin):
    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view
        return [
            path("<int:object_id>/plot/", view(self.plot_view), name="flow_tube_plot"),
            path("<int:object_id>/recipe/", view(self.recipe_view), name="flow_tube_recipe"),
            *super().get_urls(),
        ]

    def plot_view(self, request: Any, object_id: int) -> HttpResponse:
        tube = self.get_row(request, object_id)
        cohort, cohorts = _cohort(request, tube)
        alike = Tube.objects.filter(panel_tube=tube.panel_tube_id, project=tube.project_id)
        ids = (alike.filter(sample__cohorts=cohort) if cohort else alike).values_list("pk", flat=True)
        siblings = tube.sample.tubes.select_related("panel_tube").order_by("panel_tube", "pk")
        return self.render_page(
            request,
            "flow/gating/tube.html",
            str(tube),
            tube=tube,
            cohort=cohort,
            cohorts=cohorts,
            siblings=siblings[:MAX_SIBLINGS],
            previous=ids.filter(pk__lt=tube.pk).last(),
            next=ids.filter(pk__gt=tube.pk).first(),
            may_edit=cohort and self.allows(request, Action.CURATE, tube),
        )

    def recipe_view(self, request: Any, object_id: int) -> HttpResponse:
        from apps.flow.gating import services

        tube = self.get_row(request, object_id)
        cohort, _ = _cohort(request, tube)
        if cohort is None:
            raise Http404
        here = f"{request.path}?cohort={cohort.pk}"
        try:
            recipe = services.recipe_of(cohort)
        except InputError as error:
            messages.error(request, str(error))
            return redirect(cohort)
        current, asked = recipe.content["steps"], request.POST.get("change")
        form = ParamsForm(
            steps.StepsSerializer(), request.POST if asked == "steps" else None, initial=steps.to_fields(current)
        )
        if not steps.uploaded_matrix(current):
            form.fields["compensation"].choices = form.fields["compensation"].choices[:-1]  # type: ignore[attr-defined]
        try:
            match request.GET.get("download"):
                case "gates":
                    return attachment("gates.xml", services.export_gates(recipe, tube))
                case "matrix":
                    return attachment("spillover.csv", services.export_matrix(recipe, tube))
            if request.method == "POST":
                require(request.user, Action.CURATE, tube.project_id)
                if asked != "steps" or form.is_valid():
                    _change(request, cohort, tube, form, steps.uploaded_matrix(current))
                    messages.success(request, "The recipe was changed. Earlier results keep the one that they used.")
                    return redirect(here)
        except (InputError, APIException) as error:
            if getattr(error, "status_code", None) == 403:
                raise
            form.refuse(error) if asked == "steps" else messages.error(request, describe(error))
        return self.render_page(
            request,
            "flow/gating/recipe.html",
            f"Recipe of {cohort}",
            tube=tube,
            cohort=cohort,
            here=here,
            recipe=recipe,
            form=form,
            presets=PRESETS,
            matrix=steps.uploaded_matrix(current),
            may_edit=self.allows(request, Action.CURATE, tube),
        )


def gates_section(cohort: Cohort, request: Any) -> str:
    tube = Tube.objects.filter(sample__cohorts=cohort).values_list("pk", flat=True).first()
    if tube is None:
        return ""
    setup = Setup.objects.filter(cohort=cohort).select_related("recipe").first()
    urls = {
        page: f"{reverse(f'admin:flow_tube_{page}', args=[tube])}?cohort={cohort.pk}" for page in ("plot", "recipe")
    }
    context = {"gates": setup.recipe.content["gates"] if setup else [], "cohort": cohort, **urls}
    return render_to_string("flow/gating/section.html", context)


def _cohort(request: Any, tube: Tube) -> tuple[Cohort | None, list[Cohort]]:
    """The cohort whose recipe applies, and all that the tube's sample is in."""
    cohorts = list(tube.sample.cohorts.order_by("pk"))
    asked = request.GET.get("cohort")
    chosen = next((each for each in cohorts if not asked or str(each.pk) == asked), None)
    if asked and not chosen:
        raise Http404
    return chosen, cohorts


def _change(request: Any, cohort: Cohort, tube: Tube, form: ParamsForm, matrix: Any) -> None:
    from apps.flow.gating import services

    who, version = {"user": request.user, "cohort": cohort}, request.POST.get("version", "")
    match request.POST.get("change"):
        case "steps":
            fields = valid(steps.StepsSerializer(data=form.params))
            services.change_recipe(**who, version=version, steps=steps.to_steps(fields, matrix))
        case "preset":
            services.change_recipe(**who, version=version, preset=request.POST.get("preset", ""))
        case "matrix":
            services.upload_matrix(**who, content=valid(MatrixUploadSerializer(data=request.FILES))["file"])
        case "gates":
            content = valid(GatesUploadSerializer(data=request.FILES))["file"]
            services.import_gates(**who, content=content, tube=tube.panel_tube.name)
        case _:
            raise InputError("Nothing was asked for.")
