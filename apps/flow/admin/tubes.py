from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import ForeignKey, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join
from unfold.forms import ActionForm
from unfold.widgets import UnfoldAdminTextInputWidget

from apps.audit.pagination import LongListAdmin
from apps.cohorts.admin.samples import CohortFilter
from apps.cohorts.models import Cohort, Sample
from apps.cohorts.selection import members_of
from apps.flow import downloads, services
from apps.flow.admin.panels import FROM_IMPORTS, MadeByImports
from apps.flow.gating.pages import GatingPages
from apps.flow.models import PanelTube, Tube
from apps.projects.models import Action
from apps.projects.pages import RestrictedForm
from apps.projects.requests import UserRequest
from cytocore.errors import InputError
from cytocore.panels.panel import differences


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: admin.ModelAdmin) -> list[tuple[str, str]]:
        return [("flagged", "Flagged and in use"), ("excluded", "Excluded"), ("good", "Neither")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Tube]) -> QuerySet[Tube]:
        if self.value() == "excluded":
            return queryset.exclude(exclusion="")
        return queryset.filter(exclusion="", flagged=self.value() == "flagged") if self.value() else queryset


class TubesOfCohortFilter(CohortFilter):
    def narrow(self, tubes: QuerySet[Tube], cohort: int) -> QuerySet[Tube]:
        return tubes.filter(sample__in=members_of(cohort))


class ExclusionForm(ActionForm):
    reason = forms.CharField(
        label="",
        required=False,
        max_length=500,
        widget=UnfoldAdminTextInputWidget({"placeholder": "Reason for exclusion"}),
    )


