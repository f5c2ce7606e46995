"""What a later app declares to add a kind of job. It registers each in its `AppConfig.ready()`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import msgspec

from apps.jobs.models import Job, Status
from apps.jobs.reports.blocks import Button, Report
from apps.jobs.results import Result, SampleIds
from apps.projects.models import Action, User
from cytocore.errors import InputError
from cytocore.progress import Progress

ResultType = TypeVar("ResultType", bound=Result)
Input = TypeVar("Input")
Output = TypeVar("Output")
MOST_LISTED = 60  # of a parameter's values, under a report
KINDS: dict[str, "JobKind"] = {}


@dataclass
class Work:
    """What a worker knows of the part that it runs."""

    job: Job
    input: object
    progress: Progress  # raises once the job is cancelled or the part given to another worker

    def input_as(self, input_type: type[Input]) -> Input:
        """What the stage's `split` gave for this part."""
        return msgspec.convert(self.input, input_type)

    def earlier_as(self, output_type: type[Output], *, stages_back: int = 1) -> list[Output]:
        """The outputs of an earlier stage, in the order of its inputs."""
        parts = self.job.parts.filter(stage=self.job.stage - stages_back, status=Status.SUCCEEDED)
        return [
            msgspec.convert(output, output_type, str_keys=True) for output in parts.values_list("output", flat=True)
        ]


@dataclass(frozen=True)
class Stage(Generic[Output]):
    """Parts that run side by side. The last stage has one part, whose output is the job's result."""

    title: str
    run: Callable[[Work], Output]  # may run again after a crash, so it writes nothing to the database
    split: Callable[[Job], Sequence[object]] = lambda job: [None]  # an input for each part; quick, under the job's lock
    commit: Callable[[Job, Output], object] = lambda job, output: output  # writes, in the part's last transaction
    weight: float = 1  # its share of the progress bar
    queue: Literal["short", "long"] = "long"


class JobKind(Generic[ResultType]):
    name: str
    title: str
    description = ""
    stages: Sequence[Stage]
    result_type: type[ResultType]
    visible_to = Action.VIEW

    def result(self, job: Job) -> ResultType:
        """The result of a job that has succeeded, in today's shape whichever release stored it."""
        stored = job.result
        assert stored is not None
        current = next(field.default for field in msgspec.structs.fields(self.result_type) if field.name == "version")
        if stored.get("version", 1) != current:
            stored = self.upgrade(job, stored) | {"version": current}
        return msgspec.convert(stored, self.result_type)

    def upgrade(self, job: Job, stored: dict[str, object]) -> dict[str, object]:
        """The JSON of an earlier version of the result, made to fit `result_type`. One with no `version` is 1."""
        return stored

    def settle(self, job: Job, result: ResultType) -> ResultType:
        """The result as it is to be stored. Called in the transaction that ends the job."""
        return result

    def present(self, job: Job) -> Report:
        """The result, for people. Keep it quick: figures and long tables are callables."""
        return Report(job.headline)

    def provenance(self, job: Job) -> dict[str, str]:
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

    def outdated(self, jobs: Sequence[Job]) -> set[int]:
        """The ids of those whose data has changed since they ran."""
        return set()

    def buttons(self, job: Job) -> list[Button]:
        """What a reader can do with any ended job of this kind."""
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

    def dependants(self, job: Job) -> list[Job]:
        """The jobs that rest on its result, and keep it from being deleted."""
        return []

    def forget(self, job: Job, samples: Sequence[SampleIds]) -> None:
        """Erase these withdrawn samples from `job.params`, and from rows that the job made."""

    def warm_up(self) -> None:
        """Import and compile what the stages need, so that a new worker's first user does not wait."""


def register(*kinds: type[JobKind]) -> None:
    KINDS.update({kind.name: kind() for kind in kinds})


def kind_of(job: Job) -> JobKind:
    return KINDS[job.kind]


def mark_outdated(jobs: Iterable[Job]) -> None:
    """Set `is_outdated` on each, for a list that shows their headlines."""
    by_kind = defaultdict(list)
    for job in jobs:
        if job.status == Status.SUCCEEDED:
            by_kind[job.kind].append(job)
    for name, alike in by_kind.items():
        outdated = KINDS[name].outdated(alike)
        for job in alike:
            job.is_outdated = job.pk in outdated


def report_of(job: Job) -> Report:
    return kind_of(job).report(job)


def result_of(job: Job) -> Result | None:
    return kind_of(job).result(job) if job.status == Status.SUCCEEDED else None


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} = {_in_words(inner)}" for key, inner in value.items()) or "none"
    if isinstance(value, list):
        if len(value) > MOST_LISTED:
            return f"{len(value):,} named"
        return ", ".join(map(_in_words, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)
