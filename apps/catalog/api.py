from typing import Any

from django.db.models import QuerySet
from rest_framework import filters, mixins, parsers, serializers, viewsets
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.catalog import services
from apps.catalog.models import Citation, Gene, GeneSet, GeneTable, Marker
from apps.catalog.search import search_genes
from apps.core.filters import FilterBackend, Ordering
from apps.core.serializers import StrictModelSerializer
from apps.projects.viewsets import RestrictedSerializer, WriteViewSet, context_user
from cytocore.errors import InputError


class GeneSerializer(serializers.ModelSerializer):
    markers: serializers.Field = serializers.SlugRelatedField(slug_field="name", many=True, read_only=True)

    class Meta:
        model = Gene
        fields = [field.name for field in Gene._meta.fields] + ["markers"]


class GeneSearch(filters.SearchFilter):
    search_description = "A symbol, CD name, alias or id; or part of a symbol or name."

    def filter_queryset(self, request: Request, queryset: QuerySet, view: APIView) -> QuerySet:
        return search_genes(queryset, request.query_params.get(self.search_param, ""))


class GeneViewSet(viewsets.ReadOnlyModelViewSet):
    """The genes that this installation knows."""

    queryset = Gene.objects.prefetch_related("markers")
    serializer_class = GeneSerializer
    lookup_value_regex = r"\d+"
    filter_backends = [FilterBackend, GeneSearch, Ordering]
    search_fields = ["symbol"]
    filterset_fields = ["is_cd", "symbol", "entrez_id", "ensembl_id"]
    ordering_fields = ["id", "symbol"]


class GeneTableSerializer(StrictModelSerializer):
    file = serializers.FileField(write_only=True, help_text="hgnc_complete_set.txt from genenames.org, gzipped or not.")

    class Meta:
        model = GeneTable
        fields = ["id", "file", "sha256", "genes", "loaded"]
        read_only_fields = ["sha256", "genes"]

    def create(self, validated_data: dict[str, Any]) -> GeneTable:
        try:
            return services.load_genes(user=context_user(self.context), file=validated_data["file"])
        except InputError as error:
            raise InputError(str(error), field="file") from None


class GeneTableViewSet(mixins.CreateModelMixin, mixins.ListModelMixin, viewsets.GenericViewSet):
    """Each loading of HGNC's table. Only an administrator can add one."""

    queryset = GeneTable.objects.all()
    serializer_class = GeneTableSerializer
    parser_classes = [parsers.MultiPartParser]
    ordering_fields = ["id"]


class MarkerSerializer(serializers.ModelSerializer):
    genes: serializers.Field = serializers.SlugRelatedField(slug_field="symbol", many=True, read_only=True)

    class Meta:
        model = Marker
        fields = ["id", "name", "genes"]


class MarkerViewSet(viewsets.ReadOnlyModelViewSet):
    """Flow markers, with the genes whose products their antibodies bind."""

    queryset = Marker.objects.prefetch_related("genes")
    serializer_class = MarkerSerializer
    lookup_value_regex = r"\d+"
    filterset_fields = ["name", "genes__symbol"]
    search_fields = ["name"]
    ordering_fields = ["id", "name"]


class GeneNamesField(serializers.ListField):
    child = serializers.CharField(max_length=100)

    def to_representation(self, genes: Any) -> list[str]:  # a manager, where DRF declares a list
        return [gene.symbol for gene in genes.all()]


class GeneSetSerializer(RestrictedSerializer):
    genes = GeneNamesField(
        min_length=1, max_length=services.MAX_GENES, help_text="Any names or ids; approved symbols come back."
    )

    class Meta:
        model = GeneSet
        fields = ["id", "project", "name", "description", "genes"]

    def validate_genes(self, names: list[str]) -> list[Gene]:
        return services.find_genes(names)


class GeneSetViewSet(WriteViewSet[GeneSet]):
    """Genes to analyse in place of the CD genes."""

    queryset = GeneSet.objects.prefetch_related("genes")
    serializer_class = GeneSetSerializer
    filterset_fields = ["project", "name"]
    search_fields = ["name"]
    ordering_fields = ["id", "name"]


class CitationSerializer(RestrictedSerializer):
    gene = serializers.CharField(max_length=100, help_text="Any name or id; the approved symbol comes back.")

    class Meta:
        model = Citation
        fields = ["id", "project", "gene", "reference", "url", "finding"]

    def validate_gene(self, name: str) -> Gene:
        try:
            return services.find_genes([name])[0]
        except InputError as error:
            raise serializers.ValidationError(str(error)) from None

    def to_representation(self, citation: Citation) -> dict[str, object]:
        return super().to_representation(citation) | {"gene": citation.gene.symbol}


class CitationViewSet(WriteViewSet[Citation]):
    """Evidence for a gene from the literature."""

    queryset = Citation.objects.select_related("gene")
    serializer_class = CitationSerializer
    filterset_fields = ["project", "gene__symbol"]
    search_fields = ["reference", "finding"]


routes = [
    ("genes", GeneViewSet),
    ("gene-tables", GeneTableViewSet),
    ("markers", MarkerViewSet),
    ("gene-sets", GeneSetViewSet),
    ("citations", CitationViewSet),
]
