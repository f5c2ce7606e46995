from functools import cached_property

import msgspec
from django.db import models
from django.db.models.functions import Lower
from django.urls import reverse

from apps.cohorts.models import Cohort
from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import Action, ProjectOwned, User
from cytocore.populations.sets import TubePopulations


class PopulationSet(ProjectOwned):
    """One version of a cohort's named populations. It never changes: an edit makes the next version."""

    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="population_sets")
    name = models.CharField(max_length=100)
    version = models.PositiveIntegerField(help_text="From 1. Analyses use the highest of each name.")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="population_sets", help_text="That found it.")
    reading: DocumentField[dict[str, object]] = DocumentField(
        help_text="The panel, recipe and gate under which it was found, and is applied."
    )
    content: DocumentField[object] = DocumentField()
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created = models.DateTimeField(auto_now_add=True)

    write_action = Action.ANALYSE
    holds_patient_data = False

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint("cohort", Lower("name"), "version", name="one_set_of_a_version")]

    def __str__(self) -> str:
        return f"{self.name}, version {self.version}"

    def get_absolute_url(self) -> str:
        return reverse("admin:populations_populationset_change", args=[self.pk])

    @cached_property
    def tubes(self) -> list[TubePopulations]:
        return msgspec.convert(self.content, list[TubePopulations])

    @property
    def explorer_url(self) -> str:
        """Empty once its job is deleted."""
        return f"{reverse('admin:jobs_job_change', args=[self.job_id])}?set={self.pk}" if self.job_id else ""


def current_sets(cohort: Cohort) -> models.QuerySet[PopulationSet]:
    """The highest version of each of the cohort's sets, the most recently saved last."""
    latest = cohort.population_sets.values("name").annotate(latest=models.Max("pk")).values("latest").order_by()
    return PopulationSet.objects.filter(pk__in=latest).order_by("pk")
