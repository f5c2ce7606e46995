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
from apps.populations.datasets import events_as, events_of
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
        job, reading, tubes, home = based_on.job, based_on.reading, based_on.tubes, based_on.cohort
    elif job and job.kind == "find_populations" and job.status == Status.SUCCEEDED:
        events = events_of(job)
        reading = events.definition() | {"recipe": events.recipe.within_gate(events.recipe.within).to_json()}
        tubes, home = [tube.definition for tube in kind_of(job).result(job).tubes], job.snapshot.cohort
    else:
        raise InputError("Name a finished find_populations job, or a set to start from.", field="job")
    require(user, Action.ANALYSE, home.project_id)
    cohort = cohort or home
    if cohort.project_id != home.project_id:
        raise InputError("Populations apply only to cohorts of their own project.", field="cohort")
    if cohort != home:
        _check_applies(cohort, reading, tubes)

    locks.take("population sets", cohort.pk)
    name = " ".join((name or "").split()) or (based_on.name if based_on else "Populations")
    latest = cohort.population_sets.filter(name__iexact=name).order_by("version").last()
    if latest and based_on and edits and latest != based_on and (latest.cohort, latest.name) == (home, based_on.name):
        raise Conflict(
            f"“{latest.name}” has reached version {latest.version}, saved by {latest.author}, and these edits start "
            f"from version {based_on.version}. Save them under another name."
        )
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


def _check_applies(cohort: Cohort, reading: dict[str, object], tubes: Sequence[TubePopulations]) -> None:
    events = events_as(freeze(cohort).dataset(FLOW, ["events"]), reading)
    for tube in tubes:
        needed = [f"{tube.tube}:{marker}" for marker in tube.clustering.markers]
        lacking = [events.missing(member, needed) for member in events.members]
        if all(lacking):
            what = ", ".join(lacking[0])
            raise InputError(f"No sample of {cohort} has what these populations need: {what}.", field="cohort")
