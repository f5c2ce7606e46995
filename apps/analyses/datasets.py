"""The data sets of a snapshot: events, a table or a matrix."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, TypeVar

import msgspec

from apps.jobs.results import SampleIds

if TYPE_CHECKING:
    from cytocore.comparison.design import Design
    from cytocore.comparison.features import Features
    from cytocore.measurements import EventCohort, FeatureTable, Measurements

PartType = TypeVar("PartType")
DataKind: TypeAlias = Literal["events", "features", "expression"]
DATA_NAMES: dict[DataKind, str] = {
    "events": "flow-cytometry files",
    "features": "feature table",
    "expression": "expression matrix",
}


@dataclass(frozen=True)
class Member:
    """A sample in a snapshot."""

    sample_id: int
    sample: str
    patient_id: int
    patient: str
    assumed_patient: bool
    annotations: dict[str, str]
    data: dict[str, object]  # the JSON that each part froze for this sample, by the part's name

    def part(self, name: str, part_type: type[PartType], default: PartType) -> PartType:
        """What a part froze for this sample."""
        return msgspec.convert(self.data[name], part_type) if name in self.data else default

    @property
    def ids(self) -> SampleIds:
        """Begins each `SampleRow` of a result: `Row(**member.ids, score=…)`."""
        return {"sample_id": self.sample_id, "sample": self.sample, "patient": self.patient}


@dataclass(frozen=True)
class QualityFlag:
    tube: str
    code: str
    message: str
    serious: bool  # the tube may not be this sample's, so no call can rest on it


class DataSet(ABC):
    """One data set of a snapshot: a panel's tubes, a feature table or an expression matrix."""

    name: str  # the value of a job's `dataset`
    kind: DataKind
    members: Sequence[Member]  # those that have any of its data
    derived = False  # made from another data set, and used only when asked for by name

    @property
    def states(self) -> Collection[str]:
        """The labels of the channels that tell a cell's state, and not its type."""
        return ()

    @abstractmethod
    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "Measurements":
        """The members' measurements, in their order. Only the named tubes need be there."""

    @abstractmethod
    def hashes(self, member: Member) -> list[str]:
        """Identify the member's measurements, so that the same ones are recognised under another id."""

    def missing(self, member: Member, tubes: Collection[str] | None = None) -> list[str]:
        """The tubes, of those named or else of all in use, that the member lacks."""
        return []

    def doubts(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> list[str]:
        """What a reader of a result must know of how these tubes were measured. It names no person."""
        return []

    def mismatches(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> list[str]:
        """Those of the doubts that concern the instrument and the reagents."""
        return self.doubts(members, tubes)

    def flags(self, member: Member, tubes: Collection[str] | None = None) -> list[QualityFlag]:
        return []

    def stamps(self, member: Member) -> list[str]:
        """When and on what each of its files was acquired, which another export keeps. It reads the files' headers."""
        return []

    def instrument(self, member: Member) -> str | None:
        """What measured the member, where its files say so."""
        return None

    def overview(self, members: Sequence[Member]) -> "FeatureTable":
        """A few numbers for each member, to place it among the others."""
        from cytocore.statistics.tables import feature_table

        return feature_table(self.load(members))

    def definition(self) -> dict[str, object]:
        """The panel and recipe, as JSON, for a trained model to carry."""
        return {}

    def read_as(self, definition: dict[str, object]) -> "DataSet":
        """The same files under a model's own panel and recipe."""
        return self


class EventDataSet(DataSet):
    kind: DataKind = "events"

    @abstractmethod
    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "EventCohort": ...


class TableDataSet(DataSet):
    kind: DataKind = "features"

    @abstractmethod
    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "FeatureTable": ...


class MatrixDataSet(TableDataSet):
    """A table whose features are genes."""

    kind: DataKind = "expression"
    scope: str  # which genes `load` gives, in words that follow "It uses"

    @property
    @abstractmethod
    def all_genes(self) -> Collection[str]:
        """The symbols of its genes, and the identifiers of its rows that name none, such as probes."""

    @abstractmethod
    def of_genes(self, genes: Sequence[str] | None, title: str, *, to_learn: bool) -> Self:
        """With only those of these genes that it has, or all. Use `apps.analyses.genes.with_genes`."""

    @abstractmethod
    def comparable(self, members: Sequence[Member], design: "Design | None") -> "Features":
        """The members' values in log2, for tests of single genes."""
