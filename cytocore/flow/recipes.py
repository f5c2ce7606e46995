"""A recipe: the immutable list of steps that turns a file's stored numbers into the values that are analysed."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.flow.gates import MAX_GATES, Data, Gate, Name, in_order, lineage, with_adjustments, with_channels
from cytocore.flow.scales import Biex, Scale
from cytocore.flow.spillover import Spillover
from cytocore.flow.stored_recipes import StoredRecipe
from cytocore.names import name_key

ALGORITHM_VERSION = 2  # raise it when the same recipe gives other values, so that caches lapse

Group: TypeAlias = Literal["all", "markers", "fluorescence", "scatter", "all_but_forward_scatter"]
Channels: TypeAlias = Group | Annotated[tuple[Name, ...], Meta(min_length=1, max_length=256)]
Parsed = TypeVar("Parsed")


class _Step(Data, frozen=True, tag_field="step", tag=str.lower):
    pass


class Margins(_Step, frozen=True):
    """Drops the events at the top of a channel's range, or at its greatest value among the events still left."""

    channels: Channels = "scatter"
    at: Literal["range", "maximum"] = "range"

    def __str__(self) -> str:
        edge = "top of the range" if self.at == "range" else "maximum"
        return f"Drop events at the {edge} of {_words(self.channels)}"


class Linearise(_Step, frozen=True):
    def __str__(self) -> str:
        return "Undo each channel's log amplification and gain"


class Antilog(_Step, frozen=True):
    """The DREAM6 study's reading of its 10-bit channels, which ignores what the files declare."""

    def __str__(self) -> str:
        return "Read channel number c as 10^(4c/1023), except forward scatter"


class Compensate(_Step, frozen=True):
    matrix: Spillover | None = None  # None: each file's own

    def __post_init__(self) -> None:
        if self.matrix:
            Spillover.checked(self.matrix.detectors, self.matrix.rows)

    def __str__(self) -> str:
        source = f"the uploaded {len(self.matrix.rows)}-colour matrix" if self.matrix else "each file's own matrix"
        return f"Compensate with {source}, unless the file is compensated already"


class Transform(_Step, frozen=True):
    """Where several name one channel, the last one counts."""

    scale: Scale
    channels: Channels = "fluorescence"

    def __str__(self) -> str:
        return f"Transform {_words(self.channels)}: {self.scale}"


Step: TypeAlias = Margins | Linearise | Antilog | Compensate | Transform
StepType = TypeVar("StepType", bound=_Step)
_STAGES: dict[object, int] = {Margins: 0, Linearise: 1, Antilog: 1, Compensate: 2, Transform: 3}


