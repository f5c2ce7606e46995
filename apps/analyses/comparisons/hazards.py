"""`compare_groups` with a time and an event: a Cox model of each feature."""

import numpy as np

from apps.analyses.comparisons.measurements import Measurements, by_p_value, untested
from apps.analyses.comparisons.params import ComparisonParams
from apps.analyses.comparisons.planning import covariate_values, plan_follow_up
from apps.analyses.comparisons.results import Comparison, ComparisonResult, FeatureTest, SampleValues
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet
from apps.analyses.targets import FollowUp
from cytocore.arrays import FloatArray
from cytocore.comparison.design import Units, covariate_columns, side_by_side
from cytocore.comparison.features import Features
from cytocore.evaluation.hazards import by_patient, hazard_ratios
from cytocore.evaluation.results import HazardRatio
from cytocore.measurements import FeatureTable
from cytocore.progress import Progress, portion
from cytocore.targets import Survival

FEWEST_EVENTS = 5
HAD_THE_EVENT, CENSORED = "had the event", "censored"
_NORMAL_QUANTILE = 1.959964  # of a 95% interval


def compare_hazards(
    frozen: SnapshotContent, dataset: DataSet, follow_up: FollowUp, params: ComparisonParams, progress: Progress
) -> ComparisonResult:
    members, reasons = plan_follow_up(frozen, dataset, follow_up, params)
    survival = follow_up.target(members)
    rows = range(len(members))
    covariates = {name: covariate_values(frozen, members, name) for name in params.covariates or []}
    columns = side_by_side(covariate_columns(covariates, Units.of(rows, rows)), len(members))

    measurements = Measurements(dataset, members, params.seed, portion(progress, 0, 0.5))
    tests = by_p_value(measurements.located(_tests(measurements.features(None), survival, columns)))
    features, values = measurements.strongest(tests)
    samples = [
        SampleValues(**member.ids, group=HAD_THE_EVENT if event else CENSORED, time=time, values=own)
        for member, time, event, own in zip(members, survival.time.tolist(), survival.event, values, strict=True)
    ]
    events = by_patient(survival, columns)[0].event
    comparison = Comparison(
        group=HAD_THE_EVENT,
        against=CENSORED,
        patients=(int(events.sum()), int((~events).sum())),
        paired=None,
        covariates=list(covariates),
    )
    return measurements.result(frozen, [comparison], tests, features, samples, reasons, [], time=follow_up.time_label)


def _tests(features: Features, survival: Survival, covariates: FloatArray) -> list[FeatureTest]:
    """In the order of the features."""
    patients, values = by_patient(survival, features.values)
    too_few = np.flatnonzero(np.isfinite(values[patients.event]).sum(axis=0) < FEWEST_EVENTS).tolist()
    reasons = dict.fromkeys(too_few, f"fewer than {FEWEST_EVENTS} patients with a value had the event")
    reasons |= features.untested
    columns = [column for column in range(len(features.names)) if column not in reasons]
    table = FeatureTable([features.names[column] for column in columns], features.values[:, columns])
    ratios = {ratio.feature: ratio for ratio in hazard_ratios(table, survival, covariates)} if columns else {}
    tests = []
    for column, name in enumerate(features.names):
        if name in ratios:
            tests.append(_test(ratios[name]))
        else:
            tests.append(untested(name, reasons.get(column, "the same value in every patient")))
            tests[-1].hazard_ratio = tests[-1].hazard_ratio_ci = None
    return tests


def _test(ratio: HazardRatio) -> FeatureTest:
    margin = _NORMAL_QUANTILE * ratio.standard_error
    return FeatureTest(
        feature=ratio.feature,
        effect=ratio.coefficient,
        effect_ci=(ratio.coefficient - margin, ratio.coefficient + margin),
        hazard_ratio=ratio.hazard_ratio,
        hazard_ratio_ci=ratio.hazard_ratio_ci,
        p_value=ratio.p_value,
        q_value=ratio.q_value,
    )
