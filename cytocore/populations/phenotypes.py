"""Populations in a cytometrist's words. Levels are relative to the range that the training events span."""

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.populations.atlas import Atlas
from cytocore.populations.naming import short_names

LEVEL_LIMITS = (0.25, 0.7)
LEAST_MARKERS, MOST_MARKERS = 2, 4
CLEAR_CONTRAST = 1.5
CLUSTER_SPREAD = 0.1  # about the spread of a cluster's own events, in ranges


def profiles(atlas: Atlas) -> tuple[FloatArray, FloatArray]:
    """Populations × channels: the level, and how clearly it sets the population apart from the other events."""
    centres, sizes = atlas.centres.T.astype(float), atlas.sizes + 1e-9
    inside, outside = atlas.members * sizes, (1 - atlas.members) * sizes + 1e-15
    inside, outside = inside / inside.sum(axis=1, keepdims=True), outside / outside.sum(axis=1, keepdims=True)
    levels = inside @ centres
    spread = np.sqrt(np.abs(inside @ centres**2 - levels**2) + CLUSTER_SPREAD**2)
    return levels, np.abs(levels - outside @ centres) / spread


def phenotypes(atlas: Atlas) -> list[str]:
    """Such as "CD34 high, CD45 dim": each population's few most distinctive channels, scatter last."""
    words = [
        [f"{marker} {level}" for level in ("low", "mid" if channel.is_scatter else "dim", "high")]
        for marker, channel in zip(short_names(atlas.channels), atlas.channels, strict=True)
    ]
    levels, contrasts = profiles(atlas)
    grades = np.digitize(levels, LEVEL_LIMITS).tolist()
    counts = np.clip((contrasts > CLEAR_CONTRAST).sum(axis=1), LEAST_MARKERS, MOST_MARKERS).tolist()
    clearest_first = np.argsort(-contrasts, axis=1, kind="stable").tolist()
    names = []
    for grade, order, count in zip(grades, clearest_first, counts, strict=True):
        rows = sorted(order[:count], key=lambda row: atlas.channels[row].is_scatter)
        names.append(", ".join(words[row][grade[row]] for row in rows))
    return names
