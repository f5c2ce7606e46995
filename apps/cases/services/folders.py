"""Looks into a watched folder, and takes each file once it is whole. It only ever reads."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from apps.cases import recognition
from apps.cases.models import SeenFile, WatchedFolder
from apps.cases.services import intake as services
from apps.cases.services.intake import Intake
from apps.flow.importing.sheets import SPREADSHEET
from apps.imports.staging import clean_name, is_litter
from cytocore.errors import InputError
from cytocore.tables.sheets import Sheet, SheetRow

STILL_SECONDS = 2  # without a change, before a file is read
STILL_SECONDS_OF_A_TABLE = 10  # unlike an FCS file, it does not say how long it is
_BEING_COPIED = re.compile(r"(?i)\.(tmp|part|partial|filepart|crdownload)$")


@dataclass(frozen=True)
class FolderFile:
    name: str
    path: Path
    stamp: str  # changes whenever the file does
    changed: float

    @classmethod
    def at(cls, path: Path, name: str) -> "FolderFile":
        status = path.stat()
        return cls(name, path, f"{path} {status.st_size} {status.st_mtime_ns}", max(status.st_mtime, status.st_ctime))

    @property
    def is_table(self) -> bool:
        return SPREADSHEET.search(self.name) is not None


class Watcher:
    def __init__(self, intake: Intake, folder: Path) -> None:
        self.intake, self.folder = intake, folder.resolve()
        self._earlier = set(SeenFile.objects.filter(cohort=intake.cohort).values_list("digest", flat=True))
        self._done: set[str] = set()
        self._first_sight: dict[str, float] = {}
        self._sheets: dict[str, Sheet] = {}  # sheets are not stored, since each speaks of many patients
        self.problems: list[str] = []
        self.taken = 0

    def look(self) -> bool:
        """Take what is whole. Gives whether other files may still be growing."""
        self.problems = []
        present = self._list()
        new = [file for file in present if not self._is_done(file)]
        self._first_sight = {file.stamp: self._first_sight.get(file.stamp, time.time()) for file in new}
        still = [file for file in new if self._is_still(file)]
        names = [file.name for file in present]

        tables = [file for file in still if file.is_table]
        sheets = [file for file in tables if self._read_as_sheet(file)]
        for removed in self._sheets.keys() - names:
            del self._sheets[removed]
        if any(file.is_table for file in set(new) - set(still)):  # it may be the sheet that says whose the others are
            still = tables
        files = [file for file in still if file not in sheets]
        rows = self._rows(names) if sheets or files else {}
        if sheets:
            services.apply_sheets(self.intake, rows)
        for file in files:
            self._take(file, rows.get(file.name))
        return len(still) < len(new)

    def report(self) -> None:
        """Tell the worklist that this folder is being watched."""
        intake = self.intake
        state = {"model": intake.model, "looked": timezone.now(), "problem": " ".join(self.problems[:3])}
        WatchedFolder.objects.update_or_create(
            project=intake.cohort.project, cohort=intake.cohort, path=str(self.folder), defaults=state
        )

    def _list(self) -> list[FolderFile]:
        def note(error: OSError) -> None:
            self.problems.append(f"A folder or file in it cannot be read: {error.strerror}.")

        found = []
        for folder, _, names in os.walk(self.folder, onerror=note):
            for path in (Path(folder) / name for name in names):
                name = clean_name(str(path.relative_to(self.folder))[-1000:])
                try:
                    if path.is_file() and not (is_litter(name) or _BEING_COPIED.search(name)):
                        found.append(FolderFile.at(path, name))
                except OSError as error:
                    note(error)
        return sorted(found, key=lambda file: (file.changed, file.name))

    def _is_done(self, file: FolderFile) -> bool:
        if file.stamp not in self._done and self.intake.cohort.project.keyed_hash(_text(file)) in self._earlier:
            self._done.add(file.stamp)
        return file.stamp in self._done

    def _is_still(self, file: FolderFile) -> bool:
        """By our own clock too, since that of a file server may be ahead."""
        since = min(file.changed, self._first_sight[file.stamp])
        return time.time() - since >= (STILL_SECONDS_OF_A_TABLE if file.is_table else STILL_SECONDS)

    def _read_as_sheet(self, file: FolderFile) -> bool:
        """Whether it is one. A table of events, or one that cannot be read, is left to `_take`."""
        self._sheets.pop(file.name, None)
        try:
            sheet = recognition.recognise(file.name, _read(file))
        except (InputError, OSError):
            return False
        if isinstance(sheet, Sheet):
            self._sheets[file.name] = sheet
            self._done.add(file.stamp)
            services.forget_problem(self.intake, file.name)
        return isinstance(sheet, Sheet)

    def _rows(self, names: list[str]) -> dict[str, SheetRow]:
        rows: dict[str, SheetRow] = {}
        others = [name for name in names if name not in self._sheets]
        for name, sheet in self._sheets.items():
            try:
                rows |= recognition.rows_by_file([sheet], others)
            except InputError:
                problem = "It is not clear which files its rows mean. Give it a column with each file's whole name."
                services.refuse(self.intake, name, problem)
        return rows

    def _take(self, file: FolderFile, row: SheetRow | None) -> None:
        try:
            content = _read(file)
            if FolderFile.at(file.path, file.name).stamp != file.stamp:
                return
            metadata = recognition.recognise(file.name, content)
            if isinstance(metadata, Sheet):
                return
        except OSError as error:  # such as a lock of the program that writes it; tried again at the next look
            self.problems.append(f"A file in it cannot be read: {error.strerror}.")
            return
        except InputError as error:
            with transaction.atomic():
                services.refuse(self.intake, file.name, f"{error} If it changes, it is read again.")
                self.intake.note_seen(_text(file))
        else:
            with transaction.atomic():
                arrival = services.receive(self.intake, file.name, content, metadata, row)
                self.intake.note_seen(_text(file))
            self.taken += bool(arrival and not arrival.problem)
        self._done.add(file.stamp)


def _text(file: FolderFile) -> str:
    return ascii(file.stamp)  # a path need not be valid Unicode


def _read(file: FolderFile) -> bytes:
    services.check_size(file.path.stat().st_size)
    return file.path.read_bytes()
