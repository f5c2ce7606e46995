"""Fitting a method to a target, in folds or to all samples, with the threshold that a wanted sensitivity calls for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, Fold, IntArray
from cytocore.evaluation.design import Design
from cytocore.measurements import Measurements
from cytocore.predictors.base import FoldResult, Predictor
from cytocore.progress import Progress, portion, unreported
from cytocore.solver.folds import inner_folds
from cytocore.targets import Classes

THRESHOLD_FOLDS = 5


def score_folds(
    predictor: Predictor, data: Measurements, design: Design, folds: Sequence[Fold], progress: Progress = unreported
) -> list[FoldResult]:
    """Each fold's threshold, like all else in its model, comes from its training rows alone."""
    target = design.target
    if design.sensitivity is None:
        return predictor.score_folds(data, target, None, folds, progress)
    middle = 1 / (1 + THRESHOLD_FOLDS)
    results = predictor.score_folds(data, target, None, folds, portion(progress, 0, middle))
    thresholds = _thresholds(predictor, data, design, [train for train, _ in folds], portion(progress, middle, 1))
    return [_called_at(threshold, result) for threshold, result in zip(thresholds, results, strict=True)]


def fit(predictor: Predictor, data: Measurements, design: Design, progress: Progress = unreported) -> Predictor:
    """The final model, of all samples."""
    target = design.target
    if design.sensitivity is None:
        return predictor.fit(data, target, None, progress)
    [threshold] = _thresholds(predictor, data, design, [np.arange(len(target))], portion(progress, 0, 0.8))
    predictor.fit(data, target, None, portion(progress, 0.8, 1))
    predictor.threshold_ = threshold
    return predictor


def threshold_for(sensitivity: float, is_case: BoolArray, scores: FloatArray, patients: IntArray) -> float:
    """A new case scores above it at least this often, or as often as so few patients can promise.

    Among m cases' held-out scores, a new case falls below the k-th lowest with a chance of k / (m + 1). The threshold
    then moves halfway down to the next control, which costs no specificity here.
    """
    cases = len(np.unique(patients[is_case]))
    rank = max(int((1 - sensitivity) * (cases + 1) + 1e-9), 1)
    lowest_kept = np.sort(scores[is_case])[(rank - 1) * is_case.sum() // cases]
    below = scores[~is_case & (scores < lowest_kept)]
    return float((lowest_kept + below.max()) / 2 if len(below) else lowest_kept - 1e-6)


def _thresholds(
    predictor: Predictor, data: Measurements, design: Design, trainings: Sequence[IntArray], progress: Progress
) -> list[float]:
    """For each set of training rows, from a cross-validation within it."""
    target, sensitivity = design.target, design.sensitivity
    assert isinstance(target, Classes) and sensitivity is not None
    inner: list[list[Fold]] = []
    for rows in trainings:
        fold_of = inner_folds(target.codes[rows], target.patients[rows], THRESHOLD_FOLDS, design.seed)
        inner.append([(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.unique(fold_of)])
    every_fold = [fold for folds in inner for fold in folds]
    results = iter(predictor.score_folds(data, target, None, every_fold, progress))
    thresholds = []
    for folds in inner:
        rows = np.concatenate([test for _, test in folds])
        scores = np.concatenate([next(results).predictions.scores for _ in folds])
        thresholds.append(threshold_for(sensitivity, target.codes[rows] == 1, scores, target.patients[rows]))
    return thresholds


def _called_at(threshold: float, result: FoldResult) -> FoldResult:
    calls = (result.predictions.scores > threshold).astype(int)
    return replace(result, predictions=replace(result.predictions, calls=calls, threshold=threshold))
