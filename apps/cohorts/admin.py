from django.contrib import admin

from apps.cohorts.analyses.pages import StartsAnalyses
from apps.cohorts.models import Cohort


@admin.register(Cohort)
class CohortAdmin(StartsAnalyses):
    fields = ["project", "name", "description"]
