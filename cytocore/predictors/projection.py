"""Fisher's projection of one tube's expanded events, learned for many training sets in the same passes over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.measurements import Tube
from cytocore.predictors.model import require
from cytocore.progress import Progress, counted, portion
from cytocore.statistics.expansion import Expansion, extremes, rough_projection
from cytocore.statistics.scatter import scatter
from cytocore.statistics.tallies import tally
from cytocore.threads import thread_map

POINTS = 128  # at which distribution functions are compared
RIDGE = 1e-10  # on the unit diagonal; it matters only where columns repeat each other, as with a constant channel
TUBES_AT_ONCE = 64  # whose sums of products are in memory
EXTREME_EVENTS = 64  # at each end of a tube, from which a range is guessed


@dataclass(frozen=True)
class Projection:
    direction: FloatArray  # a weight for each expanded column
    low: float  # the least and the greatest projection of a training event
    high: float
    references: FloatArray  # the two sides' pooled distribution functions, at even points from low to high

    def __post_init__(self) -> None:
        require(self.references.shape == (2, POINTS), f"a projection needs two distributions of {POINTS} points")
        require(self.low <= self.high, "a projection's range is reversed")

    def distances(self, counts: IntArray) -> FloatArray:
        """Samples × 2: the mean squared difference between each sample's distribution function and each side's."""
        return np.square(_distribution(counts)[:, None] - self.references).mean(axis=2)

    def count(self, events: FloatArray, expansion: Expansion) -> IntArray:
        """1 × bins: one sample's counts, as `distances` takes them."""
        grid = _on_grid(self.direction[:, None], np.array([self.low]), np.array([self.high]))
        return tally(events, expansion, *grid, POINTS)


class Grid(NamedTuple):
    """Directions and offsets that put the least training projection at 0 and the greatest at the last point."""

    directions: FloatArray
    offsets: FloatArray


class Moments(NamedTuple):
    mean: FloatArray
    covariance: FloatArray


def fisher_direction(negative: Moments, positive: Moments) -> FloatArray:
    """(Σ₀ + Σ₁)⁻¹ (μ₁ − μ₀), with no weight on a constant column."""
    spread = negative.covariance + positive.covariance
    # Ratios and squares of channels span twenty orders of magnitude; solve on the unit diagonal.
    sd = np.sqrt(np.maximum(np.diag(spread), 0))
    scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-12 * np.abs(negative.mean))
    correlation = spread * np.outer(scale, scale) + RIDGE * np.eye(len(scale))
    return np.linalg.solve(correlation, (positive.mean - negative.mean) * scale) * scale


def learn_projections(
    tubes: Sequence[Tube], channels: int, sides: BoolArray, progress: Progress
) -> tuple[Expansion, list[tuple[Projection, FloatArray]]]:
    """The expansion, and for each fold and then each contrast its projection and the distances of every sample.

    `sides` is folds × contrasts × 2 × samples: which samples train as negative, and which as positive.
    """
    folds, contrasts = sides.shape[:2]
    sides = sides.reshape(folds * contrasts, 2, len(tubes))
    training = (sides[:, 0] | sides[:, 1]).T
    expansion = Expansion.for_channels(channels)
    every_side = sides.reshape(-1, len(tubes))
    centre, moments = _pooled_moments(tubes, len(expansion.centre), every_side, portion(progress, 0, 0.3))
    expansion = replace(expansion, centre=centre)
    negatives, positives = moments[0::2], moments[1::2]
    directions = np.column_stack([fisher_direction(*pair) for pair in zip(negatives, positives, strict=True)])

    guides = directions.reshape(-1, folds, contrasts).mean(axis=1)
    low, high, counts = _range_and_counts(tubes, expansion, directions, guides, training, portion(progress, 0.3, 1))

    def finish(number: int) -> tuple[Projection, FloatArray]:
        own_counts = np.ascontiguousarray(counts[:, number])
        references = _distribution(np.array([own_counts[side].sum(axis=0) for side in sides[number]]))
        projection = Projection(directions[:, number].copy(), float(low[number]), float(high[number]), references)
        return projection, projection.distances(own_counts)

    return expansion, list(thread_map(finish, range(len(sides))))


