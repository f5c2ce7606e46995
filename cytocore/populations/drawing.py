from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cytocore.drawing import PALETTE
from cytocore.flow.plots import ticks
from cytocore.flow.scales import Scale
from cytocore.labels import wrapped
from cytocore.populations.population import Plot, Population


def draw_population(
    figure: Figure, population: Population, class_names: Sequence[str], scales: Mapping[str, Scale | None] | None = None
) -> None:
    """The population in colour among the other events in grey, and its share in each class.

    With the `scales` that transformed the channels, by label, the axes are marked in the instrument's units.
    """
    figure.set_size_inches(3.1 * (len(population.plots) + 1), 3.3)
    figure.suptitle(wrapped(f"{population.tube}: {population.phenotype}", int(11 * figure.get_figwidth())), fontsize=11)
    *plot_axes, share_axes = figure.subplots(1, len(population.plots) + 1, squeeze=False)[0]
    for axes, plot in zip(plot_axes, population.plots, strict=True):
        _draw_plot(axes, plot, scales or {})
    lower, median, upper = population.class_shares.T
    rows = np.arange(len(median))
    share_axes.errorbar(median, rows, xerr=[median - lower, upper - median], fmt="o", color=PALETTE[1], capsize=4)
    share_axes.set_yticks(rows, [wrapped(name, 16, 3 if len(rows) < 5 else 1) for name in class_names])
    share_axes.set(xlabel="Share: median, quartiles", ylim=(len(rows) - 0.5, -0.5))
    share_axes.set_xlim(np.array([-0.05, 1.1]) * max(upper.max(), 0.001))
    share_axes.locator_params(axis="x", nbins=4)
    share_axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_plot(axes: Axes, plot: Plot, scales: Mapping[str, Scale | None]) -> None:
    (left, right), (low, high) = plot.limits
    for counts, colour, strength in (plot.everything, "black", 0.55), (plot.population, PALETTE[1], 1.0):
        image = np.empty((*counts.T.shape, 4))
        image[..., :3] = to_rgb(colour)
        image[..., 3] = strength * np.log1p(counts.T) / np.log1p(max(counts.max(), 1))
        axes.imshow(image, origin="lower", extent=(left, right, low, high), aspect="auto", interpolation="bilinear")
    axes.set(xlabel=wrapped(plot.x, 26), ylabel=wrapped(plot.y, 26))
    axes.locator_params(axis="x", nbins=3)
    for axis, label, (start, end) in (axes.xaxis, plot.x, plot.limits[0]), (axes.yaxis, plot.y, plot.limits[1]):
        if (scale := scales.get(label)) and len(marks := ticks(scale, start, end)) > 1:
            axis.set_ticks([mark.at for mark in marks], [mark.text for mark in marks])
        elif scale:  # too narrow a range for two powers of ten
            axis.set_major_formatter(partial(_signal, scale))


def _signal(scale: Scale, at: float, position: int) -> str:
    return f"{scale.inverse(np.array([at]))[0]:.3g}"
