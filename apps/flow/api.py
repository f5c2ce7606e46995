from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpResponseBase
from django_filters import rest_framework as filters
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.pagination import LongListPagination
from apps.cohorts.api.choosing import download_action
from apps.cohorts.exports import download, list_table
from apps.cohorts.selection import members_of
from apps.core.filters import BooleanFilter, FilterSet, IdFilter
from apps.core.serializers import StrictSerializer, valid_body
from apps.flow import downloads, panels, services
from apps.flow.batches.pages import BatchCorrectionViewSet
from apps.flow.gating.api import CohortRecipeViewSet, PlotEndpoint
from apps.flow.models import Channel, MarkerAlias, Panel, PanelTube, Recipe, Setup, Tube
from apps.projects.models import Action
from apps.projects.viewsets import (
    DestroyMixin,
    ReadViewSet,
    RestrictedRelatedField,
    RestrictedSerializer,
    UpdateMixin,
    WriteViewSet,
    context_user,
)
from cytocore.errors import InputError
from cytocore.flow.stored_recipes import StoredRecipe

MAX_BULK_TUBES = 10_000
Row = TypeVar("Row", bound=Model)


class ChannelSerializer(RestrictedSerializer):
    class Meta:
        model = Channel
        fields = ["id", "panel_tube", "label", "marker", "kind", "detector", "dye", "is_feature", "is_state", "aliases"]
        read_only_fields = ["panel_tube", "kind", "detector", "dye"]

    def update(self, instance: Channel, validated_data: dict[str, object]) -> Channel:
        return panels.save_channel(user=context_user(self.context), channel=_edited(instance, validated_data))


class MergeSerializer(StrictSerializer):
    into = RestrictedRelatedField(queryset=Channel.objects.all(), help_text="Another channel of the same tube.")


class ChannelViewSet(UpdateMixin, ReadViewSet):
    """What each detector of a panel's tube measures, and whether analyses use it."""

    queryset = Channel.objects.all()
    serializer_class = ChannelSerializer
    filterset_fields = ["project", "panel_tube", "panel_tube__panel", "marker", "is_feature"]

    @extend_schema(request=MergeSerializer)
    @action(detail=True, methods=["post"])
    def merge(self, request: Request, pk: str) -> Response:
        """Declare that this channel is another one under a different name. Gives the channel that remains."""
        channel = self.get_writable_object()
        merged = panels.merge_channel(
            user=self.user, channel=channel, into=valid_body(MergeSerializer, request)["into"]
        )
        return Response(self.get_serializer(merged).data)


class PanelTubeSerializer(RestrictedSerializer):
    channels = ChannelSerializer(many=True, read_only=True)

    class Meta:
        model = PanelTube
        fields = ["id", "panel", "name", "set_aside", "channels"]
        read_only_fields = ["panel"]


class PanelTubeViewSet(UpdateMixin, ReadViewSet):
    """The tubes of panels. One that is set aside stays out of analyses."""

    queryset = PanelTube.objects.prefetch_related("channels")
    serializer_class = PanelTubeSerializer
    filterset_fields = ["project", "panel", "name", "set_aside"]


class PanelSerializer(RestrictedSerializer):
    tubes = PanelTubeSerializer(many=True, read_only=True)

    class Meta:
        model = Panel
        fields = ["id", "project", "name", "tubes"]


class PanelViewSet(UpdateMixin, DestroyMixin, ReadViewSet):
    """Panels, as imports found them. One that no file or cohort uses can be deleted."""

    queryset = Panel.objects.prefetch_related("tubes__channels")
    serializer_class = PanelSerializer
    filterset_fields = ["project", "name"]
    ordering_fields = ["id", "name"]


class MarkerAliasSerializer(RestrictedSerializer):
    class Meta:
        model = MarkerAlias
        fields = ["id", "project", "alias", "marker"]


class MarkerAliasViewSet(WriteViewSet):
    """Your own names for markers, beside the built-in spellings. They apply to files imported from then on."""

    queryset = MarkerAlias.objects.all()
    serializer_class = MarkerAliasSerializer
    filterset_fields = ["project", "marker"]


class RecipeSerializer(RestrictedSerializer):
    content = serializers.DictField(help_text="The `steps`, and any `gates`.")
    steps = serializers.SerializerMethodField(help_text="The steps in words.")

    class Meta:
        model = Recipe
        fields = ["id", "project", "name", "content", "steps", "created"]

    def get_steps(self, recipe: Recipe) -> list[str]:
        return recipe.definition.describe()

    def validate_content(self, content: dict[str, object]) -> StoredRecipe:
        from cytocore.flow import recipes

        try:
            return recipes.Recipe.from_json(content).to_json()
        except InputError as error:
            raise serializers.ValidationError(str(error)) from None

    def create(self, validated_data: dict[str, Any]) -> Recipe:
        return panels.store_recipe(validated_data["project"].pk, validated_data["name"], validated_data["content"])


class RecipeViewSet(mixins.CreateModelMixin, DestroyMixin, ReadViewSet):
    """Lists of preprocessing steps. A recipe never changes; posting the same steps again gives the same one."""

    queryset = Recipe.objects.all()
    serializer_class = RecipeSerializer
    filterset_fields = ["project", "name"]


