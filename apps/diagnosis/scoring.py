"""What the jobs that apply a trained model do."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DATA_NAMES, DataKind, DataSet, Member
from apps.analyses.targets import FollowUp, typed_values
from apps.diagnosis.cards import fingerprints
from apps.diagnosis.learning import describe_cohort, identified, preprocessing
from apps.diagnosis.models import Prediction, TrainedModel
from apps.diagnosis.reports import sentences
from apps.diagnosis.reports.prediction import prediction_headline, prediction_warnings, unlike_warnings
from apps.diagnosis.reports.warnings import warnings
from apps.diagnosis.results.learning import EvaluationResult
from apps.diagnosis.roster import Roster
from apps.jobs.kinds import Work
from apps.jobs.models import Job
from cytocore.errors import InputError
from cytocore.measurements import FeatureTable, Measurements
from cytocore.progress import Progress, unreported
from cytocore.selection import listed, take_columns
from cytocore.targets import Classes, Target, is_control, number_patients

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor

OWN_COLUMNS = ("call", "score", "unlike_training", "in_training")


class Application:
    """A model, and the samples of a snapshot that it can score, read through the model's own panel and recipe."""

    def __init__(self, frozen: SnapshotContent, params: Mapping[str, Any]) -> None:
        self.frozen, self.params = frozen, params
        models = TrainedModel.objects.defer("interpretation", "content").filter(project=frozen.project_id)
        self.model = models.get(pk=params["model"])
        source = _source(frozen, params["dataset"], self.model)
        self.roster = Roster(source.read_as(self.model.definition), _named(frozen.members, params.get("samples")))
        if params.get("label"):
            self.roster.require_annotation(params["label"])
        self.follow_up = FollowUp.settle(frozen, params) if params.get("event") else None
        if self.follow_up:
            self.roster.leave_out(self.follow_up.lacks)
        self.roster.require_tubes(self.model.card["needs" if self.model.card["source"] == "events" else "tubes"])

    def load(self) -> Measurements:
        columns = self.model.predictor.needs_.columns
        return self.roster.load(lambda data: take_columns(data, columns) if isinstance(data, FeatureTable) else data)

    def seen(self, member: Member) -> str | None:
        """What the member shares with the training data, if anything."""
        patients, measurements = self._training
        if member.patient_id in patients:
            return "patient"
        is_known = measurements.intersection(fingerprints(self.roster.source.hashes(member)))
        return "file" if is_known and self.roster.is_recognisable(member) else None

    def refuse_overlap(self) -> None:
        shared = [(member, what) for member in self.roster.members if (what := self.seen(member))]
        if shared:
            things = {what for _, what in shared}
            thing = "patients" if "patient" in things else "files" if self.roster.source.kind == "events" else "rows"
            raise InputError(
                f"This cohort is not held out: it shares {thing} with the model's training data, in {len(shared)} of "
                f"its samples ({listed((member.sample for member, _ in shared), limit=5)}). Take those out."
            )

    @cached_property
    def target(self) -> Target:
        """The true classes, numbered as the model numbers them, or the times and events."""
        if self.follow_up:
            return self.follow_up.target(self.roster.members)
        classes, labels = tuple(self.model.card["classes"]), self.roster.values(self.params["label"])
        code_of = _match_classes(sorted(set(labels)), classes, self.params["positive"])
        if absent := [name for code, name in enumerate(classes) if code not in code_of.values()]:
            raise InputError(
                f'No sample is "{absent[0]}", and an evaluation needs every class. Use "predict" to score this cohort.',
                field="label",
            )
        patients = number_patients([member.patient_id for member in self.roster.members])
        return Classes(classes, np.array([code_of[label] for label in labels]), patients)

    def describe(self) -> dict[str, Any]:
        model = self.model
        facts = {"model": model.pk, "model_name": model.name, "model_status": model.status, "method": model.method}
        classes = {name: model.card[name] for name in ("classes", "positive")}
        return facts | classes | {"preprocessing": preprocessing(self.roster)} | self.roster.describe()

    @cached_property
    def _training(self) -> tuple[set[int], set[str]]:
        rows = self.model.training_samples.values_list("sample__patient", "fingerprints")
        return {patient for patient, _ in rows}, {each for _, own in rows for each in own}


