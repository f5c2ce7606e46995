"""Drawings of a fitted model (the paper's Figures 5 and 6), of one prediction, and of a panel reduction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cytocore.labels import elided, wrapped

if TYPE_CHECKING:  # a page that only lists its figures need not wait for matplotlib
    from matplotlib.figure import Figure

Report = Mapping[str, Any]

MAX_BARS = 20
NAMED_PATHS = 6


def draw_path(figure: Figure, path: Report) -> None:
    figure.set_size_inches(9.6, 5.6)
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    norms, chosen = np.array(path["l1_norms"]), path["chosen"]
    # Far past the chosen model the coefficients of separable classes run away, and would flatten the rest.
    shown = norms <= max(2.5 * norms[chosen], norms[min(chosen + 20, len(norms) - 1)])
    for rank, (name, values) in enumerate(zip(path["features"], path["coefficients"], strict=True)):
        style = (
            {"label": f" {wrapped(name, 36)}"}
            if rank < NAMED_PATHS
            else {"color": "0.75", "linewidth": 0.8, "zorder": 1}
        )
        top.plot(norms[shown], np.array(values)[shown], **style)
    errors, spread = np.array(path["errors"])[shown], np.array(path["standard_errors"])[shown]
    bottom.fill_between(norms[shown], np.maximum(errors - spread, 0), errors + spread, color="0.88")
    bottom.plot(norms[shown], errors, color="black")
    for axes in top, bottom:
        axes.axvline(norms[chosen], color="black", linestyle="--", linewidth=1)
    top.set_ylabel("Coefficient, per SD")
    bottom.set(xlabel="Sum of absolute coefficients (L1 norm)", ylabel=f"Inner-fold {path['criterion']}")
    if path["features"]:
        figure.legend(loc="outside right upper", fontsize=9)


def draw_coefficients(figure: Figure, model: Report) -> None:
    rows = model["coefficients"][:MAX_BARS]
    if model["weight_kind"] == "relevance":
        quantity = "Relevance"
    elif model["positive"] is None:
        quantity = "Size of the coefficients over all classes, per SD"
    else:
        quantity = f"Coefficient, per SD; above 0 favours {model['positive']}"
    _bars(figure, [(row["feature"], row["coefficient"]) for row in rows], quantity)


def draw_contributions(figure: Figure, prediction: Report) -> None:
    _bars(figure, largest_contributions(prediction), f"Contribution; above 0 favours {prediction['scored_class']}")


def largest_contributions(prediction: Report) -> list[tuple[str, float]]:
    """At most `MAX_BARS` terms, with the same sum as all."""
    terms = [(row["marker"], row["contribution"]) for row in prediction["contributions"]]
    if len(terms) <= MAX_BARS:
        return terms
    rest = [value for _, value in terms[MAX_BARS - 1 :]]
    return [*terms[: MAX_BARS - 1], (f"{len(rest)} more, together", sum(rest))]


def draw_frontier(figure: Figure, reduction: Report) -> None:
    series = [("frontier", "tube_count", "Whole tubes"), ("antibody_frontier", "antibody_count", "Antibodies")]
    series = [each for each in series if len(reduction[each[0]]) > 1] or series[1:]
    figure.set_size_inches(4.8 * len(series) + 1.2 * (len(series) == 1), 5.4)
    grid = figure.subplots(2, len(series), sharex="col", sharey="row", squeeze=False)
    full, best, margin = reduction["frontier"][-1], reduction["recommended"], reduction["margin"]
    limits = full["auc_roc"] - margin, full["errors"] + margin * reduction["sample_count"]
    for (key, count, title), column in zip(series, grid.T, strict=True):
        points = reduction[key]
        x = [point[count] for point in points]
        column[0].fill_between(x, *zip(*(point["auc_roc_ci"] for point in points), strict=True), color="0.9")
        for axes, measure, limit in zip(column, ("auc_roc", "errors"), limits, strict=True):
            axes.plot(x, [point[measure] for point in points], "o-", markersize=4)
            axes.axhline(limit, color="black", linestyle="--", linewidth=1)
            if best in points:
                axes.plot(best[count], best[measure], "*", color="C1", markersize=16)
        column[1].set_xlabel(title)
        column[1].locator_params(axis="x", integer=True)
        if x[-1] > 60:
            column[1].set_xscale("log")
            column[1].xaxis.set_major_formatter("{x:g}")
    grid[0, 0].set_ylabel("AUC")
    grid[1, 0].set(ylabel="Errors", ylim=(0, None))


def _bars(figure: Figure, bars: Sequence[tuple[str, float]], quantity: str) -> None:
    names, values = zip(*bars, strict=True)
    figure.set_size_inches(5.4, 1.1 + 0.2 * len(names))
    axes = figure.subplots()
    axes.barh(range(len(names)), values, color=["C1" if value > 0 else "C0" for value in values])
    axes.set_yticks(range(len(names)), [elided(name, 46) for name in names], fontsize=9)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    figure.supxlabel(
        wrapped(quantity, 66), x=0.98, ha="right", fontsize=10
    )  # long names leave the axes too narrow to hold it
