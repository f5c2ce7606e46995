"""What an import tells of itself: the panel, the recipe, its doubts, and every file's outcome."""

from collections import Counter, defaultdict
from typing import NamedTuple

from apps.flow.comparability import several_instruments
from apps.flow.importing.planning import Entry, Plan
from apps.flow.models import Flag, Layout, PanelTube, Recipe, Tube
from apps.imports.destination import Destination, plural
from cytocore.flow.preprocessing import NOT_UNMIXED
from cytocore.flow.recipes import Antilog, Compensate, Transform
from cytocore.panels.assignment import tube_name
from cytocore.panels.names import Kind, repeated_pulses
from cytocore.panels.panel import coverage, differences, markers_of

LEFT_OUT = {
    "damaged": "that cannot be read",
    "duplicate": "with the same content as another",
    "control": "named like an unstained, FMO or compensation control",
    "not in the sheet": "that the sheet does not list",
}
UNUSED = {
    "unused matrix": "A spillover matrix",
    "unused workspace": "A FlowJo workspace",
}
MOST_IN_SUMMARY = 30


class _StoredTube(NamedTuple):
    sample_id: int
    panel_tube_id: int
    layout_id: int
    flags: list[Flag]


def describe(destination: Destination, plan: Plan, recipe: Recipe, previous_recipe: Recipe | None) -> None:
    entries = [entry for entry in plan.entries if entry.stored_as]
    rows = Tube.objects.filter(pk__in=[entry.stored_as for entry in entries])
    tubes = {pk: _StoredTube(*row) for pk, *row in rows.values_list("pk", *_StoredTube._fields)}
    notes = _describe_panel(destination, list(tubes.values()))
    _describe_recipe(destination, plan, entries, recipe, previous_recipe)

    replicates = Counter((tube.sample_id, tube.panel_tube_id) for tube in tubes.values())
    doubtful, mislabelled = [], 0
    for entry in entries:
        tube = tubes[entry.stored_as]
        entry.tube, departures = notes[tube.panel_tube_id, tube.layout_id]
        doubts = [*(flag["message"] for flag in tube.flags), *departures]
        if (
            entry.outcome == "imported"
            and entry.stated_tube
            and tube_name(entry.stated_tube).casefold() != entry.tube.casefold()
        ):
            doubts.append(f'The sheet calls it tube "{entry.stated_tube}". By its markers it is {entry.tube}.')
            mislabelled += 1
        pooled = replicates[tube.sample_id, tube.panel_tube_id]
        replicate = f"One of {pooled} replicates." if pooled > 1 else ""
        entry.note = " ".join(filter(None, [entry.note, replicate, *doubts]))
        if doubts:
            doubtful.append(entry)
    if pooled := sum(count for count in replicates.values() if count > 1):
        destination.counts["Replicates, pooled"] = pooled
        _warn_of_pooling(destination, entries)
    if flagged := sum(bool(tube.flags) for tube in tubes.values()):
        destination.counts["Flagged"] = flagged
        destination.warn(
            f"Quality control flagged {plural(flagged, 'file')}. A flagged file is used until you exclude it."
        )
    if mislabelled:
        destination.warn(
            f"The markers of {plural(mislabelled, 'file')} are not those of the tube that the sheet names."
        )
    if not any(entry.row or entry.sample_stated or markers_of(entry.layout) for entry in entries) and len(entries) > 1:
        destination.warn(
            "No sheet lists these files and they name no markers, so each counts as the same tube of another sample. "
            "If they are a sample's different tubes, add a sample sheet or a channel sheet."
        )
    named = {entry.sample for entry in entries if markers_of(entry.layout)}
    if named and (apart := [entry for entry in entries if not (entry.sample in named or entry.stated_tube)]):
        destination.warn(
            f"No marker is named in {plural(len(apart), 'file')}, such as {apart[0].file.name}, so these count as "
            "another tube than the rest. If they are not, add a channel sheet, or a tube column to the sample sheet."
        )
    if len(entries) == 1 and entries[0].reading.format == "table" and not entries[0].row:
        destination.warn("This table's rows are read as events. If they are samples, import it as a feature table.")
    _describe_files(destination, plan, doubtful)


