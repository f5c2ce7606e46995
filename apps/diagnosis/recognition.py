"""Recognising the samples that a model has seen: by patient, by measurements, or by when they were acquired."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from apps.analyses.datasets import DataSet, Member
from apps.diagnosis.cards import fingerprints
from apps.diagnosis.models import TrainedModel
from apps.diagnosis.services import Seen
from apps.projects.models import Project


def seen_in(project: Project, dataset: DataSet, members: Sequence[Member]) -> list[Seen]:
    stamps = [_stamps(project, dataset, member) for member in members]
    patients = defaultdict(set)
    for member, own in zip(members, stamps, strict=True):
        for stamp in own:
            patients[stamp].add(member.patient_id)
    # Barcoded samples are acquired together, and de-identified files may all have been given one time.
    return [
        Seen(member.sample_id, fingerprints(dataset.hashes(member)), [each for each in own if len(patients[each]) == 1])
        for member, own in zip(members, stamps, strict=True)
    ]


class Recognition:
    def __init__(self, model: TrainedModel, dataset: DataSet) -> None:
        self.model, self.dataset = model, dataset

    def has_patient(self, member: Member) -> bool:
        return member.patient_id in self._training[0]

    def has_measurements(self, member: Member) -> bool:
        return not self._training[1].isdisjoint(fingerprints(self.dataset.hashes(member)))

    def has_acquisition(self, member: Member) -> bool:
        """Whether one of its files is another export of a training file. That takes reading their headers."""
        known = self._training[2]
        return bool(known) and not known.isdisjoint(_stamps(self.model.project, self.dataset, member))

    @cached_property
    def _training(self) -> tuple[set[int], set[str], set[str]]:
        rows = self.model.training_samples.values_list("sample__patient", "fingerprints", "stamps")
        return (
            {patient for patient, _, _ in rows},
            {each for _, own, _ in rows for each in own},
            {each for _, _, own in rows for each in own},
        )


def _stamps(project: Project, dataset: DataSet, member: Member) -> list[str]:
    return [project.keyed_hash(f"acquired {stamp}")[:16] for stamp in dataset.stamps(member)]
