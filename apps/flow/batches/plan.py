"""Which samples of a snapshot are in which batch, and which of them the batches are measured on."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from rest_framework import serializers

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.analyses.params import AnnotationField
from apps.flow.snapshots import PART, FlowEvents
from apps.jobs.params import Params, asked, optional
from cytocore.errors import InputError
from cytocore.tables.values import fold

MOST_BATCHES = 200


class BatchParams(Params):
    batch: str = asked(
        AnnotationField(
            help_text="The annotation that names each sample's site, instrument, run or day.",
            style={"placeholder": "Choose one"},  # the first may be the diagnosis, which a correction would erase
        )
    )
    control: str | None = asked(
        serializers.CharField(
            help_text="If one donor was measured in every batch, what marks those samples, such as: anchor = yes",
            **optional("None: use every sample"),
        )
    )
    reference: str | None = asked(
        serializers.CharField(
            help_text="The batch that stays as it is. Choose the one on which the gates were drawn.",
            **optional("The largest"),
        )
    )
    apply: bool = asked(
        serializers.BooleanField(
            default=True,
            label="Use the correction",
            help_text="In every later analysis, gate and export of cells of this cohort. Only a manager's job can.",
        )
    )


@dataclass
class Plan:
    flow: FlowEvents  # as measured, whatever correction the cohort has
    annotation: str
    control: tuple[str, str] | None  # an annotation, and its value in the control samples
    asked_reference: str | None

    @classmethod
    def of(cls, frozen: SnapshotContent, params: BatchParams) -> "Plan":
        flow = frozen.dataset(PART, ["events"])
        assert isinstance(flow, FlowEvents)
        control = None
        if params.control:
            name, sign, value = (part.strip() for part in params.control.partition("="))
            if not (name and sign and value):
                raise InputError("Name the control samples by an annotation, such as: anchor = yes", field="control")
            control = frozen.annotation(name, field="control"), value
        return cls(replace(flow, batches=None), params.batch, control, params.reference)

    @cached_property
    def members(self) -> list[Member]:
        return [member for member in self.flow.members if member.annotations.get(self.annotation)]

    @cached_property
    def sizes(self) -> Counter[str]:
        return Counter(map(self.batch_of, self.members))

    @cached_property
    def patient_numbers(self) -> dict[int, int]:
        """By the sample's id, in the order of the patients' codes. Two studies may give two people one code."""
        patients = sorted({(member.patient, member.patient_id) for member in self.members})
        numbers = {patient_id: number for number, (_, patient_id) in enumerate(patients)}
        return {member.sample_id: numbers[member.patient_id] for member in self.members}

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
        if self.control is None:
            return True
        name, value = self.control
        return fold(member.annotations.get(name, "")) == fold(value)

    def check(self) -> None:
        self.flow.definition()  # refuses tubes whose recipes differ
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
