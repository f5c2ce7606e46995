"""The figures of a comparison. Each function draws on a blank figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.drawing import PALETTE
from cytocore.labels import elided, wrapped

_MOST_LABELS = 12
_MOST_SHAPES = 2000  # more points than this go into an SVG as one image
_COLUMNS = 4


@dataclass(frozen=True)
class Strip:
    """One feature's value in each sample."""

    title: str
    axis: str
    values: FloatArray


def draw_volcano(
    figure: Figure, names: Sequence[str], effects: FloatArray, p_values: FloatArray, is_found: BoolArray, axis: str
) -> None:
    """The tests come smallest p first, and the first findings are named."""
    figure.set_size_inches(6.4, 4.8)
    axes = figure.subplots()
    heights = -np.log10(np.maximum(p_values, 1e-300))
    kinds = [
        ("q ≥ 0.05", ~is_found, "0.7"),
        ("lower, q < 0.05", is_found & (effects < 0), PALETTE[0]),
        ("higher, q < 0.05", is_found & (effects >= 0), PALETTE[1]),
    ]
    is_crowded = len(names) > _MOST_SHAPES
    for label, own, colour in kinds:
        size = 3 if is_crowded else 7
        axes.plot(effects[own], heights[own], ".", color=colour, markersize=size, label=label, rasterized=is_crowded)
    axes.axvline(0, color="0.85", linewidth=1, zorder=0)
    reach = 1.1 * np.abs(effects).max() or 1
    axes.set(xlim=(-reach, reach), ylim=(0, 1.08 * max(heights.max(), 2)), xlabel=axis, ylabel="−log10 p")
    _name_points(
        axes, [(names[each], effects[each], heights[each]) for each in np.flatnonzero(is_found)[:_MOST_SHAPES]]
    )
    figure.legend(loc="outside upper center", ncols=3)


def _name_points(axes: Axes, points: list[tuple[str, float, float]]) -> None:
    """Each name runs towards the middle, and is left out where it would cover another name or finding."""
    width, height = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    taken: list[tuple[float, float, float]] = []
    for name, x, y in points[: 3 * _MOST_LABELS]:
        text = elided(name, 30)
        length = 0.013 * width * (len(text) + 1)
        left, right = (x - length, x) if x > 0 else (x, x + length)
        covers = any(left < end and start < right and abs(y - level) < height / 28 for start, end, level in taken)
        hides = any(left < other_x < right and abs(y - other_y) < height / 60 for _, other_x, other_y in points)
        if not covers and not hides and len(taken) < _MOST_LABELS:
            offset, side = (-5, "right") if x > 0 else (5, "left")
            axes.annotate(text, (x, y), (offset, 0), textcoords="offset points", ha=side, va="center", fontsize=8)
            taken.append((left, right, y))


def draw_strips(
    figure: Figure, strips: Sequence[Strip], groups: IntArray, names: Sequence[str], pairs: IntArray | None
) -> None:
    """A panel for each feature, with a point for each sample and a bar at each median. Lines join the `pairs`."""
    rows = ceil(len(strips) / _COLUMNS)
    figure.set_size_inches(12, 2.9 * rows)
    x = groups + np.random.default_rng(0).uniform(-1, 1, len(groups)) * (0.22 if pairs is None else 0.05)
    colours = np.array(PALETTE)[groups % len(PALETTE)]
    is_crowded = len(groups) * len(strips) > _MOST_SHAPES
    for number, strip in enumerate(strips, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number)
        if pairs is not None:
            order = np.lexsort([groups, pairs])
            breaks = np.flatnonzero(np.diff(pairs[order])) + 1
            line = (np.insert(each[order], breaks, np.nan) for each in (x, strip.values))
            axes.plot(*line, color="0.75", linewidth=0.8, zorder=0)
        axes.scatter(x, strip.values, s=16, c=colours, alpha=0.75, linewidths=0, rasterized=is_crowded)
        for group in range(len(names)):
            if len(own := strip.values[(groups == group) & ~np.isnan(strip.values)]):
                axes.hlines(np.median(own), group - 0.32, group + 0.32, color="black", linewidth=1.5)
        axes.set_title(strip.title, fontsize=9)
        axes.set_ylabel(strip.axis, fontsize=9)
        if len(names) > 3:
            axes.set_xticks(range(len(names)), [elided(name, 14) for name in names], rotation=60, ha="right")
        else:
            axes.set_xticks(range(len(names)), [wrapped(name, 14) for name in names])
        axes.set_xlim(-0.6, len(names) - 0.4)
        axes.tick_params(labelsize=8)
