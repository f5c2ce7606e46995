"""A sample's markers and channels, beside those of the training samples."""

from collections.abc import Sequence

import numpy as np

from apps.diagnosis.cards import FEWEST_EVENTS, Profile, Quantiles, Range
from apps.diagnosis.results.applying import ChannelShift, Direction, MarkerReading
from cytocore.alignment.landmarks import shown_quantiles
from cytocore.arrays import FloatArray
from cytocore.feature_names import parse_feature
from cytocore.measurements import EventCohort, Measurements
from cytocore.predictors.base import Predictor
from cytocore.selection import channels_of
from cytocore.statistics.moments import SUMMARY
from cytocore.statistics.tables import feature_table, summaries
from cytocore.targets import Classes, Target, is_control
from cytocore.threads import thread_map

MOST_MARKERS = 2000  # whose ranges a model stores; one on all genes reads ten times as many
SAMPLES_SHOWN = 64  # whose median gives each channel's quantiles


def profile_of(predictor: Predictor, training: Measurements, target: Target, classes: Sequence[str]) -> Profile:
    prepared = predictor.as_trained(training)
    data, weights = prepared.data, predictor.weights()
    codes = target.codes if isinstance(target, Classes) else predictor.predictions(prepared).calls
    values = marker_values(data)
    weightiest = (parse_feature(weights.names[at]).channel for at in np.argsort(-weights.magnitudes, kind="stable"))
    names = [each for each in dict.fromkeys([*weightiest, *values]) if each in values][:MOST_MARKERS]
    table = np.reshape([values[marker] for marker in names], (len(names), len(codes)))
    markers: dict[str, dict[str, Range]] = {marker: {} for marker in names}
    for code in np.unique(codes):
        ranges = np.quantile(table[:, codes == code], [0.05, 0.5, 0.95], axis=1).T
        for marker, (low, median, high) in zip(names, ranges.tolist(), strict=True):
            markers[marker][classes[code]] = low, median, high
    if not isinstance(data, EventCohort) or not data.panel:
        return Profile(markers)
    usual = np.median(_quantiles(data.take(range(0, len(data), len(data) // SAMPLES_SHOWN + 1))), axis=0)
    channels = {channel.name: tuple(own) for channel, own in zip(channels_of(data), usual.tolist(), strict=True)}
    counts = summaries(data)[:, :, SUMMARY.index("count")].min(axis=1)
    return Profile(markers, channels, int(np.clip(np.quantile(counts, 0.05) / 2, 1, FEWEST_EVENTS)))


def marker_values(data: Measurements) -> dict[str, FloatArray]:
    """Each sample's mean of a channel or value in a table, by the names that contributions have."""
    table, values = feature_table(data), {}
    features = [parse_feature(name) for name in table.names]
    for column, feature in enumerate(features):
        if feature.channel not in values or feature.statistic == "mean":
            values[feature.channel] = table.values[:, column]
    if isinstance(data, EventCohort):  # a model may pool a channel that all its tubes have
        for label in {feature.label for feature in features}:
            columns = [column for column, feature in enumerate(features) if feature.label == label]
            values.setdefault(label, table.values[:, columns].mean(axis=1))
    return values


def usual_ranges(profile: Profile, classes: Sequence[str]) -> dict[str, Range]:
    """Each marker's range in the controls."""
    control = control_class(classes)
    return {
        marker: ranges[control] if control in ranges else _whole_range(list(ranges.values()))
        for marker, ranges in profile.markers.items()
        if ranges
    }


def read_marker(marker: str, value: float, usual: Range | None) -> MarkerReading:
    return MarkerReading(marker=marker, value=value, direction=_direction(value, usual) if usual else None)


def control_class(classes: Sequence[str]) -> str | None:
    return classes[0] if len(classes) == 2 else next(filter(is_control, classes), None)


def channel_shifts(measured: EventCohort, prepared: EventCohort, profile: Profile) -> list[list[ChannelShift]]:
    """For each sample. Both have the same channels."""
    names = [channel.name for channel in channels_of(prepared)]
    return [
        [_shift(name, tuple(was), tuple(now), profile) for name, was, now in zip(names, before, after, strict=True)]
        for before, after in zip(_quantiles(measured).tolist(), _quantiles(prepared).tolist(), strict=True)
    ]


def _shift(name: str, before: Quantiles, after: Quantiles, profile: Profile) -> ChannelShift:
    training, shift = profile.channels.get(name), None
    if training and training[-1] > training[0]:
        shift = float(np.median(np.subtract(before, training)) / (training[-1] - training[0]))
    return ChannelShift(
        channel=name, training=training, before=before, after=after, aligned=before != after, shift=shift
    )


def _quantiles(cohort: EventCohort) -> FloatArray:
    """Samples × channels × levels."""
    rows = thread_map(
        lambda sample: [row for tube in cohort.panel for row in shown_quantiles(sample[tube])], cohort.samples
    )
    return np.array(list(rows))


def _whole_range(ranges: Sequence[Range]) -> Range:
    """Where no class is a control, the span of the classes' medians stands for the usual."""
    medians = sorted(median for _, median, _ in ranges)
    return medians[0], medians[len(medians) // 2], medians[-1]


def _direction(value: float, usual: Range) -> Direction:
    if value < usual[0]:
        return "low"
    return "high" if value > usual[-1] else "within"
