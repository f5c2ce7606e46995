"""A matrix's page."""

from collections.abc import Iterator
from typing import Any

from apps.expression.models import Matrix
from apps.expression.source import StoredMatrix
from apps.jobs.reports.blocks import Facts, Link, Report, Table


def present(matrix: Matrix) -> Report:
    stored = StoredMatrix(matrix)
    genes = stored.cd_genes()

    def values() -> Iterator[list[Any]]:
        profiles = list(matrix.profiles.values_list("sample__code", "position"))
        log10 = stored.read([], [position for _, position in profiles], genes).log10
        for (sample, _), own in zip(profiles, log10.round(5), strict=True):
            yield [sample, *own.tolist()]

    facts = {
        "Format": matrix.format,
        "Values": matrix.preparation,
        "Matched against": matrix.catalog,
        "Imported": matrix.created,
        "SHA-256 at import": matrix.sha256,
    }
    jobs = [each.job for each in matrix.analyses.select_related("job").defer("job__result")[:50]]
    analyses = [[Link(f"Analysis {job.pk}", job.get_absolute_url()), job.headline or job.status] for job in jobs]
    note = "Each sample's log10 values, as analyses use them. -inf is not detected, and an empty cell not measured."
    blocks: list[Any] = [
        Facts("Import", facts, wide=True),
        Table("analyses", "Analyses", ["Analysis", "Result"], analyses, wide=True),
        Table("cd-genes", "Values of the CD genes", ["Sample", *genes], values, note, wide=True, download_only=True),
    ]
    headline = f"{matrix.genes:,} genes ({matrix.cd_genes} with CD names) in {matrix.samples:,} samples."
    return Report(headline, blocks, [] if matrix.current else ["A later import has replaced this matrix."])
