"""What is to be predicted: each sample's class and patient, and which class counts as positive."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytocore.arrays import BoolArray, IntArray
from cytocore.errors import InputError
from cytocore.inputs import is_missing

MAX_CLASSES = 20

_CONTROL = re.compile(
    r"\b(normals?|healthy|controls?|ctrl|ctl|hc|hd|nbm|neg|negative|benign|unaffected|uninfected|absent)\b"
    r"|^(no|non|not)\b|^(0|0\.0+|false|none)$|[-−–]$"
)
_DENIED_CONTROL = re.compile(r"^(no|non|not)\W*(normal|healthy|control)")


@dataclass(frozen=True)
class Outcome:
    classes: tuple[str, ...]  # of two, the second is the positive one
    codes: IntArray  # each sample's index into `classes`
    patients: IntArray  # each sample's patient, numbered from 0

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
        return (self.codes == np.arange(len(self.classes))[:, None])[-len(self.scored_classes) :]

    def count_patients(self, samples: BoolArray) -> int:
        return int(np.count_nonzero(np.bincount(self.patients[samples])))

    def patients_by_class(self) -> dict[str, int]:
        return {name: self.count_patients(self.codes == code) for code, name in enumerate(self.classes)}

    def take(self, rows: IntArray) -> "Outcome":
        return Outcome(self.classes, self.codes[rows], np.unique(self.patients[rows], return_inverse=True)[1])


def number_patients(patients: Sequence[Hashable]) -> IntArray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(patient, len(numbers)) for patient in patients], dtype=int)


def define_outcome(
    labels: Sequence[Hashable], patients: Sequence[Hashable] | None = None, positive: str | None = None
) -> Outcome:
    """Naming a `positive` among more than two classes sets it against all the rest."""
    if any(map(is_missing, labels)):
        raise InputError("Some samples have no label. Leave them out.", field="label")
    if patients is not None and len(patients) != len(labels):
        raise InputError(f"There are {len(labels)} labels but {len(patients)} patient ids.")
    if patients is not None and any(map(is_missing, patients)):
        raise InputError("Some samples have no patient id. Give them one, or leave them out.")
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
    people = number_patients(range(len(labels)) if patients is None else patients)
    if positive is None and len(names) > 2:
        return Outcome(tuple(names), np.array([names.index(label) for label in texts]), people)
    positive = _default_positive(names) if positive is None else _find_class(str(positive), names)
    rest = next(name for name in names if name != positive) if len(names) == 2 else f"not {positive}"
    return Outcome((rest, positive), np.array([int(label == positive) for label in texts]), people)


def is_control(name: str) -> bool:
    text = name.strip().casefold().replace("_", " ")
    return bool(_CONTROL.search(text)) and not _DENIED_CONTROL.match(text)


def _default_positive(names: list[str]) -> str:
    cases = [name for name in names if not is_control(name)]
    if len(cases) != 1:
        raise InputError(
            f'Say which class is the disease: set "positive" to "{names[0]}" or "{names[1]}".', field="positive"
        )
    return cases[0]


def _find_class(wanted: str, names: list[str]) -> str:
    for name in sorted(names, key=lambda name: name != wanted):
        if name.casefold() == wanted.strip().casefold():
            return name
    raise InputError(f'No sample is labelled "{wanted}". The classes are: {", ".join(names)}.', field="positive")
