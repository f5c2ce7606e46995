from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from django.db import transaction

from apps.analyses.snapshots import freeze
from apps.cohorts.models import Cohort
from apps.core import locks
from apps.core.errors import Conflict
from apps.flow.snapshots import PART as FLOW
from apps.jobs.kinds import kind_of
from apps.jobs.models import Job, Status
from apps.populations.datasets import clustered_channels, events_as, events_of
from apps.populations.models import PopulationSet
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.populations.sets import TubePopulations

if TYPE_CHECKING:
    from cytocore.populations.edits import Edit

MOST_SETS = 20  # of a cohort, each of which every job's snapshot holds


@transaction.atomic
def save_set(
    *,
    user: User,
    name: str | None = None,
    job: Job | None = None,
    based_on: PopulationSet | None = None,
    cohort: Cohort | None = None,
    edits: Sequence["Edit"] = (),
) -> PopulationSet:
    """Save a job's populations, or an earlier version, with these edits. Under a known name, as its next version."""
    from cytocore.populations.edits import edited

    if based_on:
        job = based_on.job
        origin = based_on.cohort
        reading = based_on.reading
        tubes = based_on.tubes
    elif job and job.kind == "find_populations" and job.status == Status.SUCCEEDED:
        origin = job.snapshot.cohort
        events = events_of(job)
        reading = events.definition() | {"recipe": events.recipe.within_gate(events.recipe.within).to_json()}
        tubes = [tube.definition for tube in kind_of(job).result(job).tubes]
    else:
        raise InputError("Name a finished find_populations job, or a set to start from.", field="job")
    require(user, Action.ANALYSE, origin.project_id)
    cohort = cohort or origin
    if cohort.project_id != origin.project_id:
        raise InputError("Populations apply only to cohorts of their own project.", field="cohort")
    if cohort != origin:
        _check_applies(cohort, reading, tubes)

    locks.take("population sets", cohort.pk)
    name = " ".join((name or "").split())
    if not name:
        name = based_on.name if based_on else "Populations"
    latest = cohort.population_sets.filter(name__iexact=name).order_by("version").last()
    if latest and based_on and edits:
        _check_overwrites_no_edits(based_on, latest)
    if not latest and cohort.population_sets.values("name").distinct().order_by().count() >= MOST_SETS:
        raise InputError(f"A cohort may have {MOST_SETS} sets of populations. Delete one first.", field="name")
    content = msgspec.to_builtins(edited(tubes, edits))
    if latest and (latest.reading, latest.tubes) == (reading, msgspec.convert(content, list[TubePopulations])):
        return latest  # a second click on Save
    return PopulationSet.objects.create(
        project_id=cohort.project_id,
        cohort=cohort,
        name=latest.name if latest else name,
        version=latest.version + 1 if latest else 1,
        job=job,
        reading=reading,
        content=content,
        author=user,
    )


@transaction.atomic
def delete_set(*, user: User, version: PopulationSet) -> None:
    """Delete a set with all its versions. Results and models keep the copy that they used."""
    versions = version.cohort.population_sets.filter(name=version.name)
    is_own = not versions.exclude(author=user).exists()
    require(user, Action.ANALYSE if is_own else Action.CURATE, version.project_id)
    versions.delete()


def _check_overwrites_no_edits(based_on: PopulationSet, latest: PopulationSet) -> None:
    is_same_set = latest.cohort_id == based_on.cohort_id and latest.name == based_on.name
    if is_same_set and latest != based_on:
        raise Conflict(
            f"“{latest.name}” has reached version {latest.version}, saved by {latest.author}, and these edits start "
            f"from version {based_on.version}. Save them under another name."
        )


def _check_applies(cohort: Cohort, reading: dict[str, object], tubes: Sequence[TubePopulations]) -> None:
    events = events_as(freeze(cohort).dataset(FLOW, ["events"]), reading)
    for tube in tubes:
        needed = clustered_channels(tube)
        lacking = [events.missing(member, needed) for member in events.members]
        if all(lacking):
            what = ", ".join(lacking[0])
            raise InputError(f"No sample of {cohort} has what these populations need: {what}.", field="cohort")
