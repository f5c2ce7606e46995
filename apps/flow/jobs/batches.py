"""The job that corrects a cohort's batch effects."""

from typing import Any

import msgspec
from rest_framework import serializers

from apps.analyses.analysis import Analysis, AnnotationField, summary_of
from apps.analyses.content import SnapshotContent
from apps.flow.batches.plan import Plan
from apps.flow.batches.report import batch_report
from apps.flow.batches.results import BatchResult
from apps.flow.models import BatchCorrection
from apps.jobs.kinds import Params, Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.projects.models import Action


class BatchParams(Params):
    batch = AnnotationField(help_text="The annotation that names each sample's site, instrument, run or day.")
    control = serializers.CharField(
        default=None,
        allow_null=True,
        style={"placeholder": "None: use every sample"},
        help_text="If one donor was measured in every batch, what marks those samples, such as: anchor = yes",
    )
    reference = serializers.CharField(
        default=None,
        allow_null=True,
        style={"placeholder": "The largest"},
        help_text="The batch that stays as it is. Choose the one on which the gates were drawn.",
    )
    apply = serializers.BooleanField(
        default=True,
        label="Use the correction",
        help_text="In every later analysis, gate and export of cells of this cohort. Only a manager's job can.",
    )


def _tubes(job: Job) -> list[str]:
    return Plan.of(job.snapshot.frozen, job.params).flow.tubes_in_use


def _measure(work: Work) -> object:
    from apps.flow.batches.measuring import measure_tube

    return measure_tube(work)


def _compare(work: Work) -> object:
    from apps.flow.batches.measuring import compare_batches

    return compare_batches(work)


def _keep(job: Job, output: object) -> BatchResult:
    from apps.flow.batches.measuring import Measured

    measured = msgspec.convert(output, Measured, from_attributes=True)
    if job.params["apply"] and not measured.result.does_harm and job.user.may(Action.CURATE, job.project_id):
        fields = {"project": job.project, "job": job, "content": msgspec.to_builtins(measured.batches)}
        BatchCorrection.objects.update_or_create(cohort=summary_of(job).cohort, defaults=fields)
        measured.result.applied = True
    return measured.result


class CorrectBatches(Analysis[BatchResult]):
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

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        plan = Plan.of(frozen, params)
        plan.check()
        return params | {"reference": plan.reference}

    def cautions(self, job: Job) -> list[str]:
        """Using its correction changes the cohort, which is no reason to doubt this result."""
        in_use = BatchCorrection.objects.filter(job=job).exists() and not summary_of(job).withdrawn
        return [] if in_use else super().cautions(job)

    def present(self, job: Job) -> Report:
        return batch_report(job, self.result(job))
