"""What a withdrawal takes from the worklist. Cases and reports that have a sample go with it by themselves."""

from apps.analyses.withdrawal.services import STOPPED, Withdrawal, identities_of
from apps.cases.models import Arrival, Case, SignedReport
from apps.cases.services.progress import DESCRIBE, case_id_of
from apps.cohorts.models import Cohort
from apps.jobs import services as jobs
from apps.jobs.models import Job, Status
from cytocore.names import id_key


def erase_cases(withdrawal: Withdrawal) -> None:
    """Also the files that are not imported yet, or cannot be, where their name or their sheet has the patient's id."""
    patient = withdrawal.patient
    person = identities_of(patient)
    ids = {f" {id_key(code)} " for code in (*person.patients.values(), *person.samples.values())}
    cohorts = Cohort.objects.filter(samples__study=patient.study_id)
    loose = Arrival.objects.filter(cohort__in=cohorts, case__sample=None).select_related("file")
    theirs = [arrival for arrival in loose if _is_theirs(arrival, ids) or arrival.file_id in withdrawal.files]

    cases = Case.objects.filter(sample__in=withdrawal.sample_ids)
    cases |= Case.objects.filter(pk__in=[arrival.case_id for arrival in theirs if arrival.case_id])
    cases |= Case.objects.filter(scoring__in=withdrawal.marked, prediction=None)  # it had their files under another id
    case_ids = list(cases.values_list("pk", flat=True))
    for job in Job.objects.filter(project=patient.project_id, kind=DESCRIBE).exclude(status=Status.SUCCEEDED):
        if case_id_of(job) in case_ids:
            if running := jobs.lock(job.pk):
                jobs.end(running, Status.FAILED)
            Job.objects.filter(pk=job.pk).update(error=STOPPED)
    withdrawal.discard(each.file for each in Arrival.objects.filter(case__in=case_ids) if each.file)
    withdrawal.discard(report.file for report in SignedReport.objects.filter(case__in=case_ids))
    Arrival.objects.filter(pk__in=[arrival.pk for arrival in theirs]).delete()
    cases.delete()


def _is_theirs(arrival: Arrival, ids: set[str]) -> bool:
    if stated := [arrival.row[role] for role in ("(sample)", "(patient)") if role in arrival.row]:
        return any(f" {id_key(each)} " in ids for each in stated)
    # A bare number, as in "T4", could be anything, so an id must begin the name of the file or of a folder.
    return any(f" {id_key(part)} ".startswith(tuple(ids)) for part in arrival.name.split("/"))
