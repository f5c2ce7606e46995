"""Statistics of each tube's channels, as a table of features."""

from collections.abc import Callable, Mapping
from hashlib import sha256

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.feature_names import MOMENTS
from cytocore.measurements import EventCohort, FeatureTable, Measurements, SampleError, Tube
from cytocore.progress import Progress, counted, portion, unreported
from cytocore.selection import channel_statistic, channels_of, take_channels
from cytocore.statistics.moments import SUMMARY, median_and_iqr, six_moments, summary
from cytocore.threads import one_blas_thread, thread_map


def summaries(cohort: EventCohort, progress: Progress = unreported) -> FloatArray:
    """Samples × channels × `SUMMARY`. A tube without events is refused."""
    values = _by_channel(cohort, "summary 1", summary, len(SUMMARY), progress)
    for row, column in np.argwhere(values[:, :, SUMMARY.index("count")] == 0):
        tube = channels_of(cohort)[column].tube
        raise SampleError(int(row), f"has no events in tube {tube}. Check its file and gate, or leave the sample out.")
    return values


def feature_table(data: Measurements, features: str = "means", progress: Progress = unreported) -> FeatureTable:
    """Each channel's `means`, `means_and_sds` or `moments` in each tube. A table is returned as it is."""
    if isinstance(data, FeatureTable):
        return data
    if features == "moments":
        values = _moments(data, progress)
    else:
        statistics = 1 if features == "means" else 2  # the mean and the SD come first
        values = summaries(data, progress)[:, :, :statistics]
    return _table([channel.name for channel in channels_of(data)], values)


def pooled_moments(data: Measurements, progress: Progress = unreported) -> FeatureTable:
    """Six moments of each marker. The events of a channel that every tube has are pooled over the tubes.

    Tubes that differ in no channel differ in something else, such as a stimulus, so nothing of theirs is pooled.
    """
    if isinstance(data, FeatureTable):
        return data
    channels = channels_of(data)
    labels = [[channel.label for channel in tube] for tube in data.panel.values()]
    shared = [label for label in labels[0] if all(label in others for others in labels)]
    own = np.array([channel.label not in shared for channel in channels])
    if own.all() or not own.any():
        return feature_table(data, "moments", progress)
    by_tube = _moments(data, portion(progress, 0, 0.6))
    backbone = take_channels(data, [each for label in shared for each in channels if each.label == label])

    def pool(row: int) -> FloatArray:
        tubes = [backbone.samples[row][name] for name in backbone.panel]
        # The first tube keeps the result, under a key in which the other tubes' moments stand for their events.
        key = f"pooled moments 1 {sha256(by_tube[row, ~own].tobytes()).hexdigest()}"
        return tubes[0].statistic(key, lambda first: six_moments(np.hstack([first, *(t.events() for t in tubes[1:])])))

    pooled = list(counted(thread_map(pool, range(len(data))), len(data), portion(progress, 0.6, 1)))
    values = np.hstack([np.reshape(pooled, (len(data), len(shared), len(MOMENTS))), by_tube[:, own]])
    return _table(shared + [channel.name for channel in channels if channel.label not in shared], values)


def _moments(cohort: EventCohort, progress: Progress) -> FloatArray:
    first_four = summaries(cohort, portion(progress, 0, 0.3))[:, :, :4]
    return np.dstack([first_four, _by_channel(cohort, "quartiles 1", median_and_iqr, 2, portion(progress, 0.3, 1))])


def _by_channel(
    cohort: EventCohort, key: str, compute: Callable[[FloatArray], FloatArray], width: int, progress: Progress
) -> FloatArray:
    def describe(sample: Mapping[str, Tube]) -> FloatArray:
        return np.vstack([np.empty((0, width)), *(channel_statistic(sample[t], key, compute) for t in cohort.panel)])

    with one_blas_thread():
        rows = list(counted(thread_map(describe, cohort.samples), len(cohort), progress))
    return np.reshape(rows, (len(cohort), len(channels_of(cohort)), width))


def _table(channels: list[str], values: FloatArray) -> FeatureTable:
    suffixes = [""] if values.shape[2] == 1 else [f":{statistic}" for statistic in MOMENTS[: values.shape[2]]]
    names = [channel + suffix for channel in channels for suffix in suffixes]
    return FeatureTable(names, np.ascontiguousarray(values).reshape(len(values), len(names)))
