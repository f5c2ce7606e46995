"""A model in use: over time, how many of its cases were withheld and overruled, and how its channels drift."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median
from typing import TYPE_CHECKING

from django.utils import timezone

from apps.cases.models import Case
from apps.diagnosis.models import TrainedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CASES = 5_000
MOST_DAYS, MOST_WEEKS = 31, 53


@dataclass(frozen=True)
class Period:
    start: date
    cases: int
    withheld: int
    reviewed: int  # signed cases that had a call
    overruled: int
    drift: dict[str, float]  # the median case's shift from the training samples, by channel

    @property
    def withheld_share(self) -> float:
        return self.withheld / self.cases

    @property
    def overruled_share(self) -> float | None:
        return self.overruled / self.reviewed if self.reviewed else None

    @property
    def furthest_channel(self) -> tuple[str, float] | None:
        return max(self.drift.items(), key=lambda item: abs(item[1]), default=None)


@dataclass(frozen=True)
class Use:
    unit: str  # "day", "week" or "month"
    periods: list[Period]


def use_of(model: TrainedModel) -> Use:
    """Of its latest cases, by the time at which they were scored. An amendment counts in place of what it amends."""
    cases = Case.objects.filter(model=model, scored__isnull=False).only("scored", "call", "conclusion", "shifts")
    rows = list(cases.order_by("-scored")[:MOST_CASES])[::-1]
    days = [timezone.localdate(row.scored) for row in rows]
    span = (days[-1] - days[0]).days if days else 0
    unit = _unit_for(span)
    groups = defaultdict(list)
    for day, row in zip(days, rows, strict=True):
        groups[_start_of(unit, day)].append(row)
    periods = []
    for start, own in groups.items():
        reviewed = [row for row in own if row.call and row.conclusion]
        shifts = defaultdict(list)
        for row in own:
            for channel, shift in row.shifts.items():
                shifts[channel].append(shift)
        periods.append(
            Period(
                start,
                cases=len(own),
                withheld=sum(not row.call for row in own),
                reviewed=len(reviewed),
                overruled=sum(row.call != row.conclusion for row in reviewed),
                drift={channel: median(each) for channel, each in shifts.items()},
            )
        )
    return Use(unit, periods)


def draw_shares(figure: "Figure", use: Use) -> None:
    axes = figure.subplots()
    axes.plot([100 * period.withheld_share for period in use.periods], "o-", label="Withheld, of all cases")
    overruled = [float("nan") if each.overruled_share is None else 100 * each.overruled_share for each in use.periods]
    axes.plot(overruled, "s-", label="Overruled, of the signed calls")
    axes.set(ylabel="Per cent", xlim=(-0.5, len(use.periods) - 0.5))
    axes.set_ylim(-1, max(axes.get_ylim()[1], 20))
    figure.legend(loc="outside upper center", ncols=2)
    _name_periods(axes, use)


def draw_drift(figure: "Figure", use: Use) -> None:
    channels = list(dict.fromkeys(channel for period in use.periods for channel in period.drift))
    axes = figure.subplots()
    if not channels:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No case has been compared with the training samples.", ha="center")
        return
    values = [[period.drift.get(channel, float("nan")) for period in use.periods] for channel in channels]
    figure.set_size_inches(6.4, max(4.2, 1.2 + 0.14 * len(channels)))
    image = axes.imshow(values, aspect="auto", cmap="RdBu_r", vmin=-0.3, vmax=0.3, interpolation="nearest")
    axes.set_yticks(range(len(channels)), channels, fontsize=7)
    figure.colorbar(image, extend="both", label="Shift from training, in channel ranges")
    _name_periods(axes, use)


def _name_periods(axes: "Axes", use: Use) -> None:
    places: Sequence[int] = range(0, len(use.periods), len(use.periods) // 8 + 1)
    axes.set_xticks(places, [f"{use.periods[place].start:%Y-%m-%d}" for place in places], rotation=30, ha="right")
    axes.set_xlabel(f"Each {use.unit} with cases")


def _unit_for(days: int) -> str:
    if days < MOST_DAYS:
        return "day"
    return "week" if days < 7 * MOST_WEEKS else "month"


def _start_of(unit: str, day: date) -> date:
    if unit == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(day=1) if unit == "month" else day
