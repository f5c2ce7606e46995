import msgspec
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.cohorts.models import Cohort, Sample
from apps.core.renderers import attachment
from apps.core.serializers import StrictSerializer, valid_body, valid_data
from apps.flow.models import AdjustedGate, Recipe
from apps.projects.viewsets import RestrictedRelatedField, RestrictedViewSet, expected_version
from cytocore.errors import InputError

MAX_UPLOAD_BYTES = 8 * 2**20
PRESETS = ["fluorescence", "mass", "dream6", "none"]


class CohortRecipeSerializer(serializers.Serializer):
    id = serializers.IntegerField(help_text="Of the recipe. Every change makes another.")
    description = serializers.ListField(child=serializers.CharField(), source="definition.describe")
    steps = serializers.ListField(child=serializers.DictField(), source="content.steps")
    gates = serializers.ListField(child=serializers.DictField(), source="content.gates")


class LeftOutGateSerializer(serializers.Serializer):
    name = serializers.CharField()
    reason = serializers.CharField()


class ImportedGatesSerializer(CohortRecipeSerializer):
    left_out = LeftOutGateSerializer(many=True, help_text="The file's gates that could not be used.")


class AdjustedGateSerializer(serializers.Serializer):
    sample = serializers.IntegerField(source="tube.sample_id")
    tube = serializers.IntegerField(source="tube_id")
    gate = serializers.DictField(source="content")


class AdjustmentSerializer(StrictSerializer):
    sample = RestrictedRelatedField(queryset=Sample.objects.all())
    gate = serializers.DictField(help_text="Named like one of the cohort's gates, and on the same channels.")


class ResetSerializer(StrictSerializer):
    sample = RestrictedRelatedField(queryset=Sample.objects.all())
    name = serializers.CharField(help_text="Of the gate.")


class RecipeChangeSerializer(StrictSerializer):
    preset = serializers.ChoiceField(PRESETS, required=False, help_text="Replaces the steps.")
    steps = serializers.ListField(child=serializers.DictField(), required=False, help_text="See docs/flow-files.md.")
    gates = serializers.ListField(child=serializers.DictField(), required=False, help_text="All; see docs/gates.md.")


class PanelTubeNameSerializer(serializers.Serializer):
    tube = serializers.CharField(default="", help_text="The tube of the panel whose detectors are meant, such as T4.")


class MatrixUploadSerializer(StrictSerializer):
    file = serializers.FileField()

    def validate_file(self, file: UploadedFile) -> bytes:
        if (file.size or 0) > MAX_UPLOAD_BYTES:
            raise serializers.ValidationError(f"The file may hold {MAX_UPLOAD_BYTES // 2**20} MB at most.")
        return file.read()


class GatesUploadSerializer(MatrixUploadSerializer, PanelTubeNameSerializer):
    pass


