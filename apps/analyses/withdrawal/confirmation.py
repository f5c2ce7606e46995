"""A withdrawal cannot be undone, so the admin and the API both ask for the patient's id."""

from collections.abc import Sequence
from typing import TypedDict

from apps.analyses.withdrawal.preview import preview
from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.projects.models import Action, User, require
from cytocore.errors import InputError

CONSEQUENCES = (
    "This erases the patient's samples, files and values from the data, the snapshots, the results and the audit "
    "trail, and marks the results that used them. It cannot be undone. Backups and exported files are not reached."
)


class Outcome(TypedDict):
    results_marked: int
    lookalikes_left: list[int]


def withdraw_if_confirmed(
    user: User, patient: Patient, confirm: str, also: Sequence[int | str] = (), copies: bool = False
) -> Outcome:
    if confirm != patient.code:
        raise InputError("This is not the patient's id. Nothing was erased.", field="confirm")
    lookalikes = {each.patient.pk: each.patient for each in preview(user=user, patient=patient).lookalikes}
    chosen = set(map(int, also))
    if not chosen <= lookalikes.keys():
        raise InputError("Name only lookalikes that the preview lists. Nothing was erased.", field="also")
    patients = [*(lookalikes[pk] for pk in sorted(chosen)), patient]
    for each in patients:
        require(user, Action.CURATE, each.project_id)
    marked = sum(withdraw(user=user, patient=each, copies=copies) for each in patients)
    return {"results_marked": marked, "lookalikes_left": sorted(lookalikes.keys() - chosen)}
