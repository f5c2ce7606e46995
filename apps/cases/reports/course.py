"""A patient's visits: residual disease, populations and calls at each, from the latest results that have them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
from django.db.models import Max

from apps.cases.models import Case
from apps.cohorts.models import Patient, Sample
from apps.diagnosis.models import Prediction, with_context
from apps.jobs.artifacts import artifact_paths
from apps.jobs.models import Job, Status
from apps.populations.jobs.finding import FindPopulations
from apps.populations.jobs.residual import ResidualDisease, plots_name
from apps.populations.residual_results import MeasuredSample
from apps.populations.residual_samples import VISIT_NAMES, visit_order
from cytocore.residual.dot_plot import DotPlot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_VISITS = 60


@dataclass
class Visit:
    sample: Sample
    name: str
    residual: MeasuredSample | None = None
    residual_job: Job | None = None
    prediction: Prediction | None = None
    case: Case | None = None
    populations: dict[str, float] = field(default_factory=dict)  # per cent of the tube's events

    def plots(self) -> list[DotPlot]:
        paths = artifact_paths(self.residual_job, plots_name(self.sample.pk)) if self.residual_job else {}
        return [plot for path in paths.values() for plot in msgspec.json.decode(path.read_bytes(), type=list[DotPlot])]


@dataclass
class Course:
    visits: list[Visit]
    threshold: float = 0.1

    @property
    def measured(self) -> list[MeasuredSample]:
        return [visit.residual for visit in self.visits if visit.residual]

    @property
    def population_rows(self) -> list[tuple[str, list[float | None]]]:
        names = dict.fromkeys(name for visit in self.visits for name in visit.populations)
        return [(name, [visit.populations.get(name) for visit in self.visits]) for name in names]

    @property
    def is_empty(self) -> bool:
        return not any(each.residual or each.prediction or each.case or each.populations for each in self.visits)


def course_of(patient: Patient) -> Course:
    samples = patient.samples.prefetch_related("annotations", "patient__annotations")[:MOST_VISITS]
    visits = {sample.pk: Visit(sample, _visit_name(sample)) for sample in samples}
    course = Course(list(visits.values()))
    for job in _latest_jobs(patient, ResidualDisease.name):
        result = ResidualDisease().result(job)
        course.threshold = result.threshold
        for row in result.samples:
            if visit := visits.get(row.sample_id):
                visit.residual, visit.residual_job, visit.name = row, job, row.visit or visit.name
    for job in list(_latest_jobs(patient, FindPopulations.name))[-1:]:
        found = FindPopulations().result(job)
        for counts in found.samples:
            if visit := visits.get(counts.sample_id):
                shares = zip(found.populations, counts.shares, strict=True)
                visit.populations = {f"{each.tube}: {each.name}": 100 * own for each, own in shares if own is not None}
    for prediction in with_context(Prediction.objects.filter(sample__in=visits)).order_by("pk"):
        visits[prediction.sample_id].prediction = prediction
    for case in Case.objects.filter(sample__in=visits).defer(*Case.BULKY).order_by("pk"):
        visits[case.sample_id or 0].case = case
    course.visits.sort(key=lambda each: (not (each.residual and each.residual.is_diagnosis), visit_order(each.name)))
    return course


def draw(figure: "Figure", course: Course) -> None:
    from apps.populations.reports.residual import draw_course

    figure.set_size_inches(9, 3.2)
    axes = figure.subplots()
    axes.set_ylabel("Leukaemic cells")
    if course.measured:
        draw_course(axes, course.measured, course.threshold)


def _visit_name(sample: Sample) -> str:
    return next((value for name, value in sample.values.items() if name.casefold() in VISIT_NAMES), "")


def _latest_jobs(patient: Patient, kind: str) -> Iterator[Job]:
    """The latest on each cohort that had the patient, the oldest first."""
    jobs = Job.objects.filter(kind=kind, status=Status.SUCCEEDED, snapshot__patient_ids__contains=[patient.pk])
    latest = jobs.order_by().values("snapshot__cohort").annotate(latest=Max("pk")).values("latest")
    return iter(Job.objects.filter(pk__in=latest).order_by("pk"))
