"""The page, the printable report and the downloads of a comparison."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import log2
from typing import TYPE_CHECKING

from apps.analyses.comparisons import wording
from apps.analyses.comparisons.results import ComparisonResult, FeatureTest
from apps.jobs.reports.blocks import Facts, Figure, Report, Table
from cytocore.labels import wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

STRONGEST = 20
PANELS = 12
_NUMBERS = {"p": ".2g", "q": ".2g"}
_EFFECTS = {
    "cells": "Difference of medians",
    "table": "Difference of means",
    "counts": "log2 fold change",
    "expression": "log2 fold change",
}
_AXES = {"cells": "Median", "table": "Value", "counts": "log2 counts per million", "expression": "log2 expression"}
_ABUNDANCE_EFFECT = "log2 odds ratio"

Row = list[str | float | None]


def comparison_report(result: ComparisonResult) -> Report:
    made = [test for test in result.tests if test.p_value is not None]
    blocks: list[Table | Figure | Facts] = []
    if made:
        blocks += [_strongest(result, made[:STRONGEST]), *_volcanoes(result, made), _design(result)]
        if result.samples:
            blocks.append(_patients(result, made))
    if abundances := [test for test in made if test.is_abundance]:
        blocks.append(_tests(result, "abundances", "Abundances", abundances))
    if reasons := Counter(test.reason for test in result.tests if test.reason):
        note = "The download of all tests names each."
        blocks.append(Table("untested", "Not tested", ["Why", "Tests"], reasons.most_common(), note))
    if result.left_out:
        rows = [[each.sample, each.patient, each.reason] for each in result.left_out]
        blocks.append(Table("left-out", "Samples left out", ["Sample", "Patient", "Reason"], rows))
    everything = _tests(result, "tests", "All tests", result.tests)
    everything.download_only, everything.wide = True, False
    blocks += [everything, _values(result)]
    return Report(result.headline, list(blocks), result.warnings, methods=wording.methods(result))


def _strongest(result: ComparisonResult, tests: Sequence[FeatureTest]) -> Table:
    table = _tests(result, "strongest", "The strongest tests", tests)
    table.in_summary = True
    table.note += " Of the tests with q < 0.05, about 5% are expected to be chance findings."
    return table


def _tests(result: ComparisonResult, key: str, title: str, tests: Sequence[FeatureTest]) -> Table:
    is_cells = result.measured == "cells"
    is_several = len(result.comparisons) > 1
    has_tubes = len({test.tube for test in result.tests}) > 1
    has_reasons = any(test.reason for test in tests)

    def cells(test: FeatureTest) -> dict[str, str | float | None]:
        row: dict[str, str | float | None] = {"Tube": str(test.tube)} if has_tubes else {}
        if is_cells:
            row |= {"Population": str(test.population), "Of": str(test.marker or "abundance")}
        else:
            row["Feature" if result.measured == "table" else "Gene"] = test.feature
        if is_several:
            row["Group"] = result.comparisons[test.comparison].group
        if result.time:
            row["Hazard ratio"] = test.hazard_ratio or None
            low, high = test.hazard_ratio_ci or (None, None)
        else:
            row["Effect"] = test.effect
            low, high = test.effect_ci or (None, None)
        row |= {"95% from": low, "95% to": high, "p": test.p_value, "q": test.q_value}
        return row | {"Why not tested": test.reason} if has_reasons else row

    def rows() -> Iterator[Row]:
        return (list(cells(test).values()) for test in tests)

    return Table(key, title, list(cells(tests[0])), rows, _effects_note(result), wide=True, number_formats=_NUMBERS)


def _effects_note(result: ComparisonResult) -> str:
    if result.time:
        return "A hazard ratio is per standard deviation; above 1, higher values go with an earlier event."
    first = result.comparisons[0]
    effect = _EFFECTS[result.measured].lower()
    if result.measured == "cells":
        effect = f"{_ABUNDANCE_EFFECT} of an abundance (1 is about a doubling), or a marker's {effect}"
    group = first.group if len(result.comparisons) == 1 else "the group"
    return f"An effect is the {effect}. Positive means higher in {group} than in {first.against}."


def _design(result: ComparisonResult) -> Facts:
    first = result.comparisons[0]
    items = {"Data": result.dataset} | ({"Genes": result.genes} if result.genes else {})
    if result.time:
        items |= {"Outcome": result.time, "Patients": f"{sum(first.patients):,}, with {first.patients[0]:,} events"}
    else:
        items[str(result.groups)] = "; ".join(map(wording.patients, result.comparisons))
        items["Paired by"] = ", ".join({each.paired for each in result.comparisons if each.paired}) or "nothing"
    covariates = dict.fromkeys(name for each in result.comparisons for name in each.covariates)
    return Facts("What was compared", items | {"Adjusted for": ", ".join(covariates) or "nothing"}, wide=True)


def _volcanoes(result: ComparisonResult, made: list[FeatureTest]) -> Iterator[Figure]:
    """Abundances and marker levels are in different units, so each has its own."""
    abundances = [test for test in made if test.is_abundance]
    levels = [test for test in made if not test.is_abundance]
    if levels:
        title = "Volcano plot of marker levels" if result.measured == "cells" else "Volcano plot"
        yield _volcano(result, "volcano", title, levels, _EFFECTS[result.measured])
    if abundances:
        yield _volcano(result, "volcano-abundances", "Volcano plot of abundances", abundances, _ABUNDANCE_EFFECT)


def _volcano(result: ComparisonResult, key: str, title: str, tests: list[FeatureTest], effect: str) -> Figure:
    def draw(figure: "Canvas") -> None:
        import numpy as np

        from cytocore.comparison.drawings import draw_volcano

        first = result.comparisons[0]
        if result.time:
            effects, axis = [log2(test.hazard_ratio or 1) for test in tests], "log2 hazard ratio per SD"
        else:
            group = first.group if len(result.comparisons) == 1 else "each group"
            effects, axis = [test.effect or 0 for test in tests], f"{effect}, {group} against {first.against}"
        names, p_values = [test.feature for test in tests], np.array([test.p_value for test in tests])
        is_found = np.array([test.is_finding for test in tests])
        draw_volcano(figure, names, np.array(effects), p_values, is_found, wrapped(axis, 70))

    note = "A point for each test: the higher, the surer, and the further from the middle, the larger the effect."
    return Figure(key, title, draw, _tests(result, key, title, tests), note)


def _patients(result: ComparisonResult, made: list[FeatureTest]) -> Figure:
    def draw(figure: "Canvas") -> None:
        import numpy as np

        from cytocore.comparison.drawings import Strip, draw_strips

        first_tests = {test.feature: test for test in reversed(made)}
        strips = [
            Strip(
                f"{wrapped(feature, 36)}\nq = {test.q_value:.2g}",
                "% of events" if test.is_abundance else _AXES[result.measured],
                np.array([sample.values[column] for sample in result.samples], dtype=float),
            )
            for column, feature in enumerate(result.features[:PANELS])
            if (test := first_tests.get(feature))
        ]
        tested = [each.group for each in result.comparisons]
        names = sorted({sample.group for sample in result.samples}, key=lambda name: (name in tested, name))
        groups = np.array([names.index(sample.group) for sample in result.samples])
        pairs = None if result.samples[0].pair is None else np.array([sample.pair for sample in result.samples])
        draw_strips(figure, strips, groups, names, pairs)

    note = "The strongest tests, with a point for each sample and a bar at each group's median, before any adjustment."
    return Figure("patients", "Each patient's values", draw, _values(result), note, wide=True)


def _values(result: ComparisonResult) -> Table:
    def rows() -> Iterator[Row]:
        for each in result.samples:
            yield [each.sample, each.patient, each.group, *([each.time] if result.time else []), *each.values]

    columns = ["Sample", "Patient", "Group", *(["Time"] if result.time else []), *result.features]
    note = f"Each sample's values of the {len(result.features):,} strongest features."
    return Table("values", "Each patient's values", columns, rows, note, download_only=True)
