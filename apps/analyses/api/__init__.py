from apps.analyses.api import cohorts, jobs
from apps.analyses.readers import ReadersEndpoint
from apps.analyses.withdrawal.views import WithdrawalEndpoint


class PatientViewSet(ReadersEndpoint, WithdrawalEndpoint):
    """What analyses add to a patient."""


routes = [
    ("jobs", jobs.JobViewSet),
    ("snapshots", cohorts.SnapshotViewSet),
    ("cohorts", cohorts.CohortViewSet),
    ("patients", PatientViewSet),
]
