"""Events under an adjustment, and how they move with it. A search asks this a hundred times for each sample."""

import math
from typing import NamedTuple

import numpy as np

from cytocore.arrays import BoolArray, FloatArray
from cytocore.kernels import kernel, subroutine

FARTHEST = 12.0  # spreads from the centre; an event beyond counts as there
# Limits of single precision, in cofactors.
STRAIGHT = 0.01  # below it, a value is nearer to its arcsinh than the logarithm's rounding is
LARGEST_SQUARED = np.float32(1e15)
LARGEST = 1e37


class Placement(NamedTuple):
    """Rows × events, in single precision. Only the bent channels have a gain, and a row in `gained` and `roots`."""

    values: FloatArray  # adjusted, in spreads from the centre, as the reference's mixture takes them
    gained: FloatArray  # linear values times the gain
    roots: FloatArray  # √(1 + gained²), by which the arcsinh has shrunk the distances between events


def place(
    linear: FloatArray, parameters: FloatArray, bent: BoolArray, centres: FloatArray, spreads: FloatArray
) -> Placement:
    """`parameters` are the rows of an `Adjustment`, and the rest are the fields of `Axes`."""
    linear = np.ascontiguousarray(linear, dtype=float)
    # arcsinh |x| = log(|x| + √(1 + x²)). NumPy's logarithm runs in vector lanes, and its arcsinh only with AVX-512.
    gained, roots, sums = _gain(linear, parameters[0], bent)
    values = _stretch_and_shift(linear, gained, np.log(sums, out=sums), parameters, bent, centres, spreads)
    return Placement(values, gained, roots)


@kernel
def _gain(linear: FloatArray, log_gains: FloatArray, bent: BoolArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    shape = bent.sum(), linear.shape[1]
    gained, roots, sums = np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(shape, np.float32)
    row = 0
    for channel in range(len(linear)):
        if bent[channel]:
            gain = math.exp(log_gains[channel])
            for event in range(linear.shape[1]):
                value = np.float32(min(max(linear[channel, event] * gain, -LARGEST), LARGEST))
                root = max(np.sqrt(np.float32(1) + min(abs(value), LARGEST_SQUARED) ** 2), abs(value))
                gained[row, event], roots[row, event], sums[row, event] = value, root, abs(value) + root
            row += 1
    return gained, roots, sums


@kernel
def _stretch_and_shift(
    linear: FloatArray,
    gained: FloatArray,
    logs: FloatArray,
    parameters: FloatArray,
    bent: BoolArray,
    centres: FloatArray,
    spreads: FloatArray,
) -> FloatArray:
    values, row = np.empty(linear.shape, np.float32), 0
    for channel in range(len(linear)):
        factor = math.exp(parameters[1, channel]) / spreads[channel]
        centre, shift = centres[channel], parameters[2, channel]
        if bent[channel]:
            for event in range(linear.shape[1]):
                straight, curved = gained[row, event], math.copysign(logs[row, event], gained[row, event])
                arcsinh = straight if abs(straight) < STRAIGHT else curved
                values[channel, event] = _within_reach((arcsinh - centre) * factor + shift)
            row += 1
        else:
            for event in range(linear.shape[1]):
                values[channel, event] = _within_reach((linear[channel, event] - centre) * factor + shift)
    return values


@subroutine
def _within_reach(value: float) -> float:
    return min(max(value, -FARTHEST), FARTHEST)


@kernel
def add_derivatives(
    placement: Placement,
    parameters: FloatArray,
    bent: BoolArray,
    spreads: FloatArray,
    pulls: FloatArray,
    precisions: FloatArray,
    correlations: FloatArray,
    gradient: FloatArray,
    curvature: FloatArray,
) -> None:
    """Add the Gauss-Newton derivatives, by the flattened parameters, of the mean of some score of each event.

    `pulls` and `precisions` are that score's gradient and curvature along each channel, and `correlations` say how
    much of the curvature two channels share.
    """
    values, gained, roots = placement
    channels, count = values.shape
    # How each event moves with each parameter: with the gains, then with the stretches, and then with the shifts.
    moves = np.empty((len(gained) + 2 * channels, count), np.float32)
    parameter_of, row = np.empty(len(moves), np.int64), 0
    for channel in range(channels):
        factor = np.float32(math.exp(parameters[1, channel]) / spreads[channel])
        shift = np.float32(parameters[2, channel])
        by_stretch, by_shift = len(gained) + channel, len(gained) + channels + channel
        parameter_of[by_stretch], parameter_of[by_shift] = channels + channel, 2 * channels + channel
        in_reach = moves[by_shift]
        for event in range(count):
            in_reach[event] = np.float32(abs(values[channel, event]) < np.float32(FARTHEST))
        for event in range(count):
            moves[by_stretch, event] = in_reach[event] * (values[channel, event] - shift)
        if bent[channel]:
            parameter_of[row] = channel
            for event in range(count):
                moves[row, event] = in_reach[event] * factor * (gained[row, event] / roots[row, event])
            row += 1
    for row in range(len(moves)):
        first, total = parameter_of[row], np.float32(0)
        channel = first % channels
        for event in range(count):
            total += moves[row, event] * pulls[channel, event]
            moves[row, event] *= np.sqrt(precisions[channel, event])
        gradient[first] += total / count
        for other in range(row + 1):
            second, total = parameter_of[other], np.float32(0)
            for event in range(count):
                total += moves[row, event] * moves[other, event]
            curvature[first, second] += total / count * correlations[channel, second % channels]
            curvature[second, first] = curvature[first, second]
