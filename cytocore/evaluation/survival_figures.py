"""Drawings of times to an event: Kaplan-Meier curves with numbers at risk, and hazard ratios."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cytocore.evaluation.performance_figures import line_style
from cytocore.evaluation.results import HazardRatio, KaplanMeier
from cytocore.labels import elided

if TYPE_CHECKING:  # a page that only lists its figures need not wait for matplotlib
    from matplotlib.figure import Figure

MAX_RATIOS = 20
DISCOVERY_RATE = 0.05


def draw_kaplan_meier(figure: Figure, curves: Sequence[KaplanMeier], time_label: str) -> None:
    table_height = 0.35 + 0.24 * len(curves)
    figure.set_size_inches(6.4, 3.9 + table_height)
    axes, table = figure.subplots(2, 1, sharex=True, height_ratios=(3.2, table_height))
    longest = max(curve.times[-1] for curve in curves) or 1.0
    ticks = [tick for tick in axes.xaxis.get_major_locator().tick_values(0, longest) if 0 <= tick <= longest]
    for number, curve in enumerate(curves):
        colour, times = f"C{number}", [0, *curve.times]
        label = f" {elided(curve.group, 30)}: {curve.events} of {curve.patients} had the event"
        axes.step(times, [1, *curve.survival], line_style(number), where="post", color=colour, label=label)
        axes.fill_between(times, [1, *curve.lower], [1, *curve.upper], step="post", color=colour, alpha=0.12, lw=0)
        censored = np.flatnonzero(curve.censored)
        axes.plot(np.array(curve.times)[censored], np.array(curve.survival)[censored], "|", color=colour)
        for tick in ticks:
            table.text(tick, number, str(at_risk(curve, tick)), ha="center", va="center", color=colour)
    axes.set(ylim=(-0.02, 1.02), xlim=(-0.05 * longest, 1.03 * longest), xticks=ticks)
    axes.set(xlabel=elided(time_label, 60), ylabel="Share free of the event")
    axes.tick_params(labelbottom=True)
    axes.legend(fontsize=9)
    table.set_yticks(range(len(curves)), [elided(curve.group, 18) for curve in curves], fontsize=9)
    table.set_ylim(len(curves) - 0.5, -0.5)
    table.set_title("Patients at risk", loc="left", fontsize=9)
    table.spines[:].set_visible(False)
    table.tick_params(length=0, labelbottom=False)


def at_risk(curve: KaplanMeier, time: float) -> int:
    step = bisect_left(curve.times, time)
    return curve.at_risk[step] if step < len(curve.times) else 0


def draw_hazard_ratios(figure: Figure, ratios: Sequence[HazardRatio]) -> None:
    """Filled dots pass the false discovery rate."""
    shown = ratios[:MAX_RATIOS]
    figure.set_size_inches(6.4, 1.1 + 0.22 * len(shown))
    axes = figure.subplots()
    for place, ratio in enumerate(shown):
        colour = "C1" if ratio.hazard_ratio > 1 else "C0"
        axes.plot(np.clip(ratio.hazard_ratio_ci, 1 / 64, 64), [place, place], color=colour, linewidth=1)
        fill = colour if ratio.q_value < DISCOVERY_RATE else "white"
        axes.plot(np.clip(ratio.hazard_ratio, 1 / 64, 64), place, "o", color=colour, markerfacecolor=fill)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(shown)), [elided(ratio.feature, 40) for ratio in shown], fontsize=9)
    axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel="Hazard ratio per SD; above 1 is worse")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
