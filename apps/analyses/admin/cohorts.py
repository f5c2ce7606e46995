"""What analyses add to a cohort's page: the form that starts one, the overview and the latest jobs."""

from urllib.parse import urlencode

from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from rest_framework.exceptions import APIException

from apps.analyses.analysis import analyses
from apps.analyses.datasets import DATA_NAMES
from apps.analyses.overview import FORMATS, MOST_SAMPLES, overview_file
from apps.analyses.services import queue_analysis, run_anew
from apps.analyses.snapshots import dataset_kinds, outline
from apps.cohorts.models import AnnotationKind, Cohort
from apps.cohorts.summaries import cohort_summary
from apps.jobs.forms import ParamsForm
from apps.jobs.kinds import mark_outdated
from apps.jobs.models import Job
from apps.projects.models import Action
from apps.projects.pages import render_page, require_post
from apps.projects.requests import UserRequest
from cytocore.errors import InputError

MOST_JOBS = 6


def start_section(cohort: Cohort, request: UserRequest) -> str:
    if not request.user.may(Action.ANALYSE, cohort.project_id):
        return ""
    kinds = set(dataset_kinds(cohort).values())
    # An analysis that names no kind of data, such as a prediction, reads what a model was trained on.
    offered = [kind for kind in analyses().values() if kinds & set(kind.reads or DATA_NAMES)]
    offered.sort(key=lambda kind: kind.place)
    return render_to_string("analyses/start.html", {"analyses": offered, "cohort": cohort}) if offered else ""


def overview_section(cohort: Cohort, request: UserRequest) -> str:
    summary, datasets = cohort_summary(cohort), dataset_kinds(cohort)
    if not datasets:
        return ""
    colours = [each.name for each in summary.annotations if each.kind != AnnotationKind.TEXT]
    context = {
        "cohort": cohort,
        "summary": summary,
        "datasets": datasets,
        "colours": colours,
        "overview_query": urlencode({"colour": next(iter(colours), ""), "dataset": next(iter(datasets))}),
        "figure_formats": FORMATS,
        "most_plotted": MOST_SAMPLES,
    }
    return render_to_string("analyses/overview.html", context)


def jobs_section(cohort: Cohort, request: UserRequest) -> str:
    jobs = list(Job.objects.restrict(request.user).filter(snapshot__cohort=cohort).defer("result")[:MOST_JOBS])
    mark_outdated(jobs)
    return render_to_string("analyses/jobs.html", {"jobs": jobs, "cohort": cohort}) if jobs else ""


def overview_view(request: UserRequest, cohort: Cohort, extension: str) -> HttpResponse:
    try:
        return overview_file(cohort, request.GET.get("dataset"), request.GET.get("colour"), extension)
    except InputError as error:  # the page has only an image to say it in
        return HttpResponse(render_to_string("analyses/notice.svg", {"text": str(error)}), "image/svg+xml")


def analyse_view(request: UserRequest, cohort: Cohort, kind: str) -> HttpResponse:
    """A query string fills the form in."""
    analysis = analyses().get(kind)
    if analysis is None:
        raise Http404
    frozen = outline(cohort)
    choices = analysis.choices(frozen)
    asked = {name: values if len(values) > 1 else values[0] for name, values in request.GET.lists()}
    form = ParamsForm(
        analysis.params.serializer(user=request.user, project=cohort.project),
        request.POST or None,
        choices=choices,
        initial=analysis.initial(frozen) | asked,
    )
    if "dataset" in form.fields and len(choices["dataset"]) < 2:
        del form.fields["dataset"]
    if request.method == "POST" and form.is_valid():
        try:
            return redirect(queue_analysis(user=request.user, cohort=cohort, kind=kind, params=form.params))
        except (InputError, APIException) as error:
            form.refuse(error)
    context = {"form": form, "description": analysis.description, "back_url": cohort.get_absolute_url()}
    return render_page(request, "jobs/form.html", f"{analysis.title}: {cohort}", original=cohort, **context)


def anew_view(request: UserRequest, job: Job) -> HttpResponse:
    require_post(request)
    return redirect(run_anew(user=request.user, job=job))
