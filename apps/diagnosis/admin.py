from collections.abc import Iterator
from datetime import datetime

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join
from django.utils.text import capfirst
from rest_framework import serializers
from rest_framework.exceptions import APIException

from apps.analyses.analysis import analysis_url
from apps.cohorts.models import Cohort, Sample
from apps.core.serializers import valid_data
from apps.diagnosis import services
from apps.diagnosis.api import ModelImportSerializer, exported
from apps.diagnosis.changes import changed_models
from apps.diagnosis.jobs.applying import RETIRED
from apps.diagnosis.models import Evaluation, ModelStatus, Prediction, TrainedModel, with_context
from apps.diagnosis.reports import calls
from apps.jobs.forms import ParamsForm
from apps.jobs.reports.blocks import Button, Report
from apps.jobs.reports.views import ReportPages
from apps.projects.extensions import sections
from apps.projects.models import Action, Project
from apps.projects.pages import ReadOnlyAdmin, require_post
from apps.projects.requests import UserRequest
from cytocore.errors import InputError

MOST_PREDICTIONS = 50  # on a sample's page, the latest
STATUS_VERBS = {"approved": "Approve", "retired": "Retire", "draft": "Restore as a draft"}
STATUS_BADGES = {"approved": "good", "retired": "bad", "draft": ""}


class ApplicationSerializer(serializers.Serializer):
    cohort = serializers.IntegerField()
    kind = serializers.ChoiceField(
        [
            ("predict", "Score its samples"),
            ("evaluate", "Test the model against its labels"),
            ("recalibrate", "Recalibrate the model on its labels, as a new version"),
        ],
        label="What to do",
    )


@admin.register(TrainedModel)
class TrainedModelAdmin(ReportPages[TrainedModel]):
    fields = ["name", "notes"]
    list_display = ["name", "state", "calls", "tubes", "auc", "project", "created"]
    list_filter = ["status", "project"]
    list_select_related = ["project"]
    search_fields = ["name", "notes"]
    actions = None
    empty_hint = "Open a labelled cohort and train one, or add a model that another installation exported."

    def present(self, row: TrainedModel) -> Report:
        from apps.diagnosis.reports.model import model_card

        return model_card(row)

    def get_queryset(self, request: UserRequest) -> QuerySet[TrainedModel]:
        failures = Evaluation.objects.filter(model=OuterRef("pk"), outcome="failed")
        return super().get_queryset(request).defer(*TrainedModel.BULKY).annotate(has_failed=Exists(failures))

    def get_changelist_instance(self, request: UserRequest) -> ChangeList:
        page = super().get_changelist_instance(request)
        changed = changed_models(page.result_list)
        for model in page.result_list:
            model.is_outdated = model.pk in changed
        return page

    def get_urls(self) -> list[URLPattern]:
        views = {
            "edit": ("edit/", self.edit_view),
            "export": ("export/", self.export_view),
            "apply": ("apply/", self.apply_view),
            "status": ("status/<slug:status>/", self.status_view),
        }
        own = [
            path(f"<int:object_id>/{route}", self.admin_site.admin_view(view), name=f"diagnosis_trainedmodel_{name}")
            for name, (route, view) in views.items()
        ]
        return [*own, *super().get_urls()]

    @admin.display(ordering="status", description="Status")
    def state(self, model: TrainedModel) -> str:
        marks = {"Out of date": model.is_outdated, "Failed an evaluation": getattr(model, "has_failed", False)}
        flags = _badges([mark for mark in marks if marks[mark]])
        badge = STATUS_BADGES[model.status]
        return format_html('<span class="cp-badge {}">{}</span> {}', badge, model.status.title(), flags)

    def calls(self, model: TrainedModel) -> str:
        return ", ".join(model.facts.classes)

    def tubes(self, model: TrainedModel) -> str:
        return ", ".join(model.facts.tubes)

    @admin.display(description="Cross-validated AUC or C")
    def auc(self, model: TrainedModel) -> str | None:
        validation = model.facts.origin.validation
        return f"{validation.ranking:.3f}" if validation else None

    def has_add_permission(self, request: UserRequest, obj: TrainedModel | None = None) -> bool:
        return self.allows(request, Action.ANALYSE)

    def has_delete_permission(self, request: UserRequest, obj: TrainedModel | None = None) -> bool:
        return super().has_delete_permission(request, obj) and (obj is None or services.can_delete(obj))

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        model = self.get_row(request, object_id)
        context = self.report_context(request, model)
        context["buttons"] = [button for button in _buttons(model) if request.user.may(button.needs, model.project_id)]
        cards = sections(model, request)
        return self.render_page(request, "diagnosis/page.html", str(model), original=model, sections=cards, **context)

    def edit_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        self.get_row(request, object_id, Action.CURATE)
        return self.changeform_view(request, str(object_id), extra_context={"show_save_and_add_another": False})

    def response_change(self, request: UserRequest, obj: TrainedModel) -> HttpResponse:
        return redirect(obj)

    def export_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        return exported(self.get_row(request, object_id))

    def status_view(self, request: UserRequest, object_id: int, status: str) -> HttpResponse:
        model = self.get_row(request, object_id, Action.CURATE)
        require_post(request)
        if status not in ModelStatus.values:
            raise Http404
        try:
            services.set_status(user=request.user, model=model, status=status)
        except InputError as error:
            messages.error(request, str(error))
        return redirect(model)

    def apply_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        model = self.get_row(request, object_id, Action.ANALYSE)
        cohorts = Cohort.objects.filter(project=model.project_id).order_by("-pk").values_list("pk", "name")
        if model.status == ModelStatus.RETIRED:
            messages.error(request, RETIRED)
            return redirect(model)
        if not cohorts:
            how = _how_to_add_patients(request, model)
            messages.warning(request, format_html("This project has no cohort yet. {}", how))
            return redirect(model)
        form = ParamsForm(ApplicationSerializer(), request.POST or None, choices={"cohort": list(cohorts)})
        if request.method == "POST" and form.is_valid():
            return redirect(analysis_url(form.params["cohort"], form.params["kind"], model=model.pk))
        context = {"form": form, "submit": "Next", "back_url": model.get_absolute_url()}
        context["description"] = _how_to_add_patients(request, model)
        return self.render_page(request, "jobs/form.html", f"Apply the model “{model}”", original=model, **context)

    def add_view(self, request: UserRequest) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        context = {"user": request.user}
        projects = {"project": list(Project.objects.restrict(request.user, Action.ANALYSE).values_list("pk", "name"))}
        form = ParamsForm(
            ModelImportSerializer(context=context), request.POST or None, request.FILES or None, choices=projects
        )
        if request.method == "POST" and form.is_valid():
            try:
                asked = valid_data(ModelImportSerializer(data=form.params, context=context))
                return redirect(services.import_model(user=request.user, **asked))
            except (InputError, APIException) as error:
                form.refuse(error)
        description = "It arrives as a draft. To train a new model instead, open its cohort."
        return self.render_page(
            request, "jobs/form.html", "Import a model", form=form, description=description, submit="Import"
        )


