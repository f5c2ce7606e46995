"""Moments and quartiles of each channel's events."""

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.kernels import frozen, kernel

SUMMARY = ("mean", "sd", "skew", "kurt", "least", "greatest", "count")


def summary(events: FloatArray) -> FloatArray:
    """Channels × `SUMMARY`. The SD has n − 1; skewness and excess kurtosis are bias-corrected.

    Whatever a constant channel or too few events leave undefined is 0.
    """
    values = np.zeros((len(events), len(SUMMARY)))
    if events.shape[1]:
        events = frozen(events)
        _moments(events, values)
        values[:, SUMMARY.index("least")] = events.min(axis=1)
        values[:, SUMMARY.index("greatest")] = events.max(axis=1)
        values[:, SUMMARY.index("count")] = events.shape[1]
    return values


def median_and_iqr(events: FloatArray) -> FloatArray:
    """Channels × 2. The k-th of n sorted values is the quantile (k − ½)/n, as in Biehl's features."""
    count = events.shape[1]
    places = np.clip(np.array([0.25, 0.5, 0.75]) * count - 0.5, 0, count - 1)
    neighbours = np.array([np.floor(places), np.ceil(places)], dtype=int)
    # NumPy's vectorised sort is several times as fast as its selection of several ranks.
    below, above = np.array([np.sort(channel)[neighbours] for channel in events], dtype=float).transpose(1, 2, 0)
    first, median, third = below + (above - below) * (places % 1)[:, None]
    return np.column_stack([median, third - first])


def six_moments(events: FloatArray) -> FloatArray:
    """Channels × `feature_names.MOMENTS`."""
    return np.hstack([summary(events)[:, :4], median_and_iqr(events)])


@kernel
def _moments(events: FloatArray, values: FloatArray) -> None:
    """Fill the first four columns of `SUMMARY`."""
    channels, count = events.shape
    n = float(count)
    for channel in range(channels):
        total = 0.0
        for event in range(count):
            total += events[channel, event]
        mean = total / n
        second = third = fourth = 0.0
        for event in range(count):
            deviation = events[channel, event] - mean
            square = deviation * deviation
            second += square
            third += square * deviation
            fourth += square * square
        values[channel, 0] = mean
        if second > 0.0:
            variance = second / (n - 1)
            values[channel, 1] = np.sqrt(variance)
            if count > 2:
                values[channel, 2] = n / ((n - 1) * (n - 2)) * third / (variance * np.sqrt(variance))
            if count > 3:
                spread = n * (n + 1) / (n - 1) * fourth / (variance * variance)
                values[channel, 3] = (spread - 3 * (n - 1) * (n - 1)) / ((n - 2) * (n - 3))
