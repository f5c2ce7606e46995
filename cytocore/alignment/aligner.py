"""Alignment for a notebook: arrays in, arrays out."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from cytocore.alignment.reference import FEWEST_EVENTS, MANY_EVENTS, Pool, Reference
from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.scales import Scale
from cytocore.inputs import as_numbers
from cytocore.threads import one_blas_thread


class Aligner(BaseEstimator):
    """Brings a sample onto the scale of some reference samples. It needs no labels, and no other new sample.

    `fit` describes the reference's events by a Gaussian mixture. `transform` gives each channel the gain and offset
    under which the sample is likeliest in that mixture, whatever the shares of its cell types.

    Parameters
    ----------
    scales : list of `cytocore.flow.scales.Scale` or None, optional
        The scale that each channel is on, such as `Logicle()`. Where it is given, a change of the detector's gain is
        undone exactly, on linear values. Other channels are moved and stretched.

    Examples
    --------
    >>> import numpy as np
    >>> from cytocore import Aligner
    >>> random = np.random.default_rng(0)
    >>> def simulated(bright_share):
    ...     return random.normal(0, 0.3, (2000, 2)) + 3 * (random.random((2000, 1)) < bright_share)
    >>> aligner = Aligner().fit([simulated(0.5), simulated(0.4)])
    >>> sample = simulated(0.9)
    >>> bool(np.abs(aligner.transform(1.3 * sample + 1) - sample).mean() < 0.1)
    True
    """

    reference_: Reference

    def __init__(self, scales: Sequence[Scale | None] | None = None) -> None:
        self.scales = scales

    def fit(self, samples: Iterable[ArrayLike]) -> Self:
        """Learn from a list of events × channels arrays or DataFrames, on a transformed scale."""
        if getattr(samples, "ndim", None) == 2:
            raise InputError("Give a list of samples, even if there is only one: fit([sample]).")
        samples = list(samples)
        if not samples:
            raise InputError("Alignment needs at least one reference sample.")
        self.columns_ = list(samples[0].columns) if isinstance(samples[0], pd.DataFrame) else None
        events = [self._events(sample) for sample in samples]
        if len(widths := {len(each) for each in events}) > 1:
            raise InputError(f"The samples have {min(widths)} to {max(widths)} channels. Give each the same channels.")
        scales = [None] * len(events[0]) if self.scales is None else self.scales
        if len(scales) != len(events[0]):
            raise InputError(f"There are {len(scales)} scales for {len(events[0])} channels.")
        with one_blas_thread():
            self.reference_ = Pool(events, scales).reference
        return self

    def transform(self, sample: ArrayLike) -> FloatArray:
        """The sample's events × channels on the reference's scale. A DataFrame's columns are taken by name."""
        if not hasattr(self, "reference_"):
            raise InputError("This Aligner has no reference yet. Call fit first.")
        events, axes = self._events(sample), self.reference_.axes
        if len(events) != len(axes.scales):
            raise InputError(f"The sample has {len(events)} channels, and the reference {len(axes.scales)}.")
        with one_blas_thread():
            return axes.adjusted(events, self.reference_.adjustment(events, MANY_EVENTS)).T

    def _events(self, sample: ArrayLike) -> FloatArray:
        if self.columns_ and isinstance(sample, pd.DataFrame):
            if missing := [str(name) for name in self.columns_ if name not in sample.columns]:
                raise InputError(f"The sample lacks the reference's channel {', '.join(missing)}.")
            sample = sample[self.columns_]
        events = as_numbers(sample, "events")
        if events.ndim != 2 or not events.shape[1] or len(events) < FEWEST_EVENTS:
            raise InputError(
                f"A sample is a table of at least {FEWEST_EVENTS} events × channels; this has the shape {events.shape}."
            )
        if not np.isfinite(events).all():
            raise InputError("Some events lack a finite value. Leave them out.")
        return events.T
