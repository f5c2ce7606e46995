"""`compare_groups` with groups: a moderated linear model of each feature."""

import numpy as np

from apps.analyses.comparisons.measurements import Measurements, by_p_value, untested
from apps.analyses.comparisons.params import ComparisonParams
from apps.analyses.comparisons.planning import Plan, plan_groups
from apps.analyses.comparisons.results import (
    Comparison,
    ComparisonResult,
    FeatureTest,
    SampleValues,
)
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet
from cytocore.comparison.groups import moderated_tests, q_values
from cytocore.errors import InputError
from cytocore.progress import Progress, portion

MAX_TESTS = 500_000


def compare(
    frozen: SnapshotContent, dataset: DataSet, params: ComparisonParams, progress: Progress
) -> ComparisonResult:
    plan = plan_groups(frozen, dataset, params)
    measurements = Measurements(dataset, plan.members, params.seed, portion(progress, 0, 0.8))
    tests = _tests(measurements, plan, portion(progress, 0.8, 1))
    features, values = measurements.strongest(tests)

    designs = [contrast.design for contrast in plan.contrasts]
    pairs = {
        row: int(contrast.design.blocks[unit]) if contrast.paired and len(designs) == 1 else None
        for contrast in plan.contrasts
        for row, unit in zip(contrast.design.units.rows.tolist(), contrast.design.units.numbers, strict=True)
    }
    samples = [
        SampleValues(**member.ids, group=member.annotations[plan.groups], pair=pairs[row], values=values[row])
        for row, member in enumerate(plan.members)
        if row in pairs
    ]
    reasons = {member.sample_id: f'has no value for "{plan.groups}"' for member in dataset.members}
    for row, member in enumerate(plan.members):
        own = (design.left_out[row] for design in designs if row in design.left_out)
        reasons[member.sample_id] = next(own, "is in neither of the groups compared")
    comparisons = [
        Comparison(
            group=each.group,
            against=each.against,
            patients=(int(each.design.is_positive.sum()), int((~each.design.is_positive).sum())),
            paired=each.paired,
            covariates=each.covariates,
        )
        for each in plan.contrasts
    ]
    return measurements.result(
        frozen, comparisons, tests, features, samples, reasons, plan.warnings, groups=plan.groups
    )


def _tests(measurements: Measurements, plan: Plan, progress: Progress) -> list[FeatureTest]:
    """All contrasts share one false discovery rate, as do abundances and marker levels."""
    found = []
    for contrast in plan.contrasts:
        features = measurements.features(contrast.design)
        if len(features.names) * len(plan.contrasts) > MAX_TESTS:
            raise InputError(f"A job makes {MAX_TESTS:,} tests at most. Name the positive group.", field="positive")
        found.append(moderated_tests(features, contrast.design))
        progress(len(found) / len(plan.contrasts))
    all_q_values = q_values(np.array([each.p_values for each in found]))

    tests = []
    for number, (each, own_q_values) in enumerate(zip(found, all_q_values, strict=True)):
        rows = np.column_stack([each.effects, each.low, each.high, each.p_values, own_q_values]).tolist()
        own = [
            FeatureTest(feature=name, comparison=number, effect=effect, effect_ci=(low, high), p_value=p, q_value=q)
            for name, (effect, low, high, p, q) in zip(each.features, rows, strict=True)
        ]
        for place, reason in each.untested.items():
            own[place] = untested(each.features[place], reason, number)
        tests += measurements.located(own)
    return by_p_value(tests)
