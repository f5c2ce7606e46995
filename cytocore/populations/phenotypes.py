"""Populations in a cytometrist's words. Levels are relative to the range that the training events span."""

from collections import Counter

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.populations.atlas import Atlas

LEVEL_LIMITS = (0.25, 0.7)
MOST_MARKERS = 4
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
    repeats = Counter(channel.marker for channel in atlas.channels)
    words = [
        [
            f"{channel.marker if repeats[channel.marker] == 1 else channel.label} {level}"
            for level in ("low", "mid" if channel.is_scatter else "dim", "high")
        ]
        for channel in atlas.channels
    ]
    levels, contrasts = profiles(atlas)
    counts = np.clip((contrasts > 1.5).sum(axis=1), 2, MOST_MARKERS).tolist()
    orders = np.argsort(-contrasts, axis=1, kind="stable").tolist()
    is_scatter = [channel.is_scatter for channel in atlas.channels]
    return [
        ", ".join(words[channel][level[channel]] for channel in sorted(order[:count], key=is_scatter.__getitem__))
        for level, order, count in zip(np.digitize(levels, LEVEL_LIMITS).tolist(), orders, counts, strict=True)
    ]
