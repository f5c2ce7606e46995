"""Classes that no sheet states: the folders that files lie in, and the groups of a workspace."""

from collections import defaultdict
from dataclasses import replace

from apps.flow.importing.options import FlowOptions
from apps.flow.importing.planning import Entry
from apps.imports.destination import Destination
from cytocore.errors import InputError
from cytocore.names import fold
from cytocore.panels.grouping import class_folders
from cytocore.tables.sheets import Sheet, SheetRow

GROUP = "FlowJo group"
MOST_GROUPS = 50

Annotations = dict[str, dict[str, str]]  # by name, each sample's value


def annotated(destination: Destination, sheet: Sheet, rows: list[SheetRow], entries: list[Entry]) -> list[SheetRow]:
    """The rows with these further annotations, which `sheet` then has too. A sheet's own columns win."""
    found = _of_folders(destination, sheet, entries) | _of_groups(destination, entries)
    found = {name: values for name, values in found.items() if fold(name) not in map(fold, sheet.kinds)}
    if not found:
        return rows
    sheet.kinds |= dict.fromkeys(found, "category")

    def further(sample: str) -> dict[str, str]:
        return {name: values[sample] for name, values in found.items() if sample in values}

    return [replace(row, values=row.values | further(row.sample_id)) for row in rows]


def _of_folders(destination: Destination, sheet: Sheet, entries: list[Entry]) -> Annotations:
    classes = class_folders([(entry.sample, entry.file.name) for entry in entries])
    if destination.draft.options_as(FlowOptions).folders_as_label:
        if not classes:
            raise InputError("The folders do not sort the samples into classes. Give the labels in a sheet.")
        return {"folder" if "label" in map(fold, sheet.kinds) else "label": classes}
    names = sorted(set(classes.values()))
    # One folder for each sample tells nothing, and may be called after the patient.
    if classes and len(classes) >= 2 * len(names) and not _is_annotated(classes, entries):
        destination.warn(
            f"The samples lie in the folders {', '.join(names)}. If these are their classes, take the folders as "
            "the label."
        )
    return {}


def _is_annotated(classes: dict[str, str], entries: list[Entry]) -> bool:
    """Whether one of the sheet's columns sorts the samples just as the folders do."""
    rows = [(classes[entry.sample], entry.row.values) for entry in entries if entry.row]
    for name in {name for _, values in rows for name in values}:
        pairs = {(folder, values.get(name)) for folder, values in rows}
        if len(pairs) == len(dict(pairs)) == len({value for _, value in pairs}):
            return True
    return False


def _of_groups(destination: Destination, entries: list[Entry]) -> Annotations:
    """One annotation if no sample is in two groups, and else a yes or no for each group."""
    groups: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if entry.in_workspace:
            groups[entry.sample].update(name[:100] for name in entry.in_workspace.groups)
    names = sorted(set().union(*groups.values()))
    if not names:
        return {}
    if all(len(own) < 2 for own in groups.values()):
        return {GROUP: {sample: min(own) for sample, own in groups.items() if own}}
    if len(names) > MOST_GROUPS:
        destination.warn(f"Of the workspace's {len(names):,} groups, only the first {MOST_GROUPS} become annotations.")
    return {
        f"{GROUP} {name}": {sample: "yes" if name in own else "no" for sample, own in groups.items()}
        for name in names[:MOST_GROUPS]
    }
