"""What is to be predicted of each sample: a class, or a time with an event. Each sample belongs to a patient."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import as_numbers, is_missing

MAX_CLASSES = 20
RISK_GROUPS = ("lower risk", "higher risk")  # than the average training sample

# A control's name is one of these as a whole, or is made of control words and fillers: "healthy bone marrow donor".
_CONTROL_NAMES = {"-", "−", "–", "0", "0.0", "false", "no", "none", "no disease", "non malignant", "not detected"}
_CONTROL_WORD = re.compile(r"(normal|healthy|control|ctrl|ctl|hc|hd|nbm|neg|negative|benign|un(af|in)fected|absent)s?")
_FILLER_WORD = re.compile(
    r"(donor|volunteer|subject|individual|patient|person|adult|child|sample|group|age|matched"
    r"|bone|marrow|bm|peripheral|blood|pb|pbmc|tissue|cell)s?"
)


@dataclass(frozen=True)
class Classes:
    """Each sample's class. Make one with `define_classes`."""

    classes: tuple[str, ...]  # of two, the second is the positive one
    codes: IntArray  # each sample's index into `classes`
    patients: IntArray  # each sample's patient, numbered from 0

    def __len__(self) -> int:
        return len(self.patients)

    @property
    def positive(self) -> str | None:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def scored_classes(self) -> tuple[str, ...]:
        """The classes that have a column of scores: the positive one of two, or else all."""
        return self.classes[1:] if len(self.classes) == 2 else self.classes

    @cached_property
    def is_case(self) -> BoolArray:
        """Scored classes × samples."""
        return np.array([self.codes == self.classes.index(name) for name in self.scored_classes])

    def needed_groups(self) -> dict[str, BoolArray]:
        """The samples of each group that a model cannot learn without."""
        return {name: self.codes == code for code, name in enumerate(self.classes)}

    def patients_by_class(self) -> dict[str, int]:
        return {name: count_patients(self, samples) for name, samples in self.needed_groups().items()}

    def strata(self, folds: int) -> IntArray:
        """What this many folds should share evenly."""
        return self.codes

    def take(self, rows: IntArray) -> "Classes":
        return Classes(self.classes, self.codes[rows], _renumbered(self.patients[rows]))

    def with_values_of(self, rows: IntArray) -> "Classes":
        """The same patients, where each sample has the class of the sample in its place in `rows`."""
        return Classes(self.classes, self.codes[rows], self.patients)


@dataclass(frozen=True)
class Survival:
    """How long each sample's patient was followed, and whether that ended in the event. See `define_survival`."""

    time: FloatArray
    event: BoolArray  # False where follow-up ended first (censored)
    patients: IntArray  # each sample's patient, numbered from 0

    def __len__(self) -> int:
        return len(self.patients)

    def needed_groups(self) -> dict[str, BoolArray]:
        """The samples of each group that a model cannot learn without."""
        return {"event": self.event}

    def strata(self, folds: int) -> IntArray:
        """What this many folds should share evenly: the events, unless too few patients are censored to go round."""
        if count_patients(self, ~self.event) < folds:
            return np.ones(len(self), dtype=int)
        return self.event.astype(int)

    def take(self, rows: IntArray) -> "Survival":
        return Survival(self.time[rows], self.event[rows], _renumbered(self.patients[rows]))

    def with_values_of(self, rows: IntArray) -> "Survival":
        """The same patients, where each sample has the time and event of the sample in its place in `rows`."""
        return Survival(self.time[rows], self.event[rows], self.patients)


Target: TypeAlias = Classes | Survival


def count_patients(target: Target, samples: BoolArray) -> int:
    return int(np.count_nonzero(np.bincount(target.patients[samples])))


def define_classes(
    labels: Sequence[Hashable], patients: Sequence[Hashable] | None = None, positive: str | None = None
) -> Classes:
    """The target of a diagnosis. Naming a `positive` among more than two classes sets it against all the rest.

    Parameters
    ----------
    labels : list
    patients : list, optional
        Each sample's patient, where some have several samples.
    positive : str, optional
        By default, the one of two classes that is not named like a control.

    Returns
    -------
    Classes
        For a predictor's `fit`, in place of `y`. Of two `classes`, the second is the positive one.

    Examples
    --------
    >>> define_classes(["AML", "normal", "AML"]).classes
    ('normal', 'AML')
    """
    if any(map(is_missing, labels)):
        raise InputError("Some samples have no label. Leave them out.", field="label")
    people = _patients_of(len(labels), patients)
    texts = [str(label) for label in labels]
    names = sorted(set(texts))
    if len(names) < 2:
        found = f'Every labelled sample is "{names[0]}"' if names else "No sample has a label"
        raise InputError(f"{found}: a model needs at least two classes, not one class only.", field="label")
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"The label has {len(names)} different values, and at most {MAX_CLASSES} classes can be told apart. "
            "Choose an annotation that names a diagnosis.",
            field="label",
        )
    if positive is None and len(names) > 2:
        return Classes(tuple(names), np.array([names.index(label) for label in texts]), people)
    positive = _default_positive(*names) if positive is None else _find_class(str(positive), names)
    rest = next(name for name in names if name != positive) if len(names) == 2 else f"not {positive}"
    return Classes((rest, positive), np.array([int(label == positive) for label in texts]), people)