class CohortRecipeViewSet(RestrictedViewSet):
    """The preprocessing steps, spillover matrix and gates of the cohort with this id."""

    queryset = Cohort.objects.all()
    serializer_class = CohortRecipeSerializer

    def retrieve(self, request: Request, pk: str) -> Response:
        from apps.flow.gating import services

        return self._show(services.recipe_of(self.get_object()))

    @extend_schema(request={"application/json": RecipeChangeSerializer})
    def partial_update(self, request: Request, pk: str) -> Response:
        """Replace the steps or the gates. With `If-Match`, only if nobody has changed them since."""
        from apps.flow.gating import services

        cohort = self.get_writable_object()
        version = expected_version(request)
        asked = valid_body(RecipeChangeSerializer, request)
        return self._show(services.change_recipe(user=self.user, cohort=cohort, version=version, **asked))

    @extend_schema(parameters=[PanelTubeNameSerializer], responses={(200, "*/*"): OpenApiTypes.BINARY})
    @action(detail=True, url_path="gating-ml", parser_classes=[MultiPartParser])
    def gating_ml(self, request: Request, pk: str) -> HttpResponse:
        """The gates that apply to one tube of the panel, or by default all, as Gating-ML 2.0."""
        from apps.flow.gating import services

        return attachment("gates.xml", services.export_gates(self.get_object(), self._tube()))

    @extend_schema(request=GatesUploadSerializer, responses=ImportedGatesSerializer)
    @gating_ml.mapping.post
    def import_gating_ml(self, request: Request, pk: str) -> Response:
        """Add the gates of a Gating-ML 2.0 file. They replace those of the same names."""
        from apps.flow.gating import services

        cohort = self.get_writable_object()
        asked = valid_body(GatesUploadSerializer, request)
        recipe, reasons = services.import_gates(
            user=self.user, cohort=cohort, content=asked["file"], tube=asked["tube"]
        )
        response = self._show(recipe)
        response.data["left_out"] = [{"name": name, "reason": reason} for name, reason in reasons.items()]
        return response

    @extend_schema(responses=AdjustedGateSerializer(many=True))
    @action(detail=True, pagination_class=None, filter_backends=[])
    def adjusted(self, request: Request, pk: str) -> Response:
        """The gates that have another shape in single samples."""
        rows = AdjustedGate.objects.filter(cohort=self.get_object()).select_related("tube").defer("tube__sketch")
        return Response(AdjustedGateSerializer(rows, many=True).data)

    @extend_schema(request=AdjustmentSerializer, responses={204: None})
    @adjusted.mapping.post
    def adjust(self, request: Request, pk: str) -> Response:
        """Give a gate another shape in one sample."""
        from apps.flow.gating import services

        cohort = self.get_writable_object()
        asked = valid_body(AdjustmentSerializer, request)
        services.adjust_gate(user=self.user, cohort=cohort, **asked)
        return Response(status=204)

    @extend_schema(request=ResetSerializer, responses={204: None})
    @action(detail=True, methods=["post"])
    def reset(self, request: Request, pk: str) -> Response:
        """Have a sample use the cohort's shape of a gate again."""
        from apps.flow.gating import services

        cohort = self.get_writable_object()
        asked = valid_body(ResetSerializer, request)
        services.reset_gate(user=self.user, cohort=cohort, **asked)
        return Response(status=204)

    @extend_schema(parameters=[PanelTubeNameSerializer], responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(detail=True, parser_classes=[MultiPartParser])
    def matrix(self, request: Request, pk: str) -> HttpResponse:
        """The uploaded spillover matrix, or else that of one of the tube's files."""
        from apps.flow.gating import services

        cohort = self.get_object()
        recipe = services.recipe_of(cohort)
        tubes = services.examples(cohort, self._tube())
        return attachment("spillover.csv", services.export_matrix(recipe, tubes[0] if tubes else None))

    @extend_schema(request=MatrixUploadSerializer)
    @matrix.mapping.post
    def upload_matrix(self, request: Request, pk: str) -> Response:
        """Compensate with this matrix (a table, or FlowJo's .mtx) in place of each file's own."""
        from apps.flow.gating import services

        cohort = self.get_writable_object()
        asked = valid_body(MatrixUploadSerializer, request)
        return self._show(services.upload_matrix(user=self.user, cohort=cohort, content=asked["file"]))

    def _tube(self) -> str:
        return valid_data(PanelTubeNameSerializer(data=self.request.query_params.dict()))["tube"]

    def _show(self, recipe: Recipe) -> Response:
        return Response(CohortRecipeSerializer(recipe).data, headers={"ETag": f'"{recipe.checksum}"'})


class PlotQuerySerializer(serializers.Serializer):
    cohort = RestrictedRelatedField(
        queryset=Cohort.objects.all(), required=False, help_text="Whose recipe applies. Without one, the import's."
    )
    x = serializers.CharField(required=False, help_text="A channel's label.")
    y = serializers.CharField(required=False, help_text="A channel's label.")
    gate = serializers.CharField(required=False, help_text="Show only this gate's events.")


class TickSerializer(serializers.Serializer):
    at = serializers.FloatField()
    text = serializers.CharField()


class ChannelRangeSerializer(serializers.Serializer):
    label = serializers.CharField()  # type: ignore[assignment]
    limits = serializers.ListField(
        child=serializers.FloatField(), help_text="Events beyond them are in the outer bins."
    )


class PlotAxisSerializer(ChannelRangeSerializer):
    ticks = TickSerializer(many=True)


class HistogramSerializer(ChannelRangeSerializer):
    counts = serializers.ListField(child=serializers.IntegerField())


class PlottedGateSerializer(serializers.Serializer):
    name = serializers.CharField()
    parent = serializers.CharField(allow_null=True)  # type: ignore[assignment]
    events = serializers.IntegerField()
    share = serializers.FloatField(help_text="Of its parent.")
    outline = serializers.ListField(child=serializers.ListField(child=serializers.FloatField()), allow_null=True)
    drawn = serializers.DictField(allow_null=True, help_text="The gate as this file has it, on the recipe's scale.")
    adjusted = serializers.BooleanField(help_text="Whether it has a shape of its own in this file.")
    pooled_share = serializers.FloatField(allow_null=True, help_text="Over the sample's replicates, if it has several.")


class PlotSerializer(serializers.Serializer):
    events = serializers.IntegerField(help_text="Those shown.")
    all_events = serializers.IntegerField(help_text="Those that the recipe keeps.")
    one_in = serializers.IntegerField(help_text="Above 1, the gates are so intricate that only this part was counted.")
    x = PlotAxisSerializer()
    y = PlotAxisSerializer()
    density = serializers.ListField(
        child=serializers.ListField(child=serializers.IntegerField()), help_text="Counts, in rows from the lowest y."
    )
    histograms = HistogramSerializer(many=True)
    gates = PlottedGateSerializer(many=True)


class PlotEndpoint(RestrictedViewSet):
    @extend_schema(parameters=[PlotQuerySerializer], responses=PlotSerializer)
    @action(detail=True, filter_backends=[])
    def plot(self, request: Request, pk: str) -> Response:
        """The density of two channels, a histogram of each, and the gates, all on the recipe's scale."""
        from apps.flow.gating.plotting import plot_tube

        tube = self.get_object()
        asked = valid_data(PlotQuerySerializer(data=request.query_params, context=self.get_serializer_context()))
        cohort = asked.pop("cohort", None)
        if cohort and not cohort.samples.filter(pk=tube.sample_id).exists():
            raise InputError("The tube's sample is not in this cohort.", field="cohort")
        return Response(msgspec.to_builtins(plot_tube(tube, cohort, **asked)))
