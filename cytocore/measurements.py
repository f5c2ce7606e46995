"""What a predictor learns from: the events of each sample's tubes, or a table of statistics made from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import TYPE_CHECKING, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.scales import Scale
from cytocore.inputs import as_numbers

if TYPE_CHECKING:
    import pandas as pd

RowIndex: TypeAlias = int | slice | list[int] | IntArray | BoolArray | tuple[IntArray, EllipsisType]  # as of an array


class SampleError(InputError):
    """One sample cannot be used. A caller who knows its name can say `f"Sample {name} {error.problem}"`."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"The sample in position {row + 1} {problem}")
        self.row = row
        self.problem = problem

    def __reduce__(self) -> tuple[type[Self], tuple[int, str]]:
        """So that it can come back from another process, as under scikit-learn's `n_jobs`."""
        return type(self), (self.row, self.problem)


@dataclass(frozen=True)
class Channel:
    """One measured channel of a panel's tube.

    Parameters
    ----------
    tube, marker, label : str
        The label is the marker with its dye or detector, and is unique within the tube.
    is_scatter : bool
    scale : Scale, optional
        What its linear values were transformed by, such as `Logicle()`. Alignment then undoes a gain exactly.

    Examples
    --------
    >>> Channel("T4", "CD16", "CD16-PC5").name
    'T4:CD16-PC5'
    """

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
    """One sample's events in one tube, held in memory.

    Parameters
    ----------
    values : array, channels × events
        Compensated and transformed, in single precision.
    statistics : dict, optional
        What has been computed of these events, so that no fold computes it again.

    Examples
    --------
    >>> import numpy as np
    >>> MemoryTube(np.zeros((7, 1000), dtype=np.float32)).events().shape
    (7, 1000)
    """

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
    """Samples that were stained with one panel, as predictors take them.

    Parameters
    ----------
    panel : dict
        Each tube's `Channel`s, in the order of the rows of its events.
    samples : list of dict
        Each sample's tubes by name, such as `MemoryTube`s.

    Examples
    --------
    >>> import numpy as np
    >>> panel = {"T1": [Channel("T1", "CD34", "CD34-PE"), Channel("T1", "CD45", "CD45-ECD")]}
    >>> len(EventCohort(panel, [{"T1": MemoryTube(np.zeros((2, 1000), dtype=np.float32))}]))
    1
    """

    panel: Mapping[str, Sequence[Channel]]  # by tube, in the order of the rows of its events
    samples: Sequence[Mapping[str, Tube]]

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: Iterable[int]) -> "EventCohort":
        return EventCohort(self.panel, [self.samples[row] for row in rows])

    # With these two, scikit-learn's cross-validation can split a cohort as it does an array.
    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, rows: RowIndex) -> "EventCohort":
        return self.take(np.arange(len(self))[rows].ravel())


@dataclass(frozen=True)
class FeatureTable:
    """A row of numbers for each sample. The predictors also take arrays and DataFrames as they are.

    Parameters
    ----------
    names : list of str
        Such as "CD34", or with a tube and a statistic "T4:CD16-PC5:sd".
    values : array, samples × features

    Examples
    --------
    >>> FeatureTable(["CD34", "CD117"], [[0.2, 0.4], [0.6, 0.5]]).take([1]).to_frame()
       CD34  CD117
    0   0.6    0.5
    """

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

    # With these two, scikit-learn's cross-validation can split a table as it does an array.
    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.names)

    def __getitem__(self, rows: RowIndex) -> Self:
        return self.take(np.arange(len(self))[rows].ravel())

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.values, columns=self.names)


Measurements: TypeAlias = EventCohort | FeatureTable


def as_table(values: ArrayLike, names: Sequence[str] | None) -> FeatureTable:
    """Columns without names are called x0, x1, … as in scikit-learn."""
    numbers = as_numbers(values, "features")
    if numbers.ndim != 2:
        raise InputError(f"The features need a row for each sample, and have the shape {numbers.shape}.")
    return FeatureTable([f"x{column}" for column in range(numbers.shape[1])] if names is None else names, numbers)