class Recipe(Data, frozen=True):
    steps: Annotated[tuple[Step, ...], Meta(max_length=300)] = ()
    gates: Annotated[tuple[Gate, ...], Meta(max_length=MAX_GATES)] = ()
    within: Name | None = None  # only this gate's events are kept
    version: Literal[1, 2] = 1  # 2 adds gates on FlowJo's axes and on unmixed dyes

    def __post_init__(self) -> None:
        stages = [_STAGES[type(step)] for step in self.steps]
        if stages != sorted(stages) or any(stages.count(stage) > 1 for stage in (0, 1, 2)):
            raise InputError("A recipe drops margins, linearises and compensates, each at most once, then transforms.")
        if self.step(Compensate) and not self.step(Linearise):
            raise InputError("Compensation needs linear values: put a “linearise” step before it.")
        in_order(self.gates)
        if self.within:
            lineage(self.gates, self.within)

    @classmethod
    def from_json(cls, data: object) -> "Recipe":
        return parse(data, cls, "recipe")

    def to_json(self) -> StoredRecipe:
        """In the lowest version that can hold it."""
        scales = (axis.own for gate in self.gates for axis in gate.axes if axis.own)
        version = 2 if any(own.grid or own.dye or isinstance(own.scale, Biex) for own in scales) else 1
        return msgspec.json.decode(msgspec.json.encode(replace(self, version=version)))

    @property
    def digest(self) -> str:
        """Equal for recipes that give the same events. Gates count only as far as the events are kept within one."""
        effective = replace(self.within_gate(self.within), version=1)
        # Decoding makes 5 and 5.0 the same number.
        canonical = msgspec.json.encode(msgspec.json.decode(msgspec.json.encode(effective), type=Recipe))
        return hashlib.sha256(b"%d %b" % (ALGORITHM_VERSION, canonical)).hexdigest()

    def describe(self) -> list[str]:
        within = [f"Keep the events in gate “{self.within}”"] if self.within else []
        return [*map(str, self.steps), *within] or ["Use the values as they are stored"]

    def step(self, kind: type[StepType]) -> StepType | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def scale_of(self, detector: Detector, label: str = "") -> Scale | None:
        transforms = (step for step in reversed(self.steps) if isinstance(step, Transform))
        return next((step.scale for step in transforms if selects(step.channels, detector, label)), None)

    def with_matrix(self, matrix: Spillover | None) -> "Recipe":
        """This recipe, compensating with `matrix` or, if that is None, with each file's own."""
        if self.step(Antilog):
            raise InputError("The dream6 recipe takes no matrix: the study's instrument has compensated its files.")
        others = [step for step in self.steps if not isinstance(step, Linearise | Compensate)]
        steps = sorted([*others, Linearise(), Compensate(matrix)], key=lambda step: _STAGES[type(step)])
        return Recipe(tuple(steps), self.gates, self.within)

    def with_gates(self, gates: Sequence[Gate]) -> "Recipe":
        return replace(self, gates=tuple(in_order(gates)))

    def adjusted(self, gates: Sequence[Gate]) -> "Recipe":
        """This recipe for one file, which has its own shapes for these gates."""
        return replace(self, gates=tuple(with_adjustments(self.gates, gates))) if gates else self

    def relabelled(self, labels: Mapping[str, str]) -> "Recipe":
        """This recipe, for a panel that now calls some channels by other labels."""
        if not labels:
            return self
        steps = (
            replace(step, channels=tuple(labels.get(name, name) for name in step.channels))
            if isinstance(step, Margins | Transform) and not isinstance(step.channels, str)
            else step
            for step in self.steps
        )
        return replace(self, steps=tuple(steps), gates=tuple(with_channels(gate, labels) for gate in self.gates))

    def within_gate(self, name: str | None) -> "Recipe":
        """The recipe that keeps one gate's events, or all, with no gate that it does not need."""
        return replace(self, gates=tuple(lineage(self.gates, name)) if name else (), within=name or None)


def parse(data: object, kind: type[Parsed], what: str) -> Parsed:
    """JSON from a user as a recipe or a part of one."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise InputError(f"This is not a valid {what}: {error}.") from None


def checked(part: Parsed) -> Parsed:
    """A gate or scale that was built from a file's numbers, refused unless they are within its stated limits."""
    return parse(msgspec.to_builtins(part), type(part), type(part).__name__.lower())


def selects(channels: Channels, detector: Detector, label: str = "") -> bool:
    match channels:
        case "all":
            return detector.is_measurement
        case "markers":
            return detector.kind == "signal"
        case "fluorescence":
            return detector.is_fluorescence
        case "scatter":
            return detector.kind in ("forward_scatter", "side_scatter")
        case "all_but_forward_scatter":
            return detector.is_measurement and detector.kind != "forward_scatter"
    names = {name_key(name) for name in (label, detector.name, detector.plain_name, detector.stain) if name}
    return any(name_key(name) in names for name in channels)


def _words(channels: Channels) -> str:
    groups = {
        "all": "every channel",
        "markers": "all but scatter",
        "all_but_forward_scatter": "all but forward scatter",
    }
    return groups.get(channels, f"the {channels} channels") if isinstance(channels, str) else ", ".join(channels)
