"""What a withdrawal takes from imports. Their files and reports are free text, so they go whole."""

from collections.abc import Collection

from apps.analyses.withdrawal.services import Withdrawal
from apps.cohorts.models import Cohort, Study
from apps.imports.importer import importers
from apps.imports.models import Import, ImportFile
from apps.imports.services import discard
from apps.jobs.models import ACTIVE, Job

ERASED = "The details of this import were erased when a patient of its study withdrew."


def imports_touching(study: Study, file_ids: Collection[int]) -> list[Import]:
    """Those that went or would go to the study, and those that hold one of these files."""
    cohorts = dict(Cohort.objects.filter(samples__study=study).values_list("pk", "name").distinct())
    names = {name.lower() for name in (study.name, *cohorts.values())}
    holders = set(ImportFile.objects.filter(stored__in=file_ids).values_list("draft", flat=True))
    return [
        draft
        for draft in Import.objects.filter(project=study.project_id)
        if draft.pk in holders
        or draft.cohort_id in cohorts
        or names & {draft.cohort_name.lower(), draft.study_name.lower()}
    ]


def erase_from_imports(withdrawal: Withdrawal) -> None:
    study = withdrawal.patient.study
    touched = imports_touching(study, withdrawal.files)
    others = Import.objects.filter(project=study.project_id).exclude(pk__in=[draft.pk for draft in touched])
    elsewhere = set(others.values_list("pk", flat=True))  # a discarded import's study is not known, so it is erased too
    for draft in touched:
        if not draft.committed:
            discard(draft)
    for job in Job.objects.filter(project=study.project_id, kind__in=importers()).exclude(status__in=ACTIVE):
        if job.params["import"] not in elsewhere:
            if job.result:
                job.result |= {"warnings": [ERASED], "tables": []}
            if job.error:
                job.error = ERASED
            job.save(update_fields=["result", "error"])
