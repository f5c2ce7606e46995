"""The map of a tube's cells: t-SNE of a few thousand landmarks, and every other cell among its nearest ones."""

from collections.abc import Sequence

import numpy as np
from openTSNE import TSNE
from scipy.spatial.distance import cdist

from cytocore.arrays import FloatArray, IntArray
from cytocore.populations.assignment import clusters_of, grouped, points_of
from cytocore.populations.cells import MappedCells, by_cluster
from cytocore.populations.discovery import DrawnCells
from cytocore.populations.sets import TubePopulations

LANDMARKS = 2000
LEAST_LANDMARKS_PER_POPULATION = 25
PERPLEXITY = 25
NEIGHBOURS = 6
CANDIDATES = 64


def map_cells(drawn: DrawnCells, populations: TubePopulations, channels: Sequence[str], seed: int) -> MappedCells:
    clustering = populations.clustering
    clusters = clusters_of(clustering, drawn.values, channels)
    places = _places(points_of(clustering, drawn.values, channels), clusters, grouped(populations, clusters), seed)
    return MappedCells(drawn.values, places, clusters, drawn.samples)


def _places(points: FloatArray, clusters: IntArray, populations: IntArray, seed: int) -> FloatArray:
    """Two rows of coordinates from 0 to 1, for `points` that have a row for each channel."""
    random = np.random.default_rng(seed)
    cells = np.ascontiguousarray(points.T)
    if len(cells) <= NEIGHBOURS:
        return random.random((2, len(cells)), dtype=np.float32)
    landmarks = _landmarks(populations, random)
    places = _embed(cells[landmarks], random)
    squares, neighbours = _neighbours(cells, clusters, cells[landmarks])
    coordinates = _among(places[neighbours], squares, random)
    coordinates[landmarks] = places
    coordinates -= coordinates.min(axis=0)
    return (coordinates / np.maximum(coordinates.max(axis=0), 1e-9)).T.astype(np.float32)


def _landmarks(populations: IntArray, random: np.random.Generator) -> IntArray:
    """From each population by its size, but enough of a rare one that it gets an island."""
    chosen = []
    for population in np.unique(populations):
        cells = np.flatnonzero(populations == population)
        wanted = max(LANDMARKS * len(cells) // len(populations), LEAST_LANDMARKS_PER_POPULATION)
        chosen.append(random.permutation(cells)[:wanted])
    return np.concatenate(chosen)


def _embed(landmarks: FloatArray, random: np.random.Generator) -> FloatArray:
    # Stored integers can make cells identical, and a tube may have a single marker; t-SNE needs spread in two.
    padded = np.pad(landmarks, [(0, 0), (0, 1)])
    tsne = TSNE(
        perplexity=min(PERPLEXITY, (len(landmarks) - 1) / 3),
        early_exaggeration_iter=50,
        n_iter=100,
        theta=0.8,
        neighbors="exact",
        negative_gradient_method="bh",
        random_state=int(random.integers(2**31)),
    )
    return np.asarray(tsne.fit(padded + random.normal(0, 1e-4, padded.shape)))


def _neighbours(cells: FloatArray, clusters: IntArray, landmarks: FloatArray) -> tuple[FloatArray, IntArray]:
    """Each cell's nearest landmarks and their squared distances, sought among those near its cluster."""
    squares, neighbours = np.empty((len(cells), NEIGHBOURS)), np.empty((len(cells), NEIGHBOURS), dtype=np.intp)
    for members in filter(len, by_cluster(clusters, int(clusters.max()) + 1)):
        own = cells[members]
        candidates = cdist(own.mean(axis=0, keepdims=True), landmarks)[0].argsort()[:CANDIDATES]
        distances = cdist(own, landmarks[candidates], "sqeuclidean")
        nearest = distances.argsort(axis=1)[:, :NEIGHBOURS]
        squares[members], neighbours[members] = np.take_along_axis(distances, nearest, axis=1), candidates[nearest]
    return squares, neighbours


def _among(places: FloatArray, squares: FloatArray, random: np.random.Generator) -> FloatArray:
    """The weighted mean of each cell's neighbours' places (cells × neighbours × 2), nearest first."""
    offsets = np.hypot(*(places - places[:, :1]).transpose(2, 0, 1))
    usual = max(float(np.median(offsets[:, 1:])), 1e-9)
    # A neighbour on another island must not pull the cell into the sea between them.
    weights = np.exp(-((offsets / (3 * usual)) ** 2)) / (squares + 1e-9)
    means = np.einsum("cn,cnd->cd", weights, places) / weights.sum(axis=1, keepdims=True)
    return means + random.normal(0, usual / 4, means.shape)  # cells with the same neighbours would hide each other
