"""A model, and the samples of a snapshot that it can score."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from apps.analyses.analysis import params_of
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DATA_NAMES, DataKind, DataSet, MatrixDataSet, Member
from apps.analyses.targets import FollowUp
from apps.diagnosis.models import TrainedModel
from apps.diagnosis.params import EvaluationParams, LabelledParams, ModelParams, PredictionParams
from apps.diagnosis.recognition import Recognition
from apps.diagnosis.roster import Roster
from apps.jobs.models import Job
from cytocore.errors import InputError
from cytocore.measurements import FeatureTable, Measurements
from cytocore.selection import listed, take_columns
from cytocore.targets import Classes, Target, is_control, number_patients


class Application:
    """Files are read through the model's own panel and recipe."""

    def __init__(self, frozen: SnapshotContent, params: ModelParams) -> None:
        self.frozen, self.params = frozen, params
        models = TrainedModel.objects.defer("interpretation", "content", "profile").filter(project=frozen.project_id)
        self.model = models.get(pk=params.model)
        self.card = self.model.facts
        dataset = _dataset(frozen, params.dataset, self.model)
        self.recognition = Recognition(self.model, dataset)
        samples, risk_time = (params.samples, params.time) if isinstance(params, PredictionParams) else (None, None)
        self.roster = Roster(dataset, _named(frozen.members, samples))
        if isinstance(params, LabelledParams) and params.label:
            self.roster.require_annotation(params.label)
        self.follow_up = None
        if isinstance(params, EvaluationParams) and params.event:
            self.follow_up = FollowUp.settle(frozen, params)
            self.roster.leave_out(self.follow_up.lacks)
        self.roster.require_tubes(self.card.needs if self.card.source == "events" else self.card.tubes)
        self.risk_time = None if self.follow_up else self._risk_time(risk_time)

    @classmethod
    def of(cls, job: Job) -> "Application":
        return cls(job.snapshot.frozen, params_of(job, ModelParams))

    def load(self, members: Sequence[Member]) -> Iterator[tuple[Sequence[Member], Measurements]]:
        """Whole tubes, which align best, in groups with the same channels: no sample costs another a channel."""
        groups = defaultdict(list)
        for member in members:
            groups[tuple(self.roster.dataset.missing(member, self.card.tubes))].append(member)
        for alike in groups.values():
            yield alike, self.roster.dataset.load(alike, self.card.tubes)

    def load_table(self) -> Measurements:
        """Of all members. Those with a gap in a needed column are left out, unless a fitted step deals with it."""
        predictor = self.model.predictor
        if predictor.steps_:
            return self.roster.dataset.load(self.roster.members, self.roster.tubes)
        columns = predictor.needs_.columns
        return self.roster.load(lambda data: take_columns(data, columns) if isinstance(data, FeatureTable) else data)

    def shared(self, member: Member) -> str | None:
        """What the snapshot shows the member to share with the training data, if anything."""
        if self.recognition.has_patient(member):
            return "patient"
        return "file" if self.recognition.has_measurements(member) and self.roster.is_recognisable(member) else None

    def refuse_overlap(self) -> None:
        shared = [(member, what) for member in self.roster.members if (what := self.shared(member))]
        if shared:
            things = {what for _, what in shared}
            thing = "patients" if "patient" in things else "files" if self.roster.dataset.kind == "events" else "rows"
            raise InputError(
                f"This cohort is not held out: it shares {thing} with the model's training data, in {len(shared)} of "
                f"its samples ({listed((member.sample for member, _ in shared), limit=5)}). Take those out."
            )

    def target(self) -> Target:
        """The true classes, numbered as the model numbers them, or the times and events."""
        if self.follow_up:
            return self.follow_up.target(self.roster.members)
        assert isinstance(self.params, LabelledParams) and self.params.label
        classes, labels = tuple(self.card.classes), self.roster.values(self.params.label)
        code_of = _match_classes(sorted(set(labels)), classes, self.params.positive)
        if absent := [name for code, name in enumerate(classes) if code not in code_of.values()]:
            raise InputError(
                f'No usable sample is "{absent[0]}", and every class is needed. Use "predict" to score this cohort.',
                field="label",
            )
        patients = number_patients([member.patient_id for member in self.roster.members])
        return Classes(classes, np.array([code_of[label] for label in labels]), patients)

    def _risk_time(self, asked: float | None) -> float | None:
        """By when a prediction gives the risk of the event. None for a model of classes."""
        baseline = self.model.predictor.model_.baseline_hazard() if self.card.origin.follow_up else None
        if baseline is None:
            if asked is not None:
                raise InputError("This model learned classes, so it gives no risk by a time.", field="time")
            return None
        if asked is None:
            return float(f"{baseline.follow_up / 2:.2g}")
        baseline.check_times(asked)
        return asked


def _named(members: Sequence[Member], names: Sequence[str] | None) -> Sequence[Member]:
    """A name is a sample's id, or else a patient's."""
    if not names:
        return members
    wanted = {name.casefold() for name in names}
    patients = wanted - {member.sample.casefold() for member in members}
    if unknown := patients - {member.patient.casefold() for member in members}:
        raise InputError(f"The cohort has no sample or patient {listed(sorted(unknown))}.", field="samples")
    return [member for member in members if member.sample.casefold() in wanted or member.patient.casefold() in patients]


def _match_classes(labels: Sequence[str], classes: Sequence[str], positive: str | None) -> dict[str, int]:
    """Labels match by name. Of two classes, any name for a control matches another, and "not X" takes the rest."""
    known = {name.casefold(): code for code, name in enumerate(classes)}
    if len(classes) == 2 and positive:
        if positive.casefold() not in map(str.casefold, labels):
            raise InputError(f'No sample is labelled "{positive}". There are: {listed(labels)}.', field="positive")
        return {label: int(label.casefold() == positive.casefold()) for label in labels}
    codes = {}
    for label in labels:
        if label.casefold() in known:
            codes[label] = known[label.casefold()]
        elif len(classes) == 2 and (
            classes[0] == f"not {classes[1]}" or (is_control(classes[0]) and is_control(label))
        ):
            codes[label] = 0
        else:
            remedy = f'Set "positive" to this cohort\'s name for "{classes[1]}"' if len(classes) == 2 else "Rename it"
            raise InputError(
                f'The model knows {listed(classes)}, but no class "{label}". {remedy}, or take those samples out.',
                field="label",
            )
    return codes


def _dataset(frozen: SnapshotContent, name: str | None, model: TrainedModel) -> DataSet:
    """A model with a recipe starts from files, even if it learned from statistics of their gates."""
    kinds: list[DataKind] = ["events"] if model.definition else ["features", "expression"]
    if not any(dataset.kind in kinds and not dataset.derived for dataset in frozen.datasets):
        wanted = " or ".join(DATA_NAMES[kind] for kind in kinds)
        raise InputError(f"The cohort has no {wanted}, which this model needs.", field="model")
    dataset = frozen.dataset(name, kinds)
    if isinstance(dataset, MatrixDataSet):
        return dataset.of_genes(model.facts.needs, "genes of the model", to_learn=False)
    return dataset.read_as(model.definition)
