"""A comparison in words."""

from collections import Counter

from apps.analyses.comparisons.results import FALSE_DISCOVERY_RATE, Comparison, ComparisonResult, FeatureTest

_NAMED_IN_A_HEADLINE = 3
_FEW_PATIENTS = 3
_FEW_EVENTS = 10
_THINGS = {"cells": "abundances and marker levels", "table": "features", "counts": "genes", "expression": "genes"}
_VALUES = {
    "cells": (
        "A population's abundance was the log2 odds of its share of its parent's events, weighted by the events that "
        "the sample was expected to have of it. A marker's level was its median on the transformed scale, in samples "
        "with at least 3 events of the population; it was tested with and without weights for their number, and the "
        "larger p-value was kept."
    ),
    "table": "The table's columns were tested as they are.",
    "counts": (
        "Genes with too few reads were set aside. Counts became log2 counts per million, with library sizes corrected "
        "by TMM (Robinson and Oshlack 2010) where there were at least 1,000 genes."
    ),
    "expression": "Expression was tested on the log2 scale.",
}


def headline(result: ComparisonResult) -> str:
    made = [test for test in result.tests if test.p_value is not None]
    if not made:
        return f"No test could be made: {Counter(test.reason for test in result.tests).most_common(1)[0][0]}."
    found, first = [test for test in made if test.is_finding], result.comparisons[0]
    count = f"{len(found):,}" if found else "None"
    if result.time:
        verb = "goes" if len(found) < 2 else "go"
        claim = f"{_THINGS[result.measured]} {verb} with {result.time} in {sum(first.patients):,} patients"
    elif len(result.comparisons) == 1:
        verb = "differs" if len(found) < 2 else "differ"
        claim = f"{_THINGS[result.measured]} {verb} by {result.groups}, between {first.group} and {first.against}"
    else:
        verb = "shows" if len(found) < 2 else "show"
        claim = f"tests of {len(result.comparisons)} groups by {result.groups} {verb} a difference"
    sentence = f"{count} of {len(made):,} {claim} (q < {FALSE_DISCOVERY_RATE})."
    strongest = "; ".join(f"{name(test)}, {direction(result, test)}" for test in found[:_NAMED_IN_A_HEADLINE])
    return f"{sentence} Strongest: {strongest}." if found else sentence


def name(test: FeatureTest) -> str:
    return f"the share of {test.feature}" if test.is_abundance else test.feature


def direction(result: ComparisonResult, test: FeatureTest) -> str:
    is_higher = (test.effect or 0) > 0
    if result.time:
        return "higher risk" if is_higher else "lower risk"
    return f"{'higher' if is_higher else 'lower'} in {result.comparisons[test.comparison].group}"


def warnings(result: ComparisonResult) -> list[str]:
    found = []
    if result.time and result.comparisons[0].patients[0] < _FEW_EVENTS:
        found.append(f"With fewer than {_FEW_EVENTS} events, hazard ratios and their p-values are rough.")
    if not result.time and any(min(each.patients) < _FEW_PATIENTS for each in result.comparisons):
        found.append(f"With fewer than {_FEW_PATIENTS} patients in a group, one patient can make a finding.")
    if result.left_out:
        total = len(result.left_out) + len(result.samples)
        found.append(f"The comparison left out {len(result.left_out):,} of the {total:,} samples, listed below.")
    return found


def not_compared(group: str) -> str:
    return f"{group} was not compared."


def patients(comparison: Comparison) -> str:
    ours, theirs = comparison.patients
    return f"{comparison.group} ({ours:,} patients) against {comparison.against} ({theirs:,})"


def methods(result: ComparisonResult) -> str:
    first = result.comparisons[0]
    sentences = [f"The tests covered {result.genes}."] if result.genes else []
    if result.time:
        adjusted = f", adjusted for {', '.join(first.covariates)}" if first.covariates else ""
        of_cells = "Abundances were log2 odds, and marker levels were medians."
        sentences += [
            of_cells if result.measured == "cells" else _VALUES[result.measured],
            f"Each feature entered a Cox model of {result.time} with Breslow's ties{adjusted}, on "
            f"{sum(first.patients):,} patients with {first.patients[0]:,} events. Hazard ratios are per standard "
            "deviation, and p-values are Wald's.",
        ]
    else:
        sentences.append(_VALUES[result.measured])
        if result.measured == "counts":
            sentences.append("Values were weighted by their mean-variance trend (voom; Law et al. 2014).")
        sentences += map(_design, result.comparisons)
        sentences.append(
            "A patient's samples in one group were averaged. Each feature was fitted by a linear model, with variances "
            "moderated across features (Smyth 2004)."
        )
    return " ".join([*sentences, "q-values are Benjamini and Hochberg's, over all tests together."])


def _design(comparison: Comparison) -> str:
    paired = f", paired by {comparison.paired}" if comparison.paired else ""
    adjusted = f", adjusted for {', '.join(comparison.covariates)}" if comparison.covariates else ""
    return f"We compared {patients(comparison)}{paired}{adjusted}."
