"""Which samples of a snapshot take part in a job, and why the others do not."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from apps.analyses.datasets import DataSet, Member, TableDataSet
from apps.diagnosis.results.learning import LeftOut
from cytocore.errors import InputError
from cytocore.measurements import FeatureTable, Measurements, SampleError
from cytocore.selection import listed

DISTINCT_VALUES = 5


class Roster:
    def __init__(self, dataset: DataSet, members: Collection[Member]) -> None:
        self.dataset = dataset
        self.members = list(members)
        self.left_out: list[LeftOut] = []
        self.tubes: Collection[str] | None = None

    def leave_out(self, reason: Callable[[Member], str | None]) -> None:
        """Drop each member for whom there is a reason, and refuse to go on with nobody."""
        reasons = [(member, reason(member)) for member in self.members]
        self.left_out += [LeftOut(**member.ids, reason=why) for member, why in reasons if why]
        self.members = [member for member, why in reasons if not why]
        if not self.members:
            whys = listed((why for _, why in reasons if why), limit=3)
            nobody = "The sample cannot be used: it" if len(reasons) == 1 else "No sample can be used: each"
            raise InputError(f"{nobody} {whys}." if whys else "The cohort has no samples.")

    def require_annotation(self, name: str) -> None:
        self.leave_out(lambda member: None if member.annotations.get(name) else f'has no value for "{name}"')

    def require_tubes(self, tubes: Collection[str] | None) -> None:
        """Those named, whole or by channel, or else all that are in use."""
        self.tubes = tubes
        measured = {member.sample_id for member in self.dataset.members}
        self.leave_out(lambda member: None if member.sample_id in measured else f"has no data in {self.dataset.name}")
        self.leave_out(self._lacking)

    def load(self, take: Callable[[Measurements], Measurements]) -> Measurements:
        """What `take` needs of the members' measurements. Nothing is imputed: a row with a gap in it is left out."""
        data = take(self.dataset.load(self.members, self.tubes))
        if not isinstance(data, FeatureTable) or np.isfinite(data.values).all():
            return data
        gaps = ~np.isfinite(data.values)
        reasons = {
            member.sample_id: _without_values(np.array(data.names)[row].tolist())
            for member, row in zip(self.members, gaps, strict=True)
            if row.any()
        }
        self.leave_out(lambda member: reasons.get(member.sample_id))
        return data.take(np.flatnonzero(~gaps.any(axis=1)).tolist())

    def refuse_shared_files(self) -> None:
        owners: dict[str, Member] = {}
        for member in self.members:
            for measurement in self.dataset.hashes(member):
                owner = owners.setdefault(measurement, member)
                if owner.patient_id != member.patient_id and self.is_recognisable(member):
                    thing = "file" if self.dataset.kind == "events" else "row of values"
                    raise InputError(
                        f"The same {thing} is under two patients, {owner.patient} and {member.patient}, so it could "
                        "be both learned from and tested on. Correct the patient, or take one out of the cohort."
                    )

    def values(self, annotation: str) -> list[str]:
        return [member.annotations[annotation] for member in self.members]

    @property
    def assumed_patients(self) -> int:
        return sum(member.assumed_patient for member in self.members)

    def is_recognisable(self, member: Member) -> bool:
        """Two patients can well have the same row of a few coarse numbers."""
        return self.dataset.kind == "events" or member.sample_id in self._detailed_rows

    @contextmanager
    def naming_samples(self) -> Iterator[None]:
        try:
            yield
        except SampleError as error:
            raise InputError(f"Sample {self.members[error.row].sample} {error.problem}") from None

    @cached_property
    def _detailed_rows(self) -> set[int]:
        assert isinstance(self.dataset, TableDataSet)
        rows = zip(self.members, self.dataset.load(self.members).values, strict=True)
        return {member.sample_id for member, row in rows if len(np.unique(row)) >= DISTINCT_VALUES}

    def _lacking(self, member: Member) -> str | None:
        gaps = self.dataset.missing(member, self.tubes)
        if self.dataset.kind == "events":
            return f"lacks {listed(name if ':' in name else f'tube {name}' for name in gaps)}" if gaps else None
        if self.tubes is not None:  # single columns wait for `load`, which knows which are needed
            gaps = [f"tube {name}" for name in gaps if name in self.tubes]
        return _without_values(gaps) if gaps else None


def _without_values(names: Collection[str]) -> str:
    return f"has no value for {listed(names, limit=5)}"
