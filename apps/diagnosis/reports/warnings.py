"""What a reader of a result must know of its cohort. No sentence here names a patient or a sample."""

import re
from collections import Counter
from collections.abc import Sequence
from math import ceil

from apps.core.wording import joined, plural
from apps.diagnosis.reports.wording import named
from apps.diagnosis.results.learning import CohortResult, LeftOut
from cytocore.evaluation.results import Confounding

FEW_PATIENTS = 10
ABOUT_COLLECTION = re.compile(
    r"(?i)batch|instrument|cytomet|machine|device|hospital|cent(re|er)|operator|technician|institut|laborat|experiment"
    r"|(?<![a-z])(site|lab|clinic|plate|run|lot|day|date|drawn|collected|acquired|year|cohort|study|source|location)s?(id)?(?![a-z])"
)
# Such annotations follow from the diagnosis, so it is no surprise that they give it away.
ABOUT_THE_DISEASE = re.compile(
    r"(?i)sub-?type|diagnos|disease|label|condition|health|blast|(?<![a-z])(fab|who)(?![a-z])"
)


def warnings(result: CohortResult, sensitivity: float | None = None) -> list[str]:
    """`sensitivity` is the one that thresholds aimed at."""
    said = [*result.warnings, *_confounded(result), *left_out(result.left_out), *result.doubts, *_few_patients(result)]
    if sensitivity and result.positive:
        cases = result.patients_by_class[result.positive]
        if sensitivity > cases / (cases + 1):
            needed = f" That takes at least {ceil(sensitivity / (1 - sensitivity) - 1e-9)}." if sensitivity < 1 else ""
            said.append(
                f"{plural(cases, 'patient')} of the class {named(result.positive)} can promise a sensitivity of "
                f"{cases / (cases + 1):.0%}, not {sensitivity:.0%}.{needed}"
            )
    if result.assumed_patients:
        said.append(
            f"No patient was named for {plural(result.assumed_patients, 'sample')}, so each counts as its own "
            "patient. If one person gave several, the estimates are too good."
        )
    validated = result.validated
    if validated and (withheld := round(max(found.withheld for found in validated.methods.values()))):
        said.append(f"Held out, {plural(withheld, 'sample')} would get no call. The figures count them all the same.")
    return said


def confounders(result: CohortResult) -> list[Confounding]:
    """The annotations that give the label away, and that say where, when or how a sample was measured."""
    return [
        row
        for row in result.confounding
        if row.confounded and (ABOUT_COLLECTION.search(row.annotation) or row.annotation == result.hold_out)
    ]


def left_out(rows: Sequence[LeftOut]) -> list[str]:
    reasons = Counter(row.reason for row in rows)
    if not reasons:
        return []
    if len(reasons) == 1:
        why = f"{'it' if len(rows) == 1 else 'each'} {rows[0].reason}"
    else:
        why = "; ".join(f"{reason} ({number})" for reason, number in reasons.most_common(3))
    return [f"{plural(len(rows), 'sample')} left out: {why}{'; …' if len(reasons) > 3 else ''}."]


def _confounded(result: CohortResult) -> list[str]:
    said, suspects = [], confounders(result)
    for row in suspects:
        if row.annotation == result.hold_out:
            advice = "It was held out, but a class that is rare in a group is still hard to test there."
        else:
            advice = "A model may learn that in place of the disease. Cross-validate with it held out to find out."
        figures = f"AUC {row.auc_roc:.2f}, p = {row.p_value:.1g}"
        said.append(f"The label can be told from “{row.annotation}” alone ({figures}). {advice}")
    others = [
        f"“{row.annotation}” (AUC {row.auc_roc:.2f})"
        for row in result.confounding
        if row.confounded and row not in suspects and not ABOUT_THE_DISEASE.search(row.annotation)
    ]
    if others:
        said.append(
            f"The label also goes with {joined(others[:3])}. If that reflects how samples were collected or measured, "
            "a model may learn it in place of the disease."
        )
    return said


def _few_patients(result: CohortResult) -> list[str]:
    if result.follow_up:
        fewest = result.patients_by_class["event"]
        fact = f"Only {plural(fewest, 'patient')} had the event"
    else:
        name, fewest = min(result.patients_by_class.items(), key=lambda item: item[1])
        fact = f"The class {named(name)} has only {plural(fewest, 'patient')}"
    return [f"{fact}, so every estimate is rough."] if fewest < FEW_PATIENTS else []
