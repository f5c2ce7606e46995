"""One tube of a model's panel: whether a new sample's is used as it is, aligned, or gives no call."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.alignment.axes import Adjustment, Axes
from cytocore.alignment.judgement import Fault, Fit, Limits, Trial, training_trials
from cytocore.alignment.reference import FEWEST_EVENTS, SEARCHED_EVENTS, Pool, Reference
from cytocore.arrays import FloatArray, IntArray, evenly
from cytocore.feature_names import spelling
from cytocore.measurements import Channel, Tube

CLEARLY_SHIFTED = 3.0  # times the limit: a shift that cannot be mended costs the call, so it must be beyond doubt


@dataclass(frozen=True)
class AdjustedTube:
    """A tube with some of its rows adjusted. Its events are not kept, since a job may hold thousands of tubes."""

    original: Tube
    rows: tuple[int, ...]
    axes: Axes
    adjustment: Adjustment

    def events(self) -> FloatArray:
        return self._adjusted(self.original.events())

    def statistic(self, key: str, compute: Callable[[FloatArray], FloatArray]) -> FloatArray:
        numbers = np.vstack([self.rows, self.axes.centres, self.axes.spreads, self.adjustment.as_array()])
        digest = hashlib.sha256(numbers.tobytes() + repr(self.axes.scales).encode()).hexdigest()
        return self.original.statistic(f"{key} adjusted={digest}", lambda events: compute(self._adjusted(events)))

    def _adjusted(self, events: FloatArray) -> FloatArray:
        events, rows = events.copy(), list(self.rows)
        events[rows] = self.axes.adjusted(events[rows], self.adjustment)
        return events


def some_events(tube: Tube) -> FloatArray:
    return evenly(tube.events(), SEARCHED_EVENTS)


@dataclass(frozen=True)
class TubeAlignment:
    channels: list[Channel]
    reference: Reference
    limits: Limits

    def __post_init__(self) -> None:
        size = len(self.channels)
        if len({channel.tube for channel in self.channels}) != 1 or len(self.reference.axes.scales) != size:
            raise ValueError("a reference takes the channels of one tube")
        if self.limits.correlations.means.shape != (2, size, size):
            raise ValueError("a reference's limits do not fit its channels")

    @classmethod
    def learn(
        cls,
        tubes: Sequence[Tube],
        whole: Sequence[Channel],
        channels: Sequence[Channel],
        patients: IntArray,
        tube_count: int,
    ) -> tuple["TubeAlignment", list[Trial]]:
        """For `channels` of these tubes, whose rows are `whole`. Also gives each tube's trial as if it were new."""
        rows = [whole.index(channel) for channel in channels]
        samples = [some_events(tube)[rows] for tube in tubes]
        pool = Pool(samples, [channel.scale for channel in channels])
        held_out = [pool.without(np.flatnonzero(patients == patient).tolist()) for patient in patients]
        trials = training_trials([each.search(events) for each, events in zip(held_out, samples, strict=True)])
        return cls(list(channels), pool.reference, Limits.of(trials, tube_count)), trials

    def find_in(self, panel: Mapping[str, Sequence[Channel]]) -> tuple[str, list[int]] | None:
        """The panel's name for this tube and its rows for these channels, if it has them all."""
        wanted = [spelling(channel.name) for channel in self.channels]
        for tube, channels in panel.items():
            present = [spelling(channel.name) for channel in channels]
            if set(wanted) <= set(present):
                return tube, [present.index(name) for name in wanted]
        return None

    def prepare(self, tube: Tube, rows: Sequence[int], may_align: bool) -> tuple[Tube, str | None]:
        """The tube for the model to read, and why it must give no call."""
        events = some_events(tube)[list(rows)]
        if events.shape[1] < FEWEST_EVENTS:
            return tube, None
        trial = Trial(self.reference.search(events))
        if self.limits.is_familiar(trial.as_it_is):
            return tube, None
        if fault := self.limits.fault(trial):
            return tube, self._reason(fault)
        found = trial.search.keeping_markers(trial.best)
        shift = (found.score - trial.unchanged.score) / self.limits.shift
        if may_align and shift > 1:
            # If only erasing a marker made it fit, no known population is left to vouch for the gains.
            if found is not trial.best and Fit(trial.search, found).strangeness > self.limits.strangeness:
                return tube, self._reason(Fault("strange"))
            return self.adjusted(tube, rows, found.adjustment), None
        if shift > CLEARLY_SHIFTED:
            return tube, (
                f"Tube {self.channels[0].tube} is not on the scale of the training samples, and aligning it would "
                "erase the differences that this model reads. Measure it with the training samples' settings, or train "
                "a model on this instrument's samples."
            )
        return tube, None

    def adjusted(self, tube: Tube, rows: Sequence[int], found: Adjustment) -> Tube:
        return AdjustedTube(tube, tuple(rows), self.reference.axes, found - self.reference.bias)

    def _reason(self, fault: Fault) -> str:
        tube = self.channels[0].tube
        pair = " and ".join(self.channels[row].label for row in fault.channels)
        if fault.kind == "swap":
            return (
                f"In tube {tube}, {pair} look swapped: the sample fits the training data far better with them "
                "exchanged. Check the file's channel names and the staining, then import the corrected file."
            )
        if fault.kind == "coupling":
            return (
                f"In tube {tube}, {pair} vary together unlike in any training sample, as when compensation is lost or "
                "wrong. Check the compensation, then import the corrected file."
            )
        return (
            f"The cells of tube {tube} are unlike the training samples' on any gain. Check that it is the tissue and "
            "the staining that the model was trained on. If it is, have the case read by eye."
        )
