"""Which files a sheet's names and ids refer to."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, takewhile
from pathlib import PurePosixPath

from cytocore.panels.file_names import Words, path_parts, stem, words

MOST_NAMESAKES = 20  # more files of one name than this are ambiguous, whichever row they are compared with


@dataclass
class Matches:
    rows: dict[int, list[int]] = field(default_factory=dict)  # of each file that was matched
    rivals: dict[int, int] = field(default_factory=dict)  # for a file, a row that fits other files as well


def match_names(files: Sequence[str], names: Sequence[str], owners: Sequence[Sequence[str]] = ()) -> Matches:
    """Pair files with the rows that name them, with or without folders, extension or leading zeros.

    `owners` holds each row's ids, which tell apart files of one name that lie in a folder for each patient.
    """
    files_of: dict[Words, list[int]] = defaultdict(list)
    rows_of: dict[Words, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        if name:
            rows_of[words(stem(re.sub(r"^(\d+)[.,]0$", r"\1", name)))].append(row)
    for file, path in enumerate(files):
        # FCS files take any extension, and some instruments put the tube's number there.
        key = next((k for k in (words(stem(path)), words(PurePosixPath(stem(path)).stem)) if k in rows_of), None)
        if key is not None:
            files_of[key].append(file)

    matches = Matches()
    for key, group_files in files_of.items():
        scores = {
            (file, row): _closeness(files[file], names[row], owners[row] if owners else ())
            for file, row in _plausible_pairs(group_files, rows_of[key], files, names, owners)
        }
        best_of_file: dict[int, tuple[int, ...]] = {}
        best_of_row: dict[int, tuple[int, ...]] = {}
        for (file, row), score in scores.items():
            best_of_file[file] = max(score, best_of_file.get(file, score))
            best_of_row[row] = max(score, best_of_row.get(row, score))
        pairs = [pair for pair, score in scores.items() if score == best_of_file[pair[0]] == best_of_row[pair[1]]]
        pairs = [(file, row) for file, row in pairs if not _lies_elsewhere(files[file], names[row])]
        claims = Counter(row for _, row in pairs)
        for file, row in pairs:
            matches.rows.setdefault(file, []).append(row)
            if claims[row] > 1:
                matches.rivals[file] = row
    return matches


def _plausible_pairs(
    group_files: list[int],
    group_rows: list[int],
    files: Sequence[str],
    names: Sequence[str],
    owners: Sequence[Sequence[str]],
) -> list[tuple[int, int]]:
    """Where a name recurs, a folder must tie the file to its row, unless no row says anything about folders."""
    if len(group_files) == len(group_rows) == 1:
        return [(group_files[0], group_rows[0])]
    by_folder: dict[Words, list[int]] = defaultdict(list)
    for file in group_files:
        for folder in set(_folders(files[file])):
            by_folder[folder].append(file)
    pairs = []
    for row in group_rows:
        clues = _folders(names[row])[-1:] or [words(owner) for owner in (owners[row] if owners else ())]
        pairs += [(file, row) for clue in clues for file in by_folder.get(clue, ())]
    return pairs or [
        (file, row)
        for index, file in enumerate(group_files)
        for row in (group_rows if index < MOST_NAMESAKES else group_rows[:1])
    ]


def _lies_elsewhere(path: str, name: str) -> bool:
    """Whether the folders are numbered alike and the numbers differ, as with P1/tube1.fcs and P2/tube1.fcs."""
    pairs = zip(reversed(_folders(path)), reversed(_folders(name)), strict=False)
    return any(
        own != stated and [*filterfalse(str.isdecimal, own)] == [*filterfalse(str.isdecimal, stated)]
        for own, stated in pairs
    )


def _folders(name: str) -> list[Words]:
    return [words(part) for part in path_parts(name)[:-1]]


def _closeness(path: str, name: str, owners: Sequence[str]) -> tuple[int, ...]:
    folders = _folders(path)
    outwards = zip(reversed(folders), reversed(_folders(name)), strict=False)
    return (
        len(list(takewhile(lambda pair: pair[0] == pair[1], outwards))),
        sum(words(owner) in folders for owner in owners if owner),
        stem(path).casefold() == stem(name).casefold(),
        path_parts(path)[-1].casefold() == path_parts(name)[-1].casefold(),
    )


def match_ids(files: Sequence[str], ids: Sequence[str]) -> Matches:
    """Pair each file with the rows of the longest id that starts its name, or else the name of a folder around it."""
    rows_of: dict[Words, list[int]] = defaultdict(list)
    for row, text in enumerate(ids):
        if key := words(text):
            rows_of[key].append(row)
    in_names = [_longest_id(stem(path), rows_of) for path in files]
    in_folders = [
        next((key for part in reversed(path_parts(path)[:-1]) if (key := _longest_id(part, rows_of))), ())
        for path in files
    ]
    # In P7/1.fcs and 7/1.fcs the 1 is a tube, so the folders win where they tell as many patients apart.
    named_folders = sum(map(bool, in_folders)) >= sum(map(bool, in_names)) and len(set(in_folders) - {()}) > 1
    repeated_names = len({stem(path) for path in files}) < len(files)
    use_folders = not any(in_names) or (named_folders and (repeated_names or in_folders == in_names))
    matches = Matches()
    for file, key in enumerate(in_folders if use_folders else in_names):
        if key:
            exact = [row for row in rows_of[key] if re.search(rf"(?i)(^|/){re.escape(ids[row])}(?!\d)", files[file])]
            matches.rows[file] = exact or rows_of[key]
    return matches


def _longest_id(name: str, ids: dict[Words, list[int]]) -> Words:
    parts = words(name)
    return next((parts[:length] for length in range(len(parts), 0, -1) if parts[:length] in ids), ())
