"""Where the readers of all formats put what they find."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.identifiers import Assignment, Evidence
from cytocore.expression.reading import headings
from cytocore.expression.scales import Profile
from cytocore.expression.storage import write_values
from cytocore.names import name_key
from cytocore.tables import roles

MAX_SAMPLES = 100_000
MAX_ROWS = 1_000_000
_TELLING_ROWS = 200  # enough to tell the scale

# Reads that a counting program gave to no gene, and a spreadsheet's last row.
_SUMMARY = re.compile(
    r"(?i)N_(unmapped|multimapping|noFeature|ambiguous)|__\w+"
    r"|(grand |col(umn)?.?)?(total|sum|mean|average)s?(.?(counts|reads))?:?|lib(rary)?.?sizes?"
)
_CODED = re.compile(r"\d\d|[A-Z]\d")  # as most symbols, ids and probes are


class Collector:
    """Values go straight to the file. All rows are kept but summaries and clinical facts."""

    def __init__(self, file: BinaryIO, assignment: Assignment) -> None:
        self.file, self.assignment = file, assignment
        self._of_genes, self._of_all = Profile(), Profile()
        self.format, self.scale = "", ""  # a scale only where the format states it
        self.samples: list[str] = []
        self.annotations: dict[str, dict[str, str]] = defaultdict(dict)  # by sample, then by name
        self.files: dict[str, str] = {}  # by sample, where each has its own
        self.notes: list[str] = []
        self.left_out: list[str] = []  # the names of rows
        self.by_sample = False
        self.library_sizes: FloatArray = np.zeros(0)
        self._kept: list[bool] = []
        self._is_gene: list[bool] = []
        self._masks = np.zeros((2, 0), bool)
        self._rows_added = 0
        self._last_row: list[float] = []  # of those that name no gene

    @property
    def profile(self) -> Profile:
        """A few rows that name no gene may hold anything, but not if they are many, or all there is."""
        genes, others = self.assignment.matched, self.assignment.count - self.assignment.matched
        return self._of_all if not genes or genes < _TELLING_ROWS <= others else self._of_genes

    def describes_samples(self, name: str) -> bool:
        """Such as "survival days", which must never become a feature."""
        if _CODED.search(name):
            return False
        sounds_like_one = headings.ABOUT_SAMPLES.fullmatch(name_key(name)) or roles.describes_samples(name)
        match = self.assignment.index.find([name]) if sounds_like_one else None
        return bool(sounds_like_one) and not (match and match.evidence < Evidence.PREVIOUS_SYMBOL)

    def name_row(self, place: str, identifiers: Sequence[str], *, numbers_are_entrez: bool) -> None:
        if len(self._kept) == MAX_ROWS:
            raise InputError(f"A matrix may have {MAX_ROWS:,} genes or probes at most.")
        is_fact = len(identifiers) == 1 and self.describes_samples(identifiers[0])
        kept = not (is_fact or any(map(_SUMMARY.fullmatch, identifiers)))
        self._kept.append(kept)
        self._is_gene.append(kept and self.assignment.add(place, identifiers, numbers_are_entrez=numbers_are_entrez))
        if not kept:
            self.left_out.append(next(filter(None, identifiers)))

    def name_samples(self, names: Sequence[str]) -> None:
        for name in names:
            if "\N{REPLACEMENT CHARACTER}" in name:
                raise InputError(f'A letter of sample "{name}" cannot be read. Save the file as UTF-8.')
        self.samples += names
        if len(self.samples) > MAX_SAMPLES:
            raise InputError(f"A matrix may have {MAX_SAMPLES:,} samples at most.")

    def add_rows(self, block: FloatArray) -> None:
        """The values, rows × samples, of the next rows, which have been named."""
        rows = slice(self._rows_added, self._rows_added + len(block))
        kept, is_gene, self._rows_added = self._kept[rows], self._is_gene[rows], rows.stop
        values = block if all(kept) else block[kept]
        sizes = _total(values)
        self.library_sizes = self.library_sizes + sizes if len(self.library_sizes) else sizes
        self._keep(values, block if all(is_gene) else block[is_gene])
        if len(others := np.flatnonzero(np.not_equal(kept, is_gene))):
            self._last_row = block[others[-1]].tolist()

    def add_sample(self, name: str, values: FloatArray) -> None:
        """A sample's values in all the rows named."""
        if not self.by_sample:
            self.by_sample, self._masks = True, np.array([self._kept, self._is_gene], bool)
            self.library_sizes = np.zeros(MAX_SAMPLES)
        self.name_samples([name])
        kept, is_gene = self._masks
        self.library_sizes[len(self.samples) - 1] = _total(values[kept])
        self._keep(values[kept], values[is_gene])
        self._last_row += values[kept & ~is_gene][-1:].tolist()

    def leave_out_totals(self) -> None:
        """A last row that adds up the others is no gene, whatever it is called."""
        self.library_sizes = self.library_sizes[: len(self.samples)]
        if self._last_row and np.allclose(self._last_row, self.library_sizes / 2, rtol=1e-5):
            self.library_sizes = self.library_sizes / 2
            self.left_out.append(self.assignment.drop_last_unmatched())

    def _keep(self, values: FloatArray, of_genes: FloatArray) -> None:
        self._of_genes.add(of_genes)
        if self.assignment.matched < _TELLING_ROWS:
            self._of_all.add(values)
        write_values(self.file, values)


def _total(values: FloatArray) -> FloatArray:
    total = values.sum(axis=0, dtype=np.float64)
    return total if np.isfinite(total).all() else values.sum(axis=0, dtype=np.float64, where=np.isfinite(values))
