"""The job that corrects a cohort's batch effects."""

from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from apps.analyses.analysis import Analysis, params_of, summary_of
from apps.analyses.content import SnapshotContent
from apps.flow.batches.plan import BatchParams, Plan
from apps.flow.batches.report import batch_report
from apps.flow.batches.results import BatchResult
from apps.flow.models import BatchCorrection
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.projects.models import Action

if TYPE_CHECKING:
    from apps.flow.batches.measuring import Measured, MeasuredTube


def _tubes(job: Job) -> list[str]:
    return Plan.of(job.snapshot.frozen, params_of(job, BatchParams)).flow.tubes_in_use


def _measure(work: Work) -> "MeasuredTube":
    from apps.flow.batches.measuring import measure_tube

    return measure_tube(work)


def _compare(work: Work) -> "Measured":
    from apps.flow.batches.measuring import compare_batches

    return compare_batches(work)


def _keep(job: Job, measured: "Measured") -> BatchResult:
    is_wanted = params_of(job, BatchParams).apply
    if is_wanted and not measured.result.does_harm and job.user.may(Action.CURATE, job.project_id):
        fields = {"project": job.project, "job": job, "content": msgspec.to_builtins(measured.batches)}
        BatchCorrection.objects.update_or_create(cohort=summary_of(job).cohort, defaults=fields)
        measured.result.applied = True
    return measured.result


class CorrectBatches(Analysis[BatchParams, BatchResult]):
    name = "correct_batches"
    place = 2
    title = "Correct batches"
    description = "Bring every site or run onto the scale of one, and see whether the batch can still be told."
    reads = ("events",)
    params = BatchParams
    result_type = BatchResult
    stages = (
        Stage("Aligning batches", _measure, _tubes, weight=9),
        Stage("Comparing batches", _compare, commit=_keep),
    )

    def check(self, frozen: SnapshotContent, params: BatchParams) -> BatchParams:
        plan = Plan.of(frozen, params)
        plan.check()
        return replace(params, reference=plan.reference)

    def cautions(self, job: Job) -> list[str]:
        """Using its correction changes the cohort, which is no reason to doubt this result."""
        in_use = BatchCorrection.objects.filter(job=job).exists() and not summary_of(job).withdrawn
        return [] if in_use else super().cautions(job)

    def present(self, job: Job) -> Report:
        return batch_report(job, self.result(job))
