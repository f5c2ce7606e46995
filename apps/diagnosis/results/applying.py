"""What a model said of samples, and the results of `predict` and `recalibrate`."""

from typing import Literal, TypeAlias

from msgspec import Struct

from apps.analyses.datasets import QualityFlag
from apps.diagnosis.cards import Quantiles, Range, Recalibrated
from apps.diagnosis.results.learning import LeftOut, Share
from apps.jobs.results import Result, SampleRow

Direction: TypeAlias = Literal["high", "low", "within"]


class Contribution(Struct):
    marker: str
    contribution: float


class MarkerReading(Struct, kw_only=True):
    """A channel's mean or a table's value, as the model read it."""

    marker: str
    value: float
    direction: Direction | None  # against the range of the controls; None if the model stores no ranges


class ChannelShift(Struct, kw_only=True):
    channel: str
    training: Quantiles | None  # of the median training sample; None if the model stores none
    before: Quantiles
    after: Quantiles
    aligned: bool
    shift: float | None  # how far `before` lies above `training`, in widths of the training sample's 1 to 99%


class UnusualValue(Struct):
    feature: str
    value: float
    low: float
    high: float


class PredictionRow(SampleRow, kw_only=True):
    """A call and what lies behind it. Where it is withheld, nothing here leans towards a class."""

    id: int | None = None  # of the stored prediction
    call: str | None = None
    score: float | None = None
    withheld: str | None = None  # why there is no call, and the way out
    unlike_training: bool = False
    in_training: bool = False
    scored_class: str | None = None
    probabilities: dict[str, float] | None = None
    threshold: float | None = None  # of two classes: a higher score is called positive
    risk: float | None = None  # of a time to an event: its probability by `time`
    time: float | None = None
    time_unit: str | None = None
    decision_value: float | None = None
    baseline: float | None = None
    contributions: list[Contribution] = []  # the largest first
    markers: list[MarkerReading] = []  # of the largest contributions
    populations: list[Share] = []
    channels: list[ChannelShift] = []
    flags: list[QualityFlag] = []
    departures: list[UnusualValue] = []
    doubts: list[str] = []

    @property
    def aligned(self) -> bool:
        return any(channel.aligned for channel in self.channels)


class PredictionResult(Result, kw_only=True):
    version: int = 2
    warnings: list[str]
    model: int
    model_name: str
    model_status: str
    method: str
    classes: list[str]
    positive: str | None
    threshold: float | None = None
    preprocessing: list[str]
    dataset: str
    source: str
    assumed_patients: int
    left_out: list[LeftOut]
    doubts: list[str] = []
    predictions: list[PredictionRow]
    ranges: dict[str, dict[str, Range]] = {}  # of the markers that the rows read, in each class of the training data


class RecalibratedCall(SampleRow, kw_only=True):
    label: str
    before: str
    after: str  # by a recalibration on the other patients


class RecalibrationResult(Result, kw_only=True):
    warnings: list[str]
    model: int | None = None  # the new version
    parent: int
    label: str
    recalibrated: Recalibrated
    left_out: list[LeftOut]
    samples: list[RecalibratedCall]
