"""What some samples say about their instrument's scale, and how another sample is brought onto it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cytocore.alignment.axes import Adjustment, Axes
from cytocore.alignment.landmarks import LEVELS, Landmarks, landmarks_of
from cytocore.alignment.mixture import Mixture, Tally, share_out
from cytocore.alignment.search import FINE_STEPS, Search
from cytocore.arrays import FloatArray, evenly
from cytocore.flow.scales import Scale

POOLED_EVENTS = 12_000
SEARCHED_EVENTS = 1024  # enough for a call
MANY_EVENTS = 4096  # where single cells are to be compared
FEWEST_EVENTS = 30  # below it a sample says nothing of its instrument


@dataclass(frozen=True)
class Reference:
    """Arrays of events are channels × events."""

    axes: Axes
    mixture: Mixture
    landmarks: Landmarks
    # The mixture is a little wider than its events, so even they would be adjusted: by this, which is taken off.
    bias: Adjustment

    def __post_init__(self) -> None:
        channels = len(self.axes.scales)
        fitting = self.mixture.means.shape[1] == channels and self.landmarks.centres.shape == (channels, len(LEVELS))
        if not fitting or self.bias.as_array().shape != (3, channels):
            raise ValueError("the parts of the reference are of different channels")

    def search(self, events: FloatArray, at_most: int = SEARCHED_EVENTS) -> Search:
        linear = self.axes.linear(evenly(events, at_most))
        return Search(self.axes, self.mixture, self.landmarks, linear, landmarks_of(linear))

    def adjustment(self, events: FloatArray, at_most: int = SEARCHED_EVENTS) -> Adjustment:
        search = self.search(events, at_most)
        return search.keeping_markers(search.best()).adjustment - self.bias


class Pool:
    """Equally many events of each sample, from which a reference is learned."""

    def __init__(self, samples: Sequence[FloatArray], scales: Sequence[Scale | None]) -> None:
        parts = [evenly(events, max(POOLED_EVENTS // len(samples), FEWEST_EVENTS)) for events in samples]
        pooled = np.hstack(parts)
        axes, none = Axes.of(pooled, scales), Adjustment.none(len(pooled))
        self._edges = np.cumsum([0, *(part.shape[1] for part in parts)])
        self._placed = axes.placed(axes.linear(pooled), none)
        self._shares = share_out(self._placed)
        self._tally = Tally.of(self._placed, self._shares)
        landmarks = [
            axes.placed(axes.linear(landmarks_of(evenly(events, SEARCHED_EVENTS))), none) for events in samples
        ]
        biased = Reference(axes, self._tally.mixture(), Landmarks.of(np.array(landmarks)), none)
        own = biased.search(pooled, POOLED_EVENTS // 2).climb(none, biased.mixture.weights, FINE_STEPS)
        self.reference = replace(biased, bias=own.adjustment)

    def without(self, samples: Sequence[int]) -> Reference:
        """The reference as these samples would meet it if they were new: with their own cells taken out."""
        own = np.concatenate([np.arange(self._edges[sample], self._edges[sample + 1]) for sample in samples])
        others = self._tally - Tally.of(self._placed[:, own], self._shares[:, own])
        return replace(self.reference, mixture=others.mixture())
