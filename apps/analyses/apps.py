from django.apps import AppConfig


class AnalysesConfig(AppConfig):
    name = "apps.analyses"

    def ready(self) -> None:
        from apps.analyses import protection
        from apps.analyses.admin import cohorts, patients
        from apps.analyses.comparisons.jobs import CompareGroups
        from apps.analyses.content import register_part
        from apps.analyses.feature_tables import FeaturePart
        from apps.analyses.withdrawal.imports import erase_from_imports
        from apps.analyses.withdrawal.preview import recognise_by
        from apps.analyses.withdrawal.services import on_withdrawal
        from apps.cohorts.deletion import protect
        from apps.cohorts.models import Cohort, Patient, Sample
        from apps.imports.models import FeatureSet
        from apps.jobs.kinds import register
        from apps.jobs.models import Job
        from apps.projects.extensions import add_section, add_subpage
        from apps.projects.models import Action

        register(CompareGroups)
        register_part(FeaturePart)
        recognise_by("feature_rows__sha256")
        on_withdrawal(erase_from_imports)
        protect(Sample, protection.jobs_using_samples)
        protect(FeatureSet, protection.jobs_using_tables)
        add_section(Cohort, cohorts.start_section, "left")
        add_section(Cohort, cohorts.overview_section, "right")
        add_section(Cohort, cohorts.jobs_section, "right")
        add_subpage(Cohort, "analyse/<slug:kind>/", cohorts.analyse_view, "analyse", Action.ANALYSE)
        add_subpage(Cohort, "overview.<slug:extension>", cohorts.overview_view, "overview")
        add_section(Patient, patients.withdrawal_section)
        add_subpage(Patient, "withdraw/", patients.withdraw_view, "withdraw", Action.CURATE)
        add_subpage(Patient, "readers/", patients.readers_view, "readers", Action.ADMINISTER)
        add_subpage(Job, "anew/", cohorts.anew_view, "anew", Action.ANALYSE)
