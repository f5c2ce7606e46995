"""How later apps put their measurements into a snapshot, and give them back to a job."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from apps.cohorts.models import Cohort

if TYPE_CHECKING:
    from apps.cohorts.analyses.snapshots import Frozen

SourceKind: TypeAlias = Literal["events", "features", "expression"]


@dataclass(frozen=True)
class Member:
    """A sample in a snapshot."""

    sample_id: int
    sample: str
    patient_id: int
    patient: str
    assumed_patient: bool
    annotations: dict[str, str]
    data: dict[str, Any]  # what each part froze for this sample, by the part's name

    @property
    def ids(self) -> dict[str, Any]:
        """Begins each row about a person in a result; withdrawal finds such rows by their `sample_id`."""
        return {"sample_id": self.sample_id, "sample": self.sample, "patient": self.patient}


class Source(ABC):
    """One data set of a snapshot: a panel's tubes, a feature table or an expression matrix."""

    name: str  # the value of a job's `dataset`
    kind: SourceKind
    members: Sequence[Member]  # those that have any of its data
    derived = False  # made from another data set, and used only when asked for by name

    @abstractmethod
    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> Any:
        """The members' `Measurements`, in their order. Only the named tubes need be there."""

    @abstractmethod
    def hashes(self, member: Member) -> list[str]:
        """Identify the member's measurements, so that the same ones are recognised under another id."""

    def missing(self, member: Member, tubes: Collection[str] | None = None) -> list[str]:
        """The tubes, of those named or else of all in use, that the member lacks."""
        return []

    def doubts(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> list[str]:
        """What a reader of a result must know of how these tubes were measured. It names no person."""
        return []

    def definition(self) -> dict[str, Any]:
        """The panel and recipe, as JSON, for a trained model to carry."""
        return {}

    def read_as(self, definition: dict[str, Any]) -> "Source":
        """The same files under a model's own panel and recipe."""
        return self


class SnapshotPart(ABC):
    name: str

    @abstractmethod
    def freeze(self, cohort: Cohort) -> tuple[Any, dict[int, Any]]:
        """JSON that the cohort shares, which names no person, and JSON for each sample's id. In a fixed order."""

    @abstractmethod
    def sources(self, frozen: "Frozen") -> Sequence[Source]:
        """Called only if `freeze` gave something. It is in `frozen.parts[name]` and each `member.data[name]`."""

    def datasets(self, cohort: Cohort) -> dict[str, SourceKind]:
        """The kind of each of its sources by name, for the cohort's page, found without freezing anything."""
        return {}


PARTS: dict[str, SnapshotPart] = {}


def register_part(part: type[SnapshotPart]) -> type[SnapshotPart]:
    PARTS[part.name] = part()
    return part
