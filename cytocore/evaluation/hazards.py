"""Unpenalised Cox models with Breslow's ties, Kaplan-Meier curves and log-rank tests. The patient is the unit."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.evaluation.concordance import c_index
from cytocore.evaluation.results import HazardRatio, KaplanMeier
from cytocore.measurements import FeatureTable
from cytocore.targets import RISK_GROUPS, Survival

MAX_STEPS = 40
MAX_LOG_RATIO = 20.0  # per SD; the fit of a feature that parts the patients perfectly would run on for ever
VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class CoxFits:
    """Several models of the same patients."""

    coefficients: FloatArray  # models × terms
    standard_errors: FloatArray
    log_likelihoods: FloatArray
    converged: BoolArray


def by_patient(survival: Survival, values: FloatArray) -> tuple[Survival, FloatArray]:
    """Each patient's mean over their earliest samples, which have the longest time: later ones know too much."""
    count = survival.patients.max() + 1
    time = np.zeros(count)
    np.maximum.at(time, survival.patients, survival.time)
    rows = np.flatnonzero(survival.time == time[survival.patients])
    patients = survival.patients[rows]
    totals = np.zeros((count, values.shape[1]))
    np.add.at(totals, patients, values[rows])
    event = np.bincount(patients, survival.event[rows]) > 0
    return Survival(time, event, np.arange(count)), totals / np.bincount(patients)[:, None]


def fit_cox(survival: Survival, terms: FloatArray) -> CoxFits:
    """Newton's method on models × patients × standardised terms. A patient with a NaN takes no part in that model."""
    order = np.argsort(-survival.time, kind="stable")
    last_at_risk = np.searchsorted(-survival.time[order], -survival.time[order], side="right") - 1
    present = np.isfinite(terms[:, order].sum(axis=2))
    terms, events = np.nan_to_num(terms[:, order]), present & survival.event[order]

    best = np.zeros((len(terms), terms.shape[2]))
    likelihood, gradient, information = _partial_likelihood(best, terms, present, events, last_at_risk)
    pace = np.ones((len(terms), 1))
    for _ in range(MAX_STEPS):
        step = np.linalg.solve(information, gradient[:, :, None])[:, :, 0]
        rows = np.flatnonzero(np.abs(step).max(axis=1) > 1e-9)
        if not len(rows):
            break
        trial = np.clip(best[rows] + pace[rows] * step[rows], -MAX_LOG_RATIO, MAX_LOG_RATIO)
        found = _partial_likelihood(trial, terms[rows], present[rows], events[rows], last_at_risk)
        is_better = found[0] >= likelihood[rows] - 1e-9
        pace[rows] = np.where(is_better[:, None], 1, pace[rows] / 2)
        for kept, new in zip((best, likelihood, gradient, information), (trial, *found), strict=True):
            kept[rows[is_better]] = new[is_better]
    errors = np.sqrt(np.abs(np.diagonal(np.linalg.inv(information), axis1=1, axis2=2)))
    return CoxFits(best, errors, likelihood, (np.abs(step[:, -1]) < 1e-6) & (errors[:, -1] < 100))


