"""Which files are tubes of one sample, where no sheet says so."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from cytocore.tables.sheets import file_stem

MOST_CLASSES = 12
# What tells the tubes of a sample apart: "_003", " tube 2", "-T4".
TUBE_SUFFIX = re.compile(r"(?i)[-_ .]+(?:(?:tube|t)[-_ ]?)?[^-_ .]+$")


def group_files(paths: Sequence[str], stains: Sequence[Hashable]) -> list[tuple[str, ...]]:
    """Each file's sample, as a path. `stains` is equal for files that have the same markers.

    Files are joined only if they share a folder or the start of their name, and no stain recurs among them.
    Where that is the rule, a group may also have the odd replicate.
    """
    rules: list[Callable[[tuple[str, ...]], tuple[str, ...]]] = [_by_name, _by_folder]
    own = [(*path.split("/")[:-1], file_stem(path)) for path in paths]
    for rule in rules:
        groups: dict[tuple[str, ...], list[Hashable]] = defaultdict(list)
        for path, stain in zip(own, stains, strict=True):
            groups[rule(path)].append(stain)
        whole = {key for key, found in groups.items() if len(set(found)) == len(found)}
        if 2 * sum(len(groups[key]) for key in whole if len(groups[key]) > 1) > len(paths):
            joined = {key for key, found in groups.items() if 2 * len(set(found)) > len(found)}
            return [rule(path) if rule(path) in joined else path for path in own]
    return own


def _by_name(path: tuple[str, ...]) -> tuple[str, ...]:
    start = TUBE_SUFFIX.sub("", path[-1])
    # "Tube_1" and "Tube_2" share no id.
    return (*path[:-1], start) if re.search(r"\d", start) else path


def _by_folder(path: tuple[str, ...]) -> tuple[str, ...]:
    return path[:-1] or path


def class_folders(files: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Each sample's folder, at the first depth at which the paths part. Empty unless that makes a few classes."""
    folders = [(sample, path.split("/")[:-1]) for sample, path in files]
    for depth in range(min((len(path) for _, path in folders), default=0)):
        pairs = {(sample, path[depth]) for sample, path in folders}
        names = {name for _, name in pairs}
        if len(names) > 1 and len(dict(pairs)) == len(pairs):  # no sample lies in two
            return dict(pairs) if len(names) <= MOST_CLASSES else {}
    return {}
