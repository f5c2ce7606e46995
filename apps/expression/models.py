"""Expression matrices, which sample each of their columns is, and what people add to an analysis."""

from collections.abc import Collection
from functools import cached_property
from itertools import zip_longest

import msgspec
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower

from apps.cohorts.models import Sample
from apps.expression.results import BayesAbcResult
from apps.files.models import StoredFile
from apps.jobs.models import Job
from apps.projects.models import Action, ProjectOwned, User


class Matrix(ProjectOwned):
    """Its values never change, except that a patient's withdrawal, or a sample's deletion, erases theirs."""

    name = models.CharField(max_length=200)
    file = models.ForeignKey(StoredFile, models.PROTECT, related_name="+", editable=False)
    sha256 = models.CharField("SHA-256 at import", max_length=64, editable=False)
    format = models.CharField(max_length=40, editable=False)
    scale = models.CharField(max_length=10, editable=False)
    preparation = models.TextField(editable=False, help_text="How values were converted and duplicates collapsed.")
    catalog = models.TextField(editable=False, help_text="The genes that identifiers were matched against.")
    samples = models.PositiveIntegerField(editable=False)
    genes = models.PositiveIntegerField(editable=False)
    cd_genes = models.PositiveIntegerField("CD genes", editable=False)
    current = models.BooleanField(default=True, editable=False, help_text="Else a later import has replaced it.")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]
        verbose_name = "expression matrix"
        verbose_name_plural = "expression matrices"
        constraints = [
            models.UniqueConstraint(
                "project",
                Lower("name"),
                condition=models.Q(current=True),
                name="one_matrix_of_a_name",
                violation_error_message="This name is taken.",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def validate_constraints(self, exclude: Collection[str] | None = None) -> None:
        # No form has the field `current`, and Django would pass over a constraint that mentions it.
        super().validate_constraints(set(exclude or ()) - {"current"})


class Profile(ProjectOwned):
    """A sample's place in a matrix."""

    matrix = models.ForeignKey(Matrix, models.CASCADE, related_name="profiles")
    sample = models.ForeignKey(Sample, models.CASCADE, related_name="profiles")
    position = models.PositiveIntegerField()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["matrix", "sample"], name="one_profile_in_a_matrix")]

    def __str__(self) -> str:
        return f"column {self.position + 1} of matrix {self.matrix_id}"


class ExpressionAnalysis(ProjectOwned):
    """Has the id of its job, and keeps its matrix from being deleted."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="expression_analysis", editable=False)
    matrix = models.ForeignKey(Matrix, models.PROTECT, related_name="analyses", editable=False)
    names = ArrayField(
        models.CharField(max_length=100, blank=True), default=list, help_text="Of the subgroups, in their order."
    )

    write_action = Action.ANALYSE
    holds_patient_data = False

    class Meta:
        ordering = ["-pk"]
        verbose_name_plural = "expression analyses"

    def __str__(self) -> str:
        return f"{self.job.subject}, analysis {self.pk}"

    @cached_property
    def result(self) -> BayesAbcResult:
        return msgspec.convert(self.job.result, BayesAbcResult)

    def given_names(self) -> list[str | None]:
        """Of all the groups of the result; None for a subgroup that nobody has named."""
        known = [group.name for group in self.result.groups if group.known]
        found = [name or None for name, _ in zip_longest(self.names, self.result.clusters)]
        return [*known, *found][: len(self.result.groups)]  # subgroups that were not compared are not groups

    def group_names(self) -> list[str]:
        return [name or group.name for name, group in zip(self.given_names(), self.result.groups, strict=True)]

    def subgroup_names(self) -> list[str]:
        return [name or cluster.name for name, cluster in zip_longest(self.names, self.result.clusters)]

    def naming_action(self, user: User) -> Action:
        """Its author may name the subgroups, and so may managers."""
        return Action.ANALYSE if user.pk == self.job.user_id else Action.CURATE
