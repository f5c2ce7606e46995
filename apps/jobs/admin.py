from collections.abc import Callable, Iterator, Sequence

from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html

from apps.jobs import services
from apps.jobs.kinds import KINDS, kind_of, mark_outdated, report_of
from apps.jobs.models import Job, with_progress
from apps.jobs.reports.blocks import Button, Report
from apps.jobs.reports.views import ReportPages
from apps.jobs.routine import analyses_among
from apps.projects.models import Action
from apps.projects.pages import DeletedObjects, ReadOnlyAdmin, require_post
from apps.projects.requests import UserRequest


class KindFilter(admin.SimpleListFilter):
    title = parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: admin.ModelAdmin) -> list[tuple[str, str]]:
        return [("all", "All jobs"), *((name, kind.title) for name, kind in KINDS.items())]

    def choices(self, changelist: ChangeList) -> Iterator:
        unfiltered, *others = super().choices(changelist)
        return iter([unfiltered | {"display": "Analyses"}, *others])

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        if not self.value():
            return analyses_among(queryset)
        return queryset if self.value() == "all" else queryset.filter(kind=self.value())


@admin.register(Job)
class JobAdmin(ReportPages[Job], ReadOnlyAdmin[Job]):
    list_display = ["job", "state", "outcome", "user", "created"]
    list_filter = ["status", KindFilter, "project"]
    list_select_related = ["user"]
    search_fields = ["subject", "headline"]
    empty_hint = "Open a cohort and start an analysis from its page."

    def get_queryset(self, request: UserRequest) -> QuerySet[Job]:
        jobs = super().get_queryset(request).defer("result")
        is_for_a_file = request.resolver_match and request.resolver_match.url_name == "jobs_job_file"
        return jobs if is_for_a_file else with_progress(jobs)  # which would be a fifth of a stored figure's time

    def present(self, row: Job) -> Report:
        return report_of(row)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view
        return [
            path("<int:object_id>/cancel/", view(self.cancel_view), name="jobs_job_cancel"),
            path("<int:object_id>/again/", view(self.again_view), name="jobs_job_again"),
            *super().get_urls(),
        ]

    @admin.display(ordering="pk")
    def job(self, job: Job) -> str:
        return str(job)

    @admin.display(ordering="status", description="Status")
    def state(self, job: Job) -> str:
        text = f"{job.progress:.0%}" if job.status == "running" else job.get_status_display()
        return format_html('<span class="cp-badge {}">{}</span>', job.status, text)

    def outcome(self, job: Job) -> str:
        mark = render_to_string("jobs/outdated.html", {"job": job}) if job.is_outdated else ""
        return format_html("{} {}", mark, job.headline or job.error)

    def get_changelist_instance(self, request: UserRequest) -> ChangeList:
        page = super().get_changelist_instance(request)
        mark_outdated(page.result_list)
        return page

    def has_delete_permission(self, request: UserRequest, obj: Job | None = None) -> bool:
        if obj is None:
            return self.allows(request, Action.ANALYSE)
        return not obj.is_active and self.allows(request, obj.managing_action(request.user), obj)

    def get_deleted_objects(self, jobs: Sequence[Job], request: UserRequest) -> DeletedObjects:
        *_, protected = super().get_deleted_objects(jobs, request)
        refused = {str(job) for job in jobs if not self.has_delete_permission(request, job)}
        return [f"{job}, with its result" for job in jobs], {"jobs": len(jobs)}, refused, protected

    def delete_model(self, request: UserRequest, job: Job) -> None:
        services.delete_job(user=request.user, job=job)

    def delete_queryset(self, request: UserRequest, jobs: QuerySet[Job]) -> None:
        for job in jobs:
            self.delete_model(request, job)

    def change_view(self, request: UserRequest, object_id: str) -> HttpResponse:
        job = self.get_row(request, object_id)
        context = self.report_context(request, job)
        if job.is_active and request.user.may(job.managing_action(request.user), job.project_id):
            context["buttons"].append(Button("Cancel", reverse("admin:jobs_job_cancel", args=[job.pk]), post=True))
        if not job.is_active and kind_of(job).can_run_again and request.user.may(Action.ANALYSE, job.project_id):
            context["buttons"].append(Button("Run again", reverse("admin:jobs_job_again", args=[job.pk]), post=True))
        if not job.is_active and request.user.may(Action.ANALYSE, job.project_id):
            context["buttons"] += kind_of(job).buttons(job)
        if self.has_delete_permission(request, job):
            context["buttons"].append(Button("Delete", reverse("admin:jobs_job_delete", args=[job.pk])))
        return self.render_page(request, "jobs/page.html", str(job), job=job, original=job, **context)

    def cancel_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        return self._act(request, object_id, services.cancel)

    def again_view(self, request: UserRequest, object_id: int) -> HttpResponse:
        return self._act(request, object_id, services.run_again)

    def _act(self, request: UserRequest, object_id: int, service: Callable[..., Job]) -> HttpResponse:
        job = self.get_row(request, object_id)
        require_post(request)
        return redirect(service(user=request.user, job=job))
