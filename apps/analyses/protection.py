"""The jobs that keep a sample or a feature table from being deleted."""

from collections.abc import Callable, Sequence
from itertools import islice

from apps.analyses.content import SnapshotContent
from apps.analyses.models import Snapshot
from apps.cohorts.models import Sample
from apps.imports.models import FeatureSet
from apps.jobs.models import Job

MOST_NAMED = 5


def jobs_using_samples(samples: Sequence[Sample]) -> list[Job]:
    ids = {sample.pk for sample in samples}
    return _jobs_using(samples, lambda frozen: any(member.sample_id in ids for member in frozen.members))


def jobs_using_tables(tables: Sequence[FeatureSet]) -> list[Job]:
    ids = {table.pk for table in tables}
    return _jobs_using(tables, lambda frozen: any(each["id"] in ids for each in frozen.parts.get("features", [])))


def _jobs_using(rows: Sequence[Sample | FeatureSet], holds: Callable[[SnapshotContent], bool]) -> list[Job]:
    """The first few, one for each different snapshot."""
    snapshots = Snapshot.objects.filter(project__in={row.project_id for row in rows}).order_by("digest", "pk")
    found = (each.job_id for each in snapshots.distinct("digest").iterator(chunk_size=10) if holds(each.frozen))
    return list(Job.objects.defer("result").filter(pk__in=list(islice(found, MOST_NAMED))))
