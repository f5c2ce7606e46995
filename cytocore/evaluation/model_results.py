"""What a fitted model says about itself. It names no patient. This module imports no numerical library."""

from typing import Literal

from msgspec import Struct


class Coefficient(Struct, kw_only=True):
    feature: str
    coefficient: float  # per standard deviation; of many classes, the size over all of them
    by_class: dict[str, float] | None


class NamedPopulation(Struct, kw_only=True):
    name: str
    enriched_in: str
    quartiles: dict[str, tuple[float, float, float]]  # of its share, in each class


class PathSteps(Struct, kw_only=True):
    lambdas: list[float]
    l1_norms: list[float]
    sizes: list[int]
    criterion: str
    errors: list[float]
    standard_errors: list[float]
    chosen: int
    features: list[str]
    coefficients: list[list[float]]  # features × steps


class BestSubset(Struct, kw_only=True):
    size: int
    features: list[str]
    step: int
    l1_norm: float
    error: float


class Interpretation(Struct, kw_only=True):
    weight_kind: Literal["coefficient", "relevance"]
    coefficients: list[Coefficient]  # the largest first
    candidate_features: int
    tubes: list[str]
    needs: list[str]
    blend: dict[str, float]
    populations: list[NamedPopulation]
    path: PathSteps | None
    subsets: list[BestSubset]
