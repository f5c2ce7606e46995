"""A panel's tubes, and where their channels lie in a given file."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from cytocore.names import name_key
from cytocore.panels.names import ChannelName, Kind, is_feature, repeated_pulses

Layout = tuple[ChannelName, ...]  # the channels of a file, in its own order

# A marker that fewer of a tube's files have would cost too many samples, so it stays out of the features.
LEAST_COVERAGE = 0.9


@dataclass(frozen=True)
class PanelChannel(ChannelName):
    is_feature: bool = True
    aliases: tuple[str, ...] = ()  # other labels under which files hold this channel


@dataclass(frozen=True)
class PanelTube:
    name: str
    channels: tuple[PanelChannel, ...]
    set_aside: bool = False

    @property
    def features(self) -> tuple[PanelChannel, ...]:
        return tuple(channel for channel in self.channels if channel.is_feature)

    @property
    def former_labels(self) -> dict[str, str]:
        """Today's label by each earlier one, under which steps and gates may still know a channel."""
        labels = {channel.label for channel in self.channels}
        return {old: channel.label for channel in self.channels for old in channel.aliases if old not in labels}

    @property
    def names(self) -> set[str]:
        return {name for channel in self.channels for name in (channel.label, *channel.aliases)}


Sameness = Callable[[PanelChannel, ChannelName], bool]


def _same_label(wanted: PanelChannel, found: ChannelName) -> bool:
    return found.key == wanted.key


def _known_alias(wanted: PanelChannel, found: ChannelName) -> bool:
    return found.key in map(name_key, wanted.aliases)


def _same_marker(wanted: PanelChannel, found: ChannelName) -> bool:
    signals_agree = wanted.signal == found.signal or not (wanted.signal and found.signal)
    return wanted.kind is found.kind and wanted.marker_key == found.marker_key and signals_agree


def _height_for_area(wanted: PanelChannel, found: ChannelName) -> bool:
    """Older instruments record only a pulse's height, and newer ones often only its area."""
    is_same = wanted.kind is found.kind and wanted.marker_key == found.marker_key
    return is_same and wanted.is_feature and {wanted.signal, found.signal} == {"A", "H"}


def _same_reagent(wanted: PanelChannel, found: ChannelName) -> bool:
    same_signal = (wanted.signal or "A") == (found.signal or "A")
    return _same_marker(wanted, found) and wanted.dye == found.dye and same_signal


def _same_detector(wanted: PanelChannel, found: ChannelName) -> bool:
    return name_key(wanted.detector) == name_key(found.detector)


def _same_marker_and_detector(wanted: PanelChannel, found: ChannelName) -> bool:
    return _same_marker(wanted, found) and _same_detector(wanted, found)


def locate(wanted: Sequence[PanelChannel], found: Sequence[ChannelName], *, trusted: bool = False) -> dict[int, int]:
    """The place in `found` of each wanted channel that is there beyond doubt, by the wanted channel's own place.

    Detectors alone decide only where no marker is stated, and the file is `trusted` to be of this tube.
    """
    tests: list[Sameness] = [_same_label, _known_alias, _same_reagent, _same_marker_and_detector, _same_marker]
    tests.append(_height_for_area)
    if trusted:
        nameless = not markers_of(found)
        tests.append(lambda one, other: (nameless or one.kind is Kind.UNNAMED) and _same_detector(one, other))
    places: dict[int, int] = {}
    for same in tests:
        # A height that is no feature gives way to its area, where the file has only the height.
        held = {there for own, there in places.items() if wanted[own].is_feature or same is not _height_for_area}
        unplaced, free = [own for own in range(len(wanted)) if own not in places], set(range(len(found))) - held
        pairs = [(own, there) for own in unplaced for there in free if same(wanted[own], found[there])]
        of_wanted, of_found = Counter(own for own, _ in pairs), Counter(there for _, there in pairs)
        sure = {own: there for own, there in pairs if of_wanted[own] == of_found[there] == 1}
        places = {own: there for own, there in places.items() if there not in sure.values()} | sure
    return places


def is_substitute(wanted: PanelChannel, found: ChannelName) -> bool:
    """Whether a located channel may measure something else, or on another scale."""
    if wanted.kind is Kind.UNNAMED and found.kind is Kind.MARKER:  # only their detector is known to agree
        return True
    return any(
        one and other and one != other for one, other in [(wanted.dye, found.dye), (wanted.signal, found.signal)]
    )


def has_same_dyes(tube: PanelTube, found: Sequence[ChannelName]) -> bool:
    """Whether the file states the dyes that the tube's features are named after, or a manager has merged the names."""
    pairs = ((tube.features[own], found[place]) for own, place in locate(tube.features, found).items())
    return all(
        other.label in one.aliases or (one.dye == other.dye and not is_substitute(one, other)) for one, other in pairs
    )


