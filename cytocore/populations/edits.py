"""What users do to a set of populations: name one, merge several, or split one in two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.populations.naming import numbered
from cytocore.populations.sets import NamedPopulation, TubePopulations

LONGEST_NAME = 100


@dataclass(frozen=True)
class Edit:
    action: Literal["rename", "merge", "split"]
    populations: Sequence[str]
    tube: str | None = None  # needed only where there are several
    name: str | None = None  # the new one; a merger keeps its first population's unless this is given
    marker: str | None = None  # to split by, in place of where the population's parts lie farthest apart


def edited(tubes: Sequence[TubePopulations], edits: Sequence[Edit]) -> list[TubePopulations]:
    by_name = {tube.tube: tube for tube in tubes}
    for edit in edits:
        tube = find_tube(list(by_name.values()), edit.tube)
        by_name[tube.tube] = _edit(tube, edit)
    return list(by_name.values())


def find_tube(tubes: Sequence[TubePopulations], name: str | None) -> TubePopulations:
    found = [tube for tube in tubes if not name or tube.tube.casefold() == name.strip().casefold()]
    if len(found) != 1:
        raise InputError(f"Name one of the tubes {', '.join(tube.tube for tube in tubes)}.", field="tube")
    return found[0]


def _edit(tube: TubePopulations, edit: Edit) -> TubePopulations:
    places = list(dict.fromkeys(map(tube.place_of, edit.populations)))
    chosen = [tube.populations[place] for place in places]
    if edit.action == "merge" and len(chosen) < 2:
        raise InputError("Choose at least two populations to merge.")
    if edit.action != "merge" and len(chosen) != 1:
        raise InputError(f"Choose one population to {edit.action}.")
    if edit.action == "split":
        return tube.replacing(places, _halves(tube, chosen[0], edit.marker))
    name = " ".join((edit.name or "").split())
    if edit.action == "rename" and not name:
        raise InputError(f"Give “{chosen[0].name}” its new name.")
    clusters = [cluster for population in chosen for cluster in population.clusters]
    return tube.replacing(places, [NamedPopulation(name or chosen[0].name, clusters)])


def _halves(tube: TubePopulations, population: NamedPopulation, marker: str | None) -> list[NamedPopulation]:
    """Named after the marker in which they differ most."""
    clustering = tube.clustering
    if len(population.clusters) < 2:
        raise InputError(f"“{population.name}” is a single cluster. To divide it, find populations within it.")
    if marker and marker not in clustering.markers:
        raise InputError(f"Split by a marker that was clustered: {', '.join(clustering.markers)}.")
    centres = np.array(clustering.centres)
    if marker:
        halves = _low_and_high(centres[clustering.markers.index(marker)], population.clusters)
    else:
        halves = clustering.halves(population.clusters)
    first, second = (centres[:, half].mean(axis=1) for half in halves)
    row = clustering.markers.index(marker) if marker else int(np.abs(second - first).argmax())
    low, high = halves if first[row] <= second[row] else reversed(halves)
    endings = [f" {clustering.markers[row]} {level}" for level in ("low", "high")]
    names = numbered([population.name[: LONGEST_NAME - len(end)] + end for end in endings], tube.names)
    return [NamedPopulation(names[0], low), NamedPopulation(names[1], high)]


def _low_and_high(levels: FloatArray, clusters: Sequence[int]) -> tuple[list[int], list[int]]:
    """The clusters, parted where their levels differ most (Otsu's threshold)."""
    ordered = sorted(clusters, key=levels.__getitem__)
    cuts = [(ordered[:cut], ordered[cut:]) for cut in range(1, len(ordered))]
    return min(cuts, key=lambda parts: sum(len(part) * levels[part].var() for part in parts))
