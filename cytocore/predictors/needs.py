"""The measurements without which a fitted model cannot score a sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.errors import InputError
from cytocore.feature_names import parse_feature
from cytocore.measurements import Channel, EventCohort, FeatureTable, Measurements, SampleError
from cytocore.selection import channels_of, listed, take_channels, take_columns


@dataclass(frozen=True)
class Needs:
    events: bool  # whether it was trained on events, or else on a feature table
    channels: list[Channel]
    columns: list[str]

    @classmethod
    def of(cls, data: Measurements, inputs: Sequence[str]) -> "Needs":
        if isinstance(data, FeatureTable):
            return cls(False, [], list(inputs))
        return cls(True, channels_of(data), []).only(inputs)

    def only(self, inputs: Sequence[str]) -> "Needs":
        """The part that these features or channels come from."""
        if not self.events:
            return Needs(False, [], list(inputs))
        names = {*inputs, *(name.rpartition(":")[0] for name in inputs if parse_feature(name).statistic)}
        return Needs(True, [each for each in self.channels if {each.name, each.label} & names], [])

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels] + self.columns

    @property
    def tubes(self) -> list[str]:
        tubes = [channel.tube for channel in self.channels] + [parse_feature(name).tube for name in self.columns]
        return list(dict.fromkeys(tube for tube in tubes if tube))

    def check_kind(self, data: Measurements) -> None:
        if self.events != isinstance(data, EventCohort):
            trained, given = ("events", "a feature table") if self.events else ("a feature table", "events")
            raise InputError(f"This model was trained on {trained} and cannot score {given}.")

    def take(self, data: Measurements) -> Measurements:
        """Just what is needed of `data`, matched by name. Whatever is missing is refused by name."""
        self.check_kind(data)
        needed = (
            take_channels(data, self.channels) if isinstance(data, EventCohort) else take_columns(data, self.columns)
        )
        check_complete(needed)
        return needed


def check_complete(data: Measurements) -> None:
    """Nothing is ever imputed."""
    if isinstance(data, EventCohort):
        for row, sample in enumerate(data.samples):
            if missing := [tube for tube in data.panel if tube not in sample]:
                raise SampleError(row, f"lacks tube {listed(missing)}. Add it, or leave the sample out.")
    elif not (finite := np.isfinite(data.values)).all():
        row = int(np.argmin(finite.all(axis=1)))
        missing = [data.names[column] for column in np.flatnonzero(~finite[row]).tolist()]
        raise SampleError(row, f"has no value for {listed(missing)}. Fill it in, or leave the sample out.")
