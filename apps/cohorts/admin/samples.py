"""The list of samples is where a manager filters by annotations, edits in bulk, and makes cohorts."""

from collections.abc import Callable, Iterable

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.text import Truncator
from rest_framework import serializers
from unfold.contrib.filters.admin import DropdownFilter, TextFilter

from apps.cohorts import curation, deletion, exports, selection
from apps.cohorts.admin.lists import Column, ExportsList
from apps.cohorts.admin.people import AnnotatedAdmin, links
from apps.cohorts.models import Cohort, Sample, Study
from apps.cohorts.summaries import AnnotationSummary, cohort_summary, project_annotations
from apps.core.serializers import valid_data
from apps.jobs.forms import ParamsForm
from apps.jobs.reports.blocks import Table
from apps.projects.models import Action, Project
from apps.projects.pages import DeletedObjects
from apps.projects.requests import UserRequest
from cytocore.errors import InputError
from cytocore.names import fold

MOST_COLUMNS = 6
MOST_FILTERS = 8
CLASS_FILTER = "is:"  # followed by the annotation's name


def chosen_cohort(request: UserRequest) -> Cohort | None:
    asked = request.GET.get("cohort", "")
    return Cohort.objects.restrict(request.user).filter(pk=asked).first() if asked.isdecimal() else None


def listed_annotations(request: UserRequest) -> list[AnnotationSummary]:
    """Those of the cohort that the list is narrowed to, or else of all the user's projects."""
    notes = vars(request)  # its columns and its filters both ask
    if "listed_annotations" not in notes:
        if cohort := chosen_cohort(request):
            found = cohort_summary(cohort).annotations
        else:
            found = [each for project in request.user.project_ids(Action.VIEW) for each in project_annotations(project)]
        merged: dict[str, AnnotationSummary] = {}
        for each in found:
            merged.setdefault(fold(each.name), AnnotationSummary(each.name, each.kind)).classes.update(each.classes)
        notes["listed_annotations"] = list(merged.values())
    return notes["listed_annotations"]


class CohortFilter(DropdownFilter):
    title = parameter_name = "cohort"
    choices_model: type[Cohort | Study] = Cohort

    def lookups(self, request: UserRequest, model_admin: admin.ModelAdmin) -> list[tuple[str, str]]:
        rows = self.choices_model.objects.restrict(request.user).values_list("pk", "name")
        return [(str(pk), name) for pk, name in rows] or [("0", "None yet")]

    def queryset(self, request: UserRequest, rows: QuerySet) -> QuerySet:
        if not self.value():
            return rows
        return self.narrow(rows, int(self.value())) if self.value() in dict(self.lookup_choices) else rows.none()

    def narrow(self, samples: QuerySet, cohort: int) -> QuerySet:
        return samples.filter(cohorts=cohort)


class StudyFilter(CohortFilter):
    title = parameter_name = "study"
    choices_model = Study

    def narrow(self, samples: QuerySet[Sample], study: int) -> QuerySet[Sample]:
        return samples.filter(study=study)


class WhereFilter(TextFilter):
    title = "condition, such as age >= 60; FAB = M3 | M4"
    parameter_name = "where"

    def queryset(self, request: UserRequest, samples: QuerySet[Sample]) -> QuerySet[Sample]:
        try:
            return selection.where(request.user, samples, (self.value() or "").split(";"))
        except InputError as error:
            said = vars(request).setdefault("said", [])  # Django applies the filters more than once
            if str(error) not in said:
                said.append(str(error))
                messages.error(request, str(error))
            return samples.none()


def class_filter(annotation: AnnotationSummary) -> type:
    class ClassFilter(DropdownFilter):
        title = annotation.name
        parameter_name = CLASS_FILTER + annotation.name

        def lookups(self, request: UserRequest, model_admin: admin.ModelAdmin) -> list[tuple[str, str]]:
            values = sorted({fold(value): value for value in annotation.classes}.values(), key=fold)[:100]
            asked = [self.value()] if self.value() and self.value() not in values else []
            return [(value, value) for value in (*values, *asked)] or [("", "")]

        def queryset(self, request: UserRequest, samples: QuerySet[Sample]) -> QuerySet[Sample]:
            return selection.with_value(samples, annotation.name, self.value()) if self.value() else samples

    return ClassFilter


def annotation_column(annotation: AnnotationSummary) -> Column[Sample]:
    key = annotation.name.lower()

    @admin.display(description=Truncator(annotation.name).chars(24))
    def value(sample: Sample) -> str:
        return next((text[:40] for name, text in sample.values.items() if name.lower() == key), "")

    return value


class AnnotationParams(serializers.Serializer):
    name = serializers.CharField(max_length=200, label="Annotation", help_text="An existing one, or a new one.")
    value = serializers.CharField(max_length=10_000, default="", help_text="Leave it empty to remove the annotation.")


class CohortParams(serializers.Serializer):
    name = serializers.CharField(max_length=200, label="Cohort", help_text="A new one, or one to add to.")


