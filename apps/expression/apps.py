from django.apps import AppConfig


class ExpressionConfig(AppConfig):
    name = "apps.expression"

    def ready(self) -> None:
        from apps.analyses.content import register_part
        from apps.analyses.withdrawal.services import on_withdrawal
        from apps.cohorts.deletion import on_deleting_samples
        from apps.cohorts.models import Cohort, Sample
        from apps.expression.admin import matrices_of_a_cohort, matrices_of_a_sample
        from apps.expression.datasets import MatrixPart
        from apps.expression.erasure import erase, erase_columns
        from apps.expression.jobs.bayes_abc import BayesAbc
        from apps.expression.jobs.importing import ImportExpression
        from apps.expression.jobs.sequels import BridgePanel, CompareAnalyses
        from apps.jobs.kinds import register
        from apps.projects.extensions import add_section

        register(ImportExpression, BayesAbc, CompareAnalyses, BridgePanel)
        register_part(MatrixPart)
        on_withdrawal(erase)
        on_deleting_samples(erase_columns)
        add_section(Cohort, matrices_of_a_cohort)
        add_section(Sample, matrices_of_a_sample)
