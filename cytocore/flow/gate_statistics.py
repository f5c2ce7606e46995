"""How many events lie in each gate, and their median in each channel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from cytocore.arrays import BoolArray, FloatArray
from cytocore.flow.gates import Gate


def summarise(gates: Sequence[Gate], replicates: Iterable[tuple[FloatArray, dict[str, BoolArray]]]) -> FloatArray:
    """A row for all events and then for each gate: its count, then its medians, NaN if it is empty."""
    parts, memberships = zip(*replicates, strict=True)
    events = np.hstack(parts)
    masks = (np.concatenate([members[gate.name] for members in memberships]) for gate in gates)
    return summary_of(events, chain([np.ones(events.shape[1], dtype=bool)], masks))


def summary_of(events: FloatArray, masks: Iterable[BoolArray]) -> FloatArray:
    """A row for the events of each mask: their count, then their median in each channel."""
    rows = []
    for mask in masks:
        inside = events.take(np.flatnonzero(mask), axis=1)
        inside.sort(axis=1)  # vectorised, and so quicker than the partition in `np.median`
        count = inside.shape[1]
        if count:
            medians = inside[:, [(count - 1) // 2, count // 2]].mean(axis=1, dtype=np.float64)
        else:
            medians = np.full(len(events), np.nan)
        rows.append([count, *medians])
    return np.array(rows, dtype=np.float64)


@dataclass(frozen=True)
class GateStatistics:
    """One tube's summary, for gates in their order."""

    gates: Sequence[Gate]
    summary: FloatArray

    @property
    def counts(self) -> FloatArray:
        return self.summary[1:, 0]

    @property
    def medians(self) -> FloatArray:
        return self.summary[1:, 1:]

    @property
    def shares_of_all(self) -> FloatArray:
        return self.counts / max(self.summary[0, 0], 1)

    @property
    def shares(self) -> FloatArray:
        """Of the parent's events; 0 where it has none."""
        return self.counts / np.maximum(self.summary[self._parent_rows(), 0], 1)

    def features(self) -> FloatArray:
        """Each gate's share and medians. A model needs a number, so an empty gate takes its parent's medians."""
        filled = self.summary.copy()
        for row, parent in enumerate(self._parent_rows(), 1):
            if not filled[row, 0]:
                filled[row, 1:] = filled[parent, 1:]
        return np.column_stack([self.shares, filled[1:, 1:]]).ravel()

    def _parent_rows(self) -> list[int]:
        rows = {gate.name: row for row, gate in enumerate(self.gates, 1)}
        return [rows[gate.parent] if gate.parent else 0 for gate in self.gates]


def feature_names(tube: str, gates: Sequence[Gate], labels: Sequence[str]) -> list[str]:
    """In the order of `GateStatistics.features`: `T6:Blasts:share`, `T6:CD34-PC5 in Blasts:median`."""
    names = []
    for gate in gates:
        name = gate.name.replace(":", " ")  # a colon separates the parts of a feature's name
        names += [f"{tube}:{name}:share", *(f"{tube}:{label} in {name}:median" for label in labels)]
    return names
