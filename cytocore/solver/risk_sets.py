"""Who is still at risk at each time, and what follows from that for any scores. Ties are Breslow's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.targets import Survival


@dataclass(frozen=True)
class RiskSets:
    """The samples, latest first. Those at risk at a time are then a run from the start."""

    order: IntArray
    time: FloatArray
    event: FloatArray
    events_at: FloatArray  # each time's count of events, at the last sample of that time

    @classmethod
    def of(cls, survival: Survival) -> "RiskSets":
        order = np.argsort(-survival.time, kind="stable")
        time, event = survival.time[order], survival.event[order].astype(float)
        last_of_time = np.searchsorted(-time, -time, side="right") - 1
        return cls(order, time, event, np.bincount(last_of_time, event, len(time)).astype(float))

    @property
    def saturated_loss(self) -> float:
        """What ties leave of the loss, however good the scores."""
        return float(self.events_at @ np.log(np.maximum(self.events_at, 1)))

    def loss(self, scores: FloatArray) -> FloatArray:
        """The negative partial log-likelihood. Samples are on the last axis, in their original order."""
        scores = scores.take(self.order, axis=-1) - scores.max(axis=-1, keepdims=True)
        at_risk = np.maximum(np.exp(scores).cumsum(axis=-1), np.finfo(float).tiny)
        return np.log(at_risk) @ self.events_at - scores @ self.event

    def hazard_steps(self, scores: FloatArray) -> FloatArray:
        """At each sample in `order`, the rise in the cumulative hazard of a score of 0."""
        return self.events_at / np.exp(scores[self.order]).cumsum()

    def null_residuals(self) -> FloatArray:
        """Each sample's event, less what it would expect if all had the same hazard, in their original order."""
        expected = self.hazard_steps(np.zeros(len(self.order)))[::-1].cumsum()[::-1]
        return (self.event - expected)[np.argsort(self.order)]


@dataclass(frozen=True)
class BaselineHazard:
    """Breslow's estimate of the cumulative hazard of a score of 0."""

    times: FloatArray  # of the events, rising
    cumulative: FloatArray  # from each of these times on
    follow_up: float  # the longest; nothing is known beyond it

    def __post_init__(self) -> None:
        if self.times.ndim != 1 or self.times.shape != self.cumulative.shape:
            raise ValueError("the baseline hazard needs one value for each time")
        if (np.diff(self.times) <= 0).any() or (np.diff(self.cumulative, prepend=0) < 0).any():
            raise ValueError("the baseline hazard and its times must rise")

    @classmethod
    def of(cls, survival: Survival, scores: FloatArray) -> "BaselineHazard":
        sets = RiskSets.of(survival)
        rising = np.flatnonzero(sets.events_at)[::-1]
        return cls(sets.time[rising], sets.hazard_steps(scores)[rising].cumsum(), float(sets.time[0]))

    def check_times(self, times: ArrayLike) -> FloatArray:
        times = np.atleast_1d(np.asarray(times, dtype=float))
        if not ((times >= 0) & (times <= self.follow_up)).all():
            raise InputError(
                f"The model's patients were followed for at most {self.follow_up:g}. Choose a time from 0 to that.",
                field="time",
            )
        return times

    def risk(self, scores: FloatArray, times: ArrayLike) -> FloatArray:
        """Samples × times: the probability of the event by each time."""
        cumulative = np.append(0, self.cumulative)[np.searchsorted(self.times, self.check_times(times), side="right")]
        return -np.expm1(-np.outer(np.exp(np.minimum(scores, 600)), cumulative))
