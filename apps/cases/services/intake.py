"""Takes files from a folder or a drop zone, once each, and gives each to its case."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.utils import timezone

from apps.cases.models import Arrival, Case, CaseStatus, Outcome, SeenFile
from apps.cases.services import progress
from apps.cases.training import expected_tubes
from apps.cohorts.models import Cohort
from apps.core import locks
from apps.core.errors import Conflict
from apps.core.waiting import heavy_work
from apps.diagnosis.models import TrainedModel
from apps.files import services as files
from apps.flow.models import Tube
from apps.flow.services import set_exclusion
from apps.imports.models import Import
from apps.imports.staging import clean_name, is_litter
from apps.imports.withdrawn import Withdrawn
from apps.projects.models import Action, Project, User, require
from cytocore.errors import InputError
from cytocore.names import id_key
from cytocore.panels.file_names import pseudonym

if TYPE_CHECKING:
    from cytocore.flow.acquisition import Metadata
    from cytocore.tables.sheets import SheetRow

PATIENCE = timedelta(minutes=5)  # after a case's latest file, for tubes that the model does not read
MAX_ID_LENGTH = 200
MAX_FILE_BYTES = 2 * 1024**3
SECOND_FILE = (
    "Its case has a file with the same channels already. If it is a better run of that tube, use it instead. If it is "
    "another tube or another sample, say so in a sample sheet."
)


@dataclass(frozen=True)
class Intake:
    """Where files go, and what scores them."""

    user: User
    cohort: Cohort
    model: TrainedModel
    normals: Cohort | None = None
    is_batch: bool = False  # then no case starts before `stop_waiting`, since the sheet may come last

    @cached_property
    def tubes(self) -> int:
        return expected_tubes(self.model)

    def has_seen(self, text: str) -> bool:
        return SeenFile.objects.filter(cohort=self.cohort, digest=self.cohort.project.keyed_hash(text)).exists()

    def note_seen(self, text: str) -> None:
        project = self.cohort.project
        seen = SeenFile(project=project, cohort=self.cohort, digest=project.keyed_hash(text))
        SeenFile.objects.bulk_create([seen], ignore_conflicts=True)


@transaction.atomic
def open_intake(*, user: User, project: Project, cohort: str, model: TrainedModel, normals: Cohort | None) -> Intake:
    require(user, Action.CURATE, project.pk)
    progress.require_approved(model)
    name = " ".join(cohort.split())
    if not (0 < len(name) <= 200 and name.isprintable()):
        raise InputError("A cohort's name needs 1 to 200 printable characters.", field="cohort")
    locks.take("intake", project.pk)
    cohorts = Cohort.objects.filter(project=project)
    found = cohorts.filter(name__iexact=name).first() or cohorts.create(project=project, name=name)
    if normals == found:
        raise InputError("The normal marrows need a cohort apart from the cases.", field="normals")
    return Intake(user, found, model, normals)


@transaction.atomic
def receive(intake: Intake, name: str, content: bytes, metadata: "Metadata", row: "SheetRow | None") -> Arrival | None:
    """None for a file that its case has already."""
    from apps.cases import recognition

    _lock_intake(intake)
    forget_problem(intake, name)
    sha256 = hashlib.sha256(content).hexdigest()
    channels = sorted((each.name, each.stain) for each in metadata.detectors)
    stain = hashlib.sha256(repr(channels).encode()).hexdigest()
    arrival = Arrival(project=intake.cohort.project, cohort=intake.cohort, name=name, stain=stain)
    arrival.row = recognition.as_stored(row)
    if _is_withdrawn(intake, arrival, sha256):
        return refuse(intake, "(withdrawn)", "It belongs to a patient who has withdrawn, and was left out.")
    if row is None and recognition.is_control_file(name):
        return refuse(intake, name, "It is named like a control. If it is a patient's tube, list it in a sample sheet.")
    if row and len(row.sample_id) > MAX_ID_LENGTH:
        return refuse(intake, name, f"Its sheet gives it an id of more than {MAX_ID_LENGTH} characters.")
    if intake.has_seen(sha256):
        return _refuse_copy(intake, arrival, sha256)
    arrival.file = files.store(arrival.project_id, content, (sha256, len(content)))
    intake.note_seen(sha256)
    _give_to_case(intake, arrival, sha256)
    return arrival


@transaction.atomic
def refuse(intake: Intake, name: str, problem: str, case: Case | None = None) -> Arrival:
    """Show the file on the worklist, until one of its name can be used or a manager dismisses it."""
    _lock_intake(intake)
    forget_problem(intake, name)
    return Arrival.objects.create(
        project=intake.cohort.project,
        cohort=intake.cohort,
        case=case,
        name=name,
        outcome=Outcome.UNUSABLE,
        problem=problem,
    )


@transaction.atomic
def apply_sheets(intake: Intake, rows: Mapping[str, "SheetRow"]) -> None:
    """For a sheet that comes after its files."""
    from apps.cases.recognition import as_stored

    _lock_intake(intake)
    arrivals = Arrival.objects.filter(cohort=intake.cohort, name__in=rows, file__isnull=False)
    for arrival in arrivals.select_related("file"):
        row = as_stored(rows[arrival.name])
        if row == arrival.row or not (arrival.file and arrival.case_id):
            continue
        case = Case.objects.select_for_update().defer(*Case.BULKY).get(pk=arrival.case_id)
        arrival.row, arrival.problem = row, ""
        is_settled = arrival.outcome == Outcome.IMPORTED or (arrival.outcome == Outcome.WAITING and case.job_id)
        if not is_settled:
            _give_to_case(intake, arrival, arrival.file.sha256)
            Case.objects.filter(pk=case.pk, sample=None, arrivals=None).delete()
        elif id_key(row.get("(sample)", case.code)) == id_key(case.code):
            # Imported again, for its patient and annotations. A new row, so that a running import does not claim it.
            Arrival.objects.filter(pk=arrival.pk).delete()
            arrival.pk, arrival.outcome = None, Outcome.WAITING
            arrival.save()
            Case.objects.filter(pk=case.pk).update(next_step=timezone.now())
        else:
            arrival.problem = "A sheet that came later gives it to another sample. Check whose it is before signing."
            arrival.save()
            progress.hold_for_files(case)


def receive_dropped(
    intake: Intake, uploads: Sequence[tuple[str, UploadedFile]], *, sample: str = "", patient: str = "", more: bool
) -> list[Arrival]:
    """Unless `more` files are to come, their cases wait for no further tube."""
    from apps.cases.recognition import recognise, rows_by_file
    from cytocore.tables.sheets import Sheet, SheetRow

    intake = replace(intake, is_batch=True)
    sheets: list[Sheet] = []
    events: dict[str, tuple[UploadedFile, Metadata]] = {}
    arrivals: list[Arrival | None] = []
    for path, upload in uploads:
        if is_litter(name := clean_name(path)):
            continue
        try:
            check_size(upload.size or 0)
            with heavy_work():
                found = recognise(name, upload.read())
        except InputError as error:
            arrivals.append(refuse(intake, name, str(error)))
            continue
        if isinstance(found, Sheet):
            sheets.append(found)
        else:
            events[name] = upload, found

    earlier = Arrival.objects.filter(cohort=intake.cohort, outcome__in=[Outcome.WAITING, Outcome.SECOND])
    rows = rows_by_file(sheets, list({*events, *earlier.values_list("name", flat=True)})) if sheets else {}
    apply_sheets(intake, {name: row for name, row in rows.items() if name not in events})
    for name, (upload, metadata) in events.items():
        row = rows.get(name)
        if sample:
            row = replace(row or SheetRow(), sample=sample, patient=patient)
        upload.seek(0)
        arrivals.append(receive(intake, name, upload.read(), metadata, row))
    if not more:
        dropped = Arrival.objects.filter(cohort=intake.cohort, outcome=Outcome.WAITING, case__user=intake.user)
        stop_waiting(list(dropped.values_list("case", flat=True)))
    progress.advance_due(intake.cohort)
    return [arrival for arrival in arrivals if arrival]


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"A case's file may have {MAX_FILE_BYTES >> 30} GB at most. Import it into a cohort instead.")


def stop_waiting(case_ids: Sequence[int]) -> None:
    now = timezone.now()
    Case.objects.filter(pk__in=case_ids, waits_until__gt=now).update(waits_until=now, next_step=now)


@transaction.atomic
def dismiss(*, user: User, arrival: Arrival) -> None:
    """Take a file's problem off the worklist. The file is not taken again unless it changes."""
    require(user, Action.CURATE, arrival.project_id)
    if not arrival.problem:
        raise Conflict("This file has no problem to dismiss.")
    if arrival.outcome in (Outcome.IMPORTED, Outcome.WAITING):
        Arrival.objects.filter(pk=arrival.pk).update(problem="")
        return
    Arrival.objects.filter(pk=arrival.pk).delete()
    Case.objects.filter(pk=arrival.case_id or 0, sample=None, arrivals=None).delete()
    if arrival.file:
        digest = arrival.project.keyed_hash(arrival.file.sha256)
        SeenFile.objects.filter(cohort=arrival.cohort_id, digest=digest).delete()  # never scored, so it may come again
        files.release([arrival.file.pk])


