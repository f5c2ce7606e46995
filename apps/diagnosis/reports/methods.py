"""Paragraphs for the methods section of a manuscript, written from what a job really did."""

from collections.abc import Mapping, Sequence
from typing import Any

from apps.diagnosis.params import method_options, methods_of
from apps.diagnosis.reports.sentences import Result, count, joined
from apps.jobs.models import Job
from cytocore.predictors.registry import METHODS

MEASURES = (
    "The 95% confidence interval of the area under the ROC curve (AUC) covers both DeLong's, on the logit scale, and "
    "Newcombe's; the area under the precision-recall curve is the average precision."
)


def learning_paragraph(job: Job, result: Result) -> str:
    params = job.params
    report = result.get("validation", result)
    said = [_data(result), *_preprocessing(result["preprocessing"])]
    if chosen := [*(params["tubes"] or ()), *(params["channels"] or ())]:
        said.append(f"Measurements were restricted beforehand to {joined(chosen)}.")
    used = [_method(name, method_options(params, name), result["source"]) for name in methods_of(params)]
    said.append(f"{'The method was' if len(used) == 1 else 'The methods were:'} {'; '.join(used)}.")
    if report:
        unit = f"each value of “{params['hold_out']}”" if params["hold_out"] else "all samples of a patient"
        repeated = f", repeated {report['repeats']} times" if report["repeats"] > 1 else ""
        stratified = "" if params["hold_out"] else "stratified "
        said += [
            f"Performance was estimated by {stratified}{report['folds']}-fold cross-validation{repeated} (seed "
            f"{params['seed']}), with {unit} held out together. Scaling, feature selection and tuning were learned "
            "inside each training fold.",
            MEASURES,
        ]
    if report and report["comparisons"]:
        said.append(
            "Methods ran on the same folds and were compared by DeLong's paired test on each sample's mean score, "
            "with patients as clusters and no correction for multiple comparisons."
        )
    if params.get("permutations"):
        said.append(f"The cross-validation was rerun on {params['permutations']} permutations of the patients' labels.")
    if "recommended" in result:
        said.append(
            "Tubes and antibodies were ranked inside each training fold by cost-weighted forward selection on a ridge "
            "discriminant. The cheapest panel size whose AUC and error rate lay within "
            f"{result['margin']:g} of the full panel's was taken, and its members were then chosen on all samples."
        )
    if "model" in result:
        said.append("The final model was fitted to all samples.")
    return " ".join([*said, _software(job)])


def application_paragraph(job: Job, card: Mapping[str, Any], method: str, result: Result | None = None) -> str:
    """`result` is an evaluation's."""
    origin = card["origin"]
    options = {name: value for name, value in card["parameters"].items() if name != "seed"}
    said = [
        f"A model trained on {count(origin['sample_count'], 'sample')} ({_classes(origin)}) was applied unchanged.",
        f"Its method was {_method(method, options, card['source'])}.",
        *_preprocessing(origin["preprocessing"]),
    ]
    if result:
        said += [_data(result), "They shared no patient and no measurement with the training data.", MEASURES]
    else:
        said.append(
            "A marker's contribution is its term in the model's decision value. A sample was flagged when a value that "
            "the model uses lay outside both the training range, widened by one SD, and its 99% prediction interval "
            "after Bonferroni's correction."
        )
    return " ".join([*said, _software(job)])


def _data(result: Result) -> str:
    samples, patients = count(result["sample_count"], "sample"), count(result["patient_count"], "patient")
    return f"We analysed {samples} from {patients} ({_classes(result)}), with “{result['label']}” as the outcome."


def _classes(result: Result) -> str:
    return ", ".join(f"{name}: {count(number, 'patient')}" for name, number in result["patients_by_class"].items())


def _preprocessing(preprocessing: Sequence[str]) -> list[str]:
    steps = "; ".join(step[0].lower() + step[1:].rstrip(".") for step in preprocessing)
    return [f"Every file went through one recipe: {steps}."] if steps else []


def _method(name: str, options: Mapping[str, Any], source: str) -> str:
    method = METHODS[name]
    settings = method.resolve(options)
    if source == "features":
        settings.pop("features", None)
    if settings.get("criterion") == "error":
        settings["criterion"] = "error, or deviance where that would leave the model empty"
    shown = settings_in_words(settings)
    description = method.description[0].lower() + method.description[1:].rstrip(".")
    columns = ", here with the columns of a table as its features" if source == "features" else ""
    return f"{name}, {description}{columns}{f' ({shown})' if shown else ''}"


def settings_in_words(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name.replace('_', ' ')}: {_in_words(value)}" for name, value in settings.items())


def _in_words(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value).replace("_", " ")


def _software(job: Job) -> str:
    return f"Analyses used Cytoplatform {job.version}."
