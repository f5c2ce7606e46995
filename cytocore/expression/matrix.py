from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray

PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class ExpressionMatrix:
    samples: Sequence[str]
    genes: Sequence[str]  # approved symbols, or the identifiers of rows that name no gene
    log10: FloatArray  # samples × genes; −∞ where a gene was not detected, NaN where it was not measured

    def of_samples(self, rows: Sequence[int]) -> "ExpressionMatrix":
        return ExpressionMatrix([self.samples[row] for row in rows], self.genes, self.log10[list(rows)])

    @property
    def floor(self) -> float:
        """The lowest level detected."""
        detected = np.isfinite(self.log10)
        return float(self.log10.min(where=detected, initial=np.inf)) if detected.any() else 0.0

    def with_floor(self) -> FloatArray:
        """The values with each undetected one at the floor, for methods that need finite numbers."""
        return np.maximum(self.log10, self.floor)


def percentiles(values: FloatArray) -> FloatArray:
    """Percentiles × columns, of the values that were measured."""
    measured = (~np.isnan(values)).sum(axis=0)
    ranks = np.outer(PERCENTILES, np.maximum(measured - 1, 0)) / 100
    ascending = np.sort(values, axis=0)  # NaN goes last
    below, above = (np.take_along_axis(ascending, side(ranks).astype(int), axis=0) for side in (np.floor, np.ceil))
    return below + (above - below) * (ranks % 1)
