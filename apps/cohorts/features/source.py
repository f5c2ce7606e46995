"""Feature tables in snapshots."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from django.db.models import Exists, OuterRef

from apps.cohorts.analyses.snapshots import Frozen
from apps.cohorts.analyses.sources import Member, SnapshotPart, Source, SourceKind, register_part
from apps.cohorts.models import Cohort, FeatureRow, FeatureSet
from cytocore.errors import InputError
from cytocore.feature_names import parse_feature

if TYPE_CHECKING:
    from cytocore.measurements import FeatureTable


class FeatureSource(Source):
    kind = "features"

    def __init__(self, frozen: Frozen, table: dict[str, Any]) -> None:
        self.project_id, self.key, self.name = frozen.project_id, str(table["id"]), table["name"]
        self.features: list[str] = table["features"]
        self.members = [member for member in frozen.members if self.key in member.data.get("features", {})]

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

    def _row(self, member: Member) -> dict[str, Any]:
        return member.data["features"][self.key]


@register_part
class FeaturePart(SnapshotPart):
    name = "features"

    def freeze(self, cohort: Cohort) -> tuple[Any, dict[int, Any]]:
        rows = FeatureRow.objects.filter(sample__cohorts=cohort, current=True).order_by("table", "sample")
        of_samples: dict[int, dict[str, Any]] = defaultdict(dict)
        for pk, table, sample, sha256, gaps in rows.values_list("pk", "table", "sample", "sha256", "gaps"):
            of_samples[sample][str(table)] = {"row": pk, "sha256": sha256, "gaps": gaps}
        tables = FeatureSet.objects.filter(pk__in={table for own in of_samples.values() for table in own})
        return list(tables.order_by("pk").values("id", "name", "features")), dict(of_samples)

    def sources(self, frozen: Frozen) -> Sequence[Source]:
        return [FeatureSource(frozen, table) for table in frozen.parts[self.name]]

    def datasets(self, cohort: Cohort) -> dict[str, SourceKind]:
        return dict.fromkeys(tables_of(cohort).values_list("name", flat=True), "features")


def tables_of(cohort: Cohort) -> Any:
    rows = FeatureRow.objects.filter(table=OuterRef("pk"), sample__cohorts=cohort, current=True)
    return FeatureSet.objects.filter(Exists(rows), project=cohort.project_id).defer("features")


def read_values(project_id: int, row_ids: Sequence[int], width: int) -> Any:
    """The rows as a matrix, in the order asked for."""
    import numpy as np

    rows = FeatureRow.objects.filter(project=project_id, pk__in=row_ids)
    stored = dict(rows.values_list("pk", "values"))
    if len(stored) < len(set(row_ids)):
        raise InputError("Samples of this snapshot have been deleted since. Start a new job from the cohort.")
    return np.frombuffer(bytearray().join(stored[pk] for pk in row_ids), "<f8").reshape(len(row_ids), width)


def _is_in(feature: str, tubes: Collection[str]) -> bool:
    tube = parse_feature(feature).tube
    return not tube or tube in tubes
