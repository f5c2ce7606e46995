"""Cross-validation of `populations` beside flowsom followed by the same classifier, on one core and the same folds."""

import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin, roc_auc_score

from benchmarks.harness.peers import run_python
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore.arrays import FloatArray, IntArray
from cytocore.evaluation.delong import delong_test
from cytocore.flow.simulation import simulate_cohort
from cytocore.measurements import EventCohort, FeatureTable, MemoryTube
from cytocore.populations import atlas, kmeans, microclusters
from cytocore.predictors.lasso import sparse_model
from cytocore.predictors.populations import log_shares
from cytocore.predictors.registry import make_predictor
from cytocore.selection import select
from cytocore.solver import path
from cytocore.solver.folds import assign_folds
from tests.cytocore.predictors import real_cohorts

# flowsom's default map of 100 nodes and 10 metaclusters, trained on 20,000 standardised events of the training samples.
FLOWSOM = """
from flowsom.models import FlowSOMEstimator, map_data_to_codes

def shares(events, training):
    chosen = np.flatnonzero(training[sample_of])
    odds = 1 / np.bincount(sample_of)[sample_of[chosen]]
    drawn = events[np.random.default_rng(0).choice(chosen, min(len(chosen), 20_000), p=odds / odds.sum())]
    mean, sd = drawn.mean(axis=0), drawn.std(axis=0)
    model = FlowSOMEstimator(n_clusters=10, seed=0).fit((drawn - mean) / sd)
    nodes = map_data_to_codes((events - mean) / sd, model.codes)[0].astype(int)
    counts = np.bincount(sample_of * 100 + nodes, minlength=len(training) * 100).reshape(-1, 100)
    return np.hstack([counts, counts @ np.eye(10)[model._y_codes]]) / counts.sum(axis=1, keepdims=True)

small = FlowSOMEstimator(n_clusters=10, seed=0).fit(events[:200])
map_data_to_codes(events[:200], small.codes)
seconds, tables = timed(lambda: [shares(events, fold_of != fold) for fold in range(fold_of.max() + 1)])
answer(seconds=seconds, tables=tables)
"""


def run(quick: bool) -> Iterator[Comparison]:
    path.warm_up()
    kmeans.warm_up()
    patients, events, folds = (20, 2_000, 2) if quick else (40, 28_000, 5)
    cohort, y = simulate_cohort(patients, events, planted=True)
    one_tube = select(cohort, tubes=["T6"])
    assert isinstance(one_tube, EventCohort)
    with one_core():
        yield compare(f"{patients} × {events:,} events with a planted 1%, simulated", one_tube, y, folds)
        yield with_scikit_learn(one_tube, y, folds)
        if (folder := os.environ.get("CYTOPLATFORM_REFERENCE_DATA")) and not quick:
            for read in real_cohorts.crohn, real_cohorts.hiv, real_cohorts.aml_tube4:
                cohort, y = read(Path(folder))
                yield compare(read.__name__.replace("_", "-"), cohort, y, folds)


def compare(name: str, cohort: EventCohort, y: IntArray, folds: int) -> Comparison:
    fold_of = assign_folds(y, None, folds)
    splits = [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)]
    truth = np.concatenate([y[test] for _, test in splits])
    predictor = make_predictor("populations")
    seconds, results = timed(lambda: predictor.score_folds(cohort, y, None, splits))
    ours = np.concatenate([result.predictions.scores for result in results])

    tubes = [tube.events().T for sample in cohort.samples for tube in sample.values()]
    sample_of = np.repeat(np.arange(len(tubes)), [len(tube) for tube in tubes])
    flowsom = run_python(FLOWSOM, events=np.ascontiguousarray(np.vstack(tubes)), sample_of=sample_of, fold_of=fold_of)

    def classify(shares: FloatArray, train: IntArray, test: IntArray) -> FloatArray:
        table = log_shares(FeatureTable([str(column) for column in range(shares.shape[1])], shares))
        return sparse_model(table.take(train), y[train], train, predictor).scores(table.take(test))

    more, scores = timed(
        lambda: [classify(each, *split) for each, split in zip(flowsom["tables"], splits, strict=True)]
    )
    theirs = np.concatenate(scores)
    our_auc, their_auc = roc_auc_score(truth, ours), roc_auc_score(truth, theirs)
    check, agrees = f"AUC {our_auc:.3f}; flowsom's {their_auc:.3f}", True
    if our_auc < their_auc:
        p_value = delong_test(truth, ours, theirs).p_value
        check, agrees = f"{check}: **lower**, at DeLong's p = {p_value:.2f}", p_value > 0.05
    work = f"populations, {folds} folds, {name}"
    return Comparison(work, "flowsom, then our lasso", seconds, float(flowsom["seconds"]) + more, 2, agrees, check)


def with_scikit_learn(cohort: EventCohort, y: IntArray, folds: int) -> Comparison:
    """Our k-means is kept only while it doubles the speed of this."""
    fold_of = assign_folds(y, None, folds)
    splits = [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)]

    def cross_validate() -> float:
        uncached = [{name: MemoryTube(tube.events()) for name, tube in sample.items()} for sample in cohort.samples]
        results = make_predictor("populations").score_folds(EventCohort(cohort.panel, uncached), y, None, splits)
        scores = np.concatenate([result.predictions.scores for result in results])
        return roc_auc_score(np.concatenate([y[test] for _, test in splits]), scores)

    def their_kmeans(points: FloatArray, count: int, rounds: int, seed: int) -> FloatArray:
        rows = np.ascontiguousarray(points.T)
        seeds = kmeans_plusplus(rows, count, random_state=seed, n_local_trials=1)[0]
        return KMeans(count, init=seeds, max_iter=rounds).fit(rows).cluster_centers_.T if rounds else seeds.T

    def their_nearest(points: FloatArray, centres: FloatArray) -> IntArray:
        return pairwise_distances_argmin(points.T, centres.T)

    ours, our_auc = timed(cross_validate, 2)
    swapped = {"kmeans": their_kmeans, "nearest": their_nearest}
    with patch.multiple(atlas, **swapped), patch.multiple(microclusters, **swapped):
        theirs, their_auc = timed(cross_validate, 2)
    check = f"AUC {our_auc:.3f}; with scikit-learn's {their_auc:.3f}"
    peer = "the same on scikit-learn's k-means"
    return Comparison(
        f"populations, {folds} folds, simulated", peer, ours, theirs, 2, our_auc > their_auc - 0.05, check
    )
