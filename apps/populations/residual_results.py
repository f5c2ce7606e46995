"""What `residual_disease` gives."""

from typing import Literal

from apps.jobs.results import Result, SampleRow


class MeasuredSample(SampleRow, kw_only=True):
    """`percent` and `limit`, the limit of detection, are in per cent of the events of `tube`."""

    visit: str
    is_diagnosis: bool
    status: Literal["detected", "not detected", "not evaluable"]
    basis: Literal["diagnostic sample", "unlike normal"]
    percent: float | None
    limit: float | None
    tube: str
    cells: int  # those that were counted, of `events`
    events: int
    reason: str


class ResidualResult(Result, kw_only=True):
    """`samples` are in the order of each patient's visits."""

    threshold: float
    warnings: list[str]
    samples: list[MeasuredSample]
    normals: list[SampleRow]