def markers_of(channels: Sequence[ChannelName]) -> list[ChannelName]:
    return [channel for channel in channels if channel.kind is Kind.MARKER]


def likeness(tube: PanelTube, found: Sequence[ChannelName]) -> float:
    """The share of their markers that a tube and a file have in common, or of detectors if the file names none."""
    kinds = {channel.kind for channel in found}
    telling = next((kind for kind in (Kind.MARKER, Kind.UNNAMED) if kind in kinds), Kind.SCATTER)
    located = set(locate(tube.channels, found).values())
    repeated = repeated_pulses(tuple(found))
    own = [place for place, channel in enumerate(found) if channel.kind is telling and channel.label not in repeated]
    expected = sum(channel.kind in (telling, Kind.MARKER) for channel in tube.features)
    return len(located.intersection(own)) / max(len(own), expected, 1)


def tube_like(name: str, layout: Layout) -> PanelTube:
    return PanelTube(name, tuple(PanelChannel(**asdict(c), is_feature=is_feature(c, layout)) for c in layout))


def widen(tube: PanelTube, layouts: Mapping[Layout, int], *, is_new: bool) -> PanelTube:
    """The tube with every channel that its files, counted by layout, have. Only a new tube's features change."""
    for layout in layouts:
        located = set(locate(tube.channels, layout, trusted=True).values())
        labels = {channel.key for channel in tube.channels}
        extra = (c for place, c in enumerate(layout) if place not in located and c.key not in labels)
        tube = replace(tube, channels=(*tube.channels, *(PanelChannel(**asdict(c), is_feature=False) for c in extra)))
    if not is_new:
        return tube
    enough = LEAST_COVERAGE * sum(layouts.values())
    counted = zip(tube.channels, coverage(tube, layouts), strict=True)
    return replace(tube, channels=tuple(replace(c, is_feature=c.is_feature and n >= enough) for c, n in counted))


def coverage(tube: PanelTube, layouts: Mapping[Layout, int]) -> list[int]:
    """How many files have each channel."""
    counts = [0] * len(tube.channels)
    for layout, files in layouts.items():
        for place in locate(tube.channels, layout, trusted=True):
            counts[place] += files
    return counts


def differences(tube: PanelTube, layout: Layout) -> Iterator[str]:
    """In words, how a file departs from its tube."""
    places = locate(tube.channels, layout, trusted=True)
    for place, channel in enumerate(tube.channels):
        if not channel.is_feature:
            continue
        if place not in places:
            instead = [found.label for found in layout if _same_detector(channel, found)]
            yield f"has {instead[0]} in place of {channel.label}" if instead else f"lacks {channel.label}"
        elif is_substitute(channel, found := layout[places[place]]):
            yield f"has {found.label}, which is read as {channel.label}"


def as_resolved(tube: PanelTube, layout: Layout) -> Layout:
    """A file's channels in its own order, named as its tube names them. They keep the dye and signal that it states."""
    named = {place: tube.channels[own] for own, place in locate(tube.channels, layout, trusted=True).items()}
    pairs = ((named.get(place, found), found) for place, found in enumerate(layout))
    return tuple(
        ChannelName(own.kind, own.marker, own.label, own.detector, found.dye or own.dye, found.signal or own.signal)
        for own, found in pairs
    )


@lru_cache(maxsize=64)
def pair_tubes(wanted: tuple[PanelTube, ...], panel: tuple[PanelTube, ...]) -> dict[str, str]:
    """For each wanted tube, the tube of another panel that stands for it. Markers decide, and names among equals."""
    affinities = {(one.name, other.name): _affinity(one, other) for one in wanted for other in panel}
    if len(wanted) > 1 or len(panel) > 1:  # nothing but its name tells which tube one without markers is
        nameless = {tube.name for tube in wanted if not markers_of(tube.features)}
        affinities = {pair: each for pair, each in affinities.items() if pair[0] not in nameless or each.same_name}
    pairs = {}
    for (one, other), affinity in affinities.items():
        rivals = [each for pair, each in affinities.items() if (pair[0] == one) != (pair[1] == other)]
        if affinity.share > 0.5 and all(affinity > rival for rival in rivals):
            pairs[one] = other
    return pairs


class _Affinity(NamedTuple):
    """They are compared field by field."""

    share: float  # of the wanted tube's markers
    same_name: bool
    shared: int


def _affinity(wanted: PanelTube, other: PanelTube) -> _Affinity:
    markers = {channel.key for channel in markers_of(wanted.features)}
    telling = [channel for channel in wanted.features if channel.key in markers or not markers]
    shared = len(locate(telling, other.channels, trusted=not markers))
    return _Affinity(shared / max(len(telling), 1), wanted.name == other.name, shared)
