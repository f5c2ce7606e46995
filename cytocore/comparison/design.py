"""Who is compared with whom. A design takes no measurements, so it can be checked before a job is queued."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.targets import number_patients

FEWEST_IN_A_GROUP = 2
MOST_COVARIATE_COLUMNS = 100

# Each sample's value: floats are a quantity, text names a category, and None is missing.
Covariate: TypeAlias = Sequence[float | str | None]


@dataclass(frozen=True)
class Units:
    """What a test counts. Several samples of one patient in one group are averaged into one unit."""

    rows: IntArray  # the samples that take part
    numbers: IntArray  # the unit of each of these, counted in the order of their first samples

    @classmethod
    def of(cls, rows: Sequence[int], keys: Sequence[Hashable]) -> "Units":
        return cls(np.array(rows, dtype=int), number_patients([keys[row] for row in rows]))

    @property
    def first_rows(self) -> IntArray:
        return self.rows[np.unique(self.numbers, return_index=True)[1]]

    def mean(self, values: FloatArray) -> FloatArray:
        """Units × columns, from samples × columns. Missing values are passed over."""
        if len(self.rows) < len(values):
            values = values[self.rows]
        if len(self.first_rows) == len(self.rows):
            return values
        members, known = membership(self.numbers), ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return (members @ np.where(known, values, 0)) / (members @ known)


@dataclass(frozen=True)
class Design:
    units: Units
    is_positive: BoolArray  # of each unit
    blocks: IntArray  # each unit's pair; all are 0 where there is no pairing
    covariates: FloatArray  # units × columns
    paired_by_patient: bool
    left_out: dict[int, str]  # the reason, by row

    @property
    def columns(self) -> FloatArray:
        """The design matrix without its blocks. The first column is the group."""
        return np.column_stack([self.is_positive, self.covariates]).astype(float)


def design_groups(
    is_positive: Sequence[bool | None],
    patients: Sequence[Hashable],
    pairs: Sequence[Hashable | None] | None = None,
    covariates: Mapping[str, Covariate] | None = None,
) -> Design:
    """Set the samples that are positive against those that are not. None stands for a sample in neither group.

    Patients who are in both groups are paired with themselves. Where they are too few for that, they are left out.
    """
    covariates = covariates or {}
    left_out = without_covariates(covariates)
    if pairs is not None:
        left_out |= {row: "has no pair" for row, pair in enumerate(pairs) if pair is None}
    left_out = {row: reason for row, reason in left_out.items() if is_positive[row] is not None}
    rows = [row for row, group in enumerate(is_positive) if group is not None and row not in left_out]

    in_both = _in_both_groups(rows, is_positive, patients)
    by_patient = pairs == patients or 2 * len(in_both) >= len({patients[row] for row in rows})
    if by_patient:
        pairs = patients
    else:
        left_out |= {row: "is of a patient in both groups" for row in rows if patients[row] in in_both}
        rows = [row for row in rows if row not in left_out]
    if pairs is not None:
        complete = _in_both_groups(rows, is_positive, pairs)
        if rows and not complete:
            raise InputError("No pair has a sample in both groups. Compare them without pairing.", field="paired")
        left_out |= {row: "has no partner in the other group" for row in rows if pairs[row] not in complete}
        rows = [row for row in rows if row not in left_out]
        if len({(patients[row], pairs[row]) for row in rows}) > len({patients[row] for row in rows}):
            raise InputError("A patient's samples lie in several pairs. Give each patient one pair.", field="paired")

    units = Units.of(rows, list(zip(patients, is_positive, strict=True)))
    groups = np.array([is_positive[row] for row in units.first_rows], dtype=bool)
    if (fewest := min(groups.sum(), (~groups).sum())) < FEWEST_IN_A_GROUP:
        raise InputError(
            f"Each group needs at least {FEWEST_IN_A_GROUP} patients who can be used, and one has {fewest}.",
            field="groups",
        )
    blocks = number_patients([None if pairs is None else pairs[row] for row in units.first_rows])
    columns = covariate_columns(covariates, units)
    _refuse_confounding(groups, blocks, columns)
    return Design(units, groups, blocks, side_by_side(columns, len(groups)), by_patient, left_out)


def without_covariates(covariates: Mapping[str, Covariate]) -> dict[int, str]:
    """Why each sample that lacks a covariate is left out, by row."""
    return {
        row: f'has no value for "{name}"'
        for name, values in covariates.items()
        for row, value in enumerate(values)
        if value is None
    }


def covariate_columns(covariates: Mapping[str, Covariate], units: Units) -> dict[str, FloatArray]:
    """Units × columns for each covariate: a standardised quantity, or a column for each category but the first."""
    found = {}
    for name, values in covariates.items():
        used = np.array([values[row] for row in units.rows])
        if used.dtype.kind == "f":
            columns = ((used - used.mean()) / (used.std() or 1))[:, None]
        else:
            categories = np.unique(used)
            if len(categories) > MOST_COVARIATE_COLUMNS:
                raise InputError(
                    f'"{name}" has {len(categories)} categories, and a covariate may have {MOST_COVARIATE_COLUMNS}. '
                    "If it names matched samples, pair by it.",
                    field="covariates",
                )
            columns = (used[:, None] == categories[1:]).astype(float)
        found[name] = Units(np.arange(len(used)), units.numbers).mean(columns)
    return found


def side_by_side(columns: Mapping[str, FloatArray], count: int) -> FloatArray:
    return np.hstack([np.empty((count, 0)), *columns.values()])


def membership(numbers: IntArray) -> sparse.csr_array:
    """A matrix that adds up the rows that share a number."""
    return sparse.csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))))


def _in_both_groups(rows: list[int], is_positive: Sequence[bool | None], keys: Sequence[Hashable]) -> set[Hashable]:
    groups = defaultdict(set)
    for row in rows:
        groups[keys[row]].add(is_positive[row])
    return {key for key, own in groups.items() if len(own) == 2}


def _refuse_confounding(groups: BoolArray, blocks: IntArray, covariates: dict[str, FloatArray]) -> None:
    members = membership(blocks)

    def rank(*columns: FloatArray) -> int:
        matrix = np.hstack(columns)
        within_blocks = matrix - (members @ matrix / np.bincount(blocks)[:, None])[blocks]
        return int(np.linalg.matrix_rank(within_blocks, tol=1e-7)) if matrix.size else 0

    group, together = groups[:, None].astype(float), side_by_side(covariates, len(groups))
    if rank(group, together) == rank(together):
        alone = [name for name, columns in covariates.items() if rank(group, columns) == rank(columns)]
        names = " and ".join(f'"{name}"' for name in alone[:1] or covariates)
        raise InputError(
            f"The groups are confounded with {names}: a patient's group follows from that alone, so the effects of "
            "the two cannot be told apart.",
            field="covariates",
        )
    if len(groups) <= blocks.max() + 1 + rank(group, together):
        raise InputError("There are too few patients for so many covariates. Choose fewer.", field="covariates")
