"""Feature tables in snapshots."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, TypedDict

from django.db.models import QuerySet

from apps.analyses.content import SnapshotContent, SnapshotPart
from apps.analyses.datasets import DataKind, DataSet, Member, TableDataSet
from apps.cohorts.models import Cohort, Sample
from apps.imports.feature_tables import read_values, tables_of
from apps.imports.models import FeatureRow, FeatureSet
from cytocore.feature_names import parse_feature

if TYPE_CHECKING:
    from cytocore.measurements import FeatureTable


PART = "features"


class FrozenTable(TypedDict):
    id: int
    name: str
    features: list[str]


class FrozenRow(TypedDict):
    row: int
    sha256: str
    gaps: list[int]  # the places of the features that it has no value for


class ImportedTable(TableDataSet):
    def __init__(self, frozen: SnapshotContent, table: FrozenTable) -> None:
        self.project_id, self.key, self.name = frozen.project_id, str(table["id"]), table["name"]
        self.features = table["features"]
        self.members = [member for member in frozen.members if self.key in _rows(member)]

    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "FeatureTable":
        from cytocore.measurements import FeatureTable

        values = read_values(self.project_id, [self._row(member)["row"] for member in members], len(self.features))
        if tubes is None:
            return FeatureTable(self.features, values)
        columns = [position for position, name in enumerate(self.features) if _is_in(name, tubes)]
        return FeatureTable([self.features[position] for position in columns], values[:, columns])

    def hashes(self, member: Member) -> list[str]:
        return [self._row(member)["sha256"]]

    def missing(self, member: Member, tubes: Collection[str] | None = None) -> list[str]:
        gaps = [self.features[position] for position in self._row(member)["gaps"]]
        return [name for name in gaps if tubes is None or _is_in(name, tubes)]

    def _row(self, member: Member) -> FrozenRow:
        return _rows(member)[self.key]


class FeaturePart(SnapshotPart):
    name = PART

    def freeze(
        self, cohort: Cohort, samples: QuerySet[Sample]
    ) -> tuple[list[FrozenTable], dict[int, dict[str, FrozenRow]]]:
        rows = FeatureRow.objects.filter(sample__in=samples, current=True).order_by("table", "sample")
        of_samples: dict[int, dict[str, FrozenRow]] = defaultdict(dict)
        for pk, table, sample, sha256, gaps in rows.values_list("pk", "table", "sample", "sha256", "gaps"):
            of_samples[sample][str(table)] = {"row": pk, "sha256": sha256, "gaps": gaps}
        tables = FeatureSet.objects.filter(pk__in={table for own in of_samples.values() for table in own})
        frozen = [FrozenTable(id=table.pk, name=table.name, features=table.features) for table in tables.order_by("pk")]
        return frozen, dict(of_samples)

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        return [ImportedTable(frozen, table) for table in frozen_tables(frozen)]

    def kinds(self, cohort: Cohort) -> dict[str, DataKind]:
        return dict.fromkeys(tables_of(cohort).values_list("name", flat=True), "features")


def frozen_tables(frozen: SnapshotContent) -> list[FrozenTable]:
    return frozen.part(PART, list[FrozenTable], [])


def _rows(member: Member) -> dict[str, FrozenRow]:
    """By their table's id."""
    return member.part(PART, dict[str, FrozenRow], {})


def _is_in(feature: str, tubes: Collection[str]) -> bool:
    tube = parse_feature(feature).tube
    return not tube or tube in tubes
