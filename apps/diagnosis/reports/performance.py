"""The figures and tables of a cross-validation or an evaluation."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias
from urllib.parse import urlencode

from django.urls import reverse

from apps.analyses.analysis import summary_of
from apps.diagnosis.models import TrainedModel
from apps.diagnosis.reports import sentences
from apps.diagnosis.reports.methods import application_paragraph, learning_paragraph
from apps.diagnosis.reports.sentences import Result
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button, Facts, Figure, Link, Report, Table, Text
from apps.projects.models import Action
from cytocore.evaluation import performance_figures as figures
from cytocore.predictors.registry import METHODS

Block: TypeAlias = Table | Figure | Facts | Text

NUMBER_FORMATS = {
    "": ".3f",
    "Errors": ".1f",
    "DREAM score": ".1f",
    "Cost": "g",
    "p": ".2g",
    **dict.fromkeys(["Sensitivity", "Specificity", "Balanced accuracy"], ".1%"),
    **dict.fromkeys(["Share of folds", "Folds that agree"], ".0%"),
}
CARRIED_OVER = ("dataset", "label", "positive", "classes", "tubes", "channels", "hold_out", "seed")


def cross_validation_report(job: Job) -> Report:
    result, best = job.result, sentences.best_method(job.result)
    buttons = [Button(f"Train {best}", follow_up(job, "train", method=best), primary=True, needs=Action.ANALYSE)]
    buttons.append(Button("Reduce the panel", follow_up(job, "reduce_panel"), needs=Action.ANALYSE))
    if (suspects := sentences.confounders(result)) and not result["hold_out"]:
        name = suspects[0]["annotation"]
        url = follow_up(job, "cross_validate", hold_out=name, methods=job.params["methods"])
        buttons.append(Button(f"Hold out “{name}”", url, needs=Action.ANALYSE))
    blocks = [*performance_blocks(result), _chosen(result), *sample_blocks(result), *cohort_blocks(result)]
    return Report(job.headline, blocks, result["warnings"], buttons, learning_paragraph(job, result))


def evaluation_report(job: Job) -> Report:
    result = job.result
    card = TrainedModel.objects.values_list("card", flat=True).get(pk=result["model"])
    blocks = [*performance_blocks(result), *sample_blocks(result), *cohort_blocks(result)]
    return Report(
        job.headline, blocks, result["warnings"], [], application_paragraph(job, card, result["method"], result)
    )


def follow_up(job: Job, kind: str, **changes: Any) -> str:
    """The form of another job on the same cohort, filled in as this one was."""
    names = [*CARRIED_OVER, *(parameter.name for method in METHODS.values() for parameter in method.parameters)]
    params = {name: job.params[name] for name in names if job.params.get(name)} | changes
    form = reverse("admin:cohorts_cohort_analyse", args=[summary_of(job).cohort_id, kind])
    return f"{form}?{urlencode(params, doseq=True)}"


def performance_blocks(report: Result) -> Iterator[Block]:
    methods, many = report["methods"], len(report["methods"]) > 1
    scored = list(next(iter(methods.values()))["by_class"])
    yield _measures(report)
    if len(scored) > 1:
        yield _by_class(report)
    if "repeats" in report and next(iter(methods.values()))["by_site"]:
        yield _by_site(report)
    for number, name in enumerate(scored, start=1):
        suffix, of = (f"-{number}", f": {name} against the rest") if len(scored) > 1 else ("", "")
        draw = partial(figures.draw_curves, report=report, scored_class=name)
        yield Figure(f"curves{suffix}", f"ROC and precision-recall curves{of}", draw, _curves(report, name), wide=True)
    if many:
        yield _comparisons(report)
    yield Figure(
        "score-histograms",
        "Scores by true class",
        partial(figures.draw_scores, report=report),
        _scores(report),
        "The DREAM score is the mean of −log10 p for the two areas under a random ranking." * (len(scored) == 1),
        wide=many,
    )
    yield Figure(
        "confusion",
        "Calls against the truth",
        partial(figures.draw_confusion, report=report),
        _confusion(report),
        "Counts are means over the repeats." * (report.get("repeats", 1) > 1),
        wide=many,
    )
    if calibrated := sum(summary["scores_are_probabilities"] for summary in methods.values()):
        yield Figure(
            "calibration",
            "Calibration",
            partial(figures.draw_calibration, report=report),
            _calibration(report),
            "On the diagonal, probabilities mean what they say. Larger dots hold more samples.",
            wide=calibrated > 1,
        )
    if next(iter(methods.values())).get("permutation_test"):
        rows = [[name, area] for name in methods for area in methods[name]["permutation_test"]["null_areas"]]
        yield Figure(
            "permutations",
            "Permutation test",
            partial(figures.draw_permutations, report=report),
            Table("permutations", "", ["Method", "AUC on shuffled labels"], rows),
            "Grey: shuffled labels. Line: the first repeat with the true labels.",
            wide=many,
        )


def sample_blocks(report: Result) -> Iterator[Block]:
    missed = [row for row in report["samples"] if row["missed_by_all"]]
    title = "Missed by every method" if len(report["methods"]) > 1 else "Called wrongly"
    note = "Wrong in most repeats. " * (report.get("repeats", 1) > 1) + "Their labels and tubes deserve a second look."
    yield _scores(report, missed, key="missed", title=title, note=note * bool(missed))
    yield _scores(report, title="Each sample's held-out score")


def cohort_blocks(result: Result) -> Iterator[Block]:
    if result["confounding"]:
        yield Table(
            "confounding",
            "Can the label be told from an annotation alone?",
            ["Annotation", "Values", "AUC", "p", "Tells the label"],
            [
                [row["annotation"], row["levels"], row["auc_roc"], row["p_value"], row["confounded"]]
                for row in result["confounding"]
            ],
            "Each patient is scored by the classes of the others with the same value; p is from a chi-square test.",
            wide=True,
            number_formats=NUMBER_FORMATS,
        )
    yield from left_out_blocks(result)


def left_out_blocks(result: Result) -> Iterator[Block]:
    if result["left_out"]:
        rows = [[_sample(row), row["patient"], row["reason"]] for row in result["left_out"]]
        yield Table("left-out", "Samples left out", ["Sample", "Patient", "Reason"], rows, wide=True, in_summary=True)


def frequencies(summary: Result, level: str) -> tuple[dict[str, float], bool]:
    """How often each name is chosen. A method that keeps nearly all is told by its largest weights, and says so."""
    chosen = summary["chosen"]
    always = sum(row["frequency"] == 1 for row in chosen["features"])
    is_dense = always > 10 and (always == len(chosen["features"]) or always > 60)
    return {row["name"]: row["frequency"] for row in chosen[f"leading_{level}" if is_dense else level]}, is_dense


def _measures(report: Result) -> Table:
    columns = {
        "AUC": "auc_roc",
        "95% CI": "auc_roc_ci",
        "PR area": "auc_pr",
        "PR 95% CI": "auc_pr_ci",
        "Errors": "errors",
        "Sensitivity": "sensitivity",
        "Specificity": "specificity",
        "Balanced accuracy": "balanced_accuracy",
        "Brier score": "brier_score",
        "DREAM score": "dream_score",
    }
    summaries = report["methods"]
    columns = {title: key for title, key in columns.items() if any(s.get(key) is not None for s in summaries.values())}
    if "Sensitivity" in columns:
        del columns["Balanced accuracy"]
    rows = [
        [
            f"{_title(name)} ({name})",
            *(sentences.interval(s[key]) if key.endswith("_ci") else s[key] for key in columns.values()),
        ]
        for name, s in summaries.items()
    ]
    tests = [summary.get("permutation_test") for summary in summaries.values()]
    if all(tests):
        columns["Permutation p"] = ""
        rows = [[*row, test["p_value"]] for row, test in zip(rows, tests, strict=True)]
    note = f"Patients: {sentences.patients(report)}."
    if "repeats" in report:
        note += f" {report['folds']} folds" + f", means of {report['repeats']} repeats" * (report["repeats"] > 1) + "."
    note += f" Positive class: {report['positive']}." if report["positive"] else " Areas are means over the classes."
    return _main_table("performance", "Performance", ["Method", *columns], rows, note)


def _main_table(key: str, title: str, columns: list[str], rows: list[list[Any]], note: str = "") -> Table:
    return Table(key, title, columns, rows, note, wide=True, in_summary=True, number_formats=NUMBER_FORMATS)


def _by_class(report: Result) -> Table:
    keys = "auc_roc", "auc_pr", "sensitivity", "specificity"
    rows = [
        [_title(name), label, *(measures[key] for key in keys)]
        for name, summary in report["methods"].items()
        for label, measures in summary["by_class"].items()
    ]
    columns = ["Method", "Class", "AUC", "PR area", "Sensitivity", "Specificity"]
    return _main_table("classes", "Each class against the rest", columns, rows)


def _by_site(report: Result) -> Table:
    rows = [
        [_title(name), row["site"], row["samples"], row["auc_roc"], row["errors"]]
        for name, summary in report["methods"].items()
        for row in summary["by_site"]
    ]
    columns = ["Method", "Held out", "Samples", "AUC", "Errors"]
    note = "A group that lacks a class has no AUC."
    return _main_table("held-out-groups", "Each group that was held out", columns, rows, note)


def _comparisons(report: Result) -> Table:
    names = list(report["methods"])
    p_values = {(pair["b"], pair["a"]): pair["p_value"] for pair in report["comparisons"]}
    return Table(
        "delong",
        "Do the AUCs differ? DeLong's p-values",
        ["Method", *map(_title, names[:-1])],
        [[_title(row), *(p_values.get((row, column)) for column in names[:-1])] for row in names[1:]],
        "Two-sided, on each sample's mean score over the repeats, and not corrected for the number of pairs.",
        number_formats={"": ".2g"},
        wide=True,
        in_summary=True,
    )


def _chosen(report: Result) -> Table:
    columns, shares = [], []
    for name, summary in report["methods"].items():
        markers, is_dense = frequencies(summary, "markers")
        columns.append(_title(name) + " *" * is_dense)
        shares.append(markers)
    names = sorted({name for each in shares for name in each}, key=lambda n: (-sum(s.get(n, 0) for s in shares), n))
    return Table(
        "chosen",
        "How often each marker is chosen",
        ["Marker", *columns],
        [[name, *(each.get(name) for each in shares)] for name in names],
        "The share of folds whose model uses it."
        + " * Uses nearly all, so this counts the ten largest weights." * any("*" in title for title in columns),
        wide=len(columns) > 1,
        number_formats={"": ".0%"},
    )


def _scores(report: Result, rows: Any = None, key: str = "scores", title: str = "", note: str = "") -> Table:
    names = list(report["methods"])
    many = len(names) > 1
    columns = [f"{name} {what}" if many else what.title() for name in names for what in ("score", "call")]
    return Table(
        key,
        title,
        ["Sample", "Patient", "True class", *columns],
        lambda: (
            [_sample(row), row["patient"], row["label"]]
            + [row["methods"][name][what] for name in names for what in ("score", "call")]
            for row in (report["samples"] if rows is None else rows)
        ),
        note,
        wide=many,
        number_formats=NUMBER_FORMATS,
    )


def _curves(report: Result, scored_class: str) -> Table:
    keys = "sensitivity", "false_positive_rate", "precision"
    curves = {name: summary["by_class"][scored_class]["curves"] for name, summary in report["methods"].items()}
    return Table(
        "curves",
        "",
        ["Method", "Sensitivity", "False positive rate", "Precision"],
        lambda: ([name, *point] for name in curves for point in zip(*(curves[name][key] for key in keys), strict=True)),
    )


def _confusion(report: Result) -> Table:
    rows = [
        [name, label, *counts]
        for name, summary in report["methods"].items()
        for label, counts in zip(report["classes"], summary["confusion"], strict=True)
    ]
    return Table("confusion", "", ["Method", "True class", *(f"Called {name}" for name in report["classes"])], rows)


def _calibration(report: Result) -> Table:
    rows = [
        [name, label, row["predicted"], row["observed"], row["samples"]]
        for name, summary in report["methods"].items()
        for label, measures in summary["by_class"].items()
        for row in measures["calibration"] or ()
    ]
    return Table("calibration", "", ["Method", "Class", "Predicted", "Observed", "Samples"], rows)


def _sample(row: Result) -> Link:
    return Link(row["sample"], reverse("admin:cohorts_sample_change", args=[row["sample_id"]]))


def _title(method: str) -> str:
    return METHODS[method].title
