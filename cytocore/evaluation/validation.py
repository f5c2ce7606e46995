"""Nested, repeated cross-validation of several methods on the same folds.

The work comes in pieces, one repeat of one method each, that can be run anywhere in any grouping and then reported
together. A piece is plain data, and no number in it depends on what else was run with it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.evaluation.design import Design, plan
from cytocore.evaluation.outcome import Outcome, define_outcome
from cytocore.evaluation.performance import HeldOut, area_under_roc, by_sample, compare, summarise
from cytocore.feature_names import parse_feature
from cytocore.measurements import Measurements
from cytocore.predictors.base import FoldResult, Predictor
from cytocore.predictors.model import Predictions
from cytocore.predictors.registry import make_predictor
from cytocore.progress import Progress, portion, unreported

LEAST_PROBABILITY = 1e-300
LEADING = 10  # a model that uses every feature is told by those with the largest weights


class Repeat(TypedDict):
    scores: list[list[float]]  # scored classes × samples
    calls: list[int]
    are_log_odds: bool
    folds: int
    chosen: dict[str, dict[str, int]]  # for features, markers and tubes: the number of folds whose model uses each


def cross_validate(
    data: Measurements,
    labels: Sequence[str],
    patients: Sequence[str] | None = None,
    *,
    methods: Sequence[str | Predictor] = ("mean_lasso",),
    positive: str | None = None,
    folds: int | None = None,
    repeats: int = 10,
    seed: int = 0,
    sites: Sequence[str] | None = None,
    permutations: int = 0,
    progress: Progress = unreported,
) -> dict[str, Any]:
    """Compare methods, given by name or as estimators. With `sites`, each sample's site is held out whole."""
    design = plan(define_outcome(labels, patients, positive), folds=folds, repeats=repeats, seed=seed, sites=sites)
    runs, null_areas = {}, {}
    for position, method in enumerate(methods):
        predictor = make_predictor(method, seed=seed) if isinstance(method, str) else method
        share = portion(progress, position / len(methods), (position + 1) / len(methods))
        middle = design.repeats / (design.repeats + permutations)
        runs[predictor.name] = run_repeats(predictor, data, design, range(design.repeats), portion(share, 0, middle))
        null_areas[predictor.name] = run_permutations(
            predictor, data, design, range(permutations), portion(share, middle, 1)
        )
    return report(design, runs, null_areas)


def run_repeats(
    predictor: Predictor, data: Measurements, design: Design, repeats: Iterable[int], progress: Progress = unreported
) -> list[Repeat]:
    splits = [design.splits(repeat) for repeat in repeats]
    folds = [fold for repeat in splits for fold in repeat]
    results = iter(predictor.score_folds(data, design.outcome.codes, design.outcome.patients, folds, progress))
    return [gather([(test, next(results)) for _, test in repeat]) for repeat in splits]


def run_permutations(
    predictor: Predictor, data: Measurements, design: Design, numbers: Sequence[int], progress: Progress = unreported
) -> list[float]:
    """The area under the ROC curve of one whole cross-validation on each shuffle of the labels."""
    areas = []
    for done, number in enumerate(numbers):
        null = design.shuffled(number)
        runs = run_repeats(
            predictor, data, null, [0], portion(progress, done / len(numbers), (done + 1) / len(numbers))
        )
        areas.append(area_under_roc(null.outcome, held_out(runs).scores).value)
    return areas


