"""A cohort's samples on their first two principal components, where a batch effect or a stray sample shows."""

import hashlib
from functools import partial
from typing import TYPE_CHECKING

from django.http import Http404, HttpResponse

from apps.analyses.datasets import DATA_NAMES, Member
from apps.analyses.snapshots import freeze
from apps.cohorts.models import AnnotationKind, Cohort
from apps.cohorts.summaries import remembered
from apps.core.renderers import attachment
from apps.core.waiting import heavy_work
from apps.jobs.reports.blocks import Figure, Table
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.tables.values import number_of

if TYPE_CHECKING:
    from cytocore.overview import Projection

FORMATS = ("svg", "png", *Table.formats)
MOST_SAMPLES = 400  # more would only overplot, and each may have files to read


def overview(cohort: Cohort, dataset: str | None, colour: str | None) -> Figure:
    from cytocore.overview import draw_overview

    key = f"overview:{cohort.pk}:{hashlib.sha256((dataset or '').encode()).hexdigest()}"
    members, kinds, projection = remembered(cohort.project_id, key, partial(_project, cohort, dataset))
    name = next((name for name in kinds if fold(name) == fold(colour or "")), "")
    if colour and not name:
        raise InputError(f'This cohort has no annotation "{colour}".', field="colour")
    values = [member.annotations.get(name) for member in members]
    shades = [value and number_of(value) for value in values] if kinds.get(name) == AnnotationKind.NUMBER else values
    rows = [
        [each.sample, each.patient, *point, value]
        for each, point, value in zip(members, projection.points.tolist(), values, strict=True)
    ]
    data = Table("overview", "Overview", ["sample", "patient", "PC1", "PC2", name or "colour"], rows)
    return Figure("overview", "Overview", partial(draw_overview, projection=projection, name=name, values=shades), data)


def overview_file(cohort: Cohort, dataset: str | None, colour: str | None, extension: str) -> HttpResponse:
    if extension not in FORMATS:
        raise Http404("The overview downloads as svg, png, csv or xlsx.")
    with heavy_work():
        return attachment(f"overview.{extension}", overview(cohort, dataset, colour).content(extension))


def _project(cohort: Cohort, name: str | None) -> tuple[list[Member], dict[str, str], "Projection"]:
    from cytocore.measurements import SampleError
    from cytocore.overview import project

    frozen = freeze(cohort)
    dataset = frozen.dataset(name, list(DATA_NAMES))
    members = [member for member in dataset.members if dataset.kind != "events" or not dataset.missing(member)]
    if len(members) < 3:
        raise InputError("The overview needs three samples with complete data.")
    if len(members) > MOST_SAMPLES:
        members = [members[step * len(members) // MOST_SAMPLES] for step in range(MOST_SAMPLES)]
    try:
        table = dataset.overview(members)
    except SampleError as error:
        raise InputError(f"Sample {members[error.row].sample} {error.problem}") from error
    return members, frozen.annotations, project(table.values)
