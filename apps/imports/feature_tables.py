"""Reading, exporting and deleting the feature tables that imports have stored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from django.db.models import Exists, OuterRef, QuerySet

from apps.cohorts.deletion import check_deletable
from apps.cohorts.exports import sample_table
from apps.cohorts.models import Cohort, Sample
from apps.imports.models import FeatureRow, FeatureSet
from apps.jobs.reports.blocks import Table
from apps.projects.models import User
from cytocore.errors import InputError

if TYPE_CHECKING:
    from cytocore.arrays import FloatArray


def tables_of(cohort: Cohort) -> QuerySet[FeatureSet]:
    rows = FeatureRow.objects.filter(table=OuterRef("pk"), sample__cohorts=cohort, current=True)
    return FeatureSet.objects.filter(Exists(rows), project=cohort.project_id).defer("features")


def read_values(project_id: int, row_ids: Sequence[int], width: int) -> "FloatArray":
    """The rows as a matrix, in the order asked for."""
    import numpy as np

    rows = FeatureRow.objects.filter(project=project_id, pk__in=row_ids)
    stored = dict(rows.values_list("pk", "values"))
    if len(stored) < len(set(row_ids)):
        raise InputError("Samples of this snapshot have been deleted since. Start a new job from the cohort.")
    return np.frombuffer(bytearray().join(stored[pk] for pk in row_ids), "<f8").reshape(len(row_ids), width)


def export(table: FeatureSet, samples: QuerySet[Sample]) -> Table:
    """The table's rows for these samples, with their ids and annotations."""
    chosen = samples.filter(feature_rows__table=table, feature_rows__current=True)
    people = sample_table(chosen.order_by("pk"))
    rows = table.rows.filter(sample__in=chosen.values("pk"), current=True).order_by("sample_id")
    values = read_values(table.project_id, list(rows.values_list("pk", flat=True)), table.width).tolist()
    cells = [[*person, *own] for person, own in zip(people.all_rows(), values, strict=True)]
    return Table("features", table.name, [*people.columns, *table.features], cells)


def delete_table(*, user: User, table: FeatureSet) -> None:
    check_deletable(user, [table])
    table.delete()
