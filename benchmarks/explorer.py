"""Populations found without labels, and their map, beside flowsom and umap-learn on one core."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import NearestNeighbors

from benchmarks.harness.peers import run_python
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore.arrays import FloatArray, IntArray
from cytocore.flow.fcs import read_fcs
from cytocore.flow.simulation import simulate_cohort
from cytocore.populations.maps import LANDMARKS
from cytocore.populations.notebook import find_populations

POPULATIONS = 20
SEEDS = 5

# The peers take our short cuts too: they learn from the same drawn cells, and embed as few landmarks.
FLOWSOM_AND_UMAP = """
from flowsom.models import FlowSOMEstimator
from umap import UMAP

def work(events, drawn):
    labels = FlowSOMEstimator(n_clusters=count, seed=0).fit(drawn).predict(events)
    return labels, UMAP().fit(drawn[:: len(drawn) // landmarks]).transform(drawn)

mean, sd = drawn.mean(axis=0), drawn.std(axis=0)
events, drawn = (events - mean) / sd, (drawn - mean) / sd
work(drawn[:1000], drawn[: 5 * landmarks])
seconds, (labels, places) = timed(lambda: work(events, drawn))
answer(seconds=seconds, labels=labels, places=places)
"""
FLOWSOM = """
from flowsom.models import FlowSOMEstimator

FlowSOMEstimator(n_clusters=count, seed=0).fit_predict(events[:200])
seconds, labels = timed(lambda: [FlowSOMEstimator(n_clusters=count, seed=s).fit_predict(events) for s in range(seeds)])
answer(seconds=seconds, labels=labels)
"""


def run(quick: bool) -> Iterator[Comparison]:
    find_populations(np.random.default_rng(0).random((200, 3))).map()
    with one_core():
        yield populations_and_map(*((10, 2_000) if quick else (40, 25_000)))
        if folder := os.environ.get("CYTOPLATFORM_REFERENCE_DATA"):
            for name in "marrow", "hipc":
                yield published_labels(Path(folder, "batches", name), 1 if quick else SEEDS)


def populations_and_map(patients: int, events: int) -> Comparison:
    cohort, _ = simulate_cohort(patients, events, planted=True)
    samples = [sample["T6"].events().T for sample in cohort.samples]
    finding, found = timed(lambda: find_populations(samples, populations=POPULATIONS))
    mapping, cells = timed(found.map)
    drawn = np.ascontiguousarray(found.drawn.values.T)
    peers = run_python(FLOWSOM_AND_UMAP, events=np.vstack(samples), drawn=drawn, count=POPULATIONS, landmarks=LANDMARKS)
    ours, theirs = (map_error(drawn, places) for places in (cells[["x", "y"]].to_numpy(), peers["places"]))
    work = f"{POPULATIONS} populations of {patients * events:,} simulated events, and a map of {len(drawn):,}"
    check = f"neighbours on the map lie {ours:.2f} SD apart; on UMAP's {theirs:.2f}"
    seconds = float(peers["seconds"])
    return Comparison(work, "flowsom and umap-learn", finding + mapping, seconds, 10, ours < 1.1 * theirs, check)


def map_error(events: FloatArray, places: FloatArray) -> float:
    """The mean distance, in standardised channels, between each cell and its nearest neighbour on the map."""
    standardised = events / events.std(axis=0)
    neighbours = NearestNeighbors(n_neighbors=1).fit(places).kneighbors()[1][:, 0]
    return float(np.linalg.norm(standardised - standardised[neighbours], axis=1).mean())


def published_labels(folder: Path, seeds: int) -> Comparison:
    files = sorted(folder.glob("*.fcs"))
    samples = [read_fcs(file).values.astype(np.float32) for file in files]
    truth = np.concatenate([pd.read_csv(file.with_suffix(".labels.csv.gz"))["label"] for file in files])
    seconds, found = timed(lambda: [find_populations(samples, None, POPULATIONS, seed) for seed in range(seeds)])
    flowsom = run_python(FLOWSOM, events=np.vstack(samples), count=POPULATIONS, seeds=seeds)
    ours = np.mean([agreement(truth, np.concatenate(each.labels)) for each in found], axis=0)
    theirs = np.mean([agreement(truth, labels) for labels in flowsom["labels"]], axis=0)
    check = (
        f"adjusted Rand index {ours[0]:.2f} and mean F1 {ours[1]:.2f}; flowsom's {theirs[0]:.2f} and {theirs[1]:.2f}"
    )
    work = f"{POPULATIONS} populations of {folder.name}, {seeds} seeds"
    return Comparison(work, "flowsom", seconds, float(flowsom["seconds"]), 2, bool((ours >= theirs).all()), check)


def agreement(truth: IntArray, labels: IntArray) -> tuple[float, float]:
    """The adjusted Rand index, and the mean F1 of the published types when each has a population of its own."""
    counts = contingency_matrix(truth, labels)
    f1 = 2 * counts / (counts.sum(axis=1, keepdims=True) + counts.sum(axis=0))
    return adjusted_rand_score(truth, labels), f1[linear_sum_assignment(-f1)].sum() / len(counts)
