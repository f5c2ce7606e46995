"""A patient's leukaemia in one tube, learned from their diagnostic sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from cytocore.arrays import BoolArray, FloatArray
from cytocore.residual.density import Mixture
from cytocore.residual.limits import Blank, Reading
from cytocore.residual.normal import Compared, NormalTube

# A wider region takes in the clone's border with healthy cells, where the next normal marrow may surprise.
RECOVERIES = (0.6, 0.5, 0.4, 0.3)
FEWEST_CLONE_EVENTS = 50


@dataclass(frozen=True, eq=False)
class Region:
    """The events that are at least so much commoner at diagnosis than in normal marrow."""

    least_excess: float
    recovery: float  # the share of the clone that it holds
    blank: Blank


@dataclass(frozen=True, eq=False)
class Clone:
    mixture: Mixture  # of the whole diagnostic sample
    least_density: float  # an event far from every cell seen at diagnosis is not the clone's, however abnormal
    regions: list[Region]

    @classmethod
    def learn(cls, diagnosis: Compared, normal: NormalTube, held_out: Sequence[Compared]) -> "Clone | None":
        """None if the tube shows too few abnormal cells to describe them."""
        # One half describes the clone, and the other tells how much of it each region holds.
        mixture = Mixture.fit(diagnosis.events[:, ::2]).widened(normal.shift)
        density = mixture.log_density(diagnosis.events[:, 1::2])
        excess = density - diagnosis.normal_density[1::2]
        in_clone = excess > normal.borders.least_excess
        if 2 * in_clone.sum() < FEWEST_CLONE_EVENTS:
            return None
        clone = cls(mixture, float(np.quantile(density[in_clone], 0.01)), [])
        clone_excess = np.where(density >= clone.least_density, excess, -np.inf)[in_clone]
        normal_excess = [clone.excess(marrow) for marrow in held_out]
        for recovery in RECOVERIES:
            least = float(np.quantile(clone_excess, 1 - recovery, method="lower"))
            blank = Blank.of([each >= least for each in normal_excess])
            clone.regions.append(Region(least, float(np.mean(clone_excess >= least)), blank))
        return clone

    def excess(self, sample: Compared) -> FloatArray:
        density = self.mixture.log_density(sample.events)
        return np.where(density >= self.least_density, density - sample.normal_density, -np.inf)

    def read(self, sample: Compared, false_alarms: float) -> tuple[Reading, BoolArray]:
        """The reading, and its cells. The region is chosen by the number of events alone, before any is looked at."""

        def cells_surely_found(region: Region) -> float:
            needed = region.blank.fewest_detected(len(sample), false_alarms)
            return gammaincinv(needed, 0.95) / region.recovery

        region = min(self.regions, key=cells_surely_found)
        inside = self.excess(sample) >= region.least_excess
        return region.blank.read(inside, false_alarms, region.recovery), inside
