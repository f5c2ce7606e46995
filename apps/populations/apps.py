from django.apps import AppConfig


class PopulationsConfig(AppConfig):
    name = "apps.populations"

    def ready(self) -> None:
        from apps.analyses.content import register_part
        from apps.cohorts.models import Cohort
        from apps.flow.snapshots import register_reader
        from apps.jobs.kinds import register
        from apps.populations.admin import sets_section
        from apps.populations.datasets import PopulationsPart, read_with_populations
        from apps.populations.jobs.exporting import ExportCells
        from apps.populations.jobs.finding import FindPopulations
        from apps.populations.jobs.residual import ResidualDisease
        from apps.projects.extensions import add_section

        register(FindPopulations, ExportCells, ResidualDisease)
        register_part(PopulationsPart)
        register_reader(read_with_populations)
        add_section(Cohort, sets_section)
