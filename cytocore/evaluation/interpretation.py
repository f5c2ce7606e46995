"""What a fitted model says about itself and about new samples, as plain data."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cytocore.evaluation.outcome import Outcome
from cytocore.evaluation.performance import HeldOut, by_sample, summarise
from cytocore.evaluation.validation import class_scores, describe_outcome
from cytocore.measurements import Measurements
from cytocore.predictors.base import Predictor
from cytocore.predictors.model import Path
from cytocore.progress import Progress, unreported

MAX_SUBSET_SIZE = 50
MAX_PATH_FEATURES = 100


def interpret(predictor: Predictor, classes: Sequence[str]) -> dict[str, Any]:
    """The paper's Figures 5 and 6 and its Table 3. Coefficients are per standard deviation, the largest first."""
    weights, path = predictor.weights(), predictor.path()
    sizes = weights.magnitudes
    coefficients = [
        {
            "feature": weights.names[column],
            "coefficient": float(weights.values[column] if weights.values.ndim == 1 else sizes[column]),
            "by_class": None
            if weights.values.ndim == 1
            else dict(zip(classes, weights.values[column].tolist(), strict=True)),
        }
        for column in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ]
    subsets = [subset for subset in path.best_subsets() if len(subset.features) <= MAX_SUBSET_SIZE] if path else []
    return {
        "weight_kind": weights.kind,
        "coefficients": coefficients,
        "candidate_features": len(weights.names),
        "tubes": predictor.needs_.tubes,
        "needs": predictor.needs_.names,
        "blend": predictor.blend(),
        "populations": [
            {
                "name": each.name,
                "enriched_in": classes[each.enriched_in],
                "quartiles": dict(zip(classes, each.class_shares.tolist(), strict=True)),
            }
            for each in predictor.populations()
        ],
        "path": _describe_path(path) if path else None,
        "subsets": [{"size": len(subset.features)} | asdict(subset) for subset in subsets],
    }


def score_samples(
    predictor: Predictor, data: Measurements, classes: Sequence[str], progress: Progress = unreported
) -> list[dict[str, Any]]:
    """Each sample's call, with the score and contributions of the positive class, or of the call among many."""
    data = predictor.needs_.take(data)
    predictions = predictor.predictions(data)
    progress(0.5)
    contributions = predictor.contributions(data)
    populations = population_shares(predictor, data)
    rows = []
    for row, departures in enumerate(predictor.departures(data)):
        call = int(predictions.calls[row])
        column = () if len(classes) == 2 else (call,)
        shown = 1 if len(classes) == 2 else call
        decision = float(predictions.scores[(row, *column)])
        terms = contributions.values[row].T[column]
        shares = None if predictions.probabilities is None else predictions.probabilities[row].tolist()
        rows.append(
            {
                "call": classes[call],
                "score": shares[shown] if shares else decision,
                "scored_class": classes[shown],
                "probabilities": dict(zip(classes, shares, strict=True)) if shares else None,
                "decision_value": decision,
                "baseline": float(np.asarray(contributions.baseline)[column]),
                "contributions": [
                    {"marker": contributions.names[term], "contribution": float(terms[term])}
                    for term in np.argsort(-np.abs(terms), kind="stable")
                ],
                "populations": populations[row],
                "unlike_training": bool(departures),
                "departures": [asdict(departure) for departure in departures],
            }
        )
    return rows


def population_shares(predictor: Predictor, data: Measurements) -> list[list[dict[str, Any]]]:
    names = [each.name for each in predictor.populations()]
    return [
        [{"name": name, "share": share} for name, share in zip(names, row, strict=True)]
        for row in predictor.shares(data).tolist()
    ]


def evaluate(predictor: Predictor, data: Measurements, outcome: Outcome) -> dict[str, Any]:
    """A fitted model's performance on other patients, in the shape of a cross-validation's report."""
    predictions = predictor.predictions(data)
    scored = HeldOut(class_scores(predictions)[None], predictions.calls[None], predictions.probabilities is not None)
    samples = by_sample(outcome, {predictor.name: scored})
    for sample, departures in zip(samples, predictor.departures(data), strict=True):
        sample["unlike_training"] = bool(departures)
    return describe_outcome(outcome) | {"methods": {predictor.name: summarise(outcome, scored)}, "samples": samples}


def _describe_path(path: Path) -> dict[str, Any]:
    magnitudes = path.magnitudes
    values = path.coefficients if path.coefficients.ndim == 2 else magnitudes
    ranked = np.lexsort((-magnitudes.max(axis=0), -magnitudes[path.chosen]))
    shown = ranked[: min(np.count_nonzero(magnitudes.any(axis=0)), MAX_PATH_FEATURES)]
    return {
        "lambdas": path.lambdas.tolist(),
        "l1_norms": path.l1_norms.tolist(),
        "sizes": np.count_nonzero(magnitudes, axis=1).tolist(),
        "criterion": path.criterion,
        "errors": path.errors.tolist(),
        "standard_errors": path.standard_errors.tolist(),
        "chosen": int(path.chosen),
        "features": [path.names[column] for column in shown],
        "coefficients": values[:, shown].T.round(6).tolist(),
    }
