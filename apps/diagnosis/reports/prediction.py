"""What a model said: of a cohort, and of one patient."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from django.db.models import Count, Q
from django.urls import reverse

from apps.diagnosis.models import Prediction, TrainedModel
from apps.diagnosis.reports import sentences
from apps.diagnosis.reports.methods import application_paragraph
from apps.diagnosis.reports.populations import patient_blocks, share_blocks
from apps.diagnosis.reports.tables import NUMBER_FORMATS, Block, left_out_blocks
from apps.diagnosis.reports.warnings import left_out
from apps.diagnosis.reports.wording import count, joined, named
from apps.diagnosis.results.learning import LeftOut, PopulationShares
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Button, Facts, Figure, Link, Report, Table
from cytocore.evaluation.model_figures import MAX_BARS, draw_bars
from cytocore.evaluation.results import Summary
from cytocore.predictors.registry import METHODS

Result = Mapping[str, Any]

MANY_UNLIKE, MANY_UNLIKE_SHARE = 3, 0.2  # of a job's samples; chance flags a few in a hundred


def predictions_report(job: Job) -> Report:
    result, rows = job.result, job.result["predictions"]
    card = TrainedModel.objects.values_list("card", flat=True).get(pk=result["model"])
    quantity = "Probability" if METHODS[result["method"]].probabilities else "Score"
    blocks: list[Block] = [
        Table(
            "predictions",
            "Predictions",
            ["Sample", "Patient", "Call", f"{quantity} of {result['positive'] or 'the call'}", "Mainly from", "Flags"],
            lambda: (
                [Link(row["sample"], _url(row)), row["patient"], row["call"], row["score"], _drivers(row), _flags(row)]
                for row in rows
            ),
            "Each sample leads to its own report.",
            wide=True,
            in_summary=True,
            number_formats=NUMBER_FORMATS,
        ),
        *left_out_blocks(msgspec.convert(result["left_out"], list[LeftOut])),
        *share_blocks(msgspec.convert([row | {"label": row["call"]} for row in rows], list[PopulationShares]), "Call"),
        Table(
            "contributions",
            "What each marker contributed to each sample",
            ["Sample", "Patient", "Class", "Marker", "Contribution"],
            lambda: (
                [row["sample"], row["patient"], row["scored_class"], term["marker"], term["contribution"]]
                for row in rows
                for term in row["contributions"]
            ),
            "One row for each sample and marker, to download.",
            wide=True,
            download_only=True,
        ),
    ]
    report = Report(job.headline, blocks, result["warnings"], [], application_paragraph(job, card, result["method"]))
    if len(rows) == 1 and not result["left_out"]:
        report.headline = _headline(rows[0])
        report.buttons.append(Button("Open the patient's report", _url(rows[0]), primary=True))
    return report


def patient_report(prediction: Prediction) -> Report:
    model, sample = prediction.model, prediction.sample
    job = Job.objects.defer("result").select_related("user").get(pk=prediction.job_id)
    row = prediction.explanation | {"sample": sample.code, "call": prediction.call, "score": prediction.score}
    scores = {f"Probability of {name}": _percent(share) for name, share in (row["probabilities"] or {}).items()}
    blocks: list[Block] = [
        Facts(
            "Result",
            {
                "Patient": sample.patient.code,
                "Sample": Link(sample, sample.get_absolute_url()),
                "Call": prediction.call,
                **(scores or {f"Score for {row['scored_class']}": prediction.score}),
                "Like the training data": not prediction.unlike_training,
                "Part of the training data": prediction.in_training,
            },
        ),
        _model_facts(model),
    ]
    if row["contributions"]:
        draw = partial(draw_contributions, prediction=row)
        every_term = _terms(row, [(term["marker"], term["contribution"]) for term in row["contributions"]])
        blocks.append(Figure("contributions", "What each marker contributed", draw, every_term))
        blocks.append(_terms(row, largest_contributions(row)))
    blocks += patient_blocks(row["populations"], model)
    warnings = list(row.get("doubts", ()))
    if prediction.unlike_training:
        warnings.append(
            "This sample is unlike the training data, so the call may not hold. Check its staining and tubes."
        )
        rows = [[each[key] for key in ("feature", "value", "low", "high")] for each in row["departures"]]
        columns = ["Feature", "Value", "Expected from", "To"]
        blocks.append(Table("unusual", "Values outside what the model has seen", columns, rows, wide=True))
    if prediction.in_training:
        warnings.append("The model was trained on this patient or these measurements, so its call is no test of it.")
    batch = job.predictions.aggregate(samples=Count("pk"), unlike=Count("pk", filter=Q(unlike_training=True)))
    warnings += [*shifted_batch(**batch), *kind_of(job).cautions(job)]
    methods = application_paragraph(job, model.card, model.method)
    buttons = [Button("All predictions of this job", job.get_absolute_url())]
    provenance = {name: value for name, value in kind_of(job).provenance(job).items() if name != "Parameters"}
    return Report(_headline(row), blocks, warnings, buttons, methods, provenance)


def _terms(row: Result, terms: list[tuple[str, float]]) -> Table:
    note = f"They add up to the decision value, {row['decision_value']:.3f}."
    rows = [*terms, ("Baseline", row["baseline"])]
    return Table("terms", "Contributions", ["Marker", "Contribution"], rows, note, number_formats=NUMBER_FORMATS)


def _model_facts(model: TrainedModel) -> Facts:
    origin = model.card["origin"]
    found = msgspec.convert(origin["validation"], Summary | None)
    items = {
        "Name": Link(model, model.get_absolute_url()),
        "Status": model.get_status_display(),
        "Knows only": ", ".join(model.card["classes"]),
        **({"Tubes used": ", ".join(model.card["tubes"])} if model.card["tubes"] else {}),
        "Cross-validated": sentences.figures(found, origin["sample_count"]) if found else "No",
    }
    if found and found.sensitivity is not None and found.specificity is not None:
        items |= {"Sensitivity": f"{found.sensitivity:.1%}", "Specificity": f"{found.specificity:.1%}"}
    return Facts("Model", items)


def _headline(row: Result) -> str:
    shares = row["probabilities"]
    strength = f"a probability of {_percent(shares[row['call']])}" if shares else f"a score of {row['score']:.3g}"
    reasons = f", mainly from {drivers}" if (drivers := _drivers(row)) else ""
    return f"Sample {row['sample']} is called {named(row['call'])}, with {strength}{reasons}."


def _percent(share: float) -> str:
    """No model is certain."""
    return "over 99.9%" if share > 0.999 else "under 0.1%" if share < 0.001 else f"{share:.1%}"


def _drivers(row: Result) -> str:
    """The markers that pushed hardest towards the call."""
    sign = 1 if row["call"] == row["scored_class"] else -1
    names = [term["marker"] for term in row["contributions"] if sign * term["contribution"] > 0][:2]
    # It may be the lack of a population that tells, so the sentence gives its share.
    shares = {each["name"]: f"its share of “{each['name']}” cells ({each['share']:.1%})" for each in row["populations"]}
    return shares[names[0]] if names and names[0] in shares else joined([shares.get(n, n) for n in names])


def _flags(row: Result) -> str:
    flags = {"unlike_training": "unlike the training data", "in_training": "part of the training data"}
    return "; ".join(text for flag, text in flags.items() if row[flag])


def _url(row: Result) -> str:
    return reverse("admin:diagnosis_prediction_change", args=[row["id"]])


def prediction_headline(result: Result) -> str:
    calls = Counter(row["call"] for row in result["predictions"])
    if calls.total() == 1:
        said = "One sample was scored."  # its call is one person's value, and a headline outlives their withdrawal
    else:
        tally = joined([f"{calls[name]} {named(name)}" for name in reversed(result["classes"]) if calls[name]])
        said = f"Of {calls.total()} samples, the model calls {tally}."
    return (
        said
        + (f" {len(result['left_out'])} could not be scored." if result["left_out"] else "")
        + (" Beware: many are unlike the training data." if _shifted(result["predictions"]) else "")
    )


def prediction_warnings(result: Result) -> list[str]:
    rows = result["predictions"]
    said = [*left_out(result["left_out"]), *result.get("doubts", ()), *unlike_warnings(rows)]
    if seen := sum(row["in_training"] for row in rows):
        said.append(f"Part of the training data, so the call is no test of the model: {count(seen, 'sample')}.")
    return said


def shifted_batch(*, samples: int, unlike: int) -> list[str]:
    """A shift that all samples share may carry only some of them past the model's limits."""
    if unlike < max(MANY_UNLIKE, MANY_UNLIKE_SHARE * samples):
        return []
    return [
        f"{unlike} of the {samples} samples scored together are unlike the training data. The instrument, its settings "
        "or the export of the files may differ, so doubt every call, flagged or not."
    ]


def unlike_warnings(rows: Sequence[Result]) -> list[str]:
    if not (unlike := sum(row.get("unlike_training", False) for row in rows)):
        return []
    return _shifted(rows) or [f"Unlike the training data, so the call may not hold: {count(unlike, 'sample')}."]


def _shifted(rows: Sequence[Result]) -> list[str]:
    return shifted_batch(samples=len(rows), unlike=sum(row["unlike_training"] for row in rows))


def draw_contributions(figure: Any, prediction: Result) -> None:
    draw_bars(figure, largest_contributions(prediction), f"Contribution; above 0 favours {prediction['scored_class']}")


def largest_contributions(prediction: Result) -> list[tuple[str, float]]:
    """At most `MAX_BARS` terms, with the same sum as all."""
    terms = [(row["marker"], row["contribution"]) for row in prediction["contributions"]]
    if len(terms) <= MAX_BARS:
        return terms
    rest = [value for _, value in terms[MAX_BARS - 1 :]]
    return [*terms[: MAX_BARS - 1], (f"{len(rest)} more, together", sum(rest))]
