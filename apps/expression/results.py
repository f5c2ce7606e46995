"""What the expression jobs give. Values of single samples stay in the matrix.

Fields that release 0.1.0 lacked have defaults, so that its results open as they are.
"""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from apps.analyses.comparisons.results import FALSE_DISCOVERY_RATE, LeftOut
from apps.jobs.results import Result, SampleRow
from cytocore.evaluation.results import KaplanMeier

OfGroups: TypeAlias = Annotated[list[float | None], Meta(description="Follows `groups`.")]
OfPairs: TypeAlias = Annotated[list[float | None], Meta(description="Follows `pairs`.")]


class Candidate(Struct):
    components: int
    log_likelihood: float
    aic: float
    bic: float


class GoodnessOfFit(Struct):
    chi_square: float | None
    degrees_of_freedom: int
    p_value: Annotated[float | None, Meta(description="A small one rejects the mixture.")]
    largest_cdf_gap: float
    expected_quantiles: list[float]
    observed_quantiles: list[float]


class Histogram(Struct):
    edges: list[float]
    counts: list[int]


class MixtureFit(Struct, kw_only=True):
    holds: Annotated[bool, Meta(description="Whether it tells expressed from unexpressed.")] = True
    border: Annotated[float | None, Meta(description="In log10.")]
    border_in_units: float | None
    unit: str
    axis: str
    components: int
    first_expressed: int
    weights: list[float]
    means: list[float]
    sds: list[float]
    log_likelihood: float
    count: int
    undetected: int
    missing: int
    candidates: list[Candidate]
    goodness_of_fit: GoodnessOfFit
    histogram: Histogram


class Cluster(Struct):
    name: str
    size: int
    jaccard: float | None


class Stability(Struct, kw_only=True):
    verdict: Literal["stable", "weakly stable", "unstable"] | None
    rand_index: float
    rand_index_range: tuple[float, float]
    explained: float
    explained_by_chance: float
    only_outliers: bool


class Group(Struct):
    name: str
    size: int
    known: bool


class AbcRound(Struct, kw_only=True):
    count: int
    a: int
    b: int
    kept: int
    threshold: float
    curve: list[float]


class GeneResult(Struct, kw_only=True):
    symbol: str
    cd: str | None
    label: str
    frequency: float
    means: OfGroups
    p_deg: OfPairs
    cohens_d: OfPairs
    selected: list[bool]
    p_values: Annotated[list[float | None], Meta(description="Follows `pairs`. Only known groups are tested.")] = []
    q_values: OfPairs = []

    def test(self, pair: int) -> tuple[float | None, float | None]:
        """The p-value and the q-value."""
        return (self.p_values[pair], self.q_values[pair]) if self.p_values else (None, None)

    @property
    def strongest_pair(self) -> int:
        """Where it was selected with the largest difference or, if it was not selected, has the smallest p-value."""
        if any(self.selected):
            sizes = [abs(p_deg or 0) if chosen else 0 for p_deg, chosen in zip(self.p_deg, self.selected, strict=True)]
            return sizes.index(max(sizes))
        tested = {pair: p_value for pair, p_value in enumerate(self.p_values) if p_value is not None}
        return min(tested, key=lambda pair: tested[pair], default=0)

    @property
    def fails_its_tests(self) -> bool:
        """Whether each difference that was selected has a test, and none passes."""
        q_values = [self.test(pair)[1] for pair, selected in enumerate(self.selected) if selected]
        return all(q_value is not None and q_value >= FALSE_DISCOVERY_RATE for q_value in q_values)


class CrossTable(Struct):
    annotation: str
    classes: list[str]
    counts: Annotated[list[list[int]], Meta(description="Subgroups × classes.")]
    cramers_v: float | None


class GroupSurvival(Struct, kw_only=True):
    time: str
    groups: Annotated[list[int], Meta(description="Each curve's place in `groups`.")]
    curves: list[KaplanMeier]
    logrank_p: float | None


class GroupedSample(SampleRow, kw_only=True):
    group: int
    cluster: Annotated[int | None, Meta(description="Null where the sample was held fixed.")]
    height: Annotated[float | None, Meta(description="Where it joins the next sample in Ward's tree.")]


class BayesAbcResult(Result, kw_only=True):
    warnings: list[str]
    dataset: str
    preparation: str
    mixture: MixtureFit
    clusters: list[Cluster]
    stability: Stability
    groups: Annotated[list[Group], Meta(description="The known groups, then the subgroups that were compared.")]
    pairs: list[tuple[int, int]]
    rounds: list[AbcRound]
    genes: Annotated[list[GeneResult], Meta(description="Those selected, the strongest first.")]
    other_genes: list[GeneResult]
    absent_genes: list[str]
    cross_tables: list[CrossTable]
    survival: GroupSurvival | None = None
    samples: list[GroupedSample]
    left_out: list[LeftOut]

    @property
    def all_genes(self) -> list[GeneResult]:
        return [*self.genes, *self.other_genes]

    @property
    def all_known(self) -> bool:
        """Whether only known groups were compared, with Ward's subgroups beside them."""
        return self.groups[-1].known

    @property
    def has_tests(self) -> bool:
        return any(p_value is not None for gene in self.all_genes for p_value in gene.p_values)

    @property
    def differing_genes(self) -> list[GeneResult]:
        """Those whose test passes between two known groups, the smallest p-value first."""
        passed = []
        for gene in self.all_genes:
            tests = zip(gene.p_values, gene.q_values, strict=True)
            if p_values := [p or 0 for p, q in tests if q is not None and q < FALSE_DISCOVERY_RATE]:
                passed.append((min(p_values), gene))
        return [gene for _, gene in sorted(passed, key=lambda each: each[0])]


class PairedGroups(Struct):
    first: str
    second: str
    by_name: bool
    correlation: float | None


class SharedDifference(Struct, kw_only=True):
    symbol: str
    label: str
    groups: tuple[str, str]
    first: Annotated[float | None, Meta(description="p_deg; null where the gene was not measured.")]
    second: float | None
    verdict: Literal["agree", "conflict", "first only", "second only"]


class AgreementResult(Result, kw_only=True):
    warnings: list[str]
    analyses: tuple[str, str]
    agree: list[str]
    conflict: list[str]
    selected_for_other_groups: list[str]
    shared_genes: int
    groups: list[PairedGroups]
    unpaired_groups: list[str]
    differences: list[SharedDifference]


class Difference(Struct, kw_only=True):
    """A gene's strongest difference, from the higher group to the lower."""

    symbol: str
    label: str
    frequency: float
    higher_in: str
    lower_in: str
    p_deg: float | None
    cohens_d: float | None


class MeasuredGene(Difference, kw_only=True):
    markers: list[str]
    tubes: list[str]


class LackingGene(Difference, kw_only=True):
    antibody: str


class BridgeResult(Result, kw_only=True):
    warnings: list[str]
    measured: list[MeasuredGene]
    lacking: list[LackingGene]
    unlinked_markers: list[str]
