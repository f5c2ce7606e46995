from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from apps.core.serializers import StrictModelSerializer, StrictSerializer, valid_body
from apps.expression import services
from apps.expression.models import ExpressionAnalysis, Matrix
from apps.jobs.models import Status
from apps.jobs.reports.blocks import Report
from apps.jobs.reports.views import ReportEndpoints
from apps.projects.viewsets import DestroyMixin, ReadViewSet, RestrictedSerializer, UpdateMixin


class MatrixSerializer(RestrictedSerializer):
    class Meta:
        model = Matrix
        exclude = ["file"]
        read_only_fields = ["project"]


class MatrixViewSet(UpdateMixin[Matrix], DestroyMixin[Matrix], ReportEndpoints[Matrix], ReadViewSet[Matrix]):
    """An import of the kind `import_expression` makes a matrix. Its `files` hold the CD genes' values."""

    queryset = Matrix.objects.all()
    serializer_class = MatrixSerializer
    filterset_fields = ["project", "name", "scale", "current"]
    search_fields = ["name"]
    ordering_fields = ["id", "name", "samples"]

    def present(self, row: Matrix) -> Report:
        from apps.expression.reports.matrix import matrix_report

        return matrix_report(row)

    def perform_destroy(self, row: Matrix) -> None:
        services.delete_matrix(user=self.user, matrix=row)


class ExpressionAnalysisSerializer(StrictModelSerializer):
    headline = serializers.CharField(source="job.headline", read_only=True)

    class Meta:
        model = ExpressionAnalysis
        fields = ["id", "project", "matrix", "headline", "names"]
        read_only_fields = ["project"]
        extra_kwargs = {"names": {"allow_empty": True, "max_length": 100}}


class SaveSubgroupsSerializer(StrictSerializer):
    annotation = serializers.CharField(max_length=200, help_text="The name under which the samples get their groups.")
    replace = serializers.BooleanField(default=False, help_text="Whether to replace values that they have under it.")
    other_samples = serializers.BooleanField(
        default=False, help_text="Whether each patient's other samples get it too, if those analysed share one group."
    )


class SavedSubgroupsSerializer(serializers.Serializer):
    annotation = serializers.CharField()
    samples = serializers.IntegerField()


class ExpressionAnalysisViewSet(UpdateMixin[ExpressionAnalysis], ReadViewSet[ExpressionAnalysis]):
    """The `bayes_abc` jobs that have succeeded, under their jobs' ids. Their authors and managers PATCH `names`."""

    queryset = (
        ExpressionAnalysis.objects.filter(job__status=Status.SUCCEEDED).select_related("job").defer("job__result")
    )
    serializer_class = ExpressionAnalysisSerializer
    filterset_fields = ["project", "matrix"]

    def perform_update(self, serializer: BaseSerializer) -> None:
        if serializer.instance and "names" in serializer.validated_data:
            services.name_subgroups(user=self.user, analysis=serializer.instance, **serializer.validated_data)

    @extend_schema(request=SaveSubgroupsSerializer, responses=SavedSubgroupsSerializer)
    @action(detail=True, methods=["post"])
    def annotate(self, request: Request, pk: str) -> Response:
        """Save the subgroups as an annotation, which `cross_validate` can then take as its label."""
        analysis, asked = self.get_writable_object(), valid_body(SaveSubgroupsSerializer, request)
        samples = services.save_as_annotation(user=self.user, analysis=analysis, **asked)
        return Response({"annotation": asked["annotation"], "samples": samples})


routes = [("matrices", MatrixViewSet), ("expression-analyses", ExpressionAnalysisViewSet)]
