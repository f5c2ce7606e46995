"""Drawings of a cross-validation or an evaluation, from its report: the paper's Figures 2 to 4, and calibration."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import ceil
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from cytocore.evaluation.results import ClassValidation, PermutationTest
from cytocore.labels import elided, wrapped
from cytocore.predictors.registry import METHODS

if TYPE_CHECKING:  # a page that only lists its figures need not wait for matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Summary = TypeVar("Summary")

LINE_STYLES = ("-", "--", "-.", ":")  # colour alone does not survive a black-and-white print
AXIS_LETTERS = 36  # what fits under one of three panels


def draw_curves(figure: Figure, report: ClassValidation, scored_class: str) -> None:
    figure.set_size_inches(9.6, 4.3)
    roc, precision = figure.subplots(1, 2)
    for number, (name, summary) in enumerate(report.methods.items()):
        measures, style = summary.by_class[scored_class], line_style(number)
        curves, title = measures.curves, method_title(name)
        x, y = [0, *curves.false_positive_rate, 1], [0, *curves.sensitivity, 1]
        roc.plot(x, y, style, label=f"{title}: {measures.auc_roc:.3f}")
        precision.plot(curves.sensitivity, curves.precision, style, label=f"{title}: {measures.auc_pr:.3f}")
    roc.plot([0, 1], [0, 1], color="0.8", linewidth=1, zorder=0)
    precision.axhline(np.mean([row.label == scored_class for row in report.samples]), color="0.8", lw=1, zorder=0)
    roc.set(title="ROC", xlabel="False positive rate (1 − specificity)", ylabel="Sensitivity")
    precision.set(title="Precision and recall", xlabel="Recall (sensitivity)", ylabel="Precision")
    for axes in roc, precision:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.legend(title="Area under the curve", fontsize=9, alignment="left")


def draw_scores(figure: Figure, report: ClassValidation) -> None:
    for axes, name, summary in _panels(figure, report.methods, 2.9):
        scores = np.array([row.methods[name].score for row in report.samples])
        labels = np.array([row.label for row in report.samples])
        edges = np.histogram_bin_edges(scores, 20, (0, 1) if summary.scores_are_probabilities else None)
        by_class = [scores[labels == label] for label in report.classes]
        is_stacked = len(by_class) > 2
        counts = axes.hist(
            by_class, edges.tolist(), rwidth=0.9, label=[f" {label}" for label in report.classes], stacked=is_stacked
        )[0]
        if np.max(counts) > 40 and not is_stacked:  # a single misplaced patient must stay visible
            axes.set_yscale("symlog", linthresh=1, linscale=0.4)
            axes.yaxis.set_major_formatter("{x:g}")
        else:
            axes.locator_params(axis="y", integer=True)
        if summary.threshold is not None:
            axes.axvline(summary.threshold, color="black", linestyle="--", linewidth=1)
        quantity = "Probability" if summary.scores_are_probabilities else "Score"
        axes.set(xlabel=wrapped(f"{quantity} of {report.positive or 'the true class'}", AXIS_LETTERS), ylabel="Samples")
        if summary.dream_score is not None:
            axes.set_title(f"{method_title(name)}\nDREAM score {summary.dream_score:.1f}")
    _class_legend(figure, report)


def draw_confusion(figure: Figure, report: ClassValidation) -> None:
    many = len(report.classes) > 2
    classes = [elided(name, 24) if many else wrapped(name, 12, 4) for name in report.classes]
    height = 1.9 + 0.35 * len(classes) + 0.15 * max(name.count("\n") for name in classes)
    for axes, _, summary in _panels(figure, report.methods, height, 3 if len(classes) < 5 else 2):
        counts = np.array(summary.confusion)
        shares = counts / counts.sum(axis=1, keepdims=True)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.15, edgecolors="white")
        for (row, column), count in np.ndenumerate(counts):
            text = f"{round(count, 1):g}" + ("" if many else f"\n{shares[row, column]:.1%}")
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
        centres = np.arange(len(classes)) + 0.5
        called = [
            f"{name}\n{right / total:.1%} right" if total and not many else name
            for name, right, total in zip(classes, np.diag(counts), counts.sum(axis=0), strict=True)
        ]
        axes.set_xticks(centres, called, fontsize=9, rotation=30 if many else 0, ha="right" if many else "center")
        axes.set_yticks(centres, classes, fontsize=9)
        axes.set(xlabel="Called", ylabel="True class", ylim=(len(classes), 0))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)


def draw_calibration(figure: Figure, report: ClassValidation) -> None:
    methods = {name: summary for name, summary in report.methods.items() if summary.scores_are_probabilities}
    for axes, _, summary in _panels(figure, methods, 3.1):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
        for number, (name, measures) in enumerate(summary.by_class.items()):
            colour = f"C{report.classes.index(name)}"
            x, y, samples = np.array(
                [(row.predicted, row.observed, row.samples) for row in measures.calibration or []]
            ).T
            axes.plot(x, y, line_style(number), color=colour, linewidth=1, label=f" {name}")
            axes.scatter(x, y, s=8 + 150 * np.sqrt(samples / samples.sum()), color=colour, alpha=0.7, linewidths=0)
        scored = report.positive or "the class"
        axes.set(xlabel=wrapped(f"Predicted probability of {scored}", AXIS_LETTERS, 3), ylabel="Observed share")
    if report.positive is None:
        _class_legend(figure, report)


def draw_permutations(figure: Figure, tests: Mapping[str, PermutationTest], measure: str) -> None:
    for axes, name, test in _panels(figure, tests, 2.8):
        axes.hist(test.null_areas, np.linspace(0, 1, 41).tolist(), color="C7")
        axes.axvline(test.observed, color="C1", linewidth=2)
        axes.locator_params(axis="y", integer=True)
        axes.set(title=f"{method_title(name)}: p = {test.p_value:.2g}", xlabel=measure, ylabel="Shuffles")


def _class_legend(figure: Figure, report: ClassValidation) -> None:
    """The entries' own labels start with a space, because matplotlib hides one that starts with "_"."""
    entries, across = figure.axes[0].get_legend_handles_labels()[0], 5 if len(figure.axes) > 1 else 2
    columns = min(len(entries), across)
    names = [wrapped(name, int(11 * figure.get_figwidth() / columns) - 6, 3) for name in report.classes]
    figure.legend(entries, names, loc="outside lower center", ncols=columns)


def _panels(
    figure: Figure, methods: Mapping[str, Summary], height: float, across: int = 3
) -> Iterator[tuple[Axes, str, Summary]]:
    """A panel for each method."""
    count = len(methods)
    rows = ceil(count / across)
    columns = ceil(count / rows)
    figure.set_size_inches(5.2 if count == 1 else 9.6, height * rows + 0.3)
    figure.set_layout_engine("constrained", hspace=0.08, wspace=0.05)
    for number, (name, summary) in enumerate(methods.items(), start=1):
        yield figure.add_subplot(rows, columns, number, title=method_title(name)), name, summary


def line_style(number: int) -> str:
    return LINE_STYLES[number % len(LINE_STYLES)]


def method_title(name: str) -> str:
    """A name may go on with its settings: "gmlvq (steps=20)"."""
    method, _, settings = name.partition(" ")
    return f"{METHODS[method].title} {settings}".strip()
