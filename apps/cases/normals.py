"""The normal marrows over which a case's cells are drawn: a cohort that the operator named, or the model's own."""

import hashlib
from itertools import islice

from django.core.cache import cache

from apps.analyses.content import SnapshotContent
from apps.analyses.datasets import Member
from apps.analyses.snapshots import freeze
from apps.cases.models import Case
from apps.cases.training import events_as_read, training_data
from apps.flow.snapshots import FlowEvents
from cytocore.measurements import EventCohort
from cytocore.residual.measuring import FEWEST_EVENTS
from cytocore.residual.normal import FEWEST_NORMALS, MOST_NORMALS, NormalTube
from cytocore.targets import is_control

COMPARED_EVENTS = 10_000  # of each tube; enough for a share of 1% to within a fifth
_KEPT_SECONDS = 24 * 3600


def normal_tubes(case: Case, sample: EventCohort) -> dict[str, NormalTube]:
    """For each tube of the sample that enough normal marrows have, with the same channels."""
    frozen, members = _normal_marrows(case)
    events = events_as_read(frozen, case.model)
    if events is None:
        return {}
    found = {}
    for tube, channels in sample.panel.items():
        names = [channel.name for channel in channels]
        own = list(islice((member for member in members if not events.missing(member, names)), MOST_NORMALS))
        inputs = repr([case.project_id, case.model.digest, names, [member.data for member in own]])
        key = f"normal-tube:{hashlib.sha256(inputs.encode()).hexdigest()}"
        if (normal := cache.get(key)) is None and (normal := _learn(events, own, tube, names)):
            cache.set(key, normal, _KEPT_SECONDS)
        if normal:
            found[tube] = normal
    return found


def _normal_marrows(case: Case) -> tuple[SnapshotContent | None, list[Member]]:
    if case.normals:
        frozen = freeze(case.normals)
        members = frozen.members
    elif training := training_data(case.model):
        frozen, label = training, case.model.facts.origin.label
        members = [member for member in frozen.members if is_control(member.annotations.get(label, ""))]
    else:
        return None, []
    return frozen, list({member.patient_id: member for member in members}.values())


def _learn(events: FlowEvents, members: list[Member], tube: str, names: list[str]) -> NormalTube | None:
    if len(members) < FEWEST_NORMALS:
        return None
    cohort = events.load(members, [tube])
    tubes = [sample[tube] for sample in cohort.samples if sample[tube].events().shape[1] >= FEWEST_EVENTS]
    if len(tubes) < FEWEST_NORMALS or [channel.name for channel in cohort.panel[tube]] != names:
        return None
    return NormalTube.learn(tubes, COMPARED_EVENTS)[0]
