"""The worklist, the drop zone, and the page on which a case is reviewed and signed."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.html import format_html
from rest_framework.exceptions import APIException

from apps.cases import api
from apps.cases.models import Arrival, Case, CaseStatus, SignedReport, WatchedFolder, for_lists
from apps.cases.services import intake, progress, review
from apps.cohorts.models import Cohort
from apps.core.errors import describe
from apps.core.serializers import valid_data
from apps.diagnosis.models import ModelStatus, TrainedModel
from apps.projects.models import Action, User
from apps.projects.pages import ReadOnlyAdmin, require_post
from apps.projects.requests import UserRequest
from cytocore.errors import InputError

Outcome = TypeVar("Outcome")
MOST_PROBLEMS_SHOWN = 50
BADGES = {"incomplete": "", "scoring": "running", "held": "flagged", "to review": "running", "signed": "good"}


@admin.register(Case)
class CaseAdmin(ReadOnlyAdmin[Case]):
    list_display = ["code", "state", "model_call", "abnormal_cells", "conclusion", "note", "cohort", "received"]
    list_filter = ["status", "cohort", "model", "project"]
    search_fields = ["code", "sample__patient__code"]
    change_list_template = "cases/worklist.html"
    empty_hint = "Add a patient's files above, or ask an operator to watch the cytometer's folder."

    def get_queryset(self, request: UserRequest) -> QuerySet[Case]:
        return for_lists(super().get_queryset(request))

    def get_urls(self) -> list[URLPattern]:
        views: dict[str, tuple[str, Callable[..., HttpResponse]]] = {
            "drop": ("drop/", self.drop_view),
            "download": ("download/", self.download_view),
            "files": ("files/", self.files_view),
            "pdf": ("<int:object_id>/pdf/", self.pdf_view),
            "rescore": ("<int:object_id>/rescore/", self.rescore_view),
        }
        guarded = self.admin_site.admin_view
        own = [path(route, guarded(view), name=f"cases_case_{name}") for name, (route, view) in views.items()]
        return [*own, *super().get_urls()]

    @admin.display(ordering="status", description="Status")
    def state(self, case: Case) -> str:
        return format_html('<span class="cp-badge {}">{}</span>', BADGES[case.status], case.get_status_display())

    @admin.display(ordering="call", description="Call")
    def model_call(self, case: Case) -> str:
        return "withheld" if case.is_withheld else case.call

    @admin.display(ordering="abnormal_percent")
    def abnormal_cells(self, case: Case) -> str:
        return f"{case.abnormal_percent:.2g}%" if case.abnormal_percent else ""

    def note(self, case: Case) -> str:
        return "" if case.status == CaseStatus.SIGNED else " ".join(case.reasons)[:160]

    def changelist_view(self, request: UserRequest, extra_context: Mapping[str, object] | None = None) -> HttpResponse:
        user = request.user
        counts = dict(Case.objects.restrict(user).order_by().values_list("status").annotate(Count("pk")))
        problems = Arrival.objects.restrict(user).exclude(problem="")
        context = {
            "title": "Worklist",
            "tabs": [(status, label, counts.get(status, 0)) for status, label in CaseStatus.choices],
            "is_scoring": CaseStatus.SCORING in counts,
            "problems": _file_rows(user, problems.order_by("-pk")[:MOST_PROBLEMS_SHOWN]),
            "problem_count": problems.count(),
            "folders": WatchedFolder.objects.restrict(user, Action.CURATE).select_related("cohort"),
            "today": timezone.localdate(),
        }
        return super().changelist_view(request, context)

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        case, refusal = self.get_row(request, object_id), ""
        if request.method == "POST":
            self.get_row(request, object_id, Action.ANALYSE)
            known = api.SignatureSerializer().get_fields()
            typed = {name: value for name, value in request.POST.items() if name in known}
            try:
                asked = valid_data(api.SignatureSerializer(data=typed))
                return self._after_signing(request, review.sign(user=request.user, case=case, **asked))
            except (InputError, APIException) as error:
                refusal = describe(error)
        context = _case_context(request.user, case) | {"refusal": refusal, "state": self.state(case)}
        return self.render_page(request, "cases/case.html", str(case), original=case, **context)

    def _after_signing(self, request: UserRequest, report: SignedReport) -> HttpResponse:
        """On to the next case to review, since a day's cases are signed in a row."""
        link = format_html('<a class="cp-link" href="{}">{}</a>', report.case.get_absolute_url(), report.case)
        messages.success(request, format_html("{} is signed: {}.", link, report.conclusion))
        if report.version > 1:
            return redirect(report.case)
        waiting = self.get_queryset(request).filter(project=report.project_id, status=CaseStatus.TO_REVIEW)
        return redirect(waiting.order_by("pk").first() or "admin:cases_case_changelist")

    def pdf_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        case = self.get_row(request, object_id)
        if version := request.GET.get("version"):
            return api.signed_pdf(get_object_or_404(SignedReport, case=case, version=_number(version)))
        if not case.scored:
            raise Http404
        return api.current_pdf(case)

    def rescore_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        case = self.get_row(request, object_id, Action.CURATE)
        require_post(request)
        model = get_object_or_404(_approved_models(request.user), pk=_number(request.POST.get("model", "")))
        _attempt(request, lambda: progress.start_over(user=request.user, case=case, model=model))
        return redirect(case)

    def files_view(self, request: UserRequest) -> HttpResponse:
        require_post(request)
        service = intake.use_instead if "use" in request.POST else intake.dismiss
        chosen = _number(request.POST.get("use") or request.POST.get("dismiss", ""))
        arrival = get_object_or_404(Arrival.objects.restrict(request.user), pk=chosen)
        _attempt(request, lambda: service(user=request.user, arrival=arrival))
        return redirect(Case.objects.filter(pk=arrival.case_id or 0).first() or "admin:cases_case_changelist")

    def download_view(self, request: UserRequest) -> HttpResponse:
        reports = _attempt(request, lambda: api.days_reports(request.user, request.GET))
        return reports or redirect("admin:cases_case_changelist")

    def drop_view(self, request: UserRequest) -> HttpResponse:
        if not self.allows(request, Action.CURATE):
            raise PermissionDenied
        cohorts = Cohort.objects.restrict(request.user, Action.CURATE)
        context = {
            "models": _approved_models(request.user),
            "cohorts": cohorts.filter(cases__isnull=False).distinct(),
            "other_cohorts": cohorts.filter(cases=None),
            "latest": for_lists(Case.objects.restrict(request.user, Action.CURATE)).first(),
            "worklist": reverse("admin:cases_case_changelist"),
        }
        return self.render_page(request, "cases/drop.html", "Add cases", **context)


