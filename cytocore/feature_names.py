"""How a feature is named: `tube:label:statistic`, where the tube and the statistic may be absent."""

from dataclasses import dataclass

from cytocore.names import fold

MOMENTS = ("mean", "sd", "skew", "kurt", "median", "iqr")
_STATISTICS = {*MOMENTS, "share", "count", "percent", "mfi", "geomean", "cv", "std", "var", "skewness", "kurtosis"}
DEVIATION = " (deviation)"  # after a feature's name: its distance from the usual value, either way


@dataclass(frozen=True)
class FeatureName:
    tube: str | None
    label: str
    statistic: str | None

    @property
    def channel(self) -> str:
        """What was measured, whichever statistic was taken of it."""
        return self.label if self.tube is None else f"{self.tube}:{self.label}"


def parse_feature(name: str) -> FeatureName:
    """`T4:CD16-PC5` and `T4:CD16-PC5:sd` belong to tube T4; `CD45-ECD:mean` and `CD34` to no one tube."""
    parts = [part.strip() for part in name.removesuffix(DEVIATION).split(":")]
    statistic = parts.pop().casefold() if len(parts) > 1 and parts[-1].casefold() in _STATISTICS else None
    tube = parts.pop(0) if len(parts) > 1 else None
    return FeatureName(tube, ":".join(parts), statistic)


def spelling(name: str) -> str:
    """Equal for names that differ only as `fold` allows, or in their spaces."""
    return fold(name).replace(" ", "")
