from apps.analyses.api import cohorts, jobs, patients

routes = [
    ("jobs", jobs.JobViewSet),
    ("snapshots", cohorts.SnapshotViewSet),
    ("cohorts", cohorts.CohortViewSet),
    ("patients", patients.PatientViewSet),
]
