"""The jobs that keep a sample or a feature table from being deleted."""

from collections.abc import Sequence
from itertools import islice

from apps.analyses.feature_tables import frozen_tables
from apps.analyses.models import Snapshot
from apps.cohorts.models import Sample
from apps.imports.models import FeatureSet
from apps.jobs.models import Job

MOST_NAMED = 5


def jobs_using_samples(samples: Sequence[Sample]) -> list[Job]:
    jobs = Job.objects.filter(
        project__in={sample.project_id for sample in samples},
        snapshot__sample_ids__overlap=[sample.pk for sample in samples],
    )
    return list(jobs.defer("result")[:MOST_NAMED])


def jobs_using_tables(tables: Sequence[FeatureSet]) -> list[Job]:
    ids = {table.pk for table in tables}
    snapshots = Snapshot.objects.filter(project__in={table.project_id for table in tables}).order_by("digest", "pk")
    found = (
        snapshot.job_id
        for snapshot in snapshots.distinct("digest").iterator(chunk_size=10)
        if any(table["id"] in ids for table in frozen_tables(snapshot.frozen))
    )
    return list(Job.objects.defer("result").filter(pk__in=list(islice(found, MOST_NAMED))))
