"""What has happened, since a job ran, to the very samples that it read. New samples in their cohort are no change."""

from collections.abc import Sequence
from dataclasses import dataclass

from apps.analyses.analysis import summary_of
from apps.analyses.models import Snapshot
from apps.analyses.snapshots import changed_snapshots, differences_from
from apps.diagnosis.models import TrainedModel
from apps.jobs.models import Job
from cytocore.names import fold

TARGET_PARAMS = ("label", "time", "event", "start")


@dataclass(frozen=True)
class Changes:
    withdrawn: int = 0
    corrected: int = 0  # in label or measurements, or taken out of the cohort


def training_changes(model: TrainedModel) -> Changes:
    """Of the samples behind this version and those before it, here or where it was exported from."""
    origin = model.facts.origin
    earlier = training_changes(model.parent) if model.parent else Changes(origin.withdrawn, origin.corrected)
    if model.job_id is None:
        return earlier
    own = _own_changes(model)
    return Changes(earlier.withdrawn + own.withdrawn, earlier.corrected + own.corrected)


def changed_models(models: Sequence[TrainedModel]) -> set[int]:
    """The ids of those whose training samples have changed. Most cost no query of their own."""
    snapshots = Snapshot.objects.filter(job__in=[model.job_id for model in models])
    jobs = {each.job_id for each in changed_snapshots(snapshots.defer(*Snapshot.BULKY).select_related("cohort"))}
    doubtful = (model for model in models if model.job_id in jobs or model.job_id is None or model.parent_id)
    return {model.pk for model in doubtful if training_changes(model) != Changes()}


def changed_samples(job: Job) -> set[int]:
    """The ids of those that this job scored, and whose measurements have changed."""
    changes = differences_from(summary_of(job)).samples
    remeasured = [sample for sample, change in changes.items() if change.measurements]
    return set(job.predictions.filter(sample__in=remeasured).values_list("sample", flat=True))


def _own_changes(model: TrainedModel) -> Changes:
    job = Job.objects.only("params").get(pk=model.job_id or 0)
    snapshot = summary_of(job)
    labels = {fold(str(value)) for name, value in job.params.items() if name in TARGET_PARAMS and value}
    corrected = [
        sample
        for sample, change in differences_from(snapshot).samples.items()
        if change.has_left or change.measurements or change.annotations & labels
    ]
    return Changes(snapshot.withdrawn, model.training_samples.filter(sample__in=corrected).count())
