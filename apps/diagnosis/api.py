from django.http import HttpResponse
from django.utils.text import slugify
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import parsers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from apps.cohorts.api.choosing import download_action
from apps.cohorts.exports import download, list_table
from apps.core.filters import BooleanFilter, FilterSet, IdFilter
from apps.core.renderers import attachment
from apps.core.serializers import StrictSerializer, valid_body
from apps.diagnosis import services
from apps.diagnosis.models import Evaluation, ModelStatus, Prediction, TrainedModel, with_context
from apps.diagnosis.reports.cautions import model_cautions
from apps.jobs.reports.blocks import Report
from apps.jobs.reports.views import ReportEndpoints
from apps.projects.models import Project
from apps.projects.viewsets import DestroyMixin, ReadViewSet, RestrictedRelatedField, RestrictedSerializer, UpdateMixin


class TrainedModelSerializer(RestrictedSerializer):
    status = serializers.ChoiceField(ModelStatus.choices, help_text="Draft, then approved, then retired.")
    status_by = serializers.CharField(source="status_by.username", read_only=True)

    class Meta:
        model = TrainedModel
        fields = [
            "id", "project", "name", "notes", "status", "status_by", "status_since", "method", "job", "parent",
            "digest", "card", "created",
        ]  # fmt: skip
        read_only_fields = ["project"]


class EvaluationSerializer(serializers.ModelSerializer):
    class Meta:
        model = Evaluation
        fields = ["job", "cohort", "date", "outcome", "headline"]


class TrainedModelDetailSerializer(TrainedModelSerializer):
    evaluations = EvaluationSerializer(many=True, read_only=True)
    cautions = serializers.SerializerMethodField(help_text="What has happened to it since it was trained.")

    class Meta(TrainedModelSerializer.Meta):
        fields = [*TrainedModelSerializer.Meta.fields, "cautions", "evaluations", "interpretation", "definition"]

    def get_cautions(self, model: TrainedModel) -> list[str]:
        return model_cautions(model)


class ModelImportSerializer(StrictSerializer):
    file = serializers.FileField(help_text="A model exported from any installation of Cytoplatform.")
    project = RestrictedRelatedField(queryset=Project.objects.all())
    name = serializers.CharField(max_length=200, required=False, help_text="By default, the name that it had there.")


class TrainedModelViewSet(
    ReportEndpoints[TrainedModel], UpdateMixin[TrainedModel], DestroyMixin[TrainedModel], ReadViewSet[TrainedModel]
):
    """Trained models. `train` and `reduce_panel` jobs make them; `report/` is a model's card."""

    queryset = TrainedModel.objects.select_related("status_by").defer(*TrainedModel.BULKY)
    filterset_fields = ["project", "status", "method", "job"]
    ordering_fields = ["id", "name", "created"]
    search_fields = ["name", "notes"]

    def present(self, row: TrainedModel) -> Report:
        from apps.diagnosis.reports.model import model_card

        return model_card(row)

    def get_serializer_class(self) -> type[BaseSerializer]:
        return TrainedModelSerializer if self.action == "list" else TrainedModelDetailSerializer

    def perform_update(self, serializer: BaseSerializer[TrainedModel]) -> None:
        assert serializer.instance
        if status := serializer.validated_data.pop("status", None):
            services.set_status(user=self.user, model=serializer.instance, status=status)
        serializer.save()

    def perform_destroy(self, row: TrainedModel) -> None:
        services.delete_model(user=self.user, model=row)

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    @action(detail=True)
    def export(self, request: Request, pk: str) -> HttpResponse:
        """One file that scores samples to the same numbers on another installation."""
        return exported(self.get_object())

    @extend_schema(request=ModelImportSerializer, responses={201: TrainedModelDetailSerializer})
    @action(
        detail=False, methods=["post"], url_path="import", url_name="import", parser_classes=[parsers.MultiPartParser]
    )
    def import_file(self, request: Request) -> Response:
        """Add an exported model, as a draft."""
        model = services.import_model(user=self.user, **valid_body(ModelImportSerializer, request))
        return Response(self.get_serializer(model).data, status=201)


def exported(model: TrainedModel) -> HttpResponse:
    return attachment(f"{slugify(model.name) or 'model'}.json", services.export_model(model))


class PredictionSerializer(RestrictedSerializer):
    sample_code = serializers.CharField(source="sample.code")
    patient = serializers.IntegerField(source="sample.patient_id")
    patient_code = serializers.CharField(source="sample.patient.code")
    cohort_name = serializers.CharField(source="job.subject")
    created = serializers.DateTimeField(source="job.created")
    withheld = serializers.CharField(
        source="explained.withheld", allow_null=True, help_text="Why call and score are null, and the way out."
    )

    class Meta:
        model = Prediction
        fields = [
            "id", "project", "job", "model", "sample", "sample_code", "patient", "patient_code", "call", "score",
            "withheld", "unlike_training", "in_training", "cohort_name", "created", "explanation",
        ]  # fmt: skip


class PredictionFilters(FilterSet):
    patient = IdFilter("sample__patient")
    withheld = BooleanFilter("call", "isnull")

    class Meta:
        model = Prediction
        fields = ["project", "job", "model", "sample", "call", "unlike_training", "in_training"]


class PredictionViewSet(ReportEndpoints, ReadViewSet):
    """What a model said of a sample. `predict` jobs make them; `report/` is the patient's report."""

    queryset = with_context(Prediction.objects.all())
    serializer_class = PredictionSerializer
    filterset_class = PredictionFilters
    ordering_fields = ["id", "score"]
    search_fields = ["sample__code", "sample__patient__code"]

    def present(self, row: Prediction) -> Report:
        from apps.diagnosis.reports.patient import patient_report

        return patient_report(row)

    @download_action(detail=False)
    def export(self, request: Request, extension: str) -> HttpResponse:
        """All that the filters choose, as one table."""
        return download(list_table("predictions", self, omit=["explanation"]), extension)


routes = [("models", TrainedModelViewSet), ("predictions", PredictionViewSet)]
