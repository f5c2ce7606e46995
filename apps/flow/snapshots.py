"""The events that a job reads from the tubes in a snapshot."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from apps.analyses.datasets import DataSet, EventDataSet, Member, QualityFlag
from apps.flow import comparability
from apps.flow.batches.corrections import Batches
from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.flow.stored_recipes import StoredRecipe, StoredStep
from cytocore.panels.names import Kind
from cytocore.panels.panel import Layout, PanelChannel, PanelTube, is_substitute, locate, pair_tubes

if TYPE_CHECKING:
    from cytocore.flow.gates import Gate
    from cytocore.flow.recipes import Recipe
    from cytocore.measurements import EventCohort

PART = "flow"
ADJUSTED_PART = "adjusted gates"
FLAGS_PART = "quality flags"
SERIOUS_FLAGS = ("backbone", "concatenated", "duplicate")


@dataclass(frozen=True)
class Definition:
    """How files become events. A trained model carries it."""

    panel: str
    tubes: tuple[PanelTube, ...]
    recipe: StoredRecipe | None  # None where the cohort's imports disagree
    recipe_name: str
    instruments: tuple[str, ...] = ()
    version: Literal[1] = 1


@dataclass(frozen=True)
class Stain:
    """What the files of one layout in one panel tube measure, and how well."""

    panel: int  # its place in `FrozenFlow.panels`
    tube: str
    channels: Layout
    instrument: str = ""
    few_events: bool = False


class FrozenFlow(msgspec.Struct, frozen=True, omit_defaults=True):
    definition: Definition
    panels: list[tuple[PanelTube, ...]]  # those of the files, the cohort's own first
    stains: list[Stain]
    states: tuple[str, ...] = ()  # the labels of the markers of a cell's state


class FrozenFile(NamedTuple):
    """One of a sample's files. A snapshot stores it as an array."""

    stain: int  # its place in `FrozenFlow.stains`
    sha256: str
    data_set: int


class FrozenFlag(msgspec.Struct):
    code: str
    message: str


def files_of(member: Member) -> list[FrozenFile]:
    return member.part(PART, list[FrozenFile], [])


def is_usual(samples: int, most: int) -> bool:
    """Whether jobs take a tube unless told otherwise. One that most samples lack would cost too many of them."""
    return 2 * samples > most