def _range_and_counts(
    tubes: Sequence[Tube],
    expansion: Expansion,
    directions: FloatArray,
    guides: FloatArray,
    training: BoolArray,
    progress: Progress,
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Each direction's least and greatest training projection, and every sample's counts on the grid between them.

    To find the range would take as long as to count. So it is guessed from the events that lie outermost along the
    `guides`, which are typical directions. Where a training event is then counted beyond it, it is mended.
    """
    guesses = thread_map(lambda tube: extremes(_outermost(tube, expansion, guides), expansion, directions), tubes)
    ends = np.array(list(counted(guesses, len(tubes), portion(progress, 0, 0.07))))
    low, high = _range(ends, training)
    counts = _count(tubes, expansion, _on_grid(directions, low, high), portion(progress, 0.07, 0.93))

    beyond = counts[:, :, [0, -1]].any(axis=2) & training  # samples × directions
    wrong = beyond.any(axis=0)
    if wrong.any():
        rows = np.flatnonzero(beyond.any(axis=1)).tolist()
        ends[rows] = list(thread_map(lambda row: extremes(tubes[row].events(), expansion, directions), rows))
        low[wrong], high[wrong] = _range(ends[:, :, wrong], training[:, wrong])
        grid = _on_grid(directions[:, wrong], low[wrong], high[wrong])
        counts[:, wrong] = _count(tubes, expansion, grid, portion(progress, 0.93, 1))
    return low, high, counts


def _pooled_moments(
    tubes: Sequence[Tube], width: int, sides: BoolArray, progress: Progress
) -> tuple[FloatArray, list[Moments]]:
    """The columns' centre, and the moments of each side's pooled events. `sides` is sides × samples."""
    upper = np.triu_indices(width)
    counts, means = np.empty(len(tubes)), np.empty((len(tubes), width))
    within = np.zeros((len(sides), len(upper[0])))
    for first in range(0, len(tubes), TUBES_AT_ONCE):
        rows = slice(first, first + TUBES_AT_ONCE)
        scatters = np.array(list(thread_map(lambda tube: tube.statistic("scatter 3", scatter), tubes[rows])))
        counts[rows], means[rows] = scatters[:, 0], scatters[:, 1 : 1 + width]
        # A sparse product adds each side's samples in their order, so no other fold can change its rounding.
        within += csr_array(sides[:, rows], dtype=float) @ scatters[:, 1 + width :]
        progress((first + len(scatters)) / len(tubes))

    def pool(number: int) -> Moments:
        own_counts, own_means = counts[sides[number]], means[sides[number]]
        mean = np.average(own_means, axis=0, weights=own_counts)
        between = (own_means - mean) * np.sqrt(own_counts)[:, None]
        products = np.empty((width, width))
        products[upper] = products.T[upper] = within[number]
        return Moments(mean, (products + between.T @ between) / max(own_counts.sum() - 1, 1))

    return means.mean(axis=0), [pool(number) for number in range(len(sides))]


def _outermost(tube: Tube, expansion: Expansion, guides: FloatArray) -> FloatArray:
    """The events at either end of any guiding direction."""
    events = tube.events()
    if events.shape[1] <= 2 * EXTREME_EVENTS:
        return events
    rows = []
    for guide in guides.T:
        places = rough_projection(events, expansion, guide)
        rows.append(np.argpartition(places, EXTREME_EVENTS)[:EXTREME_EVENTS])
        rows.append(np.argpartition(-places, EXTREME_EVENTS)[:EXTREME_EVENTS])
    return events[:, np.concatenate(rows)]


def _range(ends: FloatArray, training: BoolArray) -> tuple[FloatArray, FloatArray]:
    """For each direction, the extremes over its training samples. `ends` is samples × 2 × directions."""
    least, greatest = ends.swapaxes(0, 1)
    return least.min(axis=0, where=training, initial=np.inf), greatest.max(axis=0, where=training, initial=-np.inf)


def _on_grid(directions: FloatArray, low: FloatArray, high: FloatArray) -> Grid:
    step = np.where(high > low, (high - low) / (POINTS - 1), 1.0)
    return Grid(directions / step, -low / step)


def _count(tubes: Sequence[Tube], expansion: Expansion, grid: Grid, progress: Progress) -> IntArray:
    """Samples × directions × bins."""
    counts = np.empty((len(tubes), len(grid.offsets), POINTS + 2), dtype=np.int32)
    tallies = thread_map(lambda tube: tally(tube.events(), expansion, *grid, POINTS), tubes)
    for row, result in enumerate(counted(tallies, len(tubes), progress)):
        counts[row] = result
    return counts


def _distribution(counts: IntArray) -> FloatArray:
    """For each row of counts, the share of its events at or below each point."""
    cumulative = counts.cumsum(axis=1)
    return cumulative[:, 1:-1] / cumulative[:, -1:]
