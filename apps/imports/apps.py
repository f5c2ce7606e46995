from django.apps import AppConfig


class ImportsConfig(AppConfig):
    name = "apps.imports"

    def ready(self) -> None:
        from apps.cohorts.models import Cohort
        from apps.imports.admin.tables import tables_section
        from apps.imports.jobs import FeatureImport, SheetImport
        from apps.jobs.kinds import register
        from apps.projects.extensions import add_section

        register(FeatureImport, SheetImport)
        add_section(Cohort, tables_section)
