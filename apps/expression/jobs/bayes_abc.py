from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.analyses.analysis import Analysis, AnalysisParams, AnnotationField
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.analyses.genes import ADVANCED, GeneParams, settle_genes
from apps.analyses.targets import (
    FollowUp,
    FollowUpParams,
    emptied_classes,
    follow_up_choices,
    follow_up_of,
    likely_follow_up,
    match_values,
)
from apps.catalog.models import GeneSet
from apps.expression.datasets import cohort_matrix
from apps.expression.erasure import forget_samples
from apps.expression.models import ExpressionAnalysis
from apps.expression.results import BayesAbcResult
from apps.expression.services import sequels_of
from apps.expression.settings import BayesAbcSettings
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Report
from apps.jobs.results import SampleIds
from apps.jobs.services import set_result
from apps.projects.models import User
from apps.projects.viewsets import RestrictedRelatedField
from cytocore.errors import InputError
from cytocore.expression.design import FEWEST_GENES, FEWEST_SAMPLES, MOST_CLUSTERS, check_design

MAX_GENES = 5000
MAX_VALUES = 40_000_000
COMPONENTS = [*((number, str(number)) for number in range(2, 7)), ("aic", "Chosen by AIC"), ("bic", "Chosen by BIC")]


@extend_schema_field({"enum": [value for value, _ in COMPONENTS]})  # the generator cannot sort numbers among words
class ComponentsField(serializers.ChoiceField):
    default_error_messages = {"invalid_choice": 'Give 2 to 6, "aic" or "bic". A border needs two components.'}

    def to_internal_value(self, data: object) -> Any:
        return super().to_internal_value(str(data).lower())


class BayesAbcParams(AnalysisParams, GeneParams, FollowUpParams):
    clusters = serializers.IntegerField(
        default=None,
        allow_null=True,
        min_value=1,
        max_value=MOST_CLUSTERS,
        label="Subgroups",
        help_text="How many to find. By default the tree is cut at its largest jump.",
        style={"placeholder": "Automatic"},
        error_messages={"invalid": "Give the number of subgroups, or leave it out to have it chosen."},
    )
    groups = AnnotationField(
        default=None,
        allow_null=True,
        label="Known groups",
        help_text="An annotation whose classes are compared as they are. Samples without a class are clustered.",
        style={"placeholder": "None"},
        error_messages={
            "invalid": 'Name one annotation, such as "FAB". To choose among its classes, list them in fixed.'
        },
    )
    fixed = serializers.ListField(
        child=serializers.CharField(),
        default=None,
        allow_null=True,
        max_length=100,
        label="Classes to hold fixed",
        help_text="Of the known groups, such as APL and normal; the other samples are clustered. By default, all.",
    )
    gene_set = RestrictedRelatedField(
        queryset=GeneSet.objects.all(), default=None, allow_null=True, style={"placeholder": "The CD genes"}
    )
    annotations = serializers.ListField(
        child=AnnotationField(),
        default=None,
        allow_null=True,
        max_length=6,
        help_text="Shown above the heat map and against the subgroups. By default, the three most telling.",
        style=ADVANCED,
    )
    components = ComponentsField(COMPONENTS, default=2, help_text="Gaussians in the mixture.", style=ADVANCED)
    rounds = serializers.IntegerField(
        default=3, min_value=1, max_value=6, help_text="Of ABC analysis. Fewer keep more genes.", style=ADVANCED
    )
    keep_b = serializers.BooleanField(default=False, label="Keep set B of the last round too", style=ADVANCED)
    resamples = serializers.IntegerField(
        default=50, min_value=10, max_value=1000, help_text="For stability and selection frequency.", style=ADVANCED
    )
    seed = serializers.IntegerField(default=0, min_value=0, max_value=2**32 - 1, style=ADVANCED)

    def get_fields(self) -> dict[str, serializers.Field]:
        fields = super().get_fields()
        fields["cd_genes"].help_text = "As they are unless other genes are chosen."
        fields["time"].help_text = "To set the groups against an outcome. By default, overall survival if it is known."
        fields["time"].style = fields["event"].style = {"placeholder": "Automatic"}
        return {name: fields[name] for name in ("dataset", "clusters", "groups", "fixed", "gene_set")} | fields


def design(members: Sequence[Member], settings: BayesAbcSettings) -> tuple[list[Member], list[str | None]]:
    """The members to analyse, and each one's known group."""
    fixed = settings.fixed
    classes = [member.annotations.get(settings.groups or "") for member in members]
    known = [name if not fixed or name in fixed else None for name in classes]
    if settings.groups and not fixed and known.count(None) < FEWEST_SAMPLES:  # too few to cluster
        return [member for member, name in zip(members, known, strict=True) if name], [name for name in known if name]
    return list(members), known


