"""Which of a panel's channels are clustered."""

import re
from collections.abc import Collection, Mapping, Sequence

from cytocore.errors import InputError
from cytocore.measurements import Channel
from cytocore.names import name_key

_PHOSPHO = re.compile(r"(?i:phospho)|p[-_ ]?([A-Z0-9]|p\d)")


def choose_markers(
    panel: Mapping[str, Sequence[Channel]], names: Sequence[str] | None, states: Collection[str] = ()
) -> dict[str, list[Channel]]:
    """What to cluster, by tube: the named markers in the tubes that have them all, or else every tube's own."""
    if not names:
        return {tube: _type_markers(channels, states) for tube, channels in panel.items() if channels}

    def called(name: str, channels: Sequence[Channel]) -> list[Channel]:
        return [each for each in channels if name_key(name) in map(name_key, (each.marker, each.label))]

    tubes_with = {name: [tube for tube, channels in panel.items() if called(name, channels)] for name in names}
    if unknown := [name for name, tubes in tubes_with.items() if not tubes]:
        known = ", ".join(dict.fromkeys(channel.marker for channels in panel.values() for channel in channels))
        raise InputError(f"The samples do not all have {', '.join(unknown)}. They have: {known}.", field="markers")
    chosen = {
        tube: [each for each in channels if any(called(name, [each]) for name in names)]
        for tube, channels in panel.items()
        if all(tube in tubes for tubes in tubes_with.values())
    }
    if not chosen:
        places = "; ".join(f"{name} is in {', '.join(tubes)}" for name, tubes in tubes_with.items())
        raise InputError(f"Cells are clustered within a tube, and none has all of these: {places}.", field="markers")
    return chosen


def _type_markers(channels: Sequence[Channel], states: Collection[str]) -> list[Channel]:
    """Those that tell what a cell is. Markers of its state would part one cell type by treatment.

    Unless the panel names those, they are the phosphorylated proteins.
    """
    if states:
        return [channel for channel in channels if channel.label not in states] or list(channels)
    return [channel for channel in channels if not _PHOSPHO.match(channel.marker)] or list(channels)
