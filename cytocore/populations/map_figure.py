"""The map and the heat map of a tube's populations, for print."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from cytocore.arrays import FloatArray, IntArray
from cytocore.labels import elided
from cytocore.populations.colours import COLOURS

SIDE = 500  # dots of the map


def draw_map_and_heat(
    figure: Figure,
    places: FloatArray,
    labels: IntArray,
    names: Sequence[str],
    shares: FloatArray,
    levels: FloatArray,
    channels: Sequence[str],
) -> None:
    """`labels` give each mapped cell's population, and `levels` each population's medians from 0 to 1."""
    heat_width = 4.2 + 0.19 * len(channels)
    figure.set_size_inches(5 + heat_width, max(5, 1.4 + 0.2 * len(names)))
    map_axes, heat_axes = figure.subplots(1, 2, width_ratios=[5, heat_width - 3.4])
    colours = to_rgba_array([COLOURS[place % len(COLOURS)] for place in range(len(names))])

    image = np.zeros((SIDE + 1, SIDE + 1, 4))
    across, up = (places * (SIDE - 1)).astype(int)
    for right, above in np.ndindex((1, 1) if len(labels) > 20_000 else (2, 2)):
        image[up + above, across + right] = colours[labels]
    map_axes.imshow(image, origin="lower", extent=(0, 1, 0, 1), interpolation="none")
    map_axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    halo = [withStroke(linewidth=2, foreground="white")]
    for place in np.unique(labels):
        x, y = np.median(places[:, labels == place], axis=1)
        map_axes.text(x, y, str(place + 1), fontsize=8, fontweight="bold", ha="center", va="center", path_effects=halo)

    tiles = heat_axes.pcolormesh(levels, vmin=0, vmax=1)
    rows = np.arange(len(names)) + 0.5
    titles = [
        f"{elided(name, 44)}, {share:.2%}: {place + 1}"
        for place, (name, share) in enumerate(zip(names, shares, strict=True))
    ]
    heat_axes.scatter(np.full(len(names), -0.5), rows, c=colours, s=30)
    heat_axes.set_yticks(rows, titles, fontsize=8)
    heat_axes.set_xticks(
        np.arange(len(channels)) + 0.5, [elided(each, 18) for each in channels], rotation=90, fontsize=8
    )
    heat_axes.set(xlim=(-1, len(channels)), ylim=(len(names), 0), frame_on=False)
    heat_axes.tick_params(length=0)
    figure.colorbar(tiles, label="Median, within the marker's range", shrink=0.5, ticks=[0, 1])
