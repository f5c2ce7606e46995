"""What a channel of a file measures, and how its stored numbers relate to the signal.

The platform's start imports this module, so it loads NumPy only where numbers are converted.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, TypeAlias

from cytocore.names import name_key

if TYPE_CHECKING:
    from numpy import number
    from numpy.typing import NDArray

    from cytocore.arrays import FloatArray

Kind: TypeAlias = Literal["forward_scatter", "side_scatter", "time", "signal", "other"]

_KINDS: dict[Kind, re.Pattern[str]] = {
    "time": re.compile(r"^(time(\d|[lm]sw|m?s)?|hdr tm?|time ?stamp|t[lm]sw)( |$)"),
    "forward_scatter": re.compile(r"(^| )(fsc?\d*|fsc[ahw]|fals|sals|forward ?scatter)( |$)"),
    "side_scatter": re.compile(r"(^| )(ssc?\d*|ssc[ahw]|[bvr]ssc\d*|bsc|rals|lals|(side|back) ?scatter)( |$)"),
    "other": re.compile(
        r"^(|\d+|unnamed \d+|hdr .*"
        r"|(orig(inal)? ?|omiq ?)?(event|cell|row|file|sample|subject|patient|donor|tube|well|plate|batch|run)s?"
        r" ?(length|number|num|no|id|index|count|names?|info|label|location ?[xy])?"
        r"|diagnosis|condition|group|status|outcome|age|sex|visit|x( 1)?|drop ?(phase|id)|saturated"
        r"|id|index|(pulse |trigger pulse |spectral ?event ?)?width"
        r"|center|offset|residual|amplitude|bead ?dist|bc separation dist|mahalanobis dist"
        r"|(barcode|bc|mcb|(eq ?)?beads?|unused) ?\d*|bc (neg|pos)|bckg ?\d*(di)?|orig(inal)? ?(id|index)|individual"
        r"|(umap|(opt|fit?|t|vi|bh)? ?sne|pca|phate|trimap|pacmap|embedsom)( .*|\d.*|[xy])?|pc \d+|pc[1-4]"
        r"|((meta ?)?cluster|flowsom|phenograph|leiden|louvain|sort(?!ilin)).*|label|class|population|gate)$"
    ),
}
# FlowJo and others mark an exported, compensated channel in its name.
_COMPENSATED_NAME = re.compile(r"(?:FJ)?Comp[-_. ](.+)|<(.+)>", re.IGNORECASE)


@dataclass(frozen=True)
class Amplifier:
    """Turns stored numbers into the linear values that the FCS standard calls scale values."""

    range: float | None = None  # $PnR
    decades: float = 0.0  # $PnE; 0 for a linear amplifier
    offset: float = 1.0  # the linear value of a logarithmic channel's 0
    gain: float = 1.0  # $PnG, which the standard allows on linear channels only

    def __call__(self, stored: NDArray[number]) -> FloatArray:
        values = stored.astype(float)
        if self.decades and self.range:
            return 10.0 ** (self.decades * values / self.range) * self.offset
        return values if self.gain == 1 else values / self.gain

    def inverse(self, linear: FloatArray) -> FloatArray:
        import numpy as np

        if self.decades and self.range:
            return np.log10(linear / self.offset) * self.range / self.decades
        return linear * self.gain

    @property
    def is_neutral(self) -> bool:
        return not self.decades and self.gain == 1

    @property
    def top(self) -> float | None:
        """The linear value at the top of the range."""
        import numpy as np

        return self.range and float(self(np.array(self.range)))


@dataclass(frozen=True)
class Detector:
    name: str  # $PnN, or a table's column
    stain: str = ""  # $PnS
    amplifier: Amplifier = Amplifier()
    declared_type: str = ""  # $PnTYPE of FCS 3.2

    @property
    def range(self) -> float | None:
        return self.amplifier.range

    @property
    def plain_name(self) -> str:
        """The name without the mark of compensation: "FITC-A" for "Comp-FITC-A"."""
        marked = _COMPENSATED_NAME.fullmatch(self.name)
        return (marked[1] or marked[2]) if marked else self.name

    @property
    def kind(self) -> Kind:
        return _kind(self.plain_name, self.stain, self.declared_type)

    @property
    def is_measurement(self) -> bool:
        """Whether the channel says something about the cell, unlike a clock or a row number."""
        return self.kind not in ("time", "other")

    @property
    def is_fluorescence(self) -> bool:
        """Whether the channel spans decades: a marker, or a scatter that the instrument recorded logarithmically."""
        return self.kind == "signal" or (
            self.is_measurement and (self.amplifier.decades > 0 or "log" in self.name.lower())
        )


def marked_as_compensated(detectors: Sequence[Detector]) -> bool:
    """Whether compensated channels have replaced the raw ones. An export may also hold both."""
    names = {detector.name for detector in detectors}
    return any(detector.plain_name not in names for detector in detectors)


def written_names(detectors: Sequence[Detector]) -> list[list[str]]:
    return [
        [detector.name for detector in detectors],
        [detector.plain_name for detector in detectors],
        [detector.stain for detector in detectors],
    ]


def find_column(channel: str, namings: Sequence[Sequence[str]]) -> int | None:
    """The column of this name in the first naming that knows it, unless several have it."""
    for names in namings:
        found = [column for column, name in enumerate(names) if name == channel]
        if not found:
            found = [column for column, name in enumerate(names) if name and name_key(name) == name_key(channel)]
        if found:
            return found[0] if len(found) == 1 else None
    return None


@lru_cache(maxsize=4096)
def _kind(name: str, stain: str, declared_type: str) -> Kind:
    if name_key(declared_type) in ("classification", "index"):
        return "other"
    # A channel known only by its number takes its meaning from its stain.
    own_name = stain if stain and name.isdigit() else name
    for text in filter(None, (declared_type, own_name or " ")):
        for kind, pattern in _KINDS.items():
            if pattern.search(name_key(text, " ")):
                return kind
    return next((kind for kind in _KINDS if kind != "other" and _KINDS[kind].match(name_key(stain, " "))), "signal")
