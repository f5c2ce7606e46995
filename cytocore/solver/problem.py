"""The layout in which the solver takes its problem.

A *variable* is one coefficient: a row of the design in the score of one class. Two classes share one score. A *block*
is a run of variables that the penalty λ · weight · ‖β‖₂ drops together, so the lasso is the case of blocks of one,
and an intercept is a block of weight 0. Ridge has only such blocks, and the penalty λ/2 · ‖β‖₂² instead.

Cox's model has one score and no intercept. Its samples come latest first, so that a risk set is a run from the start.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.kernels import kernel

STRIP = 32


class Problem(NamedTuple):
    design: FloatArray  # rows × samples, each row with a mean square of 1; single precision halves the reading
    targets: FloatArray  # scores × samples: 1 where the sample is of that score's class, or had the event
    row_of: IntArray  # by variable
    score_of: IntArray  # by variable
    edges: IntArray  # block b holds the variables edges[b]:edges[b + 1]
    weights: FloatArray  # by block
    events_at: FloatArray  # of Cox's model: each time's count of events, at the last sample of that time; else empty
    ridge: float  # 1 or 0


def standardise(X: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, BoolArray]:
    """The design (a row of ones, then a row for each feature), the means, the SDs, and which features vary."""
    means, scales = np.empty(X.shape[1]), np.empty(X.shape[1])
    design = np.empty((X.shape[1] + 1, len(X)), dtype=np.float32)
    design[0] = 1.0
    _standardise(np.require(X, float, ["C", "W"]), means, scales, design[1:])
    varies = scales > 0
    return design, means, np.where(varies, scales, 1.0), varies


@kernel
def _standardise(X: FloatArray, means: FloatArray, scales: FloatArray, rows: FloatArray) -> None:
    """A strip of columns at a time, which stays in the cache from its mean until it is written as rows."""
    n, features = X.shape
    for first in range(0, features, STRIP):
        width = min(STRIP, features - first)
        sums, squares = np.zeros(width), np.zeros(width)
        for i in range(n):
            for j in range(width):
                sums[j] += X[i, np.uint64(first + j)]
        for i in range(n):
            for j in range(width):
                squares[j] += (X[i, np.uint64(first + j)] - sums[j] / n) ** 2
        for j in range(width):
            column, mean, sd = np.uint64(first + j), sums[j] / n, math.sqrt(squares[j] / n)
            varies = sd > 1e-12 * abs(mean)  # below that, the spread is the rounding of the mean
            means[column], scales[column] = mean, sd if varies else 0.0
            factor = 1.0 / sd if varies else 0.0
            for i in range(n):
                rows[column, i] = (X[i, column] - mean) * factor


def pose(
    design: FloatArray,
    targets: FloatArray,
    varies: BoolArray,
    groups: ArrayLike | None,
    events_at: FloatArray | None = None,
) -> Problem:
    """Lay the variables out in blocks: the intercepts first, then the features that can enter the model."""
    scores = len(targets)
    intercepts = scores if events_at is None else 0
    if groups is None:
        features = np.flatnonzero(varies & ~_repeats_an_earlier_row(design[1:]))
        sizes = np.ones(len(features) * scores, dtype=np.int64)
    else:
        groups = np.asarray(groups)
        if groups.shape != varies.shape:
            raise InputError(f"There are {len(varies)} features but {groups.size} group labels.", field="groups")
        features = np.flatnonzero(varies)[np.argsort(groups[varies], kind="stable")]
        sizes = np.unique(groups[varies], return_counts=True)[1] * scores
    row_of = np.concatenate([np.zeros(intercepts, dtype=np.int64), np.repeat(features + 1, scores)])
    return Problem(
        design,
        targets,
        row_of,
        score_of=np.arange(len(row_of)) % scores,
        edges=np.concatenate([np.arange(intercepts + 1), intercepts + np.cumsum(sizes)]),
        weights=np.concatenate([np.zeros(intercepts), np.sqrt(sizes)]),
        events_at=np.empty(0) if events_at is None else events_at,
        ridge=0.0,
    )


def pose_ridge(design: FloatArray, targets: FloatArray, events_at: FloatArray) -> Problem:
    """Cox's model with every row of the design in it. These rows may have any scale."""
    size = len(design)
    score_of, weights = np.zeros(size, dtype=np.int64), np.zeros(size)
    return Problem(
        design.astype(np.float32, order="C"),
        targets,
        np.arange(size),
        score_of,
        np.arange(size + 1),
        weights,
        events_at,
        ridge=1.0,
    )


def entry_penalty(problem: Problem, covariances: FloatArray) -> float:
    """The least λ that keeps every feature out.

    `covariances` (scores × features) are those of the empty model's residuals with the standardised features.
    """
    gradient = np.pad(covariances, ((0, 0), (1, 0)))[problem.score_of, problem.row_of]
    norms = np.sqrt(np.add.reduceat(gradient**2, problem.edges[:-1]))
    penalised = problem.weights > 0
    # The floor gives a path, of empty models, even when no feature tells anything at all.
    return float((norms[penalised] / problem.weights[penalised]).max(initial=1e-6))


def _repeats_an_earlier_row(rows: FloatArray) -> BoolArray:
    """Copies, up to sign. The lasso may split a weight among them at will; the shortest list gives it to the first."""
    patternless = np.sin(np.arange(1.0, rows.shape[1] + 1) ** 2).astype(np.float32)
    fingerprints = np.abs(np.vecdot(rows, patternless))
    if np.diff(np.sort(fingerprints)).all():  # no two are equal
        return np.zeros(len(rows), dtype=bool)
    _, first, kind = np.unique(fingerprints, return_index=True, return_inverse=True)
    repeats = first[kind] != np.arange(len(rows))
    copies, originals = rows[repeats], rows[first[kind[repeats]]]
    signs = np.sign(np.vecdot(copies, originals))
    repeats[repeats] = np.abs(copies - signs[:, None] * originals).max(axis=1) < 1e-6
    return repeats
