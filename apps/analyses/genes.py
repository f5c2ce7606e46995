"""Which genes of an expression matrix a job uses."""

from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from apps.analyses.datasets import DataSet, MatrixDataSet
from apps.catalog.models import Gene, GeneSet
from apps.catalog.services import symbols_of
from apps.jobs.kinds import Params
from apps.projects.viewsets import RestrictedRelatedField
from cytocore.errors import InputError

MAX_NAMED_GENES = 50_000
ADVANCED: dict[str, Any] = {"advanced": True}


class GeneParams(Params):
    """Without any of these, a job uses all genes and probes."""

    cd_genes = serializers.BooleanField(
        default=False, label="Only the CD genes", help_text="Of an expression matrix.", style=ADVANCED
    )
    gene_set = RestrictedRelatedField(
        queryset=GeneSet.objects.all(),
        default=None,
        allow_null=True,
        help_text="Use only these genes of an expression matrix.",
        style=ADVANCED | {"placeholder": "All genes and probes"},
    )
    genes = serializers.ListField(
        child=serializers.CharField(max_length=200),
        default=None,
        allow_null=True,
        max_length=MAX_NAMED_GENES,
        help_text="Genes or probes to use, in place of a gene set.",
        style=ADVANCED,
    )


def settle_genes(dataset: DataSet, params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters with the chosen genes listed, so that no later change to the catalog changes the job."""
    # Jobs of release 0.1.0 had no choice, and took the CD genes.
    is_matrix = isinstance(dataset, MatrixDataSet)
    choice = {"cd_genes": is_matrix and "genes" not in params, "gene_set": None, "genes": None}
    choice |= {name: params[name] for name in choice if name in params}
    asked = [name for name, value in choice.items() if value]
    if not asked:
        return {**params, **choice}
    if not isinstance(dataset, MatrixDataSet):
        raise InputError(f'"{dataset.name}" is no expression matrix, so it has no genes to choose.', field=asked[0])
    if choice["cd_genes"] and choice["gene_set"]:
        raise InputError("Choose either the CD genes or a gene set.", field="gene_set")

    if asked == ["genes"]:
        named = params["genes"]
        genes = [name for name in named if name in dataset.all_genes]
        genes += symbols_of([name for name in named if name not in dataset.all_genes])
    elif choice["genes"]:  # listed when the job first ran
        genes = params["genes"]
    elif choice["cd_genes"]:
        genes = list(Gene.objects.filter(is_cd=True).values_list("symbol", flat=True))
    else:
        genes = list(GeneSet.objects.get(pk=params["gene_set"]).genes.values_list("symbol", flat=True))
    if not any(gene in dataset.all_genes for gene in genes):
        raise InputError(f'"{dataset.name}" holds none of these genes.', field=asked[0])
    return {**params, **choice, "genes": sorted(set(genes))}


def with_genes(dataset: DataSet, params: Mapping[str, Any], *, to_learn: bool = True) -> DataSet:
    """The data set as settled parameters choose it. A model does not learn from genes with gaps, or never detected."""
    if not isinstance(dataset, MatrixDataSet):
        return dataset
    return dataset.of_genes(params.get("genes"), _title(params), to_learn=to_learn)


def _title(params: Mapping[str, Any]) -> str:
    if params.get("cd_genes"):
        return "CD genes"
    if params.get("gene_set"):
        name = GeneSet.objects.filter(pk=params["gene_set"]).values_list("name", flat=True).first()
        return f'genes of the set "{name}"' if name else "genes of a set"
    return "genes named" if params.get("genes") else "genes or probes"
