from typing import TYPE_CHECKING, Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.cohorts.models import Cohort
from apps.core.filters import FilterSet
from apps.core.serializers import StrictSerializer, valid_body
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.jobs.reports.views import ReportEndpoints
from apps.populations import services
from apps.populations.datasets import table_name
from apps.populations.models import PopulationSet
from apps.populations.reports.sets import set_report
from apps.projects.viewsets import ReadViewSet, RestrictedRelatedField

if TYPE_CHECKING:
    from cytocore.populations.edits import Edit

MOST_EDITS = 1000


class PopulationEditSerializer(StrictSerializer):
    action = serializers.ChoiceField(["rename", "merge", "split"])
    populations = serializers.ListField(
        child=serializers.CharField(), min_length=1, max_length=300, help_text="Their names, after the edits before."
    )
    tube = serializers.CharField(default=None, allow_null=True, help_text="Needed only where there are several.")
    name = serializers.CharField(
        default=None, allow_null=True, max_length=100, help_text="The new name. A merger otherwise keeps its first."
    )
    marker = serializers.CharField(default=None, allow_null=True, help_text="The label of a channel to split by.")


class EditsSerializer(StrictSerializer):
    edits = serializers.ListField(child=PopulationEditSerializer(), default=list, max_length=MOST_EDITS)

    def validate_edits(self, edits: list[dict[str, Any]]) -> list["Edit"]:
        from cytocore.populations.edits import Edit

        return [Edit(**edit) for edit in edits]


class NewPopulationSetSerializer(EditsSerializer):
    job = RestrictedRelatedField(queryset=Job.objects.all(), required=False, help_text="A `find_populations` job.")
    based_on = RestrictedRelatedField(
        queryset=PopulationSet.objects.all(), required=False, help_text="A version to start from, in place of a job."
    )
    name = serializers.CharField(required=False, max_length=100, help_text="A known name gets its next version.")
    cohort = RestrictedRelatedField(
        queryset=Cohort.objects.all(), required=False, help_text="Another cohort to apply it to."
    )


class NamedPopulationSerializer(serializers.Serializer):
    tube = serializers.CharField()
    name = serializers.CharField()
    clusters = serializers.ListField(child=serializers.IntegerField())


class PopulationSetSerializer(serializers.ModelSerializer):
    author = serializers.CharField(source="author.username")
    dataset = serializers.SerializerMethodField(help_text="The `dataset` of its shares and medians, for a job.")
    populations = serializers.SerializerMethodField()

    class Meta:
        model = PopulationSet
        fields = ["id", "project", "cohort", "name", "version", "job", "author", "created", "dataset", "populations"]
        read_only_fields = fields

    def get_dataset(self, saved: PopulationSet) -> str:
        return table_name(saved.name)

    @extend_schema_field(NamedPopulationSerializer(many=True))
    def get_populations(self, saved: PopulationSet) -> list[dict[str, object]]:
        return [
            {"tube": tube.tube, "name": population.name, "clusters": population.clusters}
            for tube in saved.tubes
            for population in tube.populations
        ]


class PopulationSetFilters(FilterSet):
    class Meta:
        model = PopulationSet
        fields = ["project", "cohort", "job", "name"]


class PopulationSetViewSet(ReportEndpoints, ReadViewSet):
    """Saved sets of named populations. Each version is a record of its own, and the newest comes first."""

    queryset = PopulationSet.objects.select_related("author").defer("reading")
    serializer_class = PopulationSetSerializer
    filterset_class = PopulationSetFilters
    search_fields = ["name"]

    def present(self, row: PopulationSet) -> Report:
        return set_report(row)

    @extend_schema(request={"application/json": NewPopulationSetSerializer}, responses={201: PopulationSetSerializer})
    def create(self, request: Request) -> Response:
        """Save a job's populations or an earlier version, with edits that name, merge and split them."""
        saved = services.save_set(user=self.user, **valid_body(NewPopulationSetSerializer, request))
        return Response(self.get_serializer(saved).data, status=201)

    def destroy(self, request: Request, pk: str) -> Response:
        """Delete the set with all its versions. An analyst may delete only what they alone have saved."""
        services.delete_set(user=self.user, version=self.get_object())
        return Response(status=204)
