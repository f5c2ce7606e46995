"""Which sample each file belongs to, and what becomes of a file that is there already."""

from collections import Counter, defaultdict
from dataclasses import replace

from apps.flow.importing.options import FlowOptions
from apps.flow.importing.planning import Entry
from apps.flow.models import Tube
from apps.imports.destination import Destination
from cytocore.names import id_key
from cytocore.panels.assignment import tube_name
from cytocore.panels.file_names import pseudonym
from cytocore.panels.grouping import group_files
from cytocore.panels.panel import markers_of
from cytocore.tables.sheets import SheetRow, file_stem


def find_samples(destination: Destination, entries: list[Entry]) -> dict[Entry, Tube]:
    """Give each entry a sample or an outcome. Gives the stored tube of each that the study has already."""
    one_sample = destination.draft.options_as(FlowOptions).one_sample
    for entry in entries:
        entry.sample = (entry.row.sample_id if entry.row else "") or one_sample
        entry.sample_stated = bool(entry.sample)
    _drop_copies(entries)
    stored = _recognise(destination, [entry for entry in entries if not entry.outcome])
    _name_samples(destination, [entry for entry in entries if not (entry.outcome or entry.sample_stated)])
    return stored


def as_rows(entries: list[Entry]) -> list[SheetRow]:
    rows = [(entry.row or SheetRow(), entry.sample) for entry in sorted(entries, key=lambda entry: bool(entry.row))]
    return [row if row.sample_id == sample else replace(row, sample=sample, patient="") for row, sample in rows]


def _drop_copies(entries: list[Entry]) -> None:
    """A copy that a sheet gives to another sample stays, to be flagged: either of the two may be the mistake."""
    first: dict[tuple[int, str], Entry] = {}
    listed = {entry.file.stored_id: entry for entry in reversed(entries) if entry.row}
    for entry in entries:
        owner = entry.sample or (entry.row.file if entry.row else "")
        original = first.setdefault((entry.file.stored_id, owner), entry)
        if not entry.row:
            original = listed.get(entry.file.stored_id, original)
        if original is not entry:
            entry.settle("duplicate", f"The same content as {original.file.name}.")


def _recognise(destination: Destination, entries: list[Entry]) -> dict[Entry, Tube]:
    tubes = Tube.objects.filter(sample__study=destination.study, file__in=[entry.file.stored_id for entry in entries])
    twins: dict[int, list[Tube]] = defaultdict(list)
    for tube in tubes.select_related("sample").defer("sketch"):
        twins[tube.file_id].append(tube)
    stored = {}
    for same in (_same_sample, _same_name, _has_no_other_claim):
        for entry in (entry for entry in entries if entry not in stored):
            if found := [tube for tube in twins[entry.file.stored_id] if same(entry, tube)]:
                stored[entry] = found[0]
                twins[entry.file.stored_id].remove(found[0])
    conflicts = []
    for entry, tube in stored.items():
        entry.settle("unchanged")
        if entry.sample_stated and not _same_sample(entry, tube):
            if tube.sample_stated:
                conflicts.append(
                    f'{entry.file.name} is of sample "{entry.sample}" here, and stored under "{tube.sample.code}".'
                )
            if not tube.sample_stated or destination.conflicts == "replace":
                entry.settle("moved", f"It was under sample {tube.sample.code}.")
                continue
            entry.row = None  # what the row says is about another sample
        if not _same_sample(entry, tube):
            entry.sample = tube.sample.code
    destination.settle(conflicts)
    return stored


def _same_sample(entry: Entry, tube: Tube) -> bool:
    return entry.sample_stated and (
        entry.sample == tube.sample.code or id_key(entry.sample) == id_key(tube.sample.code)
    )


def _same_name(entry: Entry, tube: Tube) -> bool:
    return file_stem(entry.file.name) == file_stem(tube.file_name)


def _has_no_other_claim(entry: Entry, tube: Tube) -> bool:
    return not entry.row and not entry.sample_stated


def _name_samples(destination: Destination, entries: list[Entry]) -> None:
    """Where no sheet names the sample, its files' names do. Such an id never joins two files by chance."""
    if not entries:
        return
    stains = [
        (tube_name(entry.stated_tube), *sorted(each.key for each in markers_of(entry.layout))) for entry in entries
    ]
    groups: dict[tuple[tuple[str, ...], str], list[Entry]] = defaultdict(list)
    for entry, path in zip(entries, group_files([entry.file.name for entry in entries], stains), strict=True):
        groups[path, repr(entry.row.values if entry.row else None)].append(entry)
    taken = set(map(id_key, destination.study.samples.filter(tubes__isnull=False).values_list("code", flat=True)))
    uses = Counter(id_key(path[-1]) for path, _ in groups)
    for (path, _), members in groups.items():
        sha256 = members[0].file.stored.sha256
        code = pseudonym(path[-1] if uses[id_key(path[-1])] == 1 else "-".join(path[-2:]), sha256)
        if id_key(code) in taken:
            code = f"{code}-{sha256[:6]}"
        taken.add(id_key(code))
        for entry in members:
            entry.sample = code
