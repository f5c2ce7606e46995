"""The figures and tables of how well classes are called."""

from collections.abc import Iterator, Sequence
from functools import partial

from apps.diagnosis.reports.tables import NUMBER_FORMATS, main_table, sample_link
from apps.diagnosis.reports.wording import interval, patients, title
from apps.diagnosis.results.learning import ClassReport, HeldOutCalls
from apps.jobs.reports.blocks import Block, Figure, Table
from cytocore.evaluation import performance_figures as figures
from cytocore.evaluation.results import Performance


def performance_blocks(report: ClassReport) -> Iterator[Block]:
    first = next(iter(report.methods.values()))
    many = len(report.methods) > 1
    yield _measures(report)
    if report.positive is None:
        yield _by_class(report)
    if first.by_site:
        yield _by_site(report)
    for number, name in enumerate(first.by_class, start=1):
        key, heading = "curves", "ROC and precision-recall curves"
        if not report.positive:
            key, heading = f"{key}-{number}", f"{heading}: {name} against the rest"
        draw = partial(figures.draw_curves, report=report, scored_class=name)
        yield Figure(key, heading, draw, _curves(report, name), wide=True)
    note = "The DREAM score is the mean of −log10 p for the two areas under a random ranking."
    if first.threshold is not None:
        note = f"Scores above the dashed line are called {report.positive}. {note}"
    yield Figure(
        "score-histograms",
        "Scores by true class",
        partial(figures.draw_scores, report=report),
        _scores(report, report.samples),
        note if report.positive else "",
        wide=many,
    )
    yield Figure(
        "confusion",
        "Calls against the truth",
        partial(figures.draw_confusion, report=report),
        _confusion(report),
        "Counts are means over the repeats." if report.repeats > 1 else "",
        wide=many,
    )
    if calibrated := sum(found.scores_are_probabilities for found in report.methods.values()):
        yield Figure(
            "calibration",
            "Calibration",
            partial(figures.draw_calibration, report=report),
            _calibration(report),
            "On the diagonal, probabilities mean what they say. Larger dots hold more samples.",
            wide=calibrated > 1,
        )


def call_blocks(report: ClassReport) -> Iterator[Block]:
    best = max(report.methods, key=lambda name: (report.methods[name].tells, report.methods[name].auc_roc))
    missed = [row for row in report.samples if row.methods[best].wrong > 0.5]
    note = "Their labels and tubes deserve a second look."
    if report.repeats > 1:
        note = f"Wrong in most repeats. {note}"
    if len(report.methods) > 1:
        by_all = [row for row in missed if row.missed_by_all]
        yield _scores(report, by_all, "missed", "Missed by every method", note if by_all else "")
        yield _scores(report, missed, "missed-by-best", f"Missed by “{title(best)}”", only=best)
    else:
        yield _scores(report, missed, "missed", "Called wrongly", note if missed else "")
    if report.positive:
        note = f"A sample is called {report.positive} above its threshold, which for a probability is 0.5 unless shown."
    else:
        note = "The class with the highest score is called."
    yield _scores(report, report.samples, "scores", "Each sample's held-out score", note)


def _measures(report: ClassReport) -> Table:
    rows = [_measures_of(name, found) for name, found in report.methods.items()]
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    note = f"Patients: {patients(report.patients_by_class)}."
    if report.folds > 1 and report.repeats > 1:
        note += f" {report.folds} folds, means of {report.repeats} repeats."
    elif report.folds > 1:
        note += f" {report.folds} folds."
    note += f" Positive class: {report.positive}." if report.positive else " Areas are means over the classes."
    return main_table("performance", "Performance", columns, [[row[name] for name in columns] for row in rows], note)


