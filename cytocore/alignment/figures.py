"""Each channel before and after alignment."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from cytocore.labels import elided

if TYPE_CHECKING:  # a page that only lists its figures need not wait for matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Quantiles = Sequence[float]  # five, as `landmarks.SHOWN_LEVELS`
COLUMNS = 4


def draw_channels(figure: "Figure", channels: Mapping[str, Mapping[str, Quantiles]], colours: Sequence[str]) -> None:
    """A panel for each channel, with a bar for each of its named sets of quantiles. Bars take `colours` in turn."""
    bars = max(map(len, channels.values()))
    columns = min(COLUMNS, len(channels))
    rows = math.ceil(len(channels) / columns)
    figure.set_size_inches(9.6, rows * (0.62 + 0.17 * bars))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (name, own) in zip(grid, channels.items(), strict=False):
        _draw_bars(axes, own, colours)
        axes.set_title(elided(name, 26), fontsize=9, pad=2)
    for axes in grid[len(channels) :]:
        axes.set_visible(False)


def _draw_bars(axes: "Axes", bars: Mapping[str, Quantiles], colours: Sequence[str]) -> None:
    places = range(len(bars))
    least, low, median, high, greatest = zip(*bars.values(), strict=True)
    own = [colours[place % len(colours)] for place in places]
    axes.hlines(places, least, greatest, own, linewidth=1)
    axes.hlines(places, low, high, own, linewidth=6)
    axes.plot(median, places, "|", color="white", markersize=6, markeredgewidth=1.5)
    axes.set_yticks(places, [elided(name, 24) for name in bars])
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.locator_params(axis="x", nbins=4)
    axes.tick_params(labelsize=8)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
