"""Samples on their first two principal components, coloured by an annotation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from textwrap import fill
from typing import TypeAlias

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from cytocore.arrays import BoolArray, FloatArray
from cytocore.drawing import PALETTE
from cytocore.labels import elided

Group: TypeAlias = tuple[str, BoolArray, str, str]  # its name, samples, colour and marker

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
    if not varies.any():
        return Projection(np.zeros((len(values), 2)), np.zeros(2))
    pca = PCA(2, random_state=0)
    points = pca.fit_transform(np.column_stack([scaled, np.zeros(len(scaled))]))  # one feature still needs two axes
    # A component's sign is arbitrary, so it is fixed to keep the picture from flipping.
    return Projection(points * np.where((points**3).sum(axis=0) < 0, -1, 1), pca.explained_variance_ratio_)


def draw_overview(figure: Figure, projection: Projection, name: str, values: Sequence[str | float | None]) -> None:
    axes = figure.subplots()
    x, y = projection.points.T
    axes.set_xlabel(f"First principal component ({projection.shares[0]:.0%} of the variance)")
    axes.set_ylabel(f"Second ({projection.shares[1]:.0%})")
    scatter = partial(axes.scatter, s=24, alpha=0.8, linewidths=0)
    known = np.array([value is not None for value in values])
    if any(isinstance(value, float) for value in values):
        scatter(x[~known], y[~known], color=_GREY)
        dots = scatter(x[known], y[known], c=np.array([value for value in values if value is not None]))
        figure.colorbar(dots, label=fill(name, 50))
        return
    groups = _commonest(values)
    others = known & ~np.any([rows for _, rows, _, _ in groups], axis=0)
    groups += [("other", others, "#777777", "."), ("no value", ~known, _GREY if name else PALETTE[0], "o")]
    drawn = {
        f"{elided(value, 28)} ({rows.sum()})": scatter(x[rows], y[rows], color=colour, marker=marker)
        for value, rows, colour, marker in groups
        if rows.any()
    }
    if name:
        figure.legend(drawn.values(), drawn, title=fill(name, 24), loc="outside right upper", alignment="left")


def _commonest(values: Sequence[str | float | None]) -> list[Group]:
    """As many as there are colours and markers."""
    counts = Counter(value for value in values if value)
    return [
        (str(value), np.array([each == value for each in values]), colour, marker)
        for (value, _), colour, marker in zip(counts.most_common(), PALETTE, _MARKERS, strict=False)
    ]
