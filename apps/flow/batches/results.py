"""The result of `correct_batches`. Quantiles are at 1, 10, 50, 90 and 99% of a channel's events."""

from collections.abc import Collection
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from apps.jobs.results import Result, SampleRow

SIGNIFICANCE = 0.05


class ChannelCorrection(Struct, kw_only=True):
    batch: str
    tube: str
    channel: str
    gain: float  # of linear values; 1 where the recipe gives the channel no logicle, hyperlog or arcsinh
    stretch: float
    offset: float


class SampleQuantiles(SampleRow, kw_only=True):
    batch: str
    is_control: bool
    before: dict[str, list[float]]  # by channel, such as T4:CD16-PC5
    after: dict[str, list[float]]


class ChannelEffect(Struct, kw_only=True):
    """The share of the variance of a channel's quantiles that lies between the batches."""

    channel: str
    before: float
    after: float


class Told(Struct, kw_only=True):
    """How well the batch of a held-out patient is recognised from their quantiles."""

    accuracy: float
    chance: float
    p_value: float


class BatchResult(Result, kw_only=True):
    batch: str
    reference: str
    applied: bool = False
    warnings: list[str]
    told_before: Told | None
    told_after: Told | None
    channels: list[ChannelEffect]
    corrections: list[ChannelCorrection]
    samples: list[SampleQuantiles]

    @property
    def does_harm(self) -> bool:
        """Files that were each rescaled already agree at their ends, and a batch's correction would part them."""
        before, after = self.told_before, self.told_after
        if before is None or after is None:
            return False
        return after.p_value < SIGNIFICANCE and after.accuracy > before.accuracy + 0.1

    def without(self, sample_ids: Collection[int]) -> Self:
        """The correction of a batch whose samples have all withdrawn describes only them."""
        rest = super().without(sample_ids)
        batches = {sample.batch for sample in rest.samples}
        return replace(rest, corrections=[each for each in rest.corrections if each.batch in batches])
