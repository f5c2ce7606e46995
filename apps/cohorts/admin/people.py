"""Studies and patients, and the annotations that are edited on a patient's or a sample's page."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from apps.cohorts import curation, exports
from apps.cohorts.admin.lists import Column, ExportsList, Row, per_project
from apps.cohorts.models import Annotation, AnnotationKind, Patient, Sample, Study
from apps.cohorts.summaries import study_sizes
from apps.jobs.reports.blocks import Table
from apps.projects.models import Restricted
from apps.projects.pages import RestrictedAdmin, RestrictedForm, RestrictedInline
from apps.projects.requests import UserRequest
from cytocore.errors import InputError
from cytocore.names import fold


class AnnotationForm(RestrictedForm):
    value = forms.CharField(max_length=10_000, widget=UnfoldAdminTextInputWidget)
    kind = forms.ChoiceField(
        choices=[("", "Automatic"), *AnnotationKind.choices], required=False, widget=UnfoldAdminSelectWidget
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance.pk:
            self.initial["kind"] = ""

    def clean(self) -> dict[str, object] | None:
        typed, row = self.cleaned_data, self.instance
        if self.has_changed() and not self.errors and not typed.get("DELETE"):
            owner = row.sample or row.patient
            try:
                typed |= curation.settle_annotation(
                    owner, typed["name"], typed["kind"], typed["value"], replacing=row.pk
                )
            except InputError as error:
                self.add_error(error.field, str(error))
        return super().clean()


class AnnotationFormSet(RestrictedInline.formset):  # type: ignore[name-defined]
    def clean(self) -> None:
        rows = [form.cleaned_data for form in self.forms if form.is_valid() and not form.cleaned_data.get("DELETE")]
        names = Counter(fold(row["name"]) for row in rows if row)
        if twice := [name for name, count in names.items() if count > 1]:
            raise forms.ValidationError(
                f'Two annotations are named "{twice[0]}", whatever their letter case. Keep one.'
            )
        super().clean()


class AnnotationInline(RestrictedInline):
    model = Annotation
    formset = AnnotationFormSet
    form = AnnotationForm
    fields = ["name", "value", "kind"]
    hide_title = True


class AnnotatedAdmin(RestrictedAdmin[Row]):
    inlines = [AnnotationInline]
    change_form_outer_after_template = "cohorts/sections.html"

    def get_inlines(self, request: UserRequest, obj: Row | None) -> Sequence[type[RestrictedInline]]:
        return self.inlines if obj else []


def links(rows: Iterable[Restricted]) -> str:
    return format_html_join(
        ", ", '<a class="cp-link" href="{}">{}</a>', ((row.get_absolute_url(), row) for row in rows)
    )


@admin.register(Study)
class StudyAdmin(RestrictedAdmin[Study]):
    fields = ["project", "name"]
    list_select_related = ["project"]
    search_fields = ["name"]
    empty_hint = "An import makes a study, named after its cohort unless you name another."

    def get_list_display(self, request: UserRequest) -> list[Column[Study]]:
        sizes = per_project(study_sizes)

        def patients(study: Study) -> str:
            url = f"{reverse('admin:cohorts_patient_changelist')}?study__id__exact={study.pk}"
            return format_html('<a class="cp-link" href="{}">{}</a>', url, sizes(study))

        return ["name", patients, "project"]


@admin.register(Patient)
class PatientAdmin(ExportsList[Patient], AnnotatedAdmin[Patient]):
    list_display = ["code", "study_name", "its_samples", "facts"]
    list_filter = ["study", "project", "assumed"]
    list_select_related = ["study"]
    search_fields = ["code"]
    autocomplete_fields = ["study"]
    ordering = ["pk"]
    empty_hint = "Patients arrive with an import of files, a feature table or an expression matrix."
    filled_by_imports = True

    def table(self, patients: QuerySet[Patient]) -> Table:
        return exports.patient_table(patients)

    def get_queryset(self, request: UserRequest) -> QuerySet[Patient]:
        return super().get_queryset(request).prefetch_related("samples__annotations", "annotations")

    def get_fields(self, request: UserRequest, obj: Patient | None = None) -> list[str]:
        return ["code", "assumed", "study_name", "described_samples"] if obj else ["study", "code"]

    def get_readonly_fields(self, request: UserRequest, obj: Patient | None = None) -> list[str]:
        return ["study_name", "described_samples"] if obj else []

    @admin.display(description="Study", ordering="study__name")
    def study_name(self, patient: Patient) -> str:
        return links([patient.study])

    @admin.display(description="Samples")
    def its_samples(self, patient: Patient) -> str:
        return links(patient.samples.all())

    @admin.display(description="Samples")
    def described_samples(self, patient: Patient) -> str:
        lines = ((links([sample]), _in_a_line(sample.values.items(), 300)) for sample in patient.samples.all())
        return format_html_join("", '<p>{} <span class="cp-note">{}</span></p>', lines) or "None"

    @admin.display(description="Annotations")
    def facts(self, patient: Patient) -> str:
        rows: list[Patient | Sample] = [patient, *patient.samples.all()]
        return _in_a_line(dict.fromkeys(fact for row in rows for fact in row.values.items()), 90)


def _in_a_line(values: Iterable[tuple[str, str]], length: int) -> str:
    return Truncator("; ".join(f"{name}: {value}" for name, value in values)).chars(length)
