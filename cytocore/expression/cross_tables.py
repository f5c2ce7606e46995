"""Subgroups against other classes."""

import numpy as np

from cytocore.arrays import IntArray


def contingency(rows: IntArray, columns: IntArray, row_count: int) -> IntArray:
    """How often each pair of numbers occurs. A row that no sample has stays, as zeros."""
    table = np.zeros((row_count, columns.max(initial=0) + 1), dtype=int)
    np.add.at(table, (rows, columns), 1)
    return table


def cramers_v(table: IntArray) -> float:
    """From 0 to 1, with Bergsma's correction, without which many small classes would look like association."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    total, (rows, columns) = table.sum(), table.shape
    if min(rows, columns) < 2 or total <= max(rows, columns):
        return np.nan
    phi_squared = (table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
    excess = max(phi_squared - (rows - 1) * (columns - 1) / (total - 1), 0)
    return float(np.sqrt(excess / min(size - 1 - (size - 1) ** 2 / (total - 1) for size in table.shape)))
