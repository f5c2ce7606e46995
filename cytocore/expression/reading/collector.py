"""Where the readers of all formats put what they find."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.identifiers import Assignment
from cytocore.expression.scales import WHOLE_GENOME, Profile
from cytocore.expression.storage import write_values

MAX_SAMPLES = 100_000
MAX_ROWS = 1_000_000
_TELLING_ROWS = 200  # enough to tell the scale

# Reads that a counting program gave to no gene, and a spreadsheet's last row.
_SUMMARY = re.compile(
    r"(?i)N_(unmapped|multimapping|noFeature|ambiguous)|__\w+"
    r"|(grand |col(umn)?.?)?(total|sum|mean|average)s?(.?(counts|reads))?:?|lib(rary)?.?sizes?"
)


class Collector:
    """Values go straight to the file. Only rows that name a gene are kept, but all count towards library sizes."""

    def __init__(self, file: BinaryIO, assignment: Assignment) -> None:
        self.file, self.assignment = file, assignment
        self.row_count = 0  # of those kept
        self._of_kept, self._of_all = Profile(), Profile()
        self.format, self.scale = "", ""  # a scale only where the format states it
        self.samples: list[str] = []
        self.annotations: dict[str, dict[str, str]] = defaultdict(dict)  # by sample, then by name
        self.notes: list[str] = []
        self.by_sample = False
        self.library_sizes: FloatArray = np.zeros(0)
        self._counted: list[bool] = []
        self._kept: list[bool] = []
        self._masks = np.zeros((2, 0), bool)
        self._rows_added = 0
        self._last_row: list[float] = []  # of those that were counted but not kept

    @property
    def profile(self) -> Profile:
        """A row that names no gene may hold anything, such as days of survival, unless such rows make up a genome."""
        return self._of_all if self.row_count < _TELLING_ROWS and len(self._kept) >= WHOLE_GENOME else self._of_kept

    def name_row(self, place: str, identifiers: Sequence[str], *, numbers_are_entrez: bool) -> None:
        if len(self._kept) == MAX_ROWS:
            raise InputError(f"A matrix may have {MAX_ROWS:,} genes or probes at most.")
        counted = not any(map(_SUMMARY.fullmatch, identifiers))
        self._counted.append(counted)
        self._kept.append(counted and self.assignment.add(place, identifiers, numbers_are_entrez=numbers_are_entrez))
        self.row_count += self._kept[-1]

    def name_samples(self, names: Sequence[str]) -> None:
        self.samples += names
        if len(self.samples) > MAX_SAMPLES:
            raise InputError(f"A matrix may have {MAX_SAMPLES:,} samples at most.")

    def add_rows(self, block: FloatArray) -> None:
        """The values, rows × samples, of the next rows, which have been named."""
        rows = slice(self._rows_added, self._rows_added + len(block))
        counted, kept, self._rows_added = self._counted[rows], self._kept[rows], rows.stop
        values = block if all(counted) else block[counted]
        sizes = _total(values, axis=0)
        self.library_sizes = self.library_sizes + sizes if len(self.library_sizes) else sizes
        self._keep(block if all(kept) else block[kept], values)
        if len(others := np.flatnonzero(np.not_equal(counted, kept))):
            self._last_row = block[others[-1]].tolist()

    def add_sample(self, name: str, values: FloatArray) -> None:
        """A sample's values in all the rows named."""
        if not self.by_sample:
            self.by_sample, self._masks = True, np.array([self._counted, self._kept], bool)
            self.library_sizes = np.zeros(MAX_SAMPLES)
        self.name_samples([name])
        counted, kept = self._masks
        self.library_sizes[len(self.samples) - 1] = _total(values[counted], axis=0)
        self._keep(values[kept], values[counted])
        self._last_row += values[counted & ~kept][-1:].tolist()

    def totals(self) -> FloatArray:
        """Of each sample. A last row that adds up the others is not counted, whatever it is called."""
        totals = self.library_sizes[: len(self.samples)]
        return totals / 2 if self._last_row and np.allclose(self._last_row, totals / 2, rtol=1e-5) else totals

    def _keep(self, kept: FloatArray, counted: FloatArray) -> None:
        self._of_kept.add(kept)
        if self.row_count < _TELLING_ROWS:
            self._of_all.add(counted)
        write_values(self.file, kept)


def _total(values: FloatArray, axis: int) -> FloatArray:
    total = values.sum(axis=axis, dtype=np.float64)
    return total if np.isfinite(total).all() else values.sum(axis=axis, dtype=np.float64, where=np.isfinite(values))