class SetupSerializer(RestrictedSerializer):
    class Meta:
        model = Setup
        fields = ["id", "cohort", "panel", "recipe"]
        # The validator of uniqueness would tell of other projects' cohorts.
        extra_kwargs: dict[str, dict[str, object]] = {"cohort": {"validators": []}}

    def update(self, instance: Setup, validated_data: dict[str, object]) -> Setup:
        return panels.save_setup(user=context_user(self.context), setup=_edited(instance, validated_data))


class SetupViewSet(WriteViewSet):
    """The panel and recipe under which each cohort is analysed. Without one, those of its tubes' import apply."""

    queryset = Setup.objects.all()
    serializer_class = SetupSerializer
    filterset_fields = ["project", "cohort", "panel", "recipe"]


class FlagSerializer(serializers.Serializer):
    code = serializers.ChoiceField(list(Tube.FLAGS))
    message = serializers.CharField()


class TubeSerializer(RestrictedSerializer):
    sample_code = serializers.CharField(source="sample.code", read_only=True)
    name = serializers.CharField(source="panel_tube.name", read_only=True, help_text="Of its tube in the panel.")
    sha256 = serializers.CharField(source="file.sha256", read_only=True)
    file_name = serializers.SerializerMethodField(help_text="Null unless you are a manager.")
    flags = FlagSerializer(many=True, read_only=True)

    class Meta:
        model = Tube
        fields = [
            *["id", "sample", "sample_code", "panel_tube", "name", "sha256", "file_name", "format", "data_set"],
            *["data_sets", "events", "instrument", "recipe", "flags", "exclusion"],
        ]

    def get_file_name(self, tube: Tube) -> str | None:
        return tube.file_name if context_user(self.context).may(Action.CURATE, tube.project_id) else None

    def update(self, instance: Tube, validated_data: dict[str, object]) -> Tube:
        return services.save_tube(user=context_user(self.context), tube=_edited(instance, validated_data))


class TubeFilters(FilterSet):
    cohort = IdFilter(method="filter_cohort")
    patient = IdFilter("sample__patient")
    panel = IdFilter("panel_tube__panel")
    name = filters.CharFilter("panel_tube__name", "iexact")
    flagged = BooleanFilter()
    excluded = BooleanFilter(method="filter_excluded")

    class Meta:
        model = Tube
        fields = ["project", "sample", "panel_tube"]

    def filter_cohort(self, tubes: QuerySet[Tube], name: str, cohort: int) -> QuerySet[Tube]:
        return tubes.filter(sample__in=members_of(cohort))

    def filter_excluded(self, tubes: QuerySet[Tube], name: str, excluded: bool) -> QuerySet[Tube]:
        return tubes.exclude(exclusion="") if excluded else tubes.filter(exclusion="")


class ExclusionSerializer(StrictSerializer):
    tubes = serializers.ListField(child=serializers.IntegerField(), min_length=1, max_length=MAX_BULK_TUBES)
    reason = serializers.CharField(max_length=500, allow_blank=True, help_text="Empty to include them again.")


class TubeViewSet(PlotEndpoint, UpdateMixin, DestroyMixin, ReadViewSet):
    """Acquired files. Imports create them. A tube with an `exclusion`, which is the reason, stays out of analyses."""

    queryset = Tube.objects.prefetch_related("sample", "panel_tube", "file").defer("sketch")
    serializer_class = TubeSerializer
    pagination_class = LongListPagination
    filterset_class = TubeFilters
    search_fields = ["sample__code", "sample__patient__code"]
    ordering_fields = ["id", "events"]

    def perform_destroy(self, row: Tube) -> None:
        services.delete_tubes(user=self.user, tube_ids=[row.pk])

    @download_action(detail=False)
    def export(self, request: Request, extension: str) -> HttpResponseBase:
        """All that the filters choose, as one table."""
        return download(list_table("tubes", self), extension)

    @extend_schema(request=ExclusionSerializer, responses={204: None})
    @action(detail=False, methods=["post"])
    def exclude(self, request: Request) -> Response:
        """Exclude many tubes for one reason."""
        asked = valid_body(ExclusionSerializer, request)
        services.set_exclusion(user=self.user, tube_ids=asked["tubes"], reason=asked["reason"])
        return Response(status=204)

    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY}, filters=True)
    @action(detail=False, pagination_class=None)
    def archive(self, request: Request) -> HttpResponseBase:
        """The tubes that pass the filters, as a zip of de-identified FCS files with a sheet."""
        return downloads.deidentified_archive(self.filter_queryset(self.get_queryset()))

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(detail=True)
    def fcs(self, request: Request, pk: str) -> HttpResponseBase:
        """The events as a fresh FCS file, with none but technical keywords."""
        return downloads.deidentified_file(self.get_object())

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(detail=True)
    def original(self, request: Request, pk: str) -> HttpResponseBase:
        """The file as it was imported. For managers."""
        return downloads.original_file(user=self.user, tube=self.get_object())


def _edited(row: Row, values: dict[str, object]) -> Row:
    for name, value in values.items():
        setattr(row, name, value)
    return row


routes = [
    ("tubes", TubeViewSet),
    ("panels", PanelViewSet),
    ("panel-tubes", PanelTubeViewSet),
    ("channels", ChannelViewSet),
    ("marker-aliases", MarkerAliasViewSet),
    ("recipes", RecipeViewSet),
    ("cohort-recipes", CohortRecipeViewSet),
    ("setups", SetupViewSet),
    ("batch-corrections", BatchCorrectionViewSet),
]
