"""What is shown of a population. It holds counts in bins and quartiles: no event, and nothing by patient."""

from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Plot:
    """Two channels of some training samples' events, in even bins."""

    x: str
    y: str
    limits: FloatArray  # [[x from, x to], [y from, y to]]
    everything: IntArray  # x bins × y bins
    population: IntArray

    def __post_init__(self) -> None:
        counts = np.array([self.everything, self.population])
        if self.limits.shape != (2, 2) or counts.ndim != 3 or counts.min() < 0:
            raise ValueError("a plot's limits and counts do not fit")


@dataclass(frozen=True)
class Population:
    tube: str
    phenotype: str  # "CD34 high, CD45 dim"
    enriched_in: int  # the class in which its mean share is greatest
    class_shares: FloatArray  # classes × 3: the quartiles of its share in the training samples
    plots: list[Plot]

    def __post_init__(self) -> None:
        if self.class_shares.shape[1:] != (3,) or (np.diff(self.class_shares) < 0).any() or len(self.plots) > 2:
            raise ValueError("a population needs three rising quartiles for each class, and at most two plots")

    @property
    def name(self) -> str:
        return f"{self.tube}:{self.phenotype}"
