"""How well held-out scores and calls match the truth. Summaries are plain data, ready for JSON.

With more than two classes, each is set against the rest and the areas are averaged over the classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit

from cytocore.arrays import FloatArray, IntArray
from cytocore.evaluation import curves
from cytocore.evaluation.delong import RocArea, compare_areas, mean_area, roc_area
from cytocore.evaluation.dream import dream_score
from cytocore.evaluation.outcome import Outcome
from cytocore.targets import count_patients


@dataclass(frozen=True)
class HeldOut:
    """What a method said of samples that it had not seen."""

    scores: FloatArray  # repeats × scored classes × samples
    calls: IntArray  # repeats × samples
    are_log_odds: bool

    @property
    def shown_scores(self) -> FloatArray:
        """Probabilities, where the method has them."""
        return expit(self.scores) if self.are_log_odds else self.scores


def area_under_roc(outcome: Outcome, scores: FloatArray) -> RocArea:
    """The mean over the repeats and the scored classes."""
    return mean_area(
        [
            roc_area(*column, outcome.patients)
            for repeat in scores
            for column in zip(outcome.is_case, repeat, strict=True)
        ]
    )


def discrimination(outcome: Outcome, held_out: HeldOut) -> dict[str, Any]:
    """The area under the ROC curve and the number of errors, as means over the repeats."""
    area = area_under_roc(outcome, held_out.scores)
    cases, controls = _smallest_contrast(outcome)
    errors = float(np.sum(held_out.calls != outcome.codes) / len(held_out.calls))
    return {
        "auc_roc": area.value,
        "auc_roc_ci": curves.roc_interval(area, cases, controls),
        "errors": errors,
        "error_rate": errors / len(outcome.codes),
    }


def summarise(outcome: Outcome, held_out: HeldOut) -> dict[str, Any]:
    confusion = _confusion(outcome, held_out.calls)
    recalls = np.diag(confusion) / confusion.sum(axis=1)
    by_class = {name: _summarise_class(outcome, held_out, column) for column, name in enumerate(outcome.scored_classes)}
    auc_pr = float(np.mean([summary["auc_pr"] for summary in by_class.values()]))
    summary: dict[str, Any] = discrimination(outcome, held_out) | {
        "auc_pr": auc_pr,
        "auc_pr_ci": curves.wilson_interval(auc_pr, _smallest_contrast(outcome)[0]),
        "balanced_accuracy": float(recalls.mean()),
        "confusion": confusion.tolist(),
        "scores_are_probabilities": held_out.are_log_odds,
        "brier_score": None,
        "dream_score": None,
        "by_class": by_class,
        "by_repeat": [
            {"auc_roc": area_under_roc(outcome, scores[None]).value, "errors": int(np.sum(calls != outcome.codes))}
            for scores, calls in zip(held_out.scores, held_out.calls, strict=True)
        ],
    }
    if held_out.are_log_odds:
        summary["brier_score"] = float(np.mean(np.sum((held_out.shown_scores - outcome.is_case) ** 2, axis=1)))
    if outcome.positive is not None:
        controls, cases = outcome.patients_by_class().values()
        summary["dream_score"] = dream_score(summary["auc_roc"], auc_pr, cases, controls)
        summary |= {key: by_class[outcome.positive][key] for key in ("sensitivity", "specificity")}
    return summary


def compare(outcome: Outcome, methods: Mapping[str, HeldOut]) -> list[dict[str, Any]]:
    """DeLong's test of each pair, on the mean score over the repeats, which are not independent samples."""
    areas = {name: area_under_roc(outcome, one.scores.mean(axis=0, keepdims=True)) for name, one in methods.items()}
    return [
        {"a": a, "b": b, "auc_a": areas[a].value, "auc_b": areas[b].value}
        | {"p_value": compare_areas(areas[a], areas[b]).p_value}
        for a, b in combinations(areas, 2)
    ]


def by_sample(outcome: Outcome, methods: Mapping[str, HeldOut]) -> list[dict[str, Any]]:
    """Each sample's mean score, commonest call and share of wrong calls. Of many classes, its own class's score."""
    samples = np.arange(len(outcome.codes))
    own_column = outcome.codes if outcome.positive is None else 0
    rows: list[dict[str, Any]] = [{"label": outcome.classes[code], "methods": {}} for code in outcome.codes]
    for name, held_out in methods.items():
        means = held_out.shown_scores.mean(axis=0)
        scores = means[own_column, samples]
        leaning = means if outcome.positive is None else np.vstack([held_out.are_log_odds - means, means])
        votes = np.mean(held_out.calls == np.arange(len(outcome.classes))[:, None, None], axis=1)
        wrong = 1 - votes[outcome.codes, samples]
        calls = np.where(votes == votes.max(axis=0), leaning, -np.inf).argmax(axis=0)  # the score breaks a tied vote
        for row, score, call, share in zip(rows, scores.tolist(), calls, wrong.tolist(), strict=True):
            row["methods"][name] = {"score": score, "call": outcome.classes[call], "wrong": share}
    for row in rows:
        row["missed_by_all"] = all(verdict["wrong"] > 0.5 for verdict in row["methods"].values())
    return rows


def _summarise_class(outcome: Outcome, held_out: HeldOut, column: int) -> dict[str, Any]:
    is_case, repeats = outcome.is_case[column], held_out.scores[:, column]
    called = held_out.calls == outcome.classes.index(outcome.scored_classes[column])
    sensitivity, specificity = float(called[:, is_case].mean()), float(1 - called[:, ~is_case].mean())
    calibration = None
    if held_out.are_log_odds:
        calibration = curves.calibration_bins(np.tile(is_case, len(repeats)), expit(repeats.ravel()))
        calibration = [row | {"samples": row["samples"] / len(repeats)} for row in calibration]
    return {
        "auc_roc": mean_area([roc_area(is_case, scores, outcome.patients) for scores in repeats]).value,
        "auc_pr": float(np.mean([curves.average_precision(is_case, scores) for scores in repeats])),
        "sensitivity": sensitivity,
        "sensitivity_ci": curves.wilson_interval(sensitivity, count_patients(outcome, is_case)),
        "specificity": specificity,
        "specificity_ci": curves.wilson_interval(specificity, count_patients(outcome, ~is_case)),
        "curves": curves.mean_curves(is_case, repeats),
        "calibration": calibration,
    }


def _confusion(outcome: Outcome, calls: IntArray) -> FloatArray:
    """True class × call, as mean counts over the repeats."""
    size = len(outcome.classes)
    return np.bincount((outcome.codes * size + calls).ravel(), minlength=size**2).reshape(size, size) / len(calls)


def _smallest_contrast(outcome: Outcome) -> tuple[int, int]:
    """The patients in the rarest scored class, and the patients outside it."""
    return min((count_patients(outcome, is_case), count_patients(outcome, ~is_case)) for is_case in outcome.is_case)
