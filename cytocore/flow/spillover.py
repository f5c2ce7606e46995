"""Spillover matrices: row i holds the share of detector i's dye that each detector sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.names import name_key

MAX_DETECTORS = 256
MAX_CONDITION = 1e8


@dataclass(frozen=True)
class Spillover:
    detectors: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]

    @classmethod
    def checked(cls, detectors: Sequence[str], rows: ArrayLike) -> "Spillover":
        size = len(detectors)
        if not 0 < size <= MAX_DETECTORS:
            raise InputError(f"A spillover matrix needs 1 to {MAX_DETECTORS} detectors.")
        if len({name_key(name) for name in detectors}) < size:
            raise InputError("The spillover matrix names a detector twice.")
        try:
            matrix = np.array(rows, dtype=np.float64).reshape(size, size)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"The spillover matrix names {size} detectors but is not {size} × {size} numbers."
            ) from None
        if not (np.abs(matrix) < 1e6).all():
            raise InputError("The spillover matrix has a missing or infinite value.")
        if np.allclose(matrix.diagonal(), 100):  # percentages
            matrix /= 100
        if (matrix.diagonal() <= 0).any() or np.linalg.cond(matrix) > MAX_CONDITION:
            raise InputError("The spillover matrix cannot be inverted: a detector's row is empty or repeats another's.")
        return cls(tuple(detectors), tuple(map(tuple, matrix.tolist())))

    @classmethod
    def from_keyword(cls, value: str, detectors: Sequence[Detector]) -> "Spillover":
        """Read "n, n names, n × n numbers", as $SPILLOVER and SPILL hold it."""
        count, *fields = (field.strip() for field in value.strip(", ").split(","))
        if not (count.isdecimal() and len(count) < 6):
            raise InputError("The spillover matrix does not start with its size.")
        names, numbers = fields[: int(count)], fields[int(count) :]
        if len(numbers) > len(names) ** 2 and not any("." in number for number in numbers):
            raise InputError(
                "The spillover matrix is written with decimal commas, which cannot be told from those between its "
                "numbers. Export the file with a decimal point."
            )
        known = {detector.name for detector in detectors}
        numbered = {str(number): detector.name for number, detector in enumerate(detectors, 1)}
        # Accuri instruments give the detectors' numbers in place of their names.
        return cls.checked([name if name in known else numbered.get(name, name) for name in names], numbers)

    def to_keyword(self) -> str:
        return ",".join([str(len(self.rows)), *self.detectors, *(repr(value) for row in self.rows for value in row)])

    @property
    def matrix(self) -> FloatArray:
        return np.array(self.rows)

    @property
    def is_identity(self) -> bool:
        """Whether it compensates nothing. Cytek's instruments write one with a stray millionth."""
        return all(abs(value - (i == j)) < 1e-5 for i, row in enumerate(self.rows) for j, value in enumerate(row))

    def resembles(self, other: "Spillover") -> bool:
        """Whether the two are one matrix, as programs round it and order it."""
        own, theirs = ([name_key(name) for name in each.detectors] for each in (self, other))
        if set(own) != set(theirs):
            return False
        order = [theirs.index(key) for key in own]
        return np.allclose(self.matrix, other.matrix[np.ix_(order, order)], atol=1e-6)

    def unmixing(self, detectors: Sequence[Detector]) -> tuple[list[int], FloatArray]:
        """The file's columns that the matrix changes, and the matrix that compensates them (channels × events)."""
        keys = [name_key(detector.name) for detector in detectors]
        stains = [name_key(detector.stain) for detector in detectors]
        differs = self.matrix != np.eye(len(self.rows))
        found: dict[int, int] = {}
        for row in np.flatnonzero(differs.any(axis=0) | differs.any(axis=1)).tolist():
            key = name_key(self.detectors[row])
            names = keys if key in keys else stains
            if names.count(key) > 1:
                raise InputError(f"Detector {row + 1} of the spillover matrix matches several of the file's channels.")
            if key in names:
                found[row] = names.index(key)
        rows = list(found)
        # An absent detector does no harm if its dye spills into none that is present.
        for row in set(range(len(self.rows))) - set(rows):
            if differs[row, rows].any() or (differs[row].any() and not rows):
                raise InputError(f"Detector {row + 1} of the spillover matrix is not among the file's channels.")
        present = self.matrix[np.ix_(rows, rows)]
        if rows and np.linalg.cond(present) > MAX_CONDITION:
            raise InputError("The spillover matrix cannot be inverted for the file's channels.")
        return list(found.values()), np.linalg.inv(present).T


@dataclass(frozen=True)
class Spectra:
    """A row for each dye, over more detectors than there are dyes. They are unmixed by least squares."""

    detectors: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        size = len(self.detectors)
        if not 0 < len(self.rows) <= size <= MAX_DETECTORS or {len(row) for row in self.rows} != {size}:
            raise InputError(f"Spectra need a number for each of up to {MAX_DETECTORS} detectors, and no more dyes.")
        if not (np.abs(self.rows) < 1e6).all() or np.linalg.cond(self.rows) > MAX_CONDITION:
            raise InputError("The spectra cannot be unmixed: a dye's is incomplete, or repeats another's.")

    def unmixing(self, detectors: Sequence[Detector]) -> tuple[list[int], FloatArray]:
        """The file's columns that the spectra cover, and the matrix that gives dyes × events from them."""
        columns = {name_key(detector.name): column for column, detector in enumerate(detectors)}
        if absent := [name for name in self.detectors if name_key(name) not in columns]:
            raise InputError(f"The spectra need the detector {absent[0]}, which is not among the file's channels.")
        return [columns[name_key(name)] for name in self.detectors], np.linalg.pinv(self.rows).T