def _how_to_add_patients(request: UserRequest, model: TrainedModel) -> str:
    if not request.user.may(Action.CURATE, model.project_id):
        return "To score new patients, ask a manager to import their data."
    query = {"project": str(model.project_id), "kind": "import_flow" if model.definition else "import_features"}
    url = reverse("admin:imports_import_add", query=query)
    return format_html('To score new patients, <a href="{}">import their data</a> first.', url)


def _buttons(model: TrainedModel) -> list[Button]:
    def url(view: str, *args: str) -> str:
        return reverse(f"admin:diagnosis_trainedmodel_{view}", args=[model.pk, *args])

    apply = Button("Score samples", url("apply"), primary=True, needs=Action.ANALYSE)
    again = []
    if model.job_id and not model.parent_id and changed_models([model]):
        anew = reverse("admin:jobs_job_anew", args=[model.job_id])
        again.append(Button("Train on today's cohort", anew, post=True, needs=Action.ANALYSE))
    return [
        *([] if model.status == ModelStatus.RETIRED else [apply]),
        *again,
        *(
            Button(STATUS_VERBS[status], url("status", status), post=True, needs=Action.CURATE)
            for status in services.NEXT_STATUSES[model.status]
        ),
        Button("Edit", url("edit"), needs=Action.CURATE),
        Button("Export", url("export")),
    ]


class WithheldFilter(admin.EmptyFieldListFilter):
    def choices(self, changelist: ChangeList) -> Iterator:
        names = iter(["All", "Withheld", "Given"])
        return (choice | {"display": next(names)} for choice in super().choices(changelist))


@admin.register(Prediction)
class PredictionAdmin(ReportPages[Prediction], ReadOnlyAdmin[Prediction]):
    list_display = ["sample", "patient", "call", "rounded_score", "flags", "model", "cohort", "project", "date"]
    list_filter = [("call", WithheldFilter), "unlike_training", "in_training", "model", "project"]
    search_fields = ["sample__code", "sample__patient__code"]
    empty_hint = "Open a model and choose “Score samples”."

    def present(self, row: Prediction) -> Report:
        from apps.diagnosis.reports.patient import patient_report

        return patient_report(row)

    def get_queryset(self, request: UserRequest) -> QuerySet[Prediction]:
        return with_context(super().get_queryset(request)).select_related("project")

    def patient(self, prediction: Prediction) -> str:
        return prediction.sample.patient.code

    @admin.display(ordering="score", description="Score")
    def rounded_score(self, prediction: Prediction) -> str:
        return calls.score(prediction.explained)

    @admin.display(ordering="job__subject")
    def cohort(self, prediction: Prediction) -> str:
        return prediction.job.subject

    @admin.display(ordering="job__created")
    def date(self, prediction: Prediction) -> datetime:
        return prediction.job.created

    def flags(self, prediction: Prediction) -> str:
        return _badges(calls.flags(prediction.explained))

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        prediction = self.get_row(request, object_id)
        context = self.report_context(request, prediction)
        return self.render_page(request, "diagnosis/page.html", str(prediction), original=prediction, **context)


def sample_predictions(sample: Sample, request: UserRequest) -> str:
    predictions = with_context(sample.predictions.all())[:MOST_PREDICTIONS]
    rows = [(each, calls.score(each.explained), _badges(calls.flags(each.explained))) for each in predictions]
    return render_to_string("diagnosis/sample_predictions.html", {"rows": rows}) if rows else ""


def _badges(flags: list[str]) -> str:
    return format_html_join(" ", '<span class="cp-badge flagged">{}</span>', ([capfirst(flag)] for flag in flags))
