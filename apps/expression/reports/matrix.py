"""A matrix's page."""

from collections.abc import Iterator
from functools import cached_property

from django.db.models import Exists, OuterRef
from matplotlib.figure import Figure as Canvas

from apps.analyses.analysis import analysis_url
from apps.cohorts.models import Cohort
from apps.expression.datasets import StoredMatrix
from apps.expression.models import Matrix
from apps.jobs.reports.blocks import Button, Facts, Figure, Link, Report, Table
from apps.projects.models import Action
from cytocore.arrays import FloatArray
from cytocore.expression.design import FEWEST_GENES
from cytocore.expression.drawings import draw_samples
from cytocore.expression.matrix import PERCENTILES, ExpressionMatrix, percentiles


def matrix_report(matrix: Matrix) -> Report:
    values = _Values(matrix)
    has_its_samples = Exists(matrix.profiles.filter(sample__cohorts=OuterRef("pk")))
    cohort = Cohort.objects.filter(has_its_samples, project=matrix.project_id).order_by("pk").first()
    facts: dict[str, object] = {"Cohort": Link(cohort, cohort.get_absolute_url())} if cohort else {}
    facts |= {
        "Format": matrix.format,
        "Values": matrix.preparation,
        "Matched against": matrix.catalog,
        "Imported": matrix.created,
        "SHA-256 at import": matrix.sha256,
    }
    jobs = [each.job for each in matrix.analyses.select_related("job").defer("job__result")[:50]]
    analyses = [[Link(job.pk, job.get_absolute_url()), job.headline or job.status] for job in jobs]
    blocks: list[Table | Figure | Facts] = [Facts("Import", facts, wide=True)]
    if values.genes and matrix.samples:
        blocks.append(values.figure())
    blocks += [Table("analyses", "Analyses", ["Job", "Result"], analyses, wide=True), values.table()]
    headline = f"{matrix.genes:,} genes ({matrix.cd_genes} with CD names) in {matrix.samples:,} samples."
    if not matrix.current:
        return Report(headline, list(blocks), ["A later import has replaced this matrix."])
    buttons: list[Button] = []
    if cohort:
        kinds = {"bayes_abc": "Find subgroups and markers"} if matrix.cd_genes >= FEWEST_GENES else {}
        kinds["compare_groups"] = "Compare groups"
        for kind, label in kinds.items():
            url = analysis_url(cohort.pk, kind, dataset=matrix.name)
            buttons.append(Button(label, url, primary=not buttons, needs=Action.ANALYSE))
    return Report(headline, list(blocks), [], buttons)


class _Values:
    """Of the CD genes. They are read only for a figure or a download."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self.stored = matrix, StoredMatrix(matrix)
        self.genes = self.stored.cd_genes()

    def table(self) -> Table:
        def rows() -> Iterator[list[str | float]]:
            for sample, own in zip(self._read.samples, self._read.log10.round(5), strict=True):
                yield [sample, *own.tolist()]

        note = "Each sample's log10 values, as analyses use them. -inf is not detected, and an empty cell not measured."
        return Table(
            "cd-genes", "Values of the CD genes", ["Sample", *self.genes], rows, note, wide=True, download_only=True
        )

    def figure(self) -> Figure:
        def draw(figure: Canvas) -> None:
            draw_samples(figure, self._percentiles(), self.stored.index.conversion.axis)

        def rows() -> Iterator[tuple[str | float, ...]]:
            return zip(self._read.samples, *self._percentiles().round(4).tolist(), strict=True)

        data = Table("", "", ["Sample", *(f"Percentile {each}" for each in PERCENTILES)], rows)
        note = "One mixture is fitted to all samples, so any that lie apart here may form a subgroup for that alone."
        return Figure("samples", "The CD genes in each sample", draw, data, note, wide=True)

    @cached_property
    def _read(self) -> ExpressionMatrix:
        profiles = list(self.matrix.profiles.order_by("position").values_list("sample__code", "position"))
        return self.stored.read([code for code, _ in profiles], [position for _, position in profiles], self.genes)

    def _percentiles(self) -> FloatArray:
        return percentiles(self._read.with_floor().T)
