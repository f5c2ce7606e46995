"""Which tube of the panel each file is. Markers decide; a sheet's tube column speaks where they cannot."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from cytocore.panels.file_names import natural_order
from cytocore.panels.panel import Layout, PanelTube, likeness, locate, markers_of, tube_like, widen

ALIKE = 2 / 3  # of the markers; tubes of one panel share at most about half, as a backbone


@dataclass(frozen=True)
class Acquired:
    layout: Layout
    sample: str
    stated: str = ""  # its tube, according to a sheet


@dataclass(eq=False)
class _Draft:
    tube: PanelTube
    is_new: bool
    stated: str = ""
    samples: set[str] = field(default_factory=set)
    layouts: Counter[Layout] = field(default_factory=Counter)


def tube_name(stated: str) -> str:
    if number := re.fullmatch(r"(?i)(?:t|tube)?[-_ #]*(\d{1,9})(?:[.,]0+)?(?:e\+?0+)?", stated):
        return f"T{int(number[1])}"
    return " ".join(stated.replace(":", " ").split())[:60]


def assign_tubes(files: Sequence[Acquired], known: Sequence[PanelTube]) -> tuple[list[str | None], list[PanelTube]]:
    """Each file's tube, None if it could be several, and those tubes. `known` ones are taken where they fit."""
    groups: dict[tuple[str, Layout], list[int]] = defaultdict(list)
    for index, file in enumerate(files):
        groups[tube_name(file.stated), file.layout].append(index)
    drafts = [_Draft(tube, is_new=False) for tube in known]
    names: list[str | None] = [None] * len(files)

    def precedence(group: tuple[str, Layout]) -> tuple[bool, bool, int]:
        """The commonest layout that names markers says what a tube is."""
        stated, layout = group
        return not markers_of(layout), not stated, -len(groups[group])

    for stated, layout in sorted(groups, key=precedence):
        members = groups[stated, layout]
        samples = {files[index].sample for index in members}
        candidates = _candidates(drafts, stated, layout, samples)
        if len(candidates) > 1:
            continue
        if not candidates:
            candidates = [_Draft(tube_like(_free_name(stated, drafts), layout), is_new=True)]
            drafts += candidates
        draft = candidates[0]
        draft.stated = draft.stated or stated
        draft.samples |= samples
        draft.layouts[layout] += len(members)
        for index in members:
            names[index] = draft.tube.name
    tubes = [widen(draft.tube, draft.layouts, is_new=draft.is_new) for draft in drafts if draft.layouts]
    return names, sorted(tubes, key=lambda tube: natural_order(tube.name))


def _candidates(drafts: list[_Draft], stated: str, layout: Layout, samples: set[str]) -> list[_Draft]:
    fits = {draft: likeness(draft.tube, layout) for draft in drafts}
    called = [draft for draft in drafts if stated.casefold() in (draft.stated.casefold(), draft.tube.name.casefold())]
    called = sorted(called, key=fits.__getitem__)[-1:] if stated else []
    if stated and not markers_of(layout):
        return [draft for draft in called if _has_detectors(layout, draft.tube)]
    if called and fits[called[0]] == 1:
        return called

    def is_other_tube(draft: _Draft) -> bool:
        # Two names for one stain are two tubes if most samples have both, and else a slip in the sheet.
        return bool(stated and draft.stated and not called) and 2 * len(samples & draft.samples) >= len(samples)

    if exact := [draft for draft in drafts if fits[draft] == 1 and not is_other_tube(draft)]:
        return exact
    if called and fits[called[0]] >= ALIKE:
        return called

    def is_taken(draft: _Draft) -> bool:
        # A sample has one tube twice only as a replicate, never with other markers.
        return bool(samples & draft.samples or draft.tube.set_aside or (stated and draft.stated))

    alike = [draft for draft in drafts if fits[draft] >= ALIKE and not is_taken(draft)]
    return sorted(alike, key=fits.__getitem__)[-1:]


def _has_detectors(layout: Layout, tube: PanelTube) -> bool:
    return len(locate(tube.features, layout, trusted=True)) >= ALIKE * len(tube.features)


def _free_name(stated: str, drafts: list[_Draft]) -> str:
    taken = {draft.tube.name.casefold() for draft in drafts}
    if stated and stated.casefold() not in taken:
        return stated
    names = (f"{stated}-{number + 1}" if stated else f"T{number}" for number in count(1))
    return next(name for name in names if name.casefold() not in taken)
