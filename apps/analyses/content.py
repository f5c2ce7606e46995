"""What a snapshot holds, and how later apps put their measurements into it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import msgspec
from django.db.models import QuerySet

from apps.analyses.datasets import DATA_NAMES, DataKind, DataSet, EventDataSet, MatrixDataSet, Member, PartType
from apps.cohorts.models import AnnotationKind, Cohort, Sample
from apps.core.encoding import encode
from cytocore.errors import InputError

MAX_CLASSES = 20


class StoredSample(TypedDict):
    """A `Member`, as JSON."""

    sample_id: int
    sample: str
    patient_id: int
    patient: str
    assumed_patient: bool
    annotations: dict[str, str]
    data: dict[str, object]


class StoredContent(TypedDict):
    """The JSON of a snapshot."""

    format: int
    annotations: dict[str, str]
    parts: dict[str, object]
    samples: list[StoredSample]


@dataclass
class SnapshotContent:
    project_id: int
    content: StoredContent

    @cached_property
    def members(self) -> list[Member]:
        return [Member(**sample) for sample in self.content["samples"]]

    @property
    def parts(self) -> dict[str, object]:
        return self.content["parts"]

    def part(self, name: str, part_type: type[PartType], default: PartType) -> PartType:
        """What a part froze for the whole cohort."""
        return msgspec.convert(self.parts[name], part_type) if name in self.parts else default

    @property
    def annotations(self) -> dict[str, str]:
        """The kind of each, by name."""
        return self.content["annotations"]

    @cached_property
    def categorical(self) -> list[str]:
        """The annotations that can group samples: categories, and numbers that code a few classes."""
        return [
            name
            for name, kind in self.annotations.items()
            if kind == AnnotationKind.CATEGORY
            or len({member.annotations.get(name) for member in self.members} - {None}) <= MAX_CLASSES
        ]

    @cached_property
    def digest(self) -> str:
        parts = {name: part for name, part in self.parts.items() if PARTS[name].describes_samples}
        samples = [
            sample | {"data": {name: own for name, own in sample["data"].items() if PARTS[name].describes_samples}}
            for sample in self.content["samples"]
        ]
        return hashlib.sha256(encode(self.content | {"parts": parts, "samples": samples})).hexdigest()

    @cached_property
    def datasets(self) -> list[DataSet]:
        return [dataset for name in self.parts for dataset in PARTS[name].open(self)]

    def annotation(self, name: str, *, field: str | None = None) -> str:
        """The annotation's name as the cohort spells it."""
        return pick(name, list(self.annotations), "annotation", field)

    def dataset(self, name: str | None, kinds: Collection[DataKind]) -> DataSet:
        suitable = {each.name: each for each in self.datasets if each.kind in kinds}
        if not suitable:
            wanted = " or ".join(DATA_NAMES[kind] for kind in kinds)
            raise InputError(f"This cohort has no {wanted}. Import its data first.")
        if name:
            return suitable[pick(name, list(suitable), "data set", "dataset")]
        # Beside tubes or a table, a matrix is used only when it is named.
        plain = [each for each in suitable.values() if not each.derived]
        plain = [each for each in plain if not isinstance(each, MatrixDataSet)] or plain
        if len(plain) > 1:
            raise InputError(f"This cohort has several data sets. Name one: {', '.join(suitable)}.", field="dataset")
        return (plain or list(suitable.values()))[0]

    def events(self, name: str | None) -> EventDataSet:
        dataset = self.dataset(name, ["events"])
        assert isinstance(dataset, EventDataSet)
        return dataset


class SnapshotPart(ABC):
    name: str
    describes_samples = True  # or else a change in it marks no result as out of date

    @abstractmethod
    def freeze(self, cohort: Cohort, samples: QuerySet[Sample]) -> tuple[object, Mapping[int, object]]:
        """JSON that the cohort shares, which names no person, and JSON for each of these samples. In a fixed order."""

    @abstractmethod
    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        """Called only if `freeze` gave something. `frozen.part` and each `member.part` read it again."""

    def kinds(self, cohort: Cohort) -> dict[str, DataKind]:
        """The kind of each of its data sets by name, for the cohort's page, found without freezing anything."""
        return {}


PARTS: dict[str, SnapshotPart] = {}


def register_part(part: type[SnapshotPart]) -> None:
    PARTS[part.name] = part()


def pick(name: str, names: list[str], thing: str, field: str | None) -> str:
    """The one of `names` that a user means."""
    alike = [name] if name in names else [each for each in names if each.casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise InputError(f'This cohort has no {thing} "{name}". It has: {", ".join(names) or "none"}.', field=field)
    return alike[0]
