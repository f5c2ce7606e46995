"""Which row of a sheet speaks of which file, or of which column of a matrix."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from cytocore.errors import InputError
from cytocore.names import fold, id_key
from cytocore.tables.columns import BY_CONTENT
from cytocore.tables.sheets import Sheet, SheetRow, file_stem, group_by
from cytocore.tables.values import few

_UNMISTAKABLE = re.compile(r"[^\W\d_].*\d|\d{5}|\d\.\d")  # a short number could be a date or a tube
_WORD = re.compile(r"(?<![^\W_])\d+(?:\.\d+)+|\d+|[^\W\d_]+|[+]")  # `1.1` is one
_BOUNDARY = re.compile(r"(?<=[^\W_])(?=[\W_])|(?<=\d)(?=[^\W\d])")
_DATE = re.compile(r"(20\d\d([-._])[01]\d\2[0-3]\d|[0-3]\d([-._])[0-3]\d\3(?:20)\d\d)(?!\d)")
_MOST_WORDS = 12  # of an id


class NoMatch(InputError):
    """The sheet speaks of none of the files or ids."""


@dataclass
class Matches:
    rows: dict[str, SheetRow]  # by file or id
    unlisted: list[str]  # files or ids that no row names
    absent: list[SheetRow]  # rows that name nothing given


def match_files(sheet: Sheet, paths: Sequence[str]) -> Matches:
    """By the file column or, without one, by the id with which a file's name starts or that names its folder.

    A name that does neither may hold an id elsewhere. The sheet gains a note on such loose matches.
    """
    # A column that only looks like the files' may hold the names that they once had.
    is_stated = any(column.role == "file" and column.reason != BY_CONTENT for column in sheet.columns)
    with suppress(NoMatch):
        if sheet.has("file") and not is_stated:
            return _match_by_name(sheet, paths)
    if is_stated:
        return _completed(sheet, paths, "file", lambda: _match_by_name(sheet, paths))
    return _completed(sheet, paths, "sample", lambda: _match_by_start(sheet, paths))


def _match_by_start(sheet: Sheet, paths: Sequence[str]) -> Matches:
    """In `2/1.fcs` either number may be the patient's. The folder is, unless the names give more patients a file."""
    matches = _match_by_id(sheet, paths, lambda path: chain(_folders(path), _prefixes(file_stem(path))))
    if matches.absent and any(map(_folders, paths)):
        by_name = _match_by_id(sheet, paths, lambda path: chain(_prefixes(file_stem(path)), _folders(path)))
        matches = by_name if _is_better(by_name, matches) else matches
    _refuse_running_numbers(matches)
    return matches


def _is_better(by_name: Matches, by_folder: Matches) -> bool:
    """Names that recur in several folders number the tubes."""
    stems = [fold(file_stem(path)) for path in by_name.rows]
    return len(by_name.absent) < len(by_folder.absent) and len(set(stems)) == len(stems)


def _completed(sheet: Sheet, names: Sequence[str], by: str, match_strictly: Callable[[], Matches]) -> Matches:
    """The strict matches and, for other names such as `export_P12_Live.fcs`, the one unmistakable id within each."""
    found: dict[str, SheetRow] = {}
    with suppress(NoMatch):
        matches = match_strictly()
        if not matches.unlisted or by == "file":  # a sheet that lists files leaves others out on purpose
            return matches
        found = matches.rows
    rows = group_by(sheet.rows, lambda row: file_stem(row.file) if by == "file" else row.sample_id)
    keys = group_by(filter(_UNMISTAKABLE.search, rows), lambda each: " ".join(_words(each)))
    within = {name: [each for key in _longest_within(name, keys) for each in keys[key]] for name in names}
    # An id that is also in the names of others, or in every name, is more likely a gate's, such as P1.
    doubtful = {each for name, row in found.items() for each in within[name] if each != row.sample_id}
    loose = {}
    for name in names:
        ids = [each for each in within[name] if each not in doubtful]
        if name not in found and len(ids) == 1 and (by == "sample" or len(rows[ids[0]]) == 1):
            loose[name] = _row_of(name, rows[ids[0]], "")
    if not found and len({row.sample_id or row.file for row in loose.values()}) < 2:
        loose = {}
    if pairs := [f'"{name}" to {row.sample_id or row.file}' for name, row in loose.items()]:
        sheet.notes.append(f"These names start with no id, and were matched loosely by one within: {few(pairs)}.")
    listed = [own[0] for name, own in rows.items() if name]
    return _outcome(listed or sheet.rows, names, found | loose, by)


def _words(name: str) -> list[str]:
    return [word.lstrip("0") or "0" for word in _WORD.findall(fold(name))]


def _longest_within(name: str, keys: Container[str]) -> list[str]:
    """The keys that are runs of the name's words, and no part of a longer one: `K1-2` does not also name `K1`."""
    words = _words(name)
    runs = {" ".join(words[at : at + size]) for at in range(len(words)) for size in range(1, _MOST_WORDS + 1)}
    found = [run for run in runs if run in keys]
    return [run for run in found if not any(run != other and f" {run} " in f" {other} " for other in found)]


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
    """By the same id, by a sheet's id with which one starts, or else by one within it. `key` respells both sides."""
    return _completed(sheet, ids, "sample", lambda: _match_by_id(sheet, ids, _prefixes, key or str))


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
    loose = group_by(pairs, lambda pair: id_key(pair[0]))
    found = {}
    for name in names:
        for prefix in prefixes(key(name)):
            if fold(prefix) in exact:
                candidates = {exact[fold(prefix)]}
            else:
                candidates = {sample for _, sample in loose.get(id_key(prefix), [])}
            if len(candidates) == 1:
                found[name] = _row_of(name, samples[candidates.pop()], prefix)
                break
    return _outcome([rows[0] for rows in samples.values()], names, found, "sample")


def _row_of(name: str, rows: list[SheetRow], prefix: str) -> SheetRow:
    """Of a sample's rows for several tubes, the one whose tube follows in the name; else one that names no tube."""
    if len({row.tube for row in rows}) == 1:
        return rows[0]
    rest = f" {id_key(file_stem(name)).removeprefix(id_key(prefix))} "
    named = [row for row in rows if row.tube and f" {id_key(row.tube)} " in rest]
    first = rows[0]
    return named[0] if len(named) == 1 else SheetRow("", first.patient, first.sample, "", first.values, first.place)


def _prefixes(name: str) -> Iterator[str]:
    """The name, then ever shorter starts of it that end between words or numbers: `P1` does not start `P12_a`."""
    yield name
    date = _DATE.match(name)  # whose day, month or year is no id
    for boundary in reversed(list(_BOUNDARY.finditer(name, date.end() if date else 0))):
        yield name[: boundary.start()]


def _folders(path: str) -> list[str]:
    """From the innermost."""
    *folders, _name = path.split("/")
    return folders[::-1]


def _path_key(path: str) -> list[str]:
    return re.split(r"[/\\]+", fold(path))


def _stem_key(path: str) -> list[str]:
    return [*_path_key(path)[:-1], fold(file_stem(path))]


def _loose_stem_key(path: str) -> list[str]:
    return [id_key(part) for part in _stem_key(path)]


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
        if stem.isdecimal() and stem != row.sample_id and id_key(stem) == id_key(row.sample_id):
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

    def key(row: SheetRow) -> str:
        return row.file if by == "file" else row.sample_id or row.file

    matched = set(map(key, found.values()))
    return Matches(
        {name: found[name] for name in names if name in found},
        [name for name in names if name not in found],
        [row for row in listed if key(row) not in matched],
    )
