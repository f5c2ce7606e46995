"""A matrix's genes as features to compare between groups. Effects are log2 fold changes."""

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.comparison.design import Design
from cytocore.comparison.features import Features, count_features
from cytocore.expression.matrix import ExpressionMatrix
from cytocore.expression.scales import Conversion


def gene_features(
    matrix: ExpressionMatrix, conversion: Conversion, library_sizes: FloatArray, design: Design | None
) -> Features:
    if conversion.scale == "counts":
        sizes = np.maximum(library_sizes, 1)
        counts = np.exp(matrix.log10 * np.log(10)) * (sizes[:, None] / 1e6)
        return count_features(matrix.genes, counts, sizes, design)
    return Features(matrix.genes, _log2(matrix.log10, conversion))


def _log2(log10: FloatArray, conversion: Conversion) -> FloatArray:
    """Logarithms go back to how they were imported. Linear values with zeros become log2(x + 1), as is usual."""
    if conversion.floor is None:
        return log10 * np.log2(10)
    if conversion.floor > 0:  # values were cut off there
        cut_off = Conversion(conversion.scale).to_log10(np.array(float(conversion.floor)), np.ones(1))
        return np.maximum(log10, cut_off) * np.log2(10)
    if conversion.scale != "linear":
        added = 10 ** Conversion(conversion.scale).to_log10(np.array(float(conversion.floor)), np.ones(1))
    elif np.isneginf(log10).any() and np.isfinite(log10).any():
        added = np.minimum(10 ** np.median(log10[np.isfinite(log10)]), 1)  # 1 would swamp values that are fractions
    else:
        added = np.zeros(1)
    return np.log2(10**log10 + added)
