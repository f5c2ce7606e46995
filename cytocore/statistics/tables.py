"""Statistics of each tube's channels, as a table of features."""

from typing import Literal, TypeAlias, TypeVar

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.feature_names import MOMENTS
from cytocore.measurements import FeatureTable, Measurements
from cytocore.progress import Progress, counted, unreported
from cytocore.selection import channel_statistic, channels_of
from cytocore.threads import thread_map

FeatureSet: TypeAlias = Literal["means", "means_and_sds", "moments"]
Result = TypeVar("Result")


def mean_and_sd(events: FloatArray) -> FloatArray:
    if not events.shape[1]:
        return np.full((len(events), 2), np.nan)
    return np.column_stack([events.mean(axis=1, dtype=float), events.std(axis=1, ddof=1, dtype=float)])


def feature_table(data: Measurements, features: FeatureSet = "means", progress: Progress = unreported) -> FeatureTable:
    """Each channel's statistics in each tube. A table is returned as it is."""
    if isinstance(data, FeatureTable):
        return data
    statistics = MOMENTS[: {"means": 1, "means_and_sds": 2, "moments": 6}[features]]
    suffixes = [""] if features == "means" else [f":{statistic}" for statistic in statistics]
    names = [channel.name + suffix for channel in channels_of(data) for suffix in suffixes]

    def describe(sample):
        rows = [channel_statistic(sample[tube], "mean and sd 1", mean_and_sd) for tube in data.panel]
        return [value for row in rows for value in row[:, : len(statistics)].ravel()]

    rows = list(counted(thread_map(describe, data.samples), len(data), progress))
    return FeatureTable(names, np.array(rows, dtype=float).reshape(len(data), len(names)))
