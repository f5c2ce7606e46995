"""The arithmetic that all Gaussian mixtures of events share. Events are channels × events.

A log density is linear in the products of an event's channels, so one matrix product serves every component, and
another gives their moments. scikit-learn's mixture loops over components, which takes several times as long.
"""

from functools import cache

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.kernels import kernel

BLOCK_EVENTS = 2048  # whose products are held at once
LEAST_LOG_SHARE = np.float32(-30)  # smaller floats are slow to compute with


def blocks(events: FloatArray) -> list[slice]:
    return [slice(first, first + BLOCK_EVENTS) for first in range(0, events.shape[1], BLOCK_EVENTS)]


def monomials(events: FloatArray) -> FloatArray:
    """A row of ones, the channels, and the product of each pair of channels."""
    return _products(np.array(events, np.float32, order="C"))


def distance_coefficients(means: FloatArray, precisions: FloatArray) -> FloatArray:
    """Components × monomials, whose product with `monomials` is the squared Mahalanobis distance."""
    pulls = np.einsum("kcd,kd->kc", precisions, means)
    first, second = _pairs(means.shape[1])
    products = precisions[:, first, second] * np.where(first == second, 1, 2)
    return np.column_stack([(pulls * means).sum(axis=1), -2 * pulls, products])


def split_totals(totals: FloatArray, channels: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """From each component's total of the monomials: its number of events, their sum and their sum of products."""
    first, second = _pairs(channels)
    products = np.empty((len(totals), channels, channels))
    products[:, first, second] = products[:, second, first] = totals[:, 1 + channels :]
    return totals[:, 0], totals[:, 1 : 1 + channels], products


def to_shares(log_densities: FloatArray, log_weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Turn components × events of log densities into each event's shares, in place.

    Gives each component's mean share, and each event's log density in the whole mixture.
    """
    largest = _weigh(log_densities, log_weights)
    totals, mean_shares = _normalise(np.exp(log_densities, out=log_densities))
    return mean_shares, largest + np.log(totals)


def warm_up() -> None:
    """Compile the kernels, or load them, before a user waits."""
    to_shares(monomials(np.ones((1, 1))), np.zeros(3))


@cache
def _pairs(channels: int) -> tuple[IntArray, ...]:
    return np.triu_indices(channels)


@kernel
def _products(events: FloatArray) -> FloatArray:
    channels, count = events.shape
    terms = np.empty(((channels + 1) * (channels + 2) // 2, count), np.float32)
    for event in range(count):
        terms[0, event] = 1
    row = 1 + channels
    for first in range(channels):
        for event in range(count):
            terms[1 + first, event] = events[first, event]
        for second in range(first, channels):
            for event in range(count):
                terms[row, event] = events[first, event] * events[second, event]
            row += 1
    return terms


@kernel
def _weigh(log_densities: FloatArray, log_weights: FloatArray) -> FloatArray:
    """Add the components' log weights, and take off each event's largest sum, which is returned."""
    components, count = log_densities.shape
    largest = np.empty(count, np.float32)
    for event in range(count):
        largest[event] = -np.inf
    for component in range(components):
        log_weight = np.float32(log_weights[component])
        for event in range(count):
            log_densities[component, event] += log_weight
            largest[event] = max(largest[event], log_densities[component, event])
    for component in range(components):
        for event in range(count):
            log_densities[component, event] = max(log_densities[component, event] - largest[event], LEAST_LOG_SHARE)
    return largest


@kernel
def _normalise(shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Make each event's shares add up to 1. Gives what they added up to, and each component's mean share."""
    components, count = shares.shape
    totals, means = np.empty(count, np.float32), np.empty(components)
    for event in range(count):
        totals[event] = 0
    for component in range(components):
        for event in range(count):
            totals[event] += shares[component, event]
    for component in range(components):
        total = np.float32(0)
        for event in range(count):
            shares[component, event] /= totals[event]
            total += shares[component, event]
        means[component] = total / count
    return totals, means
