"""A cohort's correction of batch effects, as analyses and plots read it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from django.db.models import QuerySet

from apps.analyses.content import SnapshotContent, SnapshotPart
from apps.analyses.datasets import DataSet, Member
from apps.cohorts.models import Annotation, Cohort, Sample
from apps.flow.models import BatchCorrection
from cytocore.flow.stored_recipes import StoredStep
from cytocore.panels.panel import PanelTube
from cytocore.tables.values import fold

if TYPE_CHECKING:
    from cytocore.alignment.corrections import Correction

BATCHES_PART = "batch correction"


class Batches(msgspec.Struct):
    """Corrections hold only on the scale that they were measured on, and so only under these steps of the recipe."""

    annotation: str
    reference: str
    steps: list[StoredStep]
    corrections: dict[str, dict[str, dict[str, object]]]  # by batch, tube and channel's label

    def batch_of(self, annotations: dict[str, str]) -> str | None:
        """The sample's batch, if that was measured."""
        own = next((value for name, value in annotations.items() if fold(name) == fold(self.annotation)), "")
        return next((name for name in [self.reference, *self.corrections] if fold(name) == fold(own)), None)

    def of(self, annotations: dict[str, str], tube: PanelTube, steps: object) -> dict[str, "Correction"]:
        from cytocore.alignment.corrections import Correction

        batch = self.batch_of(annotations)
        if batch is None or steps != self.steps:
            return {}
        stored = self.corrections.get(batch, {}).get(tube.name, {})  # the reference batch has none
        found = msgspec.convert(stored, dict[str, Correction])
        return {tube.former_labels.get(label, label): correction for label, correction in found.items()}

    def doubts(self, members: Sequence[Member], steps: object) -> list[str]:
        if steps != self.steps:
            return ["The recipe's steps have changed since the batches were corrected, so they are not. Correct again."]
        if uncorrected := sum(self.batch_of(member.annotations) is None for member in members):
            return [
                f"The correction does not know the “{self.annotation}” of {uncorrected:,} of the samples, which stay "
                "as they were measured. Correct the batches again."
            ]
        return []


class BatchesPart(SnapshotPart):
    """A sample's entry is empty: its batch is among its annotations."""

    name = BATCHES_PART

    def freeze(self, cohort: Cohort, samples: QuerySet[Sample]) -> tuple[object, dict[int, object]]:
        if not (row := BatchCorrection.objects.filter(cohort=cohort).first()):
            return None, {}
        return row.content, dict.fromkeys(samples.values_list("pk", flat=True))

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        return []


def frozen_batches(frozen: SnapshotContent) -> Batches | None:
    return msgspec.convert(frozen.parts.get(BATCHES_PART), Batches | None)


def corrections_of(cohort: Cohort, sample: Sample, tube: PanelTube, steps: object) -> dict[str, "Correction"]:
    """As the cohort is now, for a plot. Jobs read their snapshot's."""
    if not (row := BatchCorrection.objects.filter(cohort=cohort).first()):
        return {}
    of_patient = dict(Annotation.objects.filter(patient=sample.patient_id).values_list("name", "value"))
    of_sample = dict(Annotation.objects.filter(sample=sample.pk).values_list("name", "value"))
    return msgspec.convert(row.content, Batches).of(of_patient | of_sample, tube, steps)
