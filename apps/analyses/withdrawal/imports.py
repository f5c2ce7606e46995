"""What a withdrawal takes from imports. Their files and reports are free text, so they go whole."""

from apps.analyses.withdrawal.services import Withdrawal
from apps.cohorts.models import Cohort
from apps.imports import staging
from apps.imports.importer import importers
from apps.imports.models import Import, ImportFile
from apps.imports.services import discard
from apps.jobs.models import ACTIVE, Job

ERASED = "The details of this import were erased when a patient of its study withdrew."


def erase_from_imports(withdrawal: Withdrawal) -> None:
    study = withdrawal.patient.study
    cohorts = dict(Cohort.objects.filter(samples__study=study).values_list("pk", "name").distinct())
    names = {name.lower() for name in (study.name, *cohorts.values())}
    holders = set(ImportFile.objects.filter(stored__in=withdrawal.files).values_list("draft", flat=True))
    elsewhere = set()
    for draft in Import.objects.filter(project=study.project_id):
        is_of_study = draft.cohort_id in cohorts or names & {draft.cohort_name.lower(), draft.study_name.lower()}
        if not is_of_study and draft.pk not in holders:
            elsewhere.add(draft.pk)
        elif draft.committed:
            staging.remove(draft.files.all())
        else:
            discard(draft)
    for job in Job.objects.filter(project=study.project_id, kind__in=importers()).exclude(status__in=ACTIVE):
        if job.params["import"] not in elsewhere:
            job.result = job.result and job.result | {"warnings": [ERASED], "tables": []}
            job.error = job.error and ERASED
            job.save(update_fields=["result", "error"])
