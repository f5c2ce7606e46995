"""The data that a comparison tests, and the result that it makes of them."""

from collections.abc import Mapping, Sequence
from math import isnan

import numpy as np

from apps.analyses.comparisons import wording
from apps.analyses.comparisons.planning import holds_cells
from apps.analyses.comparisons.results import (
    Comparison,
    ComparisonResult,
    FeatureTest,
    LeftOut,
    Measured,
    SampleValues,
)
from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import DataSet, MatrixDataSet, Member, TableDataSet
from apps.analyses.populations import summarise_populations
from cytocore.comparison.cells import CellFeature, cell_features
from cytocore.comparison.design import Design
from cytocore.comparison.features import Features, table_features
from cytocore.progress import Progress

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
        elif isinstance(dataset, TableDataSet) and not isinstance(dataset, MatrixDataSet):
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

    def result(
        self,
        frozen: SnapshotContent,
        comparisons: list[Comparison],
        tests: list[FeatureTest],
        features: list[str],
        samples: list[SampleValues],
        reasons: Mapping[int, str],
        warnings: list[str],
        *,
        groups: str | None = None,
        time: str | None = None,
    ) -> ComparisonResult:
        """`reasons` says, by sample id, why a sample of the data set would be left out."""
        dataset, used = self.dataset, {sample.sample_id for sample in samples}
        members = [member for member in frozen.members if member.sample_id in used]
        result = ComparisonResult(
            headline="",
            warnings=[*warnings, *dataset.doubts(members)],
            dataset=dataset.name,
            measured=self.kind,
            genes=dataset.scope if isinstance(dataset, MatrixDataSet) else None,
            groups=groups,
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


def untested(feature: str, reason: str, comparison: int = 0) -> FeatureTest:
    return FeatureTest(
        feature=feature, comparison=comparison, effect=None, effect_ci=None, p_value=None, q_value=None, reason=reason
    )


def by_p_value(tests: list[FeatureTest]) -> list[FeatureTest]:
    return sorted(tests, key=lambda test: np.inf if test.p_value is None else test.p_value)


def _rounded(value: float) -> float | None:
    return None if isnan(value) else float(f"{value:.6g}")