def _measures_of(name: str, found: Performance) -> dict[str, object]:
    return {
        "Method": f"{title(name)} ({name})",
        "AUC": found.auc_roc,
        "95% CI": interval(found.auc_roc_ci),
        "p against chance": found.verdict.p_value if found.verdict else None,
        "PR area": found.auc_pr,
        "PR 95% CI": interval(found.auc_pr_ci),
        "Errors": found.errors,
        "Sensitivity": found.sensitivity,
        "Specificity": found.specificity,
        "Threshold": found.threshold,
        "Balanced accuracy": found.balanced_accuracy if found.sensitivity is None else None,
        "Brier score": found.brier_score,
        "DREAM score": found.dream_score,
        "Permutation p": found.permutation_test.p_value if found.permutation_test else None,
    }


def _by_class(report: ClassReport) -> Table:
    rows = [
        [title(name), label, own.auc_roc, own.auc_pr, own.sensitivity, own.specificity]
        for name, found in report.methods.items()
        for label, own in found.by_class.items()
    ]
    columns = ["Method", "Class", "AUC", "PR area", "Sensitivity", "Specificity"]
    return main_table("classes", "Each class against the rest", columns, rows)


def _by_site(report: ClassReport) -> Table:
    rows = [
        [title(name), row.site, row.samples, row.auc_roc, row.errors]
        for name, found in report.methods.items()
        for row in found.by_site or []
    ]
    columns = ["Method", "Held out", "Samples", "AUC", "Errors"]
    note = "A group that lacks a class has no AUC."
    return main_table("held-out-groups", "Each group that was held out", columns, rows, note)


def _scores(
    report: ClassReport,
    samples: Sequence[HeldOutCalls],
    key: str = "scores",
    heading: str = "",
    note: str = "",
    only: str = "",
) -> Table:
    """With `only`, the columns of that one method."""
    columns: list[tuple[str, str, str]] = []  # a method, a field of its `Call`, and the heading
    names = [only] if only else list(report.methods)
    for name in names:
        found = report.methods[name]
        quantity = "Probability" if found.scores_are_probabilities else "Score"
        if report.positive is None:
            own = {"call": "Call", "call_score": f"{quantity} of the call", "score": f"{quantity} of the true class"}
        elif found.threshold is None or (found.scores_are_probabilities and found.threshold == 0.5):
            own = {"call": "Call", "score": f"{quantity} of {report.positive}"}
        else:
            own = {"call": "Call", "score": f"{quantity} of {report.positive}", "threshold": "Threshold"}
        prefix = f"{title(name)}: " if len(names) > 1 else ""
        columns += [(name, field, prefix + text) for field, text in own.items()]

    def cells(row: HeldOutCalls) -> list[object]:
        return [sample_link(row), row.patient, row.label, *(getattr(row.methods[n], field) for n, field, _ in columns)]

    headings = ["Sample", "Patient", "True class", *(text for _, _, text in columns)]
    return Table(key, heading, headings, lambda: map(cells, samples), note, wide=True, number_formats=NUMBER_FORMATS)


def _curves(report: ClassReport, scored_class: str) -> Table:
    def rows() -> Iterator[list[object]]:
        for name, found in report.methods.items():
            curves = found.by_class[scored_class].curves
            for point in zip(curves.sensitivity, curves.false_positive_rate, curves.precision, strict=True):
                yield [name, *point]

    return Table("curves", "", ["Method", "Sensitivity", "False positive rate", "Precision"], rows)


def _confusion(report: ClassReport) -> Table:
    rows = [
        [name, label, *counts]
        for name, found in report.methods.items()
        for label, counts in zip(report.classes, found.confusion, strict=True)
    ]
    return Table("confusion", "", ["Method", "True class", *(f"Called {name}" for name in report.classes)], rows)


def _calibration(report: ClassReport) -> Table:
    rows = [
        [name, label, row.predicted, row.observed, row.samples]
        for name, found in report.methods.items()
        for label, measures in found.by_class.items()
        for row in measures.calibration or ()
    ]
    return Table("calibration", "", ["Method", "Class", "Predicted", "Observed", "Samples"], rows)
