"""The figures and tables of how well patients are ordered by their time to an event."""

from collections.abc import Iterator, Sequence
from functools import partial

from apps.analyses.targets import FollowUp
from apps.core.wording import joined, plural
from apps.diagnosis.reports.tables import NUMBER_FORMATS, main_table, sample_link
from apps.diagnosis.reports.wording import interval, title
from apps.diagnosis.results.learning import HeldOutRisks, SurvivalReport
from apps.jobs.reports.blocks import Block, Figure, Table
from cytocore.evaluation import survival_figures as figures
from cytocore.evaluation.results import Concordance, HazardRatio


def concordance_blocks(report: SurvivalReport, follow_up: FollowUp) -> Iterator[Block]:
    yield _measures(report, follow_up)
    added = [
        [
            title(name),
            joined(row.annotations),
            row.patients,
            row.c_index_alone,
            row.c_index_with_model,
            row.hazard_ratio,
            row.p_value,
        ]
        for name, found in report.methods.items()
        for row in found.added_value
    ]
    if added:
        columns = ["Method", "Annotations", "Patients", "C index alone", "With the model", "Hazard ratio", "p"]
        note = "The hazard ratio is per SD of the model's held-out risk, adjusted for the annotations. p is one-sided."
        yield main_table("added-value", "What the model adds to what was known", columns, added, note)
    sites = [
        [title(name), row.site, row.samples, row.c_index]
        for name, found in report.methods.items()
        for row in found.by_site or []
    ]
    if sites:
        columns = ["Method", "Held out", "Samples", "C index"]
        yield main_table("held-out-groups", "Each group that was held out", columns, sites)
    for name, found in report.methods.items():
        if found.risk_groups:
            yield _risk_groups(name, found, follow_up, len(report.methods) > 1)


def hazard_blocks(ratios: Sequence[HazardRatio]) -> Iterator[Block]:
    if not ratios:
        return
    table = Table(
        "hazard-ratios",
        "Hazard ratios of single markers and populations",
        ["Feature", "Hazard ratio", "CI from", "To", "p", "q", "C index"],
        lambda: ([r.feature, r.hazard_ratio, *r.hazard_ratio_ci, r.p_value, r.q_value, r.c_index] for r in ratios),
        "Each alone, on all patients, per SD; a population's share is on a log scale. q allows for their number.",
        wide=True,
        most_shown=figures.MAX_RATIOS,
        number_formats=NUMBER_FORMATS,
    )
    note = f"The smallest p-values, with 95% intervals. Filled: q below {figures.DISCOVERY_RATE}."
    draw = partial(figures.draw_hazard_ratios, ratios=ratios)
    yield Figure("hazards", "Which features go with risk", draw, table, note)
    yield table


def risk_blocks(report: SurvivalReport) -> Iterator[Block]:
    prefixes = [f"{title(name)}: " if len(report.methods) > 1 else "" for name in report.methods]

    def cells(row: HeldOutRisks) -> list[object]:
        risks = [cell for risk in row.methods.values() for cell in (risk.group, risk.score)]
        return [sample_link(row), row.patient, row.time, row.event, *risks]

    yield Table(
        "scores",
        "Each sample's held-out risk",
        ["Sample", "Patient", "Time", "Event", *(prefix + text for prefix in prefixes for text in ("Group", "Score"))],
        lambda: map(cells, report.samples),
        "The score is the log hazard against the average training patient: 0.69 is twice the hazard.",
        wide=True,
        number_formats=NUMBER_FORMATS,
    )


def _measures(report: SurvivalReport, follow_up: FollowUp) -> Table:
    columns = ["Method", "C index", "95% CI", "p against chance", "Log-rank p"]
    rows: list[list[object]] = []
    for name, found in report.methods.items():
        rows.append(
            [
                f"{title(name)} ({name})",
                found.c_index,
                interval(found.c_index_ci),
                found.verdict.p_value,
                found.logrank_p,
            ]
        )
        if found.permutation_test:
            rows[-1].append(found.permutation_test.p_value)
    if len(rows[0]) > len(columns):
        columns.append("Permutation p")
    event = f"“{follow_up.event}” has a date"
    if follow_up.event_values:
        event = f"“{follow_up.event}” is {joined(follow_up.event_values)}"
    note = (
        f"{report.event_count} of {plural(report.patient_count, 'patient')} had the event ({event}). The C index is "
        "how often, of two patients, the one who had it first was given the higher risk; 0.5 is chance."
    )
    return main_table("performance", "Performance", columns, rows, note)


def _risk_groups(name: str, found: Concordance, follow_up: FollowUp, is_one_of_many: bool) -> Figure:
    rows = [
        [curve.group, *step]
        for curve in found.risk_groups
        for step in zip(
            curve.times, curve.at_risk, curve.censored, curve.survival, curve.lower, curve.upper, strict=True
        )
    ]
    medians = [
        f"{'not reached' if each.median is None else f'{each.median:g}'} at {each.group}" for each in found.risk_groups
    ]
    return Figure(
        f"risk-groups-{name}",
        f"Held-out risk groups: {title(name)}" if is_one_of_many else "Held-out risk groups",
        partial(figures.draw_kaplan_meier, curves=found.risk_groups, time_label=follow_up.time_label),
        Table("risk-groups", "", ["Group", "Time", "At risk", "Censored", "Free of the event", "CI from", "To"], rows),
        f"Grouped by models that had not seen them. Median time: {', '.join(medians)}. Ticks are censored patients.",
    )