@dataclass
class FlowEvents(EventDataSet):
    """Wherever `tubes` are asked for, a name may also be a single channel's, such as `T4:CD16-PC5`."""

    project_id: int
    members: Sequence[Member]
    shared: FrozenFlow
    reading: Definition
    name: str = "flow"
    derived: bool = False
    batches: Batches | None = None

    @cached_property
    def tubes(self) -> dict[str, PanelTube]:
        """Those that a job may name."""
        within = (self.reading.recipe or {}).get("within")
        tubes = [tube for tube in self.reading.tubes if tube.features and not tube.set_aside]
        if within:
            tubes = [tube for tube in tubes if any(gate.name == within for gate in self.gates_of(tube))]
        return {tube.name: tube for tube in tubes}

    def gates_of(self, tube: PanelTube) -> list["Gate"]:
        from cytocore.flow.gates import applicable

        return applicable(self.recipe.relabelled(tube.former_labels).gates, tube.names.__contains__)

    @cached_property
    def tubes_in_use(self) -> list[str]:
        counts = Counter(name for member in self.members for name in self.tubes if self._files(member, name))
        return [name for name in self.tubes if is_usual(counts[name], max(counts.values(), default=0))]

    @cached_property
    def recipe(self) -> "Recipe":
        from cytocore.flow.recipes import Recipe

        return Recipe.from_json(self.definition()["recipe"])

    @property
    def states(self) -> Collection[str]:
        return self.shared.states

    @property
    def steps(self) -> list[StoredStep]:
        return (self.reading.recipe or {}).get("steps", [])

    def definition(self) -> dict[str, object]:
        if self.reading.recipe is None:
            raise InputError("This cohort's tubes were imported with different recipes. Choose one on its page.")
        return msgspec.json.decode(msgspec.json.encode(self.reading))

    def read_as(self, definition: dict[str, object]) -> DataSet:
        try:
            # A batch's correction rests on its other samples, and a call must not. A model aligns each by itself.
            flow = replace(self, reading=msgspec.convert(definition, Definition), batches=None)
        except msgspec.ValidationError as error:
            raise InputError(f"The model's panel cannot be read: {error}.") from None
        for reader in READERS:
            if derived := reader(flow, definition):
                return derived
        return flow

    def with_set_aside(self) -> "FlowEvents":
        panels = [tuple(replace(tube, set_aside=False) for tube in panel) for panel in self.shared.panels]
        shared = msgspec.structs.replace(self.shared, panels=panels)
        return replace(self, shared=shared, reading=replace(self.reading, tubes=panels[0]))

    def hashes(self, member: Member) -> list[str]:
        return [file.sha256 for file in files_of(member)]

    def missing(self, member: Member, tubes: Collection[str] | None = None) -> list[str]:
        lacking = []
        for name, labels in self._wanted(tubes).items():
            if not self._files(member, name):
                lacking.append(name)
            else:
                present = {channel.label for channel in self._channels([member], name)}
                lacking += [f"{name}:{label}" for label in labels if label not in present]
        return lacking

    def instrument(self, member: Member) -> str | None:
        instruments = {self.shared.stains[file.stain].instrument for file in files_of(member)}
        return "; ".join(sorted(instruments - {""})) or None

    def doubts(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> list[str]:
        sparse = set()
        for name in self._wanted(tubes):
            for member in members:
                files = self._files(member, name)
                if files and all(self.shared.stains[file.stain].few_events for file in files):
                    sparse.add(member.sample_id)
        of_batches = self.batches.doubts(members, self.steps) if self.batches else []
        return [*self.mismatches(members, tubes), *comparability.sparse_tubes(len(sparse)), *of_batches]

    def mismatches(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> list[str]:
        instruments, substituted = set(), set()
        for name, labels in self._wanted(tubes).items():
            for place in {file.stain for member in members for file in self._files(member, name)}:
                stain, columns = self.shared.stains[place], self._columns[name][place]
                instruments.add(stain.instrument)
                needed = (each for each in self.tubes[name].features if each.label in labels and each.label in columns)
                substituted |= {
                    each.label for each in needed if is_substitute(each, stain.channels[columns[each.label]])
                }
        of_instruments = comparability.other_instruments(instruments, self.reading.instruments)
        if not of_instruments:
            of_instruments = comparability.several_instruments(instruments)
        return of_instruments + comparability.other_reagents(substituted)

    def flags(self, member: Member, tubes: Collection[str] | None = None) -> list[QualityFlag]:
        by_file = member.part(FLAGS_PART, dict[str, list[FrozenFlag]], {})
        found = (
            QualityFlag(name, flag.code, flag.message, flag.code in SERIOUS_FLAGS)
            for name in self._wanted(tubes)
            for file in self._files(member, name)
            for flag in by_file.get(file.sha256, ())
        )
        return list(dict.fromkeys(found))

    def stamps(self, member: Member) -> list[str]:
        from apps.flow.cache import original_stamp

        stamps = (original_stamp(self.project_id, file.sha256, file.data_set) for file in files_of(member))
        return [stamp for stamp in stamps if stamp]

    def load(self, members: Sequence[Member], tubes: Collection[str] | None = None) -> "EventCohort":
        from apps.flow.cache import CachedTube, Replicate
        from cytocore.measurements import Channel, EventCohort, Tube

        if tubes is None and not members:  # asked only what there is to choose from
            tubes = self.tubes
        panel = {name: self._channels(members, name) for name in self._wanted(tubes) if name in self.tubes}
        samples: list[dict[str, Tube]] = [{} for _ in members]
        described = {}
        for name, channels in panel.items():
            recipe = self.recipe.relabelled(self.tubes[name].former_labels)
            digest = recipe.digest
            scales = [recipe.scale_of(Detector(each.detector or each.label), each.label) for each in channels]
            described[name] = [
                Channel(name, each.marker, each.label, each.kind is Kind.SCATTER, scale)
                for each, scale in zip(channels, scales, strict=True)
            ]
            mappings = {
                stain: (tuple(columns[channel.label] for channel in channels), self._labels(stain, columns))
                for stain, columns in self._columns[name].items()
                if all(channel.label in columns for channel in channels)
            }
            for sample, member in zip(samples, members, strict=True):
                corrections = self.batches.of(member.annotations, self.tubes[name], self.steps) if self.batches else {}
                files = []
                for file in self._files(member, name):
                    columns, labels = mappings[file.stain]
                    adjusted = self._adjusted(member, file.sha256, name)
                    files.append(Replicate(file.sha256, file.data_set, columns, labels, adjusted, corrections))
                if files:
                    title = f"Tube {name} of sample {member.sample}"
                    sample[name] = CachedTube(self.project_id, files, recipe, digest, title)
        return EventCohort(described, samples)

    def alike_in(self, tube: str, members: Sequence[Member]) -> list[list[Member]]:
        """The members that have the tube, in groups that have the same channels of it."""
        groups = defaultdict(list)
        for member in members:
            if self._files(member, tube):
                groups[tuple(self.missing(member, [tube]))].append(member)
        return list(groups.values())

    def _adjusted(self, member: Member, sha256: str, tube: str) -> tuple["Gate", ...]:
        """They adjust the cohort's gates, and so not those of a model that carries others."""
        from cytocore.flow.gates import Gate, with_channels

        adjusted = member.part(ADJUSTED_PART, dict[str, list[Gate]], {}).get(sha256)
        ours = self.shared.definition.recipe or {}
        used = self.reading.recipe or {}
        if not adjusted or ours.get("steps") != used.get("steps"):
            return ()
        if any(gate not in ours.get("gates", ()) for gate in used.get("gates", ())):
            return ()
        return tuple(with_channels(gate, self.tubes[tube].former_labels) for gate in adjusted)

    def _wanted(self, names: Collection[str] | None) -> dict[str, list[str]]:
        """The labels of the channels that are needed, by tube, in the panel's order."""
        asked: dict[str, list[str]] = defaultdict(list)
        for name in self.tubes_in_use if names is None else names:
            tube, _, label = name.partition(":")
            features = self.tubes[tube].features if tube in self.tubes else ()
            asked[tube] += [label] if label else [channel.label for channel in features]
        return {name: asked[name] for name in [*self.tubes, *asked] if name in asked}

    def _files(self, member: Member, tube: str) -> list[FrozenFile]:
        stains = self._columns.get(tube, ())
        return [file for file in files_of(member) if file.stain in stains]

    def _channels(self, members: Sequence[Member], tube: str) -> list[PanelChannel]:
        """The tube's features that every file of these members has."""
        stains = {file.stain for member in members for file in self._files(member, tube)}
        present = [self._columns[tube][stain] for stain in stains]
        return [channel for channel in self.tubes[tube].features if all(channel.label in own for own in present)]

    def _labels(self, stain: int, columns: dict[str, int]) -> tuple[str, ...]:
        named = {column: label for label, column in columns.items()}
        return tuple(named.get(column, own.label) for column, own in enumerate(self.shared.stains[stain].channels))

    @cached_property
    def _columns(self) -> dict[str, dict[int, dict[str, int]]]:
        """For each tube, the stains that are files of it, and in each the column of every label."""
        found: dict[str, dict[int, dict[str, int]]] = {}
        usable = [tuple(tube for tube in panel if not tube.set_aside) for panel in self.shared.panels]
        pairs = [pair_tubes(tuple(self.tubes.values()), panel) for panel in usable]
        for name, tube in self.tubes.items():
            found[name] = {
                place: {
                    tube.channels[own].label: column
                    for own, column in locate(tube.channels, stain.channels, trusted=True).items()
                }
                for place, stain in enumerate(self.shared.stains)
                if stain.tube == pairs[stain.panel].get(name)
            }
        return found


Reader = Callable[[FlowEvents, dict[str, object]], DataSet | None]
READERS: list[Reader] = []


def register_reader(reader: Reader) -> None:
    """For data sets that are derived from events: `reader` makes one again from its definition, if it can."""
    READERS.append(reader)
