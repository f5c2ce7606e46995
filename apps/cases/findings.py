"""What was found in a case's cells. It is worked out once, and the page and every signed report show the same."""

from msgspec import Struct

from cytocore.residual.dot_plot import DotPlot


class MarkerLevel(Struct):
    """A channel's mean over all cells, and its range in normal marrows, on the instrument's own scale."""

    marker: str
    value: float
    low: float
    high: float
    place: float  # on the recipe's scale, where the range runs from 0 to 1
    drove_call: bool

    @property
    def direction(self) -> str:
        if self.place > 1:
            return "high"
        return "low" if self.place < 0 else "within"


class TubeFindings(Struct):
    name: str
    events: int
    abnormal_percent: float | None  # null where there are no more than in normal marrows, or none to compare with


class Findings(Struct, kw_only=True):
    version: int = 1
    strength: str  # of the call, in words
    abnormal: str  # the share of abnormal cells in a sentence, or why there is none
    normals: int  # the marrows behind the outlines and ranges
    tubes: list[TubeFindings]
    flags: list[str]
    markers: list[MarkerLevel]
    plots: list[DotPlot]
    warnings: list[str]
