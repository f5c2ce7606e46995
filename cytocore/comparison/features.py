"""Measurements of any kind, as the features that one model can test."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.comparison import counts as reads
from cytocore.comparison.design import Design

Name = TypeVar("Name", bound=Hashable)  # text, or in a notebook an array's column numbers


@dataclass(frozen=True)
class Features(Generic[Name]):
    names: Sequence[Name]
    values: FloatArray  # samples × features, on the scale on which they are tested; NaN where missing
    weights: FloatArray | None = None  # the precision of each value
    families: IntArray | None = None  # features of one family have comparable variances. By default, all do
    has_rough_weights: BoolArray | None = None  # of each feature
    untested: dict[int, str] = field(default_factory=dict)  # the reason, by column
    library_sizes: FloatArray | None = None  # of read counts, whose weights follow from the design
    readings: FloatArray | None = None  # the values as people read them, where the scale of the test differs

    def only(self, names: Sequence[Name]) -> "Features[Name]":
        if list(names) == list(self.names):
            return self
        places = {name: place for place, name in enumerate(self.names)}
        columns = [places[name] for name in names]
        return Features(
            names,
            self.values[:, columns],
            None if self.weights is None else self.weights[:, columns],
            None if self.families is None else self.families[columns],
            None if self.has_rough_weights is None else self.has_rough_weights[columns],
            {place: self.untested[column] for place, column in enumerate(columns) if column in self.untested},
            self.library_sizes,
            None if self.readings is None else self.readings[:, columns],
        )


def table_features(names: Sequence[str], values: FloatArray) -> Features[str]:
    return Features(names, np.where(np.isfinite(values), values, np.nan), families=families_of(values))


def families_of(values: FloatArray) -> IntArray:
    """Columns may be in any units. Those over ten times as wide or narrow as the usual one are moderated apart."""
    log_sds = np.ma.log10(np.ma.masked_invalid(values).std(axis=0))
    return np.ma.round((log_sds - np.ma.median(log_sds)) / 2).filled(0).astype(int)


def count_features(
    names: Sequence[Name], counts: FloatArray, library_sizes: FloatArray, design: Design | None = None
) -> Features[Name]:
    """log2 counts per million. Only the design's samples decide which genes have reads enough to be tested."""
    rows = np.arange(len(counts)) if design is None else design.units.rows
    smaller_group = len(rows) // 10 + 1 if design is None else np.bincount(design.is_positive).min()
    enough = reads.has_enough_reads(counts[rows], library_sizes[rows], smaller_group)
    sizes = library_sizes.astype(float)
    sizes[rows] = reads.effective_sizes(np.nan_to_num(counts[rows][:, enough], copy=False), library_sizes[rows])
    untested = dict.fromkeys(np.flatnonzero(~enough).tolist(), "too few reads")
    return Features(names, reads.log2_cpm(counts, sizes), untested=untested, library_sizes=sizes)