def hazard_ratios(
    table: FeatureTable, survival: Survival, covariates: FloatArray | None = None, most: int | None = None
) -> list[HazardRatio]:
    """A Cox model of each feature that varies, the smallest p first.

    `covariates` (samples × terms, without an intercept) join every model. A patient with a NaN is left out of the
    models that would need it. p is Wald's, or the likelihood ratio's where the hazard ratio has no finite estimate.
    q is Benjamini and Hochberg's over all features, though only the first `most` are given.
    """
    adjusting = np.empty((len(table), 0)) if covariates is None else covariates
    patients, values = by_patient(survival, table.values)
    adjusting = standardise(by_patient(survival, adjusting)[1])
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    if not len(varying):
        return []
    values = values[:, varying]
    blocks = np.array_split(standardise(values), values.size * (adjusting.shape[1] + 1) ** 2 // VALUES_AT_ONCE + 1, 1)
    per_sd, errors, p_values = np.hstack([_test_features(patients, block, adjusting) for block in blocks])
    q_values, sds = stats.false_discovery_control(p_values), np.nanstd(values, axis=0, ddof=1)

    def describe(column: int) -> HazardRatio:
        known = np.flatnonzero(np.isfinite(values[:, column]))
        own, followed = values[known, column], patients.take(known)
        limits = per_sd[column] + stats.norm.ppf([0.025, 0.975]) * errors[column]
        low, high = np.exp(np.clip(limits, -MAX_LOG_RATIO, MAX_LOG_RATIO)).tolist()
        concordance = c_index(followed, own)
        return HazardRatio(
            feature=table.names[varying[column]],
            hazard_ratio=float(np.exp(per_sd[column])),
            hazard_ratio_ci=(low, high),
            coefficient=float(per_sd[column] / sds[column]),
            standard_error=float(errors[column] / sds[column]),
            p_value=float(p_values[column]),
            q_value=float(q_values[column]),
            c_index=0.5 if concordance is None else concordance,
            logrank_p=float(stats.chi2.sf(logrank(followed, own > np.median(own)), 1)),
        )

    return [describe(column) for column in np.argsort(p_values, kind="stable")[:most]]


def logrank(survival: Survival, in_group: BoolArray) -> float:
    """The chi-square, of one degree of freedom. SciPy's test is far too slow to run on every gene."""
    times, events = np.unique(survival.time[survival.event], return_counts=True)
    at_risk = _at_risk(survival.time, times)
    share = _at_risk(survival.time[in_group], times) / at_risk
    variance = np.sum(events * share * (1 - share) * (at_risk - events) / np.maximum(at_risk - 1, 1))
    return float((survival.event[in_group].sum() - events @ share) ** 2 / variance) if variance else 0.0


def kaplan_meier(group: str, survival: Survival) -> KaplanMeier:
    """Of one row for each patient. The 95% limits are Greenwood's, on the log-log scale."""
    curve = stats.ecdf(stats.CensoredData.right_censored(survival.time, ~survival.event)).sf
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a share of 0 or 1 has no limits
        limits = curve.confidence_interval(method="log-log")
    times, shares = curve.quantiles, curve.probabilities
    lower, upper = (
        np.where(np.isnan(each.probabilities), shares, each.probabilities) for each in (limits.low, limits.high)
    )
    halved = times[shares <= 0.5 + 1e-12]
    return KaplanMeier(
        group=group,
        patients=len(survival),
        events=int(survival.event.sum()),
        median=float(halved[0]) if len(halved) else None,
        times=times.tolist(),
        survival=shares.tolist(),
        lower=lower.tolist(),
        upper=upper.tolist(),
        at_risk=_at_risk(survival.time, times).tolist(),
        censored=np.bincount(times.searchsorted(survival.time[~survival.event]), minlength=len(times)).tolist(),
    )


def risk_groups(survival: Survival, scores: FloatArray) -> tuple[list[KaplanMeier], float]:
    """The curves of the patients whose score is at most 0 and above it, and the log-rank chi-square between them."""
    patients, means = by_patient(survival, scores[:, None])
    is_high = means[:, 0] > 0
    lower, higher = RISK_GROUPS
    groups = {lower: np.flatnonzero(~is_high), higher: np.flatnonzero(is_high)}
    curves = [kaplan_meier(name, patients.take(rows)) for name, rows in groups.items() if len(rows)]
    return curves, logrank(patients, is_high)


def standardise(values: FloatArray) -> FloatArray:
    """Columns of mean 0 and SD 1, gaps aside."""
    sd = np.nanstd(values, axis=0, ddof=1)
    return (values - np.nanmean(values, axis=0)) / np.where(sd > 0, sd, 1)


def _test_features(survival: Survival, values: FloatArray, adjusting: FloatArray) -> FloatArray:
    """Each column's coefficient, standard error and p-value, as three rows."""
    terms = np.dstack([np.broadcast_to(adjusting, (values.shape[1], *adjusting.shape)), values.T])
    fits = fit_cox(survival, terms)
    coefficients, errors = fits.coefficients[:, -1], fits.standard_errors[:, -1]
    chi_squares = (coefficients / errors) ** 2
    if not fits.converged.all():
        without = terms[~fits.converged]
        without[:, :, -1] *= 0
        gains = fits.log_likelihoods[~fits.converged] - fit_cox(survival, without).log_likelihoods
        chi_squares[~fits.converged] = 2 * gains
    return np.array([coefficients, errors, stats.chi2.sf(chi_squares, 1)])


def _partial_likelihood(
    coefficients: FloatArray, terms: FloatArray, present: BoolArray, events: BoolArray, last_at_risk: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Its log, gradient and information. Patients come by falling time, so each risk set is a running sum."""
    scores = np.einsum("mpt,mt->mp", terms, coefficients)
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -600)
    hazards = np.exp(scores) * present
    totals = np.maximum(hazards.cumsum(axis=1)[:, last_at_risk], 1e-300)
    weighted = hazards[:, :, None] * terms
    means = weighted.cumsum(axis=1)[:, last_at_risk] / totals[:, :, None]
    squares = (weighted[..., None] * terms[:, :, None]).cumsum(axis=1)[:, last_at_risk] / totals[:, :, None, None]
    information = np.einsum("mp,mpst->mst", events, squares - means[..., None] * means[:, :, None])
    return (
        np.sum(events * (scores - np.log(totals)), axis=1),
        np.einsum("mp,mpt->mt", events, terms - means),
        information + 1e-9 * np.eye(terms.shape[2]),  # terms may be constant, or repeat each other
    )


def _at_risk(followed: FloatArray, times: FloatArray) -> IntArray:
    return len(followed) - np.sort(followed).searchsorted(times)
