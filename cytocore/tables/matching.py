"""Which row of a sheet speaks of which file, or of which column of a matrix."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from cytocore.errors import InputError
from cytocore.tables.columns import BY_CONTENT
from cytocore.tables.sheets import Sheet, SheetRow, file_stem, group_by, loose_id
from cytocore.tables.values import fold


class NoMatch(InputError):
    """The sheet speaks of none of the files or ids."""


@dataclass
class Matches:
    rows: dict[str, SheetRow]  # by file or id
    unlisted: list[str]  # files or ids that no row names
    absent: list[SheetRow]  # rows that name nothing given


def match_files(sheet: Sheet, paths: Sequence[str]) -> Matches:
    """By the file column or, without one, by the id with which a file's name starts or that names its folder."""
    if sheet.has("file"):
        try:
            return _match_by_name(sheet, paths)
        except NoMatch:  # a column that only looked like the files' may hold the names that they once had
            if any(column.role == "file" and column.reason != BY_CONTENT for column in sheet.columns):
                raise
    matches = _match_by_id(sheet, paths, _file_prefixes)
    _refuse_running_numbers(matches)
    return matches


def _match_by_name(sheet: Sheet, paths: Sequence[str]) -> Matches:
    listed = list({row.file: row for row in reversed(sheet.rows) if row.file}.values())[::-1]
    found: dict[str, SheetRow] = {}
    free = listed
    # From the strictest reading to the loosest, so that "01" and "1" stay apart where the sheet has both.
    for key in (_path_key, _stem_key, _loose_stem_key, _bare_key):
        if not free or len(found) == len(paths):
            break
        index = _Index(listed, free, key)
        found |= {path: row for path in paths if path not in found and (row := index.row_of(path))}
        taken = {id(row) for row in found.values()}
        free = [row for row in free if id(row) not in taken]
    _refuse_shared_rows(found)
    return _outcome(listed, paths, found, "file")


def match_ids(sheet: Sheet, ids: Sequence[str], key: Callable[[str], str] | None = None) -> Matches:
    """By the same id, or by a sheet's id with which one starts. `key` respells both sides first."""
    return _match_by_id(sheet, ids, _prefixes, key or str)


def _match_by_id(
    sheet: Sheet, names: Sequence[str], prefixes: Callable[[str], Iterable[str]], key: Callable[[str], str] = str
) -> Matches:
    samples = group_by(sheet.rows, lambda row: row.sample_id or file_stem(row.file))
    spellings = {
        sample: [sample, *(file_stem(row.file) for row in rows if row.file)] for sample, rows in samples.items()
    }
    patients = group_by(samples, lambda sample: samples[sample][0].patient)
    for patient, own in patients.items():
        if patient and len(own) == 1:
            spellings[own[0]].append(patient)
    pairs = [(key(spelling), sample) for sample, own in spellings.items() for spelling in own]
    # A sample's own id outranks another's patient or file.
    exact = {fold(spelling): sample for spelling, sample in pairs} | {fold(key(sample)): sample for sample in samples}
    loose = group_by(pairs, lambda pair: loose_id(pair[0]))
    found = {}
    for name in names:
        for prefix in prefixes(key(name)):
            candidates = (
                {exact[fold(prefix)]}
                if fold(prefix) in exact
                else {pair[1] for pair in loose.get(loose_id(prefix), [])}
            )
            if len(candidates) == 1:
                found[name] = _row_of(name, samples[candidates.pop()], prefix)
                break
    return _outcome([rows[0] for rows in samples.values()], names, found, "sample")


def _row_of(name: str, rows: list[SheetRow], prefix: str) -> SheetRow:
    """Of a sample's rows for several tubes, the one whose tube follows in the name; else one that names no tube."""
    if len({row.tube for row in rows}) == 1:
        return rows[0]
    rest = f" {loose_id(file_stem(name)).removeprefix(loose_id(prefix))} "
    named = [row for row in rows if row.tube and f" {loose_id(row.tube)} " in rest]
    first = rows[0]
    return named[0] if len(named) == 1 else SheetRow("", first.patient, first.sample, "", first.values, first.place)


def _prefixes(name: str) -> Iterator[str]:
    """The name, then ever shorter starts of it that end between words or numbers: `P1` does not start `P12_a`."""
    yield name
    for boundary in reversed(list(re.finditer(r"(?<=[^\W_])(?=[\W_])|(?<=\d)(?=[^\W\d])", name))):
        yield name[: boundary.start()]


