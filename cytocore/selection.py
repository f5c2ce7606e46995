"""Parts of `Measurements`, always chosen by name."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.feature_names import parse_feature, spelling
from cytocore.measurements import Channel, EventCohort, FeatureTable, Measurements, Tube


@dataclass(frozen=True)
class TubeRows:
    """Some channels of a tube."""

    whole: Tube
    rows: tuple[int, ...]

    def events(self) -> FloatArray:
        return self.whole.events()[list(self.rows)]

    def statistic(self, key: str, compute: Callable[[FloatArray], FloatArray]) -> FloatArray:
        return statistic_of_rows(self.whole, self.rows, key, lambda events, rows: compute(events[list(rows)]))


def channel_statistic(tube: Tube, key: str, compute: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """A statistic with one row for each channel. Every selection of a tube's channels shares one cached array."""
    if isinstance(tube, TubeRows):
        return channel_statistic(tube.whole, key, compute)[list(tube.rows)]
    return tube.statistic(key, compute)


def statistic_of_rows(
    tube: Tube, rows: Sequence[int], key: str, compute: Callable[[FloatArray, Sequence[int]], FloatArray]
) -> FloatArray:
    """`compute(events, rows)`, with no copy of the events. Every selection that has these channels shares it."""
    if isinstance(tube, TubeRows):
        return statistic_of_rows(tube.whole, [tube.rows[row] for row in rows], key, compute)
    return tube.statistic(f"{key} rows={tuple(rows)}", lambda events: compute(events, rows))


def channels_of(cohort: EventCohort) -> list[Channel]:
    return [channel for channels in cohort.panel.values() for channel in channels]


def tubes_of(data: Measurements) -> list[str]:
    if isinstance(data, EventCohort):
        return list(data.panel)
    return list(dict.fromkeys(tube for name in data.names if (tube := parse_feature(name).tube)))


def select(
    data: Measurements,
    *,
    tubes: Collection[str] | None = None,
    markers: Collection[str] | None = None,
    channels: Collection[str] | None = None,
) -> Measurements:
    """What passes every filter that is given. A name that matches nothing is refused.

    A channel is `T4:CD16-PC5`, or a label or marker in whichever tube; a table's column also answers to its whole
    name. Columns that belong to no one tube pass any filter of tubes.
    """
    described = (
        [_describe_channel(channel) for channel in channels_of(data)]
        if isinstance(data, EventCohort)
        else [_describe_column(name) for name in data.names]
    )
    keep = np.ones(len(described), dtype=bool)
    for kind, wanted in ("tube", tubes), ("marker", markers), ("channel", channels):
        if wanted is None:
            continue
        known = set().union(*(names[kind] for names in described))
        if unknown := [name for name in wanted if spelling(name) not in known]:
            raise InputError(f"The data have no {kind} {listed(unknown)}. Check the spelling.", field=f"{kind}s")
        spellings = {spelling(name) for name in wanted}
        keep &= [not names[kind] or not spellings.isdisjoint(names[kind]) for names in described]
    if not keep.any():
        raise InputError("This choice of tubes, markers and channels leaves no measurement.")
    if isinstance(data, EventCohort):
        return take_channels(data, list(compress(channels_of(data), keep)))
    return replace(data, names=list(compress(data.names, keep)), values=data.values[:, keep])


def _describe_channel(channel: Channel) -> dict[str, set[str]]:
    marker = {spelling(channel.marker), spelling(channel.label)}
    tube = spelling(channel.tube)
    number = re.sub(r"^t(?=\d+$)", "", tube)  # results say "tube 4" of T4
    return {"tube": {tube, number}, "marker": marker, "channel": marker | {f"{tube}:{name}" for name in marker}}


def _describe_column(name: str) -> dict[str, set[str]]:
    feature = parse_feature(name)
    without_dye = re.sub(r"[-_ ][^-_ ]+$", "", feature.label)
    names = _describe_channel(Channel(feature.tube or "", without_dye, feature.label))
    return names | {"tube": names["tube"] - {""}, "channel": names["channel"] | {spelling(name)}}


def take_channels(cohort: EventCohort, channels: Sequence[Channel]) -> EventCohort:
    """Exactly these channels, in this order, wherever they lie in the cohort's tubes."""
    places = [(tube, row) for tube, present in cohort.panel.items() for row in range(len(present))]
    wanted = [channel.name for channel in channels]
    found = _positions(wanted, [channel.name for channel in channels_of(cohort)], spelling)
    if missing := [channel for channel, position in zip(channels, found, strict=True) if position < 0]:
        present = {spelling(tube) for tube in cohort.panel}
        names = (each.name if spelling(each.tube) in present else f"tube {each.tube}" for each in missing)
        raise InputError(f"The model needs {listed(names)}, which these data lack.")
    panel: dict[str, list[Channel]] = {}
    sources: dict[str, str] = {}
    rows: dict[str, tuple[int, ...]] = {}
    for channel, position in zip(channels, found, strict=True):
        panel.setdefault(channel.tube, []).append(channel)
        sources[channel.tube], row = places[position]
        rows[channel.tube] = (*rows.get(channel.tube, ()), row)
    whole = {name for name, source in sources.items() if rows[name] == tuple(range(len(cohort.panel[source])))}
    samples = [
        {
            name: sample[source] if name in whole else TubeRows(sample[source], rows[name])
            for name, source in sources.items()
            if source in sample
        }
        for sample in cohort.samples
    ]
    return EventCohort(panel, samples)


def take_columns(table: FeatureTable, names: Sequence[str]) -> FeatureTable:
    """Exactly these columns, in this order."""
    found = _positions(names, table.names, lambda name: spelling(name).removesuffix(":mean"))
    if missing := [name for name, position in zip(names, found, strict=True) if position < 0]:
        raise InputError(f"The model needs the feature {listed(missing)}, which this table lacks.")
    return replace(table, names=names, values=table.values[:, found])


def _positions(wanted: Sequence[str], present: Sequence[str], normalise: Callable[[str], str]) -> list[int]:
    """Each name's position, or else that of its only other spelling, or else -1."""
    if wanted == present:
        return list(range(len(present)))
    exact = {name: position for position, name in enumerate(present)}
    if all(name in exact for name in wanted):
        return [exact[name] for name in wanted]
    taken = set(wanted)
    loose: dict[str, int] = {}
    for position, name in enumerate(present):
        if name not in taken:
            loose[normalise(name)] = -1 if normalise(name) in loose else position
    return [exact[name] if name in exact else loose.pop(normalise(name), -1) for name in wanted]


def listed(names: Iterable[str], limit: int = 12) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - limit} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + more
