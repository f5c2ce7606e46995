from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import msgspec

from apps.analyses.analysis import Analysis, params_of
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.analyses.genes import settle_genes
from apps.analyses.targets import (
    FollowUp,
    emptied_classes,
    follow_up_choices,
    follow_up_of,
    likely_follow_up,
    match_values,
)
from apps.expression.datasets import cohort_matrix
from apps.expression.erasure import forget_samples
from apps.expression.models import ExpressionAnalysis
from apps.expression.params import BayesAbcParams
from apps.expression.results import BayesAbcResult
from apps.expression.services import sequels_of
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Report
from apps.jobs.results import SampleIds
from apps.jobs.services import set_result
from cytocore.errors import InputError
from cytocore.expression.design import FEWEST_GENES, FEWEST_SAMPLES, check_design

MAX_GENES = 5000
MAX_VALUES = 40_000_000


def design(members: Sequence[Member], params: BayesAbcParams) -> tuple[list[Member], list[str | None]]:
    """The members to analyse, and each one's known group."""
    known = [member.annotations.get(params.groups or "") for member in members]
    if params.fixed:
        return list(members), [name if name in params.fixed else None for name in known]
    if params.groups and known.count(None) < FEWEST_SAMPLES:  # those without a class are too few to cluster
        return list(compress(members, known)), [name for name in known if name]
    return list(members), known


def _analyse(work: Work) -> BayesAbcResult:
    import numpy as np

    from apps.expression.describing import describe
    from cytocore.expression.analysis import Settings, analyse

    frozen, params = work.job.snapshot.frozen, params_of(work.job, BayesAbcParams)
    dataset = cohort_matrix(frozen, params.dataset)
    genes = [gene for gene in params.genes or [] if gene in dataset.all_genes]
    if len(genes) < FEWEST_GENES:
        raise InputError(
            f'The analysis needs {FEWEST_GENES} genes, and "{dataset.name}" holds {len(genes)} of these. '
            f"It was matched against {dataset.matrix.catalog}."
        )
    measured = dataset.read(dataset.members, genes)
    has_values = [np.isfinite(row).any() for row in measured.log10]
    members, known = design(list(compress(dataset.members, has_values)), params)
    rows = {member.sample_id: row for row, member in enumerate(dataset.members)}
    matrix = measured.of_samples([rows[member.sample_id] for member in members])
    del measured  # frees the copy of all samples before the long work
    method = msgspec.convert(params, Settings, from_attributes=True)
    patients = [member.patient_id for member in members]
    analysis = analyse(matrix, method, known=known, patients=patients, progress=work.progress)
    return describe(frozen, params, follow_up_of(work.job), dataset, members, analysis)


class BayesAbc(Analysis[BayesAbcParams, BayesAbcResult]):
    name = "bayes_abc"
    place = 0
    title = "Subgroups and markers"
    description = "Find subgroups in the expression of the CD genes, and the few genes that tell them apart."
    params = BayesAbcParams
    result_type = BayesAbcResult
    reads = ("expression",)
    stages = [Stage("Finding subgroups and markers", _analyse)]

    def check(self, frozen: SnapshotContent, params: BayesAbcParams) -> BayesAbcParams:
        dataset = cohort_matrix(frozen, params.dataset)
        if not params.genes and not params.gene_set:
            if dataset.matrix.cd_genes < FEWEST_GENES:
                found = f'"{dataset.name}" holds {dataset.matrix.cd_genes} CD genes'
                raise InputError(
                    f"{found}, and the analysis needs {FEWEST_GENES}. Choose a gene set.", field="gene_set"
                )
            params = replace(params, cd_genes=True)
        params = replace(settle_genes(dataset, params), fixed=_classes(dataset.members, params))
        gene_count = len(params.genes or [])
        if not FEWEST_GENES <= gene_count <= MAX_GENES:
            field = "gene_set" if params.gene_set else "genes"
            raise InputError(f"This analysis takes {FEWEST_GENES} to {MAX_GENES:,} genes.", field=field)
        members, known = design(dataset.members, params)
        check_design(known, params.clusters)
        if gene_count * len(members) > MAX_VALUES:
            raise InputError(f"An analysis takes {MAX_VALUES:,} values at most. Choose fewer genes.", field="genes")
        return _with_follow_up(frozen, params)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        return super().choices(frozen) | follow_up_choices(frozen)

    def attach(self, job: Job) -> None:
        matrix = cohort_matrix(job.snapshot.frozen, params_of(job, BayesAbcParams).dataset).matrix
        ExpressionAnalysis.objects.create(id=job.pk, project=job.project, job=job, matrix=matrix)

    def repeated(self, job: Job) -> BayesAbcParams:
        params = super().repeated(job)
        if job.status == Status.SUCCEEDED and not params.genes:  # release 0.1.0 listed them only in the result
            return replace(params, cd_genes=True, genes=[gene.symbol for gene in self.result(job).all_genes])
        return params

    def dependants(self, job: Job) -> list[Job]:
        """A withdrawal finds them through this job."""
        return list(sequels_of(job).defer("result"))

    def forget(self, job: Job, samples: Sequence[SampleIds]) -> None:
        params = params_of(job, BayesAbcParams)
        if params.fixed:
            emptied = emptied_classes(job.snapshot.frozen, params.groups, samples)
            job.params["fixed"] = [name for name in params.fixed if name not in emptied]
        if job.status == Status.SUCCEEDED:
            result = self.result(job)
            forget_samples(job, result)
            set_result(job, result)

    def present(self, job: Job) -> Report:
        from apps.expression.reports.analysis import analysis_report

        return analysis_report(job)

    def warm_up(self) -> None:
        import apps.expression.describing  # noqa: F401


def _classes(members: Sequence[Member], params: BayesAbcParams) -> list[str] | None:
    """The classes to hold fixed, as the cohort spells them."""
    if not params.fixed:
        return None
    if not params.groups:
        raise InputError("Name the annotation that these classes belong to.", field="groups")
    present = sorted({name for member in members if (name := member.annotations.get(params.groups))})
    return match_values(params.fixed, present, 'No sample is in the class "{value}". There are: {known}.', "fixed")


def _with_follow_up(frozen: SnapshotContent, params: BayesAbcParams) -> BayesAbcParams:
    """The outcome that was asked for, or else the cohort's own where there is no doubt how to read it."""
    if params.time or params.event:
        return params.following(FollowUp.settle(frozen, params))
    if likely := likely_follow_up(frozen):
        with suppress(InputError):
            return params.following(FollowUp.settle(frozen, likely))
    return params
