"""Numbers and labels as a notebook passes them: lists, arrays of any type, masked arrays and pandas objects."""

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import FloatArray, LabelArray
from cytocore.errors import InputError


def as_numbers(values: ArrayLike, what: str) -> FloatArray:
    """In double precision, with NaN for whatever is missing."""
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = np.where(np.vectorize(is_missing, otypes=[bool])(array), np.nan, array)
        array = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be a list or a dense table of numbers only ({error}).") from None
    return np.where(values.mask, np.nan, array) if isinstance(values, np.ma.MaskedArray) else array


def as_labels(values: ArrayLike, what: str = "label") -> LabelArray:
    """One for each sample, from a list or a single column. NumPy alone would make a class of the missing ones."""
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(f"Each sample needs one {what}, and these have the shape {array.shape}.")
    array = array.ravel()
    if array.dtype.kind in "biuf":
        missing = array != array
    else:
        missing = np.array([is_missing(value) for value in np.asarray(values, dtype=object).flat])
    if missing.any():
        raise InputError(f"Sample {missing.argmax() + 1} has no {what}. Give it one or leave it out.")
    return np.array(array.tolist()) if array.dtype == object else array


def is_missing(value: object) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA is neither true nor false
        return True


def column_names(table: object) -> list[str] | None:
    """Those of a DataFrame."""
    columns = getattr(table, "columns", None)
    return None if columns is None else [str(name) for name in columns]