def _case_context(user: User, case: Case) -> dict[str, object]:
    from apps.cases.reports import case as words

    may_curate = user.may(Action.CURATE, case.project_id)
    reports = list(case.reports.select_related("signed_by"))
    context: dict[str, object] = {
        "case": case,
        "reports": reports,
        "files": _file_rows(user, case.arrivals.all()),
        "cautions": case.reasons,
        "failure": case.job if may_curate and case.job and case.job.error else None,
        "may_sign": user.may(Action.ANALYSE, case.project_id),
        "research_use": words.RESEARCH_USE,
        "models": _approved_models(user).filter(project=case.project_id) if case.status == CaseStatus.HELD else [],
    }
    if findings := case.findings:
        context |= {
            "findings": findings,
            "call": words.call_in_words(case, findings),
            "cautions": words.cautions(case, findings),
            "model_facts": words.model_in_words(case),
            "plots_note": words.plots_note(findings),
            "markers_note": words.MARKERS_NOTE,
            "markers": [(each, *map(words.rounded, (each.value, each.low, each.high))) for each in findings.markers],
        }
    return context


def _file_rows(user: User, arrivals: QuerySet[Arrival]) -> list[tuple[Arrival, bool]]:
    """Each with whether the user may see its name and act on it."""
    rows = arrivals.select_related("case").defer("row", *(f"case__{name}" for name in Case.BULKY))
    return [(arrival, user.may(Action.CURATE, arrival.project_id)) for arrival in rows]


def _approved_models(user: User) -> QuerySet[TrainedModel]:
    models = TrainedModel.objects.restrict(user, Action.CURATE).filter(status=ModelStatus.APPROVED)
    return models.exclude(definition={}).defer(*TrainedModel.BULKY)


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise Http404
    return int(text)


def _attempt(request: UserRequest, act: Callable[[], Outcome]) -> Outcome | None:
    try:
        return act()
    except (InputError, APIException) as error:
        messages.error(request, describe(error))
        return None
