from django.apps import AppConfig
from django.db.models import Exists, OuterRef
from django.db.models.signals import post_save


class CasesConfig(AppConfig):
    name = "apps.cases"

    def ready(self) -> None:
        from apps.analyses.withdrawal.services import on_withdrawal
        from apps.cases.admin import sections
        from apps.cases.jobs import DescribeCase
        from apps.cases.models import Case
        from apps.cases.services.progress import advance_after_job
        from apps.cases.services.withdrawal import erase_cases
        from apps.cohorts.models import Patient
        from apps.diagnosis.models import TrainedModel
        from apps.jobs.kinds import register
        from apps.jobs.models import Job
        from apps.jobs.routine import add_routine
        from apps.projects.extensions import add_section, add_subpage

        register(DescribeCase)
        add_routine(Exists(Case.objects.filter(scoring=OuterRef("pk"))))
        post_save.connect(advance_after_job, Job)
        on_withdrawal(erase_cases)
        add_section(Patient, sections.course_section)
        add_subpage(Patient, "course.svg", sections.course_figure, "course")
        add_section(TrainedModel, sections.use_section)
        add_subpage(TrainedModel, "use.svg", sections.shares_figure, "use")
        add_subpage(TrainedModel, "drift.svg", sections.drift_figure, "drift")
