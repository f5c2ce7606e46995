"""The job that finds a cohort's populations, tube by tube, and maps their cells."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rest_framework import serializers

from apps.analyses.analysis import Analysis, AnalysisParams
from apps.analyses.content import SnapshotContent
from apps.jobs.forms import Choices
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.populations.jobs.finding_stages import STAGES, clustered_markers
from apps.populations.reports.finding import populations_report
from apps.populations.results import PopulationsResult
from cytocore.errors import InputError

if TYPE_CHECKING:
    pass

MOST_POPULATIONS = 100


class FindingParams(AnalysisParams):
    markers = serializers.ListField(
        child=serializers.CharField(),
        default=None,
        allow_null=True,
        max_length=256,
        help_text="Those that define the populations. By default all but markers of state, such as pS6.",
    )
    tubes = serializers.ListField(
        child=serializers.CharField(),
        default=None,
        allow_null=True,
        max_length=256,
        help_text="Each is clustered on its own. By default all that have the markers.",
    )
    populations = serializers.IntegerField(
        default=None,
        allow_null=True,
        min_value=2,
        max_value=MOST_POPULATIONS,
        help_text="How many in each tube. By default 20, or fewer among few events. Merge and split them later.",
    )
    seed = serializers.IntegerField(default=0, min_value=0, max_value=2**31 - 1, style={"advanced": True})


class FindPopulations(Analysis[PopulationsResult]):
    name = "find_populations"
    title = "Find populations"
    description = "Cluster the cells without labels, and explore them on a map. Name, merge and split the populations."
    params = FindingParams
    reads = ("events",)
    result_type = PopulationsResult
    stages = STAGES

    def check(self, frozen: SnapshotContent, params: dict[str, Any]) -> dict[str, Any]:
        clustered_markers(frozen.events(params["dataset"]), params)
        return params

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        choices = super().choices(frozen)
        try:
            panel = frozen.events(None).load([]).panel
        except InputError:  # starting the job says it
            return choices
        markers = dict.fromkeys(channel.marker for channels in panel.values() for channel in channels)
        return choices | {"markers": [(each, each) for each in markers], "tubes": [(each, each) for each in panel]}

    def present(self, job: Job) -> Report:
        return populations_report(job, self.result(job))

    def warm_up(self) -> None:
        import_module("cytocore.populations.maps")
        import_module("cytocore.populations.kmeans").warm_up()
