from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray


@dataclass(frozen=True)
class ExpressionMatrix:
    samples: Sequence[str]
    genes: Sequence[str]  # approved symbols
    log10: FloatArray  # samples × genes; −∞ where a gene was not detected, NaN where it was not measured

    def of_samples(self, rows: Sequence[int]) -> "ExpressionMatrix":
        return ExpressionMatrix([self.samples[row] for row in rows], self.genes, self.log10[list(rows)])

    def with_floor(self) -> FloatArray:
        """The values with each undetected one at the lowest level detected, for methods that need finite numbers."""
        return np.maximum(self.log10, self.log10.min(where=np.isfinite(self.log10), initial=np.inf))
