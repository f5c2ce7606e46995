"""What cases add to the pages of a patient and of a model."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from apps.cases.reports import course, use
from apps.cohorts.models import Patient
from apps.core.renderers import attachment
from apps.core.waiting import heavy_work
from apps.diagnosis.models import TrainedModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def course_section(patient: Patient, request: HttpRequest) -> str:
    from apps.populations.reports.residual import LEGEND

    found = course.course_of(patient)
    context = {"patient": patient, "course": found, "legend": LEGEND}
    return "" if found.is_empty else render_to_string("cases/course.html", context)


def course_figure(request: HttpRequest, patient: Patient) -> HttpResponse:
    return _svg("course.svg", partial(course.draw, course=course.course_of(patient)))


def use_section(model: TrainedModel, request: HttpRequest) -> str:
    found = use.use_of(model)
    return render_to_string("cases/use.html", {"model": model, "use": found}) if found.periods else ""


def shares_figure(request: HttpRequest, model: TrainedModel) -> HttpResponse:
    return _svg("use.svg", partial(use.draw_shares, use=use.use_of(model)))


def drift_figure(request: HttpRequest, model: TrainedModel) -> HttpResponse:
    return _svg("drift.svg", partial(use.draw_drift, use=use.use_of(model)))


def _svg(name: str, draw: Callable[["Figure"], None]) -> HttpResponse:
    from cytocore.drawing import render

    with heavy_work():
        return attachment(name, render(draw, "svg"))
