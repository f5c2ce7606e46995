from collections.abc import Sequence

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html
from rest_framework import serializers
from rest_framework.exceptions import APIException

from apps.cohorts.models import Cohort, Sample
from apps.core.serializers import StrictSerializer, valid_data
from apps.core.wording import joined
from apps.expression import services
from apps.expression.models import ExpressionAnalysis, Matrix, Profile
from apps.expression.wording import strongest
from apps.jobs.forms import ParamsForm
from apps.jobs.models import Status
from apps.jobs.reports.blocks import Button, Link, Report, Table
from apps.jobs.reports.views import ReportPages
from apps.projects.models import Action, require
from apps.projects.pages import DeletedObjects, ReadOnlyAdmin
from apps.projects.requests import UserRequest
from cytocore.errors import InputError


@admin.register(Matrix)
class MatrixAdmin(ReportPages[Matrix]):
    fields = ["name"]
    list_display = ["name", "samples", "genes", "cd_genes", "format", "scale", "current", "project"]
    list_filter = ["current", "project"]
    list_select_related = ["project"]
    search_fields = ["name"]
    actions = None
    empty_hint = "Start an import, and choose an expression matrix."

    def present(self, row: Matrix) -> Report:
        from apps.expression.reports.matrix import matrix_report

        return matrix_report(row)

    def has_add_permission(self, request: UserRequest, obj: Matrix | None = None) -> bool:
        return False

    def has_delete_permission(self, request: UserRequest, obj: Matrix | None = None) -> bool:
        if not super().has_delete_permission(request, obj):
            return False
        return obj is None or not services.is_in_use(obj)

    def get_deleted_objects(self, objs: Sequence[Matrix], request: UserRequest) -> DeletedObjects:
        return [f"{matrix}; its samples and their annotations stay" for matrix in objs], {}, set(), []

    def delete_model(self, request: UserRequest, obj: Matrix) -> None:
        services.delete_matrix(user=request.user, matrix=obj)

    def get_urls(self) -> list[URLPattern]:
        rename = self.admin_site.admin_view(super().change_view)
        return [path("<object_id>/rename/", rename, name="expression_matrix_rename"), *super().get_urls()]

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        matrix = self.get_row(request, object_id)
        context = self.report_context(request, matrix)
        if request.user.may(Action.CURATE, matrix.project_id):
            label = "Rename" if matrix.analyses.exists() else "Rename or delete"
            context["buttons"].append(Button(label, reverse("admin:expression_matrix_rename", args=[matrix.pk])))
        return self.render_page(request, "expression/matrix.html", str(matrix), original=matrix, **context)


@admin.register(ExpressionAnalysis)
class ExpressionAnalysisAdmin(ReadOnlyAdmin[ExpressionAnalysis]):
    """Its own page names the subgroups; the result is its job's."""

    list_display = ["analysis", "result", "subgroups", "matrix"]
    list_display_links = None
    list_select_related = ["job", "matrix"]
    search_fields = ["job__subject", "job__headline"]
    empty_hint = 'Open a cohort that has an expression matrix, and start "Subgroups and markers".'

    def get_queryset(self, request: UserRequest) -> QuerySet[ExpressionAnalysis]:
        return (
            super()
            .get_queryset(request)
            .filter(job__status=Status.SUCCEEDED)
            .select_related("job")
            .defer("job__result")
        )

    @admin.display(ordering="pk")
    def analysis(self, analysis: ExpressionAnalysis) -> str:
        return format_html('<a class="cp-link" href="{}">{}</a>', analysis.job.get_absolute_url(), analysis)

    def result(self, analysis: ExpressionAnalysis) -> str:
        return analysis.job.headline

    def subgroups(self, analysis: ExpressionAnalysis) -> str:
        return ", ".join(filter(None, analysis.names)) or "not named"

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        analysis = self.get_row(request, object_id, Action.ANALYSE)
        require(request.user, analysis.naming_action(request.user), analysis.project_id)
        params = _naming_params(analysis, may_save=request.user.may(Action.CURATE, analysis.project_id))
        form = ParamsForm(
            params, request.POST or None, initial={f"name_{n}": name for n, name in enumerate(analysis.names)}
        )
        if form.is_valid():
            try:
                asked = valid_data(type(params)(data=form.params))
                self._save(request, analysis, **asked)
                return redirect(analysis.job)
            except (InputError, APIException) as error:
                form.refuse(error)
        description = "Names show in the result and its downloads, and pair the subgroups when analyses are compared."
        context = {
            "form": form,
            "description": description,
            "submit": "Save",
            "back_url": analysis.job.get_absolute_url(),
        }
        return self.render_page(request, "jobs/form.html", f"Subgroups of {analysis}", original=analysis, **context)

    @transaction.atomic
    def _save(
        self,
        request: UserRequest,
        analysis: ExpressionAnalysis,
        annotation: str = "",
        replace: bool = False,
        other_samples: bool = False,
        **names: str,
    ) -> None:
        services.name_subgroups(user=request.user, analysis=analysis, names=list(names.values()))
        if annotation:
            count = services.save_as_annotation(
                user=request.user,
                analysis=analysis,
                annotation=annotation,
                replace=replace,
                other_samples=other_samples,
            )
            messages.success(request, f'{count:,} samples now have the annotation "{annotation}".')


def _naming_params(analysis: ExpressionAnalysis, *, may_save: bool) -> StrictSerializer:
    result = analysis.result
    numbered = [group.name for group in result.groups]
    differences = [strongest(gene, result.pairs, numbered) for gene in result.genes]
    fields: dict[str, serializers.Field] = {}
    for number, cluster in enumerate(result.clusters):
        high = joined([each.label for each in differences if each.higher_in == cluster.name], most=4)
        hint = f"{cluster.size:,} samples, high in {high}." if high else f"{cluster.size:,} samples."
        fields[f"name_{number}"] = serializers.CharField(default="", max_length=100, label=cluster.name, help_text=hint)
    if may_save:
        fields["annotation"] = serializers.CharField(
            default="",
            max_length=200,
            label="Save as the annotation",
            help_text="Optional. It can be the label of a cross-validation on these patients' flow data.",
        )
        fields["other_samples"] = serializers.BooleanField(
            default=False,
            label="Give it to each patient's other samples too",
            help_text="For tubes that were imported under other sample ids. Mind samples taken in remission.",
        )
        fields["replace"] = serializers.BooleanField(
            default=False, label="Replace values that samples have under that name"
        )
    return type("NamingParams", (StrictSerializer,), fields)()


def matrices_of_a_cohort(cohort: Cohort, request: UserRequest) -> str:
    own = Profile.objects.filter(sample__cohorts=cohort)
    return _card(Matrix.objects.filter(Exists(own.filter(matrix=OuterRef("pk"))), project=cohort.project_id))


def matrices_of_a_sample(sample: Sample, request: UserRequest) -> str:
    return _card(Matrix.objects.filter(profiles__sample=sample))


def _card(matrices: QuerySet[Matrix]) -> str:
    rows = [
        [Link(each, each.get_absolute_url()), each.samples, each.genes, each.cd_genes, each.preparation]
        for each in matrices.filter(current=True)[:50]
    ]
    table = Table("", "Expression", ["Matrix", "Samples", "Genes", "CD genes", "Values"], rows)
    return render_to_string("expression/card.html", {"section": table}) if rows else ""
