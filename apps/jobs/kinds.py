"""What a later app declares to add a kind of job. Each app's `kinds` module is loaded at start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Report
from apps.projects.models import Action, User
from apps.projects.viewsets import StrictSerializer
from cytocore.errors import InputError
from cytocore.progress import Progress

Kind = TypeVar("Kind", bound="JobKind")
KINDS: dict[str, "JobKind"] = {}


class Params(StrictSerializer):
    """A kind's parameters, declared once for the API's schema, the admin's form and the command line."""


@dataclass
class Work:
    """What a worker knows of the part that it runs."""

    job: Job
    input: Any
    progress: Progress  # raises once the job is cancelled or the part given to another worker

    @cached_property
    def earlier(self) -> list[Any]:
        """The outputs of the stage before, in the order of its inputs."""
        return outputs(self.job, self.job.stage - 1)


def outputs(job: Job, stage: int) -> list[Any]:
    return list(job.parts.filter(stage=stage, status=Status.SUCCEEDED).values_list("output", flat=True))


@dataclass(frozen=True)
class Stage:
    """Parts that run side by side. The last stage has one part, whose output is the job's result."""

    title: str
    run: Callable[[Work], Any]  # may run again after a crash, so it writes nothing to the database
    split: Callable[[Job], Sequence[Any]] = lambda job: [None]  # an input for each part; quick, under the job's lock
    commit: Callable[[Job, Any], Any] = lambda job, output: output  # writes, in the transaction that ends the part
    weight: float = 1  # its share of the progress bar
    queue: Literal["short", "long"] = "long"


class JobKind:
    name: str
    title: str
    description = ""
    params: type[Params] = Params
    stages: Sequence[Stage]
    visible_to = Action.VIEW

    def present(self, job: Job) -> Report:
        """The result, for people. Keep it quick: figures and long tables are callables."""
        return Report(job.headline)

    def provenance(self, job: Job) -> dict[str, Any]:
        given = {name.replace("_", " "): value for name, value in job.params.items() if value is not None}
        settings = "; ".join(f"{name}: {_in_words(value)}" for name, value in given.items())
        return {
            "Job": f"{self.title}, no. {job.pk}, by {job.user} on {job.created:%Y-%m-%d at %H:%M} UTC",
            "Parameters": settings or "none",
            "Software": f"Cytoplatform {job.version}",
        }

    def cautions(self, job: Job) -> list[str]:
        """What has happened since the job ran that a reader of its result must know."""
        return []

    def report(self, job: Job) -> Report:
        report = self.present(job) if job.status == Status.SUCCEEDED else Report("")
        report.warnings = [*self.cautions(job), *report.warnings]
        report.provenance = {**report.provenance, **self.provenance(job)}
        return report

    def run_again(self, job: Job, user: User) -> Job:
        raise InputError("This kind of job is started again from where it was first started.")

    @property
    def can_run_again(self) -> bool:
        return type(self).run_again is not JobKind.run_again

    def abandon(self, job: Job) -> None:
        """Undo what earlier stages committed. Called in the transaction that fails or cancels the job."""

    def forget(self, job: Job, samples: list[dict[str, Any]]) -> None:
        """Erase these withdrawn entries of the snapshot from `job.params`, and from rows that the job made."""

    def warm_up(self) -> None:
        """Import and compile what the stages need, so that a new worker's first user does not wait."""


def register(kind: type[Kind]) -> type[Kind]:
    KINDS[kind.name] = kind()
    return kind


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} = {_in_words(inner)}" for key, inner in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_in_words, value)) or "none"
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)
