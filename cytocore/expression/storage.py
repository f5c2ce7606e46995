"""The stored form of a matrix: its values as read, in little-endian float32; a JSON index; the index's length.

Values lie in the order in which the source gave them, so a matrix of any size is stored in one pass.
"""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.expression.scales import Conversion

VERSION = 1
DUPLICATE_RULES = {
    "sum": "Several rows of one gene were added up.",
    "highest": "Of several rows of one gene, the one with the highest mean was kept.",
    "mean": "Several rows of one gene were averaged on the log scale.",
}
_TYPE = np.dtype("<f4")
_LENGTH_BYTES = 8
_VALUES_AT_ONCE = 5_000_000


@dataclass(frozen=True)
class MatrixIndex:
    sample_count: int
    row_count: int  # rows that name a gene
    by_sample: bool  # whether a sample's values lie together, or a row's
    genes: dict[str, list[int]]  # the rows of each
    conversion: Conversion
    duplicates: str
    library_sizes: list[float]


def write_values(file: BinaryIO, block: FloatArray) -> None:
    file.write(np.ascontiguousarray(block, _TYPE).data)


def write_index(file: BinaryIO, index: MatrixIndex) -> None:
    text = json.dumps({"version": VERSION, **vars(index), "conversion": asdict(index.conversion)}).encode()
    file.seek(index.sample_count * index.row_count * _TYPE.itemsize)
    file.write(text + len(text).to_bytes(_LENGTH_BYTES, "little"))
    file.truncate()


def read_index(file: BinaryIO) -> MatrixIndex:
    file.seek(-_LENGTH_BYTES, io.SEEK_END)
    length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
    file.seek(-_LENGTH_BYTES - length, io.SEEK_END)
    fields = json.loads(file.read(length))
    if fields.pop("version") > VERSION:
        raise InputError("This matrix was stored by a newer version of Cytoplatform. Update this installation.")
    return MatrixIndex(**fields | {"conversion": Conversion(**fields["conversion"])})


def read_log10(
    file: BinaryIO, index: MatrixIndex, genes: Sequence[str], samples: Sequence[int] | None = None
) -> FloatArray:
    """Samples × genes, with the rows of one gene collapsed by the recorded rule."""
    chosen = list(range(index.sample_count) if samples is None else samples)
    log10, step = np.empty((len(chosen), len(genes))), max(_VALUES_AT_ONCE // index.sample_count, 1)
    for start in range(0, len(genes), step):
        log10[:, start : start + step] = _read_block(file, index, genes[start : start + step])[chosen]
    return log10


def _read_block(file: BinaryIO, index: MatrixIndex, genes: Sequence[str]) -> FloatArray:
    values = read_rows(file, index, [row for gene in genes for row in index.genes[gene]])
    library_sizes = np.array(index.library_sizes)
    log10 = index.conversion.to_log10(values, library_sizes)
    counts = [len(index.genes[gene]) for gene in genes]
    starts = np.cumsum([0, *counts])[:-1]
    collapsed = log10[:, starts]
    for position, (start, count) in enumerate(zip(starts, counts, strict=True)):
        if count > 1:
            collapsed[:, position] = _collapse(log10[:, start : start + count], index.duplicates)
    return collapsed


def read_rows(file: BinaryIO, index: MatrixIndex, rows: Sequence[int]) -> FloatArray:
    """Samples × rows, as they were read."""
    if index.by_sample:
        wanted = np.array(rows, dtype=int)
        return np.array([line[wanted] for line in _lines(file, index)], float)
    values = np.empty((len(rows), index.sample_count), _TYPE)
    run_starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()  # neighbouring rows take one read
    for start, stop in pairwise([*run_starts, len(rows)]):
        file.seek(rows[start] * index.sample_count * _TYPE.itemsize)
        values[start:stop] = np.frombuffer(file.read(values[start:stop].nbytes), _TYPE).reshape(stop - start, -1)
    return values.T.astype(float)


def without_copies(file: BinaryIO, index: MatrixIndex) -> MatrixIndex:
    """Of counts. Joining a table of names repeats whole rows, whose reads must not be added up twice."""
    several = {gene: own for gene, own in index.genes.items() if len(own) > 1}
    rows = [(gene, row) for gene, own in several.items() for row in own]
    firsts: dict[tuple[str, int], int] = {}
    sizes, step = np.array(index.library_sizes), _VALUES_AT_ONCE // index.sample_count
    copies = set()
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        for (gene, row), values in zip(some, read_rows(file, index, [row for _, row in some]).T, strict=True):
            if firsts.setdefault((gene, hash(values.tobytes())), row) != row and np.count_nonzero(values > 0) > 1:
                copies.add(row)
                sizes -= np.nan_to_num(values)
    genes = index.genes | {gene: [row for row in own if row not in copies] for gene, own in several.items()}
    return replace(index, genes=genes, library_sizes=sizes.tolist())


def _collapse(log10: FloatArray, rule: str) -> FloatArray:
    measured, detected = ~np.isnan(log10), np.isfinite(log10)
    linear = np.where(measured, 10**log10, 0)
    if rule == "highest":
        return log10[:, np.argmax(linear.sum(axis=0) / np.maximum(measured.sum(axis=0), 1))]
    with np.errstate(divide="ignore", invalid="ignore"):
        total = np.where(measured.any(axis=1), np.log10(linear.sum(axis=1)), np.nan)
        mean = log10.sum(axis=1, where=detected) / detected.sum(axis=1)
    return total if rule == "sum" else np.where(detected.any(axis=1), mean, total)


def copy_without(source: BinaryIO, target: BinaryIO, samples: Collection[int]) -> None:
    """A copy in which these samples hold nothing. The others keep their positions."""
    index, erased = read_index(source), sorted(samples)
    for number, line in enumerate(_lines(source, index)):
        line = line.copy()
        if not index.by_sample:
            line[erased] = np.nan
        elif number in samples:
            line[:] = np.nan
        write_values(target, line)
    sizes = [1.0 if sample in samples else size for sample, size in enumerate(index.library_sizes)]
    write_index(target, replace(index, library_sizes=sizes))


def _lines(file: BinaryIO, index: MatrixIndex) -> Iterator[FloatArray]:
    count, length = (index.sample_count, index.row_count) if index.by_sample else (index.row_count, index.sample_count)
    file.seek(0)
    for _ in range(count):
        yield np.frombuffer(file.read(length * _TYPE.itemsize), _TYPE)
