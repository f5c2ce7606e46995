"""A cohort's files, one at a time, with each event's gates and population."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from apps.analyses.datasets import Member
from apps.flow.cache import Replicate, read_original
from apps.flow.snapshots import FlowEvents
from apps.populations.exporting.labelling import Labeller, cached_tube
from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition
from cytocore.flow.gates import with_adjustments
from cytocore.flow.preprocessing import Preprocessor
from cytocore.progress import Progress, counted


@dataclass(frozen=True)
class LabelledFile:
    member: Member
    tube: str
    replicate: Replicate
    acquisition: Acquisition
    kept: BoolArray  # the rows that the recipe keeps
    channels: list[str]
    values: FloatArray  # channels × kept rows, on the recipe's scale
    gates: dict[str, BoolArray]  # of the kept rows
    populations: IntArray  # of all rows
    places: FloatArray  # all rows × 2


def labelled_files(
    flow: FlowEvents, tubes: Sequence[str], labeller: Labeller, progress: Progress
) -> Iterator[LabelledFile]:
    gates = {name: flow.gates_of(flow.tubes[name]) for name in tubes}
    for member in counted(flow.members, len(flow.members), progress):
        for name in tubes:
            if name in flow.missing(member, [name]):
                continue
            tube, channels = cached_tube(flow, member, name)
            for file in tube.replicates:
                try:
                    acquisition = read_original(flow.project_id, file.sha256, file.data_set)
                    preprocessor = Preprocessor(acquisition, tube.recipe, file.labels, file.corrections)
                    own = {gate.name for gate in preprocessor.applicable_gates()}
                    applied = with_adjustments([gate for gate in gates[name] if gate.name in own], file.adjusted)
                    values, in_gates = preprocessor.gated(file.columns, applied)
                    kept = preprocessor.kept_rows(file.columns)
                    populations, places = labeller.label(member, name, file, acquisition)
                except InputError as error:
                    raise InputError(f"{tube.title}: {error}") from None
                yield LabelledFile(
                    member, name, file, acquisition, kept, channels, values, in_gates, populations, places
                )
