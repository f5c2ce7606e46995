"""The job that finds a cohort's populations, tube by tube, and maps their cells."""

from importlib import import_module

from apps.analyses.analysis import Analysis
from apps.analyses.content import SnapshotContent
from apps.jobs.forms import Choices
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report
from apps.populations.jobs.finding_stages import STAGES, clustered_markers
from apps.populations.params import FindingParams
from apps.populations.reports.finding import populations_report
from apps.populations.results import PopulationsResult
from cytocore.errors import InputError


class FindPopulations(Analysis[FindingParams, PopulationsResult]):
    name = "find_populations"
    title = "Find populations"
    description = "Cluster the cells without labels, and explore them on a map. Name, merge and split the populations."
    params = FindingParams
    reads = ("events",)
    result_type = PopulationsResult
    stages = STAGES

    def check(self, frozen: SnapshotContent, params: FindingParams) -> FindingParams:
        clustered_markers(frozen.events(params.dataset), params)
        return params

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        choices = super().choices(frozen)
        try:
            panel = frozen.events(None).load([]).panel
        except InputError:  # the user is told why on starting the job
            return choices
        markers = dict.fromkeys(channel.marker for channels in panel.values() for channel in channels)
        return choices | {"markers": [(each, each) for each in markers], "tubes": [(each, each) for each in panel]}

    def present(self, job: Job) -> Report:
        return populations_report(job, self.result(job))

    def warm_up(self) -> None:
        import_module("cytocore.populations.maps")
        import_module("cytocore.populations.kmeans").warm_up()
