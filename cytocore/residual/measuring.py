"""Residual disease in a follow-up sample, from all the tubes that it shares with the normal marrows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cytocore.arrays import BoolArray, FloatArray
from cytocore.errors import InputError
from cytocore.measurements import MemoryTube, Tube
from cytocore.residual.clone import Clone
from cytocore.residual.limits import Reading
from cytocore.residual.normal import FEWEST_NORMALS, MOST_NORMALS, Compared, NormalTube
from cytocore.threads import one_blas_thread, thread_map

if TYPE_CHECKING:
    import pandas as pd

Status: TypeAlias = Literal["detected", "not detected", "not evaluable"]
Basis: TypeAlias = Literal["diagnostic sample", "unlike normal"]
Sample: TypeAlias = Mapping[str, Tube]
Found = TypeVar("Found")

POSITIVE_PERCENT = 0.1  # the European LeukemiaNet's threshold
FEWEST_EVENTS = 200
FALSE_ALARMS = 0.02  # of normal marrows, over all tubes together
OVERT = 0.5  # a marrow with this much of the clone has too few normal cells to check its instrument by


@dataclass(frozen=True)
class ResidualDisease:
    """One sample's result. `percent` and `limit` are in per cent of the events of `tube`.

    `status` is "detected" when `percent` reaches `limit`, the limit of detection. `reason` says why a sample is "not
    evaluable", or why it was measured by its cells that are unlike normal.
    """

    status: Status
    basis: Basis
    percent: float | None = None
    limit: float | None = None
    tube: str = ""
    cells: int = 0
    events: int = 0
    reason: str = ""

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([asdict(self)])


@dataclass(frozen=True, eq=False)
class Evidence:
    """A result with the cells behind it."""

    result: ResidualDisease
    events: FloatArray | None = None  # channels × events of the result's tube
    counted: BoolArray | None = None


@dataclass(frozen=True, eq=False)
class _Search:
    tube: str
    reading: Reading
    counted: BoolArray


class NormalMarrows:
    """The reference of every tube that enough of the marrows have."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        def learn(name: str) -> tuple[NormalTube, list[Compared]] | None:
            tubes = [sample[name] for sample in samples if name in sample and _has_enough_events(sample[name])]
            return NormalTube.learn(tubes[:MOST_NORMALS]) if len(tubes) >= FEWEST_NORMALS else None

        learned = _by_tube(learn, dict.fromkeys(name for sample in samples for name in sample))
        self.tubes = {name: normal for name, (normal, _) in learned.items()}
        self.held_out = {name: held_out for name, (_, held_out) in learned.items()}
        if not self.tubes:
            raise InputError(
                f"A limit of detection needs the normal marrows of at least {FEWEST_NORMALS} people, with "
                f"{FEWEST_EVENTS} events or more in the same tube. Ten or more give a much lower limit.",
                field="normal",
            )

    def learn_clones(self, diagnosis: Sample) -> dict[str, Clone]:
        """The leukaemia in each tube that shows it well. Other tubes would follow the quirks of healthy cells."""
        compared = self._compare(diagnosis)
        shares = {
            name: self.tubes[name].borders.abnormal(sample).mean()
            for name, sample in compared.items()
            if self.tubes[name].stands_out(sample)
        }
        clearest = [name for name, share in shares.items() if share >= max(shares.values()) / 2]
        return _by_tube(lambda name: Clone.learn(compared[name], self.tubes[name], self.held_out[name]), clearest)

    def measure(self, sample: Sample, clones: Mapping[str, Clone], threshold: float = POSITIVE_PERCENT) -> Evidence:
        """Look for the clones and, in case the disease has changed or is unknown, for cells unlike normal."""
        compared = self._compare(sample)
        basis: Basis = "diagnostic sample" if clones else "unlike normal"
        if not compared:
            reason = f"It has no tube of {FEWEST_EVENTS} events or more that the normal marrows also have."
            return Evidence(ResidualDisease("not evaluable", basis, reason=reason))

        followed = [name for name in clones if name in compared]
        known = [_Search(name, *clones[name].read(compared[name], FALSE_ALARMS / len(followed))) for name in followed]
        false_alarms = FALSE_ALARMS / len(compared)
        unlike = [_Search(name, *self.tubes[name].read_unlike(each, false_alarms)) for name, each in compared.items()]
        search, basis, reason = _choose(known, unlike)
        result = _result(search, basis, reason)

        is_overt = basis == "diagnostic sample" and search.reading.share >= OVERT
        if not is_overt and self.tubes[search.tube].is_displaced(compared[search.tube]):
            reason = (
                "Its healthy cells do not lie where those of the normal marrows do. Check the instrument's settings, "
                "the compensation and the tissue, or use normal marrows that were measured like it."
            )
            result = replace(result, status="not evaluable", percent=None, limit=None, reason=reason)
        elif not search.reading.detected and (doubt := _doubt(search, unlike, threshold, clones)):
            result = replace(result, status="not evaluable", reason=doubt)
        return Evidence(result, compared[search.tube].events, search.counted)

    def _compare(self, sample: Sample) -> dict[str, Compared]:
        def compare(name: str) -> Compared | None:
            return self.tubes[name].compare(sample[name]) if _has_enough_events(sample[name]) else None

        return _by_tube(compare, [name for name in self.tubes if name in sample])