@transaction.atomic
def use_instead(*, user: User, arrival: Arrival) -> Case:
    """A second run of a tube takes the place of the first, and the case is scored anew."""
    require(user, Action.CURATE, arrival.project_id)
    if arrival.outcome != Outcome.SECOND or arrival.case is None:
        raise Conflict("Only a second file of a tube can take the place of another.")
    case = progress.start_over(user=user, case=arrival.case)
    earlier = _of_the_same_tube(arrival)
    tubes = Tube.objects.filter(sample=case.sample_id or 0, file__in=[each.file_id for each in earlier])
    if tube_ids := list(tubes.values_list("pk", flat=True)):
        set_exclusion(user=user, tube_ids=tube_ids, reason="A later run of this tube was used instead.")
    Arrival.objects.filter(pk__in=[each.pk for each in earlier]).delete()
    files.release([each.file_id for each in earlier if each.file_id and each.outcome != Outcome.IMPORTED])
    Arrival.objects.filter(pk=arrival.pk).update(outcome=Outcome.WAITING, problem="")
    return case


def forget_problem(intake: Intake, name: str) -> None:
    """What was wrong with an earlier file of this name is past."""
    Arrival.objects.filter(cohort=intake.cohort, name=name, outcome=Outcome.UNUSABLE).exclude(problem="").delete()


