"""Which genes of an expression matrix a job uses."""

from dataclasses import replace
from typing import TypeVar

from rest_framework import serializers

from apps.analyses.datasets import DataSet, MatrixDataSet
from apps.catalog.models import Gene, GeneSet
from apps.catalog.services import symbols_of
from apps.jobs.params import ADVANCED, Params, asked, optional
from apps.projects.viewsets import RestrictedRelatedField
from cytocore.errors import InputError

MAX_NAMED_GENES = 50_000


class GeneParams(Params):
    """Without any of these, a job uses all genes and probes."""

    cd_genes: bool = asked(
        serializers.BooleanField(
            default=False, label="Only the CD genes", help_text="Of an expression matrix.", style=ADVANCED
        )
    )
    gene_set: int | None = asked(
        RestrictedRelatedField(
            queryset=GeneSet.objects.all(),
            help_text="Use only these genes of an expression matrix.",
            **optional("All genes and probes", advanced=True),
        )
    )
    genes: list[str] | None = asked(
        serializers.ListField(
            child=serializers.CharField(max_length=200),
            max_length=MAX_NAMED_GENES,
            help_text="Genes or probes to use, in place of a gene set.",
            **optional(advanced=True),
        )
    )


WithGenes = TypeVar("WithGenes", bound=GeneParams)


def settle_genes(dataset: DataSet, params: WithGenes) -> WithGenes:
    """The parameters with the chosen genes listed, so that no later change to the catalog changes the job."""
    given = [name for name in GeneParams.fields() if getattr(params, name)]
    if not given:
        return params
    if not isinstance(dataset, MatrixDataSet):
        raise InputError(f'"{dataset.name}" is no expression matrix, so it has no genes to choose.', field=given[0])
    if params.cd_genes and params.gene_set:
        raise InputError("Choose either the CD genes or a gene set.", field="gene_set")
    genes = _chosen_genes(dataset, params)
    if not any(gene in dataset.all_genes for gene in genes):
        raise InputError(f'"{dataset.name}" holds none of these genes.', field=given[0])
    return replace(params, genes=sorted(set(genes)))


def with_genes(dataset: DataSet, params: GeneParams, *, to_learn: bool = True) -> DataSet:
    """The data set as settled parameters choose it. A model does not learn from genes with gaps, or never detected."""
    if not isinstance(dataset, MatrixDataSet):
        return dataset
    return dataset.of_genes(params.genes, _title(params), to_learn=to_learn)


def _chosen_genes(dataset: MatrixDataSet, params: GeneParams) -> list[str]:
    named = params.genes or []
    if named and (params.cd_genes or params.gene_set):  # listed when the job first ran
        return named
    if params.cd_genes:
        return list(Gene.objects.filter(is_cd=True).values_list("symbol", flat=True))
    if params.gene_set:
        return list(GeneSet.objects.get(pk=params.gene_set).genes.values_list("symbol", flat=True))
    as_in_matrix = [name for name in named if name in dataset.all_genes]
    return as_in_matrix + symbols_of([name for name in named if name not in dataset.all_genes])


def _title(params: GeneParams) -> str:
    if params.cd_genes:
        return "CD genes"
    if params.gene_set:
        name = GeneSet.objects.filter(pk=params.gene_set).values_list("name", flat=True).first()
        return f'genes of the set "{name}"' if name else "genes of a set"
    return "genes named" if params.genes else "genes or probes"