def predict(work: Work) -> dict[str, Any]:
    application = Application(work.job.snapshot.frozen, work.job.params)
    model, roster = application.model, application.roster
    with roster.naming_samples():
        rows = score_samples(model.predictor, application.load(), model.card["classes"], work.progress)
    for member, row in zip(roster.members, rows, strict=True):
        row["in_training"] = application.seen(member) is not None
        row["doubts"] = roster.source.doubts([member], roster.tubes)
    result = application.describe() | {"predictions": roster.identified(rows)}
    return {"headline": prediction_headline(result), "warnings": prediction_warnings(result), **result}


def keep_predictions(job: Job, result: dict[str, Any]) -> dict[str, Any]:
    stored = Prediction.objects.bulk_create(
        Prediction(
            project_id=job.project_id,
            job=job,
            model_id=result["model"],
            sample_id=row["sample_id"],
            explanation={key: row[key] for key in row if key not in (*OWN_COLUMNS, "sample_id", "sample", "patient")},
            **{key: row[key] for key in OWN_COLUMNS},
        )
        for row in result["predictions"]
    )
    for row, prediction in zip(result["predictions"], stored, strict=True):
        row["id"] = prediction.pk
    return result


def evaluate(work: Work) -> EvaluationResult:
    from cytocore.evaluation.validation import assess

    application = Application(work.job.snapshot.frozen, work.job.params)
    frozen, params, model, roster = application.frozen, work.job.params, application.model, application.roster
    with roster.naming_samples():
        prepared = model.predictor.prepare(application.load())
        predictions, departures = model.predictor.predictions(prepared), model.predictor.departures(prepared)
    covariates = {name: typed_values(frozen, roster.members, name) for name in params.get("covariates") or []}
    report = identified(roster, assess(application.target, model.method, predictions, covariates))
    for row, own in enumerate(departures):
        report.samples[row].unlike_training = bool(own)
    cohort = describe_cohort(frozen, roster, application.target, params["label"], application.follow_up)
    summary = report.summary(model.method)
    result = EvaluationResult(
        **structs.asdict(cohort) | structs.asdict(report),
        model=model.pk,
        model_name=model.name,
        model_status=model.status,
        method=model.method,
        auc_roc=summary.auc_roc,
        auc_pr=summary.auc_pr,
        errors=summary.errors,
        c_index=summary.c_index,
    )
    result.headline = sentences.evaluation(result)
    result.warnings = [*warnings(result), *unlike_warnings([{"unlike_training": bool(own)} for own in departures])]
    return result


def score_samples(
    predictor: "Predictor", data: Measurements, classes: Sequence[str], progress: Progress = unreported
) -> list[dict[str, Any]]:
    """Each sample's call, with the score and contributions of the positive class, or of the call among many."""
    data = predictor.needs_.take(data)
    predictions = predictor.predictions(data)
    progress(0.5)
    contributions = predictor.contributions(data)
    populations = population_shares(predictor, data)
    rows = []
    for row, departures in enumerate(predictor.departures(data)):
        call = int(predictions.calls[row])
        column = () if len(classes) == 2 else (call,)
        shown = 1 if len(classes) == 2 else call
        decision = float(predictions.scores[(row, *column)])
        terms = contributions.values[row].T[column]
        shares = None if predictions.probabilities is None else predictions.probabilities[row].tolist()
        rows.append(
            {
                "call": classes[call],
                "score": shares[shown] if shares else decision,
                "scored_class": classes[shown],
                "probabilities": dict(zip(classes, shares, strict=True)) if shares else None,
                "decision_value": decision,
                "baseline": float(np.asarray(contributions.baseline)[column]),
                "contributions": [
                    {"marker": contributions.names[term], "contribution": float(terms[term])}
                    for term in np.argsort(-np.abs(terms), kind="stable")
                ],
                "populations": populations[row],
                "unlike_training": bool(departures),
                "departures": [asdict(departure) for departure in departures],
            }
        )
    return rows


def population_shares(predictor: "Predictor", data: Measurements) -> list[list[dict[str, Any]]]:
    names = [each.name for each in predictor.populations()]
    return [
        [{"name": name, "share": share} for name, share in zip(names, row, strict=True)]
        for row in predictor.shares(data).tolist()
    ]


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


def _source(frozen: SnapshotContent, dataset: str | None, model: TrainedModel) -> DataSet:
    """A model with a recipe starts from files, even if it learned from statistics of their gates."""
    kind: DataKind = "events" if model.definition else "features"
    if not any(source.kind == kind and not source.derived for source in frozen.datasets):
        raise InputError(f"The cohort has no {DATA_NAMES[kind]}, which this model needs.", field="model")
    return frozen.dataset(dataset, [kind])
