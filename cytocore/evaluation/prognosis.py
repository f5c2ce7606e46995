"""How well held-out risks order patients by their time to an event, and what they add to what was known."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import stats

from cytocore.arrays import BoolArray, FloatArray
from cytocore.evaluation.concordance import c_index
from cytocore.evaluation.delong import compare_areas
from cytocore.evaluation.hazards import by_patient, fit_cox, risk_groups, standardise
from cytocore.evaluation.held_out import HeldOut
from cytocore.evaluation.ranking import CROSS_VALIDATION_VARIANCE, rank
from cytocore.evaluation.results import (
    AddedValue,
    Concordance,
    ConcordanceComparison,
    Risk,
    SampleRisks,
    SiteConcordance,
    SurvivalValidation,
    Verdict,
)
from cytocore.targets import RISK_GROUPS, Survival, count_patients

Annotations: TypeAlias = Mapping[str, Sequence[str | float | None]]  # each one's value for each sample

EVENTS_PER_TERM = 3  # with fewer, a Cox model of annotations only fits noise


def validate_survival(
    target: Survival,
    methods: Mapping[str, HeldOut],
    verdicts: Mapping[str, Verdict],
    sites: Sequence[str] | None,
    covariates: Annotations,
) -> SurvivalValidation:
    risks = {name: _mean_risks(held_out).tolist() for name, held_out in methods.items()}
    areas = {name: rank(target, held_out.scores, held_out.fold_of).area for name, held_out in methods.items()}
    tests = {(a, b): compare_areas(areas[a], areas[b]) for a, b in combinations(areas, 2)}
    fold_of = next(iter(methods.values())).fold_of
    return SurvivalValidation(
        sample_count=len(target),
        patient_count=int(target.patients.max()) + 1,
        event_count=count_patients(target, target.event),
        folds=int(fold_of.max()) + 1,
        repeats=len(fold_of),
        methods={name: _concordance(target, one, verdicts[name], sites, covariates) for name, one in methods.items()},
        comparisons=[
            ConcordanceComparison(a=a, b=b, c_index_a=test.auc_a, c_index_b=test.auc_b, p_value=test.p_value)
            for (a, b), test in tests.items()
        ],
        samples=[
            SampleRisks(
                time=float(target.time[row]),
                event=bool(target.event[row]),
                methods={name: _risk(own[row]) for name, own in risks.items()},
            )
            for row in range(len(target))
        ],
    )


def _risk(score: float) -> Risk:
    lower, higher = RISK_GROUPS
    return Risk(score=score, group=higher if score > 0 else lower)


def _concordance(
    target: Survival, held_out: HeldOut, verdict: Verdict, sites: Sequence[str] | None, covariates: Annotations
) -> Concordance:
    ranking = rank(target, held_out.scores, held_out.fold_of)
    curves, chi_square = risk_groups(target, _mean_risks(held_out))
    sets = [[name] for name in covariates]
    if len(covariates) > 1:
        sets.append(list(covariates))
    added = [_added_value(target, held_out, {name: covariates[name] for name in names}) for names in sets]
    repeats = zip(held_out.scores[:, 0], held_out.fold_of, strict=True)
    return Concordance(
        c_index=ranking.area.value,
        c_index_ci=ranking.interval_under(verdict),
        by_repeat=[c_index(target, scores, fold_of) for scores, fold_of in repeats],
        by_site=[_site_concordance(target, held_out, sites, site) for site in sorted(set(sites))] if sites else None,
        risk_groups=curves,
        logrank_p=float(stats.chi2.sf(chi_square / _variance_factor(held_out), 1)) if len(curves) > 1 else None,
        added_value=[each for each in added if each],
        withheld=float(held_out.withheld.sum() / len(held_out.withheld)),
        verdict=verdict,
    )


def _site_concordance(target: Survival, held_out: HeldOut, sites: Sequence[str], site: str) -> SiteConcordance:
    here = np.flatnonzero(np.array(sites) == site)
    concordance = c_index(target.take(here), _mean_risks(held_out)[here])
    return SiteConcordance(site=str(site), samples=len(here), c_index=concordance)


def _added_value(target: Survival, held_out: HeldOut, annotations: Annotations) -> AddedValue | None:
    """Pre-validation (Tibshirani and Efron 2002): the held-out risk joins the annotations in a Cox model."""
    known = pd.DataFrame(annotations).dropna().infer_objects()
    rows, terms = known.index.to_numpy(), pd.get_dummies(known, drop_first=True).to_numpy(float)
    target, fold_of = target.take(rows), held_out.fold_of[:, rows]
    if not terms.size or count_patients(target, target.event) < EVENTS_PER_TERM * (terms.shape[1] + 1):
        return None
    terms = standardise(terms)
    alone, together = np.zeros((2, len(fold_of), 1, len(rows)))
    for repeat, folds in enumerate(fold_of):
        with_risk = np.column_stack([terms, standardise(held_out.scores[repeat, 0, rows])])
        alone[repeat, 0] = _cross_fitted(target, terms, folds[:, None] == np.unique(folds))
        together[repeat, 0] = _cross_fitted(target, with_risk, folds[:, None] == np.unique(folds))
    patients, values = by_patient(target, np.column_stack([terms, _mean_risks(held_out)[rows]]))
    fit = fit_cox(patients, standardise(values)[None])
    coefficient, error = fit.coefficients[0, -1], fit.standard_errors[0, -1] * np.sqrt(_variance_factor(held_out))
    return AddedValue(
        annotations=list(annotations),
        patients=len(patients),
        c_index_alone=rank(target, alone, fold_of).area.value,
        c_index_with_model=rank(target, together, fold_of).area.value,
        hazard_ratio=float(np.exp(coefficient)),
        p_value=float(stats.norm.sf(coefficient / error)),
    )


def _cross_fitted(target: Survival, terms: FloatArray, in_fold: BoolArray) -> FloatArray:
    """Each sample's risk by a Cox model of the other folds, or of all samples if there is only one fold."""
    is_left_out = in_fold.T if in_fold.shape[1] > 1 else np.zeros_like(in_fold.T)
    fits = fit_cox(target, np.where(is_left_out[:, :, None], np.nan, terms))
    return np.sum(terms * (in_fold @ fits.coefficients), axis=1)


def _mean_risks(held_out: HeldOut) -> FloatArray:
    return held_out.scores[:, 0].mean(axis=0)


def _variance_factor(held_out: HeldOut) -> float:
    return CROSS_VALIDATION_VARIANCE if held_out.fold_of.any() else 1.0
