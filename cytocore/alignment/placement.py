"""Events under an adjustment, and how they move with it. A search asks this a hundred times for each sample."""

import math
from typing import NamedTuple

import numpy as np

from cytocore.arrays import BoolArray, FloatArray
from cytocore.kernels import kernel

FARTHEST = 12.0  # spreads from the centre; an event beyond counts as there
# Limits of single precision, in cofactors.
STRAIGHT = 0.01  # below it, a value is nearer to its arcsinh than the logarithm's rounding is
LARGEST_SQUARED = np.float32(1e15)
LARGEST = 1e37


class Placement(NamedTuple):
    """Each is channels × events, in single precision."""

    values: FloatArray  # adjusted, in spreads from the centre, as the reference's mixture takes them
    gained: FloatArray  # linear values times the gain, or 0 in a channel that has none
    roots: FloatArray  # √(1 + gained²), by which the arcsinh has shrunk the distances between events


def place(
    linear: FloatArray, parameters: FloatArray, bent: BoolArray, centres: FloatArray, spreads: FloatArray
) -> Placement:
    """`parameters` are the rows of an `Adjustment`, and the rest are the fields of `Axes`."""
    linear = np.ascontiguousarray(linear, dtype=float)
    placement = Placement(*np.empty((3, *linear.shape), np.float32))
    # arcsinh |x| = log(|x| + √(1 + x²)). NumPy's logarithm runs in vector lanes, and its arcsinh only with AVX-512.
    _gain(linear, parameters[0], bent, placement.gained, placement.roots, placement.values)
    np.log(placement.values, out=placement.values)
    _stretch_and_shift(linear, parameters, bent, centres, spreads, placement.gained, placement.values)
    return placement


@kernel
def _gain(
    linear: FloatArray, log_gains: FloatArray, bent: BoolArray, gained: FloatArray, roots: FloatArray, sums: FloatArray
) -> None:
    for channel in range(len(linear)):
        gain = math.exp(log_gains[channel]) if bent[channel] else 0.0
        for event in range(linear.shape[1]):
            value = np.float32(min(max(linear[channel, event] * gain, -LARGEST), LARGEST))
            root = max(np.sqrt(np.float32(1) + min(abs(value), LARGEST_SQUARED) ** 2), abs(value))
            gained[channel, event], roots[channel, event], sums[channel, event] = value, root, abs(value) + root


@kernel
def _stretch_and_shift(
    linear: FloatArray,
    parameters: FloatArray,
    bent: BoolArray,
    centres: FloatArray,
    spreads: FloatArray,
    gained: FloatArray,
    values: FloatArray,
) -> None:
    """`values` comes in as the arcsinh of the size of `gained`."""
    for channel in range(len(linear)):
        factor, shift = math.exp(parameters[1, channel]) / spreads[channel], parameters[2, channel]
        is_bent, centre = bent[channel], centres[channel]
        for event in range(linear.shape[1]):
            # Everything is read before anything is chosen, so that the loop has no branch.
            own, unbent = gained[channel, event], linear[channel, event]
            curved = math.copysign(values[channel, event], own)
            arcsinh = own if abs(own) < STRAIGHT else curved
            value = arcsinh if is_bent else unbent
            values[channel, event] = min(max((value - centre) * factor + shift, -FARTHEST), FARTHEST)


@kernel
def add_derivatives(
    placement: Placement,
    parameters: FloatArray,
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
    moves = np.empty((3 * channels, count), np.float32)  # of each event, by each parameter
    for channel in range(channels):
        factor = np.float32(math.exp(parameters[1, channel]) / spreads[channel])
        shift = np.float32(parameters[2, channel])
        for event in range(count):
            in_reach = np.float32(abs(values[channel, event]) < np.float32(FARTHEST))
            moves[channel, event] = in_reach * factor * (gained[channel, event] / roots[channel, event])
        for event in range(count):
            in_reach = np.float32(abs(values[channel, event]) < np.float32(FARTHEST))
            moves[channels + channel, event] = in_reach * (values[channel, event] - shift)
        for event in range(count):
            moves[2 * channels + channel, event] = np.float32(abs(values[channel, event]) < np.float32(FARTHEST))
    for first in range(len(moves)):
        channel, total = first % channels, np.float32(0)
        for event in range(count):
            total += moves[first, event] * pulls[channel, event]
            moves[first, event] *= np.sqrt(precisions[channel, event])
        gradient[first] += total / count
        for second in range(first + 1):
            total = np.float32(0)
            for event in range(count):
                total += moves[first, event] * moves[second, event]
            curvature[first, second] += total / count * correlations[channel, second % channels]
            curvature[second, first] = curvature[first, second]
