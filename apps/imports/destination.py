"""Where an import writes, and what it tells of what it wrote."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from apps.cohorts.curation import add_samples
from apps.cohorts.models import Cohort, Study
from apps.files import services as files
from apps.files.models import StoredFile
from apps.imports import people
from apps.imports.annotating import store_annotations
from apps.imports.models import Import
from apps.imports.options import ImportOptions
from apps.imports.results import Cell, ImportResult, ResultTable
from apps.imports.withdrawn import Withdrawn
from apps.projects.models import User
from cytocore.errors import InputError
from cytocore.tables.sheets import Sheet, SheetRow

_MOST_CONFLICTS_SHOWN = 10
_READMITTING = "If they have consented again, choose to import withdrawn patients too (readmit)."


class Destination:
    def __init__(self, draft: Import, user: User, *, is_preview: bool) -> None:
        self.draft, self.project, self.user, self.is_preview = draft, draft.project, user, is_preview
        self.conflicts = draft.options_as(ImportOptions).conflicts
        self.cohort = draft.existing_cohort() or Cohort.objects.create(project=self.project, name=draft.cohort_name)
        self.study_name = draft.study_name
        self._withdrawn = Withdrawn(draft)
        self._names_withdrawn: set[str] = set()  # which the result must not keep
        self._left_out: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.tables: list[ResultTable] = []

    def turn_to_study(self, name: str) -> None:
        """For the next part of a table that has rows of several studies."""
        self.study_name = name or self.study_name
        vars(self).pop("study", None)

    def admits(self, row: SheetRow, sha256: str = "") -> bool:
        """Whether this sample or file may be stored: not if it is a withdrawn patient's."""
        is_theirs = self._withdrawn.has_ids(sample=row.sample_id, patient=row.patient_id)
        if is_theirs or (sha256 and self._withdrawn.has_file(sha256)):
            self._names_withdrawn |= {row.sample, row.patient, row.file} - {""}
            self._left_out.add(row.sample_id or row.file)
            return False
        return True

    def register(self, sheet: Sheet, rows: Iterable[SheetRow]) -> dict[str, int]:
        """Store the rows' patients, samples and annotations, and add them to the cohort. Gives the admitted ids."""
        by_sample = {row.sample_id: row for row in rows if self.admits(row)}
        if self._left_out and not by_sample:
            raise InputError(f"These data are all of patients who have withdrawn. {_READMITTING}")
        changes = people.Changes(replace=self.conflicts == "replace")
        samples = people.store_samples(self.study, list(by_sample.values()), changes)
        self.annotate(sheet, {samples[code]: row for code, row in by_sample.items()}, changes)
        self.counts["Samples added to the cohort"] += add_samples(self.cohort, samples.values())
        if not any(row.patient for row in by_sample.values()):
            self.warn("No column names the patient, so each sample counts as a patient of its own.")
        return samples

    def annotate(self, sheet: Sheet, rows: dict[int, SheetRow], changes: people.Changes) -> None:
        """Store what the rows say of these samples, and report on the sheet."""
        sheet.rows = list(filter(self.admits, sheet.rows))
        classes = store_annotations(sheet.kinds, rows, changes, sheet.percentages, is_preview=self.is_preview)
        self.settle(changes.conflicts)
        self.counts.update(changes.counts)
        self.warnings += [*sheet.notes, *changes.notes]
        if classes:
            self.table("classes", "Classes", ["Annotation", "Samples in each class"], classes, in_summary=True)
        if columns := [[c.sheet, c.name, c.role, c.kind, c.reason] for c in sheet.columns if c.role != "feature"]:
            self.table("columns", "Columns", ["Table", "Column", "Used as", "Type", "Why"], columns, in_summary=True)

    def settle(self, conflicts: Sequence[str]) -> None:
        """Stop at values that differ from the stored ones, unless the manager has said what to do with them."""
        if not conflicts:
            return
        if self.conflicts == "stop":
            more = len(conflicts) - _MOST_CONFLICTS_SHOWN
            lines = [*conflicts[:_MOST_CONFLICTS_SHOWN], *([f"There are {more} more."] if more > 0 else [])]
            advice = 'Nothing was imported. Correct the values, or set conflicts to "keep" or "replace".'
            raise InputError("\n".join([*lines, advice]))
        done = "kept" if self.conflicts == "keep" else "replaced"
        self.counts[f"Stored values {done}"] += len(conflicts)
        self.table(
            f"conflicts-{len(self.tables)}",
            f"Stored values {done}",
            ["Difference"],
            [[line] for line in conflicts],
            in_summary=True,
        )

    def store(self, scratch: Path, measure: tuple[str, int]) -> StoredFile:
        """Keep a file that the import made, and will not change. `measure` is its SHA-256 and size."""
        if self.is_preview:
            return files.record(self.project.pk, [measure], keep=True)[0]
        return files.store(self.project.pk, scratch, measure)

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def table(
        self,
        key: str,
        title: str,
        columns: Sequence[str],
        rows: Iterable[Sequence[object]],
        *,
        in_summary: bool = False,
    ) -> None:
        """A key that is taken gets a number."""
        taken = {table.key for table in self.tables}
        key = next(each for each in chain([key], (f"{key}-{number}" for number in count(2))) if each not in taken)
        self.tables.append(ResultTable(key, title, list(columns), [list(map(_cell, row)) for row in rows], in_summary))

    def result(self, what: str) -> ImportResult:
        people_seen = f"{plural(self.counts['Samples'], 'sample')} of {plural(self.counts['Patients'], 'patient')}"
        if self._left_out:
            self._forget_withdrawn()
        verb = "Ready to import" if self.is_preview else "Imported"
        return ImportResult(
            headline=f'{verb} {what} for {people_seen} into cohort "{self.cohort}".',
            committed=not self.is_preview,
            cohort=None if self.is_preview else self.cohort.pk,
            counts=dict(self.counts),
            warnings=list(dict.fromkeys(self.warnings)),
            tables=self.tables,
        )

    def _forget_withdrawn(self) -> None:
        """Readers write their notes before anybody knows who has withdrawn."""
        names = sorted(self._names_withdrawn, key=len, reverse=True)
        mention = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, names))})(?![^\W_])")
        self.warnings = [mention.sub("[withdrawn]", text) for text in self.warnings]
        for table in self.tables:
            if table.columns[0] in ("Id", "File", "Sample"):
                table.rows = [row for row in table.rows if not mention.search(str(row[0]))]
        self.warn(
            f"Samples or files of patients who have withdrawn were left out: {len(self._left_out)}. {_READMITTING}"
        )

    @cached_property
    def study(self) -> Study:
        """With no name, the study that the cohort's samples come from, or else one named after the cohort."""
        studies = Study.objects.filter(project=self.project)
        if not self.study_name:
            own = list(studies.filter(pk__in=self.cohort.samples.values("study")))
            if len(own) == 1:
                return own[0]
        name = self.study_name or self.cohort.name
        return studies.filter(name__iexact=name).first() or studies.create(project=self.project, name=name)


def _cell(value: object) -> Cell:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
