"""Who read a patient: the trail's reads and downloads of their records, and of results that hold them."""

from collections import defaultdict

from django.db.models import Q, QuerySet

from apps.analyses.withdrawal.services import identities_of, rows_of, snapshots_naming
from apps.audit.models import Act, Entry
from apps.cohorts.models import Patient


def reads_of(patient: Patient) -> QuerySet[Entry]:
    ids: dict[str, list[int]] = defaultdict(list)
    for row in rows_of(patient):
        ids[row._meta.label_lower].append(row.pk)
    for snapshot, job in snapshots_naming(patient.project_id, identities_of(patient)).values_list("pk", "job"):
        ids["analyses.snapshot"].append(snapshot)
        ids["jobs.job"].append(job)
    theirs = Q(pk__in=[])
    for model, rows in ids.items():
        theirs |= Q(model=model, rows__overlap=rows)
    reads = Entry.objects.filter(project=patient.project_id, action__in=[Act.READ, Act.DOWNLOAD])
    return reads.filter(theirs).select_related("user")
