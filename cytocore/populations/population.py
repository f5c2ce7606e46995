"""What is shown of a population. It holds counts in bins and quartiles: no event, and no one patient's value."""

from dataclasses import dataclass

from cytocore.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Plot:
    """Two channels of some training samples' events, in even bins."""

    x: str
    y: str
    limits: FloatArray  # [[x from, x to], [y from, y to]]
    everything: IntArray  # x bins × y bins
    population: IntArray


@dataclass(frozen=True)
class Population:
    tube: str
    phenotype: str  # "CD34 high, CD45 dim"
    enriched_in: int  # the class in which its mean share is greatest
    class_shares: FloatArray  # classes × 3: the quartiles of its share in the training samples
    plots: list[Plot]

    @property
    def name(self) -> str:
        return f"{self.tube}:{self.phenotype}"
