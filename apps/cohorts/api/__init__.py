from apps.cohorts.api import cohorts, imports, people

routes = [
    ("imports", imports.ImportViewSet),
    ("studies", people.StudyViewSet),
    ("patients", people.PatientViewSet),
    ("samples", people.SampleViewSet),
    ("annotations", people.AnnotationViewSet),
    ("cohorts", cohorts.CohortViewSet),
    ("snapshots", cohorts.SnapshotViewSet),
    ("feature-tables", cohorts.FeatureSetViewSet),
]
