"""What the explorer reads: a tube's populations, and its mapped cells."""

from typing import TYPE_CHECKING

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.analyses.populations import panel_of
from apps.core.serializers import valid_data
from apps.flow.gating.api import PlotAxisSerializer
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job, Status
from apps.populations.api.sets import EditsSerializer
from apps.populations.datasets import events_of
from apps.projects.models import Action
from apps.projects.viewsets import RestrictedViewSet
from cytocore.errors import InputError

if TYPE_CHECKING:
    from apps.populations.explorer import TubeView


class MapTubeSerializer(serializers.Serializer):
    tube = serializers.CharField(required=False, help_text="By default the first.")


class MapQuerySerializer(MapTubeSerializer):
    set = serializers.IntegerField(
        required=False, min_value=1, max_value=2**63 - 1, help_text="A saved version. By default, as they were found."
    )


class MapPreviewSerializer(MapQuerySerializer, EditsSerializer):
    pass


class MarkerQuerySerializer(MapTubeSerializer):
    marker = serializers.CharField(required=False, help_text="A channel's label. By default the first.")


class MapChannelSerializer(PlotAxisSerializer):
    marker = serializers.CharField()
    clustered = serializers.BooleanField()


class MapSampleSerializer(serializers.Serializer):
    sample_id = serializers.IntegerField()
    sample = serializers.CharField()
    patient = serializers.CharField()
    annotations = serializers.DictField(child=serializers.CharField())


class MapPopulationSerializer(serializers.Serializer):
    name = serializers.CharField()
    clusters = serializers.ListField(child=serializers.IntegerField())
    share = serializers.FloatField(help_text="The mean of `shares`.")
    events = serializers.ListField(child=serializers.IntegerField(), help_text="In each sample, of all its events.")
    shares = serializers.ListField(child=serializers.FloatField(), help_text="In each sample, from 0 to 1.")
    medians = serializers.ListField(child=serializers.FloatField(allow_null=True), help_text="In each channel.")
    levels = serializers.ListField(
        child=serializers.FloatField(allow_null=True), help_text="The medians from 0 to 1, for the heat map."
    )
    plots = serializers.ListField(
        child=serializers.ListField(child=serializers.CharField()), help_text="Pairs of channels that set it apart."
    )


class PopulationMapSerializer(serializers.Serializer):
    tube = serializers.CharField()
    tubes = serializers.ListField(child=serializers.CharField())
    may_edit = serializers.BooleanField()
    annotations = serializers.ListField(child=serializers.CharField(), help_text="Those that group samples.")
    channels = MapChannelSerializer(many=True)
    samples = MapSampleSerializer(many=True)
    populations = MapPopulationSerializer(many=True)


class MappedCellsSerializer(serializers.Serializer):
    x = serializers.ListField(child=serializers.FloatField(), help_text="From 0 to 1.")
    y = serializers.ListField(child=serializers.FloatField(), help_text="From 0 to 1.")
    cluster = serializers.ListField(child=serializers.IntegerField())
    sample = serializers.ListField(child=serializers.IntegerField(), help_text="Its place in the map's `samples`.")


class MarkerValuesSerializer(serializers.Serializer):
    values = serializers.ListField(child=serializers.FloatField(), help_text="On the recipe's scale.")


class PopulationMapViewSet(RestrictedViewSet):
    """The explorer's view of the `find_populations` job with this id, a tube at a time."""

    queryset = Job.objects.filter(kind="find_populations", status=Status.SUCCEEDED)
    serializer_class = PopulationMapSerializer
    filter_backends = ()

    @extend_schema(parameters=[MapQuerySerializer])
    def retrieve(self, request: Request, pk: str) -> Response:
        """The populations, with their medians and their share in each sample."""
        return self._show(self._view(MapQuerySerializer(data=request.query_params.dict())))

    @extend_schema(request={"application/json": MapPreviewSerializer})
    @action(detail=True, methods=["post"])
    def preview(self, request: Request, pk: str) -> Response:
        """The same after these edits. Nothing is stored: `population-sets/` saves them."""
        return self._show(self._view(MapPreviewSerializer(data=request.data)))

    @extend_schema(parameters=[MapTubeSerializer], responses=MappedCellsSerializer)
    @action(detail=True)
    def cells(self, request: Request, pk: str) -> Response:
        """Up to about 100,000 cells, drawn from every sample alike."""
        mapped = self._view(MapTubeSerializer(data=request.query_params.dict())).map
        x, y = mapped.cells.places.astype(float).round(3)
        sample = mapped.sample_ids.searchsorted(mapped.cells.samples)
        return Response({"x": x, "y": y, "cluster": mapped.cells.clusters, "sample": sample})

    @extend_schema(parameters=[MarkerQuerySerializer], responses=MarkerValuesSerializer)
    @action(detail=True)
    def marker(self, request: Request, pk: str) -> Response:
        """One channel of those cells, in their order."""
        query = MarkerQuerySerializer(data=request.query_params.dict())
        view = self._view(query)
        return Response({"values": view.values(query.validated_data.get("marker") or view.labels[0])})

    def _view(self, query: serializers.Serializer) -> "TubeView":
        from apps.populations.explorer import TubeView
        from cytocore.populations.edits import edited

        job = self.get_object()
        asked = valid_data(query)
        result = kind_of(job).result(job)
        tubes = [tube.definition for tube in result.tubes]
        if "set" in asked:
            saved = job.population_sets.filter(pk=asked["set"]).first()
            if saved is None:
                raise InputError("No set with this id was made from this job.", field="set")
            tubes = saved.tubes
        return TubeView.of(job, result, asked.get("tube"), edited(tubes, asked.get("edits", ())))

    def _show(self, view: "TubeView") -> Response:
        from cytocore.flow.plots import ticks

        job, tube = view.job, view.grouping
        frozen = job.snapshot.frozen
        members = {member.sample_id: member for member in frozen.members}
        panel = panel_of(events_of(job), [tube.tube])
        scales = {channel.label: channel.scale for channel in panel[tube.tube]}
        channels = [
            {
                "label": channel.label,
                "marker": channel.marker,
                "limits": channel.limits,
                "ticks": ticks(scales[channel.label], *channel.limits),
                "clustered": channel.label in tube.clustering.markers,
            }
            for channel in view.found.channels
        ]
        samples = [
            {**members[sample_id].ids, "annotations": members[sample_id].annotations}
            for sample_id in view.map.sample_ids.tolist()
        ]
        plots = view.plots()
        populations = [
            {
                "name": population.name,
                "clusters": population.clusters,
                "share": view.mean_shares[place],
                "events": view.counts[:, place],
                "shares": view.shares[:, place],
                "medians": view.medians[place],
                "levels": view.levels[place],
                "plots": plots[place],
            }
            for place, population in enumerate(tube.populations)
        ]
        return Response(
            {
                "tube": tube.tube,
                "tubes": view.tubes,
                "may_edit": self.user.may(Action.ANALYSE, job.project_id),
                "annotations": frozen.categorical,
                "channels": channels,
                "samples": samples,
                "populations": populations,
            }
        )
