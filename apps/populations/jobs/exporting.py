"""The job that writes a cohort's cells to a file for other programs."""

from dataclasses import replace
from datetime import timedelta

from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from django.utils import timezone

from apps.analyses.analysis import Analysis, params_of
from apps.analyses.content import SnapshotContent, pick
from apps.core.wording import plural
from apps.files.storage import scratch_file
from apps.flow.snapshots import PART as FLOW
from apps.flow.snapshots import FlowEvents
from apps.jobs.artifacts import delete_artifacts, save_artifact
from apps.jobs.forms import Choices
from apps.jobs.kinds import Stage, Work
from apps.jobs.models import Artifact, Job
from apps.jobs.reports.blocks import Button, Facts, Report
from apps.jobs.results import Result
from apps.populations.datasets import frozen_sets
from apps.populations.params import ExportParams
from cytocore.errors import InputError
from cytocore.progress import portion

FILE_NAMES = {"h5ad": "cells.h5ad", "fcs": "cells.zip"}
KEPT_FOR = timedelta(days=7)  # at least; the project's next export after that deletes the file
FILE_IS_DELETED = "The file is deleted, because it was a week old or a patient withdrew. Export again."


class ExportResult(Result, kw_only=True):
    file: str
    bytes: int
    events: int
    populations: str  # where they come from


def _flow(frozen: SnapshotContent) -> FlowEvents:
    flow = frozen.dataset(FLOW, ["events"])
    assert isinstance(flow, FlowEvents)
    return flow


def _write(work: Work) -> ExportResult:
    from apps.populations.exporting.files import labelled_files
    from apps.populations.exporting.formats import Export, write_anndata, write_fcs_files
    from apps.populations.exporting.labelling import Labeller

    job = work.job
    frozen = job.snapshot.frozen
    params = params_of(job, ExportParams)
    flow = _flow(frozen)
    tubes = params.tubes or []
    name = FILE_NAMES[params.format]
    labeller = Labeller.of(job, flow, tubes, params.populations)
    if params.format == "h5ad":
        labeller.read_maps()
        write = write_anndata
    else:
        write = write_fcs_files
    files = labelled_files(flow, tubes, labeller, portion(work.progress, 0.1, 0.9))
    with scratch_file() as path:
        events = write(path, Export(frozen, flow, tubes, labeller), files)
        size = path.stat().st_size
        save_artifact(job, name, path, [member.sample_id for member in flow.members])
    samples = plural(len(flow.members), "sample")
    headline = f"{events:,} events of {samples} were exported."
    return ExportResult(headline=headline, file=name, bytes=size, events=events, populations=labeller.title)


def _drop_old_exports(job: Job, result: ExportResult) -> ExportResult:
    """Each is as large as its cohort, and can be made again."""
    old = Artifact.objects.filter(project=job.project_id, job__finished__lt=timezone.now() - KEPT_FOR)
    delete_artifacts(old.filter(job__kind=job.kind))
    return result


class ExportCells(Analysis[ExportParams, ExportResult]):
    name = "export_cells"
    place = 3
    title = "Export cells"
    description = "Every cell with its population and gates, as AnnData or as FCS files."
    params = ExportParams
    reads = ("events",)
    result_type = ExportResult
    stages = (Stage("Writing the cells", _write, commit=_drop_old_exports),)

    def check(self, frozen: SnapshotContent, params: ExportParams) -> ExportParams:
        flow = _flow(frozen)
        flow.definition()  # refuses tubes whose recipes differ
        tubes = [pick(name, list(flow.tubes), "tube", "tubes") for name in params.tubes or flow.tubes_in_use]
        if not tubes:
            raise InputError("This cohort has no tube to export.")
        sets = [saved.name for saved in frozen_sets(frozen)]
        populations = sets[-1] if sets else None
        if params.populations:
            populations = pick(params.populations, sets, "saved populations", "populations")
        return replace(params, tubes=list(dict.fromkeys(tubes)), populations=populations)

    def choices(self, frozen: SnapshotContent) -> dict[str, Choices]:
        tubes = _flow(frozen).tubes if FLOW in frozen.parts else {}
        sets = [(saved.name, saved.name) for saved in frozen_sets(frozen)]
        choices = {"tubes": [(name, name) for name in tubes], "populations": sets or [("", "None is saved")]}
        return super().choices(frozen) | choices

    def present(self, job: Job) -> Report:
        result = self.result(job)
        facts = {"File": result.file, "Size": filesizeformat(result.bytes), "Populations": result.populations}
        report = Report(result.headline, [Facts("Export", facts)])
        if job.artifacts.exists():
            report.buttons.append(Button("Download", reverse("api:cell-exports-detail", args=[job.pk]), primary=True))
        else:
            report.warnings.append(FILE_IS_DELETED)
        return report
