"""All unfinished jobs, for an operator: who runs what kind of job, and nothing of its data."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from apps.jobs import services
from apps.jobs.models import ACTIVE, Job, with_progress
from apps.projects.models import User
from apps.projects.pages import render_page
from apps.projects.requests import UserRequest


def unfinished_jobs() -> QuerySet[Job]:
    return with_progress(Job.objects.filter(status__in=ACTIVE).select_related("user").defer("params", "result"))


def require_operator(user: User) -> None:
    if not user.manages_installation:
        raise PermissionDenied("This needs a superuser, with a token that is not limited to a project.")


def queue_view(request: UserRequest) -> HttpResponse:
    require_operator(request.user)
    if (chosen := request.POST.get("cancel", "")).isdecimal():
        services.cancel(user=request.user, job=get_object_or_404(Job.objects.defer("result"), pk=chosen))
        messages.success(request, f"Job {chosen} is cancelled.")
        return redirect("admin:queue")
    return render_page(request, "jobs/queue.html", "Queue", jobs=unfinished_jobs())
