"""Writes a sheet's annotations in bulk, and finds where they differ from what is stored."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher
from itertools import filterfalse, product
from typing import NamedTuple

from django.db.models import Q

from apps.cohorts.annotations import Definition, Definitions
from apps.cohorts.models import Annotation, AnnotationKind, Sample, Study
from apps.core import bulk
from apps.imports.people import Changes, difference
from cytocore.errors import InputError
from cytocore.tables.columns import Value
from cytocore.tables.roles import holds_classes
from cytocore.tables.sheets import SheetRow, group_by
from cytocore.tables.values import are_fractions_beside, class_key, few, number_of, shown, standard_number

PATIENT_TRAITS = {"sex", "gender", "race", "ethnicity"}  # all else may differ from one draw to the next
_MOST_CLASSES_SHOWN = 12


def store_annotations(
    kinds: Mapping[str, str],
    rows: Mapping[int, SheetRow],
    changes: Changes,
    percentages: Collection[str] = (),
    *,
    is_preview: bool = False,
) -> list[list[str]]:
    """Store the rows' values on their samples or patients. Gives each category's classes as they then are."""
    samples = list(Sample.objects.filter(pk__in=rows).select_related("study"))
    patients = {sample.patient_id for sample in samples}
    changes.counts = Counter({"Patients": len(patients), "Samples": len(samples), **changes.counts})
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for own in group_by(samples, lambda sample: str(sample.study_id)).values():
        writer = _Writer(own[0].study, {sample: rows[sample.pk] for sample in own}, kinds, changes)
        for heading, kind in kinds.items():
            definition, values = writer.add(heading, kind, is_percent=heading in percentages)
            if definition.kind == AnnotationKind.CATEGORY:
                classes[definition.name].update(values)
        writer.finish(is_preview=is_preview)
    changes.notes += [note for name, counts in classes.items() for note in likely_typos(name, counts)]
    return [[name, _sizes(counts.most_common(), len(rows) - counts.total())] for name, counts in classes.items()]


class _StoredValue(NamedTuple):
    pk: int
    value: str


class _Writer:
    """For the samples of one study. It works column by column, as a sheet may hold a million values."""

    def __init__(self, study: Study, rows: dict[Sample, SheetRow], names: Collection[str], changes: Changes) -> None:
        self.study, self.rows, self.changes = study, list(rows.items()), changes
        self.sample_ids, self.patient_ids = [each.pk for each in rows], [each.patient_id for each in rows]
        self.definitions = Definitions(study, names)
        theirs = Q(sample__in=self.sample_ids) | Q(patient__in=self.patient_ids)
        found = self.definitions.stored().filter(theirs).values_list("pk", "name", "sample", "patient", "value")
        self.stored: dict[tuple[str, bool], dict[int, _StoredValue]] = defaultdict(dict)  # by name and level
        for pk, name, sample, patient, value in found:
            self.stored[name, sample is None][sample or patient] = _StoredValue(pk, value)
        self.new: list[tuple[Definition, bool, dict[int, str]]] = []  # whether in percent; the values by owner
        self.replaced: list[Annotation] = []
        self.corrected: list[Definition] = []
        self.kept_by_gaps: list[str] = []

    def add(self, heading: str, kind: str, *, is_percent: bool) -> tuple[Definition, list[str]]:
        """Gives the annotation, and the samples' values of it after the import."""
        is_trait = heading.lower() in PATIENT_TRAITS and self._is_one_for_each_patient(heading)
        definition = self.definitions.find(heading, kind, of_patients=is_trait)
        stored = self.stored[definition.name, definition.of_patients]
        settled: dict[Value, str] = {}
        stated: dict[int, str] = {}
        differing: dict[int, str] = {}
        owners = self.patient_ids if definition.of_patients else self.sample_ids
        for owner, (sample, row) in zip(owners, self.rows, strict=True):
            if (cell := row.values.get(heading)) is None:
                continue
            if cell not in settled:
                settled[cell] = self._settle(definition, cell, row)
            value = settled[cell]
            if stated.setdefault(owner, value) != value:
                raise InputError(
                    f"{row.place}: in study {self.study} a patient has one {definition.name}, but the samples of "
                    f'{sample.patient} have "{stated[owner]}" and "{value}". Correct one, or rename the column.'
                )
            if owner in stored and (before := stored[owner].value) != value and class_key(before) != class_key(value):
                differing[owner] = value
                self.changes.conflicts.append(
                    difference(row, f"the {definition.name} of sample {sample}", value, before)
                )
        new = {owner: value for owner, value in stated.items() if owner not in stored}
        if definition.kind == AnnotationKind.NUMBER and is_percent != definition.is_percent and definition.is_stored:
            self._refuse_fractions(definition, [*new.values(), *differing.values()], stored, differing)
        self.new.append((definition, is_percent, new))
        written = new | differing if self.changes.replace else new
        if self.changes.replace and differing:
            self.replaced += [Annotation(pk=stored[owner].pk, value=value) for owner, value in differing.items()]
            if not all(standard_number(stored[owner].value) for owner in differing):
                self.corrected.append(definition)
        if self.changes.replace and not stored.keys() <= stated.keys():
            self.kept_by_gaps.append(definition.name)
        after = {owner: value for owner, (_, value) in stored.items()} | written
        return definition, [after[owner] for owner in owners if owner in after]

    def finish(self, *, is_preview: bool) -> None:
        self.changes.counts["New annotation values"] += sum(len(values) for _, _, values in self.new)
        if self.kept_by_gaps:
            self.changes.notes.append(
                f"Empty cells replace nothing, so some values of {few(self.kept_by_gaps)} stay as they are stored. "
                'To remove values, choose their samples, then "Set an annotation", and leave the value empty.'
            )
        bulk.update(Annotation, self.replaced, ["value"])
        for definition in self.corrected:
            self._make_numbers_if_all_are(definition)
        for definition, is_percent, values in self.new:
            if values and not is_preview:  # they can fail no check, and would only be rolled back
                self.definitions.insert(definition, values, is_percent=is_percent)

    def _settle(self, definition: Definition, cell: Value, row: SheetRow) -> str:
        if isinstance(cell, float) and definition.kind == AnnotationKind.NUMBER:
            return shown(cell)
        try:
            return self.definitions.settle(definition, shown(cell))
        except InputError as error:
            raise InputError(f"{row.place}: in study {self.study}, {error} Nothing was imported.") from error

    def _is_one_for_each_patient(self, heading: str) -> bool:
        pairs = {(sample.patient_id, row.values[heading]) for sample, row in self.rows if heading in row.values}
        return len(pairs) == len(dict(pairs))

    def _refuse_fractions(
        self, definition: Definition, coming: list[str], stored: dict[int, _StoredValue], going: Collection[int]
    ) -> None:
        staying = self.definitions.stored([definition.name]).exclude(pk__in=[stored[owner].pk for owner in going])
        here, there = (list(map(number_of, each)) for each in (coming, staying.values_list("value", flat=True)))
        if are_fractions_beside(here, there) if definition.is_percent else are_fractions_beside(there, here):
            raise InputError(
                f"{definition.name} is {coming[0]} here, and {shown(max(there))} is stored. One has a percent sign, "
                "and the other looks like a fraction: 0.45 could be 0.45% or 45%. Write the new values as the stored "
                "ones were written."
            )

    def _make_numbers_if_all_are(self, definition: Definition) -> None:
        """A slip made the annotation text, and this import has corrected it."""
        if definition.kind not in (AnnotationKind.TEXT, AnnotationKind.CATEGORY) or holds_classes(definition.name):
            return
        rows = list(self.definitions.stored([definition.name]))
        coming = next(values for each, _, values in self.new if each is definition)
        if all(standard_number(value) for value in (*(row.value for row in rows), *coming.values())):
            definition.kind = AnnotationKind.NUMBER
            for row in rows:
                row.kind, row.value = definition.kind, standard_number(row.value)
            bulk.update(Annotation, rows, ["kind", "value"])
            coming.update({owner: standard_number(value) for owner, value in coming.items()})
            self.changes.notes.append(f"All values of {definition.name} are numbers now, so that is its type.")


def likely_typos(name: str, classes: Counter[str]) -> list[str]:
    """A class of one sample that is spelled almost like a common one. Other digits or signs make another class."""
    common = [value for value, count in classes.most_common(_MOST_CLASSES_SHOWN) if count >= 3]
    lone = [value for value, count in classes.items() if count == 1][:_MOST_CLASSES_SHOWN]
    return [
        f'Only one sample has the {name} "{value}", and {classes[usual]:,} have "{usual}". Is it a typing error?'
        for value, usual in product(lone, common)
        if abs(len(value) - len(usual)) <= 1
        and list(filterfalse(str.isalpha, value)) == list(filterfalse(str.isalpha, usual))
        and SequenceMatcher(None, value[:50].casefold(), usual[:50].casefold()).ratio() > 0.82
    ]


def _sizes(classes: list[tuple[str, int]], missing: int) -> str:
    parts = [f"{value}: {count}" for value, count in classes[:_MOST_CLASSES_SHOWN]]
    if len(classes) > _MOST_CLASSES_SHOWN:
        parts.append(f"{len(classes) - _MOST_CLASSES_SHOWN} more classes")
    if missing:
        parts.append(f"no value: {missing}")
    return "; ".join(parts)
