"""What `compare_groups` gives."""

from typing import Annotated, Literal, TypeAlias

from msgspec import UNSET, Meta, Struct, UnsetType

from apps.jobs.results import Result, SampleRow

FALSE_DISCOVERY_RATE = 0.05

Measured: TypeAlias = Literal["cells", "table", "counts", "expression"]
Interval: TypeAlias = Annotated[tuple[float, float], Meta(description="With 95% confidence.")]


class FeatureTest(Struct, kw_only=True):
    """Where no test could be made, the numbers are null and `reason` says why."""

    feature: str
    tube: str | UnsetType = UNSET
    population: str | UnsetType = UNSET
    marker: Annotated[str | None, Meta(description="Null for a population's abundance.")] | UnsetType = UNSET
    comparison: Annotated[int, Meta(description="Its place in `comparisons`.")] = 0
    effect: Annotated[
        float | None,
        Meta(description="The group less those it is set against. With a time, the log hazard ratio per unit."),
    ]
    effect_ci: Interval | None
    hazard_ratio: Annotated[float | None, Meta(description="Per standard deviation.")] | UnsetType = UNSET
    hazard_ratio_ci: Interval | UnsetType | None = UNSET
    p_value: float | None
    q_value: float | None
    reason: str | None = None

    @property
    def is_finding(self) -> bool:
        return self.q_value is not None and self.q_value < FALSE_DISCOVERY_RATE

    @property
    def is_abundance(self) -> bool:
        return self.marker is None


class Comparison(Struct, kw_only=True):
    """With a time, `group` is the patients who had the event, and `against` those who were censored."""

    group: str
    against: str
    patients: Annotated[tuple[int, int], Meta(description="In the group, and among those it is set against.")]
    paired: str | None
    covariates: list[str]


class SampleValues(SampleRow, kw_only=True):
    group: str
    pair: Annotated[int | None, Meta(description="The same for samples that were compared with each other.")] = None
    time: float | None = None
    values: Annotated[list[float | None], Meta(description="Follows `features`. An abundance is in per cent.")]


class LeftOut(SampleRow, kw_only=True):
    reason: str


class ComparisonResult(Result, kw_only=True):
    warnings: list[str]
    dataset: str
    measured: Measured
    genes: Annotated[str | None, Meta(description="Which genes of a matrix were tested.")]
    groups: Annotated[str | None, Meta(description="The annotation whose classes were compared.")]
    time: Annotated[str | None, Meta(description="What the times are, where the outcome is a time to an event.")]
    comparisons: list[Comparison]
    tests: Annotated[list[FeatureTest], Meta(description="The smallest p-value first.")]
    features: Annotated[list[str], Meta(description="The strongest features, or all, whose values `samples` give.")]
    samples: list[SampleValues]
    left_out: list[LeftOut]
