from apps.analyses.api import cohorts, jobs
from apps.analyses.withdrawal.views import WithdrawalEndpoint

routes = [
    ("jobs", jobs.JobViewSet),
    ("snapshots", cohorts.SnapshotViewSet),
    ("cohorts", cohorts.CohortViewSet),
    ("patients", WithdrawalEndpoint),
]