def _analyse(work: Work) -> BayesAbcResult:
    import numpy as np

    from apps.expression.describing import describe
    from cytocore.expression.analysis import Settings, analyse

    frozen, settings = work.job.snapshot.frozen, msgspec.convert(work.job.params, BayesAbcSettings)
    dataset = cohort_matrix(frozen, settings.dataset)
    genes = [gene for gene in settings.genes or [] if gene in dataset.all_genes]
    if len(genes) < FEWEST_GENES:
        raise InputError(
            f'The analysis needs {FEWEST_GENES} genes, and "{dataset.name}" holds {len(genes)} of these. '
            f"It was matched against {dataset.matrix.catalog}."
        )
    measured = dataset.read(dataset.members, genes)
    detected = np.isfinite(measured.log10).sum(axis=1)
    members, known = design(list(compress(dataset.members, detected)), settings)
    rows = {member.sample_id: row for row, member in enumerate(dataset.members)}
    matrix = measured.of_samples([rows[member.sample_id] for member in members])
    del measured
    method = msgspec.convert(settings, Settings, from_attributes=True)
    patients = [member.patient_id for member in members]
    analysis = analyse(matrix, method, known=known, patients=patients, progress=work.progress)
    return describe(frozen, settings, follow_up_of(work.job), dataset, members, analysis)


class BayesAbc(Analysis[BayesAbcResult]):
    name = "bayes_abc"
    place = 0
    title = "Subgroups and markers"
    description = "Find subgroups in the expression of the CD genes, and the few genes that tell them apart."
    params = BayesAbcParams
    result_type = BayesAbcResult
    reads = ("expression",)
    stages = [Stage("Finding subgroups and markers", _analyse)]

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        dataset = cohort_matrix(frozen, params["dataset"])
        if not params["genes"] and not params["gene_set"]:
            if dataset.matrix.cd_genes < FEWEST_GENES:
                found = f'"{dataset.name}" holds {dataset.matrix.cd_genes} CD genes'
                raise InputError(
                    f"{found}, and the analysis needs {FEWEST_GENES}. Choose a gene set.", field="gene_set"
                )
            params = params | {"cd_genes": True}
        params = settle_genes(dataset, params) | {"fixed": _classes(dataset.members, params)}
        if not FEWEST_GENES <= len(params["genes"]) <= MAX_GENES:
            field = "gene_set" if params["gene_set"] else "genes"
            raise InputError(f"This analysis takes {FEWEST_GENES} to {MAX_GENES:,} genes.", field=field)
        members, known = design(dataset.members, msgspec.convert(params, BayesAbcSettings))
        check_design(known, params["clusters"])
        if len(params["genes"]) * len(members) > MAX_VALUES:
            raise InputError(f"An analysis takes {MAX_VALUES:,} values at most. Choose fewer genes.", field="genes")
        return params | _follow_up(frozen, params)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        return super().choices(frozen) | follow_up_choices(frozen)

    def attach(self, job: Job) -> None:
        matrix = cohort_matrix(job.snapshot.frozen, job.params["dataset"]).matrix
        ExpressionAnalysis.objects.create(id=job.pk, project=job.project, job=job, matrix=matrix)

    def run_again(self, job: Job, user: User) -> Job:
        if job.status == Status.SUCCEEDED and not job.params["genes"]:  # release 0.1.0 listed them only in the result
            job.params |= {"cd_genes": True, "genes": [gene.symbol for gene in self.result(job).all_genes]}
        return super().run_again(job, user)

    def dependants(self, job: Job) -> list[Job]:
        """A withdrawal finds them through this job."""
        return list(sequels_of(job).defer("result"))

    def forget(self, job: Job, samples: Sequence[SampleIds]) -> None:
        if job.params["fixed"]:
            emptied = emptied_classes(job.snapshot.frozen, job.params["groups"], samples)
            job.params["fixed"] = [name for name in job.params["fixed"] if name not in emptied]
        if job.status == Status.SUCCEEDED:
            result = self.result(job)
            forget_samples(job, result)
            set_result(job, result)

    def present(self, job: Job) -> Report:
        from apps.expression.reports.analysis import analysis_report

        return analysis_report(job)

    def warm_up(self) -> None:
        import apps.expression.describing  # noqa: F401


def _classes(members: Sequence[Member], params: dict[str, Any]) -> list[str] | None:
    """The classes to hold fixed, as the cohort spells them."""
    if not params["fixed"]:
        return None
    if not params["groups"]:
        raise InputError("Name the annotation that these classes belong to.", field="groups")
    present = sorted({name for member in members if (name := member.annotations.get(params["groups"]))})
    return match_values(params["fixed"], present, 'No sample is in the class "{value}". There are: {known}.', "fixed")


def _follow_up(frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, str | None]:
    """The outcome that was asked for, or else the cohort's own where there is no doubt how to read it."""
    if params.get("time") or params.get("event"):
        return FollowUp.settle(frozen, params).params
    if likely := likely_follow_up(frozen):
        with suppress(InputError):
            return FollowUp.settle(frozen, likely).params
    return {}
