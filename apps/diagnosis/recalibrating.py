"""What a worker does for `recalibrate`: a new version of a model, whose scores fit a site's own cases."""

import copy
from dataclasses import dataclass

import numpy as np
from msgspec import Struct, structs

from apps.analyses.analysis import params_of
from apps.core.wording import plural
from apps.diagnosis import services
from apps.diagnosis.application import Application
from apps.diagnosis.calling import Scored
from apps.diagnosis.cards import Recalibrated
from apps.diagnosis.params import RecalibrationParams
from apps.diagnosis.recognition import seen_in
from apps.diagnosis.reports.warnings import left_out
from apps.diagnosis.results.applying import RecalibratedCall, RecalibrationResult
from apps.diagnosis.scoring import gathered, why_untestable
from apps.jobs.kinds import Work
from apps.jobs.models import Job
from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.evaluation.design import require_patients
from cytocore.evaluation.fitting import threshold_for
from cytocore.measurements import FeatureTable
from cytocore.predictors.base import Predictor
from cytocore.predictors.model import likeliest_class
from cytocore.predictors.novelty import TrainingRange
from cytocore.predictors.recalibration import Recalibration
from cytocore.solver.folds import assign_folds
from cytocore.statistics.tables import feature_table
from cytocore.targets import Classes

FEWEST_PATIENTS = 3  # of each class
MOST_FOLDS = 20


class NewVersion(Struct):
    result: RecalibrationResult
    model: services.NewModel


@dataclass
class Cases:
    """A site's samples, with the scores that the model gave them."""

    predictor: Predictor
    scores: FloatArray
    target: Classes
    prevalence: FloatArray  # of each class in training
    sensitivity: float | None

    def fit(self, rows: BoolArray) -> tuple[Recalibration, float]:
        """With the threshold on the recalibrated scale."""
        scores, codes, threshold = self.scores[rows], self.target.codes[rows], self.predictor.threshold_
        if self.predictor.method.probabilities:
            found = Recalibration.learn(scores, codes, self.prevalence)
        else:  # such scores have no scale to mend, so they are only moved
            unit = scores.std() / 4 or 1.0
            fitted = Recalibration.learn((scores - threshold) / unit, codes, self.prevalence)
            found = Recalibration(1.0, np.asarray(unit * fitted.intercept / fitted.slope))
        if self.sensitivity:
            threshold = threshold_for(self.sensitivity, codes == 1, found.scores(scores), self.target.patients[rows])
        return found, threshold

    def held_out_calls(self) -> IntArray:
        patients = self.target.patients
        fold_of = assign_folds(self.target.codes, patients, min(MOST_FOLDS, patients.max() + 1), 0)
        calls = np.empty(len(patients), dtype=int)
        for fold in np.unique(fold_of):
            found, threshold = self.fit(fold_of != fold)
            calls[fold_of == fold] = likeliest_class(found.scores(self.scores[fold_of == fold]), threshold)
        return calls


def recalibrate(work: Work) -> NewVersion:
    application, scored = gathered(work)
    job, model, roster, classes = work.job, application.model, application.roster, application.card.classes
    params = params_of(job, RecalibrationParams)
    roster.leave_out(lambda member: _why_unusable(scored[member.sample_id]))
    target = application.target()
    assert isinstance(target, Classes)
    require_patients(target, FEWEST_PATIENTS, "a recalibration")
    trained_on = np.array([application.card.origin.patients_by_class.get(name, 1) for name in classes])
    scores = np.array([scored[member.sample_id].scores for member in roster.members])
    cases = Cases(model.predictor, scores, target, trained_on / trained_on.sum(), params.sensitivity)
    before, after = likeliest_class(scores, model.predictor.threshold_), cases.held_out_calls()
    found = Recalibrated(
        cohort=job.subject[:200],
        date=f"{job.created:%Y-%m-%d}",
        patients_by_class=target.patients_by_class(),
        errors_before=int(np.sum(before != target.codes)),
        errors_after=int(np.sum(after != target.codes)),
        sensitivity=params.sensitivity,
    )
    if found.errors_after >= len(scores) * (1 - 1 / len(classes)) and not cases.sensitivity:
        raise InputError(
            f"Recalibrated, the model still makes {plural(found.errors_after, 'error')} in {len(scores)} samples, so "
            "no version was made. Train a model on this site's samples instead."
        )
    result = RecalibrationResult(
        headline=(
            f"Recalibrated on {plural(len(scores), 'sample')}, the model makes {plural(found.errors_after, 'error')} "
            f"on patients held out from that, against {found.errors_before} before. The new version is a draft."
        ),
        warnings=left_out(roster.left_out),
        parent=model.pk,
        label=params.label or "",
        recalibrated=found,
        left_out=roster.left_out,
        samples=[
            RecalibratedCall(**member.ids, label=classes[code], before=classes[was], after=classes[now])
            for member, code, was, now in zip(roster.members, target.codes, before, after, strict=True)
        ],
    )
    return NewVersion(result, _new_version(job, application, cases, found))


def keep_version(job: Job, version: NewVersion) -> RecalibrationResult:
    new, parent = version.model, version.result.parent
    model = services.store_model(user=job.user, project=job.project, new=new, job=job, parent=parent)
    return structs.replace(version.result, model=model.pk)


def _why_unusable(scored: Scored) -> str | None:
    return why_untestable(scored) or (None if scored.is_sound else "is out of distribution, and cannot be aligned")


def _new_version(job: Job, application: Application, cases: Cases, found: Recalibrated) -> services.NewModel:
    model, origin, roster = application.model, application.card.origin, application.roster
    predictor = copy.copy(model.predictor)
    recalibration, predictor.threshold_ = cases.fit(np.ones(len(cases.scores), dtype=bool))
    predictor.recalibration_ = recalibration.after(predictor.recalibration_)
    predictor.training_range_ = predictor.training_range_.joined(TrainingRange.of(_features(application)))
    inherited = model.training_samples.values_list("sample", "fingerprints", "stamps")
    return services.describe_model(
        predictor,
        application.card.classes,
        name=params_of(job, RecalibrationParams).name or f"{model.name[:120]}, recalibrated on {job.subject}",
        origin=structs.replace(origin, recalibrations=[*origin.recalibrations, found]),
        definition=model.definition,
        profile=model.training_profile,
        seen=[*(services.Seen(*row) for row in inherited), *seen_in(job.project, roster.dataset, roster.members)],
    )


def _features(application: Application) -> FeatureTable:
    """What the model's training range is of. The new version takes values like these as known."""
    if application.card.source == "events":
        loaded = [data for _, data in application.load(application.roster.members)]
    else:
        loaded = [application.load_table()]
    tables = [feature_table(application.model.predictor.prepare(data).data, "means_and_sds") for data in loaded]
    return FeatureTable(tables[0].names, np.vstack([table.values for table in tables]))
