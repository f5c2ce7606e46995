from apps.cohorts.api import cohorts, people

routes = [
    ("studies", people.StudyViewSet),
    ("patients", people.PatientViewSet),
    ("samples", people.SampleViewSet),
    ("annotations", people.AnnotationViewSet),
    ("cohorts", cohorts.CohortViewSet),
]
