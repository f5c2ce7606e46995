"""Expression as a predictor's features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.measurements import FeatureTable, Measurements

SOME_GENES = 2000  # as many as describe a sample as a whole


@dataclass(frozen=True)
class ExpressionTable(FeatureTable):
    """The genes that a model may use, in log10, with NaN where not measured.

    Normalisation reads the whole matrix, because a few chosen genes cannot tell a sample's overall level.
    """

    matrix: FeatureTable  # all genes, with −∞ where undetected
    rows: IntArray  # each sample's row in it

    @classmethod
    def of(cls, data: Measurements) -> "ExpressionTable":
        """A table of log10 values, as its own matrix."""
        if not isinstance(data, FeatureTable):
            raise InputError("Only a table of genes can be normalised.")
        return data if isinstance(data, cls) else cls(data.names, data.values, data, np.arange(len(data)))

    def take(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        return replace(self, values=self.values[rows], rows=self.rows[rows])

    def of_matrix(self, genes: Sequence[str]) -> FloatArray:
        """Samples × these genes, with NaN for those that the matrix lacks."""
        places = {gene: place for place, gene in enumerate(self.matrix.names)}
        columns = np.array([places.get(gene, -1) for gene in genes], dtype=int)
        return np.where(columns < 0, np.nan, self.matrix.values[np.ix_(self.rows, columns)])


def spaced(genes: Sequence[str]) -> list[str]:
    """Some genes, from all over a matrix."""
    return list(genes[:: len(genes) // SOME_GENES + 1])
