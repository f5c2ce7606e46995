"""A tube's plots, on which gates are drawn, and the recipe of the cohort that it is seen in."""

import msgspec
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path, reverse
from rest_framework.exceptions import APIException

from apps.cohorts.models import Cohort
from apps.core.errors import describe
from apps.core.renderers import attachment
from apps.core.serializers import valid_data
from apps.flow.gating.api import PRESETS, GatesUploadSerializer, MatrixUploadSerializer
from apps.flow.models import Recipe, Setup, Tube
from apps.jobs.forms import ParamsForm
from apps.projects.models import Action, require
from apps.projects.pages import RestrictedAdmin
from apps.projects.requests import UserRequest
from cytocore.errors import InputError

MAX_SIBLINGS = 40
MOST_REASONS_SHOWN = 10


class GatingPages(RestrictedAdmin):
    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view
        return [
            path("<int:object_id>/plot/", view(self.plot_view), name="flow_tube_plot"),
            path("<int:object_id>/recipe/", view(self.recipe_view), name="flow_tube_recipe"),
            *super().get_urls(),
        ]

    def plot_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        tube = self.get_row(request, object_id)
        return self.render_page(request, "flow/gating/tube.html", str(tube), **self.plot_context(request, tube))

    def plot_context(self, request: UserRequest, tube: Tube) -> dict[str, object]:
        cohort, cohorts = _cohort(request, tube)
        alike = Tube.objects.filter(panel_tube=tube.panel_tube_id, project=tube.project_id)
        if cohort:
            alike = alike.filter(sample__cohorts=cohort)
        ids = alike.values_list("pk", flat=True)
        return {
            "tube": tube,
            "cohort": cohort,
            "cohorts": cohorts,
            "siblings": tube.sample.tubes.select_related("panel_tube").order_by("panel_tube", "pk")[:MAX_SIBLINGS],
            "previous": ids.filter(sample__lt=tube.sample_id).order_by("-sample_id", "exclusion", "pk").first(),
            "next": ids.filter(sample__gt=tube.sample_id).order_by("sample_id", "exclusion", "pk").first(),
            "may_edit": bool(cohort) and self.allows(request, Action.CURATE, tube),
        }

    def recipe_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        from apps.flow.gating import services, steps
        from cytocore.flow.recipes import Compensate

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
        current = recipe.definition
        asked = request.POST.get("change")
        posted = request.POST if asked == "steps" else None
        form = ParamsForm(steps.StepsSerializer(current), posted, initial=steps.to_fields(current))
        try:
            match request.GET.get("download"):
                case "gates":
                    return attachment("gates.xml", services.export_gates(cohort))
                case "matrix":
                    return attachment("spillover.csv", services.export_matrix(recipe, tube))
            if request.method == "POST":
                require(request.user, Action.CURATE, tube.project_id)
                if asked != "steps" or form.is_valid():
                    if _change(request, cohort, form, recipe) == recipe:
                        messages.info(request, "The recipe is as it was.")
                    else:
                        messages.success(
                            request, "The recipe was changed. Earlier results keep the one that they used."
                        )
                    return redirect(here)
        except (InputError, APIException) as error:
            if getattr(error, "status_code", None) == 403:
                raise
            if asked == "steps":
                form.refuse(error)
            else:
                messages.error(request, describe(error))
        compensation = current.step(Compensate)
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
            panel_tubes=[each.name for each in services.panel_of(cohort)],
            matrix=compensation.matrix if compensation else None,
            may_edit=self.allows(request, Action.CURATE, tube),
        )


def gates_section(cohort: Cohort, request: UserRequest) -> str:
    tube = Tube.objects.filter(sample__cohorts=cohort).values_list("pk", flat=True).first()
    if tube is None:
        return ""
    setup = Setup.objects.filter(cohort=cohort).select_related("recipe").first()
    context = {
        "gates": setup.recipe.content["gates"] if setup else [],
        "cohort": cohort,
        "plot": reverse("admin:flow_tube_plot", args=[tube], query={"cohort": cohort.pk}),
        "recipe": reverse("admin:flow_tube_recipe", args=[tube], query={"cohort": cohort.pk}),
    }
    return render_to_string("flow/gating/section.html", context)


def _cohort(request: UserRequest, tube: Tube) -> tuple[Cohort | None, list[Cohort]]:
    """The cohort whose recipe applies, and all that the tube's sample is in."""
    cohorts = list(tube.sample.cohorts.order_by("pk"))
    asked = request.GET.get("cohort")
    if not asked:
        return next(iter(cohorts), None), cohorts
    for cohort in cohorts:
        if str(cohort.pk) == asked:
            return cohort, cohorts
    raise Http404


def _change(request: UserRequest, cohort: Cohort, form: ParamsForm, stored: Recipe) -> Recipe:
    from apps.flow.gating import services, steps

    user = request.user
    version = request.POST.get("version", "")
    match request.POST.get("change"):
        case "steps":
            fields = valid_data(steps.StepsSerializer(stored.definition, form.params))
            chosen = msgspec.to_builtins(steps.to_steps(fields, stored.definition))
            return services.change_recipe(user=user, cohort=cohort, version=version, steps=chosen)
        case "preset":
            return services.change_recipe(
                user=user, cohort=cohort, version=version, preset=request.POST.get("preset", "")
            )
        case "matrix":
            content = valid_data(MatrixUploadSerializer(data=request.FILES))["file"]
            return services.upload_matrix(user=user, cohort=cohort, content=content)
        case "gates":
            content = valid_data(GatesUploadSerializer(data=request.FILES))["file"]
            tube = request.POST.get("tube", "")
            recipe, left_out = services.import_gates(user=user, cohort=cohort, content=content, tube=tube)
            for name, reason in list(left_out.items())[:MOST_REASONS_SHOWN]:
                messages.warning(request, f"Gate “{name}” was left out. {reason}")
            if others := list(left_out)[MOST_REASONS_SHOWN:]:
                messages.warning(request, f"Also left out: {', '.join(others)}.")
            return recipe
    raise InputError("Nothing was asked for.")