def _file_prefixes(path: str) -> Iterator[str]:
    folders = path.split("/")[:-1]
    # A folder named exactly after a sample outranks a name such as "1.fcs", which numbers its tubes.
    yield from reversed(folders)
    yield from _prefixes(file_stem(path))


def _path_key(path: str) -> list[str]:
    return re.split(r"[/\\]+", fold(path))


def _stem_key(path: str) -> list[str]:
    return [*_path_key(path)[:-1], fold(file_stem(path))]


def _loose_stem_key(path: str) -> list[str]:
    return [loose_id(part) for part in _stem_key(path)]


def _bare_key(path: str) -> list[str]:
    """Without any extension. Digits are kept, since some instruments number their files `name.001`."""
    return _loose_stem_key(re.sub(r"\.[a-zA-Z]\w{0,4}$", "", path))


class _Index:
    """The `free` rows under one reading of names. Where a sheet has a name in several folders, those must agree."""

    def __init__(self, listed: list[SheetRow], free: list[SheetRow], key: Callable[[str], list[str]]) -> None:
        self.key = key
        self.folders: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        self.whole: dict[tuple[str, ...], list[SheetRow]] = defaultdict(list)
        self.ending_in: dict[tuple[str, ...], list[SheetRow]] = defaultdict(list)
        is_free = set(map(id, free))
        for row in listed:
            parts = tuple(key(row.file))
            self.folders[parts[-1]].add(parts[:-1])
            if id(row) in is_free:
                self.whole[parts].append(row)
                for start in range(len(parts)):
                    self.ending_in[parts[start:]].append(row)

    def row_of(self, path: str) -> SheetRow | None:
        parts = tuple(self.key(path))
        if len(self.folders[parts[-1]]) == 1:
            parts = parts[-1:]
        shorter = [row for start in range(1, len(parts)) for row in self.whole[parts[start:]]]
        fitting = self.ending_in[parts][:2] + shorter
        if len(fitting) > 1:
            raise InputError(
                f'{fitting[0].place} and {fitting[1].place} could both mean the file "{path}". '
                "Write its whole name in one of them."
            )
        return fitting[0] if fitting else None


def _refuse_running_numbers(matches: Matches) -> None:
    """`0004.fcs` is as likely the fourth file as a file of patient 4, unless files and rows pair off exactly."""
    if not (matches.absent or matches.unlisted):
        return
    for path, row in matches.rows.items():
        stem = file_stem(path)
        if stem.isdecimal() and stem != row.sample_id and loose_id(stem) == loose_id(row.sample_id):
            raise InputError(
                f'{row.place}: the sheet has no file column, and "{path}" may be a running number rather than a '
                f"file of {row.sample_id}. Add the sheet that lists the files or, if these ids do name them, set their "
                "column as the file column."
            )


def _refuse_shared_rows(found: dict[str, SheetRow]) -> None:
    """Files of one name in several folders may be different patients'. Only a folder in the sheet can tell."""
    for paths in group_by(found, lambda path: found[path].file).values():
        if len(paths) > 1:
            row = found[paths[0]]
            wanted = _loose_stem_key(row.file)
            fitting = [path for path in paths if _loose_stem_key(path)[-len(wanted) :] == wanted]
            if len(fitting) != 1:
                raise InputError(
                    f'{row.place}: "{row.file}" could mean "{paths[0]}" or "{paths[1]}". '
                    "Write the folder and the extension in the sheet, or remove one of the files."
                )
            for path in set(paths) - set(fitting):
                del found[path]


def _outcome(listed: list[SheetRow], names: Sequence[str], found: dict[str, SheetRow], by: str) -> Matches:
    if names and listed and not found:
        row = listed[0]
        raise NoMatch(
            f'No row of the sheet matches what was given. {row.place} names "{row.file or row.sample_id}", '
            f'and the first of the data is "{names[0]}". Check that the sheet belongs to them, and its {by} column.'
        )
    key = (lambda row: row.file) if by == "file" else (lambda row: row.sample_id or row.file)
    matched = set(map(key, found.values()))
    return Matches(
        {name: found[name] for name in names if name in found},
        [name for name in names if name not in found],
        [row for row in listed if key(row) not in matched],
    )
