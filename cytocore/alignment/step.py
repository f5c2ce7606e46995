"""Alignment as a fitted step of a model. The training samples define the scale, and so stay as they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from cytocore.alignment.landmarks import LEVELS, landmarks_of
from cytocore.alignment.reference import SEARCHED_EVENTS, Pool, Reference
from cytocore.alignment.tubes import AdjustedTube, TubeAlignment, some_events
from cytocore.arrays import FloatArray, IntArray, evenly
from cytocore.measurements import EventCohort, Measurements, Tube
from cytocore.predictors.linear import standardisation, standardised
from cytocore.predictors.needs import Needs
from cytocore.predictors.steps import Prepared, Step
from cytocore.selection import channel_statistic
from cytocore.threads import thread_map

FEWEST_PATIENTS = 5
FEWEST_EVENTS = 200  # in a tube that is to show its instrument's scale
TYPICAL_SAMPLES = 24
UNUSUAL_SAMPLES = 10
SAMPLES_TRIED = 20  # of those, to see whether their calls survive alignment
MOST_CHANNELS = 128  # in a tube; the cost grows with their square
LEAST_AGREEMENT = 0.8
FAR_OUT = 3.0  # SDs beyond every training sample's landmark
CHANNELS_MOVED = 3  # by another instrument; a patient's own cells move one or two


@dataclass(frozen=True)
class Alignment(Step):
    """What a model stores: for each tube that it reads, a reference and the limits of what can be aligned to it."""

    kind: ClassVar[str] = "alignment"
    changes_training: ClassVar[bool] = False

    # A tube comes whole and then, if the model reads fewer channels, with only those. The first that fits is used.
    tubes: list[TubeAlignment]
    agreement: float  # the share of each class's training samples that keep their call once aligned, on average

    @property
    def is_safe(self) -> bool:
        """Where a disease moves every cell, alignment takes it for the instrument and erases it."""
        return self.agreement >= LEAST_AGREEMENT

    def apply(self, data: Measurements) -> Prepared:
        assert isinstance(data, EventCohort)
        usable: dict[str, tuple[TubeAlignment, list[int]]] = {}
        for tube in self.tubes:
            if found := tube.find_in(data.panel):
                usable.setdefault(found[0], (tube, found[1]))

        def prepare(sample: Mapping[str, Tube]) -> tuple[Mapping[str, Tube], str | None]:
            outcomes = {name: tube.prepare(sample[name], rows, self.is_safe) for name, (tube, rows) in usable.items()}
            reasons = [reason for _, reason in outcomes.values() if reason]
            return {**sample, **{name: tube for name, (tube, _) in outcomes.items()}}, reasons[0] if reasons else None

        prepared = list(thread_map(prepare, data.samples))
        return Prepared(EventCohort(data.panel, [each for each, _ in prepared]), [reason for _, reason in prepared])


@dataclass(frozen=True)
class TrainingScale(Step):
    """Alignment while it is being learned. Most folds hold out no shifted sample, so references are made on demand."""

    kind: ClassVar[str] = "alignment"
    changes_training: ClassVar[bool] = False

    training: EventCohort
    classes: IntArray
    patients: IntArray
    references: dict[str, Reference] = field(default_factory=dict)

    def apply(self, data: Measurements) -> Prepared:
        """Align the tubes in which several channels have a landmark far from every training sample's."""
        assert isinstance(data, EventCohort)
        samples = [dict(sample) for sample in data.samples]
        for name, channels in self.training.panel.items():
            usual = np.array([_landmarks(sample[name]) for sample in self.training.samples])
            usual = usual[np.isfinite(usual[:, 0, 0])]
            if len(usual) < FEWEST_PATIENTS or len(channels) > MOST_CHANNELS:
                continue
            # Of a landmark that never varies, any change would be many SDs.
            least_sd = np.ptp(np.median(usual, axis=0), axis=1, keepdims=True) / 40
            reach = FAR_OUT * np.hypot(usual.std(axis=0), least_sd)
            low, high = usual.min(axis=0) - reach, usual.max(axis=0) + reach
            new = np.reshape([_landmarks(sample[name]) for sample in samples], (len(samples), *low.shape))
            moved = (((new < low) | (new > high)) & (reach > 0)).any(axis=2)
            for row in np.flatnonzero(moved.sum(axis=1) >= min(CHANNELS_MOVED, len(channels))):
                samples[row][name] = self._aligned(samples[row][name], name)
        return Prepared.unchanged(EventCohort(data.panel, samples))

    def finished(self, needs: Needs, calls: Callable[[Measurements], IntArray]) -> Step | None:
        tubes = [name for name in needs.tubes if len(self.training.panel[name]) <= MOST_CHANNELS]
        if not tubes:
            return None
        rows = self._chosen_rows(tubes)
        if len(np.unique(self.patients[rows])) < FEWEST_PATIENTS:
            return None
        tried = self.training.take(rows[:SAMPLES_TRIED])
        aligned = [dict(sample) for sample in tried.samples]
        stored = []
        for name in tubes:
            own, whole = [self.training.samples[row][name] for row in rows], list(self.training.panel[name])
            alignment, trials = TubeAlignment.learn(own, whole, whole, self.patients[rows], len(tubes))
            stored.append(alignment)
            if (read := [channel for channel in whole if channel in needs.channels]) != whole:
                stored.append(TubeAlignment.learn(own, whole, read, self.patients[rows], len(tubes))[0])
            for sample, trial in zip(aligned, trials, strict=False):
                # As if it came from an instrument of unknown gains.
                found = trial.search.keeping_markers(trial.search.best(blind=True)).adjustment
                sample[name] = alignment.adjusted(sample[name], range(len(whole)), found)
        agree, classes = calls(tried) == calls(EventCohort(tried.panel, aligned)), self.classes[rows[:SAMPLES_TRIED]]
        return Alignment(stored, float(np.mean([agree[classes == code].mean() for code in np.unique(classes)])))

    def _aligned(self, tube: Tube, name: str) -> Tube:
        channels = self.training.panel[name]
        if name not in self.references:
            samples = [some_events(self.training.samples[row][name]) for row in self._chosen_rows([name])]
            self.references[name] = Pool(samples, [channel.scale for channel in channels]).reference
        reference = self.references[name]
        return AdjustedTube(tube, tuple(range(len(channels))), reference.axes, reference.adjustment(some_events(tube)))

    def _chosen_rows(self, tubes: Sequence[str]) -> IntArray:
        """Samples with enough events in these tubes. The classes take turns, so that a rare one is in the reference.

        Some of the most unusual are added, since limits that typical samples set would withhold too many new ones.
        """
        landmarks = np.array([np.vstack([_landmarks(own[tube]) for tube in tubes]) for own in self.training.samples])
        rows = np.flatnonzero(np.isfinite(landmarks).all(axis=(1, 2)))
        turns = np.empty(len(rows))
        for code in np.unique(self.classes):
            own = self.classes[rows] == code
            turns[own] = np.random.default_rng(0).permutation(np.count_nonzero(own))
        typical = rows[np.argsort(turns, kind="stable")[:TYPICAL_SAMPLES]]
        if len(typical) == len(rows):
            return typical
        oddness = np.log1p(standardised(landmarks[rows], *standardisation(landmarks[rows])) ** 2).sum(axis=(1, 2))
        oddest = rows[np.argsort(-oddness, kind="stable")[len(rows) // 100 :]]  # the very oddest may be spoiled
        return np.concatenate([typical, oddest[~np.isin(oddest, typical)][:UNUSUAL_SAMPLES]])


def learn_alignment(data: Measurements, classes: IntArray, patients: IntArray, seed: int) -> Step | None:
    if not isinstance(data, EventCohort) or len(np.unique(patients)) < FEWEST_PATIENTS:
        return None
    return TrainingScale(data, classes, patients)


def _landmarks(tube: Tube) -> FloatArray:
    """Not numbers where the events are too few."""

    def compute(events: FloatArray) -> FloatArray:
        if events.shape[1] < FEWEST_EVENTS:
            return np.full((len(events), len(LEVELS)), np.nan)
        return landmarks_of(evenly(events, SEARCHED_EVENTS))

    return channel_statistic(tube, "landmarks 1", compute)