def gather(folds: Sequence[tuple[IntArray, FoldResult]]) -> Repeat:
    """One repeat, from each fold's held-out rows and its result."""
    order = np.argsort(np.concatenate([rows for rows, _ in folds]))
    chosen: dict[str, Counter[str]] = defaultdict(Counter)
    for _, result in folds:
        sizes = result.weights.magnitudes
        used = [result.weights.names[column] for column in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
        features = [parse_feature(name) for name in used]
        chosen["features"].update(used)
        chosen["leading_features"].update(used[:LEADING])
        chosen["markers"].update({feature.channel for feature in features})
        chosen["leading_markers"].update({feature.channel for feature in features[:LEADING]})
        chosen["tubes"].update({feature.tube for feature in features if feature.tube})
    return {
        "scores": np.hstack([class_scores(result.predictions) for _, result in folds])[:, order].tolist(),
        "calls": np.concatenate([result.predictions.calls for _, result in folds])[order].tolist(),
        "are_log_odds": folds[0][1].predictions.probabilities is not None,
        "folds": len(folds),
        "chosen": {level: dict(counts) for level, counts in chosen.items()},
    }


def class_scores(predictions: Predictions) -> FloatArray:
    """Scored classes × samples. Probabilities saturate, so they become log-odds against the rest."""
    if predictions.probabilities is None:
        scores = np.atleast_2d(predictions.scores.T)
        if len(scores) == 1:
            return scores
        return np.array([own - np.delete(scores, code, axis=0).max(axis=0) for code, own in enumerate(scores)])
    shares = np.maximum(predictions.probabilities.T, LEAST_PROBABILITY)
    log_odds = np.array([np.log(own / np.delete(shares, code, axis=0).sum(axis=0)) for code, own in enumerate(shares)])
    return log_odds[1:] if len(shares) == 2 else log_odds


def held_out(runs: Sequence[Repeat]) -> HeldOut:
    scores, calls = np.array([run["scores"] for run in runs]), np.array([run["calls"] for run in runs])
    return HeldOut(scores, calls, runs[0]["are_log_odds"])


def report(
    design: Design, runs: Mapping[str, Sequence[Repeat]], null_areas: Mapping[str, Sequence[float]] | None = None
) -> dict[str, Any]:
    """Everything that the pieces say, as plain data. `runs` holds each method's repeats in order."""
    outcome = design.outcome
    scored = {name: held_out(repeats) for name, repeats in runs.items()}
    methods = {name: summarise(outcome, scored[name]) | {"chosen": _frequencies(runs[name])} for name in runs}
    for name, summary in methods.items():
        summary["permutation_test"] = _permutation_test(summary, (null_areas or {}).get(name, []))
        summary["by_site"] = _by_site(outcome, scored[name], design.sites) if design.sites else None
    return describe_outcome(outcome) | {
        "folds": design.folds,
        "repeats": design.repeats,
        "methods": methods,
        "comparisons": compare(outcome, scored),
        "samples": by_sample(outcome, scored),
    }


def describe_outcome(outcome: Outcome) -> dict[str, Any]:
    return {
        "classes": list(outcome.classes),
        "positive": outcome.positive,
        "sample_count": len(outcome.codes),
        "patient_count": int(outcome.patients.max()) + 1,
        "patients_by_class": outcome.patients_by_class(),
    }


def _frequencies(runs: Sequence[Repeat]) -> dict[str, list[dict[str, Any]]]:
    folds = sum(run["folds"] for run in runs)
    frequencies = {}
    for level in runs[0]["chosen"]:
        counts = sum((Counter(run["chosen"][level]) for run in runs), Counter[str]())
        ranked = sorted(counts, key=lambda name: (-counts[name], name))
        frequencies[level] = [{"name": name, "frequency": counts[name] / folds} for name in ranked]
    return frequencies


def _permutation_test(summary: Mapping[str, Any], null_areas: Sequence[float]) -> dict[str, Any] | None:
    if not null_areas:
        return None
    # Like is compared with like: a shuffle has one repeat, and a mean over repeats would vary less.
    observed = summary["by_repeat"][0]["auc_roc"]
    return {
        "observed": observed,
        "null_areas": list(null_areas),
        "p_value": (1 + sum(area >= observed - 1e-12 for area in null_areas)) / (1 + len(null_areas)),
    }


def _by_site(outcome: Outcome, scored: HeldOut, sites: Sequence[str]) -> list[dict[str, Any]]:
    rows = []
    for site in sorted(set(sites)):
        here = np.flatnonzero(np.array(sites) == site)
        local = outcome.take(here)
        has_every_class = len(np.unique(local.codes)) == len(outcome.classes)
        rows.append(
            {
                "site": site,
                "samples": len(here),
                "errors": float(np.sum(scored.calls[:, here] != local.codes) / len(scored.calls)),
                "auc_roc": area_under_roc(local, scored.scores[:, :, here]).value if has_every_class else None,
            }
        )
    return rows
