"""What a model said of one patient's sample."""

from collections.abc import Iterator
from functools import partial

from apps.diagnosis.cards import Quantiles
from apps.diagnosis.changes import changed_samples
from apps.diagnosis.models import Prediction, TrainedModel
from apps.diagnosis.reports import calls, sentences
from apps.diagnosis.reports.cautions import caveats, model_cautions
from apps.diagnosis.reports.methods import application_paragraph
from apps.diagnosis.reports.model import evaluation_blocks
from apps.diagnosis.reports.populations import patient_blocks
from apps.diagnosis.reports.tables import NUMBER_FORMATS
from apps.diagnosis.results.applying import ChannelShift, PredictionRow
from apps.jobs.kinds import kind_of
from apps.jobs.reports.blocks import Block, Button, Facts, Figure, Link, Report, Table
from cytocore.alignment.figures import draw_channels
from cytocore.evaluation.model_figures import MAX_BARS, draw_bars

LEVELS = ("1%", "10%", "50%", "90%", "99%")
CHANNELS_DRAWN = 56
DIRECTIONS = {"high": "high", "low": "low", "within": "usual", None: ""}


def patient_report(prediction: Prediction) -> Report:
    model, job, row = prediction.model, prediction.job, prediction.explained
    if row.call and row.threshold is None and model.facts.positive:  # release 0.1.0 did not store it
        row.threshold = model.predictor.shown_threshold
    blocks = [
        _result(prediction, row),
        model_facts(model),
        *_marker_blocks(row, model),
        *patient_blocks(row.populations, model),
        *_quality_blocks(row),
        *_channel_blocks(row),
        *evaluation_blocks(model),
    ]
    warnings = [*_warnings(prediction, row), *model_cautions(model), *caveats(model)]
    methods = application_paragraph(job, model.facts, model.method)
    buttons = [Button("All predictions of this job", job.get_absolute_url())]
    provenance = {name: value for name, value in kind_of(job).provenance(job).items() if name != "Parameters"}
    return Report(calls.headline(row), blocks, warnings, buttons, methods, provenance)


def _warnings(prediction: Prediction, row: PredictionRow) -> list[str]:
    said = list(row.doubts)
    if prediction.sample_id in changed_samples(prediction.job):
        said.append("This sample's measurements have changed since it was scored. Score it again.")
    if row.unlike_training and row.call:
        said.append("This sample is unlike the training data, so the call may not hold. Score it again.")
    if row.in_training:
        said.append("The model was trained on this patient or these measurements, so its call is no test of it.")
    return said


def _result(prediction: Prediction, row: PredictionRow) -> Facts:
    items: dict[str, object] = {
        "Patient": row.patient,
        "Sample": Link(row.sample, prediction.sample.get_absolute_url()),
        "Call": row.call or "Withheld",
    }
    if row.risk is not None:
        items[f"Risk {calls.horizon(row)}"] = calls.percent(row.risk)
    if row.probabilities:
        items |= {f"Probability of {name}": calls.percent(share) for name, share in row.probabilities.items()}
    elif row.call:
        items[f"Score for {row.scored_class}"] = row.score
    if row.threshold is not None:
        above = f"a probability of {row.threshold:.1%}" if row.probabilities else f"a score of {row.threshold:.3g}"
        items[f"Called {row.scored_class} above"] = above
    if row.channels and row.call:
        items["Aligned to the training instrument"] = "yes" if row.aligned else "no"
    if row.call or row.unlike_training:
        items["Like the training data"] = not row.unlike_training
    return Facts("Result", items | {"Part of the training data": row.in_training})


def model_facts(model: TrainedModel) -> Facts:
    card = model.facts
    found = card.origin.validation
    items = {
        "Name": Link(model, model.get_absolute_url()),
        "Status": model.get_status_display(),
        "Knows only": ", ".join(card.classes),
        **({"Tubes used": ", ".join(card.tubes)} if card.tubes else {}),
        "Cross-validated": sentences.figures(found, card.origin.sample_count) if found else "No",
    }
    if found and found.sensitivity is not None and found.specificity is not None:
        items |= {"Sensitivity": f"{found.sensitivity:.1%}", "Specificity": f"{found.specificity:.1%}"}
    if card.origin.recalibrations:
        items["Recalibrated on"] = ", ".join(each.cohort for each in card.origin.recalibrations)
    return Facts("Model", items)