class TubeForm(RestrictedForm):
    """The sample is typed by its id in the tube's own study, since many ids are numbers that rows have too."""

    sample = forms.ModelChoiceField(
        Sample.objects.none(),
        to_field_name="code",
        widget=UnfoldAdminTextInputWidget,
        error_messages={"invalid_choice": "This tube's study has no sample of this id."},
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            field = self.fields["sample"]
            assert isinstance(field, forms.ModelChoiceField)
            field.queryset = Sample.objects.filter(study=self.instance.sample.study_id)
            self.initial["sample"] = self.instance.sample.code


@admin.register(Tube)
class TubeAdmin(MadeByImports, GatingPages, LongListAdmin):
    list_display = ["sample", "study", "tube", "event_count", "quality", "exclusion"]
    list_display_links = ["sample", "tube"]
    list_select_related = ()
    list_filter = [StateFilter, TubesOfCohortFilter, "panel_tube__panel"]
    list_filter_submit = True
    search_fields = ["sample__code", "sample__patient__code"]
    search_help_text = "Any part of a sample's or a patient's id"
    change_form_outer_before_template = "flow/gating/plots.html"
    form = TubeForm
    readonly_fields = ["findings", "event_count", "channels", "instrument", "format", "file_name", "files"]
    action_form = ExclusionForm
    actions = ["exclude_tubes", "include_tubes"]
    empty_hint = FROM_IMPORTS
    filled_by_imports = True

    def get_queryset(self, request: UserRequest) -> QuerySet[Tube]:
        return super().get_queryset(request).prefetch_related("sample__study", "panel_tube")

    def get_fieldsets(self, request: UserRequest, obj: Tube | None = None) -> list[tuple[str, dict[str, object]]]:
        name = ["file_name"] if self.allows(request, Action.CURATE, obj) else []
        data_set = ["data_set"] if obj and obj.data_sets > 1 else []
        return [
            ("Quality", {"fields": ["findings", "exclusion"]}),
            ("Belongs to", {"fields": [("sample", "panel_tube")]}),
            (
                "File",
                {"fields": [(*name, "format"), ("event_count", "instrument"), "channels", *data_set, "files"]},
            ),
        ]

    def get_object(self, request: UserRequest, *args: object, **kwargs: object) -> Tube | None:
        if tube := super().get_object(request, *args, **kwargs):
            tube.shows_original = self.allows(request, Action.CURATE, tube)
        return tube

    def render_change_form(
        self, request: UserRequest, context: dict[str, object], *args: object, **kwargs: object
    ) -> HttpResponse:
        tube = context["original"]
        assert isinstance(tube, Tube)
        plots = self.plot_context(request, tube) | {"may_edit": False, "above_form": True}
        return super().render_change_form(request, context | plots, *args, **kwargs)

    def response_post_save_change(self, request: UserRequest, tube: Tube) -> HttpResponseBase:
        """Back to the tube's plots, from where the next sample is one click away."""
        asked = request.GET.get("cohort", "")
        is_member = asked.isdecimal() and tube.sample.cohorts.filter(pk=asked).exists()
        return redirect(reverse("admin:flow_tube_plot", args=[tube.pk]) + (f"?cohort={asked}" if is_member else ""))

    def formfield_for_foreignkey(self, db_field: ForeignKey, request: UserRequest, **kwargs: object) -> forms.Field:
        field = super().formfield_for_foreignkey(db_field, request, **kwargs)
        if db_field.related_model is PanelTube:
            field.queryset = field.queryset.select_related("panel")
            field.label_from_instance = lambda tube: f"{tube} of {tube.panel}"
        return field

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view
        return [
            path("archive/", view(self.archive_view), name="flow_tube_archive"),
            path("<int:object_id>/fcs/", view(self.fcs_view), name="flow_tube_fcs"),
            path("<int:object_id>/original/", view(self.original_view), name="flow_tube_original"),
            *super().get_urls(),
        ]

    def archive_view(self, request: UserRequest) -> HttpResponseBase:
        asked = request.GET.get("cohort", "")
        cohort = get_object_or_404(Cohort.objects.restrict(request.user), pk=asked if asked.isdecimal() else 0)
        try:
            return downloads.deidentified_archive(
                self.get_queryset(request).filter(sample__cohorts=cohort, exclusion="")
            )
        except InputError as error:
            messages.error(request, str(error))
            return redirect(cohort)

    def fcs_view(self, request: UserRequest, object_id: int) -> HttpResponseBase:
        return downloads.deidentified_file(self.get_row(request, object_id))

    def original_view(self, request: UserRequest, object_id: int) -> HttpResponseBase:
        return downloads.original_file(user=request.user, tube=self.get_row(request, object_id))

    def save_model(self, request: UserRequest, obj: Tube, form: forms.ModelForm, change: bool) -> None:
        services.save_tube(user=request.user, tube=obj)

    def delete_model(self, request: UserRequest, obj: Tube) -> None:
        services.delete_tubes(user=request.user, tube_ids=[obj.pk])

    def delete_queryset(self, request: UserRequest, queryset: QuerySet[Tube]) -> None:
        services.delete_tubes(user=request.user, tube_ids=list(queryset.values_list("pk", flat=True)))

    @admin.action(description="Exclude from analyses", permissions=["change"])
    def exclude_tubes(self, request: UserRequest, tubes: QuerySet[Tube]) -> None:
        if not (reason := request.POST.get("reason", "").strip()):
            raise InputError("Give a reason for excluding these tubes.")
        count = services.set_exclusion(
            user=request.user, tube_ids=list(tubes.values_list("pk", flat=True)), reason=reason
        )
        messages.success(request, f"Tubes excluded: {count:,}.")

    @admin.action(description="Include again", permissions=["change"])
    def include_tubes(self, request: UserRequest, tubes: QuerySet[Tube]) -> None:
        count = services.set_exclusion(user=request.user, tube_ids=list(tubes.values_list("pk", flat=True)), reason="")
        messages.success(request, f"Tubes included: {count:,}.")

    def study(self, tube: Tube) -> str:
        return tube.sample.study.name

    def tube(self, tube: Tube) -> str:
        return tube.panel_tube.title

    @admin.display(description="events", ordering="events")
    def event_count(self, tube: Tube) -> str:
        return f"{tube.events:,}"

    def quality(self, tube: Tube) -> str:
        badges = ((flag["message"], Tube.FLAGS[flag["code"]]) for flag in tube.flags)
        return format_html_join(" ", '<span class="cp-badge flagged" title="{}">{}</span>', badges)

    def findings(self, tube: Tube) -> str:
        departures = differences(tube.panel_tube.definition, tube.layout.definition)
        lines = [*(flag["message"] for flag in tube.flags), *(f"The file {each}." for each in departures)]
        return format_html_join("", '<p class="cp-warning">{}</p>', zip(lines)) or "Nothing was flagged."

    def channels(self, tube: Tube) -> str:
        return str(tube.layout)

    def files(self, tube: Tube) -> str:
        links = [("plot", "Plots and gates"), ("fcs", "De-identified FCS")]
        if getattr(tube, "shows_original", False):  # set by `get_object`
            links.append(("original", "Original file"))
        buttons = ((reverse(f"admin:flow_tube_{name}", args=[tube.pk]), title) for name, title in links)
        return format_html(
            '<div class="cp-row">{}</div>', format_html_join("", '<a class="cp-button" href="{}">{}</a>', buttons)
        )
