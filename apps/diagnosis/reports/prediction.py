"""What a model said of a cohort. Its headline and warnings name no patient."""

from collections import Counter

from apps.core.wording import joined, plural
from apps.diagnosis.models import TrainedModel
from apps.diagnosis.reports import calls
from apps.diagnosis.reports.methods import application_paragraph
from apps.diagnosis.reports.populations import share_blocks
from apps.diagnosis.reports.tables import NUMBER_FORMATS, left_out_blocks, main_table
from apps.diagnosis.reports.warnings import left_out
from apps.diagnosis.reports.wording import named
from apps.diagnosis.results.applying import PredictionResult, PredictionRow
from apps.diagnosis.results.learning import PopulationShares
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Block, Button, Link, Report, Table
from cytocore.predictors.registry import METHODS

MANY_UNLIKE = 3
MANY_UNLIKE_SHARE = 0.2  # of a job's samples; chance withholds one or two in a hundred


def prediction_headline(result: PredictionResult) -> str:
    rows, tally = result.predictions, Counter(row.call for row in result.predictions)
    if len(rows) == 1:
        said = "One sample was scored."  # its call is one person's value, and a headline outlives their withdrawal
    elif tally[None] == len(rows):
        said = f"The call is withheld for all {len(rows)} samples."
    else:
        called = joined([f"{tally[name]} {named(name)}" for name in reversed(result.classes) if tally[name]])
        said = f"Of {len(rows)} samples, the model calls {called}."
        if tally[None]:
            said += f" The call is withheld for {tally[None]}."
    return said + (f" {len(result.left_out)} could not be scored." if result.left_out else "")


def prediction_warnings(result: PredictionResult) -> list[str]:
    rows = result.predictions
    said = [*left_out(result.left_out), *result.doubts]
    unlike = sum(row.unlike_training for row in rows)
    if len(rows) > unlike >= max(MANY_UNLIKE, MANY_UNLIKE_SHARE * len(rows)):
        said.append(
            f"{unlike} of the {len(rows)} samples are unlike the training data. If they all share a difference, it may "
            "also sway the calls that were given. Evaluate the model on some whose diagnosis is known."
        )
    if seen := sum(row.in_training for row in rows):
        said.append(f"Part of the training data, so the call is no test of the model: {plural(seen, 'sample')}.")
    return said


def predictions_report(job: Job, result: PredictionResult, model: TrainedModel) -> Report:
    rows = result.predictions
    shares = [
        PopulationShares(
            sample_id=row.sample_id, sample=row.sample, patient=row.patient, label=row.call, populations=row.populations
        )
        for row in rows
        if row.call
    ]
    blocks: list[Block] = [_calls(result, model)]
    if withheld := [[_link(row), row.patient, row.withheld] for row in rows if row.withheld]:
        blocks.append(main_table("withheld", "Why calls are withheld", ["Sample", "Patient", "Reason"], withheld))
    blocks += [*left_out_blocks(result.left_out), *share_blocks(shares, "Call"), _contributions(result)]
    report = Report(job.headline, blocks, result.warnings, [], application_paragraph(job, model.facts, result.method))
    if len(rows) == 1 and not result.left_out:
        report.headline = calls.headline(rows[0])
        report.buttons.append(Button("Open the patient's report", calls.url(rows[0]), primary=True))
    return report


def _calls(result: PredictionResult, model: TrainedModel) -> Table:
    is_probability = METHODS[result.method].probabilities and not model.facts.origin.follow_up
    quantity = f"{'Probability' if is_probability else 'Score'} of {result.positive or 'the call'}"
    note = "Each sample leads to its own report."
    if result.positive and result.threshold is not None:
        note = f"Above {result.threshold:.3g}, the call is {named(result.positive)}. {note}"
    at_risk = next((row for row in result.predictions if row.risk is not None), None)
    if at_risk:
        quantity = f"Risk {calls.horizon(at_risk)}"
        note = "Higher and lower risk are against the average training patient. Each sample leads to its own report."

    def cells(row: PredictionRow) -> list[object]:
        number = row.risk if at_risk else row.score
        return [_link(row), row.patient, row.call, number, calls.drivers(row), "; ".join(calls.flags(row))]

    return Table(
        "predictions",
        "Predictions",
        ["Sample", "Patient", "Call", quantity, "Mainly from", "Flags"],
        lambda: map(cells, result.predictions),
        note,
        wide=True,
        in_summary=True,
        number_formats=NUMBER_FORMATS,
    )


def _contributions(result: PredictionResult) -> Table:
    return Table(
        "contributions",
        "What each marker contributed to each sample",
        ["Sample", "Patient", "Class", "Marker", "Contribution"],
        lambda: (
            [row.sample, row.patient, row.scored_class, term.marker, term.contribution]
            for row in result.predictions
            for term in row.contributions
        ),
        "One row for each sample and marker, to download.",
        wide=True,
        download_only=True,
    )


def _link(row: PredictionRow) -> Link:
    return Link(row.sample, calls.url(row))