def _lock_intake(intake: Intake) -> None:
    """One file at a time, since two watchers may bring tubes of one case."""
    require(intake.user, Action.CURATE, intake.cohort.project_id)
    locks.take("intake", intake.cohort.project_id)


def _is_withdrawn(intake: Intake, arrival: Arrival, sha256: str) -> bool:
    withdrawn = Withdrawn(Import(project=intake.cohort.project, cohort_name=intake.cohort.name, options={}))
    sample = _sample_path(intake, arrival)[-1]
    return withdrawn.has_file(sha256) or withdrawn.has_ids(sample=sample, patient=arrival.row.get("(patient)", sample))


def _refuse_copy(intake: Intake, arrival: Arrival, sha256: str) -> Arrival | None:
    original = Arrival.objects.filter(cohort=intake.cohort, file__sha256=sha256).select_related("case").first()
    case = original.case if original else None
    if original and (original.name == arrival.name or case == _find_case(intake, arrival)):
        return None
    where = f"in case {case.code}" if case else "earlier"
    return refuse(intake, arrival.name, f"The same file was taken {where}, and is not scored twice.", case)


def _sample_path(intake: Intake, arrival: Arrival) -> list[str]:
    from apps.cases.recognition import sample_path

    stated = arrival.row.get("(sample)")
    return [stated] if stated else sample_path(arrival.name, intake.tubes)


def _key(intake: Intake, arrival: Arrival) -> str:
    return intake.cohort.project.keyed_hash("/".join(map(id_key, _sample_path(intake, arrival))))


def _find_case(intake: Intake, arrival: Arrival) -> Case | None:
    cases = Case.objects.filter(cohort=intake.cohort).select_for_update().defer(*Case.BULKY)
    found = cases.filter(key=_key(intake, arrival)).first()
    return found or cases.filter(code__iexact=arrival.row.get("(sample)", "")).first()


def _new_code(intake: Intake, arrival: Arrival, sha256: str) -> str:
    """A sheet's id as it stands. One from a file's name never joins a case to another sample by chance."""
    if stated := arrival.row.get("(sample)"):
        return stated
    samples = intake.cohort.samples.all()
    if imported := samples.filter(tubes__file__sha256=sha256).first():
        return imported.code
    path = _sample_path(intake, arrival)
    measured = [*samples.filter(tubes__isnull=False).values_list("code", flat=True).distinct()]
    taken = set(map(id_key, [*measured, *intake.cohort.cases.values_list("code", flat=True)]))
    plain, with_folder = pseudonym(path[-1], sha256), pseudonym("-".join(path[-2:]), sha256)
    numbered = (f"{plain}-{number}" for number in count(2))
    return next(code for code in chain([plain, with_folder], numbered) if id_key(code) not in taken)


def _of_the_same_tube(arrival: Arrival) -> list[Arrival]:
    others = Arrival.objects.filter(case=arrival.case_id or 0, stain=arrival.stain).exclude(pk=arrival.pk)
    in_use = others.exclude(outcome__in=[Outcome.SECOND, Outcome.UNUSABLE])
    return [other for other in in_use if not _are_told_apart(arrival, other)]


def _are_told_apart(first: Arrival, second: Arrival) -> bool:
    """Files that name no markers are different tubes if a sheet says so."""
    tubes = first.row.get("(tube)"), second.row.get("(tube)")
    return all(tubes) and tubes[0] != tubes[1]


def _give_to_case(intake: Intake, arrival: Arrival, sha256: str) -> None:
    now = timezone.now()
    case = _find_case(intake, arrival) or Case(
        project_id=arrival.project_id,
        cohort=intake.cohort,
        key=_key(intake, arrival),
        code=_new_code(intake, arrival, sha256),
    )
    if case.status == CaseStatus.INCOMPLETE:
        case.model, case.normals, case.user = intake.model, intake.normals, intake.user
    case.waits_until = now + PATIENCE
    case.next_step = case.waits_until if intake.is_batch else now
    case.save()
    arrival.case = case
    is_second = bool(_of_the_same_tube(arrival))
    arrival.outcome, arrival.problem = (Outcome.SECOND, SECOND_FILE) if is_second else (Outcome.WAITING, "")
    arrival.save()
    if is_second:
        progress.hold_for_files(case)
