"""Samples on their first two principal components, coloured by an annotation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cytocore.arrays import FloatArray
from cytocore.drawing import PALETTE
from cytocore.labels import elided

_MARKERS = "osD^vPX"
_GREY = "#bbbbbb"


@dataclass(frozen=True)
class Projection:
    points: FloatArray  # samples × 2
    shares: FloatArray  # of the variance, for each component


def project(values: FloatArray) -> Projection:
    """Principal components of the standardised features. A missing value pulls its sample in no direction."""
    present = np.isfinite(values)
    counts = np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, values - np.where(present, values, 0).sum(axis=0) / counts, 0)
    spread = np.sqrt((centred**2).sum(axis=0) / counts)
    varies = spread > 1e-12 * np.where(present, np.abs(values), 0).max(axis=0)
    scaled = centred[:, varies] / spread[varies]
    variances, vectors = np.linalg.eigh(scaled @ scaled.T)  # samples × samples, however many features there are
    leading = np.maximum(variances[:-3:-1], 0)
    points = vectors[:, :-3:-1] * np.sqrt(leading)
    # A component's sign is arbitrary, so it is fixed to keep the picture from flipping.
    return Projection(points * np.where((points**3).sum(axis=0) < 0, -1, 1), leading / (variances.sum() or 1))


def draw_overview(figure: Figure, projection: Projection, name: str, values: Sequence[Any]) -> None:
    axes = figure.subplots()
    x, y = projection.points.T
    axes.set_xlabel(f"First principal component ({projection.shares[0]:.0%} of the variance)")
    axes.set_ylabel(f"Second ({projection.shares[1]:.0%})")
    style: dict[str, Any] = {"s": 24, "alpha": 0.8, "linewidths": 0}
    known = np.array([value is not None for value in values])
    if any(isinstance(value, float) for value in values):
        axes.scatter(x[~known], y[~known], color=_GREY, **style)
        dots = axes.scatter(x[known], y[known], c=[value for value in values if value is not None], **style)
        figure.colorbar(dots, label=fill(name, 50))
        return
    groups = [
        (value, np.array([each == value for each in values]), colour, marker)
        for (value, _), colour, marker in zip(
            Counter(filter(None, values)).most_common(), PALETTE, _MARKERS, strict=False
        )
    ]
    others = known & ~np.any([rows for _, rows, _, _ in groups], axis=0)
    groups = [*groups, ("other", others, "#777777", "."), ("no value", ~known, _GREY if name else PALETTE[0], "o")]
    drawn = {
        f"{elided(value, 28)} ({rows.sum()})": axes.scatter(x[rows], y[rows], color=colour, marker=marker, **style)
        for value, rows, colour, marker in groups
        if rows.any()
    }
    if name:
        figure.legend(drawn.values(), drawn, title=fill(name, 24), loc="outside right upper", alignment="left")
