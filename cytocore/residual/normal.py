"""One tube of a set of normal marrows, and which cells of another sample are unlike them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import BoolArray, FloatArray
from cytocore.measurements import Tube
from cytocore.residual.density import LONG_TAILS, Mixture, evenly
from cytocore.residual.limits import Blank, Reading

FEWEST_NORMALS = 3
MOST_NORMALS = 30
MOST_NORMAL_EVENTS = 200_000
STAINING_SHIFT = 0.15  # of a channel's SD: how far a population moves from one person or day to the next
LEAST_EXCESS = np.log(30)  # an abnormal cell is at least 30 times as common in its sample as in normal marrow
ABNORMAL_IN_NORMALS, RARE_IN_NORMALS = 0.01, 0.001  # the shares of a usual normal marrow that set the borders


@dataclass(frozen=True, eq=False)
class Compared:
    """A tube's events beside normal marrow."""

    events: FloatArray  # channels × events
    mixture: Mixture
    normal_density: FloatArray  # of each event, as a logarithm
    excess: FloatArray  # the log of how much commoner each event is in its own sample

    @classmethod
    def of(cls, events: FloatArray, mixture: Mixture, normal: Mixture) -> "Compared":
        normal_density = normal.log_density(events, LONG_TAILS)
        return cls(events, mixture, normal_density, mixture.log_density(events) - normal_density)

    def __len__(self) -> int:
        return self.events.shape[1]


@dataclass(frozen=True, eq=False)
class NormalTube:
    """The mean of the marrows' own mixtures, so that holding one marrow out takes no new fit."""

    mixture: Mixture
    shift: FloatArray  # by channel
    least_excess: float
    rare_below: float  # log densities
    typical_above: float

    @classmethod
    def learn(cls, tubes: Sequence[Tube], most_events: int = MOST_NORMAL_EVENTS) -> tuple["NormalTube", list[Compared]]:
        """The reference, and each of its marrows compared with the others."""
        events = [evenly(tube.events(), most_events) for tube in tubes]
        spread = np.median([each.std(axis=1) for each in events], axis=0)
        shift = STAINING_SHIFT * spread.astype(np.float64)
        mixtures = [Mixture.of_tube(tube).widened(shift) for tube in tubes]
        held_out = [
            Compared.of(events[place], mixture, Mixture.average(mixtures[:place] + mixtures[place + 1 :]))
            for place, mixture in enumerate(mixtures)
        ]
        # The more channels, the more any two people differ, so the normal marrows say what excess is unusual.
        usual_excess = np.median([np.quantile(marrow.excess, 1 - ABNORMAL_IN_NORMALS) for marrow in held_out])
        densities = [np.quantile(marrow.normal_density, [RARE_IN_NORMALS, 0.5]) for marrow in held_out]
        rare, typical = np.median(densities, axis=0)
        least_excess = float(max(usual_excess, LEAST_EXCESS))
        return cls(Mixture.average(mixtures), shift, least_excess, float(rare), float(typical)), held_out

    def compare(self, tube: Tube, most_events: int | None = None) -> Compared:
        events = tube.events() if most_events is None else evenly(tube.events(), most_events)
        return Compared.of(events, Mixture.of_tube(tube).widened(self.shift), self.mixture)

    def abnormal(self, sample: Compared) -> BoolArray:
        """The cells of a kind that is far commoner in this sample than in normal marrow."""
        return sample.excess > self.least_excess

    def aberrant(self, sample: Compared) -> BoolArray:
        """The abnormal cells of a kind that normal marrow hardly has at all, so that few of them already tell."""
        return self.abnormal(sample) & (sample.normal_density < self.rare_below)

    def typical_share(self, sample: Compared) -> float:
        """Of the cells that are not abnormal, the share in the heart of a normal population: usually about half."""
        others = max(1 - self.abnormal(sample).mean(), 0.1)  # when next to none is left, that itself is the sign
        return float(np.mean(sample.normal_density > self.typical_above) / others)

    def read_unlike(
        self, sample: Compared, held_out: Sequence[Compared], false_alarms: float
    ) -> tuple[Reading, BoolArray]:
        """The abnormal cells if they exceed their limit, and else the aberrant ones, whose limit is lower."""
        sizes = np.array([len(marrow) for marrow in held_out])
        for region in (self.abnormal, self.aberrant):
            blank = Blank(np.array([region(marrow).sum() for marrow in held_out]), sizes)
            inside = region(sample)
            reading = blank.read(int(inside.sum()), len(sample), false_alarms / 2)
            if reading.detected:
                break
        return reading, inside
