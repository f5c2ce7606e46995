"""Samples read on the same channels as a set of normal marrows."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from apps.analyses.datasets import Member
from apps.flow.snapshots import FlowEvents

if TYPE_CHECKING:
    from cytocore.measurements import EventCohort, Tube


class MarrowReader:
    def __init__(self, events: FlowEvents, normals: Sequence[Member], tubes: Collection[str] | None = None) -> None:
        self.events, self.members, self.tubes = events, normals, tubes

    @cached_property
    def normals(self) -> "EventCohort":
        return self.events.load(self.members, self.tubes)

    def read(self, member: Member) -> dict[str, "Tube"]:
        """Those of its tubes that have every channel of the normal marrows'."""
        whole = [
            tube
            for tube, channels in self.normals.panel.items()
            if not self.events.missing(member, [channel.name for channel in channels])
        ]
        return dict(self.events.load([*self.members, member], whole).samples[-1])