def _marker_blocks(row: PredictionRow, model: TrainedModel) -> Iterator[Block]:
    if not row.contributions:
        return
    classes, terms = model.facts.classes, {term.marker: term.contribution for term in row.contributions}
    if row.markers:
        yield Table(
            "markers",
            "The markers that weighed most",
            ["Marker", "Value", "Is", *(f"In {name}" for name in classes), "Contribution"],
            [
                [each.marker, each.value, DIRECTIONS[each.direction], *_ranges(each.marker, model), terms[each.marker]]
                for each in row.markers
            ],
            "A channel's value is the mean of its transformed events. For each class of the training data: the median, "
            "and the range of 9 samples in 10. High and low are against the controls' range.",
            wide=True,
            number_formats={"Value": ".3g", "": ".3f"},
        )
    directions = {each.marker: DIRECTIONS[each.direction] for each in row.markers if each.direction}
    bars = [(f"{name}, {directions[name]}" if name in directions else name, term) for name, term in terms.items()]
    if len(bars) > MAX_BARS:
        rest = [term for _, term in bars[MAX_BARS - 1 :]]
        bars[MAX_BARS - 1 :] = [(f"{len(rest)} more, together", sum(rest))]
    draw = partial(draw_bars, bars=bars, quantity=f"Contribution; above 0 favours {row.scored_class}")
    note = "A long bar means that the marker weighed much, not that it is high."
    yield Figure("contributions", "What each marker contributed", draw, _terms(row, list(terms.items())), note)
    yield _terms(row, bars)


def _ranges(marker: str, model: TrainedModel) -> Iterator[str | None]:
    by_class = model.training_profile.markers.get(marker, {})
    for name in model.facts.classes:
        if name in by_class:
            low, median, high = by_class[name]
            yield f"{median:.3g} ({low:.3g} to {high:.3g})"
        else:
            yield None


def _terms(row: PredictionRow, terms: list[tuple[str, float]]) -> Table:
    note = f"They add up to the decision value, {row.decision_value:.3f}."
    rows = [*terms, ("Baseline", row.baseline)]
    return Table("terms", "Contributions", ["Marker", "Contribution"], rows, note, number_formats=NUMBER_FORMATS)


def _quality_blocks(row: PredictionRow) -> Iterator[Block]:
    if flags := [[flag.tube, flag.message, flag.serious] for flag in row.flags]:
        yield Table("flags", "Quality flags", ["Tube", "Flag", "Withholds the call"], flags, wide=True)
    if unusual := [[each.feature, each.value, each.low, each.high] for each in row.departures]:
        columns = ["Feature", "Value", "Expected from", "To"]
        yield Table("unusual", "The values farthest from what the model has seen", columns, unusual, wide=True)


def _channel_blocks(row: PredictionRow) -> Iterator[Block]:
    if not row.channels:
        return
    channels = {each.channel: _quantiles(each, row.aligned) for each in row.channels}
    rows = [[channel, name, *quantiles] for channel, own in channels.items() for name, quantiles in own.items()]
    farthest = {each.channel for each in sorted(row.channels, key=lambda each: -abs(each.shift or 0))[:CHANNELS_DRAWN]}
    bars = {channel: own for channel, own in channels.items() if channel in farthest}
    colours = ["0.6", "C1", "C0"] if row.aligned else ["0.6", "C0"]
    yield Figure(
        "channels",
        "Each channel before and after alignment" if row.aligned else "Each channel",
        partial(draw_channels, channels=bars, colours=colours),
        Table("channels", "", ["Channel", "Events", *LEVELS], rows),
        "Bars reach from 10 to 90% of the events and lines from 1 to 99%, on the recipe's scale. Training is the "
        "median training sample.",
        wide=True,
    )


def _quantiles(channel: ChannelShift, aligned: bool) -> dict[str, Quantiles]:
    found = {"Training": channel.training, "As measured": channel.before, "Aligned": channel.after if aligned else None}
    return {name: quantiles for name, quantiles in found.items() if quantiles}