def define_survival(time: ArrayLike, event: ArrayLike, patients: Sequence[Hashable] | None = None) -> Survival:
    """The target of a prognosis. `event` is 1 or True where it happened at `time`, and 0 or False where censored.

    Parameters
    ----------
    time, event : array
        Times may be in any one unit.
    patients : list, optional
        Each sample's patient, where some have several samples.

    Returns
    -------
    Survival
        For a predictor's `fit`, in place of `y`.

    Examples
    --------
    >>> define_survival(time=[3, 14, 60], event=[1, 1, 0]).event.tolist()
    [True, True, False]
    """
    times, events = as_numbers(time, "times"), as_numbers(event, "events")
    if times.ndim != 1 or times.shape != events.shape:
        raise InputError("Each sample needs one time and one event.", field="time")
    if not (is_valid := np.isfinite(times) & (times >= 0)).all():
        raise InputError(f"The time of sample {is_valid.argmin() + 1} is missing or negative.", field="time")
    if not (is_valid := np.isin(events, (0, 1))).all():
        raise InputError(
            f"The event of sample {is_valid.argmin() + 1} must be 1 if it happened, or 0 if censored.", field="event"
        )
    if not events.any():
        raise InputError("No patient had the event, so there is no risk to learn.", field="event")
    return Survival(times, events == 1, _patients_of(len(times), patients))


def define_target(
    labels: Sequence[Hashable] | None,
    patients: Sequence[Hashable] | None = None,
    *,
    positive: str | None = None,
    time: ArrayLike | None = None,
    event: ArrayLike | None = None,
) -> Target:
    if labels is not None and time is None and event is None:
        return define_classes(labels, patients, positive)
    if labels is None and time is not None and event is not None:
        return define_survival(time, event, patients)
    raise InputError("Give either labels, or both a time and an event.", field="label")


def number_patients(patients: Sequence[Hashable]) -> IntArray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(patient, len(numbers)) for patient in patients], dtype=int)


def is_control(name: str) -> bool:
    """Whether the whole name means a control. "AML normal karyotype" and "ALL Ph-" are diseases."""
    text = name.strip().casefold()
    words = re.findall(r"[^\W_]+|\+", text)
    if text in _CONTROL_NAMES or " ".join(words) in _CONTROL_NAMES:
        return True
    telling = [word for word in words if not _FILLER_WORD.fullmatch(word)]
    return bool(telling) and all(map(_CONTROL_WORD.fullmatch, telling))


def _default_positive(first: str, second: str) -> str:
    if is_control(first) != is_control(second):
        return second if is_control(first) else first
    if _denies(first, second):
        return second
    if _denies(second, first):
        return first
    raise InputError(f'Say which class is the disease: set "positive" to "{first}" or "{second}".', field="positive")


def _denies(name: str, other: str) -> bool:
    """As "no relapse" denies "relapse", and "HIV-" "HIV+". Of several words, it is not plain which are denied."""
    stated = re.fullmatch(r"(\w+)(\+| positive)?", other.casefold())
    denied = re.fullmatch(r"(?:no|non|not)[-_ ]?(\w+)|(\w+)(?:[-−–]| negative)", name.casefold())
    return stated is not None and denied is not None and stated[1] in denied.groups()


def _find_class(wanted: str, names: list[str]) -> str:
    if wanted in names:
        return wanted
    for name in names:
        if name.casefold() == wanted.strip().casefold():
            return name
    raise InputError(f'No sample is labelled "{wanted}". The classes are: {", ".join(names)}.', field="positive")


def _patients_of(samples: int, patients: Sequence[Hashable] | None) -> IntArray:
    """Without ids, each sample is a patient of its own."""
    if patients is None:
        return np.arange(samples)
    if len(patients) != samples:
        raise InputError(f"There are {samples} labels but {len(patients)} patient ids.")
    if any(map(is_missing, patients)):
        raise InputError("Some samples have no patient id. Give them one, or leave them out.")
    return number_patients(patients)


def _renumbered(patients: IntArray) -> IntArray:
    return np.unique(patients, return_inverse=True)[1]
