"""One acquired file in memory, whatever its format."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.flow.spillover import Spillover

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = str | PathLike[str] | bytes | IO[bytes]

MAX_CHANNELS = 2_000
MAX_VALUES = 500_000_000  # ten million events of fifty channels
MAX_NAME_LENGTH = 100
ENOUGH_EVENTS = 50  # for their values to say anything about the file


@dataclass(frozen=True)
class Metadata:
    format: Literal["fcs", "table"]
    detectors: tuple[Detector, ...]
    event_count: int | None = None  # unknown for a text table until it is read
    datasets: int = 1
    keywords: Mapping[str, str] = field(default_factory=dict)  # the allow-listed ones only
    spillover: Spillover | None = None
    spillover_problem: str = ""  # why the file's matrix cannot be used; only compensating from it is then refused
    compensated: bool = False
    unused: tuple[str, ...] = ()  # what else the file holds, in words

    @property
    def channels(self) -> list[str]:
        return [detector.name for detector in self.detectors]


@dataclass(frozen=True, eq=False)
class Acquisition:
    metadata: Metadata
    values: NDArray[np.number]  # events × channels, as stored

    @property
    def channels(self) -> list[str]:
        return self.metadata.channels

    def to_frame(self) -> "DataFrame":
        """A row for each event and a column for each channel."""
        from pandas import DataFrame

        return DataFrame(self.values, columns=self.channels)


def written_channels(metadata: Metadata) -> tuple[tuple[str, str, str], ...]:
    return tuple((detector.name, detector.stain, detector.declared_type) for detector in metadata.detectors)


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """The source as a binary file at its start. A file that the caller opened stays open."""
    if isinstance(source, str | PathLike):
        with Path(source).open("rb") as file:
            yield file
    elif isinstance(source, bytes):
        yield io.BytesIO(source)
    else:
        source.seek(0)
        yield source


def check_size(events: int, channels: int) -> None:
    if channels > MAX_CHANNELS:
        raise InputError(f"The file has more than {MAX_CHANNELS:,} channels, which is the limit.")
    if events * channels > MAX_VALUES:
        raise InputError(f"The file has more than {MAX_VALUES:,} values (events × channels). Split or subsample it.")
