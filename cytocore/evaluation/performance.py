"""How well held-out scores and calls match the true classes.

With more than two classes, each is set against the rest and the areas are averaged over the classes.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from sklearn.metrics import average_precision_score, confusion_matrix

from cytocore.evaluation.curves import calibration_bins, mean_curves
from cytocore.evaluation.delong import compare_areas, roc_area
from cytocore.evaluation.dream import dream_score
from cytocore.evaluation.held_out import HeldOut
from cytocore.evaluation.intervals import wilson_interval
from cytocore.evaluation.ranking import area_under_roc, rank, smallest_contrast
from cytocore.evaluation.results import (
    Call,
    ClassMeasures,
    ClassValidation,
    Comparison,
    Performance,
    RepeatMeasures,
    SampleCalls,
    SiteMeasures,
    Verdict,
)
from cytocore.targets import Classes, count_patients


def validate_classes(
    target: Classes, methods: Mapping[str, HeldOut], verdicts: Mapping[str, Verdict], sites: Sequence[str] | None
) -> ClassValidation:
    calls = {name: _calls(target, held_out) for name, held_out in methods.items()}
    fold_of = next(iter(methods.values())).fold_of
    return ClassValidation(
        classes=list(target.classes),
        positive=target.positive,
        sample_count=len(target),
        patient_count=int(target.patients.max()) + 1,
        patients_by_class=target.patients_by_class(),
        folds=int(fold_of.max()) + 1,
        repeats=len(fold_of),
        methods={name: _performance(target, held_out, verdicts[name], sites) for name, held_out in methods.items()},
        comparisons=_compare(target, methods),
        samples=[
            SampleCalls(
                label=target.classes[code],
                methods={name: calls[name][row] for name in methods},
                missed_by_all=all(calls[name][row].wrong > 0.5 for name in methods),
            )
            for row, code in enumerate(target.codes)
        ],
    )


def count_errors(target: Classes, held_out: HeldOut) -> float:
    return float(np.sum(held_out.calls != target.codes) / len(held_out.calls))


def _performance(target: Classes, held_out: HeldOut, verdict: Verdict, sites: Sequence[str] | None) -> Performance:
    repeats = len(held_out.calls)
    confusion = confusion_matrix(np.tile(target.codes, repeats), held_out.calls.ravel()) / repeats
    by_class = {name: _class_measures(target, held_out, name) for name in target.scored_classes}
    auc_pr = float(np.mean([measures.auc_pr for measures in by_class.values()]))
    ranking, errors = rank(target, held_out.scores, held_out.fold_of), count_errors(target, held_out)
    found = Performance(
        auc_roc=ranking.area.value,
        auc_roc_ci=ranking.interval_under(verdict),
        auc_pr=auc_pr,
        auc_pr_ci=wilson_interval(auc_pr, smallest_contrast(target)[0]),
        errors=errors,
        error_rate=errors / len(target),
        withheld=float(held_out.withheld.sum() / repeats),
        balanced_accuracy=float(np.mean(np.diag(confusion) / confusion.sum(axis=1))),
        confusion=confusion.tolist(),
        scores_are_probabilities=held_out.are_log_odds,
        brier_score=None,
        dream_score=None,
        by_class=by_class,
        by_repeat=[
            RepeatMeasures(
                auc_roc=area_under_roc(target, scores[None]).value, errors=int(np.sum(calls != target.codes))
            )
            for scores, calls in zip(held_out.scores, held_out.calls, strict=True)
        ],
        by_site=[_site_measures(target, held_out, sites, site) for site in sorted(set(sites))] if sites else None,
        verdict=verdict,
    )
    if held_out.are_log_odds:
        found.brier_score = float(np.mean(np.sum((held_out.shown(held_out.scores) - target.is_case) ** 2, axis=1)))
    if target.positive is not None:
        controls, cases = target.patients_by_class().values()
        found.dream_score = dream_score(found.auc_roc, auc_pr, cases, controls)
        found.sensitivity = by_class[target.positive].sensitivity
        found.specificity = by_class[target.positive].specificity
        found.threshold = float(np.median(held_out.shown(held_out.thresholds)))
    return found


def _class_measures(target: Classes, held_out: HeldOut, name: str) -> ClassMeasures:
    column = target.scored_classes.index(name)
    is_case, repeats = target.is_case[column], held_out.scores[:, column]
    called = held_out.calls == target.classes.index(name)
    sensitivity, specificity = float(called[:, is_case].mean()), float(1 - called[:, ~is_case].mean())
    precision = float(np.mean([average_precision_score(is_case, scores) for scores in repeats]))
    return ClassMeasures(
        auc_roc=float(np.mean([roc_area(is_case, scores, target.patients).value for scores in repeats])),
        auc_pr=min(precision, 1.0),  # rounding can carry a perfect ranking's sum past 1
        sensitivity=sensitivity,
        sensitivity_ci=wilson_interval(sensitivity, count_patients(target, is_case)),
        specificity=specificity,
        specificity_ci=wilson_interval(specificity, count_patients(target, ~is_case)),
        curves=mean_curves(is_case, repeats),
        calibration=calibration_bins(is_case, held_out.shown(repeats)) if held_out.are_log_odds else None,
    )


def _site_measures(target: Classes, held_out: HeldOut, sites: Sequence[str], site: str) -> SiteMeasures:
    here = np.flatnonzero(np.array(sites) == site)
    local = target.take(here)
    has_every_class = len(np.unique(local.codes)) == len(target.classes)
    return SiteMeasures(
        site=str(site),
        samples=len(here),
        errors=float(np.sum(held_out.calls[:, here] != local.codes) / len(held_out.calls)),
        auc_roc=area_under_roc(local, held_out.scores[:, :, here]).value if has_every_class else None,
    )


def _compare(target: Classes, methods: Mapping[str, HeldOut]) -> list[Comparison]:
    """DeLong's test of each pair, on the mean score over the repeats, which are not independent samples."""
    areas = {name: area_under_roc(target, one.scores.mean(axis=0, keepdims=True)) for name, one in methods.items()}
    tests = {(a, b): compare_areas(areas[a], areas[b]) for a, b in combinations(areas, 2)}
    return [Comparison(a=a, b=b, auc_a=t.auc_a, auc_b=t.auc_b, p_value=t.p_value) for (a, b), t in tests.items()]


def _calls(target: Classes, held_out: HeldOut) -> list[Call]:
    """Each sample's mean score and commonest call. The scores break a tied vote."""
    means = held_out.shown(held_out.scores).mean(axis=0)
    thresholds = held_out.shown(held_out.thresholds).mean(axis=0)
    votes = np.array([np.mean(held_out.calls == code, axis=0) for code in range(len(target.classes))])
    is_binary = target.positive is not None
    leaning = np.vstack([thresholds, means]) if is_binary else means
    commonest = np.where(votes == votes.max(axis=0), leaning, -np.inf).argmax(axis=0)
    return [
        Call(
            score=float(means[0 if is_binary else code, row]),
            call=target.classes[call],
            threshold=float(thresholds[row]) if is_binary else None,
            call_score=None if is_binary else float(means[call, row]),
            wrong=float(1 - votes[code, row]),
        )
        for row, (code, call) in enumerate(zip(target.codes, commonest, strict=True))
    ]
