from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

BoolArray: TypeAlias = NDArray[np.bool_]
IntArray: TypeAlias = NDArray[np.integer]
FloatArray: TypeAlias = NDArray[np.floating]
LabelArray: TypeAlias = NDArray[np.generic]  # of text, numbers or truth values, as a user gave them
Fold: TypeAlias = tuple[IntArray, IntArray]  # the training rows and the held-out rows

Value = TypeVar("Value", bound=np.generic)


def evenly(events: NDArray[Value], most: int) -> NDArray[Value]:
    """A copy of at most so many along the last axis, evenly spaced over the whole run."""
    count = min(events.shape[-1], most)
    return events.take(np.arange(count) * events.shape[-1] // max(count, 1), axis=-1)
