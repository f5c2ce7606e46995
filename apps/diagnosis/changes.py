"""What has happened, since a job ran, to the very samples that it read. New samples in their cohort are no change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from apps.analyses.analysis import summary_of
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import MatrixDataSet
from apps.analyses.models import Snapshot
from apps.analyses.snapshots import changed_snapshots, cohort_changed, freeze
from apps.cohorts.summaries import remembered
from apps.diagnosis.models import TrainedModel
from apps.jobs.models import Job
from cytocore.tables.values import fold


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
    own = remembered(model.project_id, f"training-changes:{model.pk}", lambda: _own_changes(model))
    return Changes(earlier.withdrawn + own.withdrawn, earlier.corrected + own.corrected)


def changed_models(models: Sequence[TrainedModel]) -> set[int]:
    """The ids of those whose training samples have changed. Most cost no query of their own."""
    snapshots = Snapshot.objects.filter(job__in=[model.job_id for model in models])
    jobs = {each.job_id for each in changed_snapshots(snapshots.defer(*Snapshot.BULKY).select_related("cohort"))}
    doubtful = (model for model in models if model.job_id in jobs or model.job_id is None or model.parent_id)
    return {model.pk for model in doubtful if training_changes(model) != Changes()}


def changed_samples(job: Job) -> set[int]:
    """The ids of those that this job scored, and whose measurements have changed."""

    def compare() -> set[int]:
        snapshot = summary_of(job)
        scored = job.predictions.filter(sample__cohorts=snapshot.cohort_id).values_list("sample", flat=True)
        return set(_changed(snapshot, set(scored), []))

    return remembered(job.project_id, f"changed-samples:{job.pk}", compare)


def _own_changes(model: TrainedModel) -> Changes:
    job = Job.objects.only("params").get(pk=model.job_id or 0)
    snapshot = summary_of(job)
    labels = [job.params[name] for name in ("label", "time", "event", "start") if job.params.get(name)]
    trained_on = set(model.training_samples.values_list("sample", flat=True))
    return Changes(snapshot.withdrawn, len(_changed(snapshot, trained_on, labels)))


def _changed(snapshot: Snapshot, sample_ids: Collection[int], labels: Sequence[str]) -> list[int]:
    if not cohort_changed(snapshot):
        return []
    then, now = snapshot.frozen, freeze(snapshot.cohort, sample_ids)
    # A matrix is one file for all its samples, and is written anew when any of them is withdrawn.
    names = [each.name for each in then.datasets if not each.derived and not isinstance(each, MatrixDataSet)]
    before, after = (_describe(frozen, sample_ids, names, labels) for frozen in (then, now))
    return [sample for sample in before if before[sample] != after.get(sample)]


def _describe(
    frozen: SnapshotContent, sample_ids: Collection[int], datasets: Collection[str], labels: Sequence[str]
) -> dict[int, set[tuple[str, str]]]:
    wanted = set(map(fold, labels))
    described = {
        member.sample_id: {(fold(name), fold(own)) for name, own in member.annotations.items() if fold(name) in wanted}
        for member in frozen.members
        if member.sample_id in sample_ids
    }
    for dataset in (each for each in frozen.datasets if each.name in datasets):
        for member in dataset.members:
            if member.sample_id in described:
                described[member.sample_id].update((dataset.name, each) for each in dataset.hashes(member))
    return described
