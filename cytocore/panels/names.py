"""What a channel measures, read from the way an instrument or a person wrote its name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from itertools import compress

from cytocore.flow.detectors import Detector
from cytocore.names import name_key
from cytocore.panels.vocabulary import DYE_FAMILIES, DYES, MARKERS, METALS

WrittenChannel = tuple[str, str, str]  # the detector ($PnN), its description ($PnS) and its declared type ($PnTYPE)


class Kind(StrEnum):
    MARKER = "marker"
    SCATTER = "scatter"
    UNNAMED = "unnamed"  # a detector whose marker is not stated
    TECHNICAL = "technical"  # says nothing about the cell: time, barcodes, row numbers, embeddings


@dataclass(frozen=True)
class ChannelName:
    kind: Kind
    marker: str  # "CD16" or "FSC"; where no marker is named, the detector
    label: str  # "CD16-PC5", "FSC-A", "FL1 Log"
    detector: str
    dye: str = ""
    signal: str = ""  # of the pulse: "A" (area), "H" (height) or "W" (width)

    @property
    def marker_key(self) -> str:
        return name_key(self.marker)

    @property
    def key(self) -> str:
        return name_key(self.label)


SIGNAL = re.compile(r"(?i)[-_. ](?:(?:log|lin)[-_ ])?(a|h|w|area|height|width|int|peak|tof)(?:[-_ ](?:lin|log))?$")
SIGNALS = {"a": "A", "area": "A", "int": "A", "h": "H", "height": "H", "peak": "H", "w": "W", "width": "W", "tof": "W"}
SCATTERS = {"forward_scatter": "FSC", "side_scatter": "SSC"}
DETECTOR = re.compile(
    r"(?i)(?:FL|PMT|[BRVY]L|UV|YG|[BGRVY])(?:\d{1,2}|[3-8]\d\d)(?:[-_ ](?:lin|log|height|area|width).*)?"
)
FILTER = re.compile(r"(?i)(?:\d{3}[- ])?\d{3}(?:/\d{2}|LP).*")
ISOTOPE = re.compile(rf"(?i)\(?(?:(\d{{2,3}})({METALS})|({METALS})(\d{{2,3}}))\)?(di|dd)?")
AMOUNT = re.compile(r"(?i)\s*[(\[]?\b\d[\d.,-]*\s*[uµμ][lg]\b[)\]]?|(\s*\(v\d*\))+$|_v$|\s*\(?\b1:\d+\)?")
# A second step that only carries the dye: "DL800.SA.Bio.CD15".
BIOTIN = re.compile(r"(?i)(?<![^-_. ])(sav?|streptavidin|bio|biotin)([-_. ]+|$)")
BARE_MASS = re.compile(r"(?!(?i:cd)[-_ ]\d+$)(.*\w)[-_ ](\d{2,3})")
# Without "::" between them: "APC-A_CD34", and R's "APC.A....CD34".
JOINED = re.compile(r"(.+?[-.][AHW])[_. ]+(\w.*)")
# In mass cytometry these tell cells from debris, dead cells and beads.
HOUSEKEEPING = re.compile(r"(dna|na|ir|iridium|intercalator|cisplatin|cispt|cis|viability|dead|live|background|eq)\d*")
HOUSEKEEPING_ISOTOPES = ("191Ir", "193Ir", "194Pt", "195Pt", "103Rh", "140Ce", "138Ba", "133Cs", "131Xe", "208Pb")
EXPORT_PREFIX = re.compile(r"(?i)^(?:FJ)?comp[-_.]|^<|>$")
CD = r"(?i:cd)[-_ ]?\d+(?:[a-z]|R[AO]|L)?"
# After a CD number, a dye may follow with no gap, and any word with a wavelength is one.
GLUED_DYE = re.compile(rf"({CD})([A-Z].*)")
OTHER_DYE = re.compile(rf"({CD})[-_ ]+((?!(?i:cd))[A-Za-z][-A-Za-z ]*[3-8]\d\d)")
PLACE = re.compile(r"(?i)(anti|sm?|cy?t?|cyto|ic?)[-_ ]?(cd[-_ ]?\d.*|mpo|hla.*)")
SEPARATOR = re.compile(r"[-_\s/;:,.()]+")


def parse_channel(
    detector: str, description: str = "", declared_type: str = "", *, aliases: Mapping[str, str] | None = None
) -> ChannelName:
    """`aliases` gives further markers by the `name_key` of their other names."""
    channel = _parse(detector.strip(), description.strip(), declared_type)
    if aliases and channel.kind is Kind.MARKER and channel.marker_key in aliases:
        return with_marker(channel, aliases[channel.marker_key])
    return channel


def parse_channels(written: Sequence[Sequence[str]], aliases: Mapping[str, str] | None = None) -> list[ChannelName]:
    """All the channels of one file, each with a label of its own."""
    channels = [parse_channel(*channel, aliases=aliases) for channel in written]
    # An export may hold a detector twice, raw and compensated. Only the second is analysed.
    marked = [EXPORT_PREFIX.match(channel[0].strip()) is not None for channel in written]
    compensated = {channel.detector for channel in compress(channels, marked)}
    for place, channel in enumerate(channels):
        if not marked[place] and channel.detector in compensated:
            name = f"{channel.detector.replace(':', ' ')} raw"
            channels[place] = ChannelName(Kind.TECHNICAL, name, name, name)
    uses = Counter(channel.key for channel in channels)
    seen: Counter[str] = Counter()
    distinct = []
    for channel in channels:
        label = channel.label
        if uses[channel.key] > 1:
            label = f"{label} ({channel.detector})" if channel.kind is Kind.MARKER else channel.detector or label
        seen[name_key(label)] += 1
        repeat = seen[name_key(label)]
        distinct.append(replace(channel, label=label if repeat == 1 else f"{label} #{repeat}"))
    return distinct


def with_marker(channel: ChannelName, marker: str) -> ChannelName:
    signal = "" if channel.signal == "A" else channel.signal
    label = "-".join(filter(None, [marker, channel.dye, signal]))
    return replace(channel, kind=Kind.MARKER, marker=marker, label=label)


def is_feature(channel: ChannelName, tube: Sequence[ChannelName]) -> bool:
    """Whether a channel counts among the features until a manager says otherwise."""
    repeated = repeated_pulses(tuple(tube))
    if channel.label in repeated:
        return False
    if _is_housekeeping(channel):
        return False
    if channel.kind is Kind.UNNAMED and ISOTOPE.fullmatch(channel.dye):  # every mass is recorded, stained or not
        return not any(other.kind is Kind.MARKER and not _is_housekeeping(other) for other in tube)
    if channel.kind is Kind.UNNAMED:
        # Where markers are named as a rule, a detector without one is an empty channel.
        kinds = Counter(other.kind for other in tube if other.label not in repeated)
        return kinds[Kind.UNNAMED] > 2 * kinds[Kind.MARKER]
    return channel.kind is not Kind.TECHNICAL


def _is_housekeeping(channel: ChannelName) -> bool:
    if channel.kind is Kind.UNNAMED:
        return channel.dye in HOUSEKEEPING_ISOTOPES or channel.dye in ("191", "193")
    is_mass = channel.dye.isdecimal() or ISOTOPE.fullmatch(channel.dye)
    words = [name_key(word) for word in SEPARATOR.split(channel.marker)]
    if is_mass:
        return any(HOUSEKEEPING.fullmatch(word) for word in words)
    return any(re.fullmatch(r"cisplatin|dna[12]|intercalator", word) for word in words)


@lru_cache(maxsize=256)
def repeated_pulses(tube: tuple[ChannelName, ...]) -> set[str]:
    """The labels of heights and widths of a marker whose area is there. A matrix compensates only the area."""
    areas = {_split_signal(each.detector)[0] for each in tube if each.kind is Kind.MARKER and each.signal == "A"}
    return {each.label for each in tube if each.signal in ("H", "W") and _split_signal(each.detector)[0] in areas}


def standard_marker(written: str) -> str:
    written = written.strip(" -_/;:,")
    if known := MARKERS.get(name_key(written)):
        return known
    if parts := re.fullmatch(r"(?i)cd[-_ ]?0*(\d+)[-_ ]?([a-z]{0,2})", written):
        number, suffix = parts.groups()
        return f"CD{number}{suffix.upper() if len(suffix) == 2 or suffix in 'lLpPrR' else suffix.lower()}"
    if placed := PLACE.fullmatch(written):  # a marker inside the cell is another measurement than on its surface
        place, marker = placed[1].lower(), standard_marker(placed[2])
        is_inside = place.startswith(("c", "i")) and placed[2].lower() != "mpo"  # which is nowhere else
        return f"cy{marker}" if is_inside else marker
    if remarked := re.fullmatch(rf"({CD})[_ (]+((?!(?i:cd))[\w.-]*\d[\w.-]*)\)?", written):
        marker, remark = map(standard_marker, remarked.groups())
        if remark == marker or (written.endswith(")") and remark not in MARKERS.values()):  # its other name, or a clone
            return marker
    return re.sub(r"\s*\+\s*", "+", " ".join(written.split())).replace(":", " ")


@lru_cache(maxsize=4096)
def _parse(detector: str, description: str, declared_type: str) -> ChannelName:
    if "::" in detector:  # FlowJo exports "FITC-A :: CD3"
        detector, _, exported = (part.strip() for part in detector.partition("::"))
        description = description or exported
    detector = EXPORT_PREFIX.sub("", detector)
    if (joined := JOINED.fullmatch(detector)) and not description and _is_detector(joined[1]):
        detector, description = joined.groups()
    stem, signal = _split_signal(detector)
    hardware = Detector(detector, description, declared_type=declared_type)
    if scatter := SCATTERS.get(hardware.kind):
        signal = signal or _split_signal(description)[1]
        return ChannelName(Kind.SCATTER, scatter, f"{scatter}-{signal}".rstrip("-"), detector, signal=signal)

    detector_marker, detector_dye = _split_dye(stem)
    marker, dye = _split_dye(_split_signal(description)[0])
    if not dye and not signal:  # the A of "Granzyme A" is no area
        marker, dye = _split_dye(description)
    marker, dye = _split_mass(marker, dye or detector_dye)
    detector_marker, dye = _split_mass(detector_marker, dye)
    if name_key(marker) in ("", name_key(stem)) or _names_no_marker(marker):
        marker = "" if _names_no_marker(detector_marker) else detector_marker
    unnamed = ChannelName(Kind.UNNAMED, detector, detector.replace(":", " ") or "Row", detector, dye, signal)
    if not hardware.is_measurement or (marker and not marker.isdecimal() and not Detector(marker).is_measurement):
        return replace(unnamed, kind=Kind.TECHNICAL)
    is_mass = dye.isdecimal() or ISOTOPE.fullmatch(dye) is not None
    if is_mass and re.search(r"(?i)[-_ ](bc|barcode)\d*$", marker):
        return replace(unnamed, kind=Kind.TECHNICAL)
    if dye and not is_mass and re.fullmatch(r"[12]?\d?\d[a-e]?", marker):  # clinical labs leave out the "CD"
        marker = f"CD{marker}"
    if marker == detector_marker and not dye and _is_hardware(stem, signal):
        named = re.findall(rf"(?<![^-_. ]){CD}(?![^-_. ])", stem)  # beside a dye that we do not know
        marker = named[0] if len(named) == 1 else ""
    if not marker or (is_mass and marker.isdecimal()):
        return unnamed
    return with_marker(unnamed, standard_marker(marker))


def _split_signal(name: str) -> tuple[str, str]:
    found = SIGNAL.search(name)
    if not found or name_key(name) in MARKERS:
        return name, ""
    return name[: found.start()], SIGNALS[found[1].lower()]


def _split_mass(name: str, dye: str) -> tuple[str, str]:
    """Takes the mass off "S100B-144": the detector's or, where there is none, a lanthanide's or heavier."""
    if found := BARE_MASS.fullmatch(name):
        if dye and re.match(rf"{found[2]}(?!\d)", dye):
            return found[1], dye
        if not dye and 139 <= int(found[2]) <= 209:
            return found[1], found[2]
    return name, dye


def _is_detector(name: str) -> bool:
    stem = _split_signal(name)[0]
    return bool(_dye(stem) or DETECTOR.fullmatch(stem) or re.search(r"[3-8]\d\d", stem))


def _names_no_marker(name: str) -> bool:
    placeholder = name_key(name) in ("na", "nan", "none", "empty", "blank", "unstained", "yg", "uv")
    return placeholder or bool(DETECTOR.fullmatch(name) or FILTER.fullmatch(name))


def _is_hardware(stem: str, signal: str) -> bool:
    """A table's column may be a marker itself. A name with a pulse signal or a wavelength is a detector's."""
    if name_key(stem) in MARKERS or re.match(r"(?i)cd[-_ ]?\d", stem):
        return False
    return bool(signal or re.search(r"(?i)^FL|\b[a-z]{0,2}[3-8]\d\d(?!\d)", stem))


def _split_dye(name: str) -> tuple[str, str]:
    """The rest of the name, and the longest dye that it ends or starts with."""
    name = BIOTIN.sub("", AMOUNT.sub("", name)).rstrip("-_. ") or name
    name = ";".join(name.replace("™", "").replace("®", "").split(";")[:2])
    gaps = list(SEPARATOR.finditer(name))
    cuts = [("", name)]
    cuts += [(name[: gap.start()], name[gap.end() :]) for gap in gaps]
    cuts += [(name[gap.end() :], name[: gap.start()]) for gap in reversed(gaps)]
    cuts += [(glued[1], glued[2])] if (glued := GLUED_DYE.fullmatch(name)) else []
    for rest, written in cuts:
        if dye := _dye(written):
            return rest, dye
    return (other[1], other[2]) if (other := OTHER_DYE.fullmatch(name)) else (name, "")


def _dye(written: str) -> str:
    if isotope := ISOTOPE.fullmatch(written):
        mass, metal = isotope[1] or isotope[4], isotope[2] or isotope[3]
        is_cd_marker = (isotope[3] or "").lower() == "cd" and not isotope[5]  # CD110 is no cadmium
        if 89 <= int(mass) <= 209 and not is_cd_marker:
            return f"{mass}{metal.capitalize()}"
    key = name_key(written)
    if key in DYES:
        return DYES[key]
    member = re.fullmatch(r"(percp|pe|apc)?([a-z]+)([3-8]\d\d)", key)
    if member and member[2] in DYE_FAMILIES:
        donor = f"{DYES[member[1]]}-" if member[1] else ""
        return f"{donor}{DYE_FAMILIES[member[2]]}{member[3]}"
    return ""
