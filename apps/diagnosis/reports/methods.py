"""Paragraphs for the methods section of a manuscript, written from what a job really did."""

from collections.abc import Mapping, Sequence

from apps.analyses.analysis import params_of
from apps.core.wording import joined, plural
from apps.diagnosis.cards import Card
from apps.diagnosis.options import method_options
from apps.diagnosis.params import CrossValidationParams, LearningParams
from apps.diagnosis.results.learning import CohortResult, ReductionResult, TrainingResult
from apps.jobs.models import Job
from cytocore.predictors.registry import METHODS
from cytocore.predictors.settings import Value

MEASURES = (
    "The 95% confidence interval of the area under the ROC curve (AUC) covers both DeLong's, on the logit scale, and "
    "Newcombe's; the area under the precision-recall curve is the average precision."
)
SURVIVAL_MEASURES = (
    "Risk was modelled by penalised Cox regression with Breslow's ties. Harrell's C compared only patients who were "
    "held out together. Risk groups lie below and above the average training patient's score."
)
CHANCE = (
    "Tests against chance took twice the variance of independent scores, as patients train each other's models, and "
    "were confirmed on 39 permutations where one lucky feature could explain the result."
)


def learning_paragraph(job: Job, result: CohortResult) -> str:
    asked, report = params_of(job, LearningParams), result.validated
    said = [_data(result), *_preprocessing(result.preprocessing)]
    if result.genes:
        said.append(f"The features were {result.genes}.")
    if chosen := [*(asked.tubes or ()), *(asked.channels or ())]:
        said.append(f"Measurements were restricted beforehand to {joined(chosen)}.")
    used = [
        _method(name, method_options(asked.options, name), result.source, bool(result.follow_up))
        for name in asked.method_names
    ]
    said.append(f"{'The method was' if len(used) == 1 else 'The methods were:'} {'; '.join(used)}.")
    if report:
        unit = f"each value of “{asked.hold_out}”" if asked.hold_out else "all samples of a patient"
        repeated = f", repeated {report.repeats} times" if report.repeats > 1 else ""
        stratified = "" if asked.hold_out else "stratified "
        said += [
            f"Performance was estimated by {stratified}{report.folds}-fold cross-validation{repeated} (seed "
            f"{asked.seed}), with {unit} held out together. Scaling, feature selection and tuning were learned "
            "inside each training fold.",
            SURVIVAL_MEASURES if result.follow_up else MEASURES,
        ]
        if any(found.verdict for found in report.methods.values()):
            said.append(CHANCE)
    if asked.sensitivity:
        said.append(
            f"Each model's threshold was set for a sensitivity of {asked.sensitivity:.1%} by a further "
            "cross-validation within its training samples."
        )
    if report and report.comparisons:
        said.append(
            "Methods ran on the same folds and were compared by DeLong's paired test, with patients as clusters and no "
            "correction for multiple comparisons."
        )
    if isinstance(asked, CrossValidationParams) and asked.permutations:
        said.append(f"The cross-validation was rerun on {asked.permutations} permutations of the patients' outcomes.")
    if result.hazard_ratios:
        said.append("Single features were tested by Cox regression, with Benjamini and Hochberg's correction.")
    if isinstance(result, ReductionResult):
        measures = "C index" if result.follow_up else "AUC and error rate"
        said.append(
            "Tubes and antibodies were ranked inside each training fold by cost-weighted forward selection on a ridge "
            f"regression. The cheapest panel size whose {measures} lay within {result.margin:g} of the full panel's "
            "was taken, and its members were then chosen on all samples."
        )
    if isinstance(result, TrainingResult):
        said.append("The final model was fitted to all samples.")
    return " ".join([*said, _software(job)])


def application_paragraph(job: Job, card: Card, method: str, result: CohortResult | None = None) -> str:
    """`result` is an evaluation's."""
    origin = card.origin
    options = {name: value for name, value in card.parameters.items() if name != "seed"}
    how = "after recalibration on local samples" if origin.recalibrations else "unchanged"
    trained_on = f"{plural(origin.sample_count, 'sample')} ({_classes(origin.patients_by_class)})"
    said = [
        f"A model trained on {trained_on} was applied {how}.",
        f"Its method was {_method(method, options, card.source, bool(origin.follow_up))}.",
        *_preprocessing(origin.preprocessing),
    ]
    if card.alignment and card.alignment.is_safe:
        said.append(
            "A tube that lay off the training samples' scale was aligned to a Gaussian mixture of their events, alone "
            "and without labels."
        )
    if result:
        said += [_data(result), "They shared no patient and no measurement with the training data."]
        said.append(SURVIVAL_MEASURES if result.follow_up else MEASURES)
    else:
        said.append("A marker's contribution is its term in the model's decision value.")
    return " ".join([*said, _software(job)])


def _data(result: CohortResult) -> str:
    samples, patients = plural(result.sample_count, "sample"), plural(result.patient_count, "patient")
    outcome = f"“{result.follow_up.time}” and “{result.follow_up.event}”" if result.follow_up else f"“{result.label}”"
    return (
        f"We analysed {samples} from {patients} ({_classes(result.patients_by_class)}), with {outcome} as the outcome."
    )


def _classes(patients_by_class: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {plural(number, 'patient')}" for name, number in patients_by_class.items())


def _preprocessing(preprocessing: Sequence[str]) -> list[str]:
    steps = "; ".join(step[0].lower() + step[1:].rstrip(".") for step in preprocessing)
    return [f"Every file went through one recipe: {steps}."] if steps else []


def _method(name: str, options: Mapping[str, Value], source: str, is_survival: bool) -> str:
    method = METHODS[name]
    settings = method.resolve(options)
    if source != "events":
        settings.pop("features", None)
    if is_survival and "criterion" in settings:
        settings["criterion"] = "partial likelihood"
    if settings.get("criterion") == "error":
        settings["criterion"] = "error, or deviance where that would leave the model empty"
    shown = settings_in_words(settings)
    description = method.description[0].lower() + method.description[1:].rstrip(".")
    if is_survival:
        description = description.replace("logistic regression", "Cox regression")
    columns = ", here with the columns of a table as its features" if source != "events" else ""
    said = f"{name}, {description}{columns}"
    return f"{said} ({shown})" if shown else said


def settings_in_words(settings: Mapping[str, Value]) -> str:
    return ", ".join(f"{name.replace('_', ' ')}: {_in_words(value)}" for name, value in settings.items())


def _in_words(value: Value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value).replace("_", " ")


def _software(job: Job) -> str:
    return f"Analyses used Cytoplatform {job.version}."
