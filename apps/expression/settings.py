"""The settled parameters of a Bayesian and ABC analysis, as its job stores them."""

from typing import Literal

import msgspec


class BayesAbcSettings(msgspec.Struct, kw_only=True):
    """Those that release 0.1.0 lacked have defaults."""

    dataset: str
    cd_genes: bool = False
    genes: list[str] | None
    groups: str | None
    fixed: list[str] | None
    annotations: list[str] | None
    clusters: int | None
    components: int | Literal["aic", "bic"]
    rounds: int
    keep_b: bool
    resamples: int
    seed: int
