"""The account of what lies in storage."""

from django.db import models

from apps.projects.models import Action, Project, ProjectOwned


class StoredFile(ProjectOwned):
    """A file that never changes, kept under its project and hash. Its key tells nothing of its name."""

    sha256 = models.CharField(max_length=64)
    size = models.BigIntegerField()
    unwanted = models.BooleanField(
        default=False, db_default=False, help_text="The sweeper deletes it once no row points to it."
    )

    view_action = Action.CURATE
    values_kept_from_trail = ("sha256",)  # its deletion comes after a withdrawal has erased the trail

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["project", "sha256"], name="one_file_of_a_hash")]
        indexes = [models.Index(fields=["id"], condition=models.Q(unwanted=True), name="unwanted_files")]

    def __str__(self) -> str:
        return self.sha256[:12]

    @property
    def key(self) -> str:
        return storage_key(self.project_id, self.sha256)


class PendingWrite(models.Model):
    """A file written within a transaction. This row is committed apart from it, so a rollback leaves no stray file."""

    project = models.ForeignKey(Project, models.CASCADE, db_constraint=False, related_name="+")
    sha256 = models.CharField(max_length=64)
    size = models.BigIntegerField()

    def __str__(self) -> str:
        return self.sha256[:12]


def storage_key(project_id: int, sha256: str) -> str:
    return f"{project_id}/{sha256[:2]}/{sha256}"
