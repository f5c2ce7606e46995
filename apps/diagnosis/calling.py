"""Each sample's call, or why it is withheld. Nothing here depends on which other samples are scored."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from apps.analyses.datasets import Member, QualityFlag
from apps.diagnosis.application import Application
from apps.diagnosis.readings import channel_shifts, marker_values, read_marker, usual_ranges
from apps.diagnosis.results.applying import Contribution, PredictionRow, UnusualValue
from apps.diagnosis.results.learning import Share
from cytocore.arrays import FloatArray
from cytocore.measurements import EventCohort, Measurements, Tube
from cytocore.predictors.model import Contributions, Predictions
from cytocore.predictors.novelty import Departure
from cytocore.selection import listed, take_channels
from cytocore.threads import thread_map

MARKERS_READ = 20
WAYS_OUT = {
    "backbone": "Move the tube to its sample or exclude it",
    "concatenated": "Import each sample's own file",
    "duplicate": "Exclude the tube that is wrong",
}


class Scored(Struct):
    row: PredictionRow
    # What the model gave, even if that is withheld; tests of the model need it. None if it could not be asked.
    scores: float | list[float] | None = None
    is_sound: bool = False  # nothing is wrong with the sample, though its values may be new to the model


def call_samples(application: Application, members: Sequence[Member], data: Measurements) -> list[Scored]:
    scored = [Scored(_described(application, member)) for member in members]
    if isinstance(data, EventCohort):
        fewest = application.model.training_profile.fewest_events
        for each, counts in zip(scored, thread_map(_event_counts, data.samples), strict=True):
            each.row.flags = _with_counts(each.row.flags, counts, fewest)
    for each in scored:
        each.row.withheld = " ".join(_flag_reason(flag) for flag in each.row.flags if flag.serious) or None
    if places := [place for place, each in enumerate(scored) if not each.row.withheld]:
        _score(application, [scored[place] for place in places], data.take(places))
    return scored


def _described(application: Application, member: Member) -> PredictionRow:
    roster = application.roster
    return PredictionRow(
        **member.ids,
        in_training=bool(application.shared(member)) or application.recognition.has_acquisition(member),
        flags=roster.dataset.flags(member, roster.tubes),
        doubts=roster.dataset.mismatches([member], roster.tubes),
    )


def _event_counts(sample: Mapping[str, Tube]) -> dict[str, int]:
    return {name: tube.events().shape[1] for name, tube in sample.items()}


def _with_counts(flags: Sequence[QualityFlag], counts: Mapping[str, int], fewest: int) -> list[QualityFlag]:
    """What counts is not one file's events, but those that the model gets of all the replicates."""
    sparse = [
        QualityFlag(tube, "few_events", f"It has too few events: {count}, of at least {fewest} needed.", serious=True)
        for tube, count in counts.items()
        if count < fewest
    ]
    return [*sparse, *(flag for flag in flags if flag.code != "few_events")]


def _flag_reason(flag: QualityFlag) -> str:
    way_out = WAYS_OUT.get(flag.code, "Acquire the tube again")
    return f"Tube {flag.tube}: {flag.message} {way_out}, then score the sample again."


def _score(application: Application, scored: Sequence[Scored], data: Measurements) -> None:
    predictor, profile = application.model.predictor, application.model.training_profile
    prepared = predictor.prepare(data)
    predictions, contributions = predictor.predictions(prepared), predictor.contributions(prepared)
    values, shares = marker_values(prepared.data), predictor.shares(prepared).tolist()
    usual = usual_ranges(profile, application.card.classes)
    populations = [population.name for population in predictor.populations()]
    if isinstance(data, EventCohort) and isinstance(prepared.data, EventCohort):
        shifts = channel_shifts(take_channels(data, predictor.needs_.channels), prepared.data, profile)
        for each, own in zip(scored, shifts, strict=True):
            each.row.channels = own
    for place, (each, departures) in enumerate(zip(scored, predictor.departures(prepared), strict=True)):
        row = each.row
        each.scores, each.is_sound = predictions.scores[place].tolist(), not predictions.withheld[place]
        row.departures = [UnusualValue(own.feature, own.value, own.low, own.high) for own in departures]
        row.withheld = predictions.withheld[place] or _departure_reason(departures)
        row.unlike_training = bool(row.withheld)
        if not row.withheld:
            _call(row, application.card.classes, predictions, contributions, place)
            row.threshold = predictor.shown_threshold
            row.populations = list(map(Share, populations, shares[place]))
            row.markers = [
                read_marker(marker, value, usual.get(marker))
                for marker, value in _leading(row.contributions, values, place)
            ]
    if (time := application.risk_time) is not None and (follow_up := application.card.origin.follow_up):
        for each, risk in zip(scored, predictor.risk_at(prepared, time)[:, 0].tolist(), strict=True):
            if each.row.call:
                each.row.risk, each.row.time, each.row.time_unit = risk, time, follow_up.unit


def _call(
    row: PredictionRow, classes: Sequence[str], predictions: Predictions, contributions: Contributions, place: int
) -> None:
    """The score and the contributions are those of the positive class or, among many classes, of the call."""
    call = int(predictions.calls[place])
    row.call, row.scored_class = classes[call], classes[1 if len(classes) == 2 else call]
    column = () if len(classes) == 2 else (call,)
    row.score = row.decision_value = float(predictions.scores[(place, *column)])
    if predictions.probabilities is not None:
        row.probabilities = dict(zip(classes, predictions.probabilities[place].tolist(), strict=True))
        row.score = row.probabilities[row.scored_class]
    row.baseline, terms = float(np.asarray(contributions.baseline)[column]), contributions.values[place].T[column]
    order = np.argsort(-np.abs(terms), kind="stable")
    names = [contributions.names[term] for term in order.tolist()]
    row.contributions = list(map(Contribution, names, terms[order].tolist()))


def _leading(
    terms: Sequence[Contribution], values: Mapping[str, FloatArray], place: int
) -> Iterator[tuple[str, float]]:
    for term in terms[:MARKERS_READ]:
        if term.marker in values:
            yield term.marker, float(values[term.marker][place])


def _departure_reason(departures: Sequence[Departure]) -> str | None:
    if not departures:
        return None
    return (
        f"The sample is unlike the training data, most in {listed((each.feature for each in departures), limit=3)}. "
        "Check its values and their units. If your samples differ like this as a rule, recalibrate the model on some "
        "whose diagnosis is known."
    )
