"""Which samples of a snapshot are in which batch, and which of them the batches are measured on."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.flow.snapshots import PART, FlowEvents
from cytocore.errors import InputError
from cytocore.tables.values import fold

MOST_BATCHES = 200


@dataclass
class Plan:
    flow: FlowEvents  # as measured, whatever correction the cohort has
    annotation: str
    control: tuple[str, str] | None  # an annotation, and its value in the control samples
    asked_reference: str | None

    @classmethod
    def of(cls, frozen: SnapshotContent, params: Mapping[str, Any]) -> "Plan":
        flow = frozen.dataset(PART, ["events"])
        assert isinstance(flow, FlowEvents)
        control = None
        if params["control"]:
            name, sign, value = (part.strip() for part in params["control"].partition("="))
            if not (name and sign and value):
                raise InputError("Name the control samples by an annotation, such as: anchor = yes", field="control")
            control = frozen.annotation(name, field="control"), value
        return cls(replace(flow, batches=None), params["batch"], control, params["reference"])

    @cached_property
    def members(self) -> list[Member]:
        return [member for member in self.flow.members if member.annotations.get(self.annotation)]

    @cached_property
    def sizes(self) -> Counter[str]:
        return Counter(map(self.batch_of, self.members))

    @cached_property
    def reference(self) -> str:
        if not self.asked_reference:
            return min(self.sizes, key=lambda name: (-self.sizes[name], name))
        for name in self.sizes:
            if fold(name) == fold(self.asked_reference):
                return name
        known = ", ".join(sorted(self.sizes))
        raise InputError(f'There is no batch "{self.asked_reference}". There are: {known}.', field="reference")

    def batch_of(self, member: Member) -> str:
        return member.annotations[self.annotation]

    def is_measured(self, member: Member) -> bool:
        return not self.control or fold(member.annotations.get(self.control[0], "")) == fold(self.control[1])

    def check(self) -> None:
        self.flow.definition()
        if not 2 <= len(self.sizes) <= MOST_BATCHES:
            raise InputError(
                f'"{self.annotation}" has {len(self.sizes)} value(s) among the samples with files, and 2 to '
                f"{MOST_BATCHES} batches can be corrected. Choose the annotation that names the site, run or day.",
                field="batch",
            )
        measured = {self.batch_of(member) for member in self.members if self.is_measured(member)}
        if lacking := sorted(set(self.sizes) - measured):
            raise InputError(
                f"There is no control sample in the batch {', '.join(lacking[:10])}. Mark one in each batch, or name "
                "no control.",
                field="control",
            )