@admin.register(Sample)
class SampleAdmin(ExportsList[Sample], AnnotatedAdmin[Sample]):
    search_fields = ["code", "patient__code"]
    autocomplete_fields = ["patient"]
    list_select_related = ["study", "patient"]
    show_facets = admin.ShowFacets.NEVER  # a count for each class would be a query for each
    list_filter_submit = True
    ordering = ["pk"]
    actions = ["annotate", "add_to_cohort", "remove_from_cohort"]
    empty_hint = "Samples arrive with an import of files, a feature table or an expression matrix."
    filled_by_imports = True

    def table(self, samples: QuerySet[Sample]) -> Table:
        return exports.sample_table(samples)

    def get_queryset(self, request: UserRequest) -> QuerySet[Sample]:
        return super().get_queryset(request).prefetch_related("annotations", "patient__annotations")

    def get_list_display(self, request: UserRequest) -> list[Column[Sample]]:
        return ["code", "its_patient", "study", *map(annotation_column, listed_annotations(request)[:MOST_COLUMNS])]

    def get_list_filter(self, request: UserRequest) -> list[type]:
        shown = {each.name: each for each in listed_annotations(request) if each.classes}
        asked = [key.removeprefix(CLASS_FILTER) for key in request.GET if key.startswith(CLASS_FILTER)]
        names = dict.fromkeys([*list(shown)[:MOST_FILTERS], *asked[: 2 * MOST_FILTERS]])
        classes = [class_filter(shown.get(name) or AnnotationSummary(name, "")) for name in names]
        return [CohortFilter, StudyFilter, *classes, WhereFilter]

    def get_fields(self, request: UserRequest, obj: Sample | None = None) -> list[str]:
        if obj is None:
            return ["patient", "code"]
        return ["code", "patient", "its_cohorts", *(["inherited"] if obj.patient.values else [])]

    def get_readonly_fields(self, request: UserRequest, obj: Sample | None = None) -> list[str]:
        return ["its_cohorts", "inherited"] if obj else []

    def get_actions(self, request: UserRequest) -> dict[str, object]:
        actions = super().get_actions(request)
        if not request.GET.get("cohort"):
            actions.pop("remove_from_cohort", None)
        return actions

    @admin.display(description="Patient", ordering="patient__code")
    def its_patient(self, sample: Sample) -> str:
        return links([sample.patient])

    @admin.display(description="Cohorts")
    def its_cohorts(self, sample: Sample) -> str:
        return links(sample.cohorts.all()) or "None"

    @admin.display(description="The patient's annotations")
    def inherited(self, sample: Sample) -> str:
        return "; ".join(f"{name}: {value}" for name, value in sample.patient.values.items())

    @admin.action(description="Set an annotation…", permissions=["change"])
    def annotate(self, request: UserRequest, samples: QuerySet[Sample]) -> HttpResponse | None:
        def apply(project: Project, name: str, value: str | None = None) -> None:
            changed = curation.annotate_samples(
                user=request.user, project_id=project.pk, samples=samples, name=name, value=value
            )
            messages.success(request, f"Values of {name} changed: {changed:,}.")

        return self._ask(request, samples, "Set an annotation", AnnotationParams(), apply)

    @admin.action(description="Put in a new or existing cohort…", permissions=["change"])
    def add_to_cohort(self, request: UserRequest, samples: QuerySet[Sample]) -> HttpResponse | None:
        def apply(project: Project, name: str) -> HttpResponse:
            cohort = curation.find_or_create_cohort(user=request.user, project=project, name=name)
            added = curation.add_to_cohort(user=request.user, cohort=cohort, samples=samples)
            messages.success(request, f"Samples added: {added:,}.")
            return redirect(cohort)

        return self._ask(request, samples, "Put in a cohort", CohortParams(), apply)

    @admin.action(description="Take out of this cohort", permissions=["change"])
    def remove_from_cohort(self, request: UserRequest, samples: QuerySet[Sample]) -> None:
        if cohort := chosen_cohort(request):
            removed = curation.remove_from_cohort(user=request.user, cohort=cohort, samples=samples)
            messages.success(request, f"Samples taken out of {cohort}: {removed:,}. They stay in their study.")

    def _ask(
        self,
        request: UserRequest,
        samples: QuerySet[Sample],
        title: str,
        params: serializers.Serializer,
        apply: Callable[..., HttpResponse | None],
    ) -> HttpResponse | None:
        """A form between choosing an action and taking it, which carries the selection along."""
        projects = list(Project.objects.filter(pk__in=samples.values("project")))
        if len(projects) != 1:
            raise InputError("Choose samples of one project, in which you are a manager.")
        form = ParamsForm(params, request.POST if "apply" in request.POST else None)
        if form.is_valid():
            try:
                asked = valid_data(type(params)(data=form.params))
                return apply(projects[0], **asked)
            except (InputError, serializers.ValidationError) as error:
                form.refuse(error)
        carried = [
            (key, value)
            for key in ("action", "select_across", ACTION_CHECKBOX_NAME)
            for value in request.POST.getlist(key)
        ]
        context = {"form": form, "carried": carried, "count": samples.count()}
        return self.render_page(request, "cohorts/bulk_edit.html", title, **context)

    def get_deleted_objects(self, chosen: Iterable[Sample], request: UserRequest) -> DeletedObjects:
        samples = list(chosen)
        listed = [f"Sample {sample}, with its annotations, measurements and files" for sample in samples]
        return listed, {"samples": len(samples)}, set(), [links([job]) for job in deletion.jobs_using(samples)]

    def delete_model(self, request: UserRequest, sample: Sample) -> None:
        deletion.delete_samples(user=request.user, samples=[sample])

    def delete_queryset(self, request: UserRequest, samples: QuerySet[Sample]) -> None:
        deletion.delete_samples(user=request.user, samples=list(samples))
