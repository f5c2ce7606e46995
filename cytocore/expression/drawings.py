"""The figures of the Bayesian and ABC analysis. Each function draws on a blank figure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from cytocore.arrays import FloatArray
from cytocore.drawing import PALETTE
from cytocore.expression.posteriors import BayesRule
from cytocore.labels import elided

# Paul Tol's muted scheme, which colour-blind readers can tell apart, and which keeps annotations apart from groups.
_CLASS_COLOURS = ("#332288", "#DDCC77", "#CC6677", "#88CCEE", "#117733", "#882255", "#44AA99", "#999933", "#AA4499")
_OTHER_COLOUR = "#CCCCCC"
_GROUP_COLOURS = (*PALETTE, *_CLASS_COLOURS)
_BOTH = ("agree", "conflict")
_MOST_MERGES_DRAWN = 400
_MOST_COLUMNS_DRAWN = 2000


class AbcRound(Protocol):
    count: int  # of the differences that entered
    a: int  # the sizes of the sets
    b: int
    kept: int
    threshold: float
    curve: list[float]


class Agreement(NamedTuple):
    gene: str
    first: float  # p_deg in each analysis
    second: float
    verdict: str


def draw_density(figure: Figure, edges: FloatArray, counts: FloatArray, rule: BayesRule, label: str) -> None:
    axes = figure.subplots()
    axes.stairs(counts / counts.sum() / np.diff(edges), edges, fill=True, color="0.85", label="Data")
    x = np.linspace(edges[0], edges[-1], 400)
    densities, first = np.exp(rule.mixture.log_densities(x)), rule.first_expressed
    axes.plot(x, densities[:, :first], color=PALETTE[0])[0].set_label("Unexpressed")
    axes.plot(x, densities[:, first:], color=PALETTE[1])[0].set_label("Expressed")
    axes.plot(x, densities.sum(axis=1), color="black", linewidth=1, label="Mixture")
    if not np.isnan(rule.border):
        axes.axvline(rule.border, color="black", linestyle="--", linewidth=1, label=f"Border, {rule.border:.2f}")
    axes.set(xlabel=label, ylabel="Density")
    figure.legend(loc="outside upper center", ncols=5, columnspacing=1, handlelength=1.4)


def draw_samples(figure: Figure, quantiles: FloatArray, label: str) -> None:
    """`quantiles` is 5 × samples: the 5th, 25th, 50th, 75th and 95th percentiles."""
    figure.set_size_inches(12, 3.2)
    axes = figure.subplots()
    low, lower, median, upper, high = quantiles[:, :: quantiles.shape[1] // _MOST_COLUMNS_DRAWN + 1]
    edges = np.linspace(0.5, quantiles.shape[1] + 0.5, len(median) + 1)
    for top, bottom, alpha, name in (high, low, 0.2, "Middle 90%"), (upper, lower, 0.45, "Middle half"):
        axes.stairs(top, edges, baseline=bottom, fill=True, color=PALETTE[0], alpha=alpha, label=name)
    axes.stairs(median, edges, baseline=None, color="black", label="Median")
    axes.set(xlim=edges[[0, -1]], xlabel="Samples, in the order of the matrix", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3)


def draw_quantiles(figure: Figure, expected: Sequence[float], observed: Sequence[float]) -> None:
    axes = figure.subplots()
    axes.axline((expected[0], expected[0]), slope=1, color="0.6", linewidth=1)
    axes.plot(expected, observed, ".", markersize=4)
    axes.set(xlabel="Quantiles of the mixture (log10)", ylabel="Quantiles of the data (log10)")


def draw_abc_rounds(figure: Figure, rounds: Sequence[AbcRound]) -> None:
    rows = ceil(len(rounds) / 3)
    figure.set_size_inches(12, 3.6 * rows)
    for number, done in enumerate(rounds, 1):
        axes = figure.add_subplot(rows, 3, number)
        effort = np.linspace(0, 1, len(done.curve))
        limits = np.cumsum([0, done.a, done.b, done.count - done.a - done.b]) / done.count
        for name, start, stop, colour in zip("ABC", limits, limits[1:], (PALETTE[1], PALETTE[4], "0.6"), strict=False):
            x = np.linspace(start, stop)
            axes.fill_between(x, np.interp(x, effort, done.curve), color=colour, alpha=0.35, linewidth=0)
            axes.text((start + stop) / 2, 0.04, name if stop > start else "", ha="center", fontweight="bold")
        axes.plot(effort, done.curve, color="black")
        axes.plot([0, 1], [0, 1], color="0.5", linestyle=":", linewidth=1)
        axes.set_title(f"Round {number}: {done.kept} of {done.count} kept, from {done.threshold:.2f}")
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Share of the differences, largest first")
        axes.set_ylabel("Share of their total" if number % 3 == 1 else "")


def draw_heat_map(
    figure: Figure,
    posteriors: FloatArray,
    genes: Sequence[str],
    heights: Sequence[float],
    bars: Mapping[str, Sequence[str]],
    groups: Sequence[str],
) -> None:
    """Samples run from left to right. `heights` join each clustered one to the next; the first bar shows `groups`."""
    count = len(posteriors)
    sizes = [1.5, *[0.2] * len(bars), max(0.19 * len(genes), 1.6)]
    classes = [groups, *map(_commonest, list(bars.values())[1:])]
    legend_height = sum(0.55 + 0.18 * len(names) for names in classes)
    figure.set_size_inches(12, max(sum(sizes) + 0.6, legend_height + 0.2))
    grid = figure.add_gridspec(len(sizes), 2, height_ratios=sizes, width_ratios=[6, 1], hspace=0)
    tree, *strips, heat = (figure.add_subplot(grid[row, 0]) for row in range(len(sizes)))
    _draw_tree(tree, np.array(heights))
    tree.set(xlim=(0, count), xticks=[], ylabel="Ward's distance")
    tree.spines["bottom"].set_visible(False)

    shown = np.linspace(0, count - 1, min(count, _MOST_COLUMNS_DRAWN)).round().astype(int)
    handles = []
    for strip, (title, values), names in zip(strips, bars.items(), classes, strict=True):
        palette = _GROUP_COLOURS if names is groups else _CLASS_COLOURS
        colours = {name: palette[position % len(palette)] for position, name in enumerate(names)}
        drawn = [colours.get(values[column], _OTHER_COLOUR) if values[column] else "white" for column in shown]
        strip.imshow(to_rgba_array(drawn)[None], aspect="auto", interpolation="none")
        if _OTHER_COLOUR in drawn:
            colours["other"] = _OTHER_COLOUR
        strip.set(xticks=[], yticks=[0], yticklabels=[elided(title, 24)], frame_on=False)
        strip.tick_params(length=0, labelsize=9)
        handles += [Patch(visible=False, label=""), Patch(visible=False, label=elided(title, 24))]
        handles += [Patch(color=colour, label=elided(name, 24)) for name, colour in colours.items()]
    mesh = heat.imshow(
        posteriors[shown].T,
        cmap=colormaps["Blues"].with_extremes(bad="0.6"),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="none",
    )
    heat.set(xticks=[], yticks=range(len(genes)), yticklabels=genes, frame_on=False)
    heat.tick_params(length=0, labelsize=9)
    scale = figure.colorbar(mesh, heat.inset_axes((0.7, -0.3 / sizes[-1], 0.3, 0.1 / sizes[-1])), location="bottom")
    scale.ax.set_ylabel(f"{count:,} samples. P(expressed)", rotation=0, ha="right", va="center", fontsize=9)

    side = figure.add_subplot(grid[:, 1])
    side.set_axis_off()
    legend = side.legend(handles=handles[1:], loc="upper left", fontsize=9, labelspacing=0.3, handlelength=1)
    for handle, text in zip(handles[1:], legend.get_texts(), strict=True):
        text.set_fontweight("normal" if handle.get_visible() else "bold")


def _commonest(values: Sequence[str]) -> list[str]:
    return sorted(name for name, _ in Counter(filter(None, values)).most_common(len(_CLASS_COLOURS)))


def _draw_tree(axes: Axes, heights: FloatArray) -> None:
    """Neighbouring blocks of leaves merge from the lowest gap upwards."""
    other_end = list(range(len(heights) + 1))  # of the block that starts or ends at each leaf
    tops = [(leaf + 0.5, 0.0) for leaf in other_end]  # by each block's first leaf
    links = []
    for gap in np.argsort(heights, kind="stable").tolist():
        first, last, height = other_end[gap], other_end[gap + 1], heights[gap]
        left, right = tops[first], tops[gap + 1]
        links.append([left, (left[0], height), (right[0], height), right])
        other_end[first], other_end[last], tops[first] = last, first, ((left[0] + right[0]) / 2, height)
    axes.add_collection(LineCollection(links[-_MOST_MERGES_DRAWN:], colors="black", linewidths=0.7))
    axes.set_ylim(0, 1.05 * heights.max(initial=1e-3))


def draw_genes_by_group(
    figure: Figure, quantiles: FloatArray, genes: Sequence[str], groups: Sequence[str], border: float, label: str
) -> None:
    """`quantiles` is groups × 5 × genes: the 5th, 25th, 50th, 75th and 95th percentiles."""
    panels = np.array_split(np.arange(len(genes)), min(ceil(len(genes) / 6), 3))
    figure.set_size_inches(12, 1.2 + len(panels[0]) * max(0.12 + 0.09 * len(groups), 0.36))
    for axes, columns in zip(figure.subplots(1, len(panels), sharex=True, squeeze=False)[0], panels, strict=True):
        rows = np.arange(len(columns))
        for position, name in enumerate(groups):
            low, lower, median, upper, high = quantiles[position][:, columns]
            y = rows + 0.75 * ((position + 0.5) / len(groups) - 0.5)
            colour = _GROUP_COLOURS[position % len(_GROUP_COLOURS)]
            axes.hlines(y, low, high, color=colour, linewidth=1)
            axes.hlines(y, lower, upper, color=colour, linewidth=4.5, label=f" {elided(name, 24)}")
            axes.plot(median, y, "o", color=colour, markerfacecolor="white", markersize=4.5)
        axes.hlines(rows[1:] - 0.5, 0, 1, transform=axes.get_yaxis_transform(), color="0.9", linewidth=0.6)
        if not np.isnan(border):
            axes.axvline(border, color="black", linestyle="--", linewidth=1, label="Border")
        axes.set(yticks=rows, yticklabels=[genes[column] for column in columns], xlabel=label)
        axes.set_ylim(len(panels[0]) - 0.5, -0.5)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=min(len(groups) + 1, 7))


def draw_agreement(figure: Figure, points: Sequence[Agreement], first: str, second: str) -> None:
    figure.set_size_inches(6.4, 5.2)
    axes = figure.subplots()
    axes.axhline(0, color="0.8", linewidth=1)
    axes.axvline(0, color="0.8", linewidth=1)
    kinds = [
        ("agree", [each for each in points if each.verdict == "agree"], PALETTE[0], "o"),
        ("conflict", [each for each in points if each.verdict == "conflict"], PALETTE[1], "X"),
        ("selected in one", [each for each in points if each.verdict not in _BOTH], "0.7", "."),
    ]
    for label, own, colour, marker in kinds:
        axes.scatter([each.first for each in own], [each.second for each in own], c=colour, marker=marker, label=label)
    axes.margins(0.12)
    width, height = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    taken: list[tuple[float, float]] = []
    for gene, x, y, verdict in points:
        is_clear = all(abs(x - other_x) > width / 7 or abs(y - other_y) > height / 28 for other_x, other_y in taken)
        if verdict in _BOTH and is_clear:
            axes.annotate(gene, (x, y), (6, 0), textcoords="offset points", va="center", fontsize=8)
            taken.append((x, y))
    axes.set(xlabel=f"p_deg in {first}", ylabel=f"p_deg in {second}")
    figure.legend(loc="outside upper center", ncols=3)