def _warn_of_pooling(destination: Destination, entries: list[Entry]) -> None:
    """Files that only their names give to one sample may be of two visits."""
    first: dict[tuple[str, str], Entry] = {}
    for entry in (entry for entry in entries if not (entry.row and entry.row.file)):
        if (other := first.setdefault((entry.sample, entry.tube), entry)) is not entry:
            destination.warn(
                f"Files of one sample with the same channels are pooled, such as {other.file.name} and "
                f"{entry.file.name}. If they are no replicates, list each file's sample and tube in the sheet."
            )
            return


def _describe_panel(destination: Destination, tubes: list[_StoredTube]) -> dict[tuple[int, int], tuple[str, list[str]]]:
    """Gives the name of the tube, and how a file departs from it, for each panel tube and layout."""
    uses = Counter((tube.panel_tube_id, tube.layout_id) for tube in tubes)
    layouts = Layout.objects.in_bulk({layout for _, layout in uses})
    rows = PanelTube.objects.filter(pk__in={tube for tube, _ in uses}).select_related("panel")
    notes, table, lacking = {}, [], 0
    for row in rows.prefetch_related("channels"):
        tube = row.definition
        own = {layout: files for (pk, layout), files in uses.items() if pk == row.pk}
        for layout, files in own.items():
            found = [] if tube.set_aside else list(differences(tube, layouts[layout].definition))
            notes[row.pk, layout] = tube.name, [f"It {difference}." for difference in found]
            if found:
                lacking += files
        total = sum(own.values())
        counted = zip(tube.channels, coverage(tube, {layouts[pk].definition: n for pk, n in own.items()}), strict=True)
        labels = defaultdict(list)
        partial, repeated = [], repeated_pulses(tube.channels)
        for channel, files in counted:
            if files:
                label = f"{channel.label} ({files} of {total})" if files < total else channel.label
                labels[channel.is_feature].append(label)
                is_lost = channel.kind is Kind.MARKER and not (channel.is_feature or channel.label in repeated)
                if files < total and is_lost:
                    partial.append(channel.label)
        table.append([row.title, total, ", ".join(labels[True]), ", ".join(labels[False])])
        if partial and not tube.set_aside:
            destination.warn(
                f"Only some files of tube {tube.name} have {' or '.join(partial)}, so analyses leave these out. "
                "If two are the same, merge them on the panel's page."
            )
    if lacking:
        destination.warn(
            f"The channels of {plural(lacking, 'file')} differ from their tube's. "
            "A job that needs a missing one leaves the sample out."
        )
    panels = " and ".join(dict.fromkeys(row.panel.name for row in rows))
    destination.table("panel", f"Panel: {panels}", ["Tube", "Files", "Features", "Left out"], table, in_summary=True)
    return notes


