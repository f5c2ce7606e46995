"""Preprocessed events and their statistics, on this host's disk. A key covers every input, so nothing goes stale."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Literal

import msgspec
import numpy as np

from apps.files.cache import folder, keep
from apps.files.models import storage_key
from apps.files.storage import PARSED, cached_copy, local_path
from cytocore.alignment.corrections import Correction
from cytocore.arrays import BoolArray, FloatArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition, Metadata
from cytocore.flow.files import is_binary, read_events, read_stamp
from cytocore.flow.gates import Gate, with_adjustments
from cytocore.flow.preprocessing import Preprocessor, preprocess
from cytocore.flow.recipes import Recipe

SMALL_BYTES = 4096

_header_lock = threading.Lock()  # NumPy parses headers with `ast`, which is not thread-safe before Python 3.11.9


@dataclass(frozen=True)
class Replicate:
    sha256: str
    data_set: int
    columns: tuple[int, ...]  # of the file, in the panel's order
    labels: tuple[str, ...]  # the panel's, for all of the file's columns
    adjusted: tuple[Gate, ...] = ()  # the gates that have another shape in this file
    corrections: dict[str, Correction] = field(default_factory=dict)  # of its batch, by label


@dataclass
class CachedTube:
    project_id: int
    replicates: list[Replicate]
    recipe: Recipe
    recipe_digest: str
    title: str  # for messages
    _small: dict[str, FloatArray] = field(default_factory=dict, init=False, repr=False, compare=False)

    def events(self) -> FloatArray:
        return self.remembered("events", self._preprocess, mmap_mode="r")

    def statistic(self, key: str, compute: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Small ones also stay in memory: every fold asks for some, and reading a file costs more than the fold."""
        if key in self._small:
            return self._small[key]
        values = self.remembered(_digest(key), lambda: compute(self.events()))
        if values.nbytes <= SMALL_BYTES:
            self._small[key] = values
        return values

    def gated(self, gates: Sequence[Gate]) -> list[tuple[FloatArray, dict[str, BoolArray]]]:
        """For each replicate, its events in or out of any gate, and the members of these of the recipe's gates."""
        with self._named_errors():
            return [
                Preprocessor(self._read(file), self.recipe, file.labels, file.corrections).gated(
                    file.columns, with_adjustments(gates, file.adjusted)
                )
                for file in self.replicates
            ]

    @cached_property
    def _stem(self) -> str:
        key = _digest(repr([self.recipe_digest, self.replicates]))
        return f"{folder(self.project_id)}/flow/{key[:2]}/{key}"

    def remembered(
        self, name: str, compute: Callable[[], FloatArray], mmap_mode: Literal["r"] | None = None
    ) -> FloatArray:
        path = f"{self._stem}-{name}.npy"
        with suppress(OSError, ValueError, EOFError), _header_lock:  # absent, or cut short by a crash
            return np.asarray(np.load(path, mmap_mode))
        values = compute()
        keep(Path(path), lambda file: np.save(file, values))
        return values

    def _preprocess(self) -> FloatArray:
        with self._named_errors():
            parts = [
                preprocess(
                    self._read(file), self.recipe.adjusted(file.adjusted), file.columns, file.labels, file.corrections
                )
                for file in self.replicates
            ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _read(self, file: Replicate) -> Acquisition:
        return read_original(self.project_id, file.sha256, file.data_set)

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.title}: {error}") from None


def read_original(project_id: int, sha256: str, data_set: int) -> Acquisition:
    """Text is parsed once on each host, since that takes thirty times as long as loading its numbers."""
    path = original_path(project_id, sha256)
    if data_set != 1 or is_binary(path):
        return read_events(path, data_set - 1)
    parsed = cached_copy(PARSED, storage_key(project_id, sha256))
    with suppress(OSError, ValueError, msgspec.DecodeError):  # absent, or cut short by a crash
        return _load_table(parsed)
    with path.open("rb") as text:
        table = read_events(text)
        os.posix_fadvise(text.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # the numbers take its place in memory
    keep(parsed, partial(_save_table, table))
    return table


def original_stamp(project_id: int, sha256: str, data_set: int) -> str | None:
    return read_stamp(original_path(project_id, sha256), data_set - 1)


def original_path(project_id: int, sha256: str) -> Path:
    with suppress(FileNotFoundError):
        if (path := local_path(storage_key(project_id, sha256))).exists():
            return path
    raise InputError("The original file is no longer in storage. Import it again.")


def _save_table(table: Acquisition, file: IO[bytes]) -> None:
    """A line of JSON, and then the events as float64."""
    file.write(msgspec.json.encode(table.metadata) + b"\n")
    file.write(np.ascontiguousarray(table.values, np.float64).data)


def _load_table(path: Path) -> Acquisition:
    with path.open("rb") as file:
        metadata = msgspec.json.decode(file.readline(), type=Metadata)
        values = np.fromfile(file, np.float64).reshape(metadata.event_count or 0, len(metadata.detectors))
    return Acquisition(metadata, values)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
