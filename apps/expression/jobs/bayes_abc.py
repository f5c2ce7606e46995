from collections.abc import Sequence
from itertools import compress
from typing import Any, cast

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.analyses.analysis import Analysis, AnalysisParams, AnnotationField
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.catalog.models import GeneSet
from apps.catalog.services import find_genes
from apps.expression.models import ExpressionAnalysis
from apps.expression.source import CohortMatrix
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.projects.viewsets import RestrictedRelatedField
from cytocore.errors import InputError
from cytocore.expression.design import FEWEST_GENES, FEWEST_SAMPLES, MOST_CLUSTERS, check_design
from cytocore.tables.values import fold

MAX_GENES = 5000
MAX_VALUES = 40_000_000
ADVANCED = {"advanced": True}
COMPONENTS = [*((number, str(number)) for number in range(2, 7)), ("aic", "Chosen by AIC"), ("bic", "Chosen by BIC")]


@extend_schema_field({"enum": [value for value, _ in COMPONENTS]})  # the generator cannot sort numbers among words
class ComponentsField(serializers.ChoiceField):
    default_error_messages = {"invalid_choice": 'Give 2 to 6, "aic" or "bic". A border needs two components.'}

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(str(data).lower())


class BayesAbcParams(AnalysisParams):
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
    genes = serializers.ListField(
        child=serializers.CharField(max_length=100),
        default=None,
        allow_null=True,
        max_length=MAX_GENES,
        help_text="Genes to analyse, in place of a gene set.",
        style=ADVANCED,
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


def design(members: Sequence[Member], params: dict[str, Any]) -> tuple[list[Member], list[str | None]]:
    """The members to analyse, and each one's known group."""
    fixed = params["fixed"]
    classes = [member.annotations.get(params["groups"]) for member in members]
    known = [name if not fixed or name in fixed else None for name in classes]
    if params["groups"] and not fixed and known.count(None) < FEWEST_SAMPLES:  # too few to cluster
        return [m for m, name in zip(members, known, strict=True) if name], [name for name in known if name]
    return list(members), known


def _analyse(work: Work) -> dict[str, Any]:
    import numpy as np

    from apps.expression.results import describe
    from cytocore.expression.analysis import Settings, analyse

    params, source = work.job.params, cast(CohortMatrix, BayesAbc().dataset(work.job))
    genes = [gene for gene in params["genes"] or source.stored.cd_genes() if gene in source.stored.index.genes]
    if len(genes) < FEWEST_GENES:
        raise InputError(
            f'The analysis needs {FEWEST_GENES} genes, and "{source.name}" holds {len(genes)} of these. '
            f"It was matched against {source.matrix.catalog}."
        )
    measured = source.read(source.members, genes)
    detected = np.isfinite(measured.log10).sum(axis=1)
    members, known = design(list(compress(source.members, detected)), params)
    rows = {member.sample_id: row for row, member in enumerate(source.members)}
    matrix = measured.of_samples([rows[member.sample_id] for member in members])
    del measured
    settings = Settings(**{name: params[name] for name in Settings.__dataclass_fields__})
    patients = [member.patient_id for member in members]
    analysis = analyse(matrix, settings, known=known, patients=patients, progress=work.progress)
    return describe(work.job, source, members, analysis)


class BayesAbc(Analysis):
    name = "bayes_abc"
    place = 0
    title = "Subgroups and markers"
    description = "Find subgroups in the expression of the CD genes, and the few genes that tell them apart."
    params = BayesAbcParams
    reads = ("expression",)
    stages = [Stage("Finding subgroups and markers", _analyse)]

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        source = cast(CohortMatrix, frozen.dataset(params["dataset"], self.reads))
        params = params | {"fixed": _classes(source.members, params), "genes": _genes(frozen, params)}
        members, known = design(source.members, params)
        check_design(known, params["clusters"])
        if not params["genes"] and source.matrix.cd_genes < FEWEST_GENES:
            found = f'"{source.name}" holds {source.matrix.cd_genes} CD genes'
            raise InputError(f"{found}, and the analysis needs {FEWEST_GENES}. Choose a gene set.", field="gene_set")
        if len(params["genes"] or []) * len(members) > MAX_VALUES:
            raise InputError(f"An analysis takes {MAX_VALUES:,} values at most. Choose fewer genes.", field="genes")
        return params

    def attach(self, job: Job) -> None:
        ExpressionAnalysis.objects.create(id=job.pk, project=job.project, job=job, matrix=self.dataset(job).matrix)

    def present(self, job: Job) -> Report:
        from apps.expression.reports.analysis import present

        return present(job)

    def provenance(self, job: Job) -> dict[str, Any]:
        provenance = super().provenance(job)
        if len(genes := job.params["genes"] or []) > 20:
            provenance["Parameters"] = provenance["Parameters"].replace(", ".join(genes), f"{len(genes):,} named")
        return provenance

    def warm_up(self) -> None:
        import apps.expression.results  # noqa: F401


def _classes(members: Sequence[Member], params: dict[str, Any]) -> list[str] | None:
    """The classes to hold fixed, as the cohort spells them."""
    if not params["fixed"]:
        return None
    if not params["groups"]:
        raise InputError("Name the annotation that these classes belong to.", field="groups")
    spellings = {fold(name): name for member in members if (name := member.annotations.get(params["groups"]))}
    if unknown := [name for name in params["fixed"] if fold(name) not in spellings]:
        classes = ", ".join(sorted(spellings.values())[:30])
        raise InputError(f'No sample\'s {params["groups"]} is "{unknown[0]}". There are: {classes}.', field="fixed")
    return [spellings[fold(name)] for name in params["fixed"]]


def _genes(frozen: SnapshotContent, params: dict[str, Any]) -> list[str] | None:
    """A set's genes go into the parameters, so that editing it later changes no result."""
    if params["genes"]:
        return sorted(gene.symbol for gene in find_genes(params["genes"]))
    if not params["gene_set"]:
        return None
    genes = GeneSet.objects.get(project=frozen.project_id, pk=params["gene_set"]).genes
    symbols = sorted(genes.values_list("symbol", flat=True))
    if not FEWEST_GENES <= len(symbols) <= MAX_GENES:
        raise InputError(f"A gene set needs {FEWEST_GENES} to {MAX_GENES:,} genes for this.", field="gene_set")
    return symbols
