"""Drawings of a fitted model (the paper's Figures 5 and 6) and of a panel reduction."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from cytocore.evaluation.model_results import Interpretation, PathSteps
from cytocore.evaluation.results import PanelReduction
from cytocore.labels import elided, wrapped

if TYPE_CHECKING:  # a page that only lists its figures need not wait for matplotlib
    from matplotlib.figure import Figure

MAX_BARS = 20
NAMED_PATHS = 6


def draw_path(figure: Figure, path: PathSteps) -> None:
    figure.set_size_inches(9.6, 5.6)
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    norms, chosen = np.array(path.l1_norms), path.chosen
    # Far past the chosen model the coefficients of separable classes run away, and would flatten the rest.
    shown = norms <= max(2.5 * norms[chosen], norms[min(chosen + 20, len(norms) - 1)])
    for rank, (name, values) in enumerate(zip(path.features, path.coefficients, strict=True)):
        style = (
            {"label": f" {wrapped(name, 36)}"}
            if rank < NAMED_PATHS
            else {"color": "0.75", "linewidth": 0.8, "zorder": 1}
        )
        top.plot(norms[shown], np.array(values)[shown], **style)
    errors, spread = np.array(path.errors)[shown], np.array(path.standard_errors)[shown]
    bottom.fill_between(norms[shown], np.maximum(errors - spread, 0), errors + spread, color="0.88")
    bottom.plot(norms[shown], errors, color="black")
    for axes in top, bottom:
        axes.axvline(norms[chosen], color="black", linestyle="--", linewidth=1)
    top.set_ylabel("Coefficient, per SD")
    bottom.set(xlabel="Sum of absolute coefficients (L1 norm)", ylabel=f"Inner-fold {path.criterion}")
    if path.features:
        figure.legend(loc="outside right upper", fontsize=9)


def draw_coefficients(figure: Figure, model: Interpretation, positive: str | None) -> None:
    if model.weight_kind == "relevance":
        quantity = "Relevance"
    elif positive is None:
        quantity = "Size of the coefficients over all classes, per SD"
    else:
        quantity = f"Coefficient, per SD; above 0 favours {positive}"
    draw_bars(figure, [(row.feature, row.coefficient) for row in model.coefficients[:MAX_BARS]], quantity)


def draw_frontier(figure: Figure, reduction: PanelReduction) -> None:
    series = [
        ("Antibodies", reduction.antibody_frontier, [each.antibody_count for each in reduction.antibody_frontier])
    ]
    if len(reduction.frontier) > 1:
        series.insert(0, ("Whole tubes", reduction.frontier, [each.tube_count for each in reduction.frontier]))
    full, best, margin = reduction.frontier[-1], reduction.recommended, reduction.margin
    measures = [("AUC" if full.c_index is None else "C index", attrgetter("ranking"), full.ranking - margin)]
    if full.errors is not None:
        measures.append(("Errors", attrgetter("errors"), full.errors + margin * reduction.validation.sample_count))
    figure.set_size_inches(6 if len(series) == 1 else 9.6, 1.4 + 2 * len(measures))
    grid = figure.subplots(len(measures), len(series), sharex="col", sharey="row", squeeze=False)
    for (title, points, sizes), column in zip(series, grid.T, strict=True):
        column[0].fill_between(sizes, *zip(*(point.interval for point in points), strict=True), color="0.9")
        for axes, (_, measure, limit) in zip(column, measures, strict=True):
            axes.plot(sizes, [measure(point) for point in points], "o-", markersize=4)
            axes.axhline(limit, color="black", linestyle="--", linewidth=1)
            for size, point in zip(sizes, points, strict=True):
                if {*point.antibodies} == {*best.antibodies, *best.unused} and point.ranking == best.ranking:
                    axes.plot(size, measure(point), "*", color="C1", markersize=16)
        column[-1].set_xlabel(title)
        column[-1].locator_params(axis="x", integer=True)
        if sizes[-1] > 60:
            column[-1].set_xscale("log")
            column[-1].xaxis.set_major_formatter("{x:g}")
    for axes, (quantity, _, _) in zip(grid[:, 0], measures, strict=True):
        axes.set_ylabel(quantity)
    if full.errors is not None:
        grid[1, 0].set_ylim(0, None)


def draw_bars(figure: Figure, bars: Sequence[tuple[str, float]], quantity: str) -> None:
    names, values = zip(*bars, strict=True)
    figure.set_size_inches(5.4, 1.1 + 0.2 * len(names))
    axes = figure.subplots()
    axes.barh(range(len(names)), values, color=["C1" if value > 0 else "C0" for value in values])
    axes.set_yticks(range(len(names)), [elided(name, 46) for name in names], fontsize=9)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    # Long names leave the axes too narrow to hold the label.
    figure.supxlabel(wrapped(quantity, 66), x=0.98, ha="right", fontsize=10)
