"""What a predictor learns from: the events of each sample's tubes, or a table of statistics made from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeAlias

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.scales import Scale
from cytocore.inputs import as_numbers


class SampleError(InputError):
    """One sample cannot be used. A caller who knows its name can say `f"Sample {name} {error.problem}"`."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"The sample in position {row + 1} {problem}")
        self.row = row
        self.problem = problem


@dataclass(frozen=True)
class Channel:
    tube: str  # "T4"
    marker: str  # "CD16", or a scatter: "FSC", "SSC"
    label: str  # "CD16-PC5": the marker with its dye or detector, unique within the tube
    is_scatter: bool = False
    scale: Scale | None = field(default=None, compare=False)  # what its linear values were transformed by, if known

    @property
    def name(self) -> str:
        return f"{self.tube}:{self.label}"


class Tube(Protocol):
    """One sample's preprocessed events in one tube of the panel, with replicates pooled."""

    def events(self) -> FloatArray:
        """Finite float32 values, channels × events, C-contiguous and possibly read-only."""

    def statistic(self, key: str, compute: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """`compute(events)`, remembered under `key`, which must name every other input and the algorithm's version."""


@dataclass
class MemoryTube:
    values: FloatArray
    statistics: dict[str, FloatArray] = field(default_factory=dict)

    def events(self) -> FloatArray:
        return self.values

    def statistic(self, key: str, compute: Callable[[FloatArray], FloatArray]) -> FloatArray:
        if key not in self.statistics:
            self.statistics[key] = compute(self.values)
        return self.statistics[key]


@dataclass(frozen=True)
class EventCohort:
    panel: Mapping[str, Sequence[Channel]]  # by tube, in the order of the rows of its events
    samples: Sequence[Mapping[str, Tube]]

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: Iterable[int]) -> "EventCohort":
        return EventCohort(self.panel, [self.samples[row] for row in rows])


@dataclass(frozen=True)
class FeatureTable:
    names: Sequence[str]  # such as "T4:CD16-PC5", "T4:CD16-PC5:sd" or "CD45-ECD:mean"
    values: FloatArray  # samples × features

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", list(self.names))
        object.__setattr__(self, "values", as_numbers(self.values, "features"))
        if self.values.shape[1:] != (len(self.names),):
            raise InputError(f"There are {len(self.names)} names for values of the shape {self.values.shape}.")

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Iterable[int]) -> Self:
        return replace(self, values=self.values[list(rows)])


Measurements: TypeAlias = EventCohort | FeatureTable
