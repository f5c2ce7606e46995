"""Sets a scored case beside normal marrow: its abnormal cells, its plots, its markers, and what holds it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from apps.cases.findings import Findings, MarkerLevel, TubeFindings
from apps.cases.models import Case
from apps.cases.normals import COMPARED_EVENTS, normal_tubes
from apps.cases.training import events_as_read
from apps.diagnosis.models import Prediction
from apps.diagnosis.reports import calls
from apps.diagnosis.scoring import aligned_events
from apps.flow.models import Tube as StoredTube
from cytocore.arrays import evenly
from cytocore.errors import InputError
from cytocore.measurements import Channel, Tube
from cytocore.residual.dot_plot import DotPlot
from cytocore.residual.measuring import FALSE_ALARMS, FEWEST_EVENTS
from cytocore.residual.normal import NormalTube
from cytocore.residual.plotting import PlottedTube
from cytocore.targets import is_control
from cytocore.threads import one_blas_thread, thread_map

MOST_PLOTS = 6
MOST_DRIVERS = 5


@dataclass(frozen=True)
class Description:
    findings: Findings
    call: str
    holds: list[str]
    abnormal_percent: float | None
    shifts: dict[str, float]


@dataclass(frozen=True, eq=False)
class SurveyedTube:
    name: str
    events: int
    cells: PlottedTube
    normal: NormalTube | None
    abnormal_percent: float | None = None
    limit: float | None = None  # in per cent; None where the tube cannot be compared


def describe(case: Case) -> Description:
    prediction = case.prediction
    events = events_as_read(prediction.job.snapshot.frozen, case.model) if prediction else None
    if not (prediction and events):
        raise InputError("The case has no prediction. Score it again.")
    # Normal marrows of the case's own instrument need it as it was measured, and the model's own as it was aligned.
    aligned = None if case.normals_id else aligned_events(prediction)
    sample = aligned or events.load(events.members)
    normals = normal_tubes(case, sample)
    false_alarms = FALSE_ALARMS / len(sample.panel)
    # A call vouches for the instrument, which a marrow that is nearly all leukaemia cannot do by itself.
    is_vouched_for = prediction.call is not None
    (measured,) = sample.samples

    def survey(name: str) -> SurveyedTube:
        return _survey(measured[name], sample.panel[name], normals.get(name), false_alarms, is_vouched_for)

    with one_blas_thread():
        tubes = list(thread_map(survey, [name for name in sample.panel if name in measured]))
    tubes.sort(key=lambda tube: -(tube.abnormal_percent or 0))
    drivers = _drivers(prediction)
    flags = _flags(case)
    findings = Findings(
        strength=_strength(prediction),
        abnormal=_abnormal_in_words(tubes),
        normals=max((len(normal.means) for normal in normals.values()), default=0),
        tubes=[
            TubeFindings(tube.name, tube.events, tube.abnormal_percent)
            for tube in sorted(tubes, key=lambda tube: list(sample.panel).index(tube.name))
        ],
        flags=flags,
        markers=_markers(tubes, drivers),
        plots=_plots([tube for tube in tubes if tube.events], drivers),
        warnings=list(_warnings(case, prediction)),
    )
    holds = [f"The call is withheld. {prediction.withheld}"] if prediction.withheld else []
    if prediction.unlike_training and not prediction.withheld:
        holds.append("The sample is unlike the model's training data, so the call may not hold.")
    if prediction.call and is_control(prediction.call) and (percent := tubes[0].abnormal_percent):
        holds.append(f"The model calls it {prediction.call}, yet {percent:.2g}% of its cells are unlike normal marrow.")
    shifts = {each.channel: each.shift for each in prediction.explained.channels if each.shift is not None}
    return Description(findings, prediction.call or "", holds + flags, tubes[0].abnormal_percent, shifts)


def _survey(
    tube: Tube, channels: Sequence[Channel], normal: NormalTube | None, false_alarms: float, is_vouched_for: bool
) -> SurveyedTube:
    name, count = channels[0].tube, tube.events().shape[1]
    events = evenly(tube.events(), COMPARED_EVENTS)
    abnormal = np.zeros(events.shape[1], dtype=bool)
    percent = limit = None
    if normal and count >= FEWEST_EVENTS:
        compared = normal.compare(tube, COMPARED_EVENTS)
        if is_vouched_for or not normal.is_displaced(compared):
            reading, _ = normal.read_unlike(compared, false_alarms)
            limit = 100 * reading.limit
            if reading.detected:  # or every normal marrow would show its few odd cells in the colour of a leukaemia
                abnormal = normal.borders.abnormal(compared)
                percent = 100 * float(abnormal.mean())
    cells = PlottedTube(channels, events, abnormal, normal.cells if normal else None)
    return SurveyedTube(name, count, cells, normal, percent, limit)


def _abnormal_in_words(tubes: Sequence[SurveyedTube]) -> str:
    if clearest := tubes[0].abnormal_percent:
        return f"{clearest:.2g}% of the cells in tube {tubes[0].name} are unlike normal marrow."
    if any(tube.limit is not None for tube in tubes):
        return "No more than in normal marrows. Disease that resembles healthy cells is not ruled out."
    if any(tube.normal for tube in tubes):
        return "Not measured: too few of its cells lie where normal marrow's do. Judge by the plots."
    return "Not measured: the model has no normal marrows here. An operator can name a cohort of them."


def _drivers(prediction: Prediction) -> list[str]:
    """The channels or tubes that pushed hardest towards the call."""
    explained = prediction.explained
    sign = 1 if prediction.call == explained.scored_class else -1
    names = [term.marker for term in explained.contributions if sign * term.contribution > 0]
    return names[:MOST_DRIVERS] if prediction.call else []


def _is_named(channel: Channel, driver: str) -> bool:
    return driver in (channel.name, channel.label, channel.marker) or driver.startswith(f"{channel.name}:")


def _plots(tubes: Sequence[SurveyedTube], drivers: Sequence[str]) -> list[DotPlot]:
    """The overview, the markers that drove the call, and then those in which the abnormal cells stand out."""
    chosen = [(tube, tube.cells.overview()) for tube in tubes[:1]]
    unshown = {tube.name: tube.cells.telling() for tube in tubes}

    def show(tube: SurveyedTube, column: int) -> None:
        left = unshown[tube.name]
        left.remove(column)
        partners = [at for at in left if any(_is_named(tube.cells.channels[at], each) for each in drivers)] or left
        partner = partners[0] if partners else tube.cells.overview()[1]
        unshown[tube.name] = [at for at in left if at != partner]
        chosen.append((tube, (column, partner)))

    for driver in drivers:
        for tube in tubes:
            if named := [at for at in unshown[tube.name] if _is_named(tube.cells.channels[at], driver)]:
                show(tube, named[0])
                break
    for tube in [*tubes, *tubes]:
        if unshown[tube.name]:
            show(tube, unshown[tube.name][0])

    def draw(choice: tuple[SurveyedTube, tuple[int, int]]) -> DotPlot:
        tube, columns = choice
        return tube.cells.plot(*columns)

    return list(thread_map(draw, chosen[:MOST_PLOTS]))


def _markers(tubes: Sequence[SurveyedTube], drivers: Sequence[str]) -> list[MarkerLevel]:
    """A channel that several tubes share is given once. The range would hold 95% of new normal marrows."""
    levels: dict[str, MarkerLevel] = {}
    for tube in sorted(tubes, key=lambda tube: tube.name):
        if tube.normal is None or not tube.events:
            continue
        marrows = len(tube.normal.means)
        reach = stdtrit(marrows - 1, 0.975) * np.sqrt(1 + 1 / marrows) * tube.normal.means.std(axis=0, ddof=1)
        centre, own = tube.normal.means.mean(axis=0), tube.cells.events.mean(axis=1)
        for at, channel in enumerate(tube.cells.channels):
            drove_call = any(_is_named(channel, driver) for driver in drivers)
            if channel.label in levels and (levels[channel.label].drove_call or not drove_call):
                continue
            values = np.array([own[at], centre[at] - reach[at], centre[at] + reach[at]], dtype=np.float64)
            place = float((values[0] - values[1]) / (values[2] - values[1])) if reach[at] else 0.5
            value, low, high = (channel.scale.inverse(values) if channel.scale else values).tolist()
            levels[channel.label] = MarkerLevel(channel.label, value, low, high, place, drove_call)
    return list(levels.values())


def _flags(case: Case) -> list[str]:
    """Of all the sample's tubes: a swap or a clog in one that the model does not read casts doubt as well."""
    tubes = StoredTube.objects.filter(sample=case.sample_id or 0, exclusion="", panel_tube__set_aside=False)
    rows = tubes.order_by("panel_tube").values_list("panel_tube__name", "flags")
    return [f"Tube {name}: {flag['message']}" for name, flags in rows for flag in flags]


def _strength(prediction: Prediction) -> str:
    if prediction.call is None or prediction.score is None:
        return ""
    explained = prediction.explained
    if not explained.probabilities:
        return f"score {prediction.score:.3g} for {explained.scored_class}"
    return f"probability {calls.percent(explained.probabilities[prediction.call])}"


def _warnings(case: Case, prediction: Prediction) -> Iterator[str]:
    yield from prediction.explained.doubts
    if prediction.explained.aligned and not case.normals_id:
        yield "The sample was aligned to the model's training instrument, and is shown in that instrument's units."
    if prediction.in_training:
        yield "The model was trained on this patient or these files, so its call is no test of it."
