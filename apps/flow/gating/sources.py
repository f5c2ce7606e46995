"""Gates as further data sets of a snapshot: the events within each, and the statistics of all."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import msgspec

from apps.analyses.datasets import DataSet, Member, QualityFlag
from apps.analyses.populations import PopulationTable
from apps.flow.snapshots import FlowEvents
from cytocore.progress import Progress, counted, unreported

if TYPE_CHECKING:
    from apps.flow.cache import CachedTube
    from cytocore.comparison.cells import CellSummary
    from cytocore.flow.gate_statistics import GateStatistics
    from cytocore.flow.gates import Gate
    from cytocore.measurements import FeatureTable

GATE_STATISTICS = "gate statistics"


def gate_sources(flow: FlowEvents) -> list[DataSet]:
    recipe = flow.reading.recipe or {}
    within = []
    for name in (str(gate["name"]) for gate in recipe.get("gates", ())):
        reading = replace(flow.reading, recipe={**recipe, "within": name})
        within.append(replace(flow, name=f"within {name}", derived=True, reading=reading))
    return [*within, GateTable(flow)] if within else []


def read_as_gate_table(flow: FlowEvents, definition: dict[str, object]) -> DataSet | None:
    return GateTable(flow) if definition.get("gate_statistics") else None


@dataclass
class GateTable(PopulationTable):
    """Each gate's share and medians, in every tube that has its channels."""

    flow: FlowEvents
    name: str = GATE_STATISTICS
    derived: bool = True

    def __post_init__(self) -> None:
        self.members = self.flow.members

    @cached_property
    def gates(self) -> dict[str, list["Gate"]]:
        """By tube, for those that have any."""
        found = {name: self.flow.gates_of(tube) for name, tube in self.flow.tubes.items()}
        return {name: gates for name, gates in found.items() if gates}

    def definition(self) -> dict[str, object]:
        return self.flow.definition() | {"gate_statistics": True}

    def hashes(self, member: Member) -> list[str]:
        return self.flow.hashes(member)

    def missing(self, member: Member, tubes: Collection[str] | None = None) -> list[str]:
        return self.flow.missing(member, self._wanted(tubes))

    def doubts(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> list[str]:
        return self.flow.doubts(members, self._wanted(tubes))

    def flags(self, member: Member, tubes: Collection[str] | None = None) -> list[QualityFlag]:
        return self.flow.flags(member, self._wanted(tubes))

    def stamps(self, member: Member) -> list[str]:
        return self.flow.stamps(member)

    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "FeatureTable":
        import numpy as np

        from cytocore.flow.gate_statistics import feature_names
        from cytocore.measurements import FeatureTable

        names = []
        blocks = [np.empty((len(members), 0))]
        for tube in self._wanted(tubes):
            labels, found = self.statistics(members, tube)
            own = feature_names(tube, self.gates[tube], labels)
            block = np.full((len(members), len(own)), np.nan)
            for row, statistics in zip(block, found, strict=True):
                row[:] = statistics.features() if statistics else np.nan
            names += own
            blocks.append(block)
        return FeatureTable(names, np.hstack(blocks))

    def summaries(self, members: Sequence[Member], progress: Progress = unreported) -> list["CellSummary"]:
        import numpy as np

        from cytocore.comparison.cells import CellSummary

        summaries = []
        tubes = self._wanted(None)
        for tube in counted(tubes, len(tubes), progress):
            labels, found = self.statistics(members, tube)
            names = [gate.name for gate in self.gates[tube]]
            # Of each sample: all events and then each gate, each with its count and then its medians.
            rows = np.full((len(members), 1 + len(names), 1 + len(labels)), np.nan)
            for row, statistics in zip(rows, found, strict=True):
                row[:] = statistics.summary if statistics else np.nan
            parents = [1 + names.index(gate.parent) if gate.parent else 0 for gate in self.gates[tube]]
            counts, medians = rows[:, :, 0], rows[:, :, 1:]
            summaries.append(CellSummary(tube, names, labels, counts[:, 1:], counts[:, parents], medians[:, 1:]))
        return summaries

    def statistics(self, members: Sequence[Member], tube: str) -> tuple[list[str], Iterator["GateStatistics | None"]]:
        """The labels of the tube's channels, and each member's statistics unless it lacks the tube."""
        from cytocore.flow.gate_statistics import GateStatistics, summarise
        from cytocore.threads import thread_map

        cohort = self.flow.load(members, [tube])
        gates = self.gates[tube]
        key = hashlib.sha256(b"gate summary 1 " + msgspec.json.encode(gates)).hexdigest()[:32]

        def describe(sample: Mapping[str, "CachedTube"]) -> GateStatistics | None:
            if tube not in sample:
                return None
            summary = sample[tube].remembered(key, lambda: summarise(gates, sample[tube].gated(gates)))
            return GateStatistics(gates, summary)

        samples = cast("list[Mapping[str, CachedTube]]", cohort.samples)
        return [channel.label for channel in cohort.panel[tube]], thread_map(describe, samples)

    def _wanted(self, tubes: Collection[str] | None) -> list[str]:
        if tubes is None:
            tubes = self.flow.tubes_in_use
        return [name for name in self.gates if name in tubes]