def _describe_recipe(
    destination: Destination, plan: Plan, entries: list[Entry], recipe: Recipe, previous: Recipe | None
) -> None:
    compensation = Counter(entry.reading.compensation for entry in entries)
    lines = [plan.part.choice.reason, *recipe.definition.describe()]
    lines += [f"{plural(count, 'file')}: {words}" for words, count in compensation.items()]
    unused = Counter(words for entry in entries for words in entry.reading.unused)
    lines += [f"Not used from {plural(count, 'file')}: {words}" for words, count in unused.items()]
    if several := [entry for entry in entries if entry.reading.data_sets > 1]:
        lines.append(
            f"{plural(len(several), 'file')} with several data sets: number {several[0].reading.data_set} is read"
        )
    destination.table("recipe", f"Recipe: {recipe}", ["Preprocessing"], [[line] for line in lines], in_summary=True)
    if len({words.startswith("not") for words in compensation}) > 1 and recipe.definition.step(Compensate):
        destination.warn("Some files are compensated and others have no spillover matrix. Check that they need none.")
    if raw := compensation[NOT_UNMIXED]:
        destination.warn(
            f"Not unmixed: the channels of {plural(raw, 'file')} are raw detectors, and none of them is one marker. "
            "Import the instrument's unmixed files, unless you mean to analyse spectra."
        )
    finished = sum(entry.reading.value_scale == "transformed" for entry in entries)
    if finished and recipe.definition.step(Transform) and not recipe.definition.step(Antilog):
        destination.warn(
            f"The values of {plural(finished, 'file')} look transformed already, and this recipe transforms them "
            'again. The preset "none" leaves them as they are.'
        )
    in_cohort = Tube.objects.filter(sample__cohorts=destination.cohort, exclusion="").order_by()
    for warning in several_instruments(in_cohort.values_list("instrument", flat=True).distinct()):
        destination.warn(warning)
    if previous and previous.definition.steps != recipe.definition.steps:
        destination.warn(
            f'All of this cohort is analysed with recipe "{recipe}" from now on, in place of "{previous}".'
        )
    elif previous and in_cohort.values("format").distinct().count() > 1:
        destination.warn(
            f'The cohort has both FCS files and tables of events. Check that recipe "{recipe}" suits both.'
        )


def _describe_files(destination: Destination, plan: Plan, doubtful: list[Entry]) -> None:
    outcomes = Counter(entry.outcome for entry in plan.entries)
    for outcome in ("imported", "unchanged", "moved", "markers added", *LEFT_OUT, "not used"):
        if outcomes[outcome]:
            destination.counts[f"Files {outcome}"] = outcomes[outcome]
    for outcome, words in LEFT_OUT.items():
        if outcomes[outcome]:
            destination.warn(f"Left out: {plural(outcomes[outcome], 'file')} {words}.")
    if undescribed := [entry for entry in plan.entries if entry.undescribed and entry.stored_as]:
        destination.warn(
            f"The channel sheet omits {plural(len(undescribed), 'file')}, such as {undescribed[0].file.name}. "
            "It must name each file, or the tube that the sample sheet gives it."
        )
    if plan.withdrawn:
        destination.warn(f"Left out: {plural(plan.withdrawn, 'file')} of patients who have withdrawn.")
    for outcome, what in UNUSED.items():
        if outcomes[outcome]:
            destination.warn(f"{what} lies among the files and was not used. To use it, give it as a sheet.")
    if any(entry.outcome == "not used" and entry.file.name in plan.passed_over for entry in plan.entries):
        destination.warn("A table with ids lies among the files and was not used. To use it, give it as a sheet.")
    noticed = [entry for entry in plan.entries if entry.outcome in (*LEFT_OUT, "not used")] + doubtful
    columns = ["File", "Outcome", "Sample", "Tube", "Events", "Notes"]
    if noticed:
        destination.table(
            "notable", "Files to look at", columns, map(_line, noticed), in_summary=len(noticed) <= MOST_IN_SUMMARY
        )
    destination.table("files", "Every file", columns, map(_line, plan.entries))
    if plan.absent:
        what = plural(len(plan.absent), "file" if plan.absent[0].file else "sample")
        destination.warn(f"The sheet names {what} not among those given. The rest is imported.")
        absent = [[row.file or row.sample_id, row.place] for row in plan.absent]
        destination.table(
            "absent",
            "In the sheet, but absent",
            ["File or id", "Place"],
            absent,
            in_summary=len(absent) <= MOST_IN_SUMMARY,
        )


def _line(entry: Entry) -> list[object]:
    return [
        entry.file.name,
        entry.outcome,
        entry.sample,
        entry.tube,
        entry.reading.events if entry.stored_as else None,
        entry.note,
    ]