def measure_residual_disease(
    follow_up: ArrayLike,
    normals: Sequence[ArrayLike],
    diagnosis: ArrayLike | None = None,
    *,
    threshold: float = POSITIVE_PERCENT,
) -> ResidualDisease:
    """The share of leukaemic cells in one tube of a follow-up sample, with its limit of detection.

    Parameters
    ----------
    follow_up : events × channels, on a transformed scale
    normals : the same tube of normal marrows, one for each person, measured in the same way
    diagnosis : the patient's diagnostic sample. Without it, cells that are unlike normal are measured.
    threshold : in per cent. A sample is "not detected" only if this much disease is ruled out.

    Examples
    --------
    >>> import numpy as np
    >>> random = np.random.default_rng(0)
    >>> normals = [random.normal(size=(5000, 3)) for _ in range(6)]
    >>> blasts = random.normal(6, 1, size=(1050, 3))
    >>> diagnosis = np.vstack([blasts[:1000], random.normal(size=(1000, 3))])
    >>> follow_up = np.vstack([blasts[1000:], random.normal(size=(4950, 3))])
    >>> result = measure_residual_disease(follow_up, normals, diagnosis)
    >>> result.status, round(result.percent)
    ('detected', 1)
    """
    sample = _as_sample(follow_up, "follow_up")
    channels = len(sample[""].events())
    marrows = NormalMarrows([_as_sample(normal, "normals", channels) for normal in normals])
    if diagnosis is None:
        return marrows.measure(sample, {}, threshold).result
    clones = marrows.learn_clones(_as_sample(diagnosis, "diagnosis", channels))
    if not clones:
        raise InputError("The diagnostic sample has no cells that stand out from the normals.", field="diagnosis")
    return marrows.measure(sample, clones, threshold).result


def _as_sample(events: ArrayLike, name: str, channels: int | None = None) -> Sample:
    values = np.asarray(events, dtype=np.float32)
    if values.ndim != 2 or not values.shape[1] or not np.isfinite(values).all():
        raise InputError(f"{name} must hold finite numbers, as events × channels.", field=name)
    if channels and values.shape[1] != channels:
        raise InputError(f"{name} has {values.shape[1]} channels, and follow_up has {channels}.", field=name)
    return {"": MemoryTube(np.ascontiguousarray(values.T))}


def _by_tube(find: Callable[[str], Found | None], names: Collection[str]) -> dict[str, Found]:
    """What is found in each of these tubes, where anything is."""
    with one_blas_thread():
        return {name: found for name, found in zip(names, thread_map(find, names), strict=True) if found is not None}


def _has_enough_events(tube: Tube) -> bool:
    return tube.events().shape[1] >= FEWEST_EVENTS


def _clearest(searches: Sequence[_Search]) -> _Search:
    """The one furthest above its limit or, if none reaches it, the most sensitive."""
    if detected := [search for search in searches if search.reading.detected]:
        return max(detected, key=lambda search: search.reading.share / search.reading.limit)
    return min(searches, key=lambda search: search.reading.limit)


def _choose(known: Sequence[_Search], unlike: Sequence[_Search]) -> tuple[_Search, Basis, str]:
    # A tube in which the cells barely stand out counts only some of them, so the largest sure reading is the best.
    sure = [search for search in unlike if search.reading.share > 2 * search.reading.limit]
    largest = max(sure, key=lambda search: search.reading.share, default=None)
    if not known:
        return largest or _clearest(unlike), "unlike normal", ""
    clone = _clearest(known)
    # A clone that has drifted leaves only its fringe in the region, which would read far too low.
    if largest and largest.reading.share > 2 * clone.reading.share:
        reason = "Most of the abnormal cells are unlike those at diagnosis: the leukaemia may have changed."
        return largest, "unlike normal", reason
    return clone, "diagnostic sample", ""


def _result(search: _Search, basis: Basis, reason: str) -> ResidualDisease:
    reading = search.reading
    status: Status = "detected" if reading.detected else "not detected"
    percent, limit = 100 * reading.share, 100 * reading.limit
    return ResidualDisease(status, basis, percent, limit, search.tube, reading.cells, reading.events, reason)


def _doubt(search: _Search, unlike: Sequence[_Search], threshold: float, clones: Mapping[str, Clone]) -> str:
    """Why finding nothing does not rule the disease out."""
    reading, other = search.reading, _clearest(unlike).reading
    if other.detected:
        return f"The diagnostic cells are not found, but {100 * other.share:.2g}% of its cells are unlike normal."
    if not clones:
        return "No cells unlike normal were found, which does not rule out a leukaemia that resembles healthy cells."
    if search in unlike:
        return "It lacks the tubes that showed the leukaemia at diagnosis."
    if 100 * reading.limit > threshold:
        return (
            f"Its limit of detection, {100 * reading.limit:.2g}%, lies above {threshold:g}%. "
            "More events or more normal marrows lower it."
        )
    if 100 * reading.upper_bound > threshold:
        return f"Its {reading.cells} suspect events are too few to call, and too many to rule out {threshold:g}%."
    return ""
