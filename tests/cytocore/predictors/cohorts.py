"""Small simulated cohorts in which one known marker carries the class."""

import numpy as np

from cytocore.measurements import Channel, EventCohort, MemoryTube
from cytocore.solver.folds import assign_folds


def channels(tube, markers):
    return [Channel(tube, marker, marker, marker in ("FSC", "SSC")) for marker in markers]


def make_cohort(markers_by_tube, draw, samples=24, classes=2, seed=0):
    """`draw(random, tube, label)` gives a tube's events."""
    random = np.random.default_rng(seed)
    y = np.arange(samples) % classes
    panel = {tube: channels(tube, markers) for tube, markers in markers_by_tube.items()}
    rows = [{tube: MemoryTube(draw(random, tube, label).astype(np.float32)) for tube in panel} for label in y]
    return EventCohort(panel, rows), y


def dream_like(samples=24, classes=2, events=300, effect=0.12, seed=0):
    """Two tubes on the paper's scales. T2:CD34 rises in class 1, and T2:CD117 in class 2."""

    def draw(random, tube, label):
        values = random.normal(random.normal(0.45, 0.015, (7, 1)), 0.1, (7, events + random.integers(50)))
        if tube == "T2" and label:
            values[1 + label] += effect
        values = np.maximum(values, 0.14)
        values[0] = np.round(values[0] * 1000)
        return values

    markers = {
        "T1": ["FSC", "SSC", "CD7", "CD4", "CD45", "CD8", "CD2"],
        "T2": ["FSC", "SSC", "CD34", "CD117", "CD45", "CD38", "CD33"],
    }
    return make_cohort(markers, draw, samples, classes, seed)


def splits(y, folds=3, seed=0):
    fold_of = assign_folds(y, None, folds, seed)
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(fold_of.max() + 1)]


def held_out_scores(predictor, data, y, folds):
    results = predictor.score_folds(data, y, None, folds)
    order = np.argsort(np.concatenate([test for _, test in folds]))
    return np.concatenate([result.predictions.scores for result in results])[order]
