from typing import Any

from django.http import HttpResponse, QueryDict
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import parsers, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer

from apps.cases.models import Arrival, Case, SignedReport, for_lists
from apps.cases.reports.course import course_of
from apps.cases.reports.use import use_of
from apps.cases.services import intake, progress, review
from apps.cohorts.models import Cohort, Patient
from apps.core.errors import Conflict
from apps.core.filters import FilterSet, IdFilter
from apps.core.renderers import attachment
from apps.core.serializers import StrictSerializer, valid_body, valid_query
from apps.core.waiting import heavy_work
from apps.diagnosis.models import TrainedModel
from apps.files.storage import read_bytes
from apps.jobs.api import WaitSerializer
from apps.projects.models import Action, User
from apps.projects.viewsets import ReadViewSet, RestrictedRelatedField, RestrictedSerializer, RestrictedViewSet
from cytocore.errors import InputError

PDF = {(200, "application/pdf"): OpenApiTypes.BINARY}


class ReportSerializer(RestrictedSerializer):
    signed_by = serializers.CharField(source="signed_by.username")
    sha256 = serializers.CharField(source="file.sha256", help_text="Of its PDF, which never changes.")

    class Meta:
        model = SignedReport
        fields = [
            "id", "project", "case", "sample", "version", "decision", "conclusion", "comment", "signed_by", "signed",
            "sha256",
        ]  # fmt: skip


class ArrivalSerializer(RestrictedSerializer):
    name = serializers.SerializerMethodField(help_text="It may hold a patient's name, so it is null but for managers.")

    class Meta:
        model = Arrival
        fields = ["id", "project", "cohort", "case", "name", "outcome", "problem", "received"]

    def get_name(self, arrival: Arrival) -> str | None:
        return arrival.name if self.context["request"].user.may(Action.CURATE, arrival.project_id) else None


class CaseSerializer(RestrictedSerializer):
    class Meta:
        model = Case
        fields = [
            "id", "project", "cohort", "model", "code", "sample", "status", "reasons", "received", "scored",
            "prediction", "call", "abnormal_percent", "conclusion",
        ]  # fmt: skip


class MarkerLevelSerializer(serializers.Serializer):
    marker = serializers.CharField()
    value = serializers.FloatField()
    low = serializers.FloatField()
    high = serializers.FloatField()
    direction = serializers.CharField(help_text="`high`, `low` or `within` the range of normal marrows.")
    drove_call = serializers.BooleanField()


class CaseDetailSerializer(CaseSerializer):
    markers = MarkerLevelSerializer(many=True, source="findings.markers", default=list)
    flags = serializers.ListField(child=serializers.CharField(), source="findings.flags", default=list)
    reports = ReportSerializer(many=True)

    class Meta(CaseSerializer.Meta):
        fields = [*CaseSerializer.Meta.fields, "markers", "flags", "reports"]


class SignatureSerializer(StrictSerializer):
    conclusion = serializers.CharField(
        default="", allow_blank=True, help_text="A class of the model, `other` or `inconclusive`. By default, the call."
    )
    comment = serializers.CharField(
        default="", allow_blank=True, max_length=10_000, help_text="Needed to overrule, to amend, and on a held case."
    )
    amends = serializers.IntegerField(default=0, min_value=0, help_text="To amend a signed case: its latest version.")
    prediction = serializers.IntegerField(
        default=None, allow_null=True, help_text="The one that you reviewed. Refused if the case has another by now."
    )


class ChosenModel(StrictSerializer):
    model = RestrictedRelatedField(queryset=TrainedModel.objects.all(), default=None, allow_null=True)


