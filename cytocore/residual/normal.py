"""One tube of a set of normal marrows, and which cells of another sample are unlike them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, evenly
from cytocore.measurements import Tube
from cytocore.residual.density import LONG_TAILS, Mixture
from cytocore.residual.limits import Blank, Reading

FEWEST_NORMALS = 3
MOST_NORMALS = 20
MOST_NORMAL_EVENTS = 100_000
OUTLINED_EVENTS = 20_000
STAINING_SHIFT = 0.15  # of a channel's SD: how far a population moves from one person or day to the next
LEAST_EXCESS = np.log(30)  # an abnormal cell is at least 30 times as common in its sample as in normal marrow
# A marrow that regenerates, stained on an odd day, has abnormal cells too: up to a tenth, though none that is aberrant.
ABERRANT_EXCESS = np.log(10)  # beyond that of an abnormal cell
TOO_MANY_ABNORMAL = 0.2
ABNORMAL_IN_NORMALS, RARE_IN_NORMALS = 0.01, 0.001  # the shares of a usual normal marrow that set the borders


@dataclass(frozen=True, eq=False)
class Compared:
    """A tube's events beside normal marrow."""

    events: FloatArray  # channels × events
    normal_density: FloatArray  # of each event, as a logarithm
    excess: FloatArray  # the log of how much commoner each event is in its own sample

    def __len__(self) -> int:
        return self.events.shape[1]


@dataclass(frozen=True)
class Borders:
    """Where normal ends, as logarithms of densities and of their ratio."""

    least_excess: float
    rare_below: float
    typical_above: float

    @classmethod
    def of(cls, held_out: Sequence[Compared]) -> "Borders":
        # The more channels, the more any two people differ, so the normal marrows say what excess is unusual.
        usual_excess = np.median([np.quantile(marrow.excess, 1 - ABNORMAL_IN_NORMALS) for marrow in held_out])
        densities = [np.quantile(marrow.normal_density, [RARE_IN_NORMALS, 0.5]) for marrow in held_out]
        return cls(float(max(usual_excess, LEAST_EXCESS)), *np.median(densities, axis=0).tolist())

    def abnormal(self, sample: Compared) -> BoolArray:
        """The cells of a kind that is far commoner in this sample than in normal marrow."""
        return sample.excess > self.least_excess

    def aberrant(self, sample: Compared) -> BoolArray:
        """The abnormal cells of a kind that normal marrow hardly has at all, so that few of them already tell."""
        return (sample.excess > self.least_excess + ABERRANT_EXCESS) & (sample.normal_density < self.rare_below)

    def typical_share(self, sample: Compared) -> float:
        """Of the cells that are not abnormal, the share in the heart of a normal population: usually about half."""
        others = max(1 - self.abnormal(sample).mean(), 0.1)  # when next to none is left, that itself is the sign
        return float(np.mean(sample.normal_density > self.typical_above) / others)


@dataclass(frozen=True, eq=False)
class NormalTube:
    """The mean of the marrows' own mixtures, so that holding one marrow out takes no new fit."""

    mixture: Mixture
    shift: FloatArray  # by channel
    borders: Borders
    abnormal_blank: Blank
    aberrant_blank: Blank
    least_typical_share: float
    means: FloatArray  # marrows × channels
    cells: FloatArray  # channels × events, from all the marrows alike

    @classmethod
    def learn(cls, tubes: Sequence[Tube], most_events: int = MOST_NORMAL_EVENTS) -> tuple["NormalTube", list[Compared]]:
        """The reference, and each of its marrows compared with the others."""
        events = [evenly(tube.events(), most_events) for tube in tubes]
        shift = STAINING_SHIFT * np.median([each.std(axis=1, dtype=np.float64) for each in events], axis=0)
        mixtures = [Mixture.of_tube(tube).widened(shift) for tube in tubes]
        held_out = [
            _held_out(tube, events[place], mixtures[place], Mixture.average(mixtures[:place] + mixtures[place + 1 :]))
            for place, tube in enumerate(tubes)
        ]
        borders = Borders.of(held_out)
        normal = cls(
            Mixture.average(mixtures),
            shift,
            borders,
            Blank.of([borders.abnormal(marrow) for marrow in held_out]),
            Blank.of([borders.aberrant(marrow) for marrow in held_out]),
            min(map(borders.typical_share, held_out)),
            np.array([each.mean(axis=1) for each in events]),
            np.hstack([evenly(each, OUTLINED_EVENTS // len(events)) for each in events]),
        )
        return normal, held_out

    def compare(self, tube: Tube, most_events: int | None = None) -> Compared:
        events = tube.events() if most_events is None else evenly(tube.events(), most_events)
        return Compared(events, *_densities(events, Mixture.of_tube(tube).widened(self.shift), self.mixture))

    def read_unlike(self, sample: Compared, false_alarms: float) -> tuple[Reading, BoolArray]:
        """The abnormal cells if no healthy marrow has so many, and else the aberrant ones, whose limit is lower."""
        abnormal, aberrant = self.borders.abnormal(sample), self.borders.aberrant(sample)
        reading = self.abnormal_blank.read(abnormal, false_alarms / 2)
        if reading.detected and reading.share >= TOO_MANY_ABNORMAL:
            return reading, abnormal
        return self.aberrant_blank.read(aberrant, false_alarms / 2), aberrant

    def stands_out(self, sample: Compared) -> bool:
        """Whether it has more abnormal or aberrant cells than nine in ten normal marrows."""
        return bool(
            self.borders.abnormal(sample).mean() > np.quantile(self.abnormal_blank.shares, 0.9)
            or self.borders.aberrant(sample).mean() > np.quantile(self.aberrant_blank.shares, 0.9)
        )

    def is_displaced(self, sample: Compared) -> bool:
        """Whether even its healthy cells lie elsewhere than normal marrow's, as on another instrument."""
        return self.borders.typical_share(sample) < self.least_typical_share / 2


def _densities(events: FloatArray, own: Mixture, normal: Mixture) -> FloatArray:
    normal_density = normal.log_density(events, LONG_TAILS)
    return np.array([normal_density, own.log_density(events) - normal_density])


def _held_out(tube: Tube, events: FloatArray, own: Mixture, others: Mixture) -> Compared:
    """Remembered, since every patient of a study is measured against the same marrows."""
    key = f"{events.shape[1]} events held out of {hashlib.sha256(others.to_rows().tobytes()).hexdigest()} 1"
    return Compared(events, *tube.statistic(key, lambda _: _densities(events, own, others)))
