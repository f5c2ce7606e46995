"""Names to start from, such as "B cells (CD20+ IgM+)": a lineage where the markers show one, and the clearest markers.

There is no negative control, so "+" and "-" compare a population with the tube's others.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytocore.arrays import FloatArray, IntArray
from cytocore.measurements import Channel
from cytocore.names import name_key

POSITIVE = 0.5  # of the way from the dimmest population's median to the brightest one's
NEGATIVE = 0.25
BRIGHT = 0.8
LEAST_SEPARATION = 2.0  # a marker tells nothing unless those two are this many interquartile ranges apart
MARKERS_IN_A_NAME = 3
MOST_DISTINCTIONS = 2


@dataclass(frozen=True)
class Lineage:
    name: str
    positive: Sequence[str]  # each must be; "|" parts markers of which one is enough
    not_positive: Sequence[str]

    def fits(self, levels: dict[str, float]) -> bool:
        dimmest = min(max(levels.get(marker, 0) for marker in markers.split("|")) for markers in self.positive)
        unwanted = max(levels.get(marker, 0) for marker in self.not_positive)
        return dimmest > POSITIVE and unwanted < max(POSITIVE, dimmest - NEGATIVE)


_T, _B = ("cd3", "cd3e"), ("cd19", "cd20", "b220")
LINEAGES = (
    Lineage("CD4 T cells", ["cd3|cd3e", "cd4"], ["cd8", "cd8a", "cd14", *_B]),
    Lineage("CD8 T cells", ["cd3|cd3e", "cd8|cd8a"], ["cd4", "cd14", *_B]),
    Lineage("T cells", ["cd3|cd3e"], ["cd14", *_B]),
    Lineage("B cells", ["cd19|cd20|b220"], ["cd14", "cd33", "cd34", "ly6c", *_T]),
    Lineage("B cells", ["igm", "hladr"], ["cd14", "cd33", *_T]),
    Lineage("NK cells", ["cd56|nk11|cd335"], ["cd14", "cd33", "cd34", "cd117", "cd138", *_T, *_B]),
    Lineage("Neutrophils", ["ly6g|cd66b"], ["siglecf", *_T, *_B]),
    Lineage("Monocytes", ["cd14|cd115"], [*_T, *_B]),
    Lineage("Eosinophils", ["siglecf|siglec8"], ["ly6g", "cd117", *_T, *_B]),
)


def suggest_names(events: FloatArray, labels: IntArray, count: int, channels: Sequence[Channel]) -> list[str]:
    """A different name for each of `count` populations."""
    levels, separations = _levels(events, labels, count)
    markers = short_names(channels)
    clearest_first = [int(each) for each in np.argsort(-separations, kind="stable")]
    telling = [each for each in clearest_first if separations[each] >= LEAST_SEPARATION]
    stains = [each for each in telling if not channels[each].is_scatter]
    knows_t_cells = any(name_key(channel.marker) in _T for channel in channels)

    lineages, words = [], []
    for level in levels:
        positive = sorted((each for each in stains if level[each] > POSITIVE), key=lambda each: -level[each])
        lineages.append(_lineage({name_key(channels[each].marker): level[each] for each in stains}, knows_t_cells))
        # What most populations have, such as CD45, says little.
        distinctive = [each for each in positive if np.mean(levels[:, each] > POSITIVE) < 0.75]
        if distinctive:
            words.append({each: f"{markers[each]}+" for each in distinctive[:MARKERS_IN_A_NAME]})
        else:
            negative = [each for each in stains if level[each] < NEGATIVE]
            negative.sort(key=lambda each: -levels[:, each].mean())
            words.append({each: f"{markers[each]}-" for each in negative[:2]})
        if not words[-1] and telling:
            farthest = max(telling, key=lambda each: abs(level[each] - np.median(levels[:, each])))
            words[-1][farthest] = markers[farthest] + _grade(level[farthest], channels[farthest])

    def name_of(population: int) -> str:
        phenotype = " ".join(words[population][each] for each in clearest_first if each in words[population])
        if lineages[population] and phenotype:
            return f"{lineages[population]} ({phenotype})"
        return lineages[population] or phenotype or "Cells"

    for _ in range(MOST_DISTINCTIONS):
        namesakes = defaultdict(list)
        for population in range(count):
            namesakes[name_of(population)].append(population)
        for alike in namesakes.values():
            for channel in np.argsort(-np.ptp(levels[alike], axis=0) * separations, kind="stable").tolist():
                grades = [_grade(levels[population, channel], channels[channel]) for population in alike]
                if channel in telling and len(set(grades)) > 1:
                    for population, grade in zip(alike, grades, strict=True):
                        words[population][channel] = markers[channel] + grade
                    break
    return numbered([name_of(population) for population in range(count)])


def short_names(channels: Sequence[Channel]) -> list[str]:
    """Each channel's marker, or its label where several measure one marker."""
    repeats = Counter(channel.marker for channel in channels)
    return [channel.marker if repeats[channel.marker] == 1 else channel.label for channel in channels]


def numbered(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The names, with a number on each that came before or is taken."""
    seen = {name.casefold() for name in taken}
    different = []
    for name in names:
        candidate, number = name, 1
        while candidate.casefold() in seen:
            number += 1
            candidate = f"{name} {number}"
        seen.add(candidate.casefold())
        different.append(candidate)
    return different


def _levels(events: FloatArray, labels: IntArray, count: int) -> tuple[FloatArray, FloatArray]:
    """Populations × channels: medians from 0, the dimmest, to 1. And how clearly each channel parts those two."""
    quartiles = np.array([np.quantile(events[:, labels == each], [0.25, 0.5, 0.75], axis=1) for each in range(count)])
    lower, medians, upper = quartiles.transpose(1, 0, 2)
    spans = np.ptp(medians, axis=0)
    levels = (medians - medians.min(axis=0)) / np.where(spans > 0, spans, 1)
    spreads = np.maximum(np.median(upper - lower, axis=0), spans / 20)
    return levels, spans / np.where(spreads > 0, spreads, 1)


def _grade(level: float, channel: Channel) -> str:
    grades = ("lo", "mid", "mid", "hi") if channel.is_scatter else ("-", "dim", "+", "hi")
    return grades[np.digitize(level, [NEGATIVE, POSITIVE, BRIGHT])]


def _lineage(levels: dict[str, float], knows_t_cells: bool) -> str:
    for lineage in LINEAGES:
        if lineage.fits(levels) and (knows_t_cells or lineage.name != "NK cells"):  # some T cells have CD56 too
            return lineage.name
    return ""