class DropSerializer(StrictSerializer):
    cohort = serializers.CharField(max_length=200, help_text="The name of a new cohort, or of one to add to.")
    model = RestrictedRelatedField(queryset=TrainedModel.objects.all(), help_text="An approved model.")
    normals = RestrictedRelatedField(
        queryset=Cohort.objects.all(), default=None, allow_null=True, help_text="By default, the model's own."
    )
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True), min_length=1, help_text="Files of events, and sheets."
    )
    paths = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="Each file's name with its folders, in their order."
    )
    sample = serializers.CharField(max_length=200, default="", allow_blank=True, help_text="If all are of one sample.")
    patient = serializers.CharField(max_length=200, default="", allow_blank=True, help_text="Of that sample.")
    more = serializers.BooleanField(default=False, help_text="Whether more files of these cases are about to come.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["paths"] and len(attrs["paths"]) != len(attrs["files"]):
            raise serializers.ValidationError({"paths": "Give one path for each file, or none."})
        if attrs["patient"] and not attrs["sample"]:
            raise serializers.ValidationError({"sample": "Give the sample's id too."})
        if attrs["normals"] and attrs["normals"].project_id != attrs["model"].project_id:
            raise serializers.ValidationError({"normals": "This cohort is in another project than the model."})
        return attrs


class DaySerializer(serializers.Serializer):
    day = serializers.DateField(default=timezone.localdate, help_text="By default, today.")
    project = serializers.IntegerField(required=False, min_value=1, max_value=2**62)


class CaseFilters(FilterSet):
    patient = IdFilter("sample__patient")

    class Meta:
        model = Case
        fields = ["project", "cohort", "model", "sample", "status"]


class CaseViewSet(ReadViewSet):
    """The worklist. A watched folder or `drop/` makes cases."""

    queryset = for_lists(Case.objects.all())
    filterset_class = CaseFilters
    ordering_fields = ["id", "received", "scored"]
    search_fields = ["code", "sample__patient__code"]

    def get_serializer_class(self) -> type[BaseSerializer]:
        return CaseSerializer if self.action == "list" else CaseDetailSerializer

    @extend_schema(parameters=[WaitSerializer])
    def retrieve(self, request: Request, *args: str, **kwargs: str) -> Response:
        """With `wait`, a case that is being scored answers once that has ended."""
        if seconds := valid_query(WaitSerializer, request)["wait"]:
            progress.wait_until_scored(self.get_object(), seconds)
        return super().retrieve(request, *args, **kwargs)

    @extend_schema(
        request={"multipart/form-data": DropSerializer}, responses={202: ArrivalSerializer(many=True)}, filters=False
    )
    @action(detail=False, methods=["post"], parser_classes=[parsers.MultiPartParser], pagination_class=None)
    def drop(self, request: Request) -> Response:
        """Add up to 100 files. Gives what became of each that is new. Their cases are scored within moments."""
        asked = valid_body(DropSerializer, request)
        files, model = asked["files"], asked["model"]
        opened = intake.open_intake(
            user=self.user, project=model.project, cohort=asked["cohort"], model=model, normals=asked["normals"]
        )
        uploads = list(zip(asked["paths"] or [file.name for file in files], files, strict=True))
        ids = {"sample": asked["sample"], "patient": asked["patient"]}
        arrivals = intake.receive_dropped(opened, uploads, **ids, more=asked["more"])
        return Response(ArrivalSerializer(arrivals, many=True, context={"request": request}).data, status=202)

    @extend_schema(request=SignatureSerializer, responses={201: ReportSerializer})
    @action(detail=True, methods=["post"])
    def sign(self, request: Request, pk: str) -> Response:
        """Agree with the call or overrule it, and sign. With `amends`, sign the next version."""
        case = self.get_writable_object()
        report = review.sign(user=self.user, case=case, **valid_body(SignatureSerializer, request))
        return Response(ReportSerializer(report).data, status=201)

    @extend_schema(request=ChosenModel, responses={202: CaseSerializer})
    @action(detail=True, methods=["post"])
    def rescore(self, request: Request, pk: str) -> Response:
        """Score an unsigned case anew, once what held it is mended, or with another approved model."""
        case = self.get_writable_object()
        case = progress.start_over(user=self.user, case=case, **valid_body(ChosenModel, request))
        return Response(CaseSerializer(case).data, status=202)

    @extend_schema(responses=PDF)
    @action(detail=True)
    def pdf(self, request: Request, pk: str) -> HttpResponse:
        """The latest signed report or, before there is one, a draft."""
        return current_pdf(self.get_object())


def current_pdf(case: Case) -> HttpResponse:
    from apps.cases.reports.pdf import case_pdf

    if latest := case.reports.order_by("version").last():
        return signed_pdf(latest)
    if not case.scored:
        raise Conflict("This case has not been scored, so it has no report.")
    with heavy_work():
        return attachment(f"case-{case.pk}-draft.pdf", case_pdf(case))


def signed_pdf(report: SignedReport) -> HttpResponse:
    return attachment(review.file_name(report), read_bytes(report.file.key))


def days_reports(user: User, query: QueryDict) -> HttpResponse:
    asked = DaySerializer(data=query)
    if not asked.is_valid():
        raise InputError("Give the day as in 2024-01-31, and the project by its id.", field=next(iter(asked.errors)))
    day = asked.validated_data["day"]
    with heavy_work():
        return attachment(f"reports-{day}.zip", review.reports_of_a_day(user, **asked.validated_data))


class ReportViewSet(ReadViewSet[SignedReport]):
    """Signed reports. None can be changed or deleted; a withdrawal erases them."""

    queryset = SignedReport.objects.select_related("signed_by", "file")
    serializer_class = ReportSerializer
    filterset_fields = ["project", "case", "sample", "decision"]
    ordering_fields = ["id", "signed"]

    @extend_schema(responses=PDF)
    @action(detail=True)
    def pdf(self, request: Request, pk: str) -> HttpResponse:
        """The file as it was signed."""
        return signed_pdf(self.get_object())

    @extend_schema(parameters=[DaySerializer], responses={(200, "application/zip"): OpenApiTypes.BINARY}, filters=False)
    @action(detail=False)
    def download(self, request: Request) -> HttpResponse:
        """Every report that was signed on one day, as a zip."""
        return days_reports(self.user, request.query_params)


class ArrivalViewSet(ReadViewSet[Arrival]):
    """The files that came for cases. Those with a `problem` show on the worklist."""

    queryset = Arrival.objects.defer("row")
    serializer_class = ArrivalSerializer
    filterset_fields = ["project", "cohort", "case", "outcome"]

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def dismiss(self, request: Request, pk: str) -> Response:
        """Take its problem off the worklist."""
        intake.dismiss(user=self.user, arrival=self._chosen(request))
        return Response(status=204)

    @extend_schema(request=None, responses={202: CaseSerializer})
    @action(detail=True, methods=["post"])
    def use(self, request: Request, pk: str) -> Response:
        """Let a second run of a tube take the place of the first, and score the case anew."""
        case = intake.use_instead(user=self.user, arrival=self._chosen(request))
        return Response(CaseSerializer(case).data, status=202)

    def _chosen(self, request: Request) -> Arrival:
        arrival = self.get_writable_object()
        valid_body(StrictSerializer, request)
        return arrival


class PeriodSerializer(serializers.Serializer):
    start = serializers.DateField()
    cases = serializers.IntegerField()
    withheld = serializers.IntegerField()
    reviewed = serializers.IntegerField(help_text="The signed cases that had a call.")
    overruled = serializers.IntegerField()
    drift = serializers.DictField(child=serializers.FloatField(), help_text="Median shifts, in channels' ranges.")


class UseSerializer(serializers.Serializer):
    unit = serializers.CharField(help_text="`day`, `week` or `month`.")
    periods = PeriodSerializer(many=True)


class ModelUseEndpoint(RestrictedViewSet[TrainedModel]):
    queryset = TrainedModel.objects.defer(*TrainedModel.BULKY)

    @extend_schema(responses=UseSerializer)
    @action(detail=True)
    def use(self, request: Request, pk: str) -> Response:
        """Over time, how many of its cases were withheld and overruled, and each channel's drift."""
        return Response(UseSerializer(use_of(self.get_object())).data)


class VisitSerializer(serializers.Serializer):
    sample_id = serializers.IntegerField(source="sample.pk")
    sample = serializers.CharField(source="sample.code")
    visit = serializers.CharField(source="name")
    status = serializers.CharField(source="residual.status", allow_null=True, help_text="Of residual disease.")
    percent = serializers.FloatField(source="residual.percent", allow_null=True)
    limit = serializers.FloatField(source="residual.limit", allow_null=True)
    call = serializers.CharField(source="prediction.call", allow_null=True)
    case = serializers.IntegerField(source="case.pk", allow_null=True)
    conclusion = serializers.CharField(source="case.conclusion", allow_null=True)
    populations = serializers.DictField(child=serializers.FloatField(), help_text="In per cent of their tube's events.")


class CourseEndpoint(RestrictedViewSet[Patient]):
    queryset = Patient.objects.all()

    @extend_schema(responses=VisitSerializer(many=True), filters=False)
    @action(detail=True, pagination_class=None)
    def course(self, request: Request, pk: str) -> Response:
        """Residual disease, populations and calls at each visit, from the latest results that have them."""
        return Response(VisitSerializer(course_of(self.get_object()).visits, many=True).data)


routes = [
    ("cases", CaseViewSet),
    ("case-reports", ReportViewSet),
    ("case-files", ArrivalViewSet),
    ("models", ModelUseEndpoint),
    ("patients", CourseEndpoint),
]
