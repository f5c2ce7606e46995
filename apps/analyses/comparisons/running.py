"""What a worker does for `compare_groups`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from apps.analyses.comparisons import wording
from apps.analyses.comparisons.planning import Plan, holds_cells, plan_groups
from apps.analyses.comparisons.results import (
    Comparison,
    ComparisonResult,
    FeatureTest,
    LeftOut,
    Measured,
    SampleValues,
)
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet, MatrixDataSet, Member
from apps.analyses.populations import summarise_populations
from cytocore.comparison.cells import CellFeature, cell_features
from cytocore.comparison.design import Design
from cytocore.comparison.features import Features, table_features
from cytocore.comparison.groups import moderated_tests, q_values
from cytocore.errors import InputError
from cytocore.progress import Progress, portion

MAX_TESTS = 500_000
VALUES_KEPT = 100_000  # of single samples, in a result
FEWEST_FEATURES_KEPT = 12


class Measurements:
    """The members' data, as features to test."""

    def __init__(self, dataset: DataSet, members: Sequence[Member], seed: int, progress: Progress) -> None:
        self.dataset, self.members = dataset, members
        self.cells: list[CellFeature] | None = None
        self._features: Features | None = None
        if holds_cells(dataset):
            self._features, self.cells = cell_features(summarise_populations(dataset, members, seed, progress))
        elif not isinstance(dataset, MatrixDataSet):
            table = dataset.load(members)
            self._features = table_features(table.names, table.values)

    def features(self, design: Design | None) -> Features:
        """Which genes have reads enough depends on the design."""
        if isinstance(self.dataset, MatrixDataSet):
            self._features = self.dataset.comparable(self.members, design)
        assert self._features
        return self._features

    @property
    def kind(self) -> Measured:
        if not isinstance(self.dataset, MatrixDataSet):
            return "table" if self.cells is None else "cells"
        return "counts" if self._features and self._features.library_sizes is not None else "expression"

    def located(self, tests: list[FeatureTest]) -> list[FeatureTest]:
        """Tests in the order of the features, each with its tube, population and marker."""
        for test, cell in zip(tests, self.cells or [], strict=False):
            test.tube, test.population, test.marker = cell.tube, cell.population, cell.marker
        return tests

    def strongest(self, tests: list[FeatureTest]) -> tuple[list[str], list[list[float | None]]]:
        """The features of the first tests, as many as a result keeps, and each member's values of them."""
        assert self._features
        most = max(VALUES_KEPT // len(self.members), FEWEST_FEATURES_KEPT)
        names = list(dict.fromkeys(test.feature for test in tests))[:most]
        places = {name: place for place, name in enumerate(self._features.names)}
        values = self._features.values if self._features.readings is None else self._features.readings
        return names, [[_rounded(value) for value in row] for row in values[:, [places[n] for n in names]].tolist()]


def compare(
    frozen: SnapshotContent, dataset: DataSet, params: Mapping[str, Any], progress: Progress
) -> ComparisonResult:
    plan = plan_groups(frozen, dataset, params)
    measurements = Measurements(dataset, plan.members, params["seed"], portion(progress, 0, 0.8))
    tests = _tests(measurements, plan, portion(progress, 0.8, 1))
    features, values = measurements.strongest(tests)

    designs = [contrast.design for contrast in plan.contrasts]
    pairs = {
        row: int(contrast.design.blocks[unit]) if contrast.paired and len(designs) == 1 else None
        for contrast in plan.contrasts
        for row, unit in zip(contrast.design.units.rows.tolist(), contrast.design.units.numbers, strict=True)
    }
    samples = [
        SampleValues(**member.ids, group=member.annotations[params["groups"]], pair=pairs[row], values=values[row])
        for row, member in enumerate(plan.members)
        if row in pairs
    ]
    reasons = {member.sample_id: f'has no value for "{params["groups"]}"' for member in dataset.members}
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
    return _result(frozen, measurements, comparisons, tests, features, samples, reasons, plan.warnings)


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
        numbers = np.column_stack([each.effects, each.low, each.high, each.p_values, own_q_values]).tolist()
        own = [
            untested(name, each.untested[place], number)
            if place in each.untested
            else FeatureTest(
                feature=name, comparison=number, effect=effect, effect_ci=(low, high), p_value=p, q_value=q
            )
            for place, (name, (effect, low, high, p, q)) in enumerate(zip(each.features, numbers, strict=True))
        ]
        tests += measurements.located(own)
    return by_p_value(tests)


def untested(feature: str, reason: str, comparison: int = 0) -> FeatureTest:
    return FeatureTest(
        feature=feature, comparison=comparison, effect=None, effect_ci=None, p_value=None, q_value=None, reason=reason
    )


def by_p_value(tests: list[FeatureTest]) -> list[FeatureTest]:
    return sorted(tests, key=lambda test: np.inf if test.p_value is None else test.p_value)


def _result(
    frozen: SnapshotContent,
    measurements: Measurements,
    comparisons: list[Comparison],
    tests: list[FeatureTest],
    features: list[str],
    samples: list[SampleValues],
    reasons: Mapping[int, str],
    warnings: list[str],
    time: str | None = None,
) -> ComparisonResult:
    """`reasons` says, by sample id, why a sample of the data set would be left out."""
    dataset, used = measurements.dataset, {sample.sample_id for sample in samples}
    members = [member for member in frozen.members if member.sample_id in used]
    result = ComparisonResult(
        headline="",
        warnings=[*warnings, *dataset.doubts(members)],
        dataset=dataset.name,
        measured=measurements.kind,
        genes=dataset.scope if isinstance(dataset, MatrixDataSet) else None,
        time=time,
        comparisons=comparisons,
        tests=tests,
        features=features,
        samples=samples,
        left_out=[
            LeftOut(**member.ids, reason=reasons.get(member.sample_id, f"has no data in {dataset.name}"))
            for member in frozen.members
            if member.sample_id not in used
        ],
    )
    result.headline = wording.headline(result)
    result.warnings += wording.warnings(result)
    return result


def _rounded(value: float) -> float | None:
    return None if value != value else float(f"{value:.6g}")
