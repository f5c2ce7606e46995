from django.apps import AppConfig


class DiagnosisConfig(AppConfig):
    name = "apps.diagnosis"

    def ready(self) -> None:
        from apps.cohorts.models import Sample
        from apps.diagnosis.admin import sample_predictions
        from apps.diagnosis.jobs.applying import Evaluate, Predict, Recalibrate
        from apps.diagnosis.jobs.learning import CrossValidate, ReducePanel, Train
        from apps.jobs.kinds import register
        from apps.projects.extensions import add_section

        register(CrossValidate, Train, ReducePanel, Predict, Evaluate, Recalibrate)
        add_section(Sample, sample_predictions)
