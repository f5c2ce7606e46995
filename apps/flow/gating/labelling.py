"""Gates name channels by the panel's labels, since one detector measures another marker in each tube."""

from collections.abc import Mapping, Sequence

from cytocore.errors import InputError
from cytocore.flow.detectors import Detector, find_column
from cytocore.flow.gates import Gate, applicable, channels_of, with_channels
from cytocore.panels.panel import PanelChannel, PanelTube


class UnclearTube(InputError):
    """A gate names a detector that several tubes use for different markers."""


def labelled(
    gate: Gate, panel: Sequence[PanelTube], drawn_on: Sequence[PanelTube] = (), hints: Mapping[str, str] | None = None
) -> Gate:
    """`drawn_on` are the tubes whose detectors may be meant. `hints` gives their labels, where a document knows."""
    known = {name for tube in panel for name in tube.names}
    labels = {}
    for name in channels_of(gate):
        hint = (hints or {}).get(name)
        label = hint if hint in known else _label(name, drawn_on or panel)
        labels[name] = _shared_label(label, panel)
    return with_channels(gate, labels)


def unusable(gates: Sequence[Gate], panel: Sequence[PanelTube]) -> list[str]:
    """The names of the gates for which no tube has all the channels, with those of their parents."""
    usable = {gate.name for tube in panel for gate in applicable(gates, tube.names.__contains__)}
    return [gate.name for gate in gates if gate.name not in usable]


def _label(name: str, tubes: Sequence[PanelTube]) -> str:
    if any(channel.label == name for tube in tubes for channel in tube.channels):
        return name
    found = {}
    in_use = [tube for tube in tubes if not tube.set_aside]
    for tube in in_use or tubes:
        namings = [[getattr(channel, part) for channel in tube.channels] for part in ("label", "detector", "marker")]
        if (column := find_column(Detector(name).plain_name, namings)) is not None:
            found[_shared_label(tube.channels[column].label, tubes)] = tube.name
    if len(found) > 1:
        meanings = " and ".join(f"{label} in {tube}" for label, tube in list(found.items())[:2])
        raise UnclearTube(f"{name} is {meanings}. Say which tube the gates were drawn on.", field="tube")
    if found:
        return next(iter(found))
    if any(name in tube.names for tube in tubes):
        return name
    raise InputError(f"A gate uses the channel {name}, which the panel lacks.", field="gates")


def _shared_label(label: str, panel: Sequence[PanelTube]) -> str:
    """A channel that was renamed in only some tubes is gated under the label by which all of them know it."""
    channels: list[PanelChannel] = [channel for tube in panel for channel in tube.channels]
    for renamed in (channel for channel in channels if channel.label == label):
        for other in channels:
            if other.label in renamed.aliases and other.marker == renamed.marker:
                return other.label
    return label
